"""A problem from three plain functions, with no plugin and no packaging."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from margem import sparse
from margem.arrays import Floats, Sparse
from margem.contracts.data import Example
from margem.contracts.features import FeatureMap
from margem.contracts.fields import learned, setting
from margem.contracts.loss import Loss
from margem.contracts.oracle import Oracle
from margem.contracts.task import Task
from margem.errors import InputError
from margem.model.model import Model, compose


def from_functions(
    features: Callable[[Any, Any], Any],
    loss: Callable[[Any, Any], float],
    oracle: Callable[[Any, Floats, Any], Any],
    *,
    learner: Any = "perceptron",
    exact: bool = False,
    **keywords: Any,
) -> Model:
    """Build a model from `features(x, y)`, `loss(truth, y)` and `oracle(x, w, truth)`.

    The oracle returns the y that maximises `w @ features(x, y)`, plus `loss(truth, y)` unless
    `truth` is None. Say `exact=True` if it always finds the maximum, since only then can a duality
    gap be certified. Other keywords are those of `compose`.
    """
    return compose(
        FunctionTask(joint_features=features, loss_value=loss),
        features=Identity,
        loss=FunctionLoss,
        oracle=FunctionOracle(search=oracle, exact=exact),
        learner=learner,
        **keywords,
    )


class FunctionTask(Task):
    """Each feature is a part, so the scores of the parts are the weights themselves."""

    joint_features: Any = setting(None, "The function features(x, y).")
    loss_value: Any = setting(None, "The function loss(truth, y).")
    width: int = learned(0)

    def fit(self, X: Any, y: Any, classes: Any = None) -> tuple[Sequence[Any], Sequence[Any]]:
        inputs, outputs = super().fit(X, y)
        if inputs and outputs:
            self.width = np.size(self.joint_features(inputs[0], outputs[0]))
        return inputs, outputs

    def parts(self, x: Any, output: Any) -> Sparse:
        vector = np.ravel(np.asarray(self.joint_features(x, output), float))
        if len(vector) != self.width or not np.isfinite(vector).all():
            raise InputError(f"features(x, y) must always return {self.width} finite numbers")
        return sparse.from_dense(vector)

    def same(self, output: Any, other: Any) -> bool:
        if isinstance(output, np.ndarray) or isinstance(other, np.ndarray):
            return super().same(output, other)
        return bool(output == other)

    def score(
        self, inputs: Sequence[Any], y: Any, predictions: Any, weights: Floats | None = None
    ) -> float:
        """Return the mean loss, negated."""
        losses = [self.loss_value(*pair) for pair in zip(y, predictions, strict=True)]
        return -float(np.average(losses, weights=weights))


class Identity(FeatureMap):
    def fit(self, task: Any, inputs: Sequence[Any], outputs: Sequence[Any]) -> Sequence[Any]:
        self.size = task.width
        return inputs

    def scores(self, x: Any, weights: Floats) -> Floats:
        return weights

    def features(self, x: Any, parts: Sparse) -> Sparse:
        return parts


class FunctionOracle(Oracle):
    search: Any = setting(None, "The function oracle(x, w, truth).")
    exact: bool = setting(False, "Whether that function always finds the maximum.")

    def given(self) -> set[str]:
        return {"exact"} if self.exact else set()

    def best(self, x: Any, scores: Floats) -> Any:
        return self.search(x, scores, None)


class FunctionLoss(Loss):
    def value(self, task: Any, example: Example, output: Any, n_parts: int) -> float:
        return float(task.loss_value(example.output, output))

    def search(self, decoder: Any, example: Example, scores: Floats) -> tuple[Any, float]:
        output = decoder.oracle.search(example.input, scores, example.output)
        return output, self.value(decoder.task, example, output, len(scores))
