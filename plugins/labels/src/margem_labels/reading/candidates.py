"""Read long tables, with a line for each candidate and a 1 on those that were chosen."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np

from margem import Ints
from margem.tables import Table
from margem_labels.columns import words
from margem_labels.columns.raw import Columns, Roles
from margem_labels.columns.words import Words
from margem_labels.reading import sheets
from margem_labels.reading.sheets import Layout


class Lines(NamedTuple):
    """The lines of all files, in order."""

    tables: list[Table]
    features: Columns
    chosen: np.ndarray | None
    keys: list[Ints]
    """For each key column, a number for each line. Lines of different files share none."""

    def groups(self, keyed: bool) -> list[Ints]:
        """Return the lines of each value of the first key or, unless `keyed`, of each file."""
        sizes = [len(table) for table in self.tables]
        owners = self.keys[0] if keyed else np.arange(len(sizes)).repeat(sizes)
        return np.split(owners.argsort(kind="stable"), np.bincount(owners).cumsum()[:-1])

    def locate(self, line: int) -> tuple[Table, int]:
        for table in self.tables:
            if line < len(table):
                break
            line -= len(table)
        return table, int(line)

    def refuse(self, line: int, message: str) -> NoReturn:
        table, row = self.locate(line)
        table.refuse(row, message)

    def write(self, path: Path, picked: Sequence[Any]) -> None:
        """Write the tables again, with a column that has a 1 on the picked lines."""
        predicted = np.zeros(len(self.features), np.uint8)
        predicted[np.hstack(picked)] = 1
        sheets.write(path, self.tables, {"predicted": predicted})


def read(opened: Sequence[Table], layout: Layout, roles: Roles, answers: bool) -> Lines:
    tables = [sheets.aligned(table, layout, answers) for table in opened]
    features = sheets.features(tables, layout, roles.fill)
    chosen = np.hstack([sheets.flags(t, layout["labels"][0]) for t in tables]) if answers else None
    keys = []
    for name in layout["keys"]:
        blocks = [numbered(table, name, roles.ignore_case) for table in tables]
        starts = np.cumsum([0, *(block.max() + 1 for block in blocks[:-1])])
        keys.append(np.hstack([block + at for block, at in zip(blocks, starts, strict=True)]))
    return Lines(tables, features, chosen, keys)


def numbered(table: Table, name: str, ignore_case: bool | None) -> Ints:
    """Number the ids of a column in the order of their first lines."""
    column = Words.of_series(table.text(name))
    known = words.vocabulary(column.counts(), ignore_case, f"the column {name!r} of {table.path}")
    places = words.places_in(known, column.spellings, ignore_case)
    return Words.of(places.tolist()).codes[column.codes]
