"""Columns of numbers and text as they were read, before they are coded as a matrix."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from margem import Floats, InputError, Ints, Matrix
from margem_labels.columns.words import Words

NUMBER_LIKE = r"^[-+−]?(R?\p{Sc}\s?)?[-+]?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?\s?[%\p{Sc}]?$"
"""A cell that was meant as a number, prices and percentages included. The syntax is polars'."""


@attrs.frozen
class Roles:
    """The settings that say what a table's columns are for, as `TableTask` documents them."""

    label: Any = None
    ignore: Any = None
    categorical: Any = None
    fill: bool = False
    header: bool | None = None
    ignore_case: bool | None = None


def listed(names: Any) -> list[str]:
    """Return the names in a setting, given as a list or as text with commas."""
    items = names.split(",") if isinstance(names, str) else names
    items = items if isinstance(items, list | tuple) else [] if items is None else [items]
    return [str(item).strip() for item in items if str(item).strip()]


@attrs.frozen(eq=False)
class Columns:
    """The features of a file, a data frame or an array. Indexing it selects rows."""

    numbers: Matrix
    """The columns that are not text, in order. NaN is an empty cell."""
    texts: dict[str, Words] = attrs.field(factory=dict)
    names: list[str] | None = None
    """The names of all columns, or None if the source has none."""

    def __len__(self) -> int:
        return int(self.numbers.shape[0])

    def __getitem__(self, rows: Any) -> Columns:
        rows = np.atleast_1d(np.arange(len(self))[rows])
        texts = {name: words.take(rows) for name, words in self.texts.items()}
        return Columns(self.numbers[rows], texts, self.names)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        if self.texts:
            raise InputError(f"the columns {list(self.texts)} hold text, not numbers")
        dense = self.numbers if isinstance(self.numbers, np.ndarray) else self.numbers.toarray()
        return np.array(dense, dtype, copy=copy)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.numbers.shape[1] + len(self.texts)

    @property
    def number_names(self) -> list[str] | None:
        return self.names and [name for name in self.names if name not in self.texts]

    def select(self, names: list[str]) -> Columns:
        """Return some of the named columns, in the order given."""
        if names == self.names:
            return self
        places = {name: place for place, name in enumerate(self.number_names or ())}
        numbers = self.numbers.take([places[name] for name in names if name in places], axis=1)
        return Columns(numbers, {n: self.texts[n] for n in names if n in self.texts}, names)


def joined(parts: Sequence[Columns]) -> Columns:
    """Put tables with the same columns one under another."""
    if len(parts) == 1:
        return parts[0]
    blocks = [part.numbers for part in parts]
    if all(isinstance(block, np.ndarray) for block in blocks):
        numbers = np.concatenate(blocks)
    else:
        from scipy.sparse import csr_array, vstack

        numbers = vstack(list(map(csr_array, blocks)), "csr")
    texts = {name: Words.joined([part.texts[name] for part in parts]) for name in parts[0].texts}
    return Columns(numbers, texts, parts[0].names)


@attrs.frozen(eq=False)
class Selection:
    """The rows of a long table that make up one example, such as the candidates of a choice."""

    table: Columns
    rows: Ints
    """Row numbers, in the shape of the example. -1 stands for a pair that is not listed."""

    def __len__(self) -> int:
        return len(self.rows)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        return np.where(self.rows[..., None] < 0, np.nan, np.asarray(self.table)[self.rows])

    def listed_rows(self) -> Ints:
        return self.rows if self.rows.ndim == 1 else self.rows[self.rows >= 0]
