"""The multilabel task."""

from collections.abc import Iterable, Sequence, Set
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from margem import CompositionError, Data, Demo, Floats, InputError, Model, Sparse, learned, setting
from margem_labels.columns import coding, labelling
from margem_labels.columns.schema import Schema
from margem_labels.common import figures
from margem_labels.common.row_task import RowTask
from margem_labels.multilabel import marks
from margem_labels.multilabel.features import LabelFeatures
from margem_labels.multilabel.oracle import parts_of
from margem_labels.multilabel.tree import INDEPENDENT, Linked, LinkedRows, Tree, chow_liu, rooted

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
    label_separator: str | None = setting(
        None, "What parts the labels that a column lists; , ; | or spaces, if None.", kind=str
    )

    pairs: list[tuple[int, int]] = learned()
    """The links, between label numbers."""
    in_sets: bool = learned(False)
    """Whether y came as sets, and so predictions go back as sets."""
    is_flat: bool = learned(False)
    """Whether y was one column of two classes. The second class is then the only label."""

    structure = "label-tree"
    defaults = {
        "features": "labels",
        "loss": "hamming",
        "oracle": "label-tree",
        "learner": "structured-smo",
    }
    specialists = ("one-vs-rest", "tree-svm")
    packages = {"structured-smo": "margem-svm"}

    def given(self) -> Set[str]:
        linked = self.links is not None and not (
            isinstance(self.links, str) and self.links == "none"
        )
        return set() if linked else {INDEPENDENT, "decisions"}

    @property
    def labels(self) -> np.ndarray:
        return self.classes_[1:] if self.is_flat else self.classes_

    @cached_property
    def tree(self) -> Tree:
        return rooted(len(self.labels), self.pairs)

    def needs_unit_size(self, columns: Schema) -> bool:
        """Scale, since the solvers stall otherwise, unless a gamma or a constraint fixes units."""
        able = self.composed_with
        free = "constraints" not in able and ("kernel" not in able or "any units" in able)
        return free or bool(columns.text)

    def fit_labels(self, batches: Iterable[Data], classes: Any) -> None:
        y = next(iter(batches)).y
        self.is_flat = marks.is_flat(y)
        self.in_sets = not self.is_flat and marks.are_sets(y)
        if self.is_flat:
            self.classes_ = marks.two_classes(y if classes is None else classes)
        elif not self.in_sets:
            self.classes_ = np.array(marks.column_names(y) or range(marks.from_matrix(y).shape[1]))
        elif classes is None:
            self.classes_ = labelling.union(marks.labels_in(data.y) for data in batches)
        else:
            self.classes_ = marks.labels_in([classes])
        if not len(self.classes_):
            raise InputError("no row has a label; give some")
        self.pairs = self._pairs(batches)

    def inputs(self, X: Any) -> Sequence[Any]:
        return LinkedRows(super().inputs(X), self.tree)

    def outputs(self, inputs: Sequence[Any], y: Any) -> Any:
        if self.is_flat:
            return marks.from_flat(y, self.classes_)
        if marks.are_sets(y):
            return marks.from_sets(y, self.labels)
        labels = self.labels.tolist()
        table = marks.from_matrix(marks.in_order(y, labels))
        if table.shape[1] != len(labels):
            raise InputError(f"y has {table.shape[1]} labels, and training had {len(labels)}")
        return table

    def answers(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
        table = np.asarray(outputs, np.int64)
        if self.is_flat:
            return self.classes_[table[:, 0]]
        return [set(self.labels[row > 0].tolist()) for row in table] if self.in_sets else table

    def parts(self, x: Linked, output: Any) -> Sparse:
        return parts_of(output, x.tree.parents)

    def counted(self, x: Linked, n_parts: int) -> int:
        return 2 * len(self.labels)

    def part_labels(self) -> list[Any]:
        labels = self.labels.tolist()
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
        labels, found = self.labels.tolist(), self.outputs((), predictions)
        if not self.is_flat and marks.are_sets(y):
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
        labels, parents = self.labels.tolist(), self.tree.parents
        links = []
        features, weights = model.composition_.features, model.composition_.learner.weights
        if self.pairs and isinstance(features, LabelFeatures) and weights is not None:
            pulls = features.link_weights(weights) @ [1, -1, -1, 1]
            links = [
                {"label": labels[parents[child]], "with": labels[child], "pull": pulls.item(child)}
                for child in np.argsort(-abs(pulls), kind="stable")
                if parents[child] >= 0
            ]
        found = {"labels": labels} | self.summary(model) | {"links": links}
        if (slopes := getattr(model, "coef_", None)) is not None:
            names, slopes = self.feature_names(model), coding.effects(slopes, self.coding)
            found["strongest_features"] = [
                {"label": label, "for": _largest(names, row), "against": _largest(names, -row)}
                for label, row in zip(labels, slopes, strict=True)
            ]
        return found

    def draw(self, figure: FigureBase, model: Model, data: Data, predictions: Any) -> None:
        from margem_labels.multilabel import pictures

        compared = self.compared(predictions if data.y is None else data.y, predictions)
        links = self.describe(model)["links"]
        pictures.draw(figure, *compared, self.tree.order, links, labelled=data.y is not None)

    def demo(self) -> Demo:
        from margem_labels.multilabel.demo import photographs

        return photographs()

    def estimator_tags(self, tags: Any) -> None:
        super().estimator_tags(tags)
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        tags.classifier_tags.multi_class = False

    def find_labels(self, table: Table, free: list[str]) -> list[str]:
        from margem_labels.multilabel import files

        known = [] if self.classes_ is None else self.labels.tolist()
        if known and all(isinstance(name, str) and table.find(name) for name in known):
            return [table.need(name) for name in known]
        return files.find_labels(table, free, only_labels=bool(self.names and table.has_header))

    def plan_labels(self, tables: Iterable[Table], layout: dict[str, Any]) -> dict[str, Any]:
        from margem_labels.multilabel import files

        return files.plan(tables, layout, self.label_separator, self.ignore_case)

    def read_labels(self, tables: Sequence[Table], layout: dict[str, Any]) -> Any:
        from margem_labels.multilabel import files

        if "label_sets" not in layout:
            layout = layout | self.plan_labels(tables, layout)
        y = files.read(tables, layout, self.known_classes(layout), self.ignore_case)
        by_place = not (layout["label_sets"] or layout["header"]) and self.labels is not None
        return y.to_numpy() if by_place else y

    def write(self, path: Path, data: Data, predictions: Any) -> None:
        from margem_labels.multilabel import files
        from margem_labels.reading import rows

        assert data.layout is not None
        table = self.outputs((), predictions)
        rows.write(
            path,
            data,
            files.answers(data.layout, self.labels.tolist(), table, self.label_separator),
        )

    def verify(self) -> None:
        super().verify()
        if not all(end in range(len(self.labels)) for pair in self.pairs for end in pair):
            raise ValueError("a link does not fit the labels")
        _ = self.tree

    def _pairs(self, batches: Iterable[Data]) -> list[tuple[int, int]]:
        if INDEPENDENT in self.given():
            return []
        if isinstance(self.links, str) and self.links == "tree":
            # In the order of their names, so that the order of y's columns breaks no tie.
            order = np.argsort(self.labels.astype(str), kind="stable").tolist()
            tree = chow_liu(self.outputs((), data.y)[:, order] for data in batches)
            return [(order[first], order[second]) for first, second in tree]
        numbers = {label: number for number, label in enumerate(self.labels.tolist())}
        try:
            return [(numbers[first], numbers[second]) for first, second in self.links]
        except (KeyError, TypeError, ValueError) as error:
            raise CompositionError(
                f"links must be 'none', 'tree' or pairs of the labels {list(numbers)[:20]}, "
                f"not {self.links!r:.200}"
            ) from error


def _largest(names: Sequence[Any], weights: Floats) -> list[Any]:
    return [names[j] for j in np.argsort(-weights, kind="stable")[:3] if weights[j] > 0]
