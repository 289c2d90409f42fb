"""Keep training searches small on large maps, by choosing a block size and a window per route.

Blocks are as large as it takes to bring a typical route's surroundings down to `_BLOCKS`, but
never so large as to lose detail that both the map and the tracks have. Where that is not enough,
a route is cut down to a stretch of itself: any stretch of a cheapest route is a cheapest route.
"""

import math
from collections.abc import Sequence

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
