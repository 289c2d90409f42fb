"""The model that users hold, and its file."""
