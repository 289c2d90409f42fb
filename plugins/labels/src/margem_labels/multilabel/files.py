"""The labels of a file: several 0/1 columns, or one column that lists them."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from margem import InputError
from margem.tables import Table
from margem_labels.columns import words
from margem_labels.columns.words import Words
from margem_labels.reading import roles, sheets
from margem_labels.reading.sheets import Layout

_FRACTION = r"^[-+]?\d*\.\d*[1-9]\d*$"
_MARKS = ",;|"


def find_labels(table: Table, free: list[str], only_labels: bool) -> list[str]:
    """Return the closing run of 0/1 columns, or else the last column, which lists labels.

    Unless `only_labels` are free, a 0/1 column before the run shows that features can be 0/1
    too, so that the run may start with one.
    """
    flags = [sheets.is_flag(table, name) for name in free]
    run = free[len(free) - len(list(itertools.takewhile(bool, reversed(flags)))) :]
    if run:
        doubt = not only_labels and (len(run) == len(free) or sum(flags) > len(run))
        roles.last_column(table, run[-1:])
    else:
        run = roles.last_column(table, free)
        doubt = table.frame[run[0]].str.contains(_FRACTION).any()
    if doubt:
        raise InputError(
            f"cannot tell which columns of {table.path} are labels; "
            "name them with --set label=FIRST..LAST"
        )
    return run


def plan(
    tables: Iterable[Table], layout: Layout, separator: str | None, ignore_case: bool | None
) -> dict[str, Any]:
    """Say whether the labels are listed in one column and, if so, how, and which there are."""
    if len(layout["labels"]) > 1:
        return {"label_sets": False}
    (name,) = layout["labels"]
    cells, flags = Counter[str](), layout["format"] == "table" and separator is None
    for table in tables:
        flags = flags and sheets.is_flag(table, name)
        cells.update(Words.of_series(table.frame[name]).counts())
    if flags:
        return {"label_sets": False}
    gap = _gap(cells, name) if separator is None else re.escape(separator)
    counts = Counter[str]()
    for cell, count in cells.items():
        counts.update(dict.fromkeys(_split(cell, gap), count))
    known = words.vocabulary(counts, ignore_case, f"the column {name!r}")
    classes = dict.fromkeys(words.as_classes(known, [], True, False))
    return {"label_sets": True, "label_gap": gap, "classes": list(classes)}


def read(
    tables: Sequence[Table], layout: Layout, classes: list[Any], ignore_case: bool | None
) -> Any:
    """Return a frame of 0/1 columns, or a set of labels for each row."""
    names = layout["labels"]
    if not layout["label_sets"]:
        columns = {n: np.concatenate([sheets.flags(table, n) for table in tables]) for n in names}
        return pl.DataFrame(columns)
    cells = Words.of_series(pl.concat([table.frame[names[0]] for table in tables]))
    lists = [_split(cell, layout["label_gap"]) for cell in cells.spellings]
    spellings = list(dict.fromkeys(itertools.chain.from_iterable(lists)))
    label = dict(
        zip(spellings, words.as_classes(spellings, classes, True, ignore_case), strict=True)
    )
    sets = [frozenset(map(label.get, own)) for own in lists]
    return [sets[code] for code in cells.codes.tolist()]


def answers(
    layout: Layout, classes: list[Any], marks: np.ndarray, separator: str | None
) -> dict[str, Any]:
    """Lay predictions out as the labels of training were."""
    if layout["format"] == "table" and not layout.get("label_sets", True):
        return {f"predicted {label}": on for label, on in zip(classes, marks.T, strict=True)}
    gap = "," if layout["format"] == "LIBSVM" else separator or ";"
    names = np.array(list(map(str, classes)))
    return {"predicted": [gap.join(names[row > 0]) for row in marks]}


def _gap(cells: Iterable[str], name: str) -> str:
    """Return a pattern for what parts the labels: one of the marks, or else spaces."""
    used = [mark for mark in _MARKS if any(mark in cell for cell in cells)]
    if len(used) > 1:
        raise InputError(
            f"the column {name!r} has both {used[0]!r} and {used[1]!r}; say which parts the "
            f'labels, as in --set "label_separator={used[1]}"'
        )
    return f"[{_MARKS}]" if used else rf"[{_MARKS}\s]"


def _split(cell: str, gap: str) -> list[str]:
    listed = cell[1:-1] if cell[:1] + cell[-1:] in ("[]", "{}") else cell
    found = (words.tidy(word).strip(" '\"") for word in re.split(gap, listed))
    return [word for word in found if word]
