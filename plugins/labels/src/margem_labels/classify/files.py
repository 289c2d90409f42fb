"""The labels of a file, one to a row."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from margem import InputError
from margem.tables import Table

_FEW_FRACTIONS = 10


def labels(sheets: Sequence[Table], layout: dict[str, Any]) -> np.ndarray:
    """Return whole numbers where all labels are such (`+1` and `1.0` are 1), and otherwise text."""
    (name,) = layout["labels"]
    words = [table.text(name) for table in sheets]
    if layout["format"] == "LIBSVM":
        for table, column in zip(sheets, words, strict=True):
            if (several := column.str.contains(",", literal=True)).any():
                table.refuse(several.arg_true()[0], "several labels; use the multilabel task")
    training = "whole_labels" not in layout
    if layout.get("whole_labels", True) and all(t.numeric_share(name) == 1 for t in sheets):
        numbers = np.concatenate([table.numbers(name) for table in sheets])
        if ((numbers == numbers.round()) & (abs(numbers) < 2**53)).all():
            layout["whole_labels"] = True
            return numbers.astype(np.int64)
        if training and len(np.unique(numbers)) > min(_FEW_FRACTIONS, len(numbers) / 2):
            raise InputError(
                f"{sheets[0].path}: the column {name!r} holds measurements, not classes; "
                "name the column of labels with --set label=NAME"
            )
    if layout.setdefault("whole_labels", False):
        return np.array([_whole(word) for column in words for word in column], object)
    return np.concatenate([column.to_numpy() for column in words])


def as_classes(found: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Replace labels by the classes, of a model trained in Python, that are spelled the same."""
    known = {str(label): label for label in classes.tolist()}
    return np.fromiter((known.get(str(label), label) for label in found.tolist()), object)


def _whole(word: str) -> int | str:
    return int(word) if word.removeprefix("-").removeprefix("+").isdecimal() else word
