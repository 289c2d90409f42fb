"""Rows, columns and labels as users give them, checked and turned into numbers."""
