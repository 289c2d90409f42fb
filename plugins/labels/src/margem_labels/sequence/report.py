"""What `margem evaluate` and `margem inspect` say of a tagger."""

from typing import Any

import numpy as np

from margem import Floats, Ints, Model
from margem_labels.common import figures
from margem_labels.sequence import chunks, tags
from margem_labels.sequence.features.chain import ChainFeatures

_TRANSITIONS, _FEATURES_PER_TAG = 10, 3


def compare(y: Any, predictions: Any, lengths: Ints) -> tuple[list[Any], Ints, Ints]:
    """Return the tags on either side, seen in training or not, and both sides as numbers."""
    true, predicted = (tags.flattened(side, lengths.tolist()) for side in (y, predictions))
    classes = tags.classes_of(true.found, predicted.found)
    return classes.tolist(), true.numbered(classes), predicted.numbered(classes)


def evaluate(y: Any, predictions: Any, lengths: Ints) -> dict[str, Any]:
    classes, true, predicted = compare(y, predictions, lengths)
    hits, owner = true == predicted, np.repeat(np.arange(len(lengths)), lengths)
    result: dict[str, Any] = {
        "sentences": len(lengths),
        "tokens": len(true),
        "accuracy": float(hits.mean()),
        "sentence_accuracy": 1 - len(np.unique(owner[~hits])) / len(lengths),
    }
    if scheme := chunks.scheme_of(classes):
        counts = chunks.counts(scheme, true, predicted, np.diff(owner, prepend=-1) > 0)
        overall = figures.rates(*(count.sum() for count in counts))
        result |= {f"chunk_{name}": float(rate) for name, rate in overall.items()}
        right, wanted, found = counts
        result["chunks"] = figures.per_class(scheme.type_names, right, wanted, found, "type")
    sides = true[hits], true, predicted
    right, wanted, found = (np.bincount(side, minlength=len(classes)) for side in sides)
    return result | {"tags": figures.per_class(classes, right, wanted, found, "tag")}


def link_scores(model: Model) -> Floats | None:
    """Return the table of links, with -inf for those forbidden, if the model is a plain chain."""
    fitted: Any = model.composition_
    if not isinstance(fitted.features, ChainFeatures) or fitted.learner.weights is None:
        return None
    return fitted.features.attributes(fitted.learner.weights)["transitions_"] + fitted.task.barriers


def describe(model: Model) -> dict[str, Any]:
    fitted: Any = model.composition_
    classes, links = fitted.task.classes_.tolist(), link_scores(model)
    result = {"tags": classes, "forbidden_transitions": int(fitted.task.banned.sum())}
    if links is None:
        return result
    strongest = (-links.ravel()).argsort(kind="stable")[:_TRANSITIONS]
    earlier, later = [*classes, "(start)"], [*classes, "(end)"]
    result["top_transitions"] = [
        {"from": earlier[a], "to": later[b], "weight": float(links[a, b])}
        for a, b in zip(*np.divmod(strongest, len(links)), strict=True)
        if links[a, b] > 0
    ]
    if not fitted.kernel:
        table = fitted.features.attributes(fitted.learner.weights)["coef_"]
        result["feature_count"] = table.shape[1]
        result["top_features"] = _top_features(fitted.features, classes, table)
    return result


def _top_features(features: ChainFeatures, classes: list[Any], table: Floats) -> list[Any]:
    columns, owners = np.nonzero(table.T > 0)
    rows = []
    for number, tag in enumerate(classes):
        own = columns[owners == number]
        best = own[(-table[number, own]).argsort(kind="stable")[:_FEATURES_PER_TAG]]
        for name, weight in zip(features.feature_names(best), table[number, best], strict=True):
            rows.append({"tag": tag, "feature": name, "weight": float(weight)})
    return rows
