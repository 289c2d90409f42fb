"""What the tasks on rows of a table share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from margem import InputError, Matrix, learned, setting
from margem_labels import columns, matrices
from margem_labels.columns import Coding, Columns
from margem_labels.table_task import TableTask, listed

if TYPE_CHECKING:
    from margem import Model
    from margem.tables import Table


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

    names: list[str] | None = learned()
    coding: Coding | None = learned()
    classes_: np.ndarray = learned()

    @property
    def feature_names_in_(self) -> np.ndarray | None:
        return None if self.names is None else np.array(self.names, object)

    @property
    def coded_width(self) -> int:
        words = self.coding["categories"].values() if self.coding else ()
        return self.n_features_in_ + sum(len(each) - 1 for each in words)

    def fit_rows(self, X: Any) -> matrices.Rows:
        """Learn the columns, and return the rows."""
        self.names = X.names if isinstance(X, Columns) else column_names(X)
        if self.names and not isinstance(X, Columns):
            X = self._fit_frame(X, self.names)
        raw = isinstance(X, Columns)
        given = X if raw else Columns(matrices.checked(X, finite=not self.fill))
        self.n_features_in_, self.coding = given.shape[1], None
        scale = self.scale if self.scale != "auto" or self.needs_unit_size(given) else False
        if raw and self.scale == "auto" and not scale and "any units" in self.composed_with:
            columns.warn_if_lopsided(given)
        if not (raw or self.fill or scale):
            return matrices.Rows(given.numbers)
        self.coding = columns.learn_coding(given, scale, self.fill)
        return matrices.Rows(columns.coded(given, self.coding))

    def needs_unit_size(self, given: Columns) -> bool:
        """Large numbers would drown the 0/1 features that text becomes."""
        return bool(given.texts)

    def checked_rows(self, X: Any) -> matrices.Rows:
        """Return new rows, coded as those of training were."""
        text = self.coding["categories"] if self.coding else {}
        if self.names and (names := column_names(X)):
            X = self._select(X, names, text)
        given = X if isinstance(X, Columns) else Columns(matrices.checked(X, finite=not self.fill))
        if given.texts.keys() != text.keys():
            raise InputError(f"X must be a data frame or file with the text columns {list(text)}")
        if given.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {given.shape[1]} features, but Model is expecting "
                f"{self.n_features_in_} features as input"
            )
        matrix: Matrix = columns.coded(given, self.coding) if self.coding else given.numbers
        if given is X or self.coding:
            matrices.check_finite(matrix, "X")
        return matrices.Rows(matrix)

    def restated(self, found: dict[str, Any]) -> dict[str, Any]:
        """Undo the scaling."""
        if not self.coding or self.coding["unit"] is None:
            return found
        found = dict(found)
        if "coef_" in found:
            found["coef_"], shift = columns.raw_weights(found["coef_"], self.coding)
            found["intercept_"] = found["intercept_"] - shift
        if "support_vectors_" in found and found["support_vectors_"].shape[1] == self.coded_width:
            found["support_vectors_"] = columns.raw_rows(found["support_vectors_"], self.coding)
        return found

    def label_columns(self, table: Table) -> list[str]:
        """Return the columns of a training table that hold the answers."""
        raise NotImplementedError

    def feature_names(self, model: Model) -> Sequence[Any]:
        """Name the columns of the coded rows; those of a LIBSVM file by their indices."""
        if self.names:
            return columns.coded_names(self.names, self.coding)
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
        columns.verify(self.coding, self.n_features_in_)

    def _fit_frame(self, frame: Any, names: list[str]) -> Any:
        ignored, text = listed(self.ignore), listed(self.categorical)
        if unknown := {*ignored, *text} - set(names):
            raise InputError(f"X has no column named {min(unknown)!r}; it has {names[:20]}")
        if len(set(names)) < len(names):
            raise InputError("X has two columns of the same name; rename one")
        self.names = [name for name in names if name not in ignored]
        if (
            not text
            and (plain := matrices.numbers(frame[self.names] if ignored else frame)) is not None
        ):
            return plain
        split = columns.from_frame(frame, self.names, text, guess=True)
        return split if split.texts else split.numbers

    def _select(self, frame: Any, names: list[str], text: dict[str, list[str]]) -> Any:
        """Take a frame's columns by name."""
        assert self.names is not None
        if missing := set(self.names) - set(names):
            raise InputError(f"X lacks the column {min(missing)!r}, which training had; add it")
        if text:
            return columns.from_frame(frame, self.names, text, guess=False)
        return frame if names == self.names else frame[self.names]


def column_names(X: Any) -> list[str] | None:
    """Return a data frame's column names, if all are text."""
    names = list(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None
