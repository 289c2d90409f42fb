"""What classify and multilabel share: each input is one row of a table."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from margem import CompositionError, Data, Model, learned, setting
from margem_labels.columns import coding, matrices, schema
from margem_labels.common.table_task import TableTask

if TYPE_CHECKING:
    from margem.tables import Table
    from margem_labels.reading.rows import RowFile


class RowTask(TableTask):
    """A task whose input is one row of an array, sparse matrix, data frame or file."""

    scale: Any = setting(
        "auto",
        "Standardise the columns of numbers. 'auto' does so beside columns of text and for "
        "multilabel, unless every column is near unit size.",
        choices=("auto", True, False),
    )
    first_index: int | None = setting(
        None,
        "The first index of LIBSVM files; 1 if None, unless 0 occurs.",
        low=0,
        high=1,
        kind=int,
    )

    classes_: np.ndarray = learned()

    # Examples

    def fit(self, X: Any, y: Any, classes: Any = None) -> tuple[Sequence[Any], Sequence[Any]]:
        _, columns = schema.first_look(X, self.roles)
        self.fit_batches([Data(columns, y)], classes)
        inputs, from_file = self.inputs(columns), X is columns
        unscaled = self.scale == "auto" and not self.needs_unit_size(self.schema)
        if from_file and unscaled and "any units" in self.composed_with:
            coding.warn_if_lopsided(columns.numbers)
        return inputs, self.outputs(inputs, y)

    def fit_batches(self, batches: Iterable[Data], classes: Any = None) -> None:
        found, _ = schema.first_look(next(iter(batches)).X, self.roles)
        scale = self.scale if self.scale != "auto" or self.needs_unit_size(found) else False
        columns = (found.columns(data.X) for data in batches)
        fitted = coding.learn(columns, scale, self.fill, self.ignore_case)
        self.keep_columns(found.names, found.width, fitted)
        self.fit_labels(batches, classes)

    def fit_labels(self, batches: Iterable[Data], classes: Any) -> None:
        """Learn `classes_`, and whatever else the task takes from y."""
        raise NotImplementedError

    def needs_unit_size(self, columns: schema.Schema) -> bool:
        """Say whether `scale="auto"` applies. Large numbers would drown the 0/1 of categories."""
        return bool(columns.text)

    def inputs(self, X: Any) -> Sequence[Any]:
        return matrices.MatrixRows(self.schema.encode(X))

    @property
    def coded_width(self) -> int:
        return coding.coded_width(self.coding, self.n_features_in_)

    # Results

    def in_user_units(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """Undo the scaling."""
        if not self.coding or self.coding["unit"] is None:
            return attributes
        found = dict(attributes)
        if "coef_" in found:
            scaling = coding.scaling(self.coding, found["coef_"].shape[1])
            found["coef_"], found["intercept_"] = scaling.to_raw(
                found["coef_"], found["intercept_"]
            )
        if "support_vectors_" in found and found["support_vectors_"].shape[1] == self.coded_width:
            found["support_vectors_"] = coding.raw_rows(found["support_vectors_"], self.coding)
        return found

    def feature_names(self, model: Model) -> Sequence[Any]:
        """Name the columns of the coded rows; those of a LIBSVM file by their indices."""
        if self.names:
            return coding.coded_names(self.names, self.coding)
        first = (model.layout_ or {}).get("first_index", 0)
        return range(first, first + self.n_features_in_)

    def summary(self, model: Model) -> dict[str, Any]:
        """Say how the columns were used."""
        layout = model.layout_ or {}
        used = {*layout.get("features", ()), *layout.get("labels", ())}
        if self.coding:
            used -= {name for name, words in self.coding["categories"].items() if not words}
        return {
            "columns": self.n_features_in_,
            "left_out": [name for name in layout.get("columns", ()) if name not in used],
            "scaled": bool(self.coding and self.coding["unit"] is not None),
        }

    def estimator_tags(self, tags: Any) -> None:
        from sklearn.utils import ClassifierTags

        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        tags.input_tags.two_d_array = tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.fill is True

    def verify(self) -> None:
        if not isinstance(self.classes_, np.ndarray) or self.classes_.ndim != 1:
            raise ValueError("the classes are not a list")
        if self.names is not None and len(self.names) != self.n_features_in_:
            raise ValueError("the names do not fit the columns")
        super().verify()

    # Files

    def find_labels(self, table: Table, free: list[str]) -> list[str]:
        """Return the columns that hold the answers, where `label` does not name them."""
        raise NotImplementedError

    def plan_labels(self, tables: Iterable[Table], layout: dict[str, Any]) -> dict[str, Any]:
        """Return the entries of the layout that say how to read the answers."""
        raise NotImplementedError

    def read_labels(self, tables: Sequence[Table], layout: dict[str, Any]) -> Any:
        raise NotImplementedError

    def known_classes(self, layout: dict[str, Any]) -> list[Any]:
        """Return the classes that the words in a file may stand for."""
        return layout.get("classes", []) if self.classes_ is None else self.classes_.tolist()

    def open_file(self, path: Path) -> RowFile:
        from margem_labels.reading import rows

        return rows.open_file(path, self.header, self.names)

    def layout_of(self, opened: Iterable[RowFile], answers: bool) -> dict[str, Any]:
        from margem_labels.reading import libsvm, roles, rows

        fitted = self.schema if self.n_features_in_ else None
        alike = rows.of_format(opened, kind := next(iter(opened)).format)
        if kind == "table":
            if self.first_index is not None and not fitted:
                raise CompositionError("first_index is for LIBSVM files, not tables; unset it")
            tables = (file.table for file in alike)
            layout = roles.plan(self.roles, tables, self.find_labels, fitted, answers)
        else:
            if not fitted:
                settings = "label", "ignore", "categorical"
                schema.refuse_roles(self.roles, settings, "a LIBSVM file has no column names")
            blocks = (block for file in alike for block in file.blocks)
            given = self.first_index, "precomputed" in self.composed_with, self.n_features_in_
            layout = {"format": kind, "labels": ["label"]} | libsvm.measure(blocks, *given)
        if answers:
            layout |= self.plan_labels(rows.label_tables(opened, layout), layout)
        return layout

    def data_of(self, opened: Sequence[RowFile], layout: dict[str, Any], answers: bool) -> Data:
        from margem_labels.reading import rows

        data = rows.read(opened, layout, self.roles, answers)
        data.y = self.read_labels(data.source, layout) if answers else None
        return data
