"""Maximum Margin Planning: subgradient steps on `objective` (Coelho 2015, eqs. 4.33 to 4.35).

    g = w - C · Σᵢ cᵢ · (f(yᵢ) - f(yᵢ*)),    w ← the allowed weights nearest to w - step · g

y* is the loss-augmented best output, and the sum is estimated from a batch. Each weight has its
own step, 1 / (t / 2 + √Σg² / reach): AdaGrad's at first, and in the end that of a strongly convex
function. The reach is how far the weights have come, so no step size need be guessed.
The result is the mean of the iterates, the later ones counting more.
"""

import math

import numpy as np

from margem import Floats, Ints, Problem, Report, compiled, setting, working
from margem_svm.programs.cuts import Box
from margem_svm.structured.objective import SoftMargin, counted_examples

_FEWEST_STEPS, _MOST_STEPS = 4, 32
_WEIGHTS_AN_EXAMPLE = 10_000
"""A step moves every weight. Moving this many takes about as long as one call of the oracle."""


class Subgradient(SoftMargin):
    """The structured SVM by subgradient steps. It keeps no cache of rivals."""

    max_passes: int = setting(50, "Stop after this many passes.", low=1)
    rate: float = setting(1.0, "A factor on the step sizes.", above=0)
    average: bool = setting(True, "Return the mean of the iterates, not the last.")
    batch_size: int | None = setting(
        None, "Examples for each step. None makes 4 to 32 steps a pass.", low=1, kind=int
    )

    origin: Floats = working()
    iterate: Floats = working()
    squares: Floats = working()
    least_reach: float = working(0.0)
    distance: float = working(0.0)
    count: int = working(0)

    def start(self, problem: Problem) -> None:
        super().start(problem)
        self.origin, self.iterate = self.weights.copy(), self.weights.copy()
        self.squares = np.zeros(problem.size)

    def step(self, problem: Problem, report: Report) -> None:
        numbers = problem.random(report.passes).permutation(counted_examples(problem))
        affordable = _WEIGHTS_AN_EXAMPLE * len(numbers) // max(problem.size, 1)
        count = min(max(affordable, _FEWEST_STEPS), _MOST_STEPS)
        size = self.batch_size or math.ceil(len(numbers) / count)
        batches = np.array_split(numbers, math.ceil(len(numbers) / size))
        self.least_reach = self.least_reach or self._first_reach(problem, numbers[:256])
        report.objective, steps, mistakes = None, np.empty(problem.size), 0
        for batch in batches:
            pull, _, found = problem.summed_rivals(self.iterate, loss=True, numbers=batch)
            self._descend(problem, pull, self.cost(problem) * len(numbers) / len(batch), steps)
            mistakes += found
        report.mistakes, report.updates = mistakes, self.count

    def finish(self, problem: Problem, report: Report) -> None:
        super().finish(problem, report)
        if not problem.cut_short:
            _, risk = self.search(problem, self.weights, counted_examples(problem))
            report.objective = Box.of(problem.constraints).penalty(self.weights) + risk

    def _descend(self, problem: Problem, pull: Floats, factor: float, steps: Floats) -> None:
        self.count += 1
        iterate, reach = np.empty(problem.size), self.rate * max(self.least_reach, self.distance)
        _move(self.iterate, pull, factor, self.squares, self.count, reach, steps, iterate)
        if problem.constraints:
            problem.constraints.project(iterate, steps)
        self.iterate, share = iterate, 4 / (self.count + 3) if self.average else 1.0
        self.distance = _blend(self.weights, iterate, share, self.origin)

    def _first_reach(self, problem: Problem, numbers: Ints) -> float:
        """Return the change of every weight that would just mend a typical violation."""
        found, risk = self.search(problem, self.iterate, numbers)
        spread = (abs(found.rows).T @ found.budgets).sum()
        return float(risk / spread if risk and spread else abs(self.iterate).mean() / 100 or 1.0)


@compiled
def _move(
    weights: Floats,
    pull: Floats,
    factor: float,
    squares: Floats,
    count: int,
    reach: float,
    steps: Floats,
    moved: Floats,
) -> None:
    for j in range(len(weights)):
        slope = weights[j] - factor * pull[j]
        squares[j] += slope * slope
        steps[j] = 1.0 / ((count + 1) / 2 + math.sqrt(squares[j]) / reach)
        moved[j] = weights[j] - steps[j] * slope


@compiled
def _blend(mean: Floats, iterate: Floats, share: float, origin: Floats) -> float:
    """Move the mean towards an iterate, and return the typical distance of the weights moved."""
    total, moved = 0.0, 0
    for j in range(len(mean)):
        mean[j] += share * (iterate[j] - mean[j])
        total += (mean[j] - origin[j]) ** 2
        moved += mean[j] != origin[j]
    return math.sqrt(total / max(moved, 1))
