"""Solvers of one two-class problem, which know nothing of tasks or learners."""
