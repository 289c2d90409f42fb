"""One label for each row."""
