"""Check the costs that users give, and turn them into what planners search: a lattice or a graph.

`signed` says whether the planner takes negative costs.
"""

import functools
import math
import sys
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import margem
from margem import Floats, Ints, limits
from margem_planning.maps.edges import Edges
from margem_planning.maps.grid import Grid, check_cell, check_size, numbers
from margem_planning.maps.links import Links
from margem_planning.maps.moves import Steps, check_moves, check_spacing, steps
from margem_planning.maps.network import Network
from margem_planning.search.graph import Graph
from margem_planning.search.lattice import Lattice

type Space = Lattice | Graph


class Given:
    """Costs in one of the forms that users give, with the places that routes start and end at.

    Places are numbered from 0. A search from place p starts at node `p + first_source` of the
    space, and one to it ends at `p + first_target`.
    """

    shape: tuple[int, ...]
    """Of an array with a value for each place."""
    first_source = first_target = 0

    def space(self, signed: bool) -> Space:
        """Check the costs, and return what to search."""
        raise NotImplementedError

    def number(self, place: Any, role: str) -> int:
        """Check a place that is given as a start or a goal, and return its number."""
        raise NotImplementedError

    def numbers(self, places: Any, role: str) -> Ints:
        """Do the same for a list of places."""
        listed = places.tolist() if hasattr(places, "tolist") else places
        return np.array([self.number(place, role) for place in listed], np.int64)

    def by_place(self, values: Floats, first: int) -> Floats:
        """Lay out the values of the sources or the targets, given the first of them."""
        return values[first : first + math.prod(self.shape)].reshape(self.shape)


def given(costs: Any, moves: int = 8, spacing: Any = None) -> Given:
    """Tell which form some costs have."""
    if isinstance(costs, Given):
        return costs
    if isinstance(costs, Edges):
        return of_edges(costs, costs.cost)
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(costs):
        return GivenMatrix(costs)
    return GivenCells(costs, moves, spacing)


def of_edges(edges: Edges, values: Floats) -> GivenEdges:
    """Take a cost for each edge. A network's forbidden turns are kept to."""
    restricted = getattr(edges, "has_forbidden_turns", False)
    return (GivenTurns if restricted else GivenEdges)(edges, values)


class GivenCells(Given):
    def __init__(self, costs: Any, moves: int, spacing: Any) -> None:
        self.values = _check_array(costs)
        self.shape = self.values.shape
        self.steps = _steps(check_moves(moves), spacing, self.values.shape)

    def space(self, signed: bool) -> Lattice:
        return Lattice(self.values, self.steps, lowest_cell(self.values, signed))

    def number(self, place: Any, role: str) -> int:
        cell = check_cell(place, self.shape, role)
        if not 0 <= (cost := self.values.item(cell)) < math.inf:
            raise margem.InputError(f"{role} {cell} is impassable: its cost is {cost:g}, a barrier")
        return cell[0] * self.shape[1] + cell[1]


class GivenGraph(Given):
    values: Floats
    """The cost of each edge, in the user's order."""

    def space(self, signed: bool) -> Graph:
        raise NotImplementedError

    def guide(self, graph: Graph, heuristic: Any, goal: int) -> None:
        """Give the graph A*'s heuristic: an array by node, a mapping or a function."""
        (size,) = self.shape
        if callable(heuristic) or isinstance(heuristic, Mapping):
            nodes = graph.show(np.arange(size) + self.first_source).tolist()
            estimate = heuristic if callable(heuristic) else lambda node: heuristic.get(node, 0)
            heuristic = [estimate(node) for node in nodes]
        values = np.maximum(numbers(heuristic, "the heuristic"), 0, dtype=float)
        if values.shape != (size,) or np.isnan(values).any():
            raise margem.InputError(f"the heuristic needs a number for each of the {size} nodes")
        if values[goal]:
            raise margem.InputError(f"the heuristic must be 0 at the goal, not {values[goal]:g}")
        graph.heuristic = values


class GivenMatrix(GivenGraph):
    """Every stored entry is an edge, even a zero or a repeated one."""

    def __init__(self, matrix: Any) -> None:
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise margem.InputError(f"a matrix of edge costs must be square, not {matrix.shape}")
        size, remedy = matrix.shape[0], "Cut out the part that you need."
        limits.check(size, limits.NODES, "nodes in the graph", remedy)
        limits.check(matrix.nnz, limits.EDGES, "edges in the graph", remedy)
        matrix = matrix if matrix.format == "csr" else matrix.tocoo(copy=False)
        self.values = np.ascontiguousarray(numbers(matrix.data, "the edges' costs"), float)
        self.shape, count = (size,), len(self.values)
        if matrix.format == "csr":
            starts = matrix.indptr
            sound = len(starts) == size + 1 and starts[0] == 0 and (starts[:-1] <= starts[1:]).all()
            _check_indices(sound and starts[-1] <= count, size, count, matrix.indices)
            self.links, self.entries = Links(starts, matrix.indices[: starts[-1]]), None
        else:
            _check_indices(True, size, count, matrix.row, matrix.col)
            self.links, self.entries = Links.of_pairs(matrix.row, matrix.col, size)

    def space(self, signed: bool) -> Graph:
        links = self.links
        if self.entries is None:
            graph = Graph(links, self.values[: len(links.heads)])
        else:
            graph = Graph(links, self.values.take(self.entries), edges=self.entries.take)
        lowest(graph.costs, signed, lambda k: f"the edge from {links.tails[k]} to {links.heads[k]}")
        return graph

    def number(self, place: Any, role: str) -> int:
        (size,) = self.shape
        if not isinstance(place, int | np.integer) or not 0 <= place < size:
            raise margem.InputError(f"{role} must be a node from 0 to {size - 1}, not {place!r}")
        return int(place)

    def numbers(self, places: Any, role: str) -> Ints:
        if isinstance(places, np.ndarray) and places.ndim == 1 and places.dtype.kind in "iu":
            for place in places[(places < 0) | (places >= self.shape[0])][:1].tolist():
                self.number(place, role)
            return places.astype(np.int64)
        return super().numbers(places, role)


class GivenEdges(GivenGraph):
    def __init__(self, edges: Edges, values: Floats) -> None:
        self.edges, self.values, self.shape = edges, values, (len(edges.nodes),)

    def space(self, signed: bool) -> Graph:
        edges, (links, rows) = self.edges, self.edges.links
        lowest(self.values, signed, lambda row: f"edge {edges.name(row)}")
        ids = edges.ids
        return Graph(links, self.values.take(rows), edges.nodes.take, lambda k: ids[rows.take(k)])

    def number(self, place: Any, role: str) -> int:
        return self.edges.node(place, role)


class GivenTurns(GivenEdges):
    """A network that is searched from node to node through its turns.

    The graph's nodes are the network's edges, then its nodes as starts, and then as goals. `moves`
    is the cost of each turn with the edge that it leads on to; by default, turns cost nothing.
    """

    edges: Network

    def __init__(self, network: Any, values: Floats, moves: Floats | None = None) -> None:
        super().__init__(network, values)
        self.moves, self.first_source = moves, len(values)
        self.first_target = len(values) + len(network.nodes)

    def space(self, signed: bool) -> Graph:
        network, edges, goals = self.edges, self.first_source, self.first_target
        lowest(self.values, signed, lambda row: f"edge {network.name(row)}")
        if (known := _through_turns.get(network)) is None:
            rows, nodes = np.arange(edges), np.arange(goals - edges)
            tails: list[Any] = [network.turns.tails, edges + network.tails, rows, edges + nodes]
            heads: list[Any] = [network.turns.heads, rows, goals + network.heads, goals + nodes]
            pairs = Links.of_pairs(np.concatenate(tails), np.concatenate(heads), goals + len(nodes))
            known = _through_turns[network] = (*pairs, np.append(network.heads, nodes))
        links, order, node_of = known
        moves = self.values[network.turns.heads] if self.moves is None else self.moves

        def nodes_passed(path: Ints) -> Any:
            return network.nodes[node_of[path[path < goals]]]

        def edges_taken(path: Ints) -> Any:
            entered = links.heads[path]
            return network.ids[entered[entered < edges]]

        costs = np.concatenate([moves, self.values, np.zeros(goals)]).take(order)
        return Graph(links, costs, nodes_passed, edges_taken)

    def guide(self, graph: Graph, heuristic: Any, goal: int) -> None:
        super().guide(graph, heuristic, goal)
        by_node = graph.heuristic
        graph.heuristic = np.concatenate([by_node[self.edges.heads], by_node, by_node])


_through_turns = weakref.WeakKeyDictionary[Network, tuple[Links, Any, Ints]]()


def _check_array(costs: Any) -> Any:
    if isinstance(costs, Grid):
        raise margem.InputError("a Grid holds layers, not costs; pass an H x W array of costs")
    if getattr(costs, "dtype", None) == np.bool_:
        raise margem.InputError("costs are numbers, not a mask; pass np.where(free, 1, np.inf)")
    array = numbers(costs, "the costs", masked=np.inf)
    if array.ndim != 2 or not array.size:
        raise margem.InputError(
            f"costs must be rows x columns, a SciPy sparse matrix or Edges, not {array.shape}"
        )
    check_size(*array.shape)
    return array


def _steps(moves: int, spacing: Any, shape: tuple[int, int]) -> Steps:
    return _unit_steps(moves) if spacing is None else steps(moves, *check_spacing(spacing, shape))


@functools.cache
def _unit_steps(moves: int) -> Steps:
    return steps(moves, 1.0, 1.0)


def least(costs: Any) -> float:
    """`argmin` starts sooner than `min`, but copies an array that is strided or read-only."""
    return float(costs.item(costs.argmin()) if costs.flags.carray else costs.min())


def lowest_cell(costs: Any, signed: bool) -> float:
    return lowest(costs, signed, lambda cell: f"cell {divmod(cell, costs.shape[1])}")


def lowest(costs: Any, signed: bool, name: Callable[[int], str]) -> float:
    """Return the least cost, or refuse one that the planner cannot take."""
    cost = least(costs) if costs.size else 0.0
    if cost >= 0 or (signed and cost > -math.inf):
        return cost
    fault = f"{name(int(costs.argmin()))} costs {cost:g}"
    if not math.isfinite(cost):
        raise margem.InputError(f"{fault}; give it a number, or inf if it is impassable")
    raise margem.InputError(
        f"{fault}, and astar and dijkstra take no negative cost. Use the oracle bellman-ford, "
        "or give it inf if it is impassable"
    )


def _check_indices(sound: bool, size: int, count: int, *indices: Any) -> None:
    """SciPy does not check the arrays that a matrix is built from."""
    for index in indices:
        sound = sound and index.shape == (count,) and index.dtype.kind == "i"
        sound = sound and (not count or index.view(f"u{index.itemsize}").max() < size)
    if not sound:
        raise margem.InputError("the sparse matrix is damaged: its indices do not fit its shape")
