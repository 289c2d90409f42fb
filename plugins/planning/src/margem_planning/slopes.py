"""How steep the ground is, and what that costs whichever way one walks."""

from typing import Any

import numpy as np

from margem import Floats
from margem_planning.maps.grid import Grid
from margem_planning.maps.moves import Metric


def steepness(heights: np.ndarray, spacing: tuple[Any, ...]) -> np.ndarray:
    """Return the ground's rise over run in its steepest direction, one-sided beside NaN."""
    *sizes, skew = (field.astype(heights.dtype) for field in Metric(*spacing).fields())
    down, across = (_rises(heights, axis) / size for axis, size in enumerate(sizes))
    if skew.any():
        down = (down - skew * across) / np.sqrt(1 - skew**2)
    return np.sqrt(down**2 + across**2)


def _rises(heights: np.ndarray, axis: int) -> np.ndarray:
    """Return the mean of the rises into and out of each cell, along an axis."""
    edge = np.float32("nan")
    rises = np.diff(heights, axis=axis, prepend=edge, append=edge)
    before, after = np.delete(rises, -1, axis), np.delete(rises, 0, axis)
    return np.nan_to_num((np.fmin(before, after) + np.fmax(before, after)) / 2, copy=False)


def mean_slope_cost(grid: Grid, costs: Floats) -> Floats | float:
    """Return what the slope adds to a unit of length in each cell, averaged over all headings.

    `costs` are those of the grid's parts. At steepness s and an angle t from the fall line the
    grade is s·cos(t): its mean size is 2s/π, and its mean square is s²/4 up and s²/4 down.
    """
    if grid.elevation is None:
        return 0.0
    change, uphill, downhill = costs[grid.n_sites :]
    steep = steepness(np.where(grid.blocked, np.nan, grid.elevation), grid.metric)
    return change * 2 / np.pi * steep + (uphill + downhill) / 4 * steep**2
