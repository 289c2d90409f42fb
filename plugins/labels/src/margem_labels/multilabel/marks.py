"""Sets of labels as users give them: a 0/1 matrix, or a collection of labels for each row."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from margem import InputError, limits
from margem_labels.columns import frames, labelling, matrices

_FORMS = "y must be a 0/1 matrix with a column for each label, or a set of labels for each row"


def is_flat(y: Any) -> bool:
    """Say whether y is a single label: a class for each row, or a column that is not 0/1."""
    if hasattr(y, "tocsr"):
        return False
    if (table := matrices.numbers(y)) is not None:
        return table.ndim == 1 or (table.shape[1:] == (1,) and not np.isin(table, (-1, 0, 1)).all())
    kinds = set(map(type, y)) if frames.as_frame(y) is None and isinstance(y, Iterable) else ()
    return bool(kinds) and all(
        issubclass(k, str | bytes) or not issubclass(k, Collection) for k in kinds
    )


def two_classes(y: Any) -> np.ndarray:
    """Return the classes of a single label, which stand for off and on."""
    if len(classes := labelling.distinct(labelling.as_labels(y))) != 2:
        raise InputError(
            f"Only binary classification is supported for a flat y, but it has {len(classes)} "
            f"class{'es' * (len(classes) != 1)}. Use the classify task, or else {_FORMS}"
        )
    return classes


def from_flat(y: Any, classes: np.ndarray) -> np.ndarray:
    """Return the 0/1 column of a single label."""
    numbers = labelling.numbered(labels := labelling.as_labels(y), classes)
    if (numbers < 0).any():
        raise InputError(f"y has {labels.item(numbers.argmin())!r}; give one of {classes.tolist()}")
    return numbers.astype(np.uint8)[:, None]


def are_sets(y: Any) -> bool:
    """Tell collections of labels from a matrix. Equally long lists of numbers are a matrix."""
    if getattr(y, "ndim", 1) == 2 or hasattr(y, "columns"):
        return False
    return (table := matrices.numbers(y)) is None or table.ndim != 2


def column_names(y: Any) -> list[Any] | None:
    """Return the names of a data frame's columns, unless they are only numbered from 0."""
    if (frame := frames.as_frame(y)) is None:
        return None
    keys = frames.column_keys(frame, "y")
    if frames.is_unnamed(keys):
        return None
    return list(keys.values() if all(type(key) is int for key in keys.values()) else keys)


def in_order(y: Any, labels: list[Any]) -> Any:
    """Return the columns of a data frame in the order of the labels, if both have names."""
    if (frame := frames.as_frame(y)) is None:
        return y
    keys, names = frames.column_keys(frame, "y"), list(map(str, labels))
    unnamed = frames.is_unnamed(keys) or labels == list(range(len(labels)))
    if unnamed and keys.keys() != set(names):
        return frame
    return frame[[keys[name] for name in frames.find(names, keys, "y")]]


def from_matrix(y: Any) -> np.ndarray:
    """Check a matrix of 1 for on, and 0 or -1 for off."""
    table = matrices.checked(y, "y")
    limits.check(table.shape[1], limits.CLASSES, "labels", "Keep the commonest.")
    _check_size(*table.shape)
    table = table if isinstance(table, np.ndarray) else table.toarray()
    if not (valid := (table == 0) | (abs(table) == 1)).all():
        row, column = np.argwhere(~valid)[0]
        raise InputError(f"y[{row}, {column}] is {table[row, column]:g}, but {_FORMS} (as a set)")
    return (table > 0).view(np.uint8)


def labels_in(sets: Sequence[Collection[Any]]) -> np.ndarray:
    """Return the distinct labels, in order."""
    return labelling.distinct(_flat(sets))


def from_sets(sets: Sequence[Collection[Any]], classes: np.ndarray) -> np.ndarray:
    """Return the 0/1 matrix over `classes`."""
    labels = _flat(sets)
    _check_size(len(sets), len(classes))
    known = {label: number for number, label in enumerate(classes.tolist())}
    if new := set(labels.tolist()) - known.keys():
        raise InputError(
            f"y has the new label {min(new, key=str)!r}; "
            "list every label in classes= on the first call of partial_fit"
        )
    marks = np.zeros((len(sets), len(classes)), np.uint8)
    rows = np.arange(len(sets)).repeat([len(row) for row in sets])
    marks[rows, [known[label] for label in labels.tolist()]] = 1
    return marks


def _flat(sets: Sequence[Collection[Any]]) -> np.ndarray:
    for number, row in enumerate(sets):
        if isinstance(row, str | bytes) or not isinstance(row, Collection):
            raise InputError(f"y[{number}] is {row!r:.40}, but {_FORMS}")
    return labelling.as_labels([label for row in sets for label in row])


def _check_size(rows: int, labels: int) -> None:
    limits.check(rows * labels, limits.ARRAY_VALUES, "rows times labels", "Keep the commonest.")
