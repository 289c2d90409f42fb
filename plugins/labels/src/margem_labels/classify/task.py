"""The classify task."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from margem import Floats, InputError, Matrix, Sparse, learned, setting
from margem_labels import labelling, matrices
from margem_labels.row_task import RowTask


class Classify(RowTask):
    """Give each row of a table one label."""

    class_weight: Any = setting(
        None, "Weigh each class's rows: {label: weight}, or 'balanced' for equal totals."
    )

    classes: Any = learned()
    """An array, or a list where the labels are Python objects."""

    structure = "flat"
    gives = {"samples", "labels"}
    defaults = {"features": "classes", "loss": "hamming", "oracle": "argmax", "learner": "svm"}
    packages = {"svm": "margem-svm"}

    @property
    def classes_(self) -> np.ndarray:
        if isinstance(self.classes, list):
            return np.fromiter(self.classes, object, len(self.classes))
        return np.asarray(self.classes)

    def fit(self, X: Any, y: Any, classes: Any = None) -> tuple[Sequence[Any], Sequence[Any]]:
        inputs, labels = self.fit_inputs(X), labelling.as_labels(y)
        found = labelling.distinct(labels if classes is None else labelling.as_labels(classes))
        if len(found) < 2:
            raise InputError(
                f"training needs two classes or more, but y has {len(found)} class; add rows of "
                "another, or give partial_fit all the classes"
            )
        self.classes = found.tolist() if found.dtype == object else found
        return inputs, self.outputs(inputs, labels)

    def outputs(self, inputs: Sequence[Any], y: Any) -> Any:
        labels = labelling.as_labels(y)
        numbers = labelling.numbered(labels, self.classes_)
        if len(numbers) and numbers.min() < 0:
            raise InputError(
                f"y has the new label {labels.item(numbers.argmin())!r}; "
                "list every label in classes= on the first call of partial_fit"
            )
        return numbers

    def answers(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> np.ndarray:
        return self.classes_[np.asarray(outputs, np.int64)]

    def example_weights(self, outputs: Sequence[Any], weights: Floats) -> Floats:
        if self.class_weight is None:
            return weights
        totals = np.bincount(outputs, weights, len(self.classes)).astype(float)
        factors = labelling.class_weights(self.class_weight, self.classes_, totals)
        if not factors @ totals:
            raise InputError("class_weight leaves every row with weight zero; raise one")
        return weights * factors[np.asarray(outputs)]

    def rows(self, inputs: Sequence[Any]) -> Matrix:
        return matrices.stacked(inputs)

    def parts(self, x: Any, output: Any) -> Sparse:
        return np.array([output], np.int64), np.array([1.0])

    def part_labels(self) -> list[Any]:
        return list(self.classes_.tolist())

    def same(self, output: Any, other: Any) -> bool:
        return bool(output == other)

    def admits(self, x: Any, output: Any) -> bool:
        return True

    def score(
        self, inputs: Sequence[Any], y: Any, predictions: Any, weights: Floats | None = None
    ) -> float:
        """Return the accuracy."""
        truth, found = (
            labelling.numbered(labelling.as_labels(side), self.classes_)
            for side in (y, predictions)
        )
        return float(np.average(truth == found, weights=weights))
