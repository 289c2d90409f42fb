"""Plan on costs that you already have.

`costs` is one of:

- an H x W array of costs per unit of length, where inf or a masked cell is a barrier. Ends are
  (row, column). `moves` is 4, 8 or 16, and `spacing` is the (height, width) of a cell;
- a square SciPy sparse matrix, in which every stored entry is a directed edge. Ends are numbers;
- `Edges`, or a `Network` with its lengths as costs. Ends are nodes.

`oracle` is astar, dijkstra, bellman-ford, bellman, primal-lp or dual-lp.
"""

import functools
import math
import pkgutil
from typing import Any, NamedTuple

import numpy as np

import margem
from margem import Floats
from margem_planning import plugin
from margem_planning.errors import CycleError, NoPathError
from margem_planning.oracles import AStar, Planner
from margem_planning.search import spaces
from margem_planning.search.lattice import Lattice
from margem_planning.search.spaces import Space


class Path(NamedTuple):
    """A route and its cost."""

    nodes: Any
    """From the start to the goal: n x 2 cells on a grid, or else the graph's nodes."""
    cost: float
    edges: Any = None
    """On a graph, the edge of each step: its id, or its place in the matrix's `data`."""
    potentials: Floats | None = None
    """From the linear programs, the cost from the start to every node; inf if out of reach."""


def shortest_path(
    costs: Any,
    start: Any,
    goal: Any,
    moves: int = 8,
    oracle: str | Planner = "astar",
    *,
    spacing: Any = None,
    heuristic: Any = None,
) -> Path:
    """Return the cheapest route, or raise NoPathError.

    On a graph, astar takes a `heuristic`: an array, mapping or function that gives each node a
    cost to the goal that is never too high. It need not be consistent.
    """
    planner, space, source, target = _query(costs, start, goal, moves, oracle, spacing, heuristic)
    with planner.tree(space, source, [target]) as tree:
        if (cost := tree.cost(target)) == math.inf:
            raise _no_path(space, source, target)
        nodes, links = tree.route(target)
        potentials = _laid_out(space, tree.costs()) if planner.potentials else None
    return Path(space.show(nodes), cost, space.edges(links), potentials)


def k_shortest_paths(
    costs: Any,
    start: Any,
    goal: Any,
    k: int,
    moves: int = 8,
    oracle: str | Planner = "astar",
    *,
    spacing: Any = None,
    heuristic: Any = None,
) -> list[Path]:
    """Return the k cheapest routes that visit no node twice, cheapest first.

    There may be fewer than k. If there is none, raise NoPathError.
    """
    if not isinstance(k, int | np.integer) or k < 1:
        raise margem.InputError(f"k must be a whole number, at least 1, not {k!r}")
    planner, space, source, target = _query(costs, start, goal, moves, oracle, spacing, heuristic)
    if not (routes := planner.routes(space, source, target, int(k))):
        raise _no_path(space, source, target)
    return [Path(space.show(nodes), cost, space.edges(links)) for nodes, links, cost in routes]


def cost_to_go(
    costs: Any, goal: Any, moves: int = 8, oracle: str | Planner = "astar", *, spacing: Any = None
) -> Floats:
    """Return the cost of the cheapest route to the goal from everywhere; inf where there is none.

    It is H x W for a grid. For a graph it has a value for each node, in the order of `nodes`.
    """
    planner = _planner(oracle)
    space, (target,) = spaces.of_costs(costs, {"the goal": goal}, moves, spacing, planner.signed)
    try:
        with planner.tree(space.reversed(), target, []) as tree:
            return _laid_out(space, tree.costs())
    except CycleError as error:  # It was found against the direction of travel.
        edges = None if error.edges is None else error.edges[::-1]
        raise error.of(error.cycle[::-1], edges, error.cost) from None


def _query(
    costs: Any, start: Any, goal: Any, moves: int, oracle: Any, spacing: Any, heuristic: Any
) -> tuple[Planner, Space, int, int]:
    planner, ends = _planner(oracle), {"the start": start, "the goal": goal}
    space, (source, target) = spaces.of_costs(costs, ends, moves, spacing, planner.signed)
    if heuristic is not None:
        if not isinstance(planner, AStar):
            raise margem.CompositionError("only the oracle astar takes a heuristic")
        spaces.guide(space, heuristic, target)
    return planner, space, source, target


def _planner(oracle: Any) -> Planner:
    planner = _named(oracle) if isinstance(oracle, str) else oracle
    if not isinstance(planner, Planner):
        names = ", ".join(plugin.margem_oracles())
        raise margem.CompositionError(f"{oracle!r} is not a planner. Choose from: {names}.")
    return planner


@functools.cache
def _named(name: str) -> Any:
    """Look past this package only for other names, since finding every plugin takes a while."""
    if name in (own := plugin.margem_oracles()):
        return pkgutil.resolve_name(own[name])()
    registry = margem.Registry.discover()
    return registry.get("oracle", name)() if name in registry.names("oracle") else None


def _laid_out(space: Space, values: Floats) -> Floats:
    return values.reshape(space.costs.shape) if isinstance(space, Lattice) else values


def _no_path(space: Space, source: int, target: int) -> NoPathError:
    ends = space.show(np.array([source, target])).tolist()
    start, goal = map(tuple, ends) if isinstance(space, Lattice) else ends
    return NoPathError(f"there is no path from {start!r} to {goal!r}")
