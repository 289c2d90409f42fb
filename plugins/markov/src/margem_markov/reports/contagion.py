"""How far the simplest contagion spreads: every contact passes it on, and nobody recovers.

It moves one edge a step, along the direction of directed edges. Each source is one bit of a
word, so one pass over the contacts follows 64 sources.
"""

import numpy as np

from margem import Floats, Ints, compiled
from margem_markov.graphs.history import History

MOST_SOURCES = 256
_STARTS = 8


def reach(history: History, horizon: int) -> Floats:
    """Return the mean share of the nodes that are reached after 0 to `horizon` steps.

    The mean is over the source, which is every node or a fixed sample of `MOST_SOURCES`, and
    over eight evenly spaced times of starting.
    """
    nodes, order = len(history.pairs.nodes), np.argsort(history.steps, kind="stable")
    steps, (sources, targets) = history.steps[order], history.pairs.ends(history.codes[order])
    if not history.pairs.directed:
        both = np.stack([sources, targets], axis=1)
        steps, sources, targets = steps.repeat(2), both.ravel(), both[:, ::-1].ravel()
    seeds = np.random.default_rng(0).choice(nodes, min(nodes, MOST_SOURCES), replace=False)
    starts = np.unique(np.linspace(0, len(history) - horizon, _STARTS).astype(np.int64))
    newly = np.zeros(horizon + 1)
    for start in starts:
        span = slice(*steps.searchsorted([start, start + horizon]))
        for first in range(0, len(seeds), 64):
            batch, reached = seeds[first : first + 64], np.zeros(nodes, np.uint64)
            reached[batch] = np.uint64(1) << np.arange(len(batch), dtype=np.uint64)
            passed = np.empty(span.stop - span.start, np.uint64)
            _spread(steps[span], sources[span], targets[span], reached, passed)
            newly += np.bincount(steps[span] - start + 1, np.bitwise_count(passed), len(newly))
    return (1 + np.cumsum(newly) / (len(seeds) * len(starts))) / nodes


@compiled(borrows=True)
def _spread(
    steps: Ints, sources: Ints, targets: Ints, reached: np.ndarray, passed: np.ndarray
) -> None:
    """Run through the contacts in order of time, and note the bits that each is first to pass."""
    first = 0
    for last in range(len(steps)):
        passed[last] = reached[sources[last]]
        if last + 1 == len(steps) or steps[last + 1] != steps[last]:
            for k in range(first, last + 1):
                passed[k] &= ~reached[targets[k]]
                reached[targets[k]] |= passed[k]
            first = last + 1
