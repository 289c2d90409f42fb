"""The planners, as interchangeable oracles of the route task."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import margem
from margem import Floats, Ints
from margem_planning.errors import NoPathError
from margem_planning.maps.trip import Trip
from margem_planning.search import bellman
from margem_planning.search.lattice import Lattice
from margem_planning.search.priced_maps import PricedNetwork, priced
from margem_planning.search.prices import LAZY_COSTS
from margem_planning.search.ranking import NO_ROUTE, Route, ranked
from margem_planning.search.spaces import Space
from margem_planning.search.tree import Tree
from margem_planning.search.trips import TripEnds, route_on, routes_on

_ONE_THREAD = margem.Threads(1)


class Planner(margem.Oracle):
    """An oracle that grows a tree of best routes. A subclass gives only `tree`."""

    structure = "route"
    minimises = True
    gives = {"exact"}

    signed: ClassVar[bool] = True
    """Whether it takes negative costs."""

    potentials: ClassVar[bool] = False
    """Whether its paths come with node potentials."""

    def tree(self, space: Space, source: int, targets: Sequence[int], slack: float = 0.0) -> Tree:
        """Find at least every route to the targets that is within `slack` of the best.

        With no targets, find the best route to every node.
        """
        raise NotImplementedError

    def shares(self, space: Space, count: int) -> bool:
        """Say whether one tree for this many targets is cheaper than a tree for each."""
        return True

    def routes(self, space: Space, source: int, target: int, k: int) -> list[Route]:
        """Return the k cheapest loopless routes, or as many as there are."""
        slack = space.step * (1 if isinstance(space, Lattice) else 4)
        while True:
            with self.tree(space, source, [target], slack) as tree:
                if (best := tree.cost(target)) == math.inf:
                    return []
                found = list(itertools.islice(ranked(tree, target), k))
                if len(found) == k or tree.bound == math.inf:
                    return found
                slack = max(8 * (tree.bound - best), best / 16)

    def best(self, x: Trip, scores: Floats) -> Ints:
        (route,) = self._plan([x], scores, _ONE_THREAD)
        if not len(route):
            raise _no_path(x, scores)
        return route

    def best_many(self, inputs: Sequence[Any], chunk: Ints, scores: Iterable[Floats]) -> list[Ints]:
        """Give a trip that has no route an empty one."""
        runs = _runs([inputs[number] for number in chunk.tolist()], scores)
        return [route for trips, costs in runs for route in self.plan(trips, costs)]

    def k_best(self, x: Trip, scores: Floats, k: int) -> list[Ints]:
        area = priced(x.map, scores, self.signed)
        if not (routes := self.routes(*area.space(x), max(k, 1))):
            raise _no_path(x, scores)
        return [area.route(x, route.nodes) for route in routes[:k]]

    def plan(
        self, trips: Sequence[Trip], costs: Floats, threads: margem.Threads | None = None
    ) -> list[Ints]:
        """Return the best route of each trip on one map, or an empty one if it has none."""
        if any(trip.map is not trips[0].map for trip in trips):
            raise margem.InputError("costs belong to one map, but these trips lie on several")
        return self._plan(trips, costs, threads or _ONE_THREAD) if len(trips) else []

    def _plan(self, trips: Sequence[Trip], costs: Floats, threads: margem.Threads) -> list[Ints]:
        area = priced(trips[0].map, costs, self.signed)

        def routes(group: Sequence[Trip]) -> list[Ints]:
            if len(group) == 1:
                space, source, target = area.space(group[0])
                return [area.route(group[0], self._search(space, source, [target])[0].nodes)]
            spaces, sources, targets = zip(*map(area.space, group), strict=True)
            found = self.between(spaces[0], sources, targets, threads)
            return [area.route(trip, path.nodes) for trip, path in zip(group, found, strict=True)]

        if area.one_space:
            return routes(trips)
        return [route for (route,) in threads.each(routes, [[trip] for trip in trips])]

    def between(
        self, space: Space, sources: Sequence[int], targets: Sequence[int], threads: margem.Threads
    ) -> list[Route]:
        """Return the best path for each pair of nodes. Pairs with one source may share a search."""
        origins: dict[int, list[int]] = {}
        for place, source in enumerate(sources):
            origins.setdefault(source, []).append(place)
        groups: list[list[int]] = []
        for places in origins.values():
            shared = len(places) == 1 or self.shares(space, len(places))
            groups += [places] if shared else [[place] for place in places]
        found = [NO_ROUTE] * len(sources)

        def search(places: list[int]) -> None:
            paths = self._search(space, sources[places[0]], [targets[place] for place in places])
            for place, path in zip(places, paths, strict=True):
                found[place] = path

        threads.each(search, groups)
        return found

    def _search(self, space: Space, source: int, targets: list[int]) -> list[Route]:
        with self.tree(space, source, targets) as tree:
            return [
                Route(*tree.route(target), cost)
                if (cost := tree.cost(target)) < math.inf
                else NO_ROUTE
                for target in targets
            ]


class Dijkstra(Planner):
    """Dijkstra's algorithm: expand outwards from the start in order of cost."""

    signed = False
    gives = {"exact", LAZY_COSTS}
    needs = {"positive-costs"}
    refuses = {"discounts"}

    def tree(self, space: Space, source: int, targets: Sequence[int], slack: float = 0.0) -> Tree:
        return space.search(source, targets, slack, guided=False)

    def _plan(self, trips: Sequence[Trip], costs: Floats, threads: margem.Threads) -> list[Ints]:
        if (network := trips[0].map).kind != "network":
            return super()._plan(trips, costs, threads)
        turns = PricedNetwork(network, costs, self.signed).turns
        if len(trips) == 1:
            return [route_on(turns, trips[0])]
        return routes_on(turns, TripEnds.of(trips), threads).split()

    def best_all(
        self, inputs: Sequence[Trip], scores: Iterable[Floats], threads: margem.Threads
    ) -> list[Ints] | None:
        """Take whole batches on networks, since their size decides the search. Decline grids."""
        if not inputs or inputs[0].map.kind != "network":
            return None
        runs = _runs(inputs, scores)
        return [route for trips, costs in runs for route in self.plan(trips, costs, threads)]


class AStar(Dijkstra):
    """A* search: exact, and on a grid guided by the distance left at the lowest cost."""

    def tree(self, space: Space, source: int, targets: Sequence[int], slack: float = 0.0) -> Tree:
        return space.search(source, targets, slack, guided=True)

    def shares(self, space: Space, count: int) -> bool:
        """On nearly even costs, a few narrow searches beat a wide one."""
        even = isinstance(space, Lattice) and space.typical < 1.25 * space.lowest
        return count > 8 or not even


class BellmanFord(Planner):
    """Bellman-Ford: takes negative costs, and reports a negative cycle."""

    def tree(self, space: Space, source: int, targets: Sequence[int], slack: float = 0.0) -> Tree:
        return bellman.bellman_ford(space.graph(), source)


class Bellman(Planner):
    """Bellman's recursion: one pass over a network without cycles, with costs of any sign."""

    def tree(self, space: Space, source: int, targets: Sequence[int], slack: float = 0.0) -> Tree:
        return bellman.recursion(space.graph(), source)


class PrimalProgram(Planner):
    """The linear program of least-cost flow, with node potentials; for small maps."""

    potentials = True

    def tree(self, space: Space, source: int, targets: Sequence[int], slack: float = 0.0) -> Tree:
        from margem_planning.search import programs

        return programs.solve(space.graph(), source, programs.primal)


class DualProgram(Planner):
    """The linear program over node potentials; for small maps."""

    potentials = True

    def tree(self, space: Space, source: int, targets: Sequence[int], slack: float = 0.0) -> Tree:
        from margem_planning.search import programs

        return programs.solve(space.graph(), source, programs.dual)


def _runs(trips: Sequence[Trip], scores: Iterable[Floats]) -> Iterable[tuple[list[Trip], Floats]]:
    """Yield each run of trips that have the same map and array of costs, with that array."""
    pairs = zip(trips, scores, strict=True)
    for _, run in itertools.groupby(pairs, lambda pair: (id(pair[0].map), id(pair[1]))):
        alike = list(run)
        yield [trip for trip, _ in alike], alike[0][1]


def _no_path(trip: Trip, costs: Floats) -> NoPathError:
    """Return the error for a trip that has no route under these costs."""
    single_start = not trip.nodes and trip.departures is None
    if single_start and not math.isfinite(cost := costs[trip.source]):
        return NoPathError(trip.about(f"the start {trip.start!r} is impassable: it costs {cost}"))
    return NoPathError(trip.about(f"there is no path from {trip.start!r} to {trip.goal!r}"))
