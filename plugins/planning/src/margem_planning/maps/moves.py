"""The moves on a grid: where each goes, what it crosses and how long it is."""

import functools
import itertools
import math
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


class Metric(NamedTuple):
    """The shape of a grid's cells. Each field is a number, one for each row, or one for each cell.

    A step of r rows and c columns has the squared length (r·height)² + (c·width)² +
    2·skew·(r·height)·(c·width).
    """

    height: Any
    width: Any
    skew: Any = 0.0
    """The cosine of the angle between a column and a row; 0 where cells are rectangles."""

    def fields(self) -> list[Floats]:
        """Return the three fields as arrays that broadcast over rows x columns."""
        return [np.reshape(size, (*np.shape(size), 1, 1)[:2]) for size in self]

    def plane(self, cells: Ints) -> Floats:
        """Return the 2 x 2 matrix that turns (row, column) into a true plane around some cells."""
        height, width, skew = (
            np.mean(size[tuple(cells.T[: size.ndim].astype(int))]) if np.ndim(size) else size
            for size in self
        )
        return np.array([[height * math.sqrt(1 - skew**2), height * skew], [0, width]])

    def sampled(self, rows: slice, columns: slice, scale: int) -> Metric:
        """Return the metric of blocks `scale` times as large, at some rows and columns."""
        height, width, skew = (
            size[(rows, columns)[: size.ndim]] if np.ndim(size) else size for size in self
        )
        return Metric(height * scale, width * scale, skew)


def check_spacing(spacing: Any, shape: tuple[int, int]) -> Metric:
    """Check one size, (height, width) or (height, width, skew) for a map of this shape."""
    rule = (
        "spacing must be (cell height, cell width), both positive, and each a number, one for "
        f"each of the {shape[0]} rows, or one for each cell"
    )
    try:
        given: Any = (spacing, spacing) if np.isscalar(spacing) else spacing
        sizes = [np.asarray(size, float) for size in Metric(*given)]
    except (TypeError, ValueError) as error:
        raise margem.InputError(f"{rule}; not {spacing!r}") from error
    if not (
        all(size.shape in ((), shape[:1], shape) for size in sizes)
        and all(((size > 0) & (size < np.inf)).all() for size in sizes[:2])
        and (abs(sizes[2]) < 1).all()
    ):
        raise margem.InputError(rule)
    return Metric(*(size if size.ndim else float(size) for size in sizes))


class Steps(NamedTuple):
    """The moves of one grid."""

    lengths: Floats
    """The length of each move: one set for the whole map, for each row, or for each cell."""
    facets: tuple[float, ...]
    """Four pairs (a, b). No route over r rows and c columns is shorter than any a·r + b·c."""
    by_cell: bool
    """Whether each cell has its own lengths, in row-major order."""


def steps(moves: int, height: Any, width: Any, skew: Any = 0.0) -> Steps:
    """Measure each move by the mean shape of the cells at its two ends."""
    sizes = np.broadcast_arrays(*Metric(height, width, skew).fields())
    (rows, columns), (down, across) = sizes[0].shape, MOVES[:moves, :2].T
    lengths, band = np.empty((rows, columns, moves)), max(1, 2**12 // columns)
    landing_columns = (np.arange(columns)[:, None] + across).clip(0, columns - 1)
    for top in range(0, rows, band):
        own = np.arange(top, min(top + band, rows))
        landing = (own[:, None, None] + down).clip(0, rows - 1), landing_columns
        tall, wide, lean = ((size[own, :, None] + size[landing]) / 2 for size in sizes)
        tall, wide = down * tall, across * wide
        lengths[own] = np.hypot(tall * np.sqrt(1 - lean**2), wide + tall * lean)
    shortest = tuple(lengths.min(axis=0).min(axis=0).tolist())
    return Steps(lengths.reshape(-1, moves), _facets(shortest), columns > 1)


@functools.lru_cache(64)
def _facets(shortest: tuple[float, ...]) -> tuple[float, ...]:
    """On open ground, the shortest route mixes the two moves on either side of its direction."""
    least: dict[tuple[int, ...], float] = {}
    for move, length in zip(map(tuple, abs(MOVES[:, :2]).tolist()), shortest, strict=False):
        least[move] = min(length, least.get(move, math.inf))
    fan = sorted(least, key=lambda move: math.atan2(*move))
    lengths, facets = np.array([least[move] for move in fan]), []
    for pair in itertools.pairwise(fan):
        facet = np.maximum(np.linalg.solve(pair, [least[move] for move in pair]), 0)
        # Where cells vary or lean, a third move may be shorter than this mix of two.
        facets.append(facet / max(1, np.max(fan @ facet / lengths)))
    return tuple(np.resize(facets, 8).tolist())
