"""Split round trips and circuits into trips that some costs could explain.

Any stretch of a cheapest route is itself cheapest. A stretch that ends near its own start is
therefore suspect, but its shape cannot tell a circuit from a walk round a river. So we ask for the
costs that favour it most. With f(r) the length of route r on each kind of ground, that is

    max over w ≥ 0 with w·f(stretch) = 1   of   min over routes r between its ends   of   w·f(r),

a linear program whose routes are found one search at a time. If even those costs leave the
stretch `_DETOUR` times dearer than another way, it is split at its sharpest turn.
"""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

import margem
from margem import Floats, Ints
from margem_planning.errors import NoPathError
from margem_planning.maps.grid import Grid
from margem_planning.maps.network import Network
from margem_planning.maps.trip import Trip
from margem_planning.oracles import AStar
from margem_planning.tracks.joining import line
from margem_planning.tracks.streets import streets_of

_DETOUR = 3.0
_LEAST_SHARE = 1 / 3
"""A smaller share of a route is a detour on the way, not the purpose of the trip."""
_BINS = 8
"""A numeric layer or attribute counts as this many kinds of ground."""
_MOST_SEARCHES = 20
_NEIGHBOURS = np.array([[[-1, 0]], [[1, 0]], [[0, -1]], [[0, 1]]])


def turning_points(
    points: Floats, along: Floats, explained: Callable[[int, int], bool], placed: bool = True
) -> list[int]:
    """Return the vertices at which to split a line, in order.

    `along` is the distance travelled to each vertex, and `explained(first, last)` says whether
    some costs explain a stretch. Unless `placed`, the points only show which vertices coincide.
    """
    cuts, waiting = [], [(0, len(points) - 1)]
    while waiting:
        start, end = waiting.pop()
        first, last = _most_wasteful(points, along, start, end)
        if first < last and not explained(first, last):
            inside = slice(first, last + 1)
            cut = first + _sharpest_turn(points[inside] if placed else None, along[inside])
            cuts.append(cut)
            waiting += [(start, cut), (cut, end)]
    return sorted(cuts)


@margem.compiled(borrows=True)
def _most_wasteful(points: Floats, along: Floats, start: int, end: int) -> tuple[int, int]:
    """Return the long stretch that most exceeds `_DETOUR` times the gap between its ends."""
    most, stretch, least = 0.0, (0, 0), _LEAST_SHARE * (along[end] - along[start])
    for first in range(start, end, (end - start) // 64 + 1):
        for last in range(end, first + 1, -1):
            length = along[last] - along[first]
            if length < least or length <= most:
                break
            east, north = points[last, 0] - points[first, 0], points[last, 1] - points[first, 1]
            waste = length - _DETOUR * np.sqrt(east * east + north * north)
            if waste > most:
                most, stretch = waste, (first, last)
    return stretch


def _sharpest_turn(points: Floats | None, along: Floats) -> int:
    """Return the inner vertex where a line folds back most, or else the one at its middle."""
    reach, inner = (along[-1] - along[0]) / 8, along[1:-1]
    scores = np.abs(inner - (along[0] + along[-1]) / 2)
    if points is not None and (central := scores <= 3 * reach).any():
        before, after = (
            np.interp(inner + side, along, points @ (1, 1j)) for side in (-reach, reach)
        )
        scores = np.where(central, np.abs(after - before), np.inf)
    return 1 + int(scores.argmin())


def _explained(observed: Floats, cheapest: Callable[[Floats], Floats]) -> bool:
    """Solve the program above. `cheapest(w)` returns f(r) of the cheapest route under w."""
    weights, rivals = np.ones(len(observed)) / observed.sum(), []
    scale = observed + observed.sum() * 1e-6  # Ground that the stretch avoids may cost a lot.
    for _ in range(_MOST_SEARCHES):
        try:
            rival = cheapest(weights)
        except NoPathError:
            return True
        if _DETOUR * (weights @ rival) >= weights @ observed:
            return True
        rivals.append(rival / scale)
        if _DETOUR * rivals[-1].max() < 1:
            return False
        value, shares = _best_mixture(np.array(rivals))
        if _DETOUR * value < 1:
            return False
        weights = (shares + 1e-3 * scale / scale.sum()) / scale
    return False


def _best_mixture(payoffs: Floats) -> tuple[float, Floats]:
    """Return the largest least entry of `payoffs @ shares`, and those shares, which sum to 1."""
    from scipy.optimize import linprog

    rows, columns = payoffs.shape
    result = linprog(
        np.append(np.zeros(columns), -1),
        np.column_stack([-payoffs, np.ones(rows)]),
        np.zeros(rows),
        [np.append(np.ones(columns), 0)],
        [1],
    )
    return -result.fun, np.maximum(result.x[:-1], 0)


def _kinds(columns: Iterable[tuple[Any, bool]], count: int) -> Ints:
    """Number the kinds of ground: a row for all sites, then one for each (values, categorical)."""
    rows, used = [np.zeros(count, np.int32)], 1
    for values, categorical in columns:
        if not categorical and (finite := np.isfinite(values)).any():
            bins = np.histogram_bin_edges(values[finite], _BINS)[1:-1]
            values = np.where(finite, np.digitize(values, bins), -1)
        distinct, codes = np.unique(values, return_inverse=True)
        rows.append(codes.astype(np.int32) + used)
        used += len(distinct)
    return np.array(rows)


def _totals(kinds: Ints, sites: Ints, lengths: Floats, size: int) -> Floats:
    return np.bincount(kinds[:, sites].ravel(), np.tile(lengths, len(kinds)), size)


def split_on_grid(grid: Grid, cells: Ints, points: Floats) -> list[int]:
    """Return the fixes at which to split a track, given as cells and as points in a plane."""
    # Jitter adds length to a track, so it is measured between fixes that lie well apart.
    spaced = _spaced(points, np.ptp(points, axis=0).max() / 32)
    along, travelled = (
        np.append(0, np.hypot(*np.diff(places[spaced], axis=0).T).cumsum())
        for places in (points, cells)
    )

    def explained(first: int, last: int) -> bool:
        stretch = cells[spaced[first] : spaced[last] + 1]
        return _explained_on_grid(grid, stretch, travelled[last] - travelled[first])

    return spaced[turning_points(points[spaced], along, explained)].tolist()


@margem.compiled
def _spaced(points: Floats, spacing: float) -> Ints:
    rows, count = np.zeros(len(points), np.int64), 1
    for row in range(1, len(points)):
        last = rows[count - 1]
        step = np.hypot(points[row, 0] - points[last, 0], points[row, 1] - points[last, 1])
        if step >= spacing or row == len(points) - 1:
            rows[count], count = row, count + 1
    return rows[:count]


def _explained_on_grid(grid: Grid, stretch: Ints, length: float) -> bool:
    """Search a window round the stretch's ends, with lengths in cells."""
    ends = stretch[[0, -1]]
    if not length or not (gap := np.ptp(ends, axis=0).max()):
        return not length
    low = np.maximum(ends.min(axis=0) - gap - 8, 0)
    blocked = grid.blocked[*map(slice, low, ends.max(axis=0) + gap + 9, strict=True)]
    near = Grid(np.where(blocked, np.float32("nan"), np.float32(0)), grid.moves)
    cells = np.concatenate([np.argwhere(np.ones(near.shape, bool)) + low, line(stretch, 8)])
    layers = zip(grid.layers[*cells.T].T, grid.names, strict=True)
    columns = [(values, name in grid.categories) for values, name in layers]
    if grid.elevation is not None:
        beside = np.clip(cells + _NEIGHBOURS, 0, np.subtract(grid.shape, 1))
        columns.append((np.ptp(grid.elevation[*beside.T], axis=1), False))
    kinds = _kinds(columns, len(cells))
    size, own = int(kinds.max()) + 1, np.arange(near.n_sites, len(cells))
    trip = Trip(near, *(ends - low))

    def cheapest(weights: Floats) -> Floats:
        route = AStar().best(trip, weights[kinds[:, : near.n_sites]].sum(axis=0))
        return _totals(kinds, *near.parts(route), size)

    return _explained(_totals(kinds, own, np.full(len(own), length / len(own)), size), cheapest)


class NetworkCircuits:
    """Splits routes on one network. Without coordinates, only a return to a node is seen."""

    def __init__(self, network: Network) -> None:
        self.network, self.placed = network, network.geometry is not None
        if self.placed:
            self.tails, self.heads = network.geometry_in_metres.ends.swapaxes(0, 1)
            self.lengths = streets_of(network).lengths
        else:
            apart = np.array([network.length.sum(), 0])
            self.tails, self.heads = network.tails[:, None] * apart, network.heads[:, None] * apart
            self.lengths = network.length

    def split(self, route: Ints) -> list[int]:
        """Return the places in a route of the edges that start a new trip."""
        points = np.concatenate([self.tails[route[:1]], self.heads[route]])
        along = np.append(0, self.lengths[route].cumsum())
        return turning_points(
            points, along, lambda first, last: self._explained(route[first:last]), self.placed
        )

    @cached_property
    def _kinds(self) -> Ints:
        columns = self.network.attributes.values()
        return _kinds(((values, values.dtype.kind != "f") for values in columns), len(self.lengths))

    def _explained(self, stretch: Ints) -> bool:
        """Compare the ways from the stretch's first edge to its last, without those two."""
        network, size = self.network, int(self._kinds.max()) + 1
        trip = Trip(network, *network.named(stretch[[0, -1]]).tolist())

        def totals(route: Ints) -> Floats:
            return _totals(self._kinds, route[1:-1], self.lengths[route[1:-1]], size)

        def cheapest(weights: Floats) -> Floats:
            costs = np.zeros(network.n_parts)
            costs[: network.n_sites] = weights[self._kinds].sum(axis=0) * self.lengths
            return totals(AStar().best(trip, costs))

        observed = totals(stretch)
        return not observed.any() or _explained(observed, cheapest)
