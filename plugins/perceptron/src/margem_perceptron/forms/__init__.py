"""One pass of the perceptron over labelled rows, primal or dual, or over structured outputs."""
