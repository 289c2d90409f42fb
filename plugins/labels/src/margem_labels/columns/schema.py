"""The columns that a model was trained on, and how later inputs are matched to them."""

from collections.abc import Iterable, Sequence, Sized
from itertools import groupby, pairwise
from typing import Any

import attrs
import numpy as np

from margem import CompositionError, InputError, Matrix
from margem_labels.columns import coding, frames, matrices, raw
from margem_labels.columns.coding import Coding
from margem_labels.columns.raw import Columns, Roles, Selection


@attrs.frozen(eq=False)
class Schema:
    """Columns are matched by name. Position counts only where one side has no names."""

    width: int
    names: list[str] | None = None
    text: Sequence[str] = ()
    """The columns of categories."""
    coding: Coding | None = None
    ignore_case: bool | None = None
    fillable: bool = True
    """Whether the task has the setting `fill`, for messages to offer."""

    def columns(self, X: Any, what: str = "X") -> Columns:
        """Return this schema's columns of an array, a sparse matrix, a data frame or a file."""
        if isinstance(X, Selection):
            X = X.table[X.listed_rows()]
        elif isinstance(X, list) and X and isinstance(X[0], Columns):
            return self.joined(X)
        if isinstance(X, Columns):
            found = self._of_file(X, what)
        elif (frame := frames.as_frame(X)) is not None:
            found = frames.columns_of(frame, self.keys_in(frame, what), self.text, what)
        else:
            found = Columns(matrices.checked(X, what, finite=False))
        if (found.texts or self.text) and (differing := found.texts.keys() ^ set(self.text)):
            raise InputError(
                f"{what} must be a data frame or a file with text in the columns "
                f"{list(self.text)} alone, as in training, but {min(differing)!r} differs"
            )
        if found.shape[1] != self.width:
            raise InputError(
                f"{what} has {found.shape[1]} features, but Model is expecting "
                f"{self.width} features as input"
            )
        return found

    def encode(self, X: Any, what: str = "X") -> Matrix:
        """Return the checked matrix that learners see."""
        if type(X) is np.ndarray and not (self.coding or X.dtype.names):  # The commonest case.
            rows = matrices.checked(X, what, fillable=self.fillable)
            if rows.shape[1] == self.width:
                return rows
        columns = self.columns(X, what)
        if not len(columns):
            raise InputError(f"{what} has no rows; give at least one")
        return self._coded(columns, what)

    def joined(self, examples: Sequence[Any]) -> Columns:
        """Return the rows of many small tables, one under another."""
        parts: list[Columns] = []
        for table, run in groupby(enumerate(examples), _table_behind):
            if table is None:
                parts += (self.columns(x, f"X[{number}]") for number, x in run if _row_count(x))
            else:
                rows = np.concatenate([x.listed_rows() for _, x in run])
                parts.append(self.columns(Selection(table, rows)))
        return raw.joined(parts)

    def encode_each(self, examples: Sequence[Any], allow_empty: bool = False) -> list[Matrix]:
        """Do as `encode` for many small tables, at about the cost of one."""
        sizes = list(map(_row_count, examples))
        if 0 in sizes and not allow_empty:
            raise InputError(f"X[{sizes.index(0)}] has no rows; give at least one")
        if not any(sizes):
            return list(examples)
        columns = self.joined(examples)
        try:
            matrix = self._coded(columns, "X")
        except InputError:
            for number, x in enumerate(examples):  # Name the example that is at fault.
                if sizes[number]:
                    self.encode(x, f"X[{number}]")
            raise
        bounds = np.cumsum([0, *sizes]).tolist()
        return [matrix[begin:end] for begin, end in pairwise(bounds)]

    def _coded(self, columns: Columns, what: str) -> Matrix:
        return coding.coded(columns, self.coding, self.ignore_case, what, self.fillable)

    def _of_file(self, X: Columns, what: str) -> Columns:
        if not (self.names and X.names) or X.names == self.names:
            return X
        own = frames.find(self.names, X.names, what)
        found, names = X.select(own), dict(zip(own, self.names, strict=True))
        texts = {names[name]: words for name, words in found.texts.items()}
        return Columns(found.numbers, texts, self.names)

    def keys_in(self, frame: Any, what: str) -> dict[str, Any]:
        """Map each of this schema's columns to its key in a data frame."""
        keys = frames.column_keys(frame, what)
        names = self.names or [str(place) for place in range(self.width)]
        if keys.keys() == set(names) or (self.names and not frames.is_unnamed(keys)):
            own = frames.find(names, keys, what)
            keys = {name: keys[found] for name, found in zip(names, own, strict=True)}
        elif len(keys) == len(names) and self.names:
            keys = dict(zip(names, keys.values(), strict=True))
        return keys


def has_names(X: Any) -> bool:
    return isinstance(X, Selection | Columns) or frames.as_frame(X) is not None


def any_names(examples: Iterable[Any]) -> bool:
    """Say whether any of many inputs has named columns."""
    return any(map(has_names, {type(x): x for x in examples}.values()))


def first_look(X: Any, roles: Roles, what: str = "X") -> tuple[Schema, Any]:
    """Return the schema of a training table, with no coding yet, and X in a form that it takes."""
    if (frame := frames.as_frame(X)) is not None:
        names, text = frames.feature_columns(frame, roles, what)
        if not names:
            raise InputError(f"{what} has no column of features; give one")
        keys = frames.column_keys(frame)
        X = frames.columns_of(frame, {name: keys[name] for name in names}, text, what)
        if frames.is_unnamed(keys) and len(names) == len(keys) and not text:
            X = Columns(X.numbers)
    elif not has_names(X):
        refuse_roles(roles, ("ignore", "categorical"), f"{what} has no column names")
        X = Columns(matrices.checked(X, what, finite=False))
    table = X.table if isinstance(X, Selection) else X
    return Schema(table.shape[1], table.names, list(table.texts)), X


def refuse_roles(roles: Roles, settings: Iterable[str], reason: str) -> None:
    """Refuse settings that name columns, where they could not be used."""
    for name in settings:
        if raw.listed(getattr(roles, name)):
            raise CompositionError(
                f"{name} names columns, but {reason}; give a data frame or a table, or unset it"
            )


def _table_behind(numbered: tuple[int, Any]) -> Columns | None:
    return numbered[1].table if isinstance(numbered[1], Selection) else None


def _row_count(x: Any) -> int:
    if isinstance(x, Selection):
        return len(x.listed_rows())
    if getattr(x, "shape", None):
        return int(x.shape[0])
    return len(x) if isinstance(x, Sized) else 1  # Which `columns` goes on to refuse.
