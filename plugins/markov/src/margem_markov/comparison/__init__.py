"""Figures and pictures that set a simulation beside the history that it was fitted to."""
