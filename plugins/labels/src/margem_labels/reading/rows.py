"""Read the files of classify and multilabel, as tables or LIBSVM, and write their answers."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from margem import Data, InputError, files, tables
from margem.tables import Table
from margem_labels.columns.raw import Columns, Roles
from margem_labels.columns.words import Words
from margem_labels.reading import libsvm, roles, sheets
from margem_labels.reading.sheets import Layout


class RowFile(NamedTuple):
    """An open file, which is a table or has LIBSVM blocks."""

    path: Path
    table: Any
    blocks: list[libsvm.Entries]

    @property
    def format(self) -> str:
        return "LIBSVM" if self.blocks else "table"


def open_file(path: Path, header: bool | None, known: Sequence[str] | None) -> RowFile:
    if (content := libsvm.content_of(path)) is None:
        return RowFile(path, sheets.open_table(path, header, known), [])
    return RowFile(path, None, libsvm.parse(path, content))


def of_format(opened: Iterable[RowFile], wanted: str) -> Iterator[RowFile]:
    """Yield the files, refusing any of another format."""
    for file in opened:
        if file.format != wanted:
            raise InputError(
                f"{file.path} is a {file.format} file, but training read a {wanted} file; give one"
            )
        yield file


def label_tables(
    opened: Iterable[RowFile], layout: Layout, answers: bool = True
) -> Iterator[Table]:
    """Yield the tables that hold the labels, under the layout's names."""
    for file in of_format(opened, layout["format"]):
        if file.blocks:
            yield from (block.table for block in file.blocks if len(block.table))
        else:
            yield sheets.aligned(file.table, layout, answers)


def read(opened: Sequence[RowFile], layout: Layout, settings: Roles, answers: bool) -> Data:
    """Return the features with no y. The source is the tables that hold the labels."""
    source = list(label_tables(opened, layout, answers))
    if layout["format"] == "table":
        X, notes = sheets.features(source, layout, settings.fill), roles.notes(layout, answers)
    else:
        X = Columns(libsvm.assemble([block for file in opened for block in file.blocks], layout))
        first = layout["first_index"]
        notes = {"LIBSVM_indices": f"{first} to {first + layout['width'] - 1}"}
    return Data(X, None, layout, source, notes=notes)


def count_words(columns: Iterable[Words]) -> Counter[str]:
    total = Counter[str]()
    for column in columns:
        total.update(column.counts())
    return total


def label_array(labels: list[Any]) -> np.ndarray:
    whole = all(type(label) is int for label in labels)
    return np.array(labels, np.int64) if whole else np.fromiter(labels, object, len(labels))


def write(path: Path, data: Data, answers: dict[str, Any]) -> None:
    """Add columns to a table. For LIBSVM, write a line for each row, as svm-predict does."""
    assert data.layout is not None
    if data.layout["format"] == "table":
        sheets.write(path, data.source, answers)
    elif files.suffix(path) == ".csv" or len(answers) > 1:
        tables.write_table(path, answers)
    else:
        files.write_text(path, "".join(f"{answer}\n" for answer in answers["predicted"]))
