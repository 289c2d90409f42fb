"""The input of the route task."""

from typing import Any

import margem
from margem_planning.maps.grid import Grid
from margem_planning.maps.network import Network


class Trip:
    """A map and two ends: (row, column) cells of a `Grid`, or edge ids of a `Network`.

    With `nodes`, the ends on a network are nodes, and a route may start on any edge that leaves
    the first. `name` says where the trip came from, and stands before its errors.

    `source` and `target` are the ends as planners number them: a cell or an edge by its part,
    and a node past the edges.
    """

    __slots__ = ("goal", "map", "name", "nodes", "source", "start", "target")

    def __init__(
        self,
        map: Grid | Network,
        start: Any,
        goal: Any,
        *,
        nodes: bool = False,
        name: str | None = None,
    ) -> None:
        self.map, self.nodes, self.name = map, nodes, name
        try:
            self.start, self.goal, self.source, self.target = _ends(map, start, goal, nodes)
        except margem.InputError as error:
            raise margem.InputError(self.about(str(error))) from None

    def __repr__(self) -> str:
        return f"Trip({self.map!r}, {self.start!r}, {self.goal!r}{', nodes=True' * self.nodes})"

    def about(self, message: str) -> str:
        """Put the trip's name, if it has one, before a message."""
        return f"{self.name}: {message}" if self.name else message


def _ends(map: Any, start: Any, goal: Any, nodes: bool) -> tuple[Any, Any, int, int]:
    if not isinstance(map, Grid | Network):
        raise margem.InputError(
            f"a trip's map is a Grid or a Network, not {type(map).__name__}; "
            "wrap an array of layers as Grid(layers)"
        )
    if isinstance(map, Grid):
        if nodes:
            raise margem.InputError("a grid has cells, not nodes; leave out nodes=True")
        start, goal, columns = (
            map.cell(start, "the start"),
            map.cell(goal, "the goal"),
            map.shape[1],
        )
        return start, goal, start[0] * columns + start[1], goal[0] * columns + goal[1]
    if not nodes:
        first, last = map.row(start, "the start edge"), map.row(goal, "the goal edge")
        return map.ids.item(first), map.ids.item(last), first, last
    first, last = map.node(start, "the start node"), map.node(goal, "the goal node")
    start, goal = map.nodes.item(first), map.nodes.item(last)
    if first == last:
        raise margem.InputError(f"the trip starts and ends at node {start!r}, so it has no edges")
    return start, goal, map.n_sites + first, map.n_sites + len(map.nodes) + last
