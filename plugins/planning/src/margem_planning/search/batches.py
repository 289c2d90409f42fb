"""Answer a batch of queries on one graph, by whichever exact search does the least work.

Dijkstra's algorithm needs no preparation. A contraction hierarchy must be prepared once for a
graph and customized once for its costs, and then answers far sooner. The choice counts work, not
time, and looks at nothing but the batch, so the same batch always gets the same paths.
"""

import math
import threading
import weakref
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

import margem
from margem import Floats, Ints
from margem_planning.maps.links import Links
from margem_planning.search import bidirectional
from margem_planning.search.hierarchy import climbing
from margem_planning.search.hierarchy.contraction import Hierarchy, Metric
from margem_planning.search.prices import Prices, fill_steps
from margem_planning.search.queries import Answers, Queries, Workspace
from margem_planning.search.ranking import NO_ROUTE, Route

# Work is counted in links that Dijkstra's algorithm looks at, about 14 ns each.
_LEAST_WORK = 15_000_000
"""A smaller job is too quick to be worth loading, or first compiling, the hierarchy's code."""
_PREPARING, _CUSTOMIZING = 150, 3
"""For each link of the graph."""
_TRIANGLE, _ARC = 0.5, 0.08
"""To relax a triangle while customizing, and to follow an arc in a query."""

_SAMPLE = 16


class _Space(NamedTuple):
    memory: Workspace
    query: tuple[Queries, Answers]
    """Room for a single query."""


class _Preparation:
    """What depends on a graph alone. It is kept for as long as the graph lives."""

    def __init__(self, links: Links) -> None:
        self.arrays = bidirectional.arrays(links)
        self.spaces: list[_Space] = []
        self.hierarchy: list[Hierarchy | None] = []
        """Empty until a hierarchy has been tried for."""
        self.lock = threading.Lock()


_preparations = weakref.WeakKeyDictionary[Links, _Preparation]()


class PricedGraph:
    """A graph with costs of 0 or more, which must not change while it is in use."""

    prepared = False
    """Whether every query is to use the hierarchy, however few there are."""

    def __init__(self, links: Links, prices: Prices) -> None:
        self.links, self.prices = links, prices
        if (preparation := _preparations.get(links)) is None:
            preparation = _preparations.setdefault(links, _Preparation(links))
        self._preparation, self.arrays = preparation, preparation.arrays

    @cached_property
    def steps(self) -> Floats:
        """The cost of the step along each link."""
        steps = np.empty(len(self.links.heads))
        fill_steps(self.prices, self.links.heads, steps)
        return steps

    @property
    def hierarchy(self) -> Hierarchy | None:
        """The graph's hierarchy, or None if it has no small cuts."""
        with self._preparation.lock:
            if not self._preparation.hierarchy:
                self._preparation.hierarchy.append(Hierarchy.of(self.links))
        return self._preparation.hierarchy[0]

    @cached_property
    def metric(self) -> Metric | None:
        """The hierarchy with these costs."""
        return None if self.hierarchy is None else self.hierarchy.customize(self.steps)

    def prepare(self) -> None:
        """Customize the hierarchy now and use it from here on, if the graph has one."""
        self.prepared = self.metric is not None

    def repays_hierarchy(self, work: float, count: int, repeats: float = 1) -> bool:
        """Say whether `count` searches that add up to `work` are better done on the hierarchy.

        `repeats` is the number of such batches, with new costs each, that share its preparation.
        """
        large = self.prepared or work >= self._least_work(repeats)
        if not large or (hierarchy := self.hierarchy) is None:
            return False
        customizing = _CUSTOMIZING * len(self.links.heads) + _TRIANGLE * hierarchy.triangles
        return (not self.prepared) * customizing + _ARC * count * hierarchy.arcs_per_query < work

    def _least_work(self, repeats: float) -> float:
        links = len(self.links.heads)
        return _CUSTOMIZING * links + max(_PREPARING * links, _LEAST_WORK) / repeats

    def solve(
        self, queries: Queries, threads: margem.Threads | None = None, repeats: float = 1
    ) -> tuple[Answers, Any]:
        """Return the answers, and the links of all their paths end to end."""
        size, answers = queries.size, Answers.empty(queries.size)
        search = self._search(self.prepared or self._proves_large(queries, answers, repeats))
        run = partial(self._run, search, queries, answers)
        if threads is None or threads.count == 1 or size < 2:
            return answers, run((0, size))
        return answers, np.concatenate(threads.each(run, _chunks(size, threads)))

    def path(self, source: int, target: int) -> Route:
        """Answer one query, with little overhead. With no path, its cost is inf."""
        space = self.borrow()
        queries, answers = space.query
        queries.nodes[0], queries.nodes[1] = source, target
        self._search(self.prepared)(queries, 0, 1, space.memory, answers)
        links = space.memory.links[: answers.lengths.item(0)]
        route = self.route(source, links, answers.costs.item(0))
        self.give_back(space)
        return route

    def route(self, source: int, links: Any, cost: float) -> Route:
        """Add the nodes to the links of a path."""
        if cost == math.inf:
            return NO_ROUTE
        rows = np.empty((2, len(links) + 1), np.int64)
        _list_nodes(self.links.heads, source, links, rows)
        return Route(rows[0], rows[1, 1:], cost)

    def matrix(self, sources: Ints, targets: Ints, threads: margem.Threads) -> Floats:
        """Return the cost from each source to each target, on the graph's hierarchy."""
        assert self.metric is not None
        costs, space = np.empty((len(sources), len(targets))), self.borrow()
        buckets = climbing.Buckets(self.metric, targets, space.memory)
        self.give_back(space)

        def fill(span: tuple[int, int]) -> None:
            space, rows = self.borrow(), slice(*span)
            buckets.fill(sources[rows], space.memory, costs[rows])
            self.give_back(space)

        threads.each(fill, _chunks(len(sources), threads))
        return costs

    def _proves_large(self, queries: Queries, answers: Answers, repeats: float) -> bool:
        """Run a sample of the queries, and say whether the whole batch repays the hierarchy."""
        size, most_work = queries.size, queries.size * len(self.links.heads)
        if size <= _SAMPLE or most_work < self._least_work(repeats) or not self.prices.shared:
            return False
        sample = np.arange(_SAMPLE) * size // _SAMPLE
        for query in sample.tolist():
            self._run(self._search(False), queries, answers, (query, query + 1))
        return self.repays_hierarchy(size * answers.work[sample].mean(), size, repeats)

    def _search(self, on_hierarchy: bool) -> Callable[..., int]:
        if on_hierarchy and self.metric is not None:
            return partial(climbing.search, self.metric)
        return partial(bidirectional.search, self.arrays, self.prices)

    def _run(
        self, search: Callable[..., int], queries: Queries, answers: Answers, span: tuple[int, int]
    ) -> Any:
        """Answer a range of the queries on this thread, and return the links of their paths."""
        (first, last), space = span, self.borrow()
        found = [space.memory.links[:0]]
        while first < last:
            done, first = first, search(queries, first, last, space.memory, answers)
            found.append(space.memory.links[: answers.lengths[done:first].sum()].copy())
        self.give_back(space)
        return np.concatenate(found)

    def borrow(self) -> _Space:
        """Take a workspace that no other thread is using."""
        try:
            return self._preparation.spaces.pop()
        except IndexError:
            one = np.zeros(1, np.int64)
            memory = Workspace.of_size(self.links.size, len(self.links.heads))
            return _Space(memory, (Queries.of_pairs(one, one), Answers.empty(1)))

    def give_back(self, space: _Space) -> None:
        """Keep a workspace for the next search. One that an error left dirty is never returned."""
        self._preparation.spaces.append(space)


def _chunks(size: int, threads: margem.Threads) -> list[tuple[int, int]]:
    """Cut a range into enough runs for threads to finish together."""
    step = math.ceil(size / (8 * threads.count)) or 1
    return [(first, min(first + step, size)) for first in range(0, size, step)]


@margem.compiled(borrows=True)
def _list_nodes(heads: Any, source: int, links: Any, rows: Ints) -> None:
    rows[0, 0] = source
    for k in range(len(links)):
        rows[0, k + 1], rows[1, k + 1] = heads[links[k]], links[k]
