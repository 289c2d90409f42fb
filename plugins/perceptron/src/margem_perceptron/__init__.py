"""The perceptron family, binary and structured."""
