"""Pairs of rows and columns."""
