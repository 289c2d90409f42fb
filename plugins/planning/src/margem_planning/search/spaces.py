"""Check costs and turn them into what planners search: a lattice or a graph.

Everything that reaches a compiled search passes through here. `signed` says whether the planner
takes negative costs.
"""

import functools
import math
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import margem
from margem import Floats, limits
from margem_planning.maps.edges import Edges
from margem_planning.maps.grid import Grid, check_cell, check_size, numbers
from margem_planning.maps.links import Links
from margem_planning.maps.moves import Steps, check_moves, check_spacing, steps
from margem_planning.maps.network import TURNS, Network
from margem_planning.search.graph import Graph
from margem_planning.search.lattice import Lattice

type Space = Lattice | Graph


def of_costs(
    costs: Any, ends: Mapping[str, Any], moves: int, spacing: Any, signed: bool
) -> tuple[Space, list[int]]:
    """Take the costs of a public function, and number its `ends`, which are given by role."""
    if isinstance(costs, Edges):
        points = [costs.node(node, role) for role, node in ends.items()]
        return _of_edges(costs, signed), points
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(costs):
        graph = _of_matrix(costs, signed)
        return graph, [_check_node(node, graph.links.size, role) for role, node in ends.items()]
    array = _check_array(costs)
    points = [_check_end(array, point, role) for role, point in ends.items()]
    measured = _steps(check_moves(moves), spacing, len(array))
    return Lattice(array, measured, _lowest_cell(array, signed)), points


def of_map(map: Grid | Network, costs: Floats, nodes: bool, signed: bool) -> Space:
    """Take a cost for each part of a map. With `nodes`, a network's nodes are states too."""
    costs = np.ascontiguousarray(costs, float)
    by_kind = isinstance(map, Network) and costs.shape == (map.n_sites + len(TURNS),)
    if not by_kind and costs.shape != (map.n_parts,):
        raise margem.InputError(f"{map!r} has {map.n_parts} parts, not {costs.shape}")
    if isinstance(map, Network):
        return _of_network(map, costs, nodes, signed)
    cells, slopes = costs[: map.n_sites].reshape(map.shape), costs[map.n_sites :].tolist()
    if not (lowest := _least(cells)) > 0:
        lowest = _lowest_cell(np.where(map.blocked, np.inf, cells), signed)
    if not all(math.isfinite(slope) and (signed or slope >= 0) for slope in slopes):
        raise margem.InputError(f"the costs of slopes must be finite and 0 or more, not {slopes}")
    return Lattice(cells, map.steps, lowest, map.blocked, map.elevation, tuple(slopes or [0.0] * 3))


def guide(space: Space, heuristic: Any, goal: int) -> None:
    """Give a graph A*'s heuristic: an array with a value for each node, a mapping or a function."""
    if not isinstance(space, Graph):
        raise margem.InputError("a heuristic is for graphs; on a grid, astar has its own")
    size = space.links.size
    if callable(heuristic) or isinstance(heuristic, Mapping):
        nodes = space.show(np.arange(size)).tolist()
        heuristic = [heuristic(n) if callable(heuristic) else heuristic.get(n, 0) for n in nodes]
    values = np.maximum(numbers(heuristic, "the heuristic"), 0, dtype=float)
    if values.shape != (size,) or np.isnan(values).any():
        raise margem.InputError(f"the heuristic needs a number for each of the {size} nodes")
    if values[goal]:
        raise margem.InputError(f"the heuristic must be 0 at the goal, not {values[goal]:g}")
    space.heuristic = values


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


def _check_end(array: Any, point: Any, role: str) -> int:
    cell = check_cell(point, array.shape, role)
    if not 0 <= (cost := array.item(cell)) < math.inf:
        raise margem.InputError(f"{role} {cell} is impassable: its cost is {cost:g}, a barrier")
    return cell[0] * array.shape[1] + cell[1]


def _check_node(node: Any, size: int, role: str) -> int:
    if not isinstance(node, int | np.integer) or not 0 <= node < size:
        raise margem.InputError(f"{role} must be a node from 0 to {size - 1}, not {node!r}")
    return int(node)


def _steps(moves: int, spacing: Any, rows: int) -> Steps:
    return _unit_steps(moves) if spacing is None else steps(moves, *check_spacing(spacing, rows))


@functools.cache
def _unit_steps(moves: int) -> Steps:
    return steps(moves, 1.0, 1.0)


def _least(costs: Any) -> float:
    """`argmin` starts sooner than `min`, but copies an array that is strided or read-only."""
    return float(costs.item(costs.argmin()) if costs.flags.carray else costs.min())


def _lowest_cell(costs: Any, signed: bool) -> float:
    return _lowest(costs, signed, lambda cell: f"cell {divmod(cell, costs.shape[1])}")


def _lowest(costs: Any, signed: bool, name: Callable[[int], str]) -> float:
    """Return the least cost, or refuse one that the planner cannot take."""
    lowest = _least(costs) if costs.size else 0.0
    if lowest >= 0 or (signed and lowest > -math.inf):
        return lowest
    fault = f"{name(int(costs.argmin()))} costs {lowest:g}"
    if not math.isfinite(lowest):
        raise margem.InputError(f"{fault}; give it a number, or inf if it is impassable")
    raise margem.InputError(
        f"{fault}, and astar and dijkstra take no negative cost. Use the oracle bellman-ford, "
        "or give it inf if it is impassable"
    )


def _of_edges(edges: Edges, signed: bool) -> Graph:
    links, rows = edges.links
    _lowest(edges.cost, signed, lambda row: f"edge {edges.name(row)}")
    return Graph(links, edges.cost.take(rows), edges.nodes.take, lambda k: edges.ids[rows[k]])


def _of_matrix(matrix: Any, signed: bool) -> Graph:
    """Every stored entry is an edge, even a zero or a repeated one."""
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise margem.InputError(f"a matrix of edge costs must be square, not {matrix.shape}")
    size = matrix.shape[0]
    limits.check(size, limits.NODES, "nodes in the graph", "Cut out the part that you need.")
    limits.check(matrix.nnz, limits.EDGES, "edges in the graph", "Cut out the part that you need.")
    matrix = matrix if matrix.format == "csr" else matrix.tocoo(copy=False)
    costs = np.ascontiguousarray(numbers(matrix.data, "the edges' costs"), float)
    if matrix.format == "csr":
        starts = matrix.indptr
        ordered = len(starts) == size + 1 and starts[0] == 0 and (starts[:-1] <= starts[1:]).all()
        _check_indices(ordered and starts[-1] <= len(costs), size, len(costs), matrix.indices)
        graph = Graph(Links(starts, matrix.indices[: starts[-1]]), costs[: starts[-1]])
    else:
        _check_indices(True, size, len(costs), matrix.row, matrix.col)
        links, order = Links.of_pairs(matrix.row, matrix.col, size)
        graph = Graph(links, costs.take(order), edges=order.take)
    links = graph.links
    _lowest(graph.costs, signed, lambda k: f"the edge from {links.tails[k]} to {links.heads[k]}")
    return graph


def _check_indices(sound: bool, size: int, count: int, *indices: Any) -> None:
    """SciPy does not check the arrays that a matrix is built from."""
    for index in indices:
        sound = sound and index.shape == (count,) and index.dtype.kind == "i"
        sound = sound and (not count or index.view(f"u{index.itemsize}").max() < size)
    if not sound:
        raise margem.InputError("the sparse matrix is damaged: its indices do not fit its shape")


def _of_network(network: Network, costs: Floats, nodes: bool, signed: bool) -> Graph:
    """A state is an edge, and a link costs the turn and the edge that it leads on to."""
    turns, count = network.turns, network.n_sites
    moves = np.empty(len(turns.heads))
    if not _turn_costs(costs, count, turns.heads, network.turn_kinds, moves):
        _lowest(moves, signed, lambda k: _turn_name(network, k))
    if not nodes:
        return Graph(turns, moves, network.ids.take, lambda links: None)
    _lowest(costs[:count], signed, lambda row: f"edge {network.name(row)}")
    links, order = network.turns_and_ends
    moves = np.concatenate([moves, costs[:count], np.zeros(count)]).take(order)
    return Graph(links, moves, network.ids.take, lambda links: None)


def _turn_name(network: Network, turn: int) -> str:
    kind = TURNS[network.turn_kinds[turn]]
    return f"edge {network.name(network.turns.heads[turn])} with its turn ({kind})"


@margem.compiled(borrows=True)
def _turn_costs(costs: Floats, edges: int, heads: Any, kinds: Any, moves: Floats) -> bool:
    """Fill in the cost of each turn, and say whether all are 0 or more."""
    first_kind, positive = np.uint64(edges), True
    for turn in range(len(moves)):
        moves[turn] = costs[np.uint64(heads[turn])] + costs[first_kind + kinds[turn]]
        if len(costs) > edges + 4:
            moves[turn] += costs[np.uint64(edges + 4 + turn)]
        positive &= moves[turn] >= 0
    return positive
