"""The moves on a grid: where each goes, what it crosses and how long it is."""

import functools
import itertools
from typing import Any, NamedTuple

import numpy as np

import margem
from margem import Floats, Ints

# Each row is a move, then two more cells that must be free, all as (row, column) offsets. A
# diagonal only brushes those two. A knight's move spends a quarter of its length in each.
MOVES: Ints = np.array(
    [(r, c, 0, 0, r, c) for r, c in [(0, 1), (1, 0), (0, -1), (-1, 0)]]
    + [(r, c, r, 0, 0, c) for r in (1, -1) for c in (1, -1)]
    + [(r, 2 * c, 0, c, r, c) for r in (1, -1) for c in (1, -1)]
    + [(2 * r, c, r, 0, r, c) for r in (1, -1) for c in (1, -1)],
    np.int64,
)

SLOPES = ("height change", "uphill", "downhill")
"""The parts that elevation adds: Σ|Δh|, and Σ length·grade² going up and going down."""


def check_moves(moves: Any) -> int:
    if not isinstance(moves, int | np.integer) or moves not in (4, 8, 16):
        raise margem.InputError(f"moves must be 4, 8 or 16, not {moves!r}")
    return int(moves)


def check_spacing(spacing: Any, rows: int) -> tuple[float, Any]:
    """Return the height of a cell, and its width as a number or as one for each row."""
    rule = f"spacing must be (cell height, cell width), positive, with one width or {rows}"
    try:
        pair: Any = (spacing, spacing) if np.isscalar(spacing) else spacing
        height, width = pair
        height, widths = float(height), np.array(width, float)
    except (TypeError, ValueError) as error:
        raise margem.InputError(f"{rule}; not {spacing!r}") from error
    sizes = np.append(widths, height)
    if widths.shape not in ((), (rows,)) or not np.all((sizes > 0) & (sizes < np.inf)):
        raise margem.InputError(rule)
    return height, widths if widths.ndim else float(widths)


class Steps(NamedTuple):
    """The moves of one grid."""

    lengths: Floats
    """The length of each move from each row; a single row of them if all rows are alike."""
    facets: tuple[float, ...]
    """Four pairs (a, b). No route over r rows and c columns is shorter than any a·r + b·c."""


def steps(moves: int, height: float, width: Any) -> Steps:
    """Measure the moves on cells of this height, and of one width or one for each row."""
    widths, (down, across) = np.atleast_1d(width), MOVES[:moves, :2].T
    landing = np.clip(np.arange(len(widths))[:, None] + down, 0, len(widths) - 1)
    lengths = np.hypot(down * height, across * (widths[:, None] + widths[landing]) / 2)
    return Steps(lengths, _facets(moves, height, float(widths.min())))


@functools.lru_cache(64)
def _facets(moves: int, height: float, width: float) -> tuple[float, ...]:
    """On open ground, the shortest route mixes the two moves on either side of its direction."""
    fan = [move for move in MOVES[:moves, :2] if min(move) >= 0]
    fan.sort(key=lambda move: np.arctan2(*move))
    facets = [
        np.linalg.solve(pair, np.hypot(*(np.array(pair) * (height, width)).T))
        for pair in itertools.pairwise(fan)
    ]
    return tuple(np.resize(facets, 8).tolist())
