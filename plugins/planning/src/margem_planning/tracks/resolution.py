"""Keep training searches small on large maps, by choosing a block size and a window per route.

Blocks are as large as it takes to bring a typical route's surroundings down to `_BLOCKS`, but
never so large as to lose detail that both the map and the tracks have. Where that is not enough,
a route is cut down to a stretch of itself: any stretch of a cheapest route is a cheapest route.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from margem import Ints
from margem_planning.maps.grid import Grid
from margem_planning.maps.trip import Trip
from margem_planning.tracks import joining as tracks
from margem_planning.tracks.views import Frame, Leg, View

_BLOCKS = 20_000
_WINDOW = 40_000
_SMALL_MAP = 2**16
_ALL_BLOCKS = 6_400_000
_MARGIN = 0.3
_LOST_DETAIL = 0.15
_GOLDEN = (math.sqrt(5) - 1) / 2
_GRAINS_IN_A_ROUTE = 5


class Training(NamedTuple):
    """The examples that a learner sees in place of routes on whole maps."""

    trips: list[Trip]
    routes: list[Ints]
    cell: int
    """The side of a block, in cells."""
    grain: float
    """How far a traveller's errors of judgement are correlated, in cells."""


def for_training(
    grids: Sequence[Grid], points: Sequence[Ints], routes: Sequence[Ints], cell: int | str
) -> Training:
    """Put each legal route, joined from its `points`, on a view that is quick to search."""
    size = choose_cell(grids, points, routes) if cell == "auto" else int(cell)
    numbers = defaultdict(list)
    for number, grid in enumerate(grids):
        numbers[grid].append(number)
    legs: dict[int, tuple] = {}
    for grid, own in numbers.items():
        found = training_legs(grid, size, [routes[k] for k in own], len(grids))
        legs.update(zip(own, found, strict=True))
    trips, outputs = map(list, zip(*(legs[k] for k in range(len(grids))), strict=True))
    extent = np.median([np.hypot(*np.ptp(route, axis=0)) for route in outputs])
    return Training(trips, outputs, size, size * max(2.0, float(extent) / _GRAINS_IN_A_ROUTE))


def for_planning(trips: Sequence[Trip], cell: int) -> list[Trip]:
    """Put trips on blocks, unless their map has barriers, which only its cells can show."""
    views = {
        area: View(Frame.whole(area, cell))
        for area in {trip.map for trip in trips}
        if cell > 1 and isinstance(area, Grid) and not area.blocked.any()
    }
    return [
        Leg(views[trip.map], np.array([trip.start, trip.goal]), trip.name)
        if trip.map in views
        else trip
        for trip in trips
    ]


def on_map(trip: Trip, route: Ints) -> Ints:
    """Return a route for a trip, which may lie on a view, in the cells of the map itself."""
    return trip.refined(route) if isinstance(trip, Leg) else route


def on_view(trip: Trip, route: Ints) -> Ints:
    """Return a route in the cells of the map itself as a route for a trip, perhaps on a view."""
    return trip.coarsened(route) if isinstance(trip, Leg) else route


def choose_cell(grids: Sequence[Grid], points: Sequence[Ints], routes: Sequence[Ints]) -> int:
    """Return the block size for tracks, given as their `points` and as joined `routes`."""
    if all(grid.n_sites <= _SMALL_MAP for grid in grids) or all(
        map(tracks.exact, points, routes, strict=True)
    ):
        return 1
    pairs = list(zip(grids, routes, strict=True))
    areas = [_window(Frame.whole(grid), route).size for grid, route in pairs]
    cell = math.ceil(math.sqrt(np.quantile(areas, 0.75) / _BLOCKS))
    gaps = np.concatenate([np.hypot(*np.diff(track, axis=0).T) for track in points])
    resolved = math.sqrt(np.mean(gaps**2))
    sample = pairs[:: math.ceil(len(pairs) / 32)]
    while cell > max(1, resolved) and _lost_detail(sample, cell) > _LOST_DETAIL:
        cell = max(cell // 2, int(resolved), 1)
    return cell


def training_legs(grid: Grid, cell: int, routes: Sequence[Ints], total: int) -> list[tuple]:
    """Return a trip and its route for each route on a grid, of `total` routes on all maps."""
    whole, most = Frame.whole(grid, cell), max(_WINDOW, min(_ALL_BLOCKS // total, 8 * _WINDOW))
    if whole.size <= _SMALL_MAP and cell == 1:
        return [(Trip(grid, route[0], route[-1]), route) for route in routes]
    if whole.size <= max(most, 2 * _SMALL_MAP):
        views = [View(whole, routes)] * len(routes)
    else:
        routes = [_stretch(whole, route, most, k * _GOLDEN % 1) for k, route in enumerate(routes)]
        views = [View(_window(whole, route), [route]) for route in routes]
    legs = [Leg(view, route[[0, -1]]) for view, route in zip(views, routes, strict=True)]
    return [(leg, leg.coarsened(route)) for leg, route in zip(legs, routes, strict=True)]


def _window(whole: Frame, route: Ints) -> Frame:
    blocks = whole.blocks(route)
    low, high = blocks.min(axis=0), blocks.max(axis=0) + 1
    margin = max(8, round(_MARGIN * (high - low).max()))
    return whole.cropped(*(low - margin), *(high + margin))


def _stretch(whole: Frame, route: Ints, most: int, place: float) -> Ints:
    """Return a stretch of a route, `place` of the way along, whose window has few enough blocks."""
    stretch = route
    while (size := _window(whole, stretch).size) > 1.5 * most:
        length = int(len(stretch) * math.sqrt(most / size))
        first = round(place * (len(route) - length))
        stretch = route[first : first + length]
    return stretch


def _lost_detail(sample: Sequence[tuple[Grid, Ints]], cell: int) -> float:
    """Compare how much cells on routes differ from those half a block away, and from far ones.

    Return the largest ratio among the layers. It is near 1 where routes follow thin trails.
    """
    random = np.random.default_rng(0)
    differences: dict[str, list[float]] = {}
    for grid, route in sample:
        on = route[random.integers(len(route), size=256)]
        reaches = max(1, cell // 2), max(cell, len(route) // 2)
        off = np.array([on + random.integers(-reach, reach + 1, on.shape) for reach in reaches])
        off = np.clip(off, 0, np.subtract(grid.shape, 1))
        here, there = (grid.layers[at[..., 0], at[..., 1]].astype(float) for at in (on, off))
        for layer, name in enumerate(grid.names):
            gap = there[..., layer] - here[..., layer]
            gap = gap != 0 if name in grid.categories else np.where(np.isfinite(gap), gap, 0) ** 2
            differences[name] = np.add(differences.get(name, 0), gap.mean(axis=1))
    return max(near / far if far else 0.0 for near, far in differences.values())
