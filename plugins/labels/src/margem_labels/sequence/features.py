"""The features of a linear chain."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from margem import FeatureMap, Floats, Ints, Matrix, Sparse, Task, compiled, learned
from margem_labels.sequence.sentence import Sentence


class Encoded(NamedTuple):
    starts: Ints
    indices: Any
    values: Floats
    dense: Any


class ChainFeatures(FeatureMap):
    """A weight for each feature with each tag, and one for each pair of neighbouring tags."""

    structure = "sequence"
    gives = {"linear", "sites"}

    width: int = learned(0)

    def fit(self, task: Task, inputs: Sequence[Sentence], outputs: Sequence[Any]) -> list[Encoded]:
        self.channels, self.width = len(inputs[0].barriers) - 1, inputs[0].tokens.shape[1]
        self.size = self.width * self.channels + (self.channels + 1) ** 2
        return self.encode(inputs)

    def encode(self, inputs: Sequence[Sentence]) -> list[Encoded]:
        rows = inputs[0].tokens
        row, column = np.nonzero(rows)
        starts = np.searchsorted(row, np.arange(len(rows) + 1))
        indices, values = column.astype(np.int32), rows[row, column]
        return [
            Encoded(
                starts[x.first : x.first + x.length + 1],
                indices,
                values,
                rows[x.first : x.first + x.length],
            )
            for x in inputs
        ]

    def scores(self, x: Encoded, weights: Floats) -> Floats:
        return _scores(x.starts, x.indices, x.values, weights, self.channels)

    def features(self, x: Encoded, parts: Sparse) -> Sparse:
        return _features(x.starts, x.indices, x.values, *parts, self.channels, self.width)

    def sites(self, x: Encoded) -> Matrix:
        return x.dense


@compiled
def _scores(starts: Ints, indices: Any, values: Floats, weights: Floats, n_tags: int) -> Floats:
    length, n_links = len(starts) - 1, (n_tags + 1) ** 2
    scores = np.zeros(length * n_tags + n_links)
    for t in range(length):
        out = scores[t * n_tags :]
        for k in range(starts[t], starts[t + 1]):
            row, value = weights[indices[k] * n_tags :], values[k]
            for tag in range(n_tags):
                out[tag] += value * row[tag]
    for link in range(n_links):
        scores[length * n_tags + link] = weights[len(weights) - n_links + link]
    return scores


@compiled
def _features(
    starts: Ints,
    indices: Any,
    values: Floats,
    parts: Ints,
    amounts: Floats,
    n_tags: int,
    width: int,
) -> Sparse:
    first_link, count = (len(starts) - 1) * n_tags, 0
    for part in parts:
        t = part // n_tags
        count += starts[t + 1] - starts[t] if part < first_link else 1
    index, value, end = np.empty(count, np.int64), np.empty(count), 0
    for p in range(len(parts)):
        if parts[p] >= first_link:
            index[end], value[end] = width * n_tags + parts[p] - first_link, amounts[p]
            end += 1
            continue
        t, tag = divmod(parts[p], n_tags)
        for k in range(starts[t], starts[t + 1]):
            index[end], value[end] = indices[k] * n_tags + tag, amounts[p] * values[k]
            end += 1
    return index, value
