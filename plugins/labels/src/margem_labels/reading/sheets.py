"""Open tables, take their cells as a layout says, and write them again with answers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import polars as pl

from margem import Floats, InputError, files, tables
from margem.tables import Table
from margem_labels.columns import raw
from margem_labels.columns.raw import NUMBER_LIKE, Columns
from margem_labels.columns.words import MISSING, Words

type Layout = dict[str, Any]
"""How a task's files are read. A model stores it, and `reading.roles.plan` lists its keys."""

_FLAGS = dict.fromkeys(["1", "+1", "true", "yes", "y", "x"], 1) | dict.fromkeys(
    ["0", "-1", "false", "no", "n", ""], 0
)


def open_table(path: Path, header: bool | None, known: Sequence[str] | None = None) -> Table:
    """Read a table. A first row with numbers is a header if it has the `known` names.

    So is a row such as `0,1,2,label`, which pandas writes for an array and one named column.
    """
    if files.suffix(path) == ".arff":
        raise InputError(
            f"{path} is an ARFF file, which margem does not read; save it as CSV with a header"
        )
    table = tables.read_table(path, header=header)
    if header is None and not table.has_header:
        *first, last = cells = [cell or "" for cell in table.frame.row(0)]
        counting = first == [str(number) for number in range(len(first))]
        worded = known and not all(name.isdecimal() for name in known)
        listed = (
            known and worded and {*map(tables.name_key, known)} <= {*map(tables.name_key, cells)}
        )
        if listed or (counting and len(table) > 2 and last and stands_out(table.frame[:, -1])):
            return tables.read_table(path, header=True)
    return table


def is_word(column: pl.Series) -> pl.Series:
    """Mark the cells that are neither missing nor meant as numbers."""
    missing = column.str.to_lowercase().is_in(MISSING)
    return (~missing & ~column.str.contains(NUMBER_LIKE)).fill_null(False)


def stands_out(column: pl.Series) -> bool:
    """Say whether a column's first cell is a word that no other cell holds, as a name would be."""
    return is_word(column[:1])[0] and not (column[1:] == column[0]).any()


def aligned(table: Table, layout: Layout, answers: bool) -> Table:
    """Give a table's columns the layout's names: by name, or by place if a header is missing."""
    if table.has_header and layout["header"]:
        names = {table.need(name): name for name in (*layout["keys"], *layout["features"])}
        for name in layout["labels"]:
            if found := table.need(name) if answers else table.find(name):
                names[found] = name
    else:
        order = layout["columns"]
        if len(table.names) != len(order) and not answers:
            order = [name for name in order if name not in layout["labels"]]
        if len(table.names) != len(order):
            raise InputError(
                f"{table.path} has {len(table.names)} columns, and the training table had "
                f"{len(layout['columns'])}; give the same columns, in the same order"
            )
        names = dict(zip(table.names, order, strict=True))
    return attrs.evolve(table, frame=table.frame.rename(names))


def features(sheets: Sequence[Table], layout: Layout, fill: bool) -> Columns:
    """Return the features of aligned tables, one under another."""
    numeric = [name for name in layout["features"] if name not in layout["text"]]
    names = layout["features"] if layout.get("named", True) else None
    parts = []
    for table in sheets:
        texts = {name: Words.of_series(table.frame[name]) for name in layout["text"]}
        parts.append(Columns(_numbers(table, numeric, fill), texts, names))
    return raw.joined(parts)


def is_flag(table: Table, name: str) -> bool:
    """Say whether a column holds only 1 and 0, or yes and no."""
    return not _flags(table.frame[name].unique()).has_nulls()


def flags(table: Table, name: str) -> np.ndarray:
    """Return a column of 1 and 0, or yes and no. An empty cell is no."""
    column = Words.of_series(table.frame[name])
    found = _flags(pl.Series(column.spellings)).gather(column.codes)
    if found.has_nulls():
        row = found.is_null().arg_true()[0]
        remedy = "give 1 or 0, or name the answers' column with --set label=NAME"
        table.refuse(row, f"{name} is {table.frame[name][row][:40]!r}; {remedy}")
    return found.to_numpy().astype(bool)


def write(path: Path, sheets: Sequence[Table], answers: dict[str, Any]) -> None:
    """Write the tables that were read, with further columns at the end."""
    frame = pl.concat([table.frame for table in sheets], how="diagonal")
    frame = frame.drop(answers, strict=False).hstack(pl.DataFrame(answers))
    by_name = {".tsv": "\t", ".csv": ";" if sheets[0].separator == ";" else ","}
    tables.write_table(path, frame, by_name.get(path.suffix.lower(), sheets[0].separator))


def _flags(column: pl.Series) -> pl.Series:
    cells = column.fill_null("").str.to_lowercase().str.replace(r"(\d)[.,]0+$", "$1")
    return cells.replace_strict(_FLAGS, default=None, return_dtype=pl.Int8)


def _numbers(table: Table, names: Sequence[str], fill: bool) -> Floats:
    """Convert all columns at once, then look again at those with a cell that is not plain.

    Between semicolons even 1.150 is not plain, since the point may part thousands.
    """
    if not names:
        return np.empty((len(table), 0))
    plain = table.frame[list(names)].cast(pl.Float64, strict=False)
    numbers = plain.to_numpy(order="c", writable=True)
    doubtful = ~np.isfinite(numbers).all(axis=0) | (table.separator == ";")
    for place in np.flatnonzero(doubtful).tolist():
        try:
            numbers[:, place] = table.numbers(names[place], missing=fill)
        except InputError as error:
            raise InputError(
                f"{error}. Or train with --set fill=true (for empty cells), "
                f"ignore={names[place]} or categorical={names[place]}"
            ) from error
    return numbers
