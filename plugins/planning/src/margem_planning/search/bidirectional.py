"""Dijkstra's algorithm from both ends, for a batch of queries in one compiled call.

The forward search labels nodes with their cost from the sources, and the backward search with
their cost to the targets. The best path passes the node with the least sum of the two, and is
known once the two smallest open labels add up to that sum or more. A search costs what it
reaches: nothing here looks at the whole graph.
"""

from typing import Any

import numpy as np
from numpy import uint64

import margem
from margem_planning.maps.links import Links
from margem_planning.search.frontier import pop, push
from margem_planning.search.prices import Prices, edge_price, link_price
from margem_planning.search.queries import (
    BACKWARD,
    FORWARD,
    LINKS_PER_CALL,
    Answers,
    Queries,
    Workspace,
)

_WORK_PER_CALL = 5_000_000
"""The links looked at between two chances to press Ctrl-C."""


def arrays(links: Links) -> tuple[Any, ...]:
    """Gather what `search` needs of a graph."""
    back, order = links.reverse
    return links.starts, links.heads, back.starts, back.heads, order, links.tails


@margem.compiled(borrows=True)
def search(
    graph: Any,
    prices: Prices,
    queries: Queries,
    first: int,
    last: int,
    space: Workspace,
    answers: Answers,
) -> int:
    """Answer some of the queries from `first` to `last`, and return the first that is left.

    A query that meets a negative or NaN step gets the cost NaN.
    """
    _, heads, _, _, _, tails = graph
    used = work = 0
    while first < last and used < LINKS_PER_CALL and work < _WORK_PER_CALL:
        meeting = _meet(graph, prices, queries, first, space, answers)
        begin = used
        for side in range(2 if answers.costs[first] < np.inf else 0):
            link = space.parents[meeting, side]
            while link >= 0:
                space.links[used] = link
                used += 1
                link = space.parents[tails[link] if side == FORWARD else heads[link], side]
            answers.terminals[first, side] = -1 - link
            for k in range((used - begin) // 2 if side == FORWARD else 0):
                one, other = begin + k, used - 1 - k
                space.links[one], space.links[other] = space.links[other], space.links[one]
        answers.lengths[first] = used - begin
        work += answers.work[first]
        first += 1
    return first


@margem.compiled(inner=True)
def _meet(
    graph: Any, prices: Prices, queries: Queries, query: int, space: Workspace, answers: Answers
) -> int:
    """Search from both ends, record the least cost, and return a node on the best path."""
    forward_starts, heads, backward_starts, tails, link_of, _ = graph
    labels, parents, node_prices, reached, _, heaps, _ = space
    best, meeting, count, work = np.inf, 0, 0, 0
    forward_size = backward_size = 0
    for k in range(queries.starts[2 * query], queries.starts[2 * query + 2]):
        node, label = queries.nodes[k], queries.costs[k]
        side = FORWARD if k < queries.starts[2 * query + 1] else BACKWARD
        if label < labels[node, side]:
            if min(labels[node, FORWARD], labels[node, BACKWARD]) == np.inf:
                reached[count], node_prices[node] = node, edge_price(prices, node, query)
                count += 1
            labels[node, side], parents[node, side] = label, -1 - k
            push(heaps[side], backward_size if side else forward_size, label, float(node))
            forward_size, backward_size = forward_size + 1 - side, backward_size + side
            if label + labels[node, 1 - side] < best:
                best, meeting = label + labels[node, 1 - side], node

    while forward_size and backward_size and heaps[0, 0, 0] + heaps[1, 0, 0] < best:
        # Growing the smaller frontier ends a search soon if one end is on an island.
        side = FORWARD if forward_size <= backward_size else BACKWARD
        heap, size = heaps[side], backward_size if side else forward_size
        starts, others = (backward_starts, tails) if side else (forward_starts, heads)
        own, opposite = uint64(side), uint64(1 - side)
        label, settled = heap[0, 0], uint64(np.int64(heap[0, 1]))
        pop(heap, size)
        size -= 1
        if label == labels[settled, own]:
            for k in range(starts[settled], starts[settled + uint64(1)]):
                other = uint64(others[uint64(k)])
                old = labels[other, own]
                if old <= label:
                    continue
                if min(old, labels[other, opposite]) == np.inf:
                    node_prices[other] = edge_price(prices, np.int64(other), query)
                link = np.int64(link_of[uint64(k)]) if side else k
                step = link_price(prices, link, node_prices[settled if side else other])
                if not step >= 0:
                    best = np.nan
                elif label + step < old:
                    if min(old, labels[other, opposite]) == np.inf:
                        reached[uint64(count)] = other
                        count += 1
                    labels[other, own], parents[other, own] = label + step, link
                    push(heap, size, label + step, float(np.int64(other)))
                    size += 1
                    if label + step + labels[other, opposite] < best:
                        best, meeting = label + step + labels[other, opposite], np.int64(other)
            work += starts[settled + uint64(1)] - starts[settled]
        forward_size, backward_size = (forward_size, size) if side else (size, backward_size)

    for k in range(count):
        labels[uint64(reached[k]), FORWARD] = labels[uint64(reached[k]), BACKWARD] = np.inf
    answers.costs[query], answers.work[query] = best, work
    return meeting
