"""Rosenblatt's perceptron, plain or averaged (Freund and Schapire 1999), on any task.

On each mistake, w ← w + η·d: d is y·x for a labelled row (Coelho 2015, eq. 1.5), and the true
output's features less the rival's for a structure (eq. 4.8). Separable data is separated after
at most (R/γ)² updates.
"""

import math
from collections.abc import Set

from margem import Floats, Problem, Report, setting, working
from margem_perceptron.forms.dual import DualForm
from margem_perceptron.forms.form import Form, State
from margem_perceptron.forms.rows import RowForm
from margem_perceptron.forms.structured import StructuredForm
from margem_perceptron.online.base import MOST_PASSES, OnlineLearner


class Rosenblatt(OnlineLearner):
    """The rule itself, which the margin learners also build on."""

    rate: float | None = setting(
        None,
        "The size of a correction. None takes the features' own, usually 1, or, where "
        "constraints fix the scale of the weights, a step that starts at that scale and shrinks.",
        above=0,
    )
    multiclass: str = setting(
        "ovr",
        "With many classes, train each against the rest, or all jointly as one structured problem.",
        choices=("ovr", "joint"),
    )

    fewest: float = working(math.inf)
    """The lowest count of mistakes in a pass."""
    idle: int = working(0)
    """The passes since that low."""
    patience: int = working(5)
    stalled: str = working("")
    """Why training ended although mistakes remained, if it did."""

    def joint(self) -> bool:
        return self.multiclass == "joint"

    def step_size(self, problem: Problem) -> float:
        return float(self.rate or problem.workspace["form"].rate)

    def proceed(self, problem: Problem) -> None:
        super().proceed(problem)
        form, able = problem.workspace["form"], problem.capabilities
        plain = "linear" in able and "random" not in able
        if self.rate is None and plain and isinstance(form, StructuredForm):
            form.adapt()
        self.fewest, self.idle, self.stalled = math.inf, 0, ""

    def step(self, problem: Problem, report: Report) -> None:
        most = min(problem.stride, 5 + report.passes // 2)  # Those after a clean one are wasted.
        if self.max_passes is None:  # Go no further than the first pass that could stall.
            most = min(most, self.patience - self.idle, MOST_PASSES - report.passes)
        self.make_passes(problem, report, max(1, int(most)), may_stall=self.max_passes is None)

    def make_passes(self, problem: Problem, report: Report, most: int, may_stall: bool) -> None:
        form, state = problem.workspace["form"], State(*self.state)
        rate, average = self.step_size(problem), bool(self.average)
        *earlier, last = form.sweep(state, rate, average, most)
        report.mistakes = last = last or form.break_ties(state, rate, average)
        report.updates = (report.updates or 0) + sum(earlier) + last
        report.separated, report.margin = False, None
        for mistakes in earlier:
            self._count(form, mistakes)
            report.passes += 1
            report.curve.append(
                {"passes": report.passes, "seconds": report.seconds, "mistakes": mistakes}
            )
        if not last:
            return self._settle(problem, report)
        self._count(form, last)
        if may_stall and (self.idle >= self.patience or report.passes + 1 >= MOST_PASSES):
            how = "stopped falling" if self.idle >= self.patience else "went on to the last pass"
            report.reason = self.stalled = f"the mistakes {how}"
            report.completed = True

    def finish(self, problem: Problem, report: Report) -> None:
        form, weights = problem.workspace["form"], self.result(problem)
        self.store(form, weights)
        if not (report.converged or problem.cut_short or isinstance(form, StructuredForm)):
            report.separated, report.margin = form.measure(weights)
        if self.stalled:
            report.reason = self.stalled + (
                "" if report.separated else "; the data was not separated"
            )

    def result(self, problem: Problem) -> Floats:
        state = State(*self.state)
        weights = state.mean() if self.average else state.current.copy()
        return problem.workspace["form"].raw(weights)

    def _settle(self, problem: Problem, report: Report) -> None:
        """After a clean pass, bring the mean to separate the data too.

        More passes would change nothing but the clock, which draws the mean to the current
        weights; so double the clock in their place. One pass, as of `partial_fit`, proves too
        little for that.
        """
        form, state = problem.workspace["form"], State(*self.state)
        for _ in range(32):
            report.separated, report.margin = form.measure(self.result(problem))
            if report.separated or not (report.passes and self.average):
                break
            state.clock[0] *= 2
        report.converged = bool(report.separated)
        if not report.converged and report.passes:
            report.reason = "the mistakes stopped, but ties within rounding error remain"

    def _count(self, form: Form, mistakes: int) -> None:
        """Wait for a new low of mistakes: briefly on noisy data, long on nearly separated data."""
        count, on_rows = len(form.order), isinstance(form, RowForm)
        # A visit in the dual costs a row of the Gram matrix. Slow gains on much data fit its noise.
        costly = isinstance(form, DualForm) and count > 2000
        large = costly or (isinstance(form, RowForm) and form.rows.size > 200_000)
        self.idle += 1
        if mistakes < (0.5 if large else 0.9) * self.fewest:
            nearly = 0 if costly else min(0.1 * (count / mistakes) ** 2, 200_000 / count)
            patience = max(5, (500 if on_rows else 2000) / mistakes, nearly)
            self.fewest, self.idle, self.patience = mistakes, 0, int(patience)


class Perceptron(Rosenblatt):
    """Correct the weights on each mistake, until a pass makes none."""

    loss_augmented: bool = setting(False, "Also correct where a rival loses by less than its loss.")

    def needed(self) -> Set[str]:
        return self.needs | ({"loss"} if self.loss_augmented else set())

    def given(self) -> Set[str]:
        return self.gives - ({"dual"} if self.loss_augmented else set())

    def through_oracle(self, problem: Problem) -> StructuredForm:
        return StructuredForm(problem, self.shuffle, self.loss_augmented)
