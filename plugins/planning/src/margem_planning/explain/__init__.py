"""Learned costs in words, their uncertainty, and their evaluation."""
