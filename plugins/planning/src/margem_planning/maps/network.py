"""A road network, searched over its edges so that turns have costs."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

import margem
from margem import Floats, Ints, Sparse
from margem_planning.maps import metrics
from margem_planning.maps.edges import Edges, check_count
from margem_planning.maps.grid import numbers
from margem_planning.maps.links import Links
from margem_planning.maps.map import Ends
from margem_planning.maps.places import Plane
from margem_planning.maps.polylines import Polylines
from margem_planning.maps.turns import TURNS, kinds_of, listed_turns, possible_turns

_MISSING = ("None", "nan", "<NA>")


class OsmIds(NamedTuple):
    """What OpenStreetMap calls the pieces of a network that was read from it."""

    ways: Ints
    """The way that each edge runs along."""
    nodes: Ints
    """The node at each of `geometry.points`."""


class Network(Edges):
    """Directed edges, each from node `u` to node `v`. Edges may be parallel.

    Nodes and edge `ids` are any hashable values; ids default to row numbers. `attributes` maps
    names to a number (NaN if missing) or a text for each edge. `bearing` is in degrees from
    north: one for each edge, or two, at its start and its end. Without it, only U-turns are
    told from going straight. `geometry` is a polyline for each edge, in the direction of travel,
    and `geo.crs` names its coordinate system. `travel_time` is in seconds.

    Any edge may follow one that ends where it starts, unless `turns` lists the allowed turns as
    pairs of row numbers. Then `turn_attributes` and `turn_angles` (degrees to the right) may give
    a value for each pair. The network keeps them in the order of its own `turns`.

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
        travel_time: Any = None,
        turns: Any = None,
        turn_attributes: Mapping[str, Any] | None = None,
        turn_angles: Any = None,
        osm: OsmIds | None = None,
    ) -> None:
        super().__init__(u, v, length, ids)
        self.n_sites = count = len(self.cost)
        self.length = self._amounts(self.cost, "length")
        self.travel_time = (
            None if travel_time is None else self._amounts(travel_time, "travel time")
        )
        self.attributes = _attributes(attributes, count, "edge")
        self.bearing = None if bearing is None else _bearings(bearing, count)
        if geometry is not None:
            check_count(geometry, "geometry", count)
            geometry = geometry if isinstance(geometry, Polylines) else Polylines.of(geometry)
        self.geometry: Polylines | None = geometry
        self.geo, self.osm = geo, osm

        self._listed_turns: Links | None = None
        self._turn_angles: Floats | None = None
        self.turn_attributes: dict[str, NDArray[Any]] = {}
        if turns is not None:
            self._listed_turns, order = listed_turns(turns, self)
            given = _attributes(turn_attributes, len(order), "turn")
            self.turn_attributes = {name: values[order] for name, values in given.items()}
            if turn_angles is not None:
                check_count(turn_angles, "turn_angles", len(order), "turn")
                self._turn_angles = numbers(turn_angles, "turn_angles").astype(float)[order]
        elif turn_attributes is not None or turn_angles is not None:
            raise margem.InputError("give turns too, to say which turn each value belongs to")

    def _amounts(self, values: Any, what: str) -> Floats:
        check_count(values, what, self.n_sites)
        array = numbers(values, what).astype(float, copy=False)
        for row in np.flatnonzero(~((array >= 0) & (array < np.inf)))[:1]:
            raise margem.InputError(
                f"edge {self.name(row)} has {what} {array[row]}; it must be 0 or more"
            )
        return array

    @cached_property
    def n_parts(self) -> int:
        return self.n_sites + len(TURNS) + len(self.turns.heads)

    @cached_property
    def turns(self) -> Links:
        """The edges that may follow each edge. A forbidden turn is absent."""
        return self._listed_turns or possible_turns(self.tails, self.heads, len(self.nodes))

    @cached_property
    def turn_kinds(self) -> NDArray[np.uint8]:
        """The place in `TURNS` of each of `turns`."""
        return kinds_of(self.turns, self.tails, self.heads, self.bearing, self._turn_angles)

    @cached_property
    def has_forbidden_turns(self) -> bool:
        """Whether a search over nodes, which ignores turns, could find an illegal route."""
        if self._listed_turns is None:
            return False
        possible = np.bincount(self.tails, minlength=len(self.nodes))[self.heads].sum()
        return bool(len(self.turns.heads) < possible)

    @property
    def crs(self) -> str | None:
        """The coordinate system of `geometry`, if it is known."""
        return getattr(self.geo, "crs", None)

    @cached_property
    def plane(self) -> Plane:
        """The flat view in which distances on this network are true metres."""
        if self.geometry is None:
            return Plane(None)
        return Plane.around(self.geometry.points, self.crs)

    @cached_property
    def geometry_in_metres(self) -> Polylines | None:
        """The edges' lines in `plane`."""
        if self.geometry is None:
            return None
        return Polylines(self.plane.metres(self.geometry.points, self.crs), self.geometry.starts)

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
        """Number the states of a search: the edges, the nodes as starts, the nodes as goals."""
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
        if self.heads[before] == self.tails[edge]:
            return margem.InputError(
                f"the route is broken at its edge {place + 1}: the turn from edge "
                f"{self.name(before)} to edge {self.name(edge)} is forbidden"
            )
        return margem.InputError(
            f"the route is broken at its edge {place + 1}: edge {self.name(before)} ends at node "
            f"{self.v.item(before)!r}, but edge {self.name(edge)} starts at {self.u.item(edge)!r}"
        )


def _attributes(given: Mapping[str, Any] | None, count: int, of: str) -> dict[str, NDArray[Any]]:
    columns = () if given is None else given.items()
    return {str(name): _attribute(values, name, count, of) for name, values in columns}


def _attribute(values: Any, name: str, count: int, of: str) -> NDArray[Any]:
    """Return a value for each edge or turn as an array of floats, or of texts if any is one."""
    check_count(values, f"the attribute {name!r}", count, of)
    array = np.asarray(values) if hasattr(values, "dtype") else np.fromiter(values, object, count)
    if array.ndim != 1:
        raise margem.InputError(f"the attribute {name!r} must hold one value for each {of}")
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
