"""The features of tokens, from rows of numbers, names or templates."""
