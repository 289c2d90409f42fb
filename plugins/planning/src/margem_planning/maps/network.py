"""A road network, searched over its edges so that turns have costs."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

import margem
from margem import Floats, Ints, Sparse, limits
from margem_planning.maps import metrics
from margem_planning.maps.edges import Edges, check_count
from margem_planning.maps.grid import numbers
from margem_planning.maps.map import Ends
from margem_planning.search.graph import Links

TURNS = ("straight", "left", "right", "U-turn")
STRAIGHT, LEFT, RIGHT, U_TURN = range(4)

# A change of heading up to the first is straight on, and past the second is a U-turn.
_AHEAD_DEGREES, _BACK_DEGREES = 30, 150
_MISSING = ("None", "nan", "<NA>")


class Network(Edges):
    """Directed edges, each from node `u` to node `v`. Edges may be parallel.

    Nodes and edge `ids` are any hashable values; ids default to row numbers. `attributes` maps
    names to a number (NaN if missing) or a text for each edge. `bearing` is in degrees from
    north: one for each edge, or two, at its start and its end. Without it, only U-turns are
    told from going straight. `geometry` is a polyline for each edge.

    A route is an array of edge row numbers. Its parts are the edges, the four kinds of `TURNS`,
    and then each single turn, in the order of `turns`. Costs may leave the single turns out.
    """

    kind: ClassVar[str] = "network"
    TURNS = TURNS

    def __init__(
        self,
        u: Any,
        v: Any,
        length: Any,
        *,
        ids: Any = None,
        attributes: Mapping[str, Any] | None = None,
        bearing: Any = None,
        geometry: Sequence[Any] | None = None,
        geo: Any = None,
    ) -> None:
        super().__init__(u, v, length, ids)
        self.length, count = self.cost, len(self.cost)
        if (bad := np.flatnonzero(~((self.length >= 0) & (self.length < np.inf)))).size:
            raise margem.InputError(
                f"edge {self.name(bad[0])} has length {self.length[bad[0]]}; it must be 0 or more"
            )
        self.attributes = {
            str(name): _attribute(values, name, count)
            for name, values in ({} if attributes is None else attributes).items()
        }
        self.bearing = None if bearing is None else _bearings(bearing, count)
        if geometry is not None:
            check_count(geometry, "geometry", count)
        self.geometry, self.geo = geometry, geo
        self.n_sites = count

    @cached_property
    def n_parts(self) -> int:
        return self.n_sites + len(TURNS) + len(self.turn_kinds)

    @property
    def turns(self) -> Links:
        """The edges that may follow each edge. A search from node to node never lists them."""
        return self._turns[0]

    @property
    def turn_kinds(self) -> NDArray[np.uint8]:
        return self._turns[1]

    @cached_property
    def turns_and_ends(self) -> tuple[Links, Any]:
        """The turns, then links from each node to its edges, then from each edge to its end.

        The states are the edges, the nodes as starts, and the nodes as goals.
        """
        edges, nodes, rows = self.n_sites, len(self.nodes), np.arange(self.n_sites)
        tails = np.concatenate([self.turns.tails, edges + self.tails, rows])
        heads = np.concatenate([self.turns.heads, rows, edges + nodes + self.heads])
        return Links.of_pairs(tails, heads, edges + 2 * nodes)

    def parts(self, output: Any) -> Sparse:
        """Return a route's edges, how often it makes each kind of turn, and its single turns."""
        route = np.ascontiguousarray(output)
        if route.ndim != 1 or not len(route) or route.dtype.kind not in "iu":
            raise margem.InputError("a route on a network is an array of edge row numbers")
        index, amount = np.empty(2 * len(route) + 3, np.int64), np.zeros(2 * len(route) + 3)
        route = route.astype(np.int64, copy=False)
        place = _parts(route, self.turns.starts, self.turns.heads, self.turn_kinds, index, amount)
        if place >= 0:
            raise self._broken(route, place)
        return index, amount

    def plain_costs(self) -> Floats:
        return np.append(self.length, np.zeros(self.n_parts - self.n_sites))

    def ends(self, start: Any, goal: Any, nodes: bool) -> Ends:
        if not nodes:
            first, last = self.row(start, "the start edge"), self.row(goal, "the goal edge")
            return Ends(self.ids.item(first), self.ids.item(last), first, last)
        first, last = self.node(start, "the start node"), self.node(goal, "the goal node")
        start, goal = self.nodes.item(first), self.nodes.item(last)
        if first == last:
            raise margem.InputError(
                f"the trip starts and ends at node {start!r}, so it has no edges"
            )
        return Ends(start, goal, *self._node_states(first, last))

    def ends_of(self, route: Ints, nodes: bool) -> tuple[int, int]:
        if nodes:
            return self._node_states(self.tails.item(route[0]), self.heads.item(route[-1]))
        return route.item(0), route.item(-1)

    def _node_states(self, first: int, last: int) -> tuple[int, int]:
        """Number a start node and a goal node as `turns_and_ends` does."""
        return self.n_sites + first, self.n_sites + len(self.nodes) + last

    def numbered(self, places: Any) -> Ints:
        """Return a list of edge ids as row numbers, each run of one edge counted once."""
        if isinstance(places, str) or not hasattr(places, "__len__") or not len(places):
            raise margem.InputError("a route on a network is a list of edge ids, with at least one")
        rows = self.rows(places)
        return rows[np.append(True, rows[1:] != rows[:-1])]

    def named(self, route: Ints) -> np.ndarray:
        return self.ids[route]

    def similarity(self, route: Ints, other: Ints) -> float:
        """Return the F1 of the two sets of edges."""
        return metrics.edge_f1(route, other)

    def _broken(self, route: Ints, place: int) -> margem.InputError:
        before, edge = route[place - 1], route[place]
        if not 0 <= edge < self.n_sites:
            return margem.InputError(f"the network has no edge in row {edge}")
        return margem.InputError(
            f"the route is broken at its edge {place + 1}: edge {self.name(before)} ends at node "
            f"{self.v.item(before)!r}, but edge {self.name(edge)} starts at {self.u.item(edge)!r}"
        )

    @cached_property
    def _turns(self) -> tuple[Links, NDArray[np.uint8]]:
        leaving = np.bincount(self.tails, minlength=len(self.nodes))
        choices = leaving[self.heads]
        starts = np.append(0, np.cumsum(choices))
        limits.check(starts[-1], limits.EDGES, "turns in the network", "Split its busiest nodes.")
        first = (np.cumsum(leaving) - leaving)[self.heads]
        before = np.repeat(np.arange(len(choices)), choices)
        order = np.argsort(self.tails, kind="stable").astype(np.int32)
        after = order[np.arange(starts[-1]) + (first - starts[:-1])[before]]
        kinds = np.where(self.heads[after] == self.tails[before], U_TURN, STRAIGHT).astype(np.uint8)
        if self.bearing is not None:
            angle = (self.bearing[after, 0] - self.bearing[before, 1] + 180) % 360 - 180
            kinds[np.isfinite(angle)] = STRAIGHT
            kinds[angle < -_AHEAD_DEGREES] = LEFT
            kinds[angle > _AHEAD_DEGREES] = RIGHT
            kinds[abs(angle) > _BACK_DEGREES] = U_TURN
        return Links(starts, after), kinds


def _attribute(values: Any, name: str, count: int) -> NDArray[Any]:
    check_count(values, f"the attribute {name!r}", count)
    array = np.asarray(values) if hasattr(values, "dtype") else np.fromiter(values, object, count)
    if array.ndim != 1:
        raise margem.InputError(f"the attribute {name!r} must hold one value for each edge")
    if array.dtype.kind == "O" and any(isinstance(value, str) for value in array):
        return np.array([_text(value) for value in array])
    if array.dtype.kind in "UST":
        return array
    return numbers(array, f"the attribute {name!r}").astype(float, copy=False)


def _text(value: Any) -> str:
    """Of the list that OSMnx gives a merged way, take the first class, as files do."""
    if isinstance(value, list):
        return min(map(str, value), default="")
    return "" if not isinstance(value, str) and str(value) in _MISSING else str(value)


def _bearings(bearing: Any, count: int) -> Floats:
    array = numbers(bearing, "the bearings").astype(float)
    if array.shape not in ((count,), (count, 2)):
        raise margem.InputError(f"bearing must be {count} or {count} x 2, not {array.shape}")
    array[np.isinf(array)] = np.nan
    return array if array.ndim == 2 else np.column_stack([array, array])


@margem.compiled
def _parts(route: Ints, starts: Any, edges: Any, kinds: Any, index: Ints, amount: Floats) -> int:
    """Fill in the parts and return -1, or else the place of the first bad edge."""
    count = len(starts) - 1
    for place in range(len(route)):
        if not 0 <= route[place] < count:
            return place
        index[place], amount[place] = route[place], 1.0
        if place:
            turn, end = starts[route[place - 1]], starts[route[place - 1] + 1]
            while turn < end and edges[turn] != route[place]:
                turn += 1
            if turn == end:
                return place
            amount[len(route) + kinds[turn]] += 1.0
            index[len(route) + 3 + place], amount[len(route) + 3 + place] = count + 4 + turn, 1.0
    for kind in range(4):
        index[len(route) + kind] = count + kind
    return -1
