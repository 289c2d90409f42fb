"""Labels of any type, and the class numbers that stand for them."""

import warnings
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from margem import CompositionError, Floats, InputError, Ints, limits
from margem_labels.columns.words import is_missing


def as_labels(y: Any) -> np.ndarray:
    """Return labels as a flat array. Labels of mixed types keep their types."""
    if isinstance(y, list | tuple) and (kinds := set(map(type, y))) - {list, np.ndarray}:
        numeric = all(issubclass(kind, Real | np.bool_) for kind in kinds)
        if not (numeric or all(issubclass(kind, str) for kind in kinds)):
            return np.fromiter(y, object, len(y))
    try:
        labels = np.asarray(y)
    except ValueError as error:
        raise InputError("y holds lists; for sets of labels use the multilabel task") from error
    if labels.ndim == 2 and labels.shape[1] == 1:
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected; it is flattened"
        warnings.warn(message, DataConversionWarning, stacklevel=2)
        return labels[:, 0]
    if labels.ndim != 1:
        raise InputError(
            f"y should be a 1d array of labels, but has shape {labels.shape}; "
            "for sets of labels use the multilabel task"
        )
    return labels


def distinct(labels: np.ndarray) -> np.ndarray:
    """Return the classes in order, refusing missing labels and measurements."""
    if labels.dtype == object:
        try:
            found = _ordered(set(labels.tolist()))
        except TypeError as error:
            raise InputError("y holds sets or lists; for those use the multilabel task") from error
        classes = np.fromiter(found, object, len(found))
    else:
        classes = np.unique(labels)
    for label in classes[: limits.CLASSES].tolist():
        if is_missing(label):
            raise InputError("y has a missing label (None or NaN); label that row or drop it")
        if isinstance(label, complex) or (isinstance(label, float) and not label.is_integer()):
            raise InputError(
                f"Unknown label type: continuous. y holds {label!r}, but classes are whole "
                "numbers or names; group the values, or convert them to text"
            )
    limits.check(len(classes), limits.CLASSES, "classes", "Check that these are the labels.")
    return classes


def union(groups: Iterable[Any]) -> np.ndarray:
    """Return the classes of several arrays or lists of labels together, in order."""
    found = [distinct(as_labels(group)) for group in groups]
    if len(found) == 1:
        return found[0]
    if len({classes.dtype.kind for classes in found}) > 1:
        return distinct(as_labels([label for classes in found for label in classes.tolist()]))
    return distinct(np.concatenate(found))


def numbered(labels: np.ndarray, classes: np.ndarray) -> Ints:
    """Return each label's place in the sorted `classes`, or -1 if it is not there."""
    kinds = {labels.dtype.kind, classes.dtype.kind}
    if kinds <= set("biuf") or kinds == {"U"}:
        places = np.searchsorted(classes[:-1], labels)
        places[classes[places] != labels] = -1
        return places
    known = {label: number for number, label in enumerate(classes.tolist())}
    return np.array([known.get(label, -1) for label in labels.tolist()], np.int64)


def check_same_kind(labels: np.ndarray, classes: np.ndarray) -> None:
    """Refuse text for a model of numbers, or the reverse, which would all count as wrong."""
    label, known = labels.item(0), classes.item(0)
    if isinstance(label, str) != isinstance(known, str):
        raise InputError(
            f"y has labels such as {label!r}, but training had such as {known!r}; "
            "convert them to that type"
        )


def class_weights(wanted: Any, classes: np.ndarray, totals: Floats) -> Floats:
    """Return each class's weight, from a dict or, if "balanced", from its total weight."""
    if isinstance(wanted, str) and wanted == "balanced":
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1.0)
    if not isinstance(wanted, Mapping) or not all(
        isinstance(weight, Real) and 0 <= float(weight) < np.inf for weight in wanted.values()
    ):
        raise CompositionError(
            "class_weight must be 'balanced' or weights by label, none negative, as in "
            f"{{'rare': 5}} with the quotes, not {wanted!r}"
        )
    labels = classes.tolist()
    if (unknown := wanted.keys() - set(labels)) and not wanted.keys() >= set(labels):
        raise CompositionError(
            f"class_weight names {_ordered(unknown)[0]!r}, but the classes are {labels[:20]}"
        )
    return np.array([wanted.get(label, 1.0) for label in labels], float)


def _ordered(labels: Iterable[Any]) -> list[Any]:
    try:
        return sorted(labels)
    except TypeError:
        return sorted(labels, key=lambda label: (type(label).__name__, str(label)))
