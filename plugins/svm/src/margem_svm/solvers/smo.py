"""Sequential minimal optimisation on a block of K that is held in memory.

Each step takes the row with the largest residual whose coefficient can rise, pairs it with the
row that promises the largest gain (Fan, Chen and Lin 2005), and solves for the two exactly.
"""

from typing import Any

import numpy as np

from margem import Floats, Ints, compiled

MOST_ROWS = 2**13
_PLACE = MOST_ROWS - 1


@compiled
def optimise(
    matrix: Floats, places: Ints, coefficients: Floats, residual: Floats,
    lower: Floats, upper: Floats, target: float, limit: int, linear: bool,
) -> int:  # fmt: skip
    """Step in place until the violation is within `target`, or `limit` times; count the steps.

    The block is `matrix[places, places]` or, if `linear`, the products of the rows
    `matrix[places]`. A row of it is filled in when it is first needed.
    """
    size = len(residual)
    block, lines, filled = np.empty((size, size)), np.empty(size, np.int64), 0
    diagonal, no_rise, no_fall = np.empty(size), np.empty(size), np.empty(size)
    first, second, move = block[0], block[0], 0.0
    flat = 1e-150  # The curvature assumed where there is none, as between equal rows.
    for k in range(size):
        lines[k], first[k], diagonal[k] = -1, 0, _entry(matrix, places[k], places[k], linear)
        flat = max(flat, 1e-15 * abs(diagonal[k]))
        no_rise[k] = 0.0 if coefficients[k] < upper[k] else -np.inf
        no_fall[k] = 0.0 if coefficients[k] > lower[k] else np.inf
    for step in range(limit + 1):
        best = -(2**63 - 1)
        for k in range(size):
            residual[k] -= move * (first[k] - second[k])
            best = max(best, _key(residual[k] + no_rise[k], k))
        i = best & _PLACE
        filled = _gather(matrix, places, i, block, lines, filled, linear)
        first, top, own = block[lines[i]], residual[i] + no_rise[i], diagonal[i]
        best = violators = 0
        for k in range(size):
            lead = top - (residual[k] + no_fall[k])
            lead = lead if lead > 0 else 0.0
            curvature = own + diagonal[k] - 2.0 * first[k]
            gain = lead * lead / (curvature if curvature > flat else flat)
            best = max(best, _key(gain, k))
            violators += lead > target
        if violators == 0 or step == limit:
            return step
        j = best & _PLACE
        filled = _gather(matrix, places, j, block, lines, filled, linear)
        second = block[lines[j]]
        rise, fall = upper[i] - coefficients[i], coefficients[j] - lower[j]
        curvature = max(own + diagonal[j] - 2.0 * first[j], flat)
        move = min(min(rise, fall), (top - residual[j]) / curvature)
        coefficients[i] = upper[i] if move == rise else coefficients[i] + move
        coefficients[j] = lower[j] if move == fall else coefficients[j] - move
        for k in (i, j):
            no_rise[k] = 0.0 if coefficients[k] < upper[k] else -np.inf
            no_fall[k] = 0.0 if coefficients[k] > lower[k] else np.inf
    return limit


@compiled(lean=True, inner=True)
def _key(value: float, place: int) -> int:
    """Order as `value` does, with `place` in the lowest bits. An integer maximum vectorises."""
    bits: Any = np.float64(value).view(np.int64)
    return ((bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)) & ~_PLACE) | place


@compiled(lean=True, inner=True)
def _gather(
    matrix: Floats, places: Ints, row: int, block: Floats, lines: Ints, filled: int, linear: bool
) -> int:
    """Copy a row to the block's next free line unless it has one. Return the lines filled."""
    if lines[row] >= 0:
        return filled
    lines[row] = filled
    for k in range(len(places)):
        block[filled, k] = _entry(matrix, places[row], places[k], linear)
    return filled + 1


@compiled(reorder=True, lean=True, inner=True)
def _entry(matrix: Floats, row: int, other: int, linear: bool) -> float:
    total = 0.0 if linear else matrix[row, np.uint64(other)]
    for j in range(matrix.shape[1] if linear else 0):
        total += matrix[row, j] * matrix[other, j]
    return total
