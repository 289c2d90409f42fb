"""The size limits of maps and tracks. Input past one is refused before it is held in memory."""

GRID_CELLS = 400_000_000
"""The cells of one map."""

FIXES = 100_000_000
"""The fixes, or rows of edges, in one file of tracks."""

PROGRAM_EDGES = 300_000
"""The edges, or moves on a grid, of one shortest route solved as a linear program."""
