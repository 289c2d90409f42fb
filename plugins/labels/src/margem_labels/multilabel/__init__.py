"""A set of labels for each row."""
