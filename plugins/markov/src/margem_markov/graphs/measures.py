"""Statistics of a graph. Clustering ignores direction and self-loops."""

import numpy as np

import margem
from margem import Floats, Ints
from margem_markov.graphs.graph import Graph, distinct
from margem_markov.graphs.pairs import Pairs


def degree_per_edge(pairs: Pairs) -> float:
    return (1 if pairs.directed else 2) / max(1, len(pairs.nodes))


def degree(graph: Graph) -> float:
    """The mean degree; in a directed graph, the mean out-degree."""
    return len(graph) * degree_per_edge(graph.pairs)


def clustering(graph: Graph) -> float:
    """The global clustering coefficient: the share of connected triples that are closed."""
    _, closed, connected = triples(*graph.ends())
    return float(closed.sum() / max(1, connected.sum()))


def local_clustering(graph: Graph) -> float:
    """The mean over all nodes of the share of their neighbours' pairs that are joined."""
    _, closed, connected = triples(*graph.ends())
    return float(np.sum(closed / np.maximum(1, connected)) / len(graph.nodes))


def triples(sources: Ints, targets: Ints) -> tuple[Ints, Ints, Floats]:
    """Return the nodes that have an edge, with the closed triples and all triples on each."""
    ends = np.stack([sources, targets])
    used, inverse = np.unique(ends[:, ends[0] != ends[1]], return_inverse=True)
    ends = inverse.reshape(2, -1)
    # Edges point to the node of higher degree, which bounds the work by edges ** 1.5.
    by_degree = np.argsort(np.bincount(ends.ravel()), kind="stable")
    ends = np.argsort(by_degree)[ends]
    lower, higher = np.divmod(distinct(ends.min(0) * len(used) + ends.max(0)), max(1, len(used)))
    degrees = np.bincount(np.append(lower, higher), minlength=len(used))
    starts = np.searchsorted(lower, np.arange(len(used) + 1))
    return used[by_degree], _triangles(starts, higher), degrees * (degrees - 1) / 2


@margem.compiled
def _triangles(starts: Ints, neighbours: Ints) -> Ints:
    counts, marks = np.zeros(len(starts) - 1, np.int64), np.zeros(len(starts) - 1, np.int64)
    for first in range(len(counts)):
        for second in neighbours[starts[first] : starts[first + 1]]:
            marks[second] = first + 1
        for second in neighbours[starts[first] : starts[first + 1]]:
            for third in neighbours[starts[second] : starts[second + 1]]:
                if marks[third] == first + 1:
                    counts[first] += 1
                    counts[second] += 1
                    counts[third] += 1
    return counts
