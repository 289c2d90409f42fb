"""Split round trips and circuits into trips that some costs could explain.

Any stretch of a cheapest route is itself cheapest. A stretch that ends near its own start is
therefore suspect, but its shape cannot tell a circuit from a walk round a river. The ground can:
take every kind of it to be as dear as all the routes together suggest (see `avoidance`). If the
stretch is then still `_DETOUR` times dearer than another way, it is split at its sharpest turn.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

import margem
from margem import Floats, Ints
from margem_planning.errors import NoPathError
from margem_planning.maps.grid import Grid
from margem_planning.maps.metrics import travelled
from margem_planning.maps.network import Network
from margem_planning.maps.trip import Trip
from margem_planning.oracles import AStar
from margem_planning.tracks import joining
from margem_planning.tracks.avoidance import Avoidance
from margem_planning.tracks.cleaning import thinned
from margem_planning.tracks.streets import lines_in_metres, streets_of

_DETOUR = 3.0
_LEAST_SHARE = 1 / 3
"""A smaller share of a route is a detour on the way, not the purpose of the trip."""
_SAMPLED_CELLS = 200_000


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


class GridCircuits:
    """Splits the tracks on one grid, each given as its cells."""

    def __init__(self, grid: Grid, tracks: Sequence[Ints]) -> None:
        self.grid, self.tracks = grid, tracks

    def split(self, cells: Ints) -> list[int]:
        """Return the fixes at which to split a track."""
        spaced = self._spaced(cells)
        points = cells[spaced] @ self.grid.metric.plane(cells)
        along, in_cells = travelled(points), travelled(cells[spaced])

        def explained(first: int, last: int) -> bool:
            stretch = cells[spaced[first] : spaced[last] + 1]
            return self._explained(stretch, in_cells[last] - in_cells[first])

        return spaced[turning_points(points, along, explained)].tolist()

    def length(self, cells: Ints) -> float:
        """Return the length of a track in the grid's unit."""
        return travelled(cells[self._spaced(cells)] @ self.grid.metric.plane(cells)).item(-1)

    def _spaced(self, cells: Ints) -> Ints:
        """Jitter adds length to a track, so it is measured between fixes that lie well apart."""
        spacing = max(np.ptp(cells, axis=0).max() / 32, 3 * self._jitter)
        return thinned(cells.astype(float), spacing)[0]

    def _explained(self, stretch: Ints, length: float) -> bool:
        """Compare a stretch with the cheapest way in a window round its ends."""
        grid, ends = self.grid, stretch[[0, -1]]
        if not (gap := np.ptp(ends, axis=0).max()):
            return False
        low = np.maximum(ends.min(axis=0) - gap - 8, 0)
        blocked = grid.blocked[*map(slice, low, ends.max(axis=0) + gap + 9, strict=True)]
        window = Grid(np.where(blocked, np.float32("nan"), np.float32(0)), grid.moves)
        trip, cells = Trip(window, *(ends - low)), np.indices(window.shape).T + low
        # The ground at the two ends is no obstacle: the traveller was there.
        at_ends = (np.abs(cells[:, :, None] - ends).max(axis=3) <= self._noise).any(axis=2)
        offered = self._values(cells)
        walked = self._values(self._around(joining.line(stretch, 8), self._noise))
        for layers in self._readings:
            mean = _dearest(layers, walked).min(axis=0).mean()
            costs = np.where(at_ends, mean, _dearest(layers, offered)).T.ravel()
            try:
                index, amount = window.parts(AStar().best(trip, costs))
            except NoPathError:
                return True
            if length * mean <= _DETOUR * (costs[index] @ amount):
                return True
        return False

    def _around(self, cells: Ints, radius: int) -> Ints:
        """Return the cells, and then those up to `radius` away along each row and column."""
        steps = np.arange(-radius, radius + 1)[:, None, None]
        offsets = np.concatenate([[[(0, 0)]], steps * (1, 0), steps * (0, 1)])
        return np.clip(cells + offsets, 0, np.subtract(self.grid.shape, 1))

    def _values(self, cells: Ints) -> list[Any]:
        """Return each layer at some cells, and then how much the heights round them differ."""
        values = list(np.moveaxis(self.grid.layers[cells[..., 0], cells[..., 1]], -1, 0))
        if self.grid.elevation is not None:
            heights = self.grid.elevation[*self._around(cells.reshape(-1, 2), 1).T]
            values.append(np.ptp(heights, axis=1).reshape(cells.shape[:-1]))
        return values

    @cached_property
    def _lines(self) -> list[Ints]:
        return [joining.line(track, self.grid.moves) for track in self.tracks]

    @cached_property
    def _jitter(self) -> float:
        padded = [np.concatenate([track[:1], track, track[-1:]]) for track in self.tracks]
        return joining.jitter(padded, self._lines)

    @property
    def _noise(self) -> int:
        return min(max(round(self._jitter), 1), 8)

    @cached_property
    def _readings(self) -> list[list[Avoidance]]:
        """Return two sets of costs, since noisy fixes at the edge of some ground allow two views.

        The traveller may have kept off it, as beside a river: then ground counts as used only
        well inside it. Or it may be a trail: then a fix counts for the ground near it that is the
        most sought out.
        """
        grid, step = self.grid, math.isqrt(self.grid.n_sites // _SAMPLED_CELLS) + 1
        sample, cells = (
            np.argwhere(~grid.blocked[::step, ::step]) * step,
            np.concatenate(self._lines),
        )
        walked = self._values(self._around(cells[:: len(cells) // _SAMPLED_CELLS + 1], self._noise))
        kept_off, followed = [], []
        for name, available, values in zip(
            [*grid.names, None], self._values(sample), walked, strict=False
        ):
            layer = Avoidance(name in grid.categories, available, np.ones(len(sample)))
            kinds, each = layer.kinds(values), np.ones(values.shape[1])
            sought = layer.observed(kinds[0], each).ratios_of(values).argmin(axis=0)
            kept_off.append(layer.observed(kinds[0], each * (kinds == kinds[0]).all(axis=0)))
            followed.append(layer.observed(kinds[sought, np.arange(len(each))], each))
        return [kept_off, followed]


def _dearest(layers: Sequence[Avoidance], values: Sequence[Any]) -> Floats:
    ratios = [layer.ratios_of(own) for layer, own in zip(layers, values, strict=True)]
    return np.max(ratios, axis=0).clip(min=1)


class NetworkCircuits:
    """Splits the routes on one network. Without coordinates, only a return to a node is seen."""

    def __init__(self, network: Network, edges: Ints) -> None:
        """`edges` are those of all the routes, end to end."""
        self.network, self.edges, self.placed = network, edges, network.geometry is not None
        if self.placed:
            self.tails, self.heads = lines_in_metres(network).ends.swapaxes(0, 1)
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

    def _explained(self, stretch: Ints) -> bool:
        """Compare the ways from the stretch's first edge to its last, without those two."""
        trip = Trip(self.network, *self.network.named(stretch[[0, -1]]).tolist())
        cheapest = AStar().best(trip, self._costs)
        return bool(self._costs[stretch[1:-1]].sum() <= _DETOUR * self._costs[cheapest[1:-1]].sum())

    @cached_property
    def _costs(self) -> Floats:
        network = self.network
        uses = np.bincount(self.edges, minlength=network.n_sites)
        factors = np.ones(network.n_sites)
        for values in network.attributes.values():
            attribute = Avoidance(values.dtype.kind != "f", values, self.lengths)
            attribute = attribute.observed(attribute.kinds(values), uses * self.lengths)
            factors = np.maximum(factors, attribute.ratios_of(values))
        return np.append(factors * self.lengths, np.zeros(network.n_parts - network.n_sites))
