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
        "The size of a correction. None takes the features' own, usually 1, and lets it shrink "
        "from pass to pass where constraints fix the scale of the weights.",
        above=0,
    )
    multiclass: str = setting(
        "ovr",
        "With many classes, train each against the rest, or all jointly as one structured problem.",
        choices=("ovr", "joint"),
    )

    record: tuple[float, int] = working((math.inf, 0))
    """The fewest mistakes of a pass, and the passes since."""

    def joint(self) -> bool:
        return self.multiclass == "joint"

    def step_size(self, problem: Problem) -> float:
        return float(self.rate or problem.features.natural_rate(problem))

    def proceed(self, problem: Problem) -> None:
        super().proceed(problem)
        self.record = math.inf, 0

    def step(self, problem: Problem, report: Report) -> None:
        self.make_pass(problem, report, may_stall=self.max_passes is None)

    def make_pass(self, problem: Problem, report: Report, may_stall: bool) -> None:
        form, state = self.held(problem)["form"], State(*self.state)
        rate, average = self.step_size(problem), bool(self.average)
        if self.rate is None and isinstance(form, Outputs) and problem.constraints:
            rate /= math.sqrt(1 + state.clock[0] / len(form.order))
        mistakes = form.sweep(state, rate, self.shuffle, average)
        mistakes = mistakes or form.break_ties(state, rate, average)
        report.mistakes, report.updates = mistakes, (report.updates or 0) + mistakes
        report.separated, report.margin = False, None
        if not mistakes:
            self._settle(form, state, report)
        elif may_stall and self._stalled(form, mistakes, report.passes + 1):
            report.reason = "the mistakes stopped falling"

    def finish(self, problem: Problem, report: Report) -> None:
        form, weights = self.held(problem)["form"], self.result()
        if not (report.converged or problem.hurried or isinstance(form, Outputs)):
            report.separated, report.margin = form.measure(weights)
        self.keep(form, weights)
        self.explain(report)

    def result(self) -> Floats:
        state = State(*self.state)
        return state.mean() if self.average else state.current.copy()

    def explain(self, report: Report) -> None:
        """Where training has ended with mistakes, say so in the reason."""
        if not (report.reason or report.converged) and report.passes == self.max_passes:
            report.reason = f"reached max_passes={self.max_passes}"
        if report.reason.startswith(("reached max_passes", "the mistakes")):
            outcome = "" if report.separated else "; the data was not separated"
            report.reason = report.reason.partition(";")[0] + outcome

    def _settle(self, form: Form, state: State, report: Report) -> None:
        """After a clean pass, bring the mean to separate the data too.

        More passes would change nothing but the clock, which draws the mean to the current
        weights; so double the clock in their place. One pass, as of `partial_fit`, proves too
        little for that.
        """
        for _ in range(32):
            report.separated, report.margin = form.measure(self.result())
            if report.separated or not (report.passes and self.average):
                break
            state.clock[0] *= 2
        report.converged = bool(report.separated)
        if not report.converged and report.passes:
            report.reason = "the mistakes stopped, but ties within rounding error remain"

    def _stalled(self, form: Form, mistakes: int, passes: int) -> bool:
        """Wait for a new low of mistakes: briefly on noisy data, long on nearly separated data."""
        fewest, idle = self.record
        self.record = fewest, idle = (
            (mistakes, 0) if mistakes < 0.95 * fewest else (fewest, idle + 1)
        )
        count = len(form.order)
        patience = max(5, 500 / mistakes, min(0.1 * (count / mistakes) ** 2, 2e5 / count))
        return idle >= patience or passes >= MOST_PASSES


class Perceptron(Rosenblatt):
    """Correct the weights on each mistake, until a pass makes none."""

    loss_augmented: bool = setting(False, "Also correct where a rival loses by less than its loss.")

    def needed(self) -> Set[str]:
        return self.needs | ({"loss"} if self.loss_augmented else set())

    def given(self) -> Set[str]:
        return self.gives - ({"dual"} if self.loss_augmented else set())

    def through_oracle(self, problem: Problem) -> Form:
        return Outputs(problem, self.rescales(), self.loss_augmented, strict=True)
