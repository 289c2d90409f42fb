"""What the soft-margin learners minimise (Coelho 2015, eq. 4.33), and how they certify it.

    ½‖w‖² + C · Σᵢ cᵢ · max over y of (lossᵢ(y) - w · (f(yᵢ) - f(y)))

cᵢ is the example's weight. The weights satisfy the problem's constraints, and pinned ones are
left out of the norm.
"""

import numpy as np

from margem import Floats, Ints, Learner, Problem, Report, setting, working
from margem_svm.programs import master
from margem_svm.programs.cuts import ROUNDING, Box, Cuts, inner


class SoftMargin(Learner):
    """A learner of the structured SVM's objective."""

    needs = {"linear", "loss"}

    C: float | None = setting(
        None, "The cost of a unit of slack, against ½‖w‖². None suits the features.", above=0
    )

    def cost(self, problem: Problem) -> float:
        """Return C."""
        return self.C or problem.natural("slack_cost")

    def finish(self, problem: Problem, report: Report) -> None:
        report.details["C"] = self.cost(problem)

    def search(self, problem: Problem, weights: Floats, numbers: Ints) -> tuple[Cuts, float]:
        """Return the most violated output of some examples, and the cost of their slacks."""
        rivals = problem.rivals(weights, loss=True, numbers=numbers)
        found = Cuts.of_rivals(problem, rivals, self.cost(problem))
        return found, inner(found.budgets, np.maximum(found.shortfalls(weights), 0))


class Certified(SoftMargin):
    """A learner that also maximises the dual, and stops when the duality gap is small."""

    gives = {"certified"}

    max_passes: int = setting(1000, "Stop after this many passes.", low=1)
    tol: float = setting(0.01, "Stop at this duality gap, relative to the objective.", above=0)
    cache_megabytes: float = setting(
        500.0, "Merge each example's cached outputs into one when the cache passes this.", above=0
    )

    gap: float = working(1.0)
    """The latest relative gap, which sets how closely the cached program is worth solving."""

    duals: tuple[float, ...] = working(())
    """The value of the dual after each of the latest passes."""

    def stalls(self, problem: Problem, report: Report, dual: float, rows: int) -> bool:
        """Say whether pairwise steps now close little of the gap, and a program would do better."""
        self.duals = (*self.duals[-5:], dual)
        left = abs(dual) * self.gap / max(1 - self.gap, 1e-9)
        slow = len(self.duals) > 5 and dual - self.duals[0] < left / 2
        return slow and not report.converged and master.narrow(rows, problem.size)

    def lower_bound(self, problem: Problem) -> float:
        """Return the value of the dual."""
        raise NotImplementedError

    def finish(self, problem: Problem, report: Report) -> None:
        super().finish(problem, report)
        if report.gap is None and not problem.cut_short:
            _, risk = self.search(problem, self.weights, counted_examples(problem))
            self.certify(problem, report, risk, self.lower_bound(problem))

    def certify(self, problem: Problem, report: Report, risk: float, lower: float) -> float:
        """Report the gap of `weights`, given the cost of their slacks in a pass of the oracle."""
        report.objective = Box.of(problem.constraints).penalty(self.weights) + risk
        negligible = report.objective <= ROUNDING**2 * self.cost(problem)
        report.gap = 0.0 if negligible else max(1 - lower / report.objective, 0.0)
        report.converged = report.gap <= self.tol
        return report.gap


def projected(problem: Problem, weights: Floats) -> Floats:
    """Project weights onto the constraints, which those of an unfinished dual may break."""
    return problem.feasible(weights) if problem.constraints else weights


def counted_examples(problem: Problem) -> Ints:
    """Return the numbers of the examples whose weight is not zero."""
    return np.flatnonzero(problem.example_weights)
