"""The labels of a file, one to a row."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from margem import InputError
from margem.tables import Table
from margem_labels.columns import words
from margem_labels.columns.raw import Roles
from margem_labels.columns.words import Words
from margem_labels.reading import rows
from margem_labels.reading.sheets import Layout

_FEW_FRACTIONS = 10
_FEW_CLASSES = 20


def plan(tables: Iterable[Table], layout: Layout, roles: Roles) -> dict[str, Any]:
    """List the classes of training files: whole numbers if all are such, and otherwise text."""
    counts = rows.count_words(_column(table, layout) for table in tables)
    present = [word for word in counts if word.lower() not in words.MISSING]
    numbers = set(map(words.whole_number, present))
    whole = bool(numbers) and None not in numbers
    fractions = not whole and all(
        words.as_number(word.replace(",", ".")) is not None for word in present
    )
    half, name = counts.total() / 2, layout["labels"][0]
    most = min(_FEW_FRACTIONS, half) if fractions and present else max(_FEW_CLASSES, half)
    if len(counts) > most and (fractions or roles.label is None):
        raise InputError(
            f"the column {name!r} has {len(counts):,} values in {counts.total():,} rows, so it "
            "holds measurements or names, not classes; name the column of labels with "
            "--set label=NAME"
        )
    if whole:
        return {"whole_labels": True, "classes": sorted(numbers)}
    classes = words.vocabulary(counts, roles.ignore_case, f"the column {name!r}")
    return {"whole_labels": False, "classes": classes}


def read(
    tables: Sequence[Table], layout: Layout, classes: list[Any], ignore_case: bool | None
) -> np.ndarray:
    """Return the class of each row. A label that is none of the `classes` is kept as it is."""
    whole = layout.get("whole_labels", all(type(label) is int for label in classes))
    found = []
    for table in tables:
        column = _column(table, layout)
        labels = words.as_classes(column.spellings, classes, whole, ignore_case)
        for place, label in enumerate(labels if whole else ()):
            if isinstance(label, str) and label.lower() in words.MISSING:
                row, name = int((column.codes == place).argmax()), layout["labels"][0]
                table.refuse(row, f"{name} is {label!r}; label this row or remove it")
        found.append(rows.label_array(labels)[column.codes])
    return np.concatenate(found)


def _column(table: Table, layout: Layout) -> Words:
    if len(layout["labels"]) != 1:
        raise InputError(f"label must name one column of {table.path}, not {len(layout['labels'])}")
    cells = table.frame[name := layout["labels"][0]]
    if cells.has_nulls():
        other = ", or name another column with --set label=NAME" * (layout["format"] == "table")
        table.refuse(cells.is_null().arg_true()[0], f"{name} is empty; fill it in{other}")
    if layout["format"] == "LIBSVM" and (several := cells.str.contains(",", literal=True)).any():
        table.refuse(several.arg_true()[0], "several labels; use the multilabel task")
    return Words.of_series(cells)
