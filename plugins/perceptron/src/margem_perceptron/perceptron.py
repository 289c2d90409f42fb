"""Rosenblatt's perceptron, plain or averaged (Freund and Schapire 1999), on any task.

On each mistake, w ← w + η·d: d is y·x for a labelled row (Coelho 2015, eq. 1.5), and the true
output's features less the rival's for a structure (eq. 4.8). Separable data is separated after
at most (R/γ)² updates.
"""

import math
from collections.abc import Set

from margem import Floats, Problem, Report, setting, working
from margem_perceptron.base import MOST_PASSES, Corrector
from margem_perceptron.form import Form, State
from margem_perceptron.outputs import Outputs


class Rosenblatt(Corrector):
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

    def joint(self) -> bool:
        return self.multiclass == "joint"

    def step_size(self, problem: Problem) -> float:
        return float(self.rate or self.form(problem).rate)

    def proceed(self, problem: Problem) -> None:
        super().proceed(problem)
        form, able = self.form(problem), problem.capabilities
        plain = "linear" in able and "random" not in able
        if self.rate is None and plain and isinstance(form, Outputs):
            form.adapt()
        self.fewest, self.idle = math.inf, 0

    def step(self, problem: Problem, report: Report) -> None:
        most = min(problem.stride, 5 + report.passes // 2)  # Those after a clean one are wasted.
        if self.max_passes is None:  # Go no further than the first pass that could stall.
            most = min(most, self.patience - self.idle, MOST_PASSES - report.passes)
        self.make_passes(problem, report, max(1, int(most)), may_stall=self.max_passes is None)

    def make_passes(self, problem: Problem, report: Report, most: int, may_stall: bool) -> None:
        form, state = self.form(problem), State(*self.state)
        rate, average = self.step_size(problem), bool(self.average)
        *earlier, last = form.sweep(state, rate, average, most)
        report.mistakes = last = last or form.break_ties(state, rate, average)
        report.updates = (report.updates or 0) + sum(earlier) + last
        report.separated, report.margin = False, None
        for mistakes in earlier:
            self._note(form, mistakes)
            report.passes += 1
            report.curve.append(
                {"passes": report.passes, "seconds": report.seconds, "mistakes": mistakes}
            )
        if not last:
            return self._settle(problem, report)
        self._note(form, last)
        if may_stall and self.idle >= self.patience:
            report.reason = "the mistakes stopped falling"
        elif may_stall and report.passes + 1 >= MOST_PASSES:
            report.reason = f"the mistakes went on for {MOST_PASSES} passes"

    def finish(self, problem: Problem, report: Report) -> None:
        form, weights = self.form(problem), self.result(problem)
        self.keep(form, weights)
        if not (report.converged or problem.cut_short or isinstance(form, Outputs)):
            report.separated, report.margin = form.measure(weights)
        self.explain(report)

    def result(self, problem: Problem) -> Floats:
        state = State(*self.state)
        weights = state.mean() if self.average else state.current.copy()
        return self.form(problem).raw(weights)

    def explain(self, report: Report) -> None:
        """Where training has ended with mistakes, say so in the reason."""
        if not (report.reason or report.converged) and report.passes == self.max_passes:
            report.reason = f"reached max_passes={self.max_passes}"
        if report.reason.startswith(("reached max_passes", "the mistakes")):
            outcome = "" if report.separated else "; the data was not separated"
            report.reason = report.reason.partition(";")[0] + outcome

    def _settle(self, problem: Problem, report: Report) -> None:
        """After a clean pass, bring the mean to separate the data too.

        More passes would change nothing but the clock, which draws the mean to the current
        weights; so double the clock in their place. One pass, as of `partial_fit`, proves too
        little for that.
        """
        form, state = self.form(problem), State(*self.state)
        for _ in range(32):
            report.separated, report.margin = form.measure(self.result(problem))
            if report.separated or not (report.passes and self.average):
                break
            state.clock[0] *= 2
        report.converged = bool(report.separated)
        if not report.converged and report.passes:
            report.reason = "the mistakes stopped, but ties within rounding error remain"

    def _note(self, form: Form, mistakes: int) -> None:
        """Wait for a new low of mistakes: briefly on noisy data, long on nearly separated data."""
        self.idle += 1
        if mistakes < form.progress * self.fewest:
            count = len(form.order)
            nearly = min(0.1 * (count / mistakes) ** 2, form.spare / count)
            patience = max(5, form.persistence / mistakes, nearly)
            self.fewest, self.idle, self.patience = mistakes, 0, int(patience)


class Perceptron(Rosenblatt):
    """Correct the weights on each mistake, until a pass makes none."""

    loss_augmented: bool = setting(False, "Also correct where a rival loses by less than its loss.")

    def needed(self) -> Set[str]:
        return self.needs | ({"loss"} if self.loss_augmented else set())

    def given(self) -> Set[str]:
        return self.gives - ({"dual"} if self.loss_augmented else set())

    def through_oracle(self, problem: Problem) -> Outputs:
        return Outputs(problem, self.shuffle, self.loss_augmented)
