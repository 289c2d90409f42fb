"""Rosenblatt's perceptron, plain or averaged, on any task."""

import weakref
from collections.abc import Set
from typing import Any

import numpy as np

from margem import Floats, Learner, Problem, Report, setting, working
from margem_perceptron.outputs import Outputs, State

_FORMS: weakref.WeakKeyDictionary[Problem, Any] = weakref.WeakKeyDictionary()


class Perceptron(Learner):
    """Correct the weights on each mistake, until a pass makes none."""

    gives = {"online"}

    max_passes: int = setting(100, "Stop after this many passes.", low=1)
    rate: float = setting(1.0, "The size of a correction.", above=0)
    average: bool = setting(True, "Keep the mean of the weights over time, which withstands noise.")
    initial: Any = setting(None, "The first weights: a number for all, or one for each.")
    shuffle: bool = setting(True, "Take the examples in a new random order on each pass.")
    loss_augmented: bool = setting(False, "Also correct where a rival loses by less than its loss.")

    state: Any = working()

    def needed(self) -> Set[str]:
        return self.needs | ({"loss"} if self.loss_augmented else set())

    def start(self, problem: Problem) -> None:
        self.state = None
        self.weights = problem.feasible(self.initial if self.weights is None else self.weights)
        self.proceed(problem)

    def proceed(self, problem: Problem) -> None:
        rescale = self.average or self.shuffle
        _FORMS[problem] = Outputs(weakref.proxy(problem), rescale, self.loss_augmented)
        if self.state is None:
            self.state = self.weights.copy(), np.zeros(problem.size), np.zeros(1)

    def step(self, problem: Problem, report: Report) -> None:
        form, state = _FORMS[problem], State(*self.state)
        seed = int(state.clock[0]) if self.shuffle else None
        report.mistakes = form.sweep(state, float(self.rate), seed, bool(self.average))
        report.mistakes = report.mistakes or form.break_ties(state, self.rate, self.average)
        report.updates = (report.updates or 0) + report.mistakes
        report.separated = report.converged = not report.mistakes
        if report.converged:
            for _ in range(60):
                report.separated, report.margin = form.measure(self._mean())
                if report.separated:
                    break
                state.clock[0] *= 2

    def finish(self, problem: Problem, report: Report) -> None:
        vars(self).update(_FORMS[problem].export(self._mean()))

    def _mean(self) -> Floats:
        current, lag, clock = self.state
        mean = lag * (-1 / max(clock[0], 1))
        mean += current
        return mean
