"""A directed graph of costs in compressed rows, and A* and Dijkstra's algorithm on it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import uint64

import margem
from margem import Floats, Ints, prefetch
from margem_planning.maps.links import Links
from margem_planning.search import frontier
from margem_planning.search.frontier import OPEN, Frontier, typical
from margem_planning.search.tree import Tree

_UNGUIDED = np.empty(0)


class Graph:
    """A cost for each link; inf bars it.

    `show` and `edges` turn numbers of nodes and of links into what the user calls them.
    `heuristic` is a lower bound on each node's cost to the goal.
    """

    heuristic = _UNGUIDED

    def __init__(
        self,
        links: Links,
        costs: Floats,
        show: Callable[[Ints], Any] = np.asarray,
        edges: Callable[[Ints], Any] = np.asarray,
    ) -> None:
        self.links, self.costs, self.show, self.edges = links, costs, show, edges
        self.step = typical(costs)

    def graph(self) -> Graph:
        return self

    def reversed(self) -> Graph:
        links, order = self.links.reverse
        return Graph(links, self.costs.take(order), self.show, lambda k: self.edges(order[k]))

    def search(self, source: int, targets: Sequence[int], slack: float, guided: bool) -> Tree:
        """Search until the targets are final; with none, everywhere. `guided` makes it A*."""
        search = _Search(self, source, targets, slack, self.heuristic if guided else _UNGUIDED)
        search.bound = search.frontier.run(search, source, self.step)
        return search


class GraphTree(Tree):
    """`parents` holds, for each node reached, the link into it and then that link's tail."""

    def __init__(self, graph: Graph, source: int, labels: Floats, parents: Any) -> None:
        self.graph, self.source, self.labels, self.parents = graph, source, labels, parents

    def cost(self, node: int) -> float:
        return self.labels.item(node)

    def costs(self) -> Floats:
        return self.labels[: self.graph.links.size].copy()

    def route(self, node: int) -> tuple[Ints, Ints]:
        route = trace(self.parents, self.source, node)
        return route[0], route[1, 1:]

    def leaving(self, node: int) -> Any:
        links = slice(*self.graph.links.starts[node : node + 2])
        return self.graph.links.heads[links][self.graph.costs[links] < np.inf]

    def entering(self, nodes: Ints) -> tuple[Ints, Ints, Ints, Floats]:
        back, order = self.graph.links.reverse
        first = back.starts[nodes]
        counts = back.starts[nodes + 1] - first
        places = np.arange(len(nodes)).repeat(counts)
        rows = np.arange(len(places)) + (first + counts - counts.cumsum())[places]
        tails, links = back.heads[rows], order[rows]
        detours = self.labels[tails] + self.graph.costs[links] - self.labels[nodes][places]
        return places, tails, links, detours


class _Search(GraphTree):
    def __init__(
        self, graph: Graph, source: int, targets: Sequence[int], slack: float, heuristic: Floats
    ) -> None:
        links, size = graph.links, graph.links.size + 1
        self.frontier = Frontier.borrow(size, len(links.heads))
        labels, parents = self.frontier.labels[:size], self.frontier.labels[size:].view(np.int32)
        super().__init__(graph, source, labels, parents)
        self.arrays = (links.starts, links.heads, graph.costs, heuristic, labels, parents)
        # With no target, the search waits for an extra node, which nothing reaches.
        self.places, self.slack = np.array(targets or [links.size]), slack

    def __exit__(self, *error: Any) -> None:
        self.frontier.release()

    def begin(self) -> None:
        self.labels.fill(np.inf)
        self.frontier.marks[: len(self.labels)].fill(0)
        self.labels[self.source] = 0.0

    def advance(self) -> int:
        return _advance(self.arrays, self.frontier.arrays, self.places, self.slack)


@margem.compiled(borrows=True)
def _advance(graph: Any, arrays: Any, places: Ints, slack: float) -> int:
    """Search until the labels in `places` are final. As on grids, no pass branches on a cost."""
    starts, heads, costs, heuristic, labels, parents = graph
    state, _, _, _, marks, batch, found, keys, flags = arrays
    limit = state[frontier.WORK] + frontier.WORK_PER_CALL // (1 + len(heads) // (8 * len(starts)))
    while True:
        status, count = frontier.refill(arrays, limit, len(labels))
        if status != frontier.GOING:
            return status
        if frontier.settled(state, labels, places, slack):
            return frontier.DONE
        tried, size = 0, 0
        for k in range(count):
            prefetch(starts, batch[uint64(min(k + 16, count - 1))])
            ahead = starts[uint64(batch[uint64(min(k + 8, count - 1))])]
            prefetch(heads, ahead)
            prefetch(costs, ahead)
            node = uint64(batch[k])
            label = labels[node]
            for link in range(starts[node], starts[node + uint64(1)]):
                head = uint64(heads[uint64(link)])
                new, old = label + costs[uint64(link)], labels[head]
                labels[head] = new if new < old else old
                found[uint64(tried)], flags[uint64(tried)] = batch[k] << 32 | link, new < old
                tried += 1
        for k in range(tried):
            found[uint64(size)] = found[k]
            size += flags[k]
        for k in range(size):
            link = found[k] & 0xFFFFFFFF
            head = uint64(heads[uint64(link)])
            parents[head + head], parents[head + head + uint64(1)] = link, found[k] >> 32
            marks[head] = OPEN
            found[k], keys[k] = head, labels[head] + (heuristic[head] if len(heuristic) else 0.0)
        state[frontier.PENDING] = size


@margem.compiled
def trace(parents: Any, source: int, target: int) -> Ints:
    """Return two rows: the nodes from the source to the target, and the link into each."""
    size, node = 1, target
    while node != source:
        size, node = size + 1, parents[2 * node + 1]
    route, node = np.empty((2, size), np.int64), target
    for place in range(size - 1, -1, -1):
        route[0, place], route[1, place] = node, parents[2 * node]
        node = parents[2 * node + 1]
    return route
