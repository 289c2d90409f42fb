"""The rows that every label scores, in the form that this plugin's compiled learners take."""

from typing import Any, NamedTuple

import numpy as np

from margem import Floats, Ints, Matrix, Problem, compiled, sparse
from margem_labels.columns.matrices import stacked
from margem_labels.multilabel.features import LabelFeatures

type Csr = tuple[Ints, np.ndarray, Floats, float]
"""Row starts, columns (none if the rows are dense), values, and the feature of the bias."""


class LabelRows(NamedTuple):
    matrix: Csr
    norms: Floats
    """The squared length of each row, with the bias."""
    width: int
    size: int
    places: Ints | None
    """The place among the model's weights of each label's for each column, unless it is plain."""

    def weights_from(self, table: Floats) -> Floats:
        """Return the model's weights, from a row of weights and a bias for each label."""
        weights = np.zeros(self.size)
        if self.places is None:
            weights[: table.size] = table.T.ravel()
        else:
            weights[self.places] = table[:, :-1]
        return weights


def label_rows(problem: Problem) -> LabelRows:
    """Take the rows as they are from this plugin's feature map, or else ask the map for them."""
    rows: Matrix
    if type(problem.features) is LabelFeatures:
        rows, places, bias = stacked(problem.encoded), None, 1.0
    else:
        (rows, places), bias = _through_features(problem), 0.0
    if isinstance(rows, np.ndarray):
        starts = np.arange(len(rows) + 1) * rows.shape[1]
        matrix: Csr = starts, np.empty(0, np.int32), rows.reshape(-1), bias
    else:
        matrix = rows.indptr.astype(np.int64), rows.indices, rows.data, bias
    return LabelRows(matrix, _squared_norms(matrix), rows.shape[1], problem.size, places)


def margins_of(problem: Problem) -> Floats:
    """Return the loss of getting each label of each row wrong, under a loss that adds up."""
    count, loss = problem.features.channels, problem.loss
    if hasattr(loss, "penalties_many"):
        packed = loss.penalties_many(problem.task, problem.examples, [2 * count] * len(problem))
        table = packed.values.reshape(len(problem), -1)
    else:
        table = np.array([loss.penalties(problem.task, e, 2 * count) for e in problem.examples])
    return (table[:, count:] - table[:, :count]) * np.where(problem.outputs, 1.0, -1.0)


def _through_features(problem: Problem) -> tuple[Floats, Ints]:
    """Return the features of each row with the first label on, and every label's places for them.

    Under a kernel these are the rows in its feature space, and the bias is one of their columns.
    """
    features, first = problem.features.features, sparse.indicator([0])
    columns, width, witnesses = np.full(problem.size, -1), 0, list[Any]()
    rows = np.zeros((len(problem), 0))
    for number, x in enumerate(problem.encoded):
        index, value = features(x, first)
        if (used := columns[index]).min(initial=0) < 0:
            new = index[used < 0]
            columns[new], width = np.arange(width, width + len(new)), width + len(new)
            witnesses.append((x, used := columns[index]))
            rows, narrower = np.zeros((len(problem), width)), rows[:number]
            rows[:number, : narrower.shape[1]] = narrower
        rows[number][used] = value
    places = np.empty((problem.features.channels, width), np.int64)
    for label, own in enumerate(places):
        for x, used in witnesses:
            own[used] = features(x, sparse.indicator([label]))[0]
    return rows, places


@compiled(reorder=True)
def _squared_norms(matrix: Csr) -> Floats:
    starts, _, values, bias = matrix
    norms = np.empty(len(starts) - 1)
    for row in range(len(norms)):
        norms[row] = bias * bias
        for value in values[starts[row] : starts[row + 1]]:
            norms[row] += value * value
    return norms


@compiled(reorder=True, lean=True, inner=True)
def row_score(matrix: Csr, row: int, weights: Floats) -> float:
    starts, columns, values, bias = matrix
    first, count = np.uint64(starts[row]), np.uint64(starts[row + 1] - starts[row])
    total = bias * weights[len(weights) - 1]
    if len(columns):
        for k in range(count):
            total += values[first + k] * weights[np.uint64(columns[first + k])]
    else:
        for k in range(count):
            total += values[first + k] * weights[k]
    return total


@compiled(reorder=True, lean=True, inner=True)
def add_row(matrix: Csr, row: int, step: float, weights: Floats) -> None:
    starts, columns, values, bias = matrix
    first, count = np.uint64(starts[row]), np.uint64(starts[row + 1] - starts[row])
    weights[len(weights) - 1] += step * bias
    if len(columns):
        for k in range(count):
            weights[np.uint64(columns[first + k])] += step * values[first + k]
    else:
        for k in range(count):
            weights[k] += step * values[first + k]
