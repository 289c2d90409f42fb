"""A nested-dissection order of a graph's nodes, from minimum vertex cuts.

A cut that splits the graph is ranked last, and the pieces that remain are ordered in the same
way. Each cut is a smallest set of nodes that parts two far-apart regions, as in Inertial Flow
(Schild and Sommer 2015). The regions are found by breadth-first search, so the order needs
neither coordinates nor costs.
"""

from typing import Any

import numpy as np
from numpy import uint64

import margem
from margem_planning.maps.links import Links
from margem_planning.search.queries import int64

_REGION = 0.3
"""The share of a piece's nodes in each of the two regions that a cut must part."""

# What `mate` holds for a sink and a source.
_FREE, _SOURCE = -1, -2

# What `number` holds for a node that is not in the component being copied.
_OUTSIDE, _UNNUMBERED = -1, -2

# The rows of `scratch`, each with a place for every node.
_ROWS = 10
_NUMBER, _MEMBERS, _LOCAL, _IN_CUT, _QUEUE, _NEAREST, _SEEN, _MATE, _ENTRANCE, _ROOT = range(_ROWS)


def order(neighbours: Links, widest: int) -> Any | None:
    """Return the nodes by rank, or None if a piece has no cut of at most `widest` nodes.

    `neighbours` lists every link in both directions.
    """
    size = neighbours.size
    nodes = np.arange(size, dtype=np.int32)
    piece = (np.empty(size + 1, np.int32), np.empty(len(neighbours.heads), np.int32))
    scratch = np.full((_ROWS, size + 1), -1, np.int32)
    pieces = np.zeros((size + 1, 2), np.int64)
    pieces[0], count = (0, size), 1
    while count > 0:
        graph = (neighbours.starts, neighbours.heads)
        count = _dissect(graph, nodes, pieces, count, widest, piece, scratch)
    return None if count else nodes


@margem.compiled(borrows=True)
def _dissect(
    graph: Any, nodes: Any, pieces: Any, count: int, widest: int, piece: Any, scratch: Any
) -> int:
    """Split pieces, which are a stack of ranges of `nodes`, for a while.

    Return the number left on the stack, or -1 if one has no small cut.
    """
    all_starts, all_heads = graph
    starts, heads = piece
    number, members, in_cut = scratch[_NUMBER], scratch[_MEMBERS], scratch[_IN_CUT]
    work = 0
    while count and work < 500_000:
        count -= 1
        begin, end = pieces[count, 0], pieces[count, 1]
        work += end - begin
        for place in range(begin, end):
            number[uint64(nodes[place])], members[place] = _UNNUMBERED, nodes[place]
        # Copy out each connected component, numbered in breadth-first order, and cut it.
        done, local = begin, scratch[_LOCAL]
        for place in range(begin, end):
            if number[uint64(members[place])] != _UNNUMBERED:
                continue
            local[0], number[members[place]], starts[0] = members[place], 0, 0
            size, scanned, links = int64(1), 0, 0
            while scanned < size:
                node = uint64(local[uint64(scanned)])
                for link in range(all_starts[node], all_starts[node + uint64(1)]):
                    head = uint64(all_heads[uint64(link)])
                    if number[head] == _UNNUMBERED:
                        number[head], local[uint64(size)] = size, head
                        size += 1
                    if number[head] >= 0:
                        heads[uint64(links)] = number[head]
                        links += 1
                scanned += 1
                starts[uint64(scanned)] = links
            cut = _best_cut(starts, heads, size, widest, scratch)
            if cut > widest:
                return -1
            low, high = done, done + size
            for k in range(size):
                number[uint64(local[k])] = _OUTSIDE
                if in_cut[k]:
                    high -= 1
                    nodes[high] = local[k]
                else:
                    nodes[low] = local[k]
                    low += 1
            if low - done > 2:
                pieces[count, 0], pieces[count, 1] = done, low
                count += 1
            done += size
    return count


@margem.compiled(inner=True)
def _best_cut(starts: Any, heads: Any, size: int, widest: int, scratch: Any) -> int:
    """Mark the cut with the fewest nodes for the size of its smaller side, and return its size."""
    in_cut, queue, nearest = scratch[_IN_CUT], scratch[_QUEUE], scratch[_NEAREST]
    seen, mate = scratch[_SEEN], scratch[_MATE]
    for node in range(size):
        in_cut[node], nearest[node] = node == size - 1, size
    if size <= 2:
        return 1
    region, origin = max(1, int(_REGION * size)), size - 1
    best_size, best_ratio = widest + 1, np.inf
    for _ in range(1 if size < 30 else 2 if size < 500 else 6):
        # The sources are the nodes nearest to the origin, and the sinks the farthest from it.
        for node in range(size):
            seen[node] = -1
        queue[0], seen[origin], count = origin, 0, 1
        for place in range(size):
            node = queue[place]
            nearest[node] = min(nearest[node], seen[node])
            mate[node] = _SOURCE if place < region else _FREE if place >= size - region else node
            for link in range(starts[uint64(node)], starts[uint64(node + 1)]):
                head = uint64(heads[uint64(link)])
                if seen[head] < 0:
                    seen[head], queue[uint64(count)] = seen[node] + 1, head
                    count += 1
        most = int(min(float(widest), best_ratio * size / 2))
        cut, side = _minimum_cut(starts, heads, size, region, most, scratch)
        ratio = cut / (1 + min(side, size - side - cut))
        if cut <= most and ratio < best_ratio:
            best_size, best_ratio = cut, ratio
            for node in range(size):
                in_cut[node] = seen[node] >= 0
            for place in range(side):
                in_cut[queue[place]] = False
        for node in range(size):  # The next origin is the farthest from those before it.
            origin = node if nearest[node] > nearest[origin] else origin
    return best_size


@margem.compiled(inner=True)
def _minimum_cut(
    starts: Any, heads: Any, size: int, sources: int, most: int, scratch: Any
) -> tuple[int, int]:
    """Find the most paths from the sources to the sinks that share no node, up to `most` + 1.

    Each node has an entrance and an exit, and `mate` matches every entrance with the exit that
    feeds it: the node's own while no path uses it. A sink's entrance starts free. A path is then an
    augmenting path of this matching, and each round grows a forest of them breadth first.

    Return the number of paths and of nodes on the sources' side, which `queue` lists. The cut is
    the other nodes whose entrance was reached: those for which `came_from` is not negative.
    """
    queue, came_from, mate = scratch[_QUEUE], scratch[_SEEN], scratch[_MATE]
    entrance, root = scratch[_ENTRANCE], scratch[_ROOT]
    for place in range(sources):
        entrance[queue[place]] = -1
    flow = 0
    while True:
        for node in range(size):
            came_from[node] = -1
        count, place, before = sources, 0, flow
        while place < count:
            tail = queue[uint64(place)]
            place += 1
            from_source, first, end = place <= sources, starts[tail], starts[tail + 1]
            for link in range(first, end + 1):
                if not from_source and came_from[uint64(root[tail])] == size:
                    break  # This tree has its path.
                head = heads[uint64(link)] if link < end else tail
                feeder = mate[uint64(head)]
                if came_from[uint64(head)] >= 0 or feeder == _SOURCE:
                    continue
                came_from[uint64(head)] = tail
                tree = head if from_source else root[tail]
                if feeder == _FREE:
                    while head >= 0:
                        mate[head], head = came_from[head], entrance[came_from[head]]
                    came_from[tree] = size
                    flow += 1
                elif mate[uint64(feeder)] != _SOURCE:
                    queue[uint64(count)], entrance[feeder], root[feeder] = feeder, head, tree
                    count += 1
        if flow == before or flow > most:
            return flow, count
