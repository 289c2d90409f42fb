"""Plan on costs that you already have.

`costs` is one of:

- an H x W array of costs per unit of length, where inf or a masked cell is a barrier. Ends are
  (row, column). `moves` is 4, 8 or 16, and `spacing` is the (height, width) of a cell;
- a square SciPy sparse matrix, in which every stored entry is a directed edge. Ends are numbers;
- `Edges`, or a `Network` with its lengths as costs and no forbidden turn. Ends are nodes.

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
from margem_planning.search.graph import Graph
from margem_planning.search.ranking import Route
from margem_planning.search.spaces import Given, GivenGraph, Space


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
    planner, given = planner_named(oracle), spaces.given(costs, moves, spacing)
    space, source, target = _query(planner, given, start, goal, heuristic)
    with planner.tree(space, source, [target]) as tree:
        if (cost := tree.cost(target)) == math.inf:
            raise no_path(start, goal)
        nodes, links = tree.route(target)
        potentials = (
            given.by_place(tree.costs(), given.first_target) if planner.potentials else None
        )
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
    planner, given = planner_named(oracle), spaces.given(costs, moves, spacing)
    space, source, target = _query(planner, given, start, goal, heuristic)
    if not (routes := planner.routes(space, source, target, int(k))):
        raise no_path(start, goal)
    return [as_path(space, route) for route in routes]


def cost_to_go(
    costs: Any, goal: Any, moves: int = 8, oracle: str | Planner = "astar", *, spacing: Any = None
) -> Floats:
    """Return the cost of the cheapest route to the goal from everywhere; inf where there is none.

    It is H x W for a grid. For a graph it has a value for each node, in the order of `nodes`.
    """
    planner, given = planner_named(oracle), spaces.given(costs, moves, spacing)
    target = given.first_target + given.number(goal, "the goal")
    try:
        with planner.tree(given.space(planner.signed).reversed(), target, []) as tree:
            return given.by_place(tree.costs(), given.first_source)
    except CycleError as error:  # It was found against the direction of travel.
        edges = None if error.edges is None else error.edges[::-1]
        raise error.of(error.cycle[::-1], edges, error.cost) from None


def _query(
    planner: Planner, given: Given, start: Any, goal: Any, heuristic: Any
) -> tuple[Space, int, int]:
    first, last = given.number(start, "the start"), given.number(goal, "the goal")
    space = given.space(planner.signed)
    if heuristic is not None:
        if not isinstance(planner, AStar):
            raise margem.CompositionError("only the oracle astar takes a heuristic")
        if not (isinstance(given, GivenGraph) and isinstance(space, Graph)):
            raise margem.InputError("a heuristic is for graphs; on a grid, astar has its own")
        given.guide(space, heuristic, last)
    return space, given.first_source + first, given.first_target + last


def planner_named(oracle: Any) -> Planner:
    """Return the planner that the argument `oracle` is or names."""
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


def as_path(space: Space, route: Route) -> Path:
    """Put a route in the user's own terms."""
    return Path(space.show(route.nodes), route.cost, space.edges(route.links))


def no_path(start: Any, goal: Any) -> NoPathError:
    """Return the error for two ends, written as plain Python values."""
    ends = [
        end.tolist() if isinstance(end, np.ndarray | np.generic) else end for end in (start, goal)
    ]
    start, goal = (tuple(map(int, end)) if isinstance(end, list) else end for end in ends)
    return NoPathError(f"there is no path from {start!r} to {goal!r}")
