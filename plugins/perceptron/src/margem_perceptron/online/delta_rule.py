"""The delta rule of Widrow and Hoff (Coelho 2015, appendix C): w ← w + η·e·x.

The error e is the wanted output less φ(w·x), for an activation φ of Viegas 2017, §1.2.1. With
the linear one the rule minimises ½·mean(e²); with the sigmoid or tanh it fits a logistic
regression; with the step it is the perceptron's.
"""

import math
from typing import Any

import numpy as np

from margem import CompositionError, Floats, Problem, Report, setting, working
from margem_perceptron.forms import loops
from margem_perceptron.forms.form import State
from margem_perceptron.forms.rows import RowForm
from margem_perceptron.online.base import MOST_PASSES, OnlineLearner

_HALVINGS = 10


class DeltaRule(OnlineLearner):
    """Move the weights in proportion to the error of a neuron's output."""

    needs = {"linear", "samples"}
    refuses = {"constraints"}

    activation: str = setting("linear", "The neuron's activation.", choices=loops.ACTIVATIONS)
    rate: float | str = setting(
        "auto",
        "The size of a correction. 'auto' starts from the largest that is stable, and halves it "
        "whenever the error stops falling.",
        above=0,
        choices=("auto",),
    )
    average: bool = setting(True, "Keep the mean of the weights over the latest pass.")
    tol: float = setting(1e-5, "The least fall of the error in a pass that counts.", low=0)

    error: float = working(math.inf)
    halvings: int = working(0)

    def proceed(self, problem: Problem) -> None:
        super().proceed(problem)
        form = problem.workspace["form"]
        if not isinstance(form, RowForm):
            raise CompositionError("the delta rule needs a weight for each column and a bias")
        form.activation = loops.ACTIVATIONS.index(self.activation)
        self.error, self.halvings = math.inf, 0
        largest = (form.shares[form.order] * (1 + np.abs(form.squares(form.order)))).max()
        settling = math.sqrt(1 + self.state[2][0] / 10)  # For the later calls of partial_fit.
        problem.workspace["stable"] = (
            (4 if self.activation == "sigmoid" else 1) / largest / settling
        )

    def step(self, problem: Problem, report: Report) -> None:
        held, state, auto = problem.workspace, State(*self.state), self.rate == "auto"
        form, rate = held["form"], held["stable"] / 2**self.halvings if auto else float(self.rate)
        # Restart the mean, but not the clock, which also seeds the order.
        state.lag[:], began, before = 0, state.clock[0], state.current.copy()
        [updates] = form.sweep(state, rate, bool(self.average))
        if self.average:
            late = state.lag - began * (state.current - before)
            state.lag[:] = late * state.clock[0] / len(form.order)
        with np.errstate(all="ignore"):
            error = _error(form, form.raw(state.mean()), self.activation)
        if not error < 1e100:
            raise CompositionError(f"the delta rule diverged at rate={rate:g}; try rate='auto'")
        report.updates, report.objective = (report.updates or 0) + updates, error
        if (self.error - error if auto else abs(self.error - error)) < self.tol:
            self.halvings += 1
        self.error = error
        report.converged = not updates or self.halvings >= (_HALVINGS if auto else 1)
        if self.activation == "step" and updates and report.converged:
            report.converged, report.completed = False, True
            report.reason = "the mistakes stopped falling"
        if self.max_passes is None and report.passes + 1 >= MOST_PASSES and not report.converged:
            report.reason = f"the error was still changing after {MOST_PASSES} passes"

    def finish(self, problem: Problem, report: Report) -> None:
        form = problem.workspace["form"]
        weights = form.raw(State(*self.state).mean())
        if not problem.cut_short:
            report.separated, report.margin = form.measure(weights)
        self.store(form, weights)


def _error(form: RowForm, weights: Floats, activation: str) -> float:
    """Return the mean of what the rule descends: ½e² if linear, else the integral of e."""
    leads: Any = form.scores(weights) * form.signs
    if activation == "linear":
        losses = (1 - leads) ** 2 / 2
    elif activation == "step":
        losses = leads <= 0
    elif activation == "ramp":
        losses = np.where(leads < -1, -2 * leads, np.maximum(1 - leads, 0) ** 2 / 2)
    else:
        losses = np.logaddexp(0, -leads if activation == "sigmoid" else -2 * leads)
    return float((losses @ form.shares).mean() / form.shares.sum())
