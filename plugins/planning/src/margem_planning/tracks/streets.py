"""A network's edges as lines in a plane, indexed to find those near a point."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

import margem
from margem import Floats, Ints
from margem_planning.maps.network import Network
from margem_planning.maps.polylines import Polylines

CANDIDATES = 16
"""The most edges that are considered for one point: the nearest ones."""


class Streets(NamedTuple):
    """Edge e is the line through `points[starts[e]:starts[e + 1]]`.

    Its segments are cut into pieces no longer than `cell`, and each piece is filed under the
    square of that size that holds its middle. `keys` lists the squares in sorted order.
    """

    points: Floats
    starts: Ints
    along: Floats
    """The distance of each point from the start of its edge."""
    lengths: Floats
    edge_of: NDArray[np.int32]
    keys: Ints
    segments: NDArray[np.int32]
    """The first point of the segment that each key stands for."""
    left: float
    bottom: float
    cell: float
    columns: int
    rows: int
    usable: NDArray[np.bool_]
    """The edges that a search may find."""


_INDEXED = WeakKeyDictionary[Network, Streets]()
"""Kept for a network's next file of tracks, and only as long as the network."""


def lines_in_metres(network: Network) -> Polylines:
    if (lines := network.geometry_in_metres) is None:
        raise margem.InputError("the network has no coordinates; add its node table")
    return lines


def streets_of(network: Network) -> Streets:
    """Return the index of a network that has coordinates."""
    if network not in _INDEXED:
        lines = lines_in_metres(network)
        _INDEXED[network] = _indexed(lines.points, lines.starts)
    return _INDEXED[network]


def _indexed(points: Floats, starts: Ints) -> Streets:
    points, starts = np.ascontiguousarray(points, float), starts.astype(np.int64)
    steps = np.diff(points, axis=0, append=points[-1:])
    steps[starts[1:] - 1] = 0
    sizes = np.hypot(*steps.T)
    edge_of = np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))
    along = np.cumsum(sizes) - sizes
    along -= along[starts[:-1]][edge_of]

    low, extent = points.min(axis=0), np.ptp(points, axis=0)
    cell = (
        float(max(1.5 * sizes.sum() / (len(points) - len(starts) + 1), extent.max() / 2**30)) or 1.0
    )
    counts = np.maximum(np.ceil(sizes / cell), 1).astype(np.int64)
    counts[starts[1:] - 1] = 0
    segments = np.repeat(np.arange(len(points), dtype=np.int32), counts)
    share = (np.arange(len(segments)) - (np.cumsum(counts) - counts)[segments] + 0.5) / counts[
        segments
    ]
    middles = points[segments] + share[:, None] * steps[segments]
    columns, rows = (extent // cell + 1).astype(int).tolist()
    keys = ((middles - low) // cell).astype(np.int64) @ (1, columns)
    order = np.argsort(keys, kind="stable")
    return Streets(
        points, starts, along, along[starts[1:] - 1], edge_of, keys[order], segments[order],
        float(low[0]), float(low[1]), cell, columns, rows, np.ones(len(starts) - 1, bool),
    )  # fmt: skip


@margem.compiled(inner=True, lean=True)
def project(streets: Streets, segment: int, x: float, y: float) -> tuple[float, float]:
    """Return how far a point lies to the left of a segment, and how far along the edge."""
    east, north = x - streets.points[segment, 0], y - streets.points[segment, 1]
    dx = streets.points[segment + 1, 0] - streets.points[segment, 0]
    dy = streets.points[segment + 1, 1] - streets.points[segment, 1]
    share = min(max((east * dx + north * dy) / max(dx * dx + dy * dy, 1e-300), 0.0), 1.0)
    distance = np.sqrt((east - share * dx) ** 2 + (north - share * dy) ** 2)
    offset = distance if dx * north >= dy * east else -distance
    return offset, (1 - share) * streets.along[segment] + share * streets.along[segment + 1]


@margem.compiled(inner=True)
def near(streets: Streets, x: float, y: float, radius: float, edges: Ints, found: Floats) -> int:
    """Find the nearest edges within a radius, as many as `edges` holds, and return their count.

    They come nearest first. Each row of `found` gets the offset and the place along the edge.
    """
    reach, cell, count = radius + streets.cell / 2, streets.cell, 0
    left = max((x - reach - streets.left) // cell, 0.0)
    right = min((x + reach - streets.left) // cell, streets.columns - 1.0)
    bottom = max((y - reach - streets.bottom) // cell, 0.0)
    top = min((y + reach - streets.bottom) // cell, streets.rows - 1.0)
    if not (left <= right and bottom <= top):
        return 0
    row, piece = int(bottom), 0
    while row <= top:
        piece = _first_from(streets.keys, piece, row * streets.columns + int(left))
        while piece < len(streets.keys) and streets.keys[piece] <= row * streets.columns + int(
            right
        ):
            segment = streets.segments[piece]
            offset, along = project(streets, segment, x, y)
            if abs(offset) <= radius and streets.usable[streets.edge_of[segment]]:
                count = _insert(edges, found, count, streets.edge_of[segment], offset, along)
            piece += 1
        if piece == len(streets.keys):
            break
        row = max(row + 1, streets.keys[piece] // streets.columns)
    return count


@margem.compiled(inner=True)
def _first_from(keys: Ints, low: int, key: int) -> int:
    """Bisect. NumPy's `searchsorted` takes a second to compile."""
    high = len(keys)
    while low < high:
        middle = (low + high) // 2
        if keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low


@margem.compiled(inner=True)
def _insert(edges: Ints, found: Floats, count: int, edge: int, offset: float, along: float) -> int:
    """Put an edge in its place by distance, unless it is already there at a nearer point."""
    place = 0
    while place < count and edges[place] != edge:
        place += 1
    if place == count < len(edges):
        count += 1
    else:
        place = min(place, count - 1)
        if abs(found[place, 0]) <= abs(offset):
            return count
    while place and abs(found[place - 1, 0]) > abs(offset):
        edges[place] = edges[place - 1]
        found[place, 0], found[place, 1] = found[place - 1, 0], found[place - 1, 1]
        place -= 1
    edges[place], found[place, 0], found[place, 1] = edge, offset, along
    return count


@margem.compiled(inner=True)
def nearest(streets: Streets, x: float, y: float, reach: float, edges: Ints, found: Floats) -> int:
    """Do as `near` within the smallest of a series of doubling radii that holds an edge."""
    radius = streets.cell / 2
    while True:
        count = near(streets, x, y, min(radius, reach), edges, found)
        if count or radius >= reach:
            return count
        radius *= 2
