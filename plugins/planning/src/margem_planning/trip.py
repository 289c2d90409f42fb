"""The input of the route task."""

from typing import Any

import margem
from margem_planning.grid import Grid
from margem_planning.network import Network


class Trip:
    """A map and two ends: (row, column) cells of a `Grid`, or edge ids of a `Network`.

    `source` and `target` are the ends as numbers of parts.
    """

    __slots__ = ("goal", "map", "source", "start", "target")

    def __init__(self, map: Grid | Network, start: Any, goal: Any) -> None:
        self.map = map
        if isinstance(map, Grid):
            start, goal = map.cell(start, "the start"), map.cell(goal, "the goal")
            self.source = start[0] * map.shape[1] + start[1]
            self.target = goal[0] * map.shape[1] + goal[1]
        elif isinstance(map, Network):
            self.source = map.row(start, "the start edge")
            self.target = map.row(goal, "the goal edge")
            start, goal = map.ids.item(self.source), map.ids.item(self.target)
        else:
            raise margem.InputError(
                f"a trip's map is a Grid or a Network, not {type(map).__name__}; "
                "wrap an array of layers as Grid(layers)"
            )
        self.start, self.goal = start, goal

    def __repr__(self) -> str:
        return f"Trip({self.map!r}, {self.start!r}, {self.goal!r})"
