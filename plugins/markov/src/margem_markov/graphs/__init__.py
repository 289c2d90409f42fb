"""Graphs as sorted arrays of pair codes, their histories, and their statistics."""
