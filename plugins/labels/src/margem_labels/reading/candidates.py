"""Read long tables, with a line for each candidate and a 1 on those that were chosen."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
import polars as pl

from margem import InputError, Ints, Matrix
from margem.tables import Table
from margem_labels import columns
from margem_labels.candidate_task import CandidateTask
from margem_labels.reading import sheets


class Lines(NamedTuple):
    """The lines of all files, in order."""

    tables: list[Table]
    layout: dict[str, Any]
    features: Matrix
    chosen: np.ndarray | None
    keys: pl.DataFrame
    groups: list[Ints]
    """The lines of each example."""

    def refuse(self, line: int, message: str) -> NoReturn:
        for table in self.tables:
            if line < len(table):
                break
            line -= len(table)
        table.refuse(int(line), message)

    def write(self, path: Path, picked: Sequence[Any]) -> None:
        """Write the tables again, with a column that has a 1 on the picked lines."""
        predicted = np.zeros(len(self.keys), np.uint8)
        predicted[np.hstack(picked)] = 1
        sheets.write(path, self.tables, {"predicted": predicted})


def read(
    task: CandidateTask,
    paths: Sequence[Path],
    layout: dict[str, Any] | None,
    answers: bool,
    find_keys: Callable[[Table], list[str]],
    inner: int = 0,
) -> Lines:
    """Group lines by file and by the first key, unless there are only `inner` keys."""
    found = [sheets.open_table(path, task.header) for path in paths]
    if layout is None:
        first = found[0]
        keys = sheets.named(first, task.keys) or find_keys(first)
        unlabelled = not answers and len(first.names) <= len(keys) + task.n_features_in_
        labels = [] if unlabelled else [sheets.label_column(task, first)]
        layout = sheets.plan(task, first, labels, keys)
    found = [sheets.aligned(table, layout, answers) for table in found]
    raw = sheets.features(found, layout, task.fill)
    if "coding" not in layout:
        layout["coding"] = columns.learn_coding(raw, False, task.fill)
    if answers and layout["labels"][0] in layout["keys"]:
        raise InputError(f"{paths[0]} needs a last column with a 1 on each chosen line; add it")
    chosen = np.hstack([sheets.flags(t, layout["labels"][0]) for t in found]) if answers else None
    names = [pl.DataFrame([sheets.words([t.text(key)]) for key in layout["keys"]]) for t in found]
    groups, start = [], 0
    for frame in names:
        grouped = numbered(frame[:, 0]) if frame.width > inner else np.zeros(len(frame), int)
        order = start + grouped.argsort(kind="stable")
        groups += np.split(order, np.bincount(grouped).cumsum()[:-1])
        start += len(frame)
    features = columns.coded(raw, layout["coding"])
    return Lines(found, layout, features, chosen, pl.concat(names), groups)


def numbered(names: pl.Series) -> Ints:
    """Number names in the order of their first lines."""
    known = pl.Enum(names.unique(maintain_order=True))
    return names.cast(known).to_physical().to_numpy().astype(np.int64)
