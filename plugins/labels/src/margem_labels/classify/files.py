"""The labels of a file, one to a row."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from margem import InputError
from margem.tables import Table
from margem_labels.reading import sheets

_FEW_FRACTIONS = 10
_FEW_CLASSES = 20


def labels(tables: Sequence[Table], layout: dict[str, Any]) -> np.ndarray:
    """Return whole numbers where all labels are such (`+1` and `1.0` are 1), and otherwise text."""
    (name,) = layout["labels"]
    columns, training = [table.text(name) for table in tables], "whole_labels" not in layout
    if layout["format"] == "LIBSVM":
        for table, column in zip(tables, columns, strict=True):
            if (several := column.str.contains(",", literal=True)).any():
                table.refuse(several.arg_true()[0], "several labels; use the multilabel task")
    words, numbers = sheets.words(columns), None
    if layout.get("whole_labels", True) and all(t.numeric_share(name) == 1 for t in tables):
        numbers = np.concatenate([table.numbers(name) for table in tables])
    whole = numbers is not None and ((numbers == numbers.round()) & (abs(numbers) < 2**53)).all()
    if training:
        layout["whole_labels"], half = bool(whole), len(words) / 2
        most = max(_FEW_CLASSES, half) if whole or numbers is None else min(_FEW_FRACTIONS, half)
        if words.n_unique() > most:
            raise InputError(
                f"{tables[0].path}: the column {name!r} has {words.n_unique():,} values in "
                f"{len(words):,} rows, so it holds measurements or names, not classes; "
                "name the column of labels with --set label=NAME"
            )
    if whole and numbers is not None:
        return numbers.astype(np.int64)
    return (
        np.array(list(map(_whole, words)), object) if layout["whole_labels"] else words.to_numpy()
    )


def as_classes(found: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Replace labels by the classes, of a model trained in Python, that are spelled the same."""
    known = {str(label): label for label in classes.tolist()}
    return np.fromiter((known.get(str(label), label) for label in found.tolist()), object)


def _whole(word: str) -> int | str:
    return int(word) if word.removeprefix("-").isdecimal() and len(word) < 16 else word
