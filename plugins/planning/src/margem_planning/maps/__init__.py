"""Grids, networks and the trips across them."""
