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
from typing import Any

import numpy as np

import margem
from margem import Floats
from margem_planning.maps.links import Links
from margem_planning.search import bidirectional, climbing
from margem_planning.search.hierarchy import Hierarchy, Metric
from margem_planning.search.prices import Prices, fill_steps
from margem_planning.search.queries import Answers, Queries, Workspace

# Work is counted in links that Dijkstra's algorithm looks at, about 20 ns each.
_LEAST_WORK = 3_000_000
"""A smaller job is over before the hierarchy's code has loaded."""
_PREPARING, _CUSTOMIZING = 100, 3
"""For each link of the graph."""
_TRIANGLE, _ARC = 0.1, 0.05
"""To relax a triangle while customizing, and to follow an arc in a query."""

_SAMPLE = 16


class _Preparation:
    """What depends on a graph alone. It is kept for as long as the graph lives."""

    def __init__(self, links: Links) -> None:
        self.arrays = bidirectional.arrays(links)
        self.spaces: list[Workspace] = []
        self.hierarchy: list[Hierarchy | None] = []
        """Empty until a hierarchy has been tried for."""
        self.lock = threading.Lock()


_preparations = weakref.WeakKeyDictionary[Links, _Preparation]()


class PricedGraph:
    """A graph with costs of 0 or more, which must not change while it is in use."""

    def __init__(self, links: Links, prices: Prices) -> None:
        self.links, self.prices = links, prices
        if (preparation := _preparations.get(links)) is None:
            preparation = _preparations.setdefault(links, _Preparation(links))
        self._preparation = preparation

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
        return self.hierarchy and self.hierarchy.customize(self.steps)

    def repays_hierarchy(self, work: float, count: int, repeats: float = 1) -> bool:
        """Say whether `count` searches that add up to `work` are better done on the hierarchy.

        `repeats` is the number of such batches, with new costs each, that share its preparation.
        """
        if work < self._least_work(repeats) or (hierarchy := self.hierarchy) is None:
            return False
        customizing = _CUSTOMIZING * len(self.links.heads) + _TRIANGLE * hierarchy.triangles
        return customizing + _ARC * count * hierarchy.arcs_per_query < work

    def _least_work(self, repeats: float) -> float:
        links = len(self.links.heads)
        return _CUSTOMIZING * links + max(_PREPARING * links, _LEAST_WORK) / repeats

    def solve(
        self, queries: Queries, threads: margem.Threads | None = None, repeats: float = 1
    ) -> tuple[Answers, Any]:
        """Return the answers, and the links of all their paths end to end."""
        size, answers = queries.size, Answers.empty(queries.size)
        search = self.searcher(None)
        most_work = size * len(self.links.heads)
        if self.prices.shared and size > _SAMPLE and most_work > self._least_work(repeats):
            sample = np.arange(_SAMPLE) * size // _SAMPLE
            for query in sample.tolist():
                self.run(search, queries, answers, (query, query + 1))
            if self.repays_hierarchy(size * answers.work[sample].mean(), size, repeats):
                search = self.searcher(self.metric)
        if threads is None or size < 2:
            return answers, self.run(search, queries, answers, (0, size))
        found = threads.each(partial(self.run, search, queries, answers), chunks(size, threads))
        return answers, np.concatenate(found)

    def searcher(self, metric: Metric | None) -> Callable[..., int]:
        """Return the compiled search on a customized hierarchy, or else Dijkstra's."""
        if metric is None:
            return partial(bidirectional.search, self._preparation.arrays, self.prices)
        return partial(climbing.search, metric)

    def run(
        self, search: Callable[..., int], queries: Queries, answers: Answers, span: tuple[int, int]
    ) -> Any:
        """Answer a range of the queries on this thread, and return the links of their paths."""
        (first, last), space = span, self.borrow()
        found = [space.links[:0]]
        while first < last:
            done, first = first, search(queries, first, last, space, answers)
            found.append(space.links[: answers.lengths[done:first].sum()].copy())
        self.give_back(space)
        return np.concatenate(found)

    def borrow(self) -> Workspace:
        """Return a workspace that no other thread is using."""
        try:
            return self._preparation.spaces.pop()
        except IndexError:
            return Workspace.of_size(self.links.size, len(self.links.heads))

    def give_back(self, space: Workspace) -> None:
        self._preparation.spaces.append(space)


def chunks(size: int, threads: margem.Threads) -> list[tuple[int, int]]:
    """Cut a range into enough runs for threads to finish together."""
    step = math.ceil(size / (8 * threads.count)) or 1
    return [(first, min(first + step, size)) for first in range(0, size, step)]
