"""Plan many routes on the same costs, which take any form that `shortest_path` does.

On a graph, a large job is done on a contraction hierarchy. `threads` defaults to every processor.
"""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, overload

import numpy as np

import margem
from margem import Floats, Ints, limits
from margem_planning.maps.grid import numbers
from margem_planning.oracles import AStar, Dijkstra, Planner
from margem_planning.paths import Path, as_path, no_path, planner_named
from margem_planning.search import spaces
from margem_planning.search.batches import PricedGraph
from margem_planning.search.graph import Graph
from margem_planning.search.prices import Prices
from margem_planning.search.queries import Queries, offsets
from margem_planning.search.spaces import Given, GivenGraph, Space

_FEW_STARTS = 100
"""A tree from each of this many starts takes about as long as preparing a hierarchy."""


class Paths(Sequence[Path]):
    """A `Path` for each pair, made when it is asked for.

    A pair that has no route has the cost inf, and no nodes or edges.
    """

    def __init__(self, costs: Floats, path: Callable[[int], Path]) -> None:
        self._path = path
        self.costs = costs
        """The cost of every path."""

    def __len__(self) -> int:
        return len(self.costs)

    def __repr__(self) -> str:
        return f"Paths({len(self)} pairs, {np.isinf(self.costs).sum()} with no route)"

    @overload
    def __getitem__(self, index: int) -> Path: ...
    @overload
    def __getitem__(self, index: slice) -> list[Path]: ...
    def __getitem__(self, index: int | slice) -> Path | list[Path]:
        chosen = range(len(self.costs))[index]
        if isinstance(chosen, range):
            return [self[number] for number in chosen]
        return self._path(chosen)

    def __iter__(self) -> Iterator[Path]:
        return map(self._path, range(len(self.costs)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Paths, (self.costs, self[:].__getitem__)


def shortest_paths(
    costs: Any,
    starts: Any,
    goals: Any,
    moves: int = 8,
    oracle: str | Planner = "astar",
    *,
    spacing: Any = None,
    threads: int | None = None,
) -> Paths:
    """Return the cheapest route from each start to the goal in the same place."""
    job = _Job(spaces.given(costs, moves, spacing), planner_named(oracle), threads)
    return job.paths(starts, goals)


def cost_matrix(
    costs: Any,
    starts: Any,
    goals: Any,
    moves: int = 8,
    oracle: str | Planner = "astar",
    *,
    spacing: Any = None,
    threads: int | None = None,
) -> Floats:
    """Return the least cost from every start (a row) to every goal; inf where there is no route."""
    job = _Job(spaces.given(costs, moves, spacing), planner_named(oracle), threads)
    return job.matrix(starts, goals)


class Router:
    """A graph with costs of 0 or more, prepared for queries that arrive one by one.

    It keeps its own copy of the costs, and threads may share it.
    """

    def __init__(self, costs: Any, *, threads: int | None = None) -> None:
        given = spaces.given(costs.copy() if hasattr(costs, "tocoo") else costs)
        if not isinstance(given, GivenGraph):
            raise margem.InputError(
                "a Router is for graphs; a grid needs no preparation, so use shortest_path"
            )
        self._prepare(given, given.values, threads)

    def with_costs(self, costs: Any) -> Self:
        """Return a router for the same graph with a new cost for each edge, in the same order."""
        values = numbers(costs, "the edges' costs", masked=np.inf)
        if values.shape != self._given.values.shape:
            count = len(self._given.values)
            raise margem.InputError(
                f"the graph has {count} edges, but the costs are {values.shape}"
            )
        router = copy.copy(self)
        router._prepare(self._given, values, self._job.threads.count)
        return router

    def path(self, start: Any, goal: Any) -> Path:
        """Return the cheapest route, or raise NoPathError."""
        given, space = self._given, self._job.space
        source = given.first_source + given.number(start, "the start")
        target = given.first_target + given.number(goal, "the goal")
        if (route := self._graph.path(source, target)).cost == math.inf:
            raise no_path(start, goal)
        return as_path(space, route)

    def paths(self, starts: Any, goals: Any) -> Paths:
        """Do as `shortest_paths` does."""
        return self._job.paths(starts, goals)

    def cost_matrix(self, starts: Any, goals: Any) -> Floats:
        """Do as `cost_matrix` does."""
        return self._job.matrix(starts, goals)

    def _prepare(self, given: GivenGraph, values: Any, threads: int | None) -> None:
        self._given = copy.copy(given)
        self._given.values = np.array(values, float)
        self._job = _Job(self._given, AStar(), threads)
        assert self._job.graph is not None
        self._graph = self._job.graph
        self._graph.prepare()


class _Job:
    """Checked costs with a planner. `graph` is set where the compiled batch searches can serve."""

    def __init__(self, given: Given, planner: Planner, threads: int | None) -> None:
        if threads is not None and not (isinstance(threads, int | np.integer) and threads > 0):
            raise margem.InputError(f"threads must be a whole number, at least 1, not {threads!r}")
        self.given, self.planner, self.threads = given, planner, margem.Threads(threads)
        self.space = space = given.space(planner.signed)
        self.graph: PricedGraph | None = None
        if isinstance(space, Graph) and isinstance(planner, Dijkstra):
            self.graph = PricedGraph(space.links, Prices.of_links(space.costs))

    def paths(self, starts: Any, goals: Any) -> Paths:
        sources, targets = self._ends(starts, goals)
        if len(sources) != len(targets):
            raise margem.InputError(
                f"there are {len(sources)} starts but {len(targets)} goals; give one of each for "
                "every route, or use cost_matrix for every start to every goal"
            )
        space, graph, few = self.space, self.graph, min(_FEW_STARTS, len(sources) // 4)
        if graph is None or (not graph.prepared and len(np.unique(sources)) <= few):
            found = self.planner.between(
                self.space, sources.tolist(), targets.tolist(), self.threads
            )
            costs = np.array([route.cost for route in found])
            return Paths(costs, lambda pair: as_path(space, found[pair]))
        answers, links = graph.solve(Queries.of_pairs(sources, targets), self.threads)
        firsts = offsets(answers.lengths)

        def path(pair: int) -> Path:
            own = links[firsts.item(pair) : firsts.item(pair + 1)]
            return as_path(space, graph.route(sources.item(pair), own, answers.costs.item(pair)))

        return Paths(answers.costs.copy(), path)

    def matrix(self, starts: Any, goals: Any) -> Floats:
        sources, targets = self._ends(starts, goals)
        remedy = "Ask for fewer starts at a time."
        limits.check(
            len(sources) * len(targets), limits.ARRAY_VALUES, "pairs in the matrix", remedy
        )
        if graph := self.graph:
            work = min(len(sources), len(targets)) * len(graph.links.heads)
            if graph.repays_hierarchy(work, (len(sources) + len(targets)) // 2):
                return graph.matrix(sources, targets, self.threads)
        if len(targets) < len(sources) and not self.planner.signed:
            return self._trees(self.space.reversed(), targets, sources).T
        return self._trees(self.space, sources, targets)

    def _trees(self, space: Space, sources: Ints, targets: Ints) -> Floats:
        costs, listed = np.empty((len(sources), len(targets))), targets.tolist()

        def fill(row: int) -> None:
            with self.planner.tree(space, sources.item(row), listed) as tree:
                costs[row] = [tree.cost(target) for target in listed]

        self.threads.each(fill, range(len(sources) if listed else 0))
        return costs

    def _ends(self, starts: Any, goals: Any) -> tuple[Ints, Ints]:
        for places, name in ((starts, "starts"), (goals, "goals")):
            if isinstance(places, str) or not np.iterable(places):
                raise margem.InputError(f"{name} must be a list of places, not {places!r}")
        given = self.given
        sources, targets = given.numbers(starts, "the start"), given.numbers(goals, "the goal")
        return sources + given.first_source, targets + given.first_target
