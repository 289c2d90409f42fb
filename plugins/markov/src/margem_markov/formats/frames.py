"""Take a pandas or polars data frame as a table, so that it is read as its CSV file would be."""

from typing import Any

import numpy as np
import polars as pl

from margem import InputError
from margem.tables import Table

_NAME = "the data frame"


def is_frame(source: Any) -> bool:
    return hasattr(source, "columns")


def as_table(frame: Any) -> Table:
    """Return the cells as text. In errors, a row's line is its position, counted from 0."""
    frame = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
    labels = list(frame.columns)
    named = labels != list(range(len(labels)))
    names = [str(label if named else label + 1) for label in labels]
    if len(set(names)) < len(names):
        raise InputError(f"{_NAME} has two columns with one name; rename one")
    if not len(frame):
        raise InputError(f"{_NAME} has no rows of data")
    cells = {name: _text(frame[label]) for name, label in zip(names, labels, strict=True)}
    return Table(_NAME, pl.DataFrame(cells), np.arange(len(frame)), ",", named)


def _text(column: Any) -> pl.Series:
    if not isinstance(column, pl.Series):  # Polars converts most pandas types only with pyarrow.
        plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf"
        if column.dtype.kind == "m":
            column, plain = column.dt.total_seconds(), True
        if plain:
            column = pl.Series(column.to_numpy())
        else:
            cells = column.astype("string").to_numpy(object, na_value=None)
            column = pl.Series(cells.tolist(), dtype=pl.String)
    if column.dtype == pl.Duration:
        column = column.dt.total_microseconds() / 1e6
    if column.dtype.is_float():
        column = column.fill_nan(None)
    if column.dtype.is_nested() or column.dtype == pl.Object:
        column = pl.Series([None if cell is None else str(cell) for cell in column.to_list()])
    return column.cast(pl.String).str.strip_chars().replace("", None)
