"""Keep training searches small on large maps, by choosing a block size and a window per route.

Blocks are as large as it takes to bring a typical route's surroundings down to `_BLOCKS`, but
never so large as to blur what the tracks follow. Where that is not enough, a route is cut down to
a stretch of itself: any stretch of a cheapest route is a cheapest route.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from margem import Ints
from margem_planning.maps.frames import Frame, View
from margem_planning.maps.grid import Grid
from margem_planning.maps.trip import Trip
from margem_planning.tracks import joining
from margem_planning.tracks.detail import loses_detail
from margem_planning.tracks.views import Leg

_BLOCKS = 20_000
_WINDOW = 40_000
_SMALL_MAP = 2**16
_ALL_BLOCKS = 6_400_000
_MARGIN = 0.3
_GOLDEN = (math.sqrt(5) - 1) / 2
_GRAINS_IN_A_ROUTE = 5

_NEXT_BLOCKS = 1.5
"""A radius that reaches the eight blocks around one."""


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
    size = _choose_cell(grids, points, routes) if cell == "auto" else int(cell)
    numbers = defaultdict(list)
    for number, grid in enumerate(grids):
        numbers[grid].append(number)
    legs: dict[int, tuple] = {}
    for grid, own in numbers.items():
        found = _training_legs(grid, size, [routes[k] for k in own], len(grids))
        legs.update(zip(own, found, strict=True))
    trips, outputs = map(list, zip(*(legs[k] for k in range(len(grids))), strict=True))
    extent = np.median([np.hypot(*np.ptp(route, axis=0)) for route in outputs])
    return Training(trips, outputs, size, size * max(2.0, float(extent) / _GRAINS_IN_A_ROUTE))


def for_planning(trips: Sequence[Trip], cell: int) -> list[Trip]:
    """Put trips on blocks, unless their map has barriers, which only its cells can show."""
    views = {
        area: View(Frame.whole(area, cell))
        for area in {trip.map for trip in trips}
        if cell > 1 and area.kind == "grid" and not area.blocked.any()
    }
    planned = list(trips)
    for number, trip in enumerate(trips):
        if trip.map in views:
            planned[number] = Leg(views[trip.map], np.array([trip.start, trip.goal]), trip.name)
            planned[number].track = trip.track
    return planned


def on_view(trip: Trip, route: Ints) -> Ints:
    """Return a route in the cells of the map itself as a route for a trip, perhaps on a view."""
    return trip.coarsened(route) if isinstance(trip, Leg) else route


def allowed_parts(area: Grid, route: Ints, accuracy: float) -> Ints | None:
    """Return the parts that the route truly taken may have used, or None if it is this one.

    `accuracy` is that of the track, in cells of the map. Blocks add their own doubt: a route that
    skirts a lake passes through blocks that are half water, and did not choose that water.
    """
    cell = Frame.of(area).cell
    radius = max(accuracy / cell, _NEXT_BLOCKS * (cell > 1))
    return joining.band(area, route, radius) if radius >= 1 else None


def _choose_cell(grids: Sequence[Grid], points: Sequence[Ints], routes: Sequence[Ints]) -> int:
    """Return the block size for tracks, given as their `points` and as joined `routes`."""
    small = all(grid.n_sites <= _SMALL_MAP for grid in grids)
    if small or all(map(joining.exact, points, routes, strict=True)):
        return 1
    pairs = list(zip(grids, routes, strict=True))
    areas = [_window(Frame.whole(grid), route).size for grid, route in pairs]
    cell = math.ceil(math.sqrt(np.quantile(areas, 0.75) / _BLOCKS))
    while cell > 1 and loses_detail(pairs, cell):
        cell = 2 * cell // 3
    return cell


def _training_legs(grid: Grid, cell: int, routes: Sequence[Ints], total: int) -> list[tuple]:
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
