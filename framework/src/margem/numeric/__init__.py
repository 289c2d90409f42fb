"""Numerical pieces that plugins share."""
