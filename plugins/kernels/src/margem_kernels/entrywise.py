"""Turn a tile of inner products into kernel values, in loops that vectorise.

The C library's exp takes one number at a time, and costs more than the products do. Here
2^x = 2^k · 2^r, with k the nearest integer: 2^k is written as bits, and 2^r is a polynomial
that is exact to the last place or two of the tile's precision.
"""

import math
from typing import Any

import numpy as np

from margem import compiled

_SINGLE = tuple(
    np.float32(term)
    for term in (1.535336e-4, 1.3398874e-3, 9.618437e-3, 5.5503325e-2, 0.24022648, 0.6931472, 1)
)
_DOUBLE = tuple(math.log(2) ** power / math.factorial(power) for power in range(12, -1, -1))


def gaussian(tile: np.ndarray, left: np.ndarray, right: np.ndarray, gamma: float) -> None:
    """Turn a·b into exp(-gamma·|a - b|²), in place, given |a|² and |b|²."""
    number = tile.dtype.type
    series, floor = (_SINGLE, -100) if number is np.float32 else (_DOUBLE, -900)
    _gaussian(tile, left, right, number(gamma / math.log(2)), series, number(floor), number(0))


@compiled(reorder=True)
def _gaussian(
    tile: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    scale: float,
    series: tuple[Any, ...],
    floor: float,
    zero: float,
) -> None:
    for i in range(len(left)):
        row, own = tile[i], left[i]
        for j in range(len(right)):
            x = scale * (row[j] + row[j] - own - right[j])
            x = x if x > floor else floor
            x = x if x < zero else zero
            whole = np.rint(x)
            value = series[0]
            for term in range(1, len(series)):
                value = value * (x - whole) + series[term]
            if isinstance(scale, np.float32):
                row[j] = value * np.int32((np.int32(whole) + 127) << 23).view(np.float32)
            else:
                row[j] = value * np.int64((np.int32(whole) + 1023) << 52).view(np.float64)


def power(tile: np.ndarray, degree: int) -> np.ndarray:
    """Raise to a whole power by squaring, which is many times faster than `**`."""
    if degree < 2:
        return tile if degree else np.ones_like(tile)
    half = power(tile, degree // 2)
    result = half * half
    if degree % 2:
        result *= tile
    return result
