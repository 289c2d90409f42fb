"""Queries on a customized hierarchy: climb the elimination tree from both ends."""

from typing import Any

import numpy as np
from numpy import uint64

import margem
from margem import Floats, Ints
from margem_planning.search.hierarchy.contraction import Metric
from margem_planning.search.queries import (
    BACKWARD,
    FORWARD,
    LINKS_PER_CALL,
    Answers,
    Queries,
    Workspace,
    int64,
    offsets,
)


@margem.compiled(borrows=True)
def search(
    metric: Metric, queries: Queries, first: int, last: int, space: Workspace, answers: Answers
) -> int:
    """Answer some of the queries from `first` to `last`, and return the first that is left."""
    parents, stack, links, places = space.parents, space.lists[0], space.links, space.lists[1]
    used = 0
    while first < last and used < LINKS_PER_CALL:
        meeting = _meet(metric, queries, first, space, answers)
        begin = used
        if answers.costs[first] < np.inf:
            # Stack the path's legs with the first on top. The falling ones are turned over.
            size = 0
            for side in (BACKWARD, FORWARD):
                entry = parents[meeting, side]
                while entry >= 0:
                    stack[size] = leg = metric.legs[entry]
                    size, entry = size + 1, parents[metric.tails[leg >> 1], side]
                answers.terminals[first, side] = -1 - entry
                for k in range(size // 2 if side == BACKWARD else 0):
                    stack[k], stack[size - 1 - k] = stack[size - 1 - k], stack[k]
            source = queries.nodes[answers.terminals[first, FORWARD]]
            while size:
                size -= 1
                leg = stack[uint64(size)]
                while metric.halves[uint64(leg), 0] >= 0:
                    stack[uint64(size)] = metric.halves[uint64(leg), 1]
                    leg = metric.halves[uint64(leg), 0]
                    size += 1
                link = metric.halves[uint64(leg), 1]
                node = metric.link_heads[uint64(link)]
                place = places[uint64(node)]
                if node == source:  # Loops that cost nothing are cut out.
                    used = begin
                elif begin <= place < used and metric.link_heads[links[place]] == node:
                    used = place + 1
                else:
                    links[uint64(used)], places[uint64(node)] = link, used
                    used += 1
        answers.lengths[first] = used - begin
        first += 1
    return first


@margem.compiled(inner=True)
def _meet(metric: Metric, queries: Queries, query: int, space: Workspace, answers: Answers) -> int:
    """Visit the terminals' ancestors in rising order, and return the top of the best path."""
    labels, parents, waiting = space.labels, space.parents, space.lists[0]
    best, meeting, size = np.inf, 0, int64(0)
    for k in range(queries.starts[2 * query], queries.starts[2 * query + 2]):
        node = int64(metric.ranks[queries.nodes[k]])
        side = FORWARD if k < queries.starts[2 * query + 1] else BACKWARD
        if queries.costs[k] < labels[node, side]:
            labels[node, side], parents[node, side] = queries.costs[k], -1 - k
            size = _insert(waiting, size, node)
    while size:
        size -= 1
        node = int64(waiting[uint64(size)])
        total = labels[uint64(node), FORWARD] + labels[uint64(node), BACKWARD]
        if total < best:
            best, meeting = total, node
        for side in range(2):
            _rise(metric, space, node, side, best)
        if metric.parents[uint64(node)] >= 0:
            size = _insert(waiting, size, int64(metric.parents[uint64(node)]))
    answers.costs[query] = best
    return meeting


@margem.compiled(inner=True, lean=True)
def _insert(waiting: Any, size: int, node: int) -> int:
    """Add a node to a list in falling order, unless it is there. Return the list's size."""
    place = size
    while place and waiting[uint64(place - 1)] < node:
        place -= 1
    if place and waiting[uint64(place - 1)] == node:
        return size
    for k in range(size, place, -1):
        waiting[uint64(k)] = waiting[uint64(k - 1)]
    waiting[uint64(place)] = node
    return size + 1


@margem.compiled(inner=True, lean=True)
def _rise(metric: Metric, space: Workspace, node: int, side: int, bound: float) -> None:
    """Clear a node's label, after passing it on to the higher neighbours if it is under `bound`."""
    labels, parents, own = space.labels, space.parents, uint64(side)
    label, labels[uint64(node), own] = labels[uint64(node), own], np.inf
    if label < bound:
        run = 2 * node + side
        for entry in range(metric.starts[uint64(run)], metric.starts[uint64(run + 1)]):
            head = uint64(metric.heads[uint64(entry)])
            new, old = label + metric.costs[uint64(entry)], labels[head, own]
            parent = parents[head, own]
            labels[head, own] = new if new < old else old
            parents[head, own] = parent + (entry - parent) * (new < old)  # A branch is slower.


class Buckets:
    """For each node of a hierarchy, the costs from it down to the targets below it.

    The targets are sorted by rank, so that those below a node lie nearly side by side, and a
    bucket can be a dense run of them.
    """

    def __init__(self, metric: Metric, targets: Ints, space: Workspace) -> None:
        ranks = metric.ranks[targets].astype(np.int64)
        order = np.argsort(ranks, kind="stable")
        first, counts = np.zeros((2, len(metric.ranks)), np.int64)
        _spread(metric.parents, ranks[order], first, counts)
        starts = offsets(counts)
        self.metric, self.arrays = metric, (first, starts, np.full(starts[-1], np.inf), order)
        _climb(metric, targets[order], BACKWARD, self.arrays, space, np.empty((0, 0)), np.empty(0))

    def fill(self, sources: Ints, space: Workspace, rows: Floats) -> None:
        """Fill in a row of costs to the targets for each source."""
        _climb(self.metric, sources, FORWARD, self.arrays, space, rows, np.empty(rows.shape[1]))


@margem.compiled(borrows=True)
def _spread(parents: Any, targets: Ints, first: Ints, counts: Ints) -> None:
    for place in range(len(targets)):
        node = targets[place]
        while node >= 0:
            first[node] = first[node] if counts[node] else place
            counts[node], node = place + 1 - first[node], parents[node]


@margem.compiled(borrows=True)
def _climb(
    metric: Metric, ends: Ints, side: int, buckets: Any, space: Workspace, rows: Floats, row: Floats
) -> None:
    """Climb from each end. Backwards that fills the buckets, and forwards it reads them."""
    first, starts, costs, order = buckets
    for place in range(len(ends)):
        for k in range(len(row)):
            row[k] = np.inf
        node = int64(metric.ranks[ends[place]])
        space.labels[node, side] = 0.0
        while node >= 0:
            label, start, column = space.labels[node, side], starts[node], first[node]
            if side == BACKWARD:
                costs[start + place - column] = label
            elif label < np.inf:
                for k in range(starts[node + 1] - start):
                    new, old = label + costs[uint64(start + k)], row[uint64(column + k)]
                    row[uint64(column + k)] = new if new < old else old
            _rise(metric, space, node, side, np.inf)
            node = int64(metric.parents[node])
        for k in range(len(row)):
            rows[place, uint64(order[k])] = row[k]
