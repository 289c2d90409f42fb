"""Read OpenStreetMap extracts as networks for cars, bicycles or walkers."""
