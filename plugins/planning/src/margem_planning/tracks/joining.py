"""Join the cells of a track, which may be sparse, repeated or noisy, into a legal route."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import margem
from margem import Ints
from margem_planning.errors import NoPathError
from margem_planning.maps.grid import Grid
from margem_planning.maps.map import Map
from margem_planning.maps.trip import Trip
from margem_planning.oracles import AStar

_WIDEST_BAND, _CELLS_APART = 16, 4


def exact(points: Ints, route: Ints) -> bool:
    """Whether a track was given cell by cell. Its first and last point are the trip's ends."""
    return np.array_equal(points[1:-1], route)


def jitter(points: Sequence[Ints], routes: Sequence[Ints]) -> float:
    """Return how many cells tracks stray from their routes, judging by their zigzags.

    Independent errors of variance v give third differences of variance 20v, where a smooth route
    gives next to none. Points are taken a few cells apart, since nearer ones share their error.
    The largest twentieth is left out, which keeps 0.76 of a normal variance. Even without
    error, a straight line between two fixes cuts a corner by up to a third of its length.
    """
    extents = [np.hypot(*np.ptp(route, axis=0)) for route in routes]
    lag = max(1, round(_CELLS_APART * sum(map(len, points)) / (sum(extents) or 1)))
    bends = np.concatenate([np.diff(track[1:-1:lag], 3, axis=0) for track in points])
    if len(bends) < 10 or all(map(exact, points, routes, strict=True)):
        return 0.0
    squares = np.sort(np.square(bends, dtype=float), axis=None)
    deviation = np.sqrt(squares[: int(0.95 * len(squares))].mean() / (20 * 0.76))
    gaps = np.concatenate([np.hypot(*np.diff(track[1:-1], axis=0).T) for track in points])
    return float(min(max(0.5 + 2 * deviation, 1, np.median(gaps) / 3), np.median(extents) / 20))


def band(grid: Grid, route: Ints, radius: float) -> Ints:
    """Return the parts of a grid that are within a radius of a route; some of them repeat."""
    reach = int(radius := min(radius, _WIDEST_BAND))
    offsets = np.argwhere(np.hypot(*np.ogrid[-reach : reach + 1, -reach : reach + 1]) <= radius)
    index = grid.parts(route)[0]
    rows, columns = np.divmod(index[index < grid.n_sites, None], grid.shape[1])
    rows = np.clip(rows + (offsets[:, 0] - reach), 0, grid.shape[0] - 1)
    columns = np.clip(columns + (offsets[:, 1] - reach), 0, grid.shape[1] - 1)
    return np.append(rows * grid.shape[1] + columns, np.arange(grid.n_sites, grid.n_parts))


def join(grid: Grid, points: Ints) -> Ints:
    """Return a legal route through free cells: straight where it can be, and without loops."""
    route = line(points, grid.moves)
    if not legal(grid, route):
        legs = [_around(grid, points[k : k + 2])[1:] for k in range(len(points) - 1)]
        route = np.concatenate([points[:1], *legs])
    return _without_loops(route, grid.shape[1])


def line(points: Ints, moves: int) -> Ints:
    """Join points by the shortest moves that stay nearest to straight lines. Barriers are ignored.

    Each segment is a mix of the two moves on either side of its direction.
    """
    offsets = np.diff(points, axis=0)
    long, short = abs(offsets).max(axis=1), abs(offsets).min(axis=1)
    # The moves as (along, across) the segment's longer axis, and how many of each it takes.
    first: Any
    second: Any
    if moves == 4:
        first, second, steps, seconds = (1, 0), (0, 1), long + short, short
    elif moves == 8:
        first, second, steps, seconds = (1, 0), (1, 1), long, short
    else:
        steep = 2 * short > long
        steps = np.where(steep, short, long - short)
        seconds = np.where(steep, 2 * short - long, short)
        steep = np.repeat(steep, steps)[:, None]
        first, second = np.where(steep, (2, 1), (1, 0)), np.where(steep, (1, 1), (2, 1))
    segment = np.repeat(np.arange(len(offsets)), steps)
    taken = np.arange(1, len(segment) + 1) - (np.cumsum(steps) - steps)[segment]
    turned = (2 * taken * seconds[segment] + steps[segment]) // (2 * steps[segment])
    moved = (taken - turned)[:, None] * first + turned[:, None] * second
    sideways = (abs(offsets[:, 1]) > abs(offsets[:, 0]))[segment, None]
    moved = np.where(sideways, moved[:, ::-1], moved) * np.sign(offsets)[segment]
    return np.concatenate([points[:1], points[segment] + moved])


def legal(area: Map, route: Ints) -> bool:
    try:
        area.parts(route)
    except margem.InputError:
        return False
    return True


def _around(grid: Grid, ends: Ints) -> Ints:
    """Return the shortest way between two cells, searching ever more of the map around them."""
    if legal(grid, straight := line(ends, grid.moves)):
        return straight
    margin = len(straight) + 2
    while True:
        low, high = np.maximum(ends.min(axis=0) - margin, 0), ends.max(axis=0) + margin + 1
        blocked = grid.blocked[low[0] : high[0], low[1] : high[1]]
        near = Grid(np.where(blocked, np.float32("nan"), np.float32(0)), grid.moves)
        try:
            return AStar().best(Trip(near, *(ends - low)), np.ones(near.n_parts)) + low
        except NoPathError:
            if near.shape == grid.shape:
                first, second = map(tuple, ends.tolist())
                raise NoPathError(
                    f"the route is broken: barriers leave no path from {first} to {second}"
                ) from None
            margin *= 4


def _without_loops(route: Ints, width: int) -> Ints:
    places = (route[:, 0] * width + route[:, 1]).tolist()
    last = {cell: place for place, cell in enumerate(places)}
    if len(last) == len(places):
        return route
    kept = [last[places[0]]]
    while kept[-1] + 1 < len(places):
        kept.append(last[places[kept[-1] + 1]])
    return route[kept]
