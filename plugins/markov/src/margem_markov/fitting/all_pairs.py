"""Sum the rates of first meeting over all pairs present, without visiting the pairs.

The rate of (i, j) is `between[g(i), g(j)] · out[i] · into[j]`. Its sum is a quadratic form in the
total activity of each group, which changes only when a node comes or goes.
"""

import numpy as np

from margem import Floats
from margem_markov.fitting.trials import Trials
from margem_markov.graphs.pairs import Groups, Pairs


class AllPairs:
    """The sum under one set of factors. `activity` has one row, or one as source and as target."""

    def __init__(
        self, trials: Trials, pairs: Pairs, groups: Groups, between: Floats, activity: Floats
    ) -> None:
        self.stays, self.shape = trials.stays, activity.shape
        self.epochs, self.first, self.last = trials.epochs
        self.segments, self.count = len(trials.slots), len(groups)
        self.group = groups.of_node[self.stays.nodes]
        self.weights = (activity * pairs.sides())[:, self.stays.nodes]
        # The sum over all (i, j) holds each unordered pair twice, and each self-loop once.
        share = 1.0 if pairs.ordered else 0.5
        self.between = share * between
        own = between.diagonal()[self.group] * self.weights.prod(axis=0)
        self.loops = (pairs.self_loops - share) * own
        self.senders, self.receivers = map(self._totals, self.weights)
        self.partners = self.receivers @ self.between.T, self.senders @ self.between
        """For each epoch and group, the rate of one unit of activity as source and as target."""

    def opened(self) -> Floats:
        """Return the change in the total rate at the start of each segment."""
        opened = np.bincount(self.stays.arrivals, self.loops, self.segments + 1)
        opened -= np.bincount(self.stays.departures, self.loops, self.segments + 1)
        totals = (self.senders * self.partners[0]).sum(axis=1)
        opened[self.epochs] += np.diff(totals, prepend=0, append=0)
        return opened

    def sums(self, clock: Floats) -> tuple[Floats, Floats]:
        """Return the rate summed over time for each pair of groups, and for each activity."""
        stays, spans = self.stays, np.diff(clock[self.epochs])[:, None]
        loops = self.loops * (clock[stays.departures] - clock[stays.arrivals])
        by_cell = self.between * ((self.senders * spans).T @ self.receivers)
        by_cell += np.diag(np.bincount(self.group, loops, self.count))
        by_node = np.zeros(self.shape)
        for row, weights, partners in zip((0, -1), self.weights, self.partners, strict=True):
            summed = np.vstack([np.zeros(self.count), np.cumsum(partners * spans, axis=0)])
            totals = weights * (summed[self.last, self.group] - summed[self.first, self.group])
            by_node[row] += np.bincount(stays.nodes, totals + loops, self.shape[1])
        return by_cell, by_node

    def _totals(self, weights: Floats) -> Floats:
        """Sum by group the weights of the stays that cover each epoch."""
        size = len(self.epochs) * self.count
        changes = np.bincount(self.first * self.count + self.group, weights, size)
        changes -= np.bincount(self.last * self.count + self.group, weights, size)
        return np.cumsum(changes.reshape(-1, self.count), axis=0)[:-1]
