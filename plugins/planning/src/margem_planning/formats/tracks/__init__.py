"""Read observed routes and GPS tracks."""
