"""Trips on a `View` of a grid, and how their routes pass between its blocks and the cells."""

import numpy as np

from margem import Ints
from margem_planning.maps.frames import View
from margem_planning.maps.trip import Trip
from margem_planning.tracks import joining

# A route is coarsened through every third block, which leaves out the stairs between blocks.
_BLOCKS_BETWEEN_WAYPOINTS = 3


class Leg(Trip):
    """A trip on a view. `ends` are its start and goal in the cells of the map itself."""

    __slots__ = ("ends",)

    map: View

    def __init__(self, view: View, ends: Ints, name: str | None = None) -> None:
        super().__init__(view, *view.frame.blocks(ends), name=name)
        self.ends = ends

    def coarsened(self, route: Ints) -> Ints:
        """Turn a route on the map into one on the view."""
        frame = self.map.frame
        if frame.cell == 1:
            return frame.blocks(route)
        spaced = route[: -frame.cell : frame.cell * _BLOCKS_BETWEEN_WAYPOINTS]
        return joining.join(self.map, frame.blocks(np.concatenate([route[:1], spaced, route[-1:]])))

    def answer(self, route: Ints) -> Ints:
        """Turn a route on the view into one on the map, through the middle of each block."""
        if not len(route):
            return route
        grid, cell, top, left, _, _ = self.map.frame
        middles = (route + np.array([top, left])) * cell + cell // 2
        middles = np.minimum(middles, np.subtract(grid.shape, 1))
        points = np.concatenate([self.ends[:1], middles[1:-1], self.ends[1:]])
        return joining.line(points, grid.moves)
