"""Bellman's equations, which allow negative costs (Coelho 2015, B.2.3 and B.2.4).

    μ(source) = 0,    μ(j) = min over links (k, j) of μ(k) + c(k, j)

On an acyclic graph, one pass in topological order solves them. Otherwise Bellman-Ford repeats
the update from each node whose label fell. Both look only at what the source can reach.
"""

from typing import Any

import numpy as np

import margem
from margem import Floats
from margem_planning.errors import CycleError, NegativeCycleError
from margem_planning.search.frontier import TIE
from margem_planning.search.graph import Graph, GraphTree, trace

_SOLVED, _PAUSED = -1, -2
_LINKS_PER_CALL = 10_000_000

# The columns of the Bellman-Ford tree: neighbours in depth-first order, depth, and a flag.
_NEXT, _PREVIOUS, _DEPTH, _QUEUED = range(4)
_DETACHED = -1


def recursion(graph: Graph, source: int) -> GraphTree:
    """Solve the equations on an acyclic graph, or raise CycleError with a cycle."""
    tree, arrays = _start(graph, source)
    order, cursors = np.empty((2, graph.links.size), np.int32)
    cursors.fill(-1)
    if (link := _recursion(arrays, source, order, cursors)) != _SOLVED:
        raise _cycle(tree, link, CycleError)
    return tree


def bellman_ford(graph: Graph, source: int) -> GraphTree:
    """Solve the equations on any graph, or raise NegativeCycleError with such a cycle."""
    tree, arrays = _start(graph, source)
    family = np.zeros((graph.links.size, 4), np.int32)
    family[:, _DEPTH] = _DETACHED
    family[source] = source, source, 0, True
    queue, span = np.full(graph.links.size + 1, source, np.int32), np.array([0, 1])
    while (link := _bellman_ford(arrays, family, queue, span)) == _PAUSED:
        pass
    if link != _SOLVED:
        raise _cycle(tree, link, NegativeCycleError)
    return tree


def _start(graph: Graph, source: int) -> tuple[GraphTree, tuple[Any, ...]]:
    labels, parents = np.full(graph.links.size, np.inf), np.empty(2 * graph.links.size, np.int32)
    labels[source] = 0.0
    arrays = (graph.links.starts, graph.links.heads, graph.costs, labels, parents)
    return GraphTree(graph, source, labels, parents), arrays


def _cycle(tree: GraphTree, link: int, kind: type[CycleError]) -> CycleError:
    """Describe the cycle that a link closes by returning to an ancestor of its tail."""
    graph = tree.graph
    head, tail = graph.links.heads.item(link), graph.links.tails.item(link)
    nodes, links = trace(tree.parents, head, tail)
    links = np.append(links[1:], link)
    cost = float(graph.costs[links].sum())
    return kind.of(graph.show(np.append(nodes, head)), graph.edges(links), cost)


@margem.compiled(borrows=True)
def _recursion(arrays: Any, source: int, order: Any, cursors: Any) -> int:
    """Return a link that closes a cycle, if there is one."""
    starts, heads, costs, labels, parents = arrays
    finished, node, cursors[source] = 0, source, starts[source]
    while node >= 0:  # Depth first. A cursor is -1 before a node's visit and -2 after it.
        link = cursors[node]
        if link == starts[node + 1]:
            order[finished], cursors[node] = node, -2
            finished, node = finished + 1, -1 if node == source else parents[2 * node + 1]
            continue
        head, cursors[node] = heads[link], link + 1
        if costs[link] < np.inf and cursors[head] >= 0:
            return link
        if costs[link] < np.inf and cursors[head] == -1:
            parents[2 * head], parents[2 * head + 1], cursors[head] = link, node, starts[head]
            node = head
    for place in range(finished - 1, -1, -1):
        tail = order[place]
        for link in range(starts[tail], starts[tail + 1]):
            head = heads[link]
            if labels[tail] + costs[link] < labels[head]:
                labels[head] = labels[tail] + costs[link]
                parents[2 * head], parents[2 * head + 1] = link, tail
    return _SOLVED


@margem.compiled(borrows=True)
def _bellman_ford(arrays: Any, family: Any, queue: Any, span: Any) -> int:
    """Return a link that closes a negative cycle, if there is one.

    When a label falls, those below it in the tree are stale, so they are detached and not
    scanned until it reaches them again (Tarjan's subtree disassembly).
    A cycle shows as soon as it closes.
    """
    starts, heads, costs, labels, parents = arrays
    first, last, work = span[0], span[1], 0
    while first != last and work < _LINKS_PER_CALL:
        tail = queue[first]
        first, family[tail, _QUEUED] = first + 1 if first + 1 < len(queue) else 0, False
        if family[tail, _DEPTH] == _DETACHED:
            continue
        work += starts[tail + 1] - starts[tail]
        for link in range(starts[tail], starts[tail + 1]):
            head, new = heads[link], labels[tail] + costs[link]
            if new > labels[head] or new == np.inf:
                continue
            depth = family[head, _DEPTH]
            if depth != _DETACHED:  # A tie is enough to attach a node, but not to move one.
                if new == labels[head]:
                    continue
                below, ancestor = family[head, _NEXT], head == tail
                while family[below, _DEPTH] > depth:
                    ancestor, below = ancestor or below == tail, family[below, _NEXT]
                if ancestor:
                    if _is_negative(costs, parents, head, tail, link):
                        return link
                    continue
                _detach(family, head, below)
            after = family[tail, _NEXT]
            family[head, _NEXT], family[head, _PREVIOUS] = after, tail
            family[tail, _NEXT] = family[after, _PREVIOUS] = head
            family[head, _DEPTH] = family[tail, _DEPTH] + 1
            labels[head], parents[2 * head], parents[2 * head + 1] = new, link, tail
            if not family[head, _QUEUED]:
                family[head, _QUEUED], queue[last] = True, head
                last = last + 1 if last + 1 < len(queue) else 0
    span[0], span[1] = first, last
    return _SOLVED if first == last else _PAUSED


@margem.compiled(inner=True)
def _detach(family: Any, node: int, end: int) -> None:
    """Take a node and its descendants, which run up to `end`, out of the tree."""
    before = family[node, _PREVIOUS]
    family[before, _NEXT], family[end, _PREVIOUS] = end, before
    while node != end:
        family[node, _DEPTH], node = _DETACHED, family[node, _NEXT]


@margem.compiled(inner=True)
def _is_negative(costs: Floats, parents: Any, head: int, node: int, link: int) -> bool:
    """Tell a negative cycle from one like 0.3 - 0.1 - 0.2, which is so only by rounding."""
    total, size = costs[link], abs(costs[link])
    while node != head:
        cost = costs[parents[2 * node]]
        total, size, node = total + cost, size + abs(cost), parents[2 * node + 1]
    return total < -TIE * size
