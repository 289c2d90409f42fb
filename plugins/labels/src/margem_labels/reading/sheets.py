"""Read tables of features: settle what each column is for, and find it again in later files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import polars as pl

from margem import Floats, InputError, tables
from margem.tables import Table
from margem_labels.columns import Columns
from margem_labels.table_task import TableTask, listed

_AMOUNT = r"^[-+]?(R?\p{Sc} ?)?[-+]?\d+([.,]\d+)* ?[%\p{Sc}]?$"
_SAMPLE_ROWS = 2000
_ROW_NAMES = {"id", "index", "rowid", "rownames", "unnamed:0", "1"}
_FLAGS = dict.fromkeys(["1", "1.0", "1,0", "+1", "true", "yes", "y", "x"], 1) | dict.fromkeys(
    ["0", "0.0", "0,0", "-1", "false", "no", "n", ""], 0
)


def open_table(path: Path, header: bool | None) -> Table:
    """Read a table. A first row such as `0,1,2,label` is a header too."""
    table = tables.read_table(path, header=header)
    if header is None and not table.has_header and len(table) > 2:
        *first, last = table.frame.row(0)
        counting = first == [str(number) for number in range(len(first))]
        rest = table.frame[1:, -1]
        if counting and last and last[0].isalpha() and not (rest == last).any():
            return tables.read_table(path, header=True)
    return table


def named(table: Table, names: Any) -> list[str]:
    """Return the columns that a setting names; `first..last` stands for a run of them."""
    if isinstance(names, str) and (whole := table.find(names)):
        return [whole]
    found = []
    for name in listed(names):
        ends = [name] if table.find(name) else name.split("..", 1)
        places = sorted(table.names.index(table.need(end)) for end in ends)
        found += table.names[places[0] : places[-1] + 1]
    return list(dict.fromkeys(found))


def label_column(task: TableTask, table: Table) -> str:
    """Return the one column that holds the answers."""
    kept = [name for name in table.names if name not in named(table, task.ignore)]
    labels = named(table, task.label) or kept[-1:]
    if len(labels) != 1:
        raise InputError(f"label must name one column of {table.path}, not {len(labels)}")
    return labels[0]


def plan(
    task: TableTask, table: Table, labels: Sequence[str], keys: Sequence[str] = ()
) -> dict[str, Any]:
    """Return the layout of a training table. A first column of row names is left out."""
    apart = {*labels, *keys, *named(table, task.ignore)}
    first = table.names[0]
    row_names = table.has_header and tables.name_key(first) in _ROW_NAMES
    if row_names and table.frame[first].n_unique() == len(table):
        apart.add(first)
    if not (features := [name for name in table.names if name not in apart]):
        raise InputError(f"{table.path} has no column of features beside the answers; add one")
    text = named(table, task.categorical)
    sample = table.frame.gather_every(1 + len(table) // _SAMPLE_ROWS)
    unsure = [column.name for column in _plain_numbers(sample, features) if column.has_nulls()]
    text += [name for name in unsure if not _meant_as_numbers(table, name)]
    return {
        "format": "table",
        "columns": table.names,
        "header": table.has_header,
        "labels": list(labels),
        "keys": list(keys),
        "features": features,
        "text": [name for name in features if name in text],
    }


def aligned(table: Table, layout: dict[str, Any], answers: bool) -> Table:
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


def features(sheets: Sequence[Table], layout: dict[str, Any], fill: bool) -> Columns:
    """Return the features of aligned tables, one under another."""
    numeric = [name for name in layout["features"] if name not in layout["text"]]
    blocks = [_numbers(table, numeric, fill) for table in sheets]
    texts = {name: words([table.frame[name] for table in sheets]) for name in layout["text"]}
    numbers = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
    return Columns(numbers, texts, layout["features"])


def words(columns: Sequence[pl.Series]) -> pl.Series:
    """Join columns of text, with accents spelled one way. Case counts, and a warning says so."""
    cells = pl.concat(columns).fill_null("")
    distinct = cells.unique()
    if not distinct.equals(normal := distinct.str.normalize("NFC")):
        cells, distinct = cells.str.normalize("NFC"), normal.unique()
    tables.warn_of_case(distinct, cells.name)
    return cells


def is_flag(table: Table, name: str) -> bool:
    """Say whether a column holds only 1 and 0, or yes and no."""
    return not _flags(table, name).has_nulls()


def flags(table: Table, name: str) -> np.ndarray:
    """Return a column of 1 and 0, or yes and no. An empty cell is no."""
    found = _flags(table, name)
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


def _meant_as_numbers(table: Table, name: str) -> bool:
    """Prices and percentages count too, so that they are refused rather than taken for words."""
    amounts = table.frame[name].str.contains(_AMOUNT)
    return table.numeric_share(name) > 0.5 or 2 * amounts.sum() > amounts.count()


def _flags(table: Table, name: str) -> pl.Series:
    words = table.frame[name].fill_null("").str.to_lowercase()
    return words.replace_strict(_FLAGS, default=None, return_dtype=pl.Int8)


def _plain_numbers(frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    return frame[list(names)].cast(pl.Float64, strict=False)


def _numbers(table: Table, names: Sequence[str], fill: bool) -> Floats:
    """Convert all columns at once, then look again at those with a cell that is not plain."""
    if not names:
        return np.empty((len(table), 0))
    numbers = _plain_numbers(table.frame, names).to_numpy(order="c", writable=True)
    for place in np.flatnonzero(~np.isfinite(numbers).all(axis=0)).tolist():
        try:
            numbers[:, place] = table.numbers(names[place], missing=fill)
        except InputError as error:
            raise InputError(
                f"{error}. Or train with --set fill=true (for empty cells), "
                f"ignore={names[place]} or categorical={names[place]}"
            ) from error
    return numbers
