"""The input of the route task."""

from typing import Any, NamedTuple

import numpy as np

import margem
from margem import Floats, Ints, Sparse
from margem_planning.maps.map import Map


class Position(NamedTuple):
    """A point on a street, on each of the edges that pass through it, such as both directions."""

    edges: Ints
    """The rows of the edges."""
    fractions: Floats
    """How far along each edge the point lies, from 0 at its start to 1 at its end."""

    def along(self, edge: int) -> float:
        """Return the fraction for one of the edges."""
        return self.fractions.item(self.edges.tolist().index(edge))


class Trip:
    """A map and two ends: (row, column) cells of a `Grid`, or edge ids of a `Network`.

    With `nodes`, the ends on a network are nodes, and a route may start on any edge that leaves
    the first. `name` says where the trip came from, and stands before its errors.

    `source` and `target` are the ends as planners number them: a cell or an edge by its part,
    and a node past the edges.

    A trip read from coordinates on a network starts and ends at a `Position`, kept in
    `departures` and `arrivals`. Its route may start and end on any of their edges, and those two
    edges count by the share that is travelled. For other trips both are None.

    `track` names the track that an observed trip was cut from, once it has been through the
    cleaning stage. Trips of one track are not independent evidence.
    """

    __slots__ = (
        "arrivals",
        "departures",
        "goal",
        "map",
        "name",
        "nodes",
        "source",
        "start",
        "target",
        "track",
    )

    def __init__(
        self, map: Map, start: Any, goal: Any, *, nodes: bool = False, name: str | None = None
    ) -> None:
        if not hasattr(map, "ends"):
            raise margem.InputError(
                f"a trip's map is a Grid or a Network, not {type(map).__name__}; "
                "wrap an array of layers as Grid(layers)"
            )
        self.map: Any = map
        self.nodes, self.name = nodes, name
        self.track: str | None = None
        self.departures: Position | None = None
        self.arrivals: Position | None = None
        if isinstance(start, Position):
            self.departures, self.arrivals = start, goal
            start, goal = map.named(np.array([start.edges[0], goal.edges[0]])).tolist()
        try:
            self.start, self.goal, self.source, self.target = map.ends(start, goal, nodes)
        except margem.InputError as error:
            raise margem.InputError(self.about(str(error))) from None

    def __repr__(self) -> str:
        return f"Trip({self.map!r}, {self.start!r}, {self.goal!r}{', nodes=True' * self.nodes})"

    def about(self, message: str) -> str:
        """Put the trip's name, if it has one, before a message."""
        return f"{self.name}: {message}" if self.name else message

    def connects(self, route: Ints) -> bool:
        """Say whether a route has this trip's ends."""
        if self.departures is None or self.arrivals is None:
            return self.map.ends_of(route, self.nodes) == (self.source, self.target)
        if route[0] not in self.departures.edges or route[-1] not in self.arrivals.edges:
            return False
        return len(route) > 1 or self.departures.along(route[0]) <= self.arrivals.along(route[0])

    def span(self, route: Ints) -> tuple[float, float]:
        """Return the fractions at which a route enters its first edge and leaves its last."""
        if self.departures is None or self.arrivals is None:
            return 0.0, 1.0
        return self.departures.along(route[0]), self.arrivals.along(route[-1])

    def parts(self, route: Ints) -> Sparse:
        """Return the parts of a route, with its first and last edge by the share travelled."""
        index, amount = self.map.parts(route)
        if self.departures is not None:
            enters, leaves = self.span(route)
            amount[0] -= enters
            amount[len(route) - 1] -= 1 - leaves
        return index, amount

    def answer(self, route: Ints) -> np.ndarray:
        """Turn a planner's route for this trip into the form that users get."""
        return self.map.named(route)
