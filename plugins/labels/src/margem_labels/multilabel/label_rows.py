"""What the two SVMs of this task share: the rows that every label scores, as plain arrays."""

from typing import Any, NamedTuple

import numpy as np

from margem import (
    Floats,
    Ints,
    Learner,
    Matrix,
    Problem,
    Report,
    compiled,
    setting,
    sparse,
    working,
)
from margem_labels.columns.matrices import stacked
from margem_labels.multilabel.features import LabelFeatures
from margem_labels.multilabel.tree import PER_LABEL

type Csr = tuple[Ints, np.ndarray, Floats, float]
"""Row starts, columns (none if the rows are dense), values, and the feature of the bias."""


class LabelRows(NamedTuple):
    matrix: Csr
    norms: Floats
    """The squared length of each row, with the bias."""
    margins: Floats
    """The loss of getting each label of each row wrong."""
    order: Ints
    """The rows that count, each once, in an order that depends only on what they hold."""
    shares: Floats
    """The weight of each row in `order`, with that of its copies."""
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


class LabelSvm(Learner):
    """A learner of the structured SVM that keeps a weight vector for each label."""

    structure = "label-tree"
    needs = {PER_LABEL, "additive"}
    gives = {"certified"}
    refuses = {"constraints", "warm_start", "training rivals"}

    C: float = setting(1.0, "The cost of a unit of slack, against ½‖w‖².", above=0)
    max_passes: int = setting(1000, "Stop after this many passes.", low=1)

    table: Floats = working()
    """The weights and bias of each label."""

    def start(self, problem: Problem) -> None:
        rows = problem.workspace["rows"] = _label_rows(problem)
        self.weights = problem.feasible()
        self.table = np.zeros((problem.features.channels, rows.width + 1))

    def finish(self, problem: Problem, report: Report) -> None:
        self.weights = problem.workspace["rows"].weights_from(self.table)

    def decision_function(self, problem: Problem) -> Floats:
        scores = super().decision_function(problem)
        return scores[:, 0] if problem.task.is_flat else scores


def _label_rows(problem: Problem) -> LabelRows:
    """Take the rows as they are from this plugin's feature map, or else ask the map for them."""
    rows: Matrix
    if type(problem.features) is LabelFeatures:
        rows, places, bias = stacked(problem.encoded), None, 1.0
    else:
        (rows, places), bias = _through_features(problem), 0.0
    matrix, margins = _as_csr(rows, bias), _margins(problem)
    answers = _as_csr(np.column_stack([margins, problem.outputs]), 0.0)
    keys = _fingerprints(matrix, 0) + _fingerprints(answers, rows.shape[1])
    _, order, copies = np.unique(keys, return_index=True, return_inverse=True)
    shares = np.bincount(order[copies], problem.example_weights, len(problem))
    order, norms = order[shares[order] > 0], _squared_norms(matrix)
    return LabelRows(matrix, norms, margins, order, shares, rows.shape[1], problem.size, places)


def _as_csr(rows: Matrix, bias: float) -> Csr:
    if isinstance(rows, np.ndarray):
        return np.arange(len(rows) + 1) * rows.shape[1], np.empty(0, np.int32), rows.ravel(), bias
    return rows.indptr.astype(np.int64), rows.indices, rows.data, bias


def _margins(problem: Problem) -> Floats:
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


@compiled
def _fingerprints(matrix: Csr, first_column: int) -> np.ndarray:
    """Return a 64-bit hash of each row, which is the same whether it is dense or sparse."""
    starts, columns, values, _ = matrix
    bits, keys, half = values.view(np.uint64), np.zeros(len(starts) - 1, np.uint64), np.uint64(32)
    for row in range(len(keys)):
        for k in range(starts[row], starts[row + 1]):
            column = np.uint64(first_column + (columns[k] if len(columns) else k - starts[row]))
            key = (bits[k] ^ bits[k] >> half) + column * np.uint64(0x9E3779B97F4A7C15)
            key = (key ^ key >> half) * np.uint64(0xBF58476D1CE4E5B9)
            key = (key ^ key >> half) * np.uint64(0x94D049BB133111EB)
            keys[row] += key ^ key >> half if values[k] != 0.0 else np.uint64(0)
    return keys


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
