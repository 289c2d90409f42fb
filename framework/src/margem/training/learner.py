"""The contract of a learner: from a composed problem to weights, one pass at a time."""

from collections.abc import Sequence, Set
from typing import Any, ClassVar

import attrs
import numpy as np

from margem.arrays import Floats
from margem.contracts.component import Component
from margem.contracts.fields import learned, setting
from margem.training.problem import Problem


@attrs.define(kw_only=True)
class Report:
    """How a fit went. A figure that the learner does not measure is None."""

    converged: bool = False
    """True only if the learner checked its stopping condition and it held."""
    completed: bool = False
    """Whether the run ended as planned, as it does after the passes of a learner with no test."""
    reason: str = ""
    """Why training stopped. A learner sets it to stop without converging."""
    passes: int = 0
    oracle_calls: int = 0
    updates: int | None = None
    mistakes: int | None = None
    """In the latest pass."""
    separated: bool | None = None
    margin: float | None = None
    """The smallest geometric margin on the training data."""
    objective: float | None = None
    gap: float | None = None
    """The duality gap, relative to the objective."""
    validation: float | None = None
    """The score on validation data."""
    seconds: float = 0.0
    details: dict[str, Any] = attrs.field(factory=dict)
    """Figures that only this learner has."""
    curve: list[dict[str, float]] = attrs.field(factory=list, repr=False)
    """The figures after each pass."""


class Learner(Component):
    """A training method. The core runs the loop: `start`, `step` until done, then `finish`.

    That gives every learner time limits, early stopping, callbacks and checkpoints, on two
    conditions. All that carries over between steps is in `learned` or `working` fields, and
    all randomness comes from `problem.random(...)`, keyed by the pass.

    A learner that gives "online" may define `proceed(problem)`, which `partial_fit` then calls
    in place of `start`. Fields are as the last call left them; in a loaded model the working ones
    are at their defaults.
    """

    needs: ClassVar[Set[str]] = {"linear"}

    max_passes: int | None = setting(100, "Stop after this many passes.", low=1)
    """A learner whose default is None must stop by itself."""

    weights: Floats = learned()

    def start(self, problem: Problem) -> None:
        """Prepare to train. `weights` is None, or a warm start."""
        self.weights = problem.feasible(self.weights)

    def step(self, problem: Problem, report: Report) -> None:
        """Make pass number `report.passes`, counted from 0, and fill in the report.

        Set `converged` or `reason` to stop. Compiled calls should each take well under a
        second, since Ctrl-C waits for them.
        """
        raise NotImplementedError

    def finish(self, problem: Problem, report: Report) -> None:
        """Bring the learned fields and the report up to date with the working state.

        It may come after any step or an interrupted one, and training may then go on unchanged.
        `problem.cut_short` says to skip costly checks.
        """

    def predict(self, problem: Problem) -> Sequence[Any]:
        """Return an output for each of the problem's inputs."""
        return problem.predict(self.weights)

    def scores(self, problem: Problem, number: int) -> Floats:
        """Return the learned score (or cost) of each part of one input."""
        return problem.features.scores(problem.encoded[number], self.weights)

    def decision_function(self, problem: Problem) -> Floats:
        """Score each label of each row; with two exclusive classes, return the second's lead."""
        everything = np.arange(len(problem))
        scores = problem.features.scores_many(problem.encoded, everything, self.weights)
        table = scores if isinstance(scores, np.ndarray) else np.array(list(scores))
        if "samples" not in problem.capabilities:
            return table[:, : problem.features.channels]
        return table[:, 1] - table[:, 0] if table.shape[1] == 2 else table

    def attributes(self, problem: Problem) -> dict[str, Any]:
        """Return the model's fitted attributes, such as `coef_`. The problem has no examples."""
        return problem.features.attributes(self.weights)

    def verify_against(self, problem: Problem) -> None:
        """Raise ValueError if learned fields read from a file do not fit the other components."""
        weights, shape = self.weights, (problem.size,)
        if weights.shape != shape or weights.dtype != float or not np.isfinite(weights).all():
            raise ValueError("the weights do not fit the features")
