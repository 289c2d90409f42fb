"""What every learner of the family shares: its form of the data, its state, and prediction."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from margem import (
    CompositionError,
    Floats,
    Learner,
    Problem,
    Samples,
    Scaling,
    learned,
    setting,
    working,
)
from margem_perceptron.forms.dual import DualForm, support
from margem_perceptron.forms.form import Form, State
from margem_perceptron.forms.rows import PrimalForm, converted
from margem_perceptron.forms.structured import StructuredForm

MOST_PASSES = 1000
"""The limit where `max_passes` is None."""


class OnlineLearner(Learner):
    """A learner that corrects its weights one example at a time."""

    gives = {"online", "dual"}

    max_passes: int | None = setting(
        None, "Stop after this many passes. None goes on while it helps.", low=1, kind=int
    )
    average: bool = setting(True, "Keep the mean of the weights over time, which withstands noise.")
    initial: Any = setting(None, "The first weights: a number for all, or one for each.")
    shuffle: bool = setting(True, "Take the examples in a new random order on each pass.")
    rescale: bool | str = setting(
        "auto",
        "Standardise, inside the learner, features whose units or offsets would stall it. "
        "'auto' does, except in the textbook's form, with neither averaging nor shuffling.",
        choices=("auto",),
        kind=bool,
    )
    cache_size: float = setting(200.0, "Megabytes for kernel values in the dual form.", above=0)

    expansion: Any = learned()
    """In the dual form: the support vectors' numbers and rows, and each unit's α and then b."""

    state: Any = working()
    sample: Any = working()
    """The rows that decide the scaling, kept for `partial_fit`."""
    units: Any = working()
    """The scaling that the state is in, if any."""

    # Hooks for subclasses

    def on_rows(self, problem: Problem) -> bool:
        """Say whether to train on labelled rows directly, and not through the oracle."""
        able = problem.capabilities
        if "samples" not in able or "dual" not in self.given():
            return False
        if "constraints" in able and problem.kernel:
            raise CompositionError("the dual form has no weights to constrain; leave out one")
        return bool(problem.kernel) or ("constraints" not in able and _is_table(problem))

    def samples(self, problem: Problem) -> Samples:
        return problem.samples

    def joint(self) -> bool:
        return False

    def through_oracle(self, problem: Problem) -> StructuredForm:
        return StructuredForm(problem, self.shuffle)

    # Training

    def start(self, problem: Problem) -> None:
        self.state = self.sample = None
        self.proceed(problem)

    def proceed(self, problem: Problem) -> None:
        rescale = self.average or self.shuffle if self.rescale == "auto" else self.rescale
        form = problem.workspace["form"] = self.new_form(problem, bool(rescale))
        if self.state is None:
            current = form.initial(self.first_weights(problem))
            self.state = current, np.zeros(current.shape), np.zeros(2)
        elif isinstance(form, DualForm):
            kept = np.append(support(State(*self.state).mean()), -1)
            self.state = *(form.widened(table[:, kept]) for table in self.state[:2]), self.state[2]
        elif isinstance(form, PrimalForm):
            raw = self.units and Scaling(*self.units).to_raw
            self.state = *(form.scaled(converted(raw, t)) for t in self.state[:2]), self.state[2]
        self.units = tuple(form.scaling or ()) if isinstance(form, PrimalForm) else ()

    def new_form(self, problem: Problem, rescale: bool) -> Form:
        form: StructuredForm | PrimalForm
        if not self.on_rows(problem):
            form = self.through_oracle(problem)
        else:
            given = problem, self.samples(problem), self.joint(), self.shuffle
            if problem.kernel:
                dual = DualForm(*given, self.cache_size, self.expansion)
                return dual.rescale() if rescale else dual
            form = PrimalForm(*given)
        self.sample = form.rescale(self.sample) if rescale else None
        return form

    def first_weights(self, problem: Problem) -> Any:
        """Return the warm start, or else the checked `initial`."""
        if self.weights is not None:
            return self.weights
        if self.initial is None:
            return problem.natural("start")
        try:
            initial = np.asarray_chkfinite(self.initial, float)
            return initial.reshape(problem.size) if initial.ndim else float(initial)
        except (TypeError, ValueError) as error:
            raise CompositionError(
                f"initial must be one finite number, or {problem.size} of them: one for each weight"
            ) from error

    def store(self, form: Form, weights: Floats) -> None:
        """Make these the learned weights."""
        if not np.isfinite(weights.sum()):
            raise CompositionError("the weights overflowed; lower the rate or scale the features")
        vars(self).update({"weights": None, "expansion": None} | form.export(weights))

    # Predicting

    def predict(self, problem: Problem) -> Sequence[Any]:
        if self.expansion is None and not _is_table(problem):
            return super().predict(problem)
        scores: Any = self.decision_function(problem)
        return scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(np.int64)

    def scores(self, problem: Problem, number: int) -> Floats:
        if self.expansion is None:
            return super().scores(problem, number)
        scores = self.decision_function(problem)[number]
        return scores if scores.ndim else np.array([0.0, scores])

    def decision_function(self, problem: Problem) -> Floats:
        if self.expansion is not None and problem.kernel:
            _, vectors, table = self.expansion
            alphas, bias = np.ascontiguousarray(table[:, :-1].T), table[:, -1]
            scores = problem.kernel.expand(problem.rows, vectors, alphas, problem.threads) + bias
        elif _is_table(problem):
            linear = problem.features.attributes(self.weights)
            scores = problem.rows @ linear["coef_"].T + linear["intercept_"]
        else:
            return super().decision_function(problem)
        return scores[:, 0] if scores.shape[1:] == (1,) else scores

    def attributes(self, problem: Problem) -> dict[str, Any]:
        if self.expansion is None:
            return super().attributes(problem)
        numbers, vectors, table = self.expansion
        found = {"support_": numbers, "dual_coef_": table[:, :-1], "intercept_": table[:, -1]}
        if "precomputed" not in problem.capabilities:
            found["support_vectors_"] = vectors
        if problem.kernel and problem.kernel.linear:
            found["coef_"] = table[:, :-1] @ vectors
        return found

    def verify_against(self, problem: Problem) -> None:
        if not (problem.kernel and {"samples", "dual"} <= problem.capabilities):
            if self.expansion is not None:
                raise ValueError("a primal model has support vectors")
            return super().verify_against(problem)
        numbers, vectors, table = self.expansion
        classes = problem.features.channels
        shape = 1 if classes == 2 else classes, len(numbers) + 1
        if not isinstance(vectors, np.ndarray):
            vectors.check_format()
        fits = table.shape == shape and vectors.ndim == 2 and vectors.shape[0] == len(numbers)
        if not (fits and table.dtype == vectors.dtype == float and np.isfinite(table).all()):
            raise ValueError("the coefficients do not fit the support vectors")


def _is_table(problem: Problem) -> bool:
    """Say whether the weights are one for each column and class, and then the biases."""
    if not {"samples", "sites"} <= problem.capabilities or problem.kernel:
        return False
    return bool(problem.size == (problem.rows.shape[1] + 1) * problem.features.channels)
