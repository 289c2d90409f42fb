"""Figures, tables and pictures of a fit, and of how a simulation compares with the real log."""
