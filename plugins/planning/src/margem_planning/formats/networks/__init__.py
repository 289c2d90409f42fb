"""Read road networks."""
