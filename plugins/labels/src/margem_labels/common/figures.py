"""Precision, recall and F1 from counts, and the tables that `margem evaluate` prints."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from margem import Floats, Ints
from margem_labels.columns import labelling


def rates(right: Any, true: Any, predicted: Any) -> dict[str, Floats]:
    """Return precision, recall and F1 from counts or arrays of counts; 0 where undefined."""
    return {
        "precision": right / np.maximum(predicted, 1),
        "recall": right / np.maximum(true, 1),
        "f1": 2 * right / np.maximum(true + predicted, 1),
    }


def per_class(
    labels: Sequence[Any], right: Ints, true: Ints, predicted: Ints, heading: str = "label"
) -> list[dict[str, Any]]:
    """Return a table with the rates and the support of each label."""
    columns = rates(right, true, predicted) | {"support": true}
    return [
        {heading: label} | {name: column[number].item() for name, column in columns.items()}
        for number, label in enumerate(labels)
    ]


def confusion(truth: Any, predictions: Any) -> tuple[list[Any], Ints]:
    """Return the labels on either side, and counts with a row for each true label."""
    sides = [labelling.as_labels(side) for side in (truth, predictions)]
    classes = labelling.union(sides)
    true, predicted = (labelling.numbered(side, classes) for side in sides)
    count = len(classes)
    counts = np.bincount(true * count + predicted, minlength=count * count)
    return classes.tolist(), counts.reshape(count, count)


def from_confusion(labels: Sequence[Any], counts: Ints) -> list[dict[str, Any]]:
    """Return the table of `per_class` for what `confusion` returned."""
    return per_class(labels, counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0))
