"""Read the files of classify and multilabel, as tables or LIBSVM, and write their answers."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import polars as pl

from margem import Data, InputError, files, tables
from margem.tables import Table
from margem_labels.columns import Columns
from margem_labels.reading import libsvm, sheets

if TYPE_CHECKING:
    from margem_labels.row_task import RowTask


def read(
    task: RowTask, paths: Sequence[Path], layout: dict[str, Any] | None, answers: bool
) -> Data:
    """Return the features with no y. The source is the tables that hold the labels."""
    contents = [libsvm.content_of(path) for path in paths]
    kinds = ["table" if content is None else "LIBSVM" for content in contents]
    wanted = layout["format"] if layout else kinds[0]
    for path, kind in zip(paths, kinds, strict=True):
        if kind != wanted:
            raise InputError(
                f"{path} is a {kind} file, but training read a {wanted} file; give one"
            )
    if wanted == "table":
        return _read_tables(task, paths, layout, answers)
    parsed = (libsvm.parse(p, text or b"") for p, text in zip(paths, contents, strict=True))
    blocks = [block for file in parsed for block in file]
    if layout is None:
        layout = {"format": wanted, "labels": ["label"]} | libsvm.measure(blocks, task.first_index)
        layout["width"] = task.n_features_in_ or layout["width"]
    columns = Columns(libsvm.assemble(blocks, layout))
    return Data(columns, None, layout, [block.table for block in blocks if len(block.table)])


def write(path: Path, data: Data, answers: dict[str, Any]) -> None:
    """Add columns to a table. For LIBSVM, write a line for each row, as svm-predict does."""
    assert data.layout is not None
    if data.layout["format"] == "table":
        sheets.write(path, data.source, answers)
    elif files.suffix(path) == ".csv" or len(answers) > 1:
        tables.write_table(path, answers)
    else:
        files.write_text(path, "".join(f"{answer}\n" for answer in answers["predicted"]))


def _read_tables(
    task: RowTask, paths: Sequence[Path], layout: dict[str, Any] | None, answers: bool
) -> Data:
    found = [sheets.open_table(path, task.header) for path in paths]
    if layout is None and task.n_features_in_:
        layout = _layout_of_fitted(task, found[0], answers)
    elif layout is None:
        first = found[0]
        if len(found) > 1 and all(table.names == first.names for table in found):
            lines = np.concatenate([table.lines for table in found])
            first = attrs.evolve(first, frame=pl.concat(t.frame for t in found), lines=lines)
        layout = sheets.plan(task, first, task.label_columns(first))
    found = [sheets.aligned(table, layout, answers) for table in found]
    return Data(sheets.features(found, layout, task.fill), None, layout, found)


def _layout_of_fitted(task: RowTask, table: Table, answers: bool) -> dict[str, Any]:
    """Lay out a file for a model that was trained in Python."""
    labels = task.label_columns(table) if answers or len(table.names) > task.n_features_in_ else []
    layout = sheets.plan(task, table, labels if answers or not task.names else [])
    if task.names and table.has_header:
        layout["features"] = task.names
    layout["text"] = list(task.coding["categories"]) if task.coding else []
    return layout
