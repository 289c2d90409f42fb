"""The multilabel task."""

from collections.abc import Sequence, Set
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from margem import CompositionError, Data, Demo, Floats, InputError, Model, Sparse, learned, setting
from margem_labels import figures, labelling
from margem_labels.columns import Columns, effects
from margem_labels.multilabel import marks
from margem_labels.multilabel.oracle import parts_of
from margem_labels.multilabel.tree import Linked, LinkedRows, Tree, chow_liu, rooted
from margem_labels.row_task import RowTask, column_names

if TYPE_CHECKING:
    from matplotlib.figure import FigureBase

    from margem.tables import Table


class Multilabel(RowTask):
    """Give each row of a table a set of labels, which may depend on each other."""

    links: Any = setting(
        "none",
        "Which labels are scored together: 'none', 'tree' for the Chow-Liu tree of the training "
        "labels, or pairs of labels that form no cycle.",
        kind=object,
    )

    pairs: list[tuple[int, int]] = learned()
    """The links, between label numbers."""
    in_sets: bool = learned(False)
    """Whether y came as sets, and so predictions go back as sets."""

    structure = "label-tree"
    defaults = {
        "features": "labels",
        "loss": "hamming",
        "oracle": "label-tree",
        "learner": "structured-smo",
    }
    specialists = ("one-vs-rest",)
    packages = {"structured-smo": "margem-svm"}

    def given(self) -> Set[str]:
        linked = self.links is not None and not (
            isinstance(self.links, str) and self.links == "none"
        )
        return {"labels"} if linked else {"labels", "independent labels", "decisions"}

    @cached_property
    def tree(self) -> Tree:
        return rooted(len(self.classes_), self.pairs)

    def needs_unit_size(self, given: Columns) -> bool:
        """Its solvers stall on other sizes. But a gamma or a constraint is in the user's units."""
        able = self.composed_with
        free = "constraints" not in able and ("kernel" not in able or "any units" in able)
        return free or bool(given.texts)

    def fit(self, X: Any, y: Any, classes: Any = None) -> tuple[Sequence[Any], Sequence[Any]]:
        rows, self.in_sets = self.fit_rows(X), marks.are_sets(y)
        if self.in_sets:
            self.classes_ = marks.labels_in(y if classes is None else [classes])
        else:
            self.classes_ = np.array(column_names(y) or range(marks.from_matrix(y).shape[1]))
        if not len(self.classes_):
            raise InputError("no row has a label; give some")
        outputs = self.outputs(rows, y)
        self.pairs = self._pairs(outputs)
        return LinkedRows(rows, self.tree), outputs

    def inputs(self, X: Any) -> Sequence[Any]:
        return LinkedRows(self.checked_rows(X), self.tree)

    def outputs(self, inputs: Sequence[Any], y: Any) -> Any:
        if marks.are_sets(y):
            return marks.from_sets(y, self.classes_)
        named = set(column_names(y) or ()) == set(labels := self.classes_.tolist())
        table = marks.from_matrix(y[labels] if named else y)
        if table.shape[1] != len(labels):
            raise InputError(f"y has {table.shape[1]} labels, and training had {len(labels)}")
        return table

    def answers(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
        table = np.asarray(outputs, np.int64)
        return [set(self.classes_[row > 0].tolist()) for row in table] if self.in_sets else table

    def parts(self, x: Linked, output: Any) -> Sparse:
        return parts_of(output, x.tree.parents)

    def counted(self, x: Linked, n_parts: int) -> int:
        return 2 * len(self.classes_)

    def part_labels(self) -> list[Any]:
        labels = self.classes_.tolist()
        return [*labels, *(f"not {label}" for label in labels)]

    def same(self, output: Any, other: Any) -> bool:
        return bool(output.tobytes() == other.tobytes())

    def admits(self, x: Linked, output: Any) -> bool:
        return True

    def score(
        self, inputs: Sequence[Any], y: Any, predictions: Any, weights: Floats | None = None
    ) -> float:
        """Return the share of all on/off decisions that are right."""
        _, truth, found = self.compared(y, predictions)
        return float(np.average((truth == found).mean(axis=1), weights=weights))

    def compared(self, y: Any, predictions: Any) -> tuple[list[Any], np.ndarray, np.ndarray]:
        """Return the labels and both 0/1 matrices. True labels unseen in training come last."""
        labels, found = self.classes_.tolist(), self.outputs((), predictions)
        if marks.are_sets(y):
            labels += sorted(set(marks.labels_in(y).tolist()) - set(labels), key=str)
            truth = marks.from_sets(y, labelling.as_labels(labels))
        else:
            truth = self.outputs((), y)
        if len(truth) != len(found):
            raise InputError(f"y has {len(truth)} rows, and X has {len(found)}; give one for each")
        return labels, truth, np.pad(found, ((0, 0), (0, len(labels) - found.shape[1])))

    def evaluate(self, model: Model, data: Data, predictions: Any) -> dict[str, Any]:
        labels, truth, found = self.compared(data.y, predictions)
        counts = np.array([side.sum(axis=0) for side in (truth & found, truth, found)], np.int64)
        return {
            "rows": len(truth),
            "accuracy": (truth == found).mean(),
            "exact_match": (truth == found).all(axis=1).mean(),
            "micro_f1": figures.rates(*counts.sum(axis=1))["f1"],
            "macro_f1": figures.rates(*counts)["f1"].mean(),
            "per_label": figures.per_class(labels, *counts),
        }

    def describe(self, model: Model) -> dict[str, Any]:
        """List the links and features. A link's pull, if positive, makes two labels agree."""
        labels, parents = self.classes_.tolist(), self.tree.parents
        links = []
        if self.pairs:
            end = model.composition_.features.size
            tables = model.composition_.learner.weights[end - 4 * len(labels) : end].reshape(-1, 4)
            pulls = tables @ [1, -1, -1, 1]
            links = [
                {"label": labels[parents[child]], "with": labels[child], "pull": pulls.item(child)}
                for child in np.argsort(-abs(pulls), kind="stable")
                if parents[child] >= 0
            ]
        found = {"labels": labels} | self.summary(model) | {"links": links}
        if (slopes := getattr(model, "coef_", None)) is not None:
            names, slopes = self.feature_names(model), effects(slopes, self.coding)
            found["strongest_features"] = [
                {"label": label, "for": _largest(names, row), "against": _largest(names, -row)}
                for label, row in zip(labels, slopes, strict=True)
            ]
        return found

    def draw(self, figure: FigureBase, model: Model, data: Data, predictions: Any) -> None:
        from margem_labels.multilabel import pictures

        pictures.draw(self, figure, model, data, predictions)

    def demo(self) -> Demo:
        from margem_labels.multilabel.demo import photographs

        return photographs()

    def estimator_tags(self, tags: Any) -> None:
        super().estimator_tags(tags)
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        tags.classifier_tags.multi_class = False
        tags.target_tags.single_output = False

    def label_columns(self, table: Table) -> list[str]:
        from margem_labels.multilabel import files

        names: list[Any] = self.classes_.tolist() if self.n_features_in_ else [None]
        known = all(isinstance(name, str) and table.find(name) for name in names)
        return [table.need(name) for name in names] if known else files.label_columns(self, table)

    def read(self, paths: Sequence[Path], layout: dict[str, Any] | None, answers: bool) -> Data:
        from margem_labels.multilabel import files
        from margem_labels.reading import rows

        data = rows.read(self, paths, layout, answers)
        assert data.layout is not None
        data.y = files.labels(data.source, data.layout) if answers else None
        return data

    def write(self, path: Path, data: Data, predictions: Any) -> None:
        from margem_labels.multilabel import files
        from margem_labels.reading import rows

        assert data.layout is not None
        table = self.outputs((), predictions)
        rows.write(path, data, files.answers(data.layout, self.classes_.tolist(), table))

    def verify(self) -> None:
        super().verify()
        if not all(end in range(len(self.classes_)) for pair in self.pairs for end in pair):
            raise ValueError("a link does not fit the labels")
        _ = self.tree

    def _pairs(self, outputs: np.ndarray) -> list[tuple[int, int]]:
        if "independent labels" in self.given():
            return []
        if isinstance(self.links, str) and self.links == "tree":
            return chow_liu(outputs)
        numbers = {label: number for number, label in enumerate(self.classes_.tolist())}
        try:
            return [(numbers[first], numbers[second]) for first, second in self.links]
        except (KeyError, TypeError, ValueError) as error:
            raise CompositionError(
                f"links must be 'none', 'tree' or pairs of the labels {list(numbers)[:20]}, "
                f"not {self.links!r:.200}"
            ) from error


def _largest(names: Sequence[Any], weights: Floats) -> list[Any]:
    return [names[j] for j in np.argsort(-weights, kind="stable")[:3] if weights[j] > 0]
