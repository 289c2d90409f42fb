"""The perceptron's pass over structured outputs (Coelho 2015, §4.1; Collins 2002).

For each example the oracle gives a rival y*, and the weights move by the difference
d = f(x, y) - f(x, y*):  w ← w + η·d. The cost of an update is that of d, never that of w.
"""

import math
from typing import Any

import numpy as np

import margem
from margem import Floats, Ints, Matrix, Problem, Rivals, compiled, sparse
from margem_perceptron.forms import scaling
from margem_perceptron.forms.form import Form, State

TIE = 1e-10
"""A lead w·d this small, relative to its terms, is rounding error."""
_SAMPLE, _FEW_SITES = 128, 16
_REACH = 10
"""Good weights often lie several times further from the origin than the first ones."""


class StructuredForm(Form):
    """Trains through the problem's oracle, so it serves every task.

    Unless `strict`, a true output that the oracle returns is right even if others tie with it.
    """

    def __init__(self, problem: Problem, shuffle: bool, loss: bool = False, strict: bool = True):
        self.problem, self.shuffle, self.loss, self.strict = problem, shuffle, loss, strict
        self.shrinking = False
        self.order = np.flatnonzero(problem.example_weights)
        self.steps: Floats | None = None
        self.rate = problem.natural("rate")

    def rescale(self, earlier: Matrix | None) -> Matrix | None:
        """Set steps that undo the sites' units. Return the sample that later batches add to."""
        problem, features, able = self.problem, self.problem.features, self.problem.capabilities
        self.steps = getattr(features, "step_scales", lambda: None)()
        if "sites" not in able or able & {"kernel", "positive-costs"}:
            return None
        blocks = [] if earlier is None else [earlier]
        if earlier is None or earlier.shape[0] < _SAMPLE:
            numbers = scaling.sample(self.order, _SAMPLE).tolist()
            blocks += [features.sites(problem.encoded[number]) for number in numbers]
        rows = margem.stack_rows(blocks)
        self.steps, rate = _steps(problem, rows)
        self.rate = rate or self.rate
        return rows

    def adapt(self) -> None:
        """Where constraints give the weights a length r, take steps in proportion to r/√(Σ‖d‖²).

        A constant step could be far too small to arrive, or too large ever to settle.
        """
        problem = self.problem
        if problem.constraints:
            start = problem.feasible(problem.natural("start"))
            if length := math.sqrt(np.sum(start**2 / (1 if self.steps is None else self.steps))):
                self.rate, self.shrinking = _REACH * length, True

    def initial(self, weights: Any) -> Floats:
        return self.problem.feasible(weights)

    def sweep(self, state: State, rate: float, average: bool, passes: int = 1) -> list[int]:
        problem, loss, (current, _, clock) = self.problem, self.loss, state
        rates, mistakes, now = (rate * problem.example_weights).tolist(), 0, float(clock[0])
        order = problem.random(int(now)).permutation(self.order) if self.shuffle else self.order
        # The thesis corrects only where w·d < 0, so its plain form leaves ties to the end.
        ties_later = self.strict and not (average or loss)
        try:
            for number in order.tolist():
                rival = problem.rival(number, current, loss=loss)
                if rival and _is_mistake(current, *rival.difference, ties_later):
                    self.correct(state, *rival.difference, rates[number], now * average)
                    mistakes += 1
                now += 1.0
        finally:
            clock[0] = now
        return [mistakes]

    def break_ties(self, state: State, rate: float, average: bool) -> int:
        if not self.strict:
            return 0
        examples, differences, _ = nearest(self.problem, state.current, self.order)
        rates, mistakes = rate * self.problem.example_weights[examples], 0
        for row in np.flatnonzero(leads(differences, state.current) <= 0).tolist():
            if _lead(state.current, *differences.row(row))[0] <= 0:
                self.correct(state, *differences.row(row), rates[row], state.clock[0] * average)
                mistakes += 1
        return mistakes

    def correct(self, state: State, index: Ints, value: Floats, rate: float, now: float) -> None:
        """Move by a difference, within the constraints."""
        current, lag, clock = state
        if self.shrinking:
            index, value = sparse.merged(index, value)
            clock[1] += value @ (value if self.steps is None else value * self.steps[index])
            rate /= math.sqrt(clock[1]) or 1.0
        if not ((limits := self.problem.constraints) and len(limits.floors)):
            _move(current, lag, index, value, self.steps, rate, now)
            if limits:
                _clip(current, lag, index, now, limits.lower, limits.upper)
        else:
            moved = current.copy()
            _move(moved, lag, index, value, self.steps, rate, 0.0)
            limits.project(moved, self.steps)
            lag += now * (moved - current)
            current[:] = moved

    def measure(self, weights: Floats) -> tuple[bool, float | None]:
        problem = self.problem
        if not self.strict:
            missed = problem.rivals(weights, numbers=self.order).differences
            return not len(missed.indices), None
        rivals = nearest(problem, weights, self.order)
        least = leads(rivals.differences, weights).min(initial=math.inf)
        free = weights[~problem.constraints.pinned] if problem.constraints else weights
        known = "k-best" in problem.capabilities and free.any() and math.isfinite(least)
        return bool(least > 0), float(least / np.linalg.norm(free)) if known else None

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
    return Rivals.of(
        problem.rivals(problem.feasible(weights + side), numbers=numbers)
        for side in (nudge, -nudge)
    )


def leads(differences: sparse.Rows, weights: Floats) -> Floats:
    """Return w·d for each row: 0 for a tie, and infinity for an output with the true features."""
    total, size = sparse.dots(*differences, weights)
    lengths = np.diff(differences.starts)
    return np.where(lengths, np.where(np.abs(total) > TIE * size, total, 0.0), np.inf)


def _is_mistake(weights: Floats, index: Ints, value: Floats, ties_later: bool) -> bool:
    """Say whether a rival is a mistake. One with the true output's features is none."""
    lead, size = _lead(weights, index, value)
    return bool(lead) or (not (ties_later and size) and len(sparse.merged(index, value)[0]) > 0)


def _steps(problem: Problem, rows: Matrix) -> tuple[Floats | None, float | None]:
    """Return a step for each weight that undoes its column's units, if the sites need it.

    With the steps comes the rate that suits them, unless it is the features' own.
    """
    features, dense = problem.features, isinstance(rows, np.ndarray)
    count, width = rows.shape
    if not rows.size:  # Of a sparse matrix, that is the entries stored.
        return None, None
    found = scaling.needed(rows, np.ones(count), centred=features.channels == 1)
    linked = dense and features.channels > 1 and problem.size > (width + 1) * features.channels
    if found is None and not linked:
        return None, None
    gain = np.ones(width) if found is None else 1 / found.unit
    if count < _FEW_SITES:  # A column may look small by chance.
        gain = np.minimum(gain, max(1.0, gain.min()))
    steps = np.repeat(gain**2, features.channels)
    # A link between dense sites steps as far as a whole row does, or it would lag far behind.
    link = max(1.0, np.square(rows * gain).sum() / count) if linked else 1.0
    steps = np.pad(steps, (0, problem.size - len(steps)), constant_values=link)
    return steps, 1 / (2 + problem.size / features.channels) if dense else None


@compiled(reorder=True, borrows=True)
def _lead(weights: Floats, index: Ints, value: Floats) -> tuple[float, float]:
    """Return w·d, and the size of its terms."""
    total = size = 0.0
    for k in range(len(index)):
        term = weights[np.uint64(index[k])] * value[k]
        total, size = total + term, size + abs(term)
    return total if abs(total) > TIE * size else 0.0, size


@compiled(borrows=True)
def _move(
    weights: Floats, lag: Floats, index: Ints, value: Floats, steps: Any, rate: float, now: float
) -> None:
    for k in range(len(index)):
        j = np.uint64(index[k])
        change = rate * value[k] if steps is None else rate * value[k] * steps[j]
        weights[j] += change
        if now:
            lag[j] += now * change


@compiled(borrows=True)
def _clip(
    weights: Floats, lag: Floats, index: Ints, now: float, lower: Floats, upper: Floats
) -> None:
    for j in index:
        inside = min(max(weights[j], lower[j]), upper[j])
        lag[j] += now * (inside - weights[j])
        weights[j] = inside
