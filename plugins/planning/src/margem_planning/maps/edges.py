"""A directed graph whose nodes and edges have the user's own names."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

import margem
from margem import Ints, limits
from margem_planning.maps.grid import numbers
from margem_planning.maps.links import Links


class Edges:
    """Directed edges, each from node `u` to node `v`, with a `cost` of either sign.

    Nodes and edge `ids` are any hashable values; ids default to row numbers. Edges may be
    parallel. `nodes` lists the distinct nodes, and `tails` and `heads` index it. `has_ids` says
    whether ids were given, and so stay with their edges when the rows are put in another order.
    """

    def __init__(self, u: Any, v: Any, cost: Any, ids: Any = None) -> None:
        self.cost = np.array(numbers(cost, "the edges' costs or lengths"), float, ndmin=1)
        count = len(self.cost)
        if self.cost.ndim != 1 or not count:
            raise margem.InputError("a network needs at least one edge, and one number for each")
        limits.check(count, limits.EDGES, "edges in the network", "Cut out the area that you need.")
        self.u, self.v = _names(u, "u", count), _names(v, "v", count)
        self.has_ids = ids is not None
        self.ids = np.arange(count) if ids is None else _names(ids, "ids", count)
        try:
            self.nodes, self.tails, self.heads = _numbered(self.u, self.v)
            repeated = ids is not None and len(self._rows) < count
        except TypeError as error:
            raise margem.InputError(f"nodes and ids must be hashable: {error}") from error
        limits.check(len(self.nodes), limits.NODES, "nodes in the network", "Cut out an area.")
        if repeated:
            twice = next(e for row, e in enumerate(self.ids.tolist()) if self._rows[e] != row)
            raise margem.InputError(f"two edges have the id {twice!r}; give each its own")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.nodes)} nodes, {len(self.ids)} edges)"

    @cached_property
    def links(self) -> tuple[Links, Any]:
        """The edges grouped by the node that they leave, and the row of each."""
        return Links.of_pairs(self.tails, self.heads, len(self.nodes))

    @cached_property
    def _rows(self) -> dict[Hashable, int]:
        return {edge: row for row, edge in enumerate(self.ids.tolist())}

    @cached_property
    def _numbers(self) -> dict[Hashable, int]:
        return {node: number for number, node in enumerate(self.nodes.tolist())}

    def name(self, row: Any) -> str:
        """Return the id of an edge as a message shows it."""
        return repr(self.ids.item(row))

    def node(self, node: Hashable, role: str = "node") -> int:
        """Return the place of a node in `nodes`."""
        return _find(self._numbers, node, role, "nodes")

    def row(self, edge: Hashable, role: str = "edge") -> int:
        """Return the row number of the edge with this id."""
        return _find(self._rows, edge, role, "edge ids")

    def rows(self, ids: Iterable[Hashable]) -> Ints:
        """Return the row numbers of the edges with these ids."""
        edges = ids.tolist() if isinstance(ids, np.ndarray) else ids
        return np.array([self.row(edge) for edge in edges], np.int64)


def _find(places: dict[Hashable, int], name: Any, role: str, kind: str) -> int:
    try:
        return places[name]
    except KeyError, TypeError:
        name = name.item() if isinstance(name, np.generic) else name
        raise margem.InputError(
            f"{role} {name!r} is not in the network, whose {kind} are like {next(iter(places))!r}"
        ) from None


def check_count(values: Any, what: str, count: int, of: str = "edge") -> None:
    """Refuse `values` unless there is one for each of `count` edges or turns."""
    if not hasattr(values, "__len__"):
        raise margem.InputError(f"{what} must be a list or array, with a value for each {of}")
    if len(values) != count:
        raise margem.InputError(f"{what} has {len(values)} values, but there are {count} {of}s")


def _names(values: Any, what: str, count: int) -> NDArray[Any]:
    """Return hashable values as an array, keeping tuples whole and 1 apart from "1"."""
    check_count(values, what, count)
    if not hasattr(values, "dtype") and set(map(type, values)) not in ({int}, {str}):
        return np.fromiter(values, object, count)
    array = np.asarray(values)
    if array.ndim != 1:
        raise margem.InputError(f"{what} must hold one value for each edge, not {array.shape}")
    return array


def _numbered(u: NDArray[Any], v: NDArray[Any]) -> tuple[NDArray[Any], Ints, Ints]:
    """Return the distinct nodes, and the number among them of each edge's two ends."""
    if u.dtype.kind == v.dtype.kind == "i":
        nodes, ends = np.unique(np.append(u, v), return_inverse=True)
    else:
        seen: dict[Hashable, int] = {}
        ends = np.array([seen.setdefault(node, len(seen)) for node in u.tolist() + v.tolist()])
        nodes = np.fromiter(seen, object, len(seen))
        if any(node is None or node != node for node in seen):
            raise margem.InputError("an edge has no node at one end; fill in u and v")
    return nodes, ends[: len(u)], ends[len(u) :]
