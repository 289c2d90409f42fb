"""Sequential minimal optimisation on a block of K that is held in memory.

Each step takes the row with the largest residual that can rise, pairs it with the row that
promises the most gain (Fan, Chen and Lin 2005), and solves for the two exactly.
"""

import math
from typing import Any

import numpy as np

from margem import Floats, Ints, compiled

_PLACE = 2**13 - 1
LARGEST = _PLACE + 1
"""The most rows that a block may have."""

Source = tuple[Floats, Ints, float]
"""(table, places, gamma). The block is `table[places, places]` if gamma is STORED. Otherwise the
table holds features, and it is their LINEAR or Gaussian kernel: a small problem needs few rows
of K, one at a time, and a call to the kernel for each would cost more than all the rest."""

STORED, LINEAR = -2.0, -1.0


@compiled(lean=True, inner=True)
def _key(value: float, place: int) -> int:
    """Order as `value` does, with `place` in the lowest bits. An integer maximum vectorises."""
    bits: Any = np.float64(value).view(np.int64)
    return ((bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)) & ~_PLACE) | place


@compiled(reorder=True)
def _fill(line: Floats, source: Source, columns: Floats, number: int) -> None:
    """Write one row of the block. `columns` holds the block's features, a column for each row."""
    table, places, gamma = source
    if gamma == STORED:
        row = table[places[number]]
        for k in range(len(line)):
            line[k] = row[np.uint64(places[k])]
        return
    for k in range(len(line)):
        line[k] = 0
    for first in range(0, len(columns), 4):
        a, b, c, d = columns[first], columns[first + 1], columns[first + 2], columns[first + 3]
        p, q, r, s = a[number], b[number], c[number], d[number]
        if gamma == LINEAR:
            for k in range(len(line)):
                line[k] += p * a[k] + q * b[k] + r * c[k] + s * d[k]
        else:
            for k in range(len(line)):
                line[k] += (p - a[k]) ** 2 + (q - b[k]) ** 2 + (r - c[k]) ** 2 + (s - d[k]) ** 2
    if gamma != LINEAR:
        for k in range(len(line)):
            line[k] = math.exp(-gamma * line[k])


@compiled(reorder=True)
def _lay_out(source: Source, diagonal: Floats) -> Floats:
    """Write the block's diagonal, and return its features if it is computed from them."""
    table, places, gamma = source
    width = 0 if gamma == STORED else table.shape[1]
    columns = np.empty(((width + 3) // 4 * 4, len(places)))  # Zeros make up a multiple of four.
    for k in range(len(places)):
        square = 0.0
        for feature in range(len(columns)):
            columns[feature, k] = table[places[k], feature] if feature < width else 0.0
            square += columns[feature, k] ** 2
        if gamma == STORED:
            diagonal[k] = table[places[k], places[k]]
        else:
            diagonal[k] = square if gamma == LINEAR else 1.0
    return columns


@compiled
def optimise(
    source: Source,
    coefficients: Floats,
    residual: Floats,
    lower: Floats,
    upper: Floats,
    target: float,
    limit: int,
) -> int:
    """Step in place until the violation is within `target`, or `limit` times; count the steps."""
    size = len(residual)
    block, lines, filled = np.empty((size, size)), np.empty(size, np.int64), 0
    diagonal, no_rise, no_fall = np.empty(size), np.empty(size), np.empty(size)
    columns = _lay_out(source, diagonal)
    flat = 1e-150  # The curvature assumed where there is none, as between equal rows.
    for k in range(size):
        lines[k] = -1
        flat = max(flat, 1e-15 * abs(diagonal[k]))
        no_rise[k] = 0.0 if coefficients[k] < upper[k] else -np.inf
        no_fall[k] = 0.0 if coefficients[k] > lower[k] else np.inf
    first, second, move = block[0], block[0], 0.0
    for k in range(size):
        first[k] = 0
    for step in range(limit + 1):
        best = -(2**63 - 1)
        for k in range(size):
            residual[k] -= move * (first[k] - second[k])
            best = max(best, _key(residual[k] + no_rise[k], k))
        i = best & _PLACE
        if lines[i] < 0:
            lines[i], filled = filled, filled + 1
            _fill(block[lines[i]], source, columns, i)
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
        if lines[j] < 0:
            lines[j], filled = filled, filled + 1
            _fill(block[lines[j]], source, columns, j)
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
