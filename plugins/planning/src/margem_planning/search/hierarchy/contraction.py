"""A customizable contraction hierarchy (Dibbelt, Strasser and Wagner 2016).

Nodes are eliminated in nested-dissection order, and the higher neighbours of each are joined by
arcs. That depends on the graph alone. *Customizing* then gives each arc, upwards and downwards,
the cost of the best path between its ends through lower nodes, by relaxing every triangle

    cost(u → w) = min(cost(u → w), cost(u → v) + cost(v → w))    for v below u and w.

Some best path between any two nodes first rises and then falls along arcs, and all that a node
can rise to are its ancestors in the elimination tree. So a query needs no priority queue. It also
needs no arc that a path through higher nodes beats, and a second pass finds and drops those.

Here nodes are numbered by rank. Arc a, taken upwards, is leg 2a, and taken downwards leg 2a + 1.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

import margem
from margem import Floats, Ints
from margem_planning.maps.links import Links
from margem_planning.search.hierarchy import dissection

WIDEST_CUT = 400
"""A graph that needs wider cuts is not like a road network, and gets no hierarchy."""

_MOST_ARCS = 20_000_000
"""Nor does one whose hierarchy would need more than about 2 GB."""


class Metric(NamedTuple):
    """A hierarchy with costs, as queries read it."""

    ranks: Any
    """The rank of each node of the graph."""
    parents: Any
    """The lowest of the higher neighbours, or -1."""
    starts: Any
    """Node v rises by the entries from `starts[2v]`, and is fallen to by those from the next."""
    heads: Any
    costs: Floats
    legs: Any
    tails: Any
    """The lower end of each arc."""
    halves: Any
    """Legs x 2: the two legs that make it up, or -1 and the link of the graph that it is."""
    link_heads: Any


class Hierarchy:
    """The arcs from each node to its higher neighbours, in rising order."""

    def __init__(self, links: Links, ranks: Any, parents: Any, arcs: Links) -> None:
        self.ranks, self.parents, self.arcs, self.link_heads = ranks, parents, arcs, links.heads
        tails, heads = ranks[links.tails], ranks[links.heads]
        lower, higher = np.minimum(tails, heads), np.maximum(tails, heads)
        keys = arcs.tails.astype(np.int64) * arcs.size + arcs.heads
        found = np.searchsorted(keys, lower.astype(np.int64) * arcs.size + higher)
        self.legs = np.where(tails == heads, -1, 2 * found + (tails > heads)).astype(np.int32)
        """The leg of each link. A loop has none, since it shortens no path."""
        degrees = np.diff(arcs.starts).astype(np.int64)
        self.triangles = int(degrees @ (degrees - 1)) // 2
        self.arcs_per_query = 2 * _mean_climb(parents, degrees)

    @classmethod
    def of(cls, links: Links) -> Hierarchy | None:
        """Prepare a graph, or return None if it has no small cuts."""
        tails, heads = np.append(links.tails, links.heads), np.append(links.heads, links.tails)
        keys = np.sort((tails.astype(np.int64) * links.size + heads)[tails != heads])
        keys = keys[np.diff(keys, prepend=-1) > 0]  # `np.unique` hashes, which is far slower here.
        tails, heads = np.divmod(keys, links.size)
        nodes = dissection.order(Links.of_pairs(tails, heads, links.size)[0], WIDEST_CUT)
        if nodes is None:
            return None
        ranks = np.empty(links.size, np.int32)
        ranks[nodes] = np.arange(links.size)
        ranked = Links.of_pairs(ranks[tails], ranks[heads], links.size)[0]
        parents, ends = np.full(links.size, -1, np.int32), np.zeros(links.size, np.int32)
        _eliminate(ranked.starts, ranked.heads, parents, ends, ends[:0], np.empty_like(ends))
        starts = np.append(0, np.cumsum(ends))
        if starts[-1] > _MOST_ARCS:
            return None
        higher, ends = np.empty(starts[-1], np.int32), starts[:-1].astype(np.int32)
        _eliminate(ranked.starts, ranked.heads, parents, ends, higher, np.empty_like(ends))
        return cls(links, ranks, parents, Links(starts, higher))

    def customize(self, steps: Floats) -> Metric:
        """Give the hierarchy a cost, 0 or more, for each link of the graph."""
        arcs, (below, arc_of) = self.arcs, self.arcs.reverse
        costs = np.full(2 * len(arcs.heads), np.inf)
        halves = np.empty((len(costs), 2), np.int32)
        graph = (arcs.starts, arcs.heads, below.starts, below.heads, arc_of)
        arc_to = np.empty(arcs.size, np.int32)
        _customize(graph, self.legs, steps, costs, halves, arc_to)
        least = costs.copy()
        _perfect(arcs.starts, arcs.heads, least)
        starts, legs = np.zeros(2 * arcs.size + 1, np.int32), np.empty(len(costs) + 1, np.int32)
        _keep(arcs.starts, costs, least, starts, legs)
        legs = legs[: starts[-1]]
        entries = (starts, arcs.heads.take(legs >> 1), costs.take(legs), legs)
        return Metric(self.ranks, self.parents, *entries, arcs.tails, halves, self.link_heads)


@margem.compiled(borrows=True)
def _eliminate(starts: Any, heads: Any, parents: Any, ends: Any, higher: Any, marks: Any) -> None:
    """Find the elimination tree and count each node's arcs in `ends`, or list them in `higher`.

    A node has an arc from every node on the tree's paths up to it from its lower neighbours.
    """
    for node in range(len(parents)):
        marks[node] = node
        for link in range(starts[node], starts[node + 1]):
            lower = heads[link]
            while lower < node and marks[lower] != node:
                if parents[lower] < 0:
                    parents[lower] = node
                if len(higher):
                    higher[ends[lower]] = node
                marks[lower] = node
                ends[lower] += 1
                lower = parents[lower]


@margem.compiled(borrows=True)
def _mean_climb(parents: Any, arcs: Ints) -> float:
    """Add to each node's count of arcs those of its ancestors, and return the mean."""
    total = 0.0
    for node in range(len(parents) - 1, -1, -1):
        arcs[node] += arcs[parents[node]] if parents[node] >= 0 else 0
        total += arcs[node]
    return total / len(parents)


@margem.compiled(borrows=True)
def _customize(
    graph: Any, legs: Any, steps: Floats, costs: Floats, halves: Any, arc_to: Any
) -> None:
    starts, heads, below_starts, below, arc_of = graph
    for link in range(len(legs)):
        leg = legs[link]
        if leg >= 0 and steps[link] < costs[leg]:
            costs[leg], halves[leg, 0], halves[leg, 1] = steps[link], -1, link
    for node in range(len(arc_to)):
        for arc in range(starts[node], starts[node + 1]):
            arc_to[uint64(heads[uint64(arc)])] = arc
        for k in range(below_starts[node], below_starts[node + 1]):
            near = arc_of[uint64(k)]
            rise, fall = costs[uint64(2 * near)], costs[uint64(2 * near + 1)]
            for far in range(near + 1, starts[uint64(below[uint64(k)] + 1)]):
                arc = arc_to[uint64(heads[uint64(far)])]
                up, down = uint64(2 * arc), uint64(2 * arc + 1)
                upwards, downwards = (
                    fall + costs[uint64(2 * far)],
                    costs[uint64(2 * far + 1)] + rise,
                )
                if upwards < costs[up]:
                    costs[up], halves[up, 0], halves[up, 1] = upwards, 2 * near + 1, 2 * far
                if downwards < costs[down]:
                    costs[down], halves[down, 0], halves[down, 1] = downwards, 2 * far + 1, 2 * near


@margem.compiled(borrows=True)
def _perfect(starts: Any, heads: Any, costs: Floats) -> None:
    """Lower each leg's cost to that of the best path through any nodes, from the top down."""
    for node in range(len(starts) - 2, -1, -1):
        end = starts[node + 1]
        for near in range(starts[node], end):
            arc = starts[uint64(heads[uint64(near)])]
            rise, fall = costs[uint64(2 * near)], costs[uint64(2 * near + 1)]
            for far in range(near + 1, end):
                while heads[uint64(arc)] != heads[uint64(far)]:
                    arc += 1
                up, down = costs[uint64(2 * arc)], costs[uint64(2 * arc + 1)]
                far_rise, far_fall = costs[uint64(2 * far)], costs[uint64(2 * far + 1)]
                costs[uint64(2 * far)] = min(far_rise, rise + up)
                costs[uint64(2 * far + 1)] = min(far_fall, down + fall)
                rise, fall = min(rise, far_rise + down), min(fall, up + far_fall)
                arc += 1
            costs[uint64(2 * near)], costs[uint64(2 * near + 1)] = rise, fall


@margem.compiled(borrows=True)
def _keep(arc_starts: Any, costs: Floats, least: Floats, starts: Any, legs: Any) -> None:
    """List the legs that are best paths, by node and direction."""
    count = 0
    for run in range(len(starts) - 1):
        for arc in range(arc_starts[run >> 1], arc_starts[(run >> 1) + 1]):
            legs[uint64(count)] = leg = 2 * arc + (run & 1)
            count += (costs[uint64(leg)] == least[uint64(leg)]) & (costs[uint64(leg)] < np.inf)
        starts[run + 1] = count
