"""The margin constraints as a system of inequalities, and its exact solution."""
