"""The planners, as interchangeable oracles of the route task."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import margem
from margem import Floats, Ints
from margem_planning.errors import NoPathError
from margem_planning.maps.trip import Trip
from margem_planning.search import bellman, spaces
from margem_planning.search.lattice import Lattice
from margem_planning.search.ranking import Route, ranked
from margem_planning.search.spaces import Space
from margem_planning.search.tree import Tree


class Planner(margem.Oracle):
    """An oracle that grows a tree of best routes. A subclass gives only `tree`."""

    structure = "route"
    minimises = True
    gives = {"exact", "k-best"}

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
        return self._plan(self._space(x, scores), [x], scores)[0]

    def best_many(self, inputs: Sequence[Any], chunk: Ints, scores: Iterable[Floats]) -> list[Ints]:
        """Check each array of costs once, and share a search among its trips from one start."""
        outputs: list[Any] = [None] * len(chunk)
        trips = [inputs[number] for number in chunk.tolist()]
        first = 0
        for costs, count in _runs(trips, scores):
            space = self._space(trips[first], costs)
            origins: dict[int, list[int]] = {}
            for place in range(first, first + count):
                origins.setdefault(trips[place].source, []).append(place)
            first += count
            for places in origins.values():
                groups = [places] if self.shares(space, len(places)) else [[p] for p in places]
                for group in groups:
                    planned = self._plan(space, [trips[place] for place in group], costs)
                    for place, output in zip(group, planned, strict=True):
                        outputs[place] = output
        return outputs

    def k_best(self, x: Trip, scores: Floats, k: int) -> list[Ints]:
        space = self._space(x, scores)
        _check_start(x, scores)
        if not (routes := self.routes(space, x.source, x.target, max(k, 1))):
            raise _no_path(x)
        return [_output(space, x, route.nodes) for route in routes[:k]]

    def _space(self, trip: Trip, scores: Floats) -> Space:
        return spaces.of_map(trip.map, scores, trip.nodes, self.signed)

    def _plan(self, space: Space, trips: Sequence[Trip], scores: Floats) -> list[Ints]:
        _check_start(trips[0], scores)
        with self.tree(space, trips[0].source, [trip.target for trip in trips]) as tree:
            for trip in trips:
                if tree.cost(trip.target) == math.inf:
                    raise _no_path(trip)
            return [_output(space, trip, tree.route(trip.target)[0]) for trip in trips]


class Dijkstra(Planner):
    """Dijkstra's algorithm: expand outwards from the start in order of cost."""

    signed = False
    needs = {"positive-costs"}
    refuses = {"discounts"}

    def tree(self, space: Space, source: int, targets: Sequence[int], slack: float = 0.0) -> Tree:
        return space.search(source, targets, slack, guided=False)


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


def _runs(trips: Sequence[Trip], scores: Iterable[Floats]) -> Iterable[tuple[Floats, int]]:
    """Yield each array of costs with the number of trips in a row that use it alike."""
    pairs = zip(trips, scores, strict=True)
    for _, run in itertools.groupby(pairs, lambda p: (id(p[1]), id(p[0].map), p[0].nodes)):
        alike = list(run)
        yield alike[0][1], len(alike)


def _check_start(trip: Trip, scores: Floats) -> None:
    if not trip.nodes and not math.isfinite(cost := scores[trip.source]):
        raise NoPathError(trip.about(f"the start {trip.start!r} is impassable: it costs {cost}"))


def _no_path(trip: Trip) -> NoPathError:
    return NoPathError(trip.about(f"there is no path from {trip.start!r} to {trip.goal!r}"))


def _output(space: Space, trip: Trip, nodes: Ints) -> Ints:
    if isinstance(space, Lattice):
        return space.show(nodes)
    return nodes[1:-1] if trip.nodes else nodes
