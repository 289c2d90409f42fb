"""One row of features, scored once for each class or label."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from margem import FeatureMap, Floats, Ints, Matrix, Sparse, Task, compiled, learned, limits
from margem_labels.columns.matrices import MatrixRows, SparseRow, stacked


class RowFeatures(FeatureMap):
    """Channel c scores `row @ W[:, c] + b[c]`. The weights are W, row by row, and then b.

    After the channels may come `blank` parts that score zero, and then links, each of which
    scores one further weight.
    """

    width: int = learned(0)
    """The columns of a row."""

    @property
    def blank(self) -> int:
        return 0

    def fit_batches(self, task: Task, batches: Iterable[tuple[Any, Any]]) -> None:
        """The task has settled the columns and the labels, so any one batch shows them."""
        self.fit(task, *next(iter(batches)))

    def lay_out(self, inputs: Sequence[Any], channels: int) -> None:
        self.width, self.channels = stacked(inputs).shape[1], channels
        self.size = (self.width + 1) * channels
        limits.check(self.size, limits.ARRAY_VALUES, "weights", "Use fewer columns or labels.")

    def split(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return W and b."""
        table = weights[: (self.width + 1) * self.channels].reshape(-1, self.channels)
        return table[:-1], table[-1]

    def scores(self, x: Any, weights: Floats) -> Floats:
        return _scores(*self._vector(x), weights, self.width, self.channels, self.blank)

    def scores_many(self, encoded: Sequence[Any], chunk: Ints, weights: Floats) -> Any:
        if isinstance(encoded, MatrixRows):
            block = encoded.matrix[chunk]
        else:
            block = stacked([encoded[number] for number in chunk.tolist()])
        table, bias = self.split(weights)
        return block @ table + bias

    def features(self, x: Any, parts: Sparse) -> Sparse:
        return _features(*self._vector(x), *parts, self.width, self.channels, self.blank)

    def sites(self, x: Any) -> Matrix:
        return stacked([x])

    def attributes(self, weights: Floats) -> dict[str, Any]:
        table, bias = self.split(weights)
        return {"coef_": table.T, "intercept_": bias}

    def verify(self) -> None:
        whole = all(type(count) is int and count > 0 for count in (self.width, self.channels))
        if not whole or self.size < (self.width + 1) * self.channels:
            raise ValueError("the features do not fit their weights")

    def _vector(self, x: Any) -> Sparse:
        row = (x.columns, x.values) if isinstance(x, SparseRow) else (self._every_column, x)
        if (x.width if isinstance(x, SparseRow) else len(x)) != self.width:
            raise ValueError("the row does not fit the features")
        return row

    @cached_property
    def _every_column(self) -> Ints:
        return np.arange(self.width)


@compiled
def _scores(
    columns: Ints, values: Floats, weights: Floats, width: int, channels: int, blank: int
) -> Floats:
    links = weights[(width + 1) * channels :]
    scores = np.empty(channels + blank + len(links))
    for part in range(channels + blank):
        scores[part] = weights[width * channels + part] if part < channels else 0.0
    for link in range(len(links)):
        scores[channels + blank + link] = links[link]
    for k in range(len(columns)):
        value, first = values[k], np.uint64(columns[k] * channels)
        for channel in range(channels):
            scores[channel] += value * weights[first + np.uint64(channel)]
    return scores


@compiled
def _features(
    columns: Ints,
    values: Floats,
    parts: Ints,
    amounts: Floats,
    width: int,
    channels: int,
    blank: int,
) -> Sparse:
    """Place the row and a 1 for the bias in each channel used, and a 1 on each link."""
    most = len(parts)
    for part in parts:
        most += len(columns) * (part < channels)
    index, value, end = np.empty(most, np.int64), np.empty(most), 0
    for p in range(len(parts)):
        part, amount = parts[p], amounts[p]
        if part < channels:
            for k in range(len(columns)):
                if values[k] != 0.0:
                    index[end], value[end] = columns[k] * channels + part, amount * values[k]
                    end += 1
        elif part < channels + blank:
            continue
        else:
            part -= blank
        index[end], value[end] = width * channels + part, amount
        end += 1
    return index[:end], value[:end]
