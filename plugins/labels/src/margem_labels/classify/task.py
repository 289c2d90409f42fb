"""The classify task."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from margem import Data, Demo, Floats, InputError, Matrix, Model, Sparse, setting
from margem_labels.columns import labelling, matrices
from margem_labels.common import figures
from margem_labels.common.row_task import RowTask
from margem_labels.common.table_task import weight_table

if TYPE_CHECKING:
    from matplotlib.figure import FigureBase

    from margem.tables import Table

_WIDEST_MATRIX = 30


class Classify(RowTask):
    """Give each row of a table one label."""

    class_weight: Any = setting(
        None, "Weigh each class's rows: {label: weight}, or 'balanced' for equal totals."
    )

    structure = "flat"
    defaults = {"features": "classes", "loss": "hamming", "oracle": "argmax", "learner": "svm"}
    packages = {"svm": "margem-svm"}

    def fit(self, X: Any, y: Any, classes: Any = None) -> tuple[Sequence[Any], Sequence[Any]]:
        return super().fit(X, labelling.as_labels(y), classes)

    def fit_labels(self, batches: Iterable[Data], classes: Any) -> None:
        found = labelling.union((data.y for data in batches) if classes is None else [classes])
        if len(found) < 2:
            raise InputError(
                f"training needs two classes or more, but y has {len(found)} class; check the "
                "label column, add rows of another class, or give partial_fit all the classes"
            )
        self.classes_ = found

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
        totals = np.bincount(outputs, weights, len(self.classes_)).astype(float)
        factors = labelling.class_weights(self.class_weight, self.classes_, totals)
        if not factors @ totals:
            raise InputError("class_weight leaves every row with weight zero; raise one")
        return weights * factors[np.asarray(outputs)]

    def rows(self, inputs: Sequence[Any]) -> Matrix:
        """Without inputs, the matrix still has the width of the coded rows."""
        return matrices.stacked(inputs) if len(inputs) else np.empty((0, self.coded_width))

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
        if len(truth) != len(found):
            raise InputError(f"y has {len(truth)} labels for {len(found)} rows; give one for each")
        if truth.max() < 0:
            labelling.check_same_kind(labelling.as_labels(y), self.classes_)
        return float(np.average(truth == found, weights=weights))

    def evaluate(self, model: Model, data: Data, predictions: Any) -> dict[str, Any]:
        accuracy = self.score((), data.y, predictions)
        labels, counts = figures.confusion(data.y, predictions)
        table = figures.from_confusion(labels, counts)
        return {
            "rows": len(predictions),
            "accuracy": accuracy,
            "balanced_accuracy": np.mean([row["recall"] for row in table if row["support"]]),
            "macro_f1": np.mean([row["f1"] for row in table]),
            "per_class": table,
        } | _confusions(labels, counts)

    def describe(self, model: Model) -> dict[str, Any]:
        """Give a linear model's weights in the columns' own units."""
        found = {"classes": self.part_labels()} | self.summary(model)
        if (support := getattr(model, "support_", None)) is not None:
            found["support_vectors"] = len(support)
        slopes = getattr(model, "coef_", None)
        if slopes is None or len(slopes) != 1:
            return found
        bias = model.intercept_[0]
        weights = weight_table(self.feature_names(model), slopes[0], self.coding)
        return found | {"positive_class": found["classes"][1], "bias": bias, "weights": weights}

    def draw(self, figure: FigureBase, model: Model, data: Data, predictions: Any) -> None:
        from margem_labels.classify import pictures

        pictures.draw(self, figure, model, data, predictions)

    def demo(self) -> Demo:
        """Tables E.1 and E.2 of Viegas 2017."""
        folder = Path(__file__).with_name("ripley")
        train = self.read([folder / "train.csv"], None, True)
        test = self.read([folder / "test.csv"], train.layout, True)
        rosenblatt = {"average": False, "shuffle": False, "rate": 1.0, "max_passes": 100}
        models: dict[str, Any] = {
            "perceptron": {"learner": "perceptron", **rosenblatt},
            "SVM": {"C": 100.0},
        }
        return Demo("Ripley's two classes: 250 training and 1,000 test points", train, test, models)

    def find_labels(self, table: Table, free: list[str]) -> list[str]:
        from margem_labels.reading import roles

        return roles.last_column(table, free)

    def plan_labels(self, tables: Iterable[Table], layout: dict[str, Any]) -> dict[str, Any]:
        from margem_labels.classify import files

        return files.plan(tables, layout, self.roles) if self.classes_ is None else {}

    def read_labels(self, tables: Sequence[Table], layout: dict[str, Any]) -> np.ndarray:
        from margem_labels.classify import files

        return files.read(tables, layout, self.known_classes(layout), self.ignore_case)

    def write(self, path: Path, data: Data, predictions: Any) -> None:
        from margem_labels.reading import rows

        rows.write(path, data, {"predicted": list(map(str, predictions.tolist()))})


def _confusions(labels: list[Any], counts: np.ndarray) -> dict[str, Any]:
    """Return the confusion matrix or, with too many classes to print, its largest errors."""
    if len(labels) <= _WIDEST_MATRIX:
        rows = (dict(zip(map(str, labels), row, strict=True)) for row in counts.tolist())
        named = zip(labels, rows, strict=True)
        return {"confusion": [{"true \\ predicted": label} | row for label, row in named]}
    errors = [(counts[a, b], a, b) for a, b in np.argwhere(counts) if a != b]
    largest = sorted(errors, key=lambda error: -error[0])[:_WIDEST_MATRIX]
    return {
        "confused": [{"true": labels[a], "predicted": labels[b], "rows": n} for n, a, b in largest]
    }
