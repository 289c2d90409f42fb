"""Dijkstra's algorithm from both ends, for a batch of queries in one compiled call.

The forward search labels nodes with their cost from the sources, and the backward search with
their cost to the targets. The best path passes the node with the least sum of the two, and is
known once the two smallest open labels add up to that sum or more. A search costs what it
reaches: nothing here looks at the whole graph.

There is no heap. Each round expands, in no order, the open nodes whose labels are below the least
of a small sample of them, and a node whose label improves later is opened again (ρ-stepping; Dong,
Gu, Sun and Zhang 2021). That is exact at any scale of costs, and lets a round run as a few passes
that never branch on a cost.
"""

from typing import Any

import numpy as np
from numpy import uint64

import margem
from margem import prefetch
from margem_planning.maps.links import Links
from margem_planning.search.prices import Prices, edge_price, link_price
from margem_planning.search.queries import (
    BACKWARD,
    FORWARD,
    LINKS_PER_CALL,
    Answers,
    Queries,
    Workspace,
    int64,
)

_WORK_PER_CALL = 5_000_000
"""The links looked at between two chances to press Ctrl-C."""

_SAMPLE = 3
"""A round expands about one in `_SAMPLE + 1` of the open nodes."""

# A node's mark has the bit `1 << side` while it is open on that side.
_REACHED = 4

# The rows of a workspace's `lists`, after each side's open nodes, and of its `steps`.
_REACHED_ROW, _BATCH_ROW = 2, 3
_LINKS, _FROM, _TO, _FLAGS = range(4)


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
    labels, marks, reached = space.labels, space.marks, space.lists[_REACHED_ROW]
    best, meeting, count, work = np.inf, int64(0), int64(0), 0
    forward_size = backward_size = int64(0)
    forward_low = backward_low = np.inf
    for k in range(queries.starts[2 * query], queries.starts[2 * query + 2]):
        node, label = queries.nodes[k], queries.costs[k]
        side = FORWARD if k < queries.starts[2 * query + 1] else BACKWARD
        if label < labels[node, side]:
            if not marks[node]:
                reached[count], space.prices[node] = node, edge_price(prices, node, query)
                count += 1
            space.lists[side, backward_size if side else forward_size] = node
            new = labels[node, side] == np.inf
            if side:
                backward_size, backward_low = backward_size + new, min(backward_low, label)
            else:
                forward_size, forward_low = forward_size + new, min(forward_low, label)
            labels[node, side], space.parents[node, side] = label, -1 - k
            marks[node] |= _REACHED | 1 << side
            if label + labels[node, 1 - side] < best:
                best, meeting = label + labels[node, 1 - side], node

    while forward_low + backward_low < best:
        # Growing the smaller frontier ends a search soon if one end is on an island.
        side = int64(forward_size > backward_size)
        size = backward_size if side else forward_size
        taken, limit = _take(space, side, size)
        tried = _follow(graph, prices, space, side, taken)
        count = _price(prices, space, query, tried, count)
        best = best if _relax(prices, space, side, tried) else np.nan
        size, low, total, node = _open(graph, space, side, tried, size - taken)
        if total < best:
            best, meeting = total, node
        low, work = min(low, limit) if size else np.inf, work + tried
        if side:
            backward_size, backward_low = size, low
        else:
            forward_size, forward_low = size, low

    for k in range(count):
        labels[uint64(reached[k]), FORWARD] = labels[uint64(reached[k]), BACKWARD] = np.inf
        marks[uint64(reached[k])] = 0
    answers.costs[query], answers.work[query] = best, work
    return meeting


@margem.compiled(inner=True)
def _take(space: Workspace, side: int, size: int) -> tuple[int, float]:
    """Move the open nodes with labels up to a limit into the batch. Return its size and that."""
    labels, own, flags = space.labels, uint64(side), space.steps[_FLAGS]
    frontier, batch = space.lists[side], space.lists[_BATCH_ROW]
    limit, taken = np.inf, 0
    for k in range(_SAMPLE):
        limit = min(limit, labels[frontier[(2 * k + 1) * size // (2 * _SAMPLE)], own])
    for k in range(size):
        flags[k] = labels[uint64(frontier[k]), own] <= limit
    for k in range(size):
        batch[uint64(taken)] = frontier[uint64(k - taken)] = frontier[k]
        taken += flags[k]
    return taken, limit


@margem.compiled(inner=True)
def _follow(graph: Any, prices: Prices, space: Workspace, side: int, taken: int) -> int:
    """Close the batch's nodes, list the steps from them, and return the number of steps."""
    starts, others = (graph[2], graph[3]) if side else (graph[0], graph[1])
    link_of, batch, steps = graph[4], space.lists[_BATCH_ROW], space.steps
    links, froms, tos, degrees = steps[_LINKS], steps[_FROM], steps[_TO], steps[_FLAGS]
    for k in range(taken):
        space.marks[uint64(batch[k])] &= ~(1 << side)
        tos[k] = first = starts[uint64(batch[k])]
        degrees[k] = starts[uint64(batch[k] + 1)] - first
    tried = 0
    for k in range(taken):
        node, first, degree = batch[k], tos[k], degrees[k]
        for j in range(4):  # Writing too many is quicker than a loop whose length varies.
            links[uint64(tried + j)], froms[uint64(tried + j)] = first + j, node
        for j in range(4, degree):
            links[uint64(tried + j)], froms[uint64(tried + j)] = first + j, node
        tried += degree
    for k in range(tried):
        tos[k] = others[uint64(links[k])]
        links[k] = link = link_of[uint64(links[k])] if side else links[k]
        if len(prices.links):
            prefetch(prices.links, link)
        if len(prices.kinds):
            prefetch(prices.kinds, link)
    return tried


@margem.compiled(inner=True)
def _price(prices: Prices, space: Workspace, query: int, tried: int, count: int) -> int:
    """Price the nodes that the steps reach for the first time. Return how many are reached."""
    marks, reached = space.marks, space.lists[_REACHED_ROW]
    tos, flags, known = space.steps[_TO], space.steps[_FLAGS], count
    for k in range(tried):
        mark = marks[uint64(tos[k])]
        flags[k], marks[uint64(tos[k])] = mark == 0, mark | _REACHED
    for k in range(tried):
        reached[uint64(count)] = tos[k]
        count += flags[k]
    for k in range(known, count):
        node = int64(reached[uint64(k)])
        prefetch(space.labels, 2 * node)
        prefetch(space.parents, 2 * node)
        space.prices[uint64(node)] = edge_price(prices, node, query)
    return count


@margem.compiled(inner=True)
def _relax(prices: Prices, space: Workspace, side: int, tried: int) -> bool:
    """Take the steps and flag those that lower a label. Say whether none is negative or NaN."""
    labels, offers, steps, own = space.labels, space.offers, space.steps, uint64(side)
    links, froms, tos, flags = steps[_LINKS], steps[_FROM], steps[_TO], steps[_FLAGS]
    sound, entered = True, froms if side else tos
    for k in range(tried):
        step = link_price(prices, int64(links[k]), space.prices[uint64(entered[k])])
        offers[k] = labels[uint64(froms[k]), own] + step
        sound &= step >= 0
    for k in range(tried):
        new, old = offers[k], labels[uint64(tos[k]), own]
        labels[uint64(tos[k]), own], flags[k] = new if new < old else old, new < old
    return sound


@margem.compiled(inner=True)
def _open(
    graph: Any, space: Workspace, side: int, tried: int, size: int
) -> tuple[int, float, float, int]:
    """Open the nodes whose labels fell.

    Return the frontier's size, their least label, and their least sum of both labels with its node.
    """
    starts, others = (graph[2], graph[3]) if side else (graph[0], graph[1])
    labels, marks, steps, frontier = space.labels, space.marks, space.steps, space.lists[side]
    links, chosen, tos, flags = steps[_LINKS], steps[_FROM], steps[_TO], steps[_FLAGS]
    own, opposite, improved = uint64(side), uint64(1 - side), 0
    for k in range(tried):
        chosen[uint64(improved)] = k
        improved += flags[k]
    low, best, meeting = np.inf, np.inf, 0
    for k in range(improved):
        link, node = links[uint64(chosen[k])], tos[uint64(chosen[k])]
        label, mark = labels[uint64(node), own], marks[uint64(node)]
        space.parents[uint64(node), own], marks[uint64(node)] = link, mark | 1 << side
        frontier[uint64(size)] = node
        size, low = size + (mark & 1 << side == 0), min(low, label)
        prefetch(others, starts[uint64(node)])
        prefetch(graph[4] if side else others, starts[uint64(node)])
        if label + labels[uint64(node), opposite] < best:
            best, meeting = label + labels[uint64(node), opposite], node
    return size, low, best, meeting
