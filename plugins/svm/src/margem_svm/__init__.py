"""Support vector machines and structured quadratic programs."""
