"""Put the ends of trips on a network: at the nearest point of an edge that the trip can use."""

import itertools
from functools import cached_property
from typing import Any

import numpy as np

import margem
from margem import Floats, Ints
from margem_planning.maps.network import Network
from margem_planning.maps.trip import Position
from margem_planning.tracks.streets import CANDIDATES, Streets, near, nearest, streets_of

_REACH_METRES, _REACH_EDGES = 500.0, 3
"""A place is off the map if it is farther from every edge than this, and than this many edges."""
_PLACES_A_BLOCK = 10_000


class Snapper:
    """Snaps points, given in the plane of `network.geometry_in_metres`."""

    def __init__(self, network: Network) -> None:
        self.network, self.streets = network, streets_of(network)
        self.in_metres = network.crs is not None
        lengths = self.streets.lengths
        self.usual_edge = float(max(np.median(lengths), lengths.mean() / 2)) or 1.0
        self.reach = max(_REACH_METRES * self.in_metres, _REACH_EDGES * self.usual_edge)

    def feet(self, points: Floats, usable: Any = None) -> tuple[Ints, Floats, Floats]:
        """Return each point's nearest edge (-1 if none is in reach), place on it, and distance."""
        streets = self.streets if usable is None else self.streets._replace(usable=usable)
        edges, found = np.full((len(points), 1), -1), np.full((len(points), 1, 2), np.inf)
        _feet(streets, np.ascontiguousarray(points), self.reach, edges, found)
        return edges[:, 0], found[:, 0, 1], np.abs(found[:, 0, 0])

    def spanned(self, edges: Ints, along: Floats) -> list[tuple[Position, Position]]:
        """Turn pairs of places on edges into positions, on every edge that leaves the first place
        and on every edge that reaches the second.
        """
        sides: tuple[list[Position], list[Position]] = [], []
        for side, top in itertools.product((0, 1), range(0, len(edges), _PLACES_A_BLOCK)):
            own: Any = [at[top : top + _PLACES_A_BLOCK, side].copy() for at in (edges, along)]
            size = len(own[0]) * (CANDIDATES + 1)
            starts, rows, fractions = (
                np.zeros(len(own[0]) + 1, int),
                np.empty(size, int),
                np.empty(size),
            )
            _positions(self.streets, own[0], own[1], side == 0, starts, rows, fractions)
            rows, fractions = rows[: starts[-1]].copy(), fractions[: starts[-1]].copy()
            bounds = itertools.pairwise(starts.tolist())
            sides[side].extend(Position(rows[a:b], fractions[a:b]) for a, b in bounds)
        return list(zip(*sides, strict=True))

    def trips(self, starts: Floats, goals: Floats) -> list[tuple[Position, Position]]:
        """Return the ends of each trip between points that are in reach.

        An end moves to a farther edge only if no route joins the nearest ones, as when it lies
        beside a car park that is cut off, or a one-way street that leaves the map.
        """
        pairs = self._pairs(self.feet(starts), self.feet(goals))
        for number, (start, goal) in enumerate(pairs):
            if not set(self._components[start.edges]) & set(self._components[goal.edges]):
                pairs[number] = self._joined(start, goal, starts[[number]], goals[[number]])
        return pairs

    def _pairs(self, starts: Any, goals: Any) -> list[tuple[Position, Position]]:
        return self.spanned(*(np.column_stack([starts[k], goals[k]]) for k in (0, 1)))

    def _joined(
        self, start: Position, goal: Position, first: Floats, last: Floats
    ) -> tuple[Position, Position]:
        """Keep the start and move the goal, or the reverse, or move both to the main network."""
        after, before = self._reachable(start.edges), self._reachable(goal.edges, backwards=True)
        if after[goal.edges].any():
            return start, goal
        main = [int(np.argmax(self._components == np.bincount(self._components).argmax()))]
        choices = [
            (self.feet(first), self.feet(last, after)),
            (self.feet(first, before), self.feet(last)),
            (self.feet(first, self._reachable(main, True)), self.feet(last, self._reachable(main))),
        ]
        moved = [float(a[2][0] + b[2][0]) for a, b in choices]
        if min(moved) == np.inf:
            return start, goal
        return self._pairs(*choices[moved.index(min(moved))])[0]

    @cached_property
    def _graph(self) -> Any:
        from scipy.sparse import csr_array

        turns = self.network.turns
        shape = (self.network.n_sites,) * 2
        return csr_array((np.ones(len(turns.heads)), turns.heads, turns.starts), shape)

    @cached_property
    def _components(self) -> Ints:
        """Number the sets of edges within which any edge leads to any other."""
        from scipy.sparse.csgraph import connected_components

        return connected_components(self._graph, connection="strong")[1]

    @cached_property
    def _condensed(self) -> Any:
        from scipy.sparse import coo_array

        ends = tuple(self._components[side] for side in self._graph.nonzero())
        return coo_array((np.ones(len(ends[0])), ends), (self._components.max() + 1,) * 2).tocsr()

    def _reachable(self, edges: Any, backwards: bool = False) -> Any:
        from scipy.sparse.csgraph import dijkstra

        graph = self._condensed.T if backwards else self._condensed
        steps = dijkstra(graph, indices=self._components[edges], min_only=True)
        return np.isfinite(steps)[self._components]


@margem.compiled(borrows=True)
def _feet(streets: Streets, points: Floats, reach: float, edges: Ints, found: Floats) -> None:
    for k in range(len(points)):
        nearest(streets, points[k, 0], points[k, 1], reach, edges[k], found[k])


@margem.compiled
def _positions(
    streets: Streets,
    edges: Ints,
    along: Floats,
    departing: bool,
    starts: Ints,
    rows: Ints,
    fractions: Floats,
) -> None:
    """List the edges through each place, with its fraction on each; the given edge comes first.

    Edges that only cross there, on a bridge, are left out. So are those that end where a trip
    departs, or start where it arrives, unless there are no others.
    """
    others, found = np.empty(CANDIDATES, np.int64), np.empty((CANDIDATES, 2))
    tolerance, count = streets.cell * 1e-5, 0
    for k, edge in enumerate(edges):
        vertex = streets.starts[edge]
        while vertex + 2 < streets.starts[edge + 1] and streets.along[vertex + 1] < along[k]:
            vertex += 1
        size = max(streets.along[vertex + 1] - streets.along[vertex], 1e-300)
        share = (along[k] - streets.along[vertex]) / size
        x = (1 - share) * streets.points[vertex, 0] + share * streets.points[vertex + 1, 0]
        y = (1 - share) * streets.points[vertex, 1] + share * streets.points[vertex + 1, 1]
        at_node = min(along[k], streets.lengths[edge] - along[k]) <= tolerance
        for c in range(-1, near(streets, x, y, tolerance, others, found)):
            other, place = (edge, along[k]) if c < 0 else (others[c], found[c, 1])
            length = streets.lengths[other]
            travelled = length - place if departing else place
            if travelled <= tolerance or (c >= 0 and other == edge):
                continue
            if at_node or abs(length - streets.lengths[edge]) <= tolerance:
                rows[count], fractions[count] = other, min(max(place / length, 0.0), 1.0)
                count += 1
        if count == starts[k]:
            rows[count], fractions[count] = edge, departing
            count += 1
        starts[k + 1] = count
