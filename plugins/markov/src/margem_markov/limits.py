"""The size limits of this plugin. Input past one is refused before the memory is allocated."""

STEPS = 100_000_000
"""The time steps of one contact log or simulation."""

GROUPS = 1000
"""The groups of one contact log."""
