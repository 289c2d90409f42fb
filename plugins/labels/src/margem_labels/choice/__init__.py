"""One candidate out of several."""
