"""Sequential minimal optimisation on a block of K that is held in memory.

Each step takes the row with the largest residual that can rise, pairs it with the row that
promises the most gain (Fan, Chen and Lin 2005), and solves for the two exactly.
"""

import numpy as np

from margem import Floats, compiled

_PLACE = 2**13 - 1
LARGEST = _PLACE + 1
"""The most rows that a block may have."""


@compiled(inline=True)
def _key(value: float, place: int) -> int:
    """Order as `value` does, with `place` in the lowest bits. An integer maximum vectorises."""
    bits = np.float64(value).view(np.int64)
    return ((bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)) & ~_PLACE) | place


@compiled
def optimise(
    block: np.ndarray,
    coefficients: Floats,
    residual: Floats,
    lower: Floats,
    upper: Floats,
    target: float,
    limit: int,
) -> int:
    """Step in place until the violation is within `target`, or `limit` times; count the steps."""
    size = len(residual)
    diagonal, no_rise, no_fall = np.empty(size), np.empty(size), np.empty(size)
    flat = 1e-150  # The curvature assumed where there is none, as between equal rows.
    for k in range(size):
        diagonal[k] = block[k, k]
        flat = max(flat, 1e-15 * abs(diagonal[k]))
        no_rise[k] = 0.0 if coefficients[k] < upper[k] else -np.inf
        no_fall[k] = 0.0 if coefficients[k] > lower[k] else np.inf
    i, j, move = 0, 0, 0.0
    for step in range(limit):
        first, second, best = block[i], block[j], -(2**63 - 1)
        for k in range(size):
            residual[k] -= move * (np.float64(first[k]) - second[k])
            best = max(best, _key(residual[k] + no_rise[k], k))
        i = best & _PLACE
        row, top, own = block[i], residual[i] + no_rise[i], diagonal[i]
        best = violators = 0
        for k in range(size):
            lead = top - (residual[k] + no_fall[k])
            lead = lead if lead > 0 else 0.0
            curvature = own + diagonal[k] - 2.0 * row[k]
            gain = lead * lead / (curvature if curvature > flat else flat)
            best = max(best, (np.float64(gain).view(np.int64) & ~_PLACE) | k)
            violators += lead > target
        if violators == 0 or step == limit - 1:
            return step
        j = best & _PLACE
        rise, fall = upper[i] - coefficients[i], coefficients[j] - lower[j]
        curvature = max(own + diagonal[j] - 2.0 * row[j], flat)
        move = min(min(rise, fall), (top - residual[j]) / curvature)
        coefficients[i] = upper[i] if move == rise else coefficients[i] + move
        coefficients[j] = lower[j] if move == fall else coefficients[j] - move
        for k in (i, j):
            no_rise[k] = 0.0 if coefficients[k] < upper[k] else -np.inf
            no_fall[k] = 0.0 if coefficients[k] > lower[k] else np.inf
    return limit
