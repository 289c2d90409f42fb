"""The labels of a file: several 0/1 columns, or one column that lists them."""

import itertools
import logging
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from margem import InputError
from margem.tables import Table
from margem_labels.reading import sheets
from margem_labels.table_task import TableTask

log = logging.getLogger("margem")

_FRACTION = r"^[-+]?\d*\.\d+$"


def label_columns(task: TableTask, table: Table) -> list[str]:
    """Return the columns that `label` names, else the closing run of 0/1 columns, else the last."""
    if task.label is not None:
        return sheets.named(table, task.label)
    ignored = sheets.named(table, task.ignore)
    names = [name for name in table.names if name not in ignored]
    run = list(itertools.takewhile(lambda name: sheets.is_flag(table, name), names[::-1]))[::-1]
    if len(run) == len(names) or (not run and table.frame[names[-1]].str.contains(_FRACTION).any()):
        raise InputError(
            f"cannot tell which columns of {table.path} are labels; "
            "name them with --set label=FIRST..LAST"
        )
    if len(run) > 1:
        log.warning("the labels are %s..%s; --set label=FIRST..LAST changes that", run[0], run[-1])
    return run or names[-1:]


def labels(tables: Sequence[Table], layout: dict[str, Any]) -> Any:
    """Return a frame of 0/1 columns, or a set of labels for each row."""
    names = layout["labels"]
    if "label_sets" not in layout:
        flags = len(names) > 1 or all(sheets.is_flag(table, names[0]) for table in tables)
        layout["label_sets"] = layout["format"] == "LIBSVM" or not flags
    if not layout["label_sets"]:
        columns = {n: np.concatenate([sheets.flags(table, n) for table in tables]) for n in names}
        return pl.DataFrame(columns)
    cells = sheets.words([table.frame[names[0]] for table in tables])
    marked = cells.str.contains("[,;|]").any()
    gap = re.compile(layout.setdefault("label_gap", "[,;|]" if marked else r"[,;|\s]"))
    sets = {cell: frozenset(_words(cell, gap)) for cell in cells.unique()}
    return [sets[cell] for cell in cells]


def answers(layout: dict[str, Any], classes: list[Any], marks: np.ndarray) -> dict[str, Any]:
    """Lay predictions out as the labels of training were."""
    if layout["format"] == "table" and not layout.get("label_sets", True):
        return {f"predicted {label}": on for label, on in zip(classes, marks.T, strict=True)}
    gap, words = "," if layout["format"] == "LIBSVM" else ";", np.array(list(map(str, classes)))
    return {"predicted": [gap.join(words[row > 0]) for row in marks]}


def _words(cell: str, gap: re.Pattern[str]) -> list[Any]:
    listed = cell[1:-1] if cell[:1] + cell[-1:] in ("[]", "{}") else cell
    words = (word.strip(" '\"") for word in gap.split(listed))
    return [int(w) if re.fullmatch(r"-?\d{1,18}", w) else w for w in words if w]
