"""Structured support vector machines, which see a task only through its `margem.Problem`."""
