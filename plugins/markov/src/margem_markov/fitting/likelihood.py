"""The log-likelihood of a hazard's trials, and its derivatives.

A trial with rate r adds -r if the pair stays as it is, and log(1 - exp(-r)) if it changes. So

    log-likelihood = Σ over changes of log(exp(r) - 1)  -  Σ over all trials of r.

The rate is a product of factors, so the second sum needs no visit to each trial: a run's is its
pair's factors times a difference of the summed factors of time, and `AllPairs` sums those of the
pairs yet to meet. The parameters are the factors' logarithms, and the log-odds of a lull.
"""

import itertools

import numpy as np
from scipy.special import expit

from margem import Floats, Ints, compiled
from margem_markov.fitting.all_pairs import AllPairs
from margem_markov.fitting.trials import NO_AGE, STATES, TAKEN_BACK, Runs, Trials
from margem_markov.graphs.pairs import Groups, Pairs

_MOST_GROUP_FACTORS = 1000
_MET, _AGE = np.divmod(np.arange(STATES), NO_AGE + 1)


class Likelihood:
    """The likelihood of one hazard, as a function of a flat vector of parameters."""

    def __init__(self, trials: Trials, pairs: Pairs, groups: Groups, slots: int) -> None:
        self.trials, self.pairs, self.groups = trials, pairs, groups
        self.levels = _group_levels(pairs, groups)
        """The position among the groups' parameters of each group with each."""
        self.roles = 2 if pairs.directed and not pairs.bipartite else 1
        """Whether a node has one activity, or one as a source and another as a target."""
        sizes = {
            "rate": 1,
            "groups": int(self.levels.max()) + 1,
            "activity": self.roles * len(pairs.nodes),
            "period": slots,
            "memory": 1,
            "lull": 1,
            "age": int(_AGE[trials.runs.states[trials.runs.states < STATES]].max(initial=0)) + 1,
        }
        bounds = itertools.pairwise(itertools.accumulate(sizes.values(), initial=0))
        self.places = dict(zip(sizes, itertools.starmap(slice, bounds), strict=True))
        """Where each effect lies in the vector."""
        self.size = sum(sizes.values())

        # Each table gives the positions of the parameters that add up to a log-factor. One more
        # position, `size`, holds 0 for a factor that does not apply.
        at = {name: place.start for name, place in self.places.items()}
        of_role = at["activity"] + np.array([0, self.roles - 1]) * len(pairs.nodes)
        sources, targets = pairs.ends(trials.codes)
        levels = self.levels[groups.of_node[sources], groups.of_node[targets]]
        of_pair = at["groups"] + levels, of_role[0] + sources, of_role[1] + targets
        self._of_pair = np.stack(of_pair, axis=1).astype(np.int32)
        ages = np.where(sizes["age"] > _AGE, at["age"] + _AGE, self.size)
        of_state = np.full(STATES, at["rate"]), np.where(_MET, at["memory"], self.size), ages
        self._of_state = np.stack(of_state, axis=1).astype(np.int32)
        self._of_segment = (at["period"] + trials.slots[:, None]).astype(np.int32)
        self._lengths = trials.lengths

    def value(
        self, parameters: Floats, counted: np.ndarray, lulls: bool = False
    ) -> tuple[float, Floats]:
        """Return the log-likelihood of the segments marked in `counted`, and its gradient."""
        trials, factors = self.trials, np.exp(np.append(parameters, 0))
        tables = self._of_pair, self._of_state, self._of_segment
        by_pair, by_state, by_time = (_products(factors, table) for table in tables)
        by_state = np.append(by_state, -by_state[NO_AGE])
        opened = np.zeros(len(by_time) + 1)
        _open_runs(*trials.runs, by_pair, by_state, opened)
        if trials.of_birth:
            between = by_state[NO_AGE] * factors[self.places["groups"]][self.levels]
            activity = factors[self.places["activity"]].reshape(self.roles, -1)
            everyone = AllPairs(trials, self.pairs, self.groups, between, activity)
            opened += everyone.opened()
        totals = np.cumsum(opened)[:-1] * by_time
        steps, gradient = self._lengths * counted, np.zeros(self.size + 1)
        value = -(steps @ totals)
        if lulls:
            at = self.places["lull"].start
            gain, gradient[at], steps = _lulls(trials, parameters[at], totals, steps)
            value += gain

        # The derivative by a log-factor is the sum over its trials of slope less rate.
        clock = np.append(0, np.cumsum(by_time * steps))
        sums = to_pair, to_state, _ = np.zeros(len(by_pair)), np.zeros(STATES + 1), -steps * totals
        _subtract_runs(*trials.runs, by_pair, by_state, clock, to_pair, to_state)
        if trials.of_birth:
            by_cell, by_node = everyone.sums(clock)
            to_state[NO_AGE] += to_state[TAKEN_BACK] - by_cell.sum()
            np.subtract.at(gradient[self.places["groups"]], self.levels, by_cell)
            gradient[self.places["activity"]] -= by_node.ravel()
        value += _add_changes(*trials.changes[:3], by_pair, by_state, by_time * counted, *sums)
        for derivatives, table in zip(sums, tables, strict=True):
            _scatter(derivatives, table, gradient)
        return float(value), gradient[:-1]

    def count(self, counted: np.ndarray) -> float:
        """Return the number of trials in the segments marked in `counted`."""
        changes = np.count_nonzero(counted[self.trials.changes.starts])
        # With every factor 1, each trial takes 1 from the value and each change adds log(e - 1).
        return round(changes * np.log(np.e - 1) - self.value(np.zeros(self.size), counted)[0])

    def information(self, parameters: Floats, counted: np.ndarray) -> tuple[Ints, Floats]:
        """Return the parameters of each counted change, a row for each, and its weight.

        With X the matrix that has ones at those places, Xᵀ·diag(weights)·X is an unbiased
        estimate of the Fisher information: a trial's information, over its chance of a change.
        """
        changes: Runs = self.trials.changes.take(counted[self.trials.changes.starts])
        tables = self._of_pair, self._of_state, self._of_segment
        places = np.hstack([table[rows] for table, rows in zip(tables, changes[:3], strict=True)])
        rates = np.clip(_products(np.exp(np.append(parameters, 0)), places), 1e-100, 100)
        return places, (rates / (2 * np.sinh(rates / 2))) ** 2


def _lulls(
    trials: Trials, log_odds: float, totals: Floats, steps: Floats
) -> tuple[float, float, Floats]:
    """Allow that after an empty step, with some chance, no birth is tried (zero inflation).

    Return the gain in log-likelihood, its derivative by the chance's log-odds, and the expected
    number of each segment's steps in which births were tried.
    """
    silent = trials.lulls & trials.empty
    log_tried = -np.logaddexp(0, log_odds + totals[silent])
    count, tried = steps[trials.lulls].sum(), steps.copy()
    tried[silent] *= np.exp(log_tried)
    gain = -count * np.logaddexp(0, log_odds) - steps[silent] @ log_tried
    return gain, (steps - tried).sum() - count * expit(log_odds), tried


def _group_levels(pairs: Pairs, groups: Groups) -> Ints:
    """Number the pairs of groups. Of too many, only each group with itself has its own factor."""
    possible = groups.possible_edges(pairs) > 0
    if np.count_nonzero(possible) > _MOST_GROUP_FACTORS:
        return np.diag(np.arange(1, len(groups) + 1))
    levels = (np.cumsum(possible).reshape(possible.shape) - 1) * possible
    return levels if pairs.ordered else np.maximum(levels, levels.T)


@compiled
def _products(factors: Floats, places: np.ndarray) -> Floats:
    products = np.ones(len(places))
    for row in range(len(places)):
        for column in range(places.shape[1]):
            products[row] *= factors[places[row, column]]
    return products


@compiled(borrows=True)
def _scatter(values: Floats, places: np.ndarray, sums: Floats) -> None:
    for row in range(len(places)):
        for column in range(places.shape[1]):
            sums[places[row, column]] += values[row]


@compiled(borrows=True)
def _open_runs(
    pairs: Ints,
    states: Ints,
    starts: Ints,
    stops: Ints,
    by_pair: Floats,
    by_state: Floats,
    opened: Floats,
) -> None:
    """Mark each run's ends, so that the running sum of `opened` is the rate of those under way."""
    for k in range(len(pairs)):
        rate = by_pair[pairs[k]] * by_state[states[k]]
        opened[starts[k]] += rate
        opened[stops[k]] -= rate


@compiled(borrows=True)
def _subtract_runs(
    pairs: Ints,
    states: Ints,
    starts: Ints,
    stops: Ints,
    by_pair: Floats,
    by_state: Floats,
    clock: Floats,
    to_pair: Floats,
    to_state: Floats,
) -> None:
    """Subtract each run's total rate from the sums of its pair and its state."""
    for k in range(len(pairs)):
        total = by_pair[pairs[k]] * by_state[states[k]] * (clock[stops[k]] - clock[starts[k]])
        to_pair[pairs[k]] -= total
        to_state[states[k]] -= total


@compiled(borrows=True)
def _add_changes(
    pairs: Ints,
    states: Ints,
    segments: Ints,
    by_pair: Floats,
    by_state: Floats,
    by_time: Floats,
    to_pair: Floats,
    to_state: Floats,
    to_time: Floats,
) -> float:
    """Sum log(exp(r) - 1) over the changes with a rate, and add its slope by log r to the sums."""
    value = 0.0
    for k in range(len(pairs)):
        rate = by_pair[pairs[k]] * by_state[states[k]] * by_time[segments[k]]
        if rate > 0:
            chance = -np.expm1(-rate)
            value += rate + np.log(chance)
            to_pair[pairs[k]] += rate / chance
            to_state[states[k]] += rate / chance
            to_time[segments[k]] += rate / chance
    return value
