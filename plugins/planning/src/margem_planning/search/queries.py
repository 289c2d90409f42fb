"""Batches of shortest-path queries and their answers, as flat arrays for compiled code."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from margem import Floats, Ints

FORWARD, BACKWARD = 0, 1

int64: Any = np.int64
"""Widens an argument in compiled code, so that the callee is compiled for one type only."""

LINKS_PER_CALL = 2**16
"""A compiled search returns its paths once they have this many links."""


class Queries(NamedTuple):
    """The terminals of each query: the nodes where its path may start or end, each at a cost.

    Query q has the sources `starts[2q]` up to `starts[2q + 1]`, and from there the targets up to
    `starts[2q + 2]`.
    """

    starts: Ints
    nodes: Ints
    costs: Floats

    @staticmethod
    def of_pairs(sources: Ints, targets: Ints) -> Queries:
        """Make queries from one node to one node."""
        nodes = np.empty(2 * len(sources), np.int64)
        nodes[::2], nodes[1::2] = sources, targets
        return Queries(np.arange(len(nodes) + 1), nodes, np.zeros(len(nodes)))

    @property
    def size(self) -> int:
        return len(self.starts) // 2


class Answers(NamedTuple):
    """For each query: the least cost (inf if there is no path), and what the path is made of."""

    costs: Floats
    lengths: Ints
    """The number of links."""
    terminals: Ints
    """Queries x 2: the places in `Queries.nodes` of the source and the target that it joins."""
    work: Ints
    """The number of links that the search looked at."""

    @staticmethod
    def empty(size: int) -> Answers:
        counts = np.zeros((4, size), np.int64)
        return Answers(np.empty(size), counts[0], counts[1:3].reshape(size, 2), counts[3])


class Workspace(NamedTuple):
    """The memory of one thread's searches. A search resets only the labels that it set."""

    labels: Floats
    """Nodes x 2: the cost from the sources and to the targets. They are inf between searches."""
    parents: Any
    """Nodes x 2: the link that set each label, or -1 - k if terminal k did."""
    marks: Any
    """Flags for each node. They are 0 between searches."""
    prices: Floats
    """The price of each node that a search has reached."""
    lists: Any
    """Rows for a search's lists of nodes."""
    steps: Any
    """Rows for the links that a search is following, and the nodes at their two ends."""
    offers: Floats
    """The label that each of those links offers."""
    links: Any
    """The links of the paths that one call found, end to end."""

    @staticmethod
    def of_size(nodes: int, links: int) -> Workspace:
        """Make one for a graph. Most of its memory is never touched."""
        return Workspace(
            np.full((nodes, 2), np.inf),
            np.empty((nodes, 2), np.int32),
            np.zeros(nodes, np.uint8),
            np.empty(nodes),
            np.zeros((4, 2 * nodes + 1), np.int32),
            np.empty((4, links + nodes + 4), np.int32),
            np.empty(links),
            np.empty(2 * nodes + LINKS_PER_CALL, np.int32),
        )


def offsets(lengths: Sequence[int] | Ints) -> Ints:
    """Return where each of some runs starts when they are laid end to end, and where they end."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=starts[1:], dtype=np.int64)
    return starts


def spans(starts: Ints, lengths: Ints) -> Ints:
    """Return the ranges from each start with each length, end to end."""
    ends = offsets(lengths)
    return np.arange(ends[-1]) + np.repeat(starts - ends[:-1], lengths)
