"""The choice task."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from margem import Floats, InputError, Sparse, Task, learned, setting
from margem_labels import matrices


class Choice(Task):
    """Pick one of several candidates, each described by a row of numbers."""

    sense: str = setting(
        "reward", "Whether the highest score wins, or the lowest cost.", choices=("reward", "cost")
    )

    n_features_in_: int = learned(0)

    structure = "flat"
    defaults = {
        "features": "candidates",
        "loss": "hamming",
        "oracle": "argmax",
        "learner": "cutting-plane",
    }
    packages = {"cutting-plane": "margem-svm"}

    @property
    def minimises(self) -> bool:
        return self.sense == "cost"

    def fit(self, X: Any, y: Any, classes: Any = None) -> tuple[Sequence[Any], Sequence[Any]]:
        inputs = self.inputs(X)
        self.n_features_in_ = inputs[0].shape[1] if len(inputs) else 0
        return inputs, self.outputs(inputs, y)

    def inputs(self, X: Any) -> Sequence[Any]:
        inputs = [matrices.checked(x, f"X[{number}]") for number, x in enumerate(X)]
        for number, x in enumerate(inputs):
            if x.shape[1] != (width := self.n_features_in_ or inputs[0].shape[1]):
                raise InputError(f"X[{number}] has {x.shape[1]} features, but needs {width}")
        return inputs

    def outputs(self, inputs: Sequence[Any], y: Any) -> Any:
        chosen = matrices.numbers(y)
        if chosen is None or chosen.shape != (len(inputs),):
            raise InputError(f"y must be {len(inputs)} row numbers, one for each set of candidates")
        counts = np.array([x.shape[0] for x in inputs])
        if not (valid := (chosen >= 0) & (chosen < counts) & (chosen == chosen.round())).all():
            number = valid.argmin()
            raise InputError(
                f"y[{number}] is {chosen[number]:g}; give a row from 0 to {counts[number] - 1}"
            )
        return chosen.astype(np.int64)

    def answers(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> np.ndarray:
        return np.asarray(outputs, np.int64)

    def parts(self, x: Any, output: Any) -> Sparse:
        return np.array([output], np.int64), np.array([1.0])

    def same(self, output: Any, other: Any) -> bool:
        return bool(output == other)

    def admits(self, x: Any, output: Any) -> bool:
        return bool(output < x.shape[0])

    def score(
        self, inputs: Sequence[Any], y: Any, predictions: Any, weights: Floats | None = None
    ) -> float:
        """Return the share of right choices."""
        return float(np.average(self.outputs(inputs, y) == predictions, weights=weights))
