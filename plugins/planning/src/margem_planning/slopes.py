"""How steep the ground is, and what that costs whichever way one walks."""

from typing import Any

import numpy as np

from margem import Floats
from margem_planning.maps.grid import Grid


def steepness(heights: np.ndarray, spacing: tuple[float, Any]) -> np.ndarray:
    """Return the ground's rise over run in its steepest direction, one-sided beside NaN."""
    squares, edge = np.zeros_like(heights), np.float32("nan")
    for axis, size in enumerate(spacing):
        rises = np.diff(heights, axis=axis, prepend=edge, append=edge)
        before, after = np.delete(rises, -1, axis), np.delete(rises, 0, axis)
        mean = (np.fmin(before, after) + np.fmax(before, after)) / 2
        squares += (np.nan_to_num(mean) / np.reshape(size, (-1, 1)).astype(mean.dtype)) ** 2
    return np.sqrt(squares)


def mean_slope_cost(grid: Grid, costs: Floats) -> Floats | float:
    """Return what the slope adds to a unit of length in each cell, averaged over all headings.

    `costs` are those of the grid's parts. At steepness s and an angle t from the fall line the
    grade is s·cos(t): its mean size is 2s/π, and its mean square is s²/4 up and s²/4 down.
    """
    if grid.elevation is None:
        return 0.0
    change, uphill, downhill = costs[grid.n_sites :]
    steep = steepness(np.where(grid.blocked, np.nan, grid.elevation), grid.spacing)
    return change * 2 / np.pi * steep + (uphill + downhill) / 4 * steep**2
