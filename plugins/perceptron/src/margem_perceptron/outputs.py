"""The perceptron's pass over structured outputs (Coelho 2015, §4.1; Collins 2002).

For each example the oracle gives a rival y*, and the weights move by the difference
d = f(x, y) - f(x, y*):  w ← w + η·d. The cost of an update is that of d, never that of w.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from margem import Floats, Ints, Problem, Rivals, compiled, sparse
from margem_perceptron import scaling

TIE = 1e-10
"""A lead this small, relative to its terms, is rounding error."""


class State(NamedTuple):
    """The weights, with what their mean over time takes: it is `current - lag / clock`."""

    current: Floats
    lag: Floats
    """The sum of all updates, each times the clock at which it came."""
    clock: Floats
    """One number: the examples seen. It is an array so that a broken pass leaves it right."""


class Measure(NamedTuple):
    separated: bool
    margin: float | None = None


class Outputs:
    """Trains through the problem's oracle, so it serves every task."""

    def __init__(self, problem: Problem, rescale: bool, loss: bool) -> None:
        self.problem, self.loss = problem, loss
        self.order = np.flatnonzero(problem.example_weights)
        self.steps = _steps(problem, self.order) if rescale else None

    def sweep(self, state: State, rate: float, seed: int | None, average: bool) -> int:
        """Correct each mistake in turn, and count them."""
        problem, loss, (current, _, clock) = self.problem, self.loss, state
        order = self.order if seed is None else problem.random(seed).permutation(self.order)
        rates, mistakes, now = (rate * problem.example_weights).tolist(), 0, float(clock[0])
        try:
            for number in order.tolist():
                if rival := problem.rival(number, current, loss=loss):
                    mistakes += self.correct(state, *rival.difference, rates[number], now * average)
                now += 1.0
        finally:
            clock[0] = now
        return mistakes

    def break_ties(self, state: State, rate: float, average: bool) -> int:
        """Correct towards true outputs that win only by the oracle's way of breaking ties."""
        examples, differences, _ = nearest(self.problem, state.current, self.order)
        tied = np.flatnonzero(leads(differences, state.current) <= 0)
        return sum(
            self.correct(state, *differences.row(row), rate * share, state.clock[0] * average)
            for row, share in zip(tied, self.problem.example_weights[examples[tied]], strict=True)
            if _lead(state.current, *differences.row(row)) <= 0
        )

    def correct(self, state: State, index: Ints, value: Floats, rate: float, now: float) -> bool:
        """Move by a difference, within the constraints. An empty one is no mistake."""
        current, lag, _ = state
        if _lead(current, index, value) == 0 and not len(sparse.stack([(index, value)]).indices):
            return False
        if self.steps is not None:
            value = value * self.steps[index]
        if not (limits := self.problem.constraints):
            _move(current, lag, index, value, rate, now, None, None)
        elif not len(limits.floors):
            _move(current, lag, index, value, rate, now, limits.lower, limits.upper)
        else:
            moved = current + rate * sparse.to_dense((index, value), len(current))
            limits.project(moved, self.steps)
            lag += now * (moved - current)
            current[:] = moved
        return True

    def measure(self, weights: Floats) -> Measure:
        rivals = nearest(self.problem, weights, self.order)
        least = leads(rivals.differences, weights).min(initial=math.inf)
        known = "k-best" in self.problem.capabilities
        return Measure(bool(least > 0), geometric(least, norm(self.problem, weights), known))

    def estimate(self, weights: Floats) -> Measure:
        """A pass of the oracle is too dear for weights that were still making mistakes."""
        return Measure(False)

    def export(self, weights: Floats) -> dict[str, Any]:
        if self.problem.constraints:  # A mean of feasible weights is feasible, but for rounding.
            self.problem.constraints.project(weights)
        return {"weights": weights}


def nearest(problem: Problem, weights: Floats, numbers: Ints) -> Rivals:
    """Return the best wrong output of each example, or at least those that win or tie.

    Where the oracle has no runner-up, a slight nudge either way lets every tied output win once.
    """
    if "k-best" in problem.capabilities:
        return problem.rivals(weights, runner_up=True, numbers=numbers)
    nudge = 1e-6 * (np.abs(weights).max() or 1.0) * problem.random().standard_normal(len(weights))
    found = [
        problem.rivals(problem.feasible(weights + side), numbers=numbers)
        for side in (nudge, -nudge)
    ]
    examples, differences, losses = zip(*found, strict=True)
    return Rivals(np.concatenate(examples), sparse.concatenate(differences), np.concatenate(losses))


def leads(differences: sparse.Rows, weights: Floats) -> Floats:
    """Return w·d for each row: 0 for a tie, and infinity for an output with the true features."""
    starts, index, value = differences
    lengths = np.diff(starts)
    row, terms = np.arange(len(lengths)).repeat(lengths), weights[index] * value
    total, size = (np.bincount(row, part, len(lengths)) for part in (terms, np.abs(terms)))
    return np.where(lengths, np.where(np.abs(total) > TIE * size, total, 0.0), np.inf)


def norm(problem: Problem, weights: Floats) -> float:
    """Return the length of the weights that are not pinned."""
    limits = problem.constraints
    return float(np.linalg.norm(weights[~limits.pinned] if limits else weights))


def geometric(lead: float, length: float, known: bool = True) -> float | None:
    """Return a lead as a distance, where it is one."""
    return float(lead / length) if known and length and math.isfinite(lead) else None


def _steps(problem: Problem, order: Ints) -> Floats | None:
    """Return a step for each weight that undoes its column's units, if the sites need it."""
    features, able = problem.features, problem.capabilities
    if "sites" not in able or able & {"kernel", "positive-costs"}:
        return None
    if not isinstance(features.sites(problem.encoded[0]), np.ndarray):
        return None
    blocks = [features.sites(problem.encoded[i]) for i in scaling.sample(order, 128).tolist()]
    rows = np.concatenate(blocks)
    found = scaling.needed(scaling.moments(rows, np.ones(len(rows))), features.channels == 1)
    if found is None:
        return None
    steps = np.repeat(found.gain**2, features.channels)
    return np.pad(steps, (0, problem.size - len(steps)), constant_values=1.0)


@compiled
def _lead(weights: Floats, index: Ints, value: Floats) -> float:
    total = size = 0.0
    for k in range(len(index)):
        total += weights[index[k]] * value[k]
        size += abs(weights[index[k]] * value[k])
    return total if abs(total) > TIE * size else 0.0


@compiled
def _move(
    weights: Floats,
    lag: Floats,
    index: Ints,
    value: Floats,
    rate: float,
    now: float,
    lower: Floats | None,
    upper: Floats | None,
) -> None:
    for k in range(len(index)):
        weights[index[k]] += rate * value[k]
    if now:
        for k in range(len(index)):
            lag[index[k]] += now * rate * value[k]
    if lower is not None and upper is not None:
        for j in index:
            inside = min(max(weights[j], lower[j]), upper[j])
            lag[j] += now * (inside - weights[j])
            weights[j] = inside
