"""The structured SVM of independent labels, which falls apart into one problem for each.

    min ½‖w‖² + ½b² + C Σ sᵢ·max(0, mᵢ - yᵢ(w·xᵢ + b))

yᵢ is ±1, sᵢ the row's weight, and mᵢ the loss of getting this label wrong in this row. The dual
has one multiplier in [0, C·sᵢ] for each row and no other constraint, so each coordinate has an
exact step. A pass sweeps the rows that the last one found unsettled, then measures the gap.
"""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from margem import (
    CompositionError,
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
from margem_labels.multilabel.tree import INDEPENDENT, PER_LABEL

type _Csr = tuple[Ints, np.ndarray, Floats]
type _Label = tuple[np.ndarray, Floats, Floats, Floats, Floats, np.ndarray]

_WORK = 4
"""The rows that a pass may visit, as a multiple of all rows."""

_PREPARED: WeakKeyDictionary[Problem, tuple[Any, ...]] = WeakKeyDictionary()
"""Kept apart from the learner, so that a fitted model holds no training data."""


class OneVsRest(Learner):
    """An SVM for each label, by coordinate ascent. The fastest for independent labels."""

    structure = "label-tree"
    needs = {INDEPENDENT, PER_LABEL, "additive"}
    gives = {"certified"}
    refuses = {"constraints", "warm_start"}

    C: float = setting(1.0, "The cost of a unit of slack, against ½‖w‖².", above=0)
    max_passes: int = setting(1000, "Stop after this many passes.", low=1)
    tol: float = setting(1e-3, "Stop at this duality gap, relative to the objective.", above=0)

    table: Floats = working()
    """The weights and bias of each label."""
    multipliers: Floats = working()
    unsettled: np.ndarray = working()
    objectives: Floats = working()
    """Each label's primal and dual objective."""

    def start(self, problem: Problem) -> None:
        if problem.options.rivals != "oracle":
            raise CompositionError("one-vs-rest trains against every output; use structured-smo")
        matrix = _kernel_rows(problem) if problem.kernel else stacked(problem.encoded)
        count, _PREPARED[problem] = problem.features.channels, _prepared(problem, matrix)
        self.weights, self.table = problem.feasible(), np.zeros((count, matrix.shape[1] + 1))
        self.multipliers = np.zeros((count, len(problem)))
        self.unsettled = np.ones((count, len(problem)), bool)
        self.objectives = np.tile([1.0, 0.0], (count, 1))

    def step(self, problem: Problem, report: Report) -> None:
        seed = int(problem.random(report.passes).integers(2**31))
        rows, norms, signs, margins = _PREPARED[problem]
        caps = self.C * problem.example_weights

        def advance(label: int) -> None:
            problem.count_calls(0)
            given = signs[label], margins[label], caps
            state = self.table[label], self.multipliers[label], self.unsettled[label]
            _sweep(rows, (*given, *state), norms, seed)
            self.objectives[label] = _measure(rows, (*given, *state))

        problem.threads.each(advance, self._open())
        primal, dual = self.objectives.sum(axis=0).tolist()
        report.objective, report.gap = primal, (primal - dual) / primal if primal else 0.0
        report.converged = not len(self._open())

    def finish(self, problem: Problem, report: Report) -> None:
        if problem.kernel:
            unused = np.zeros(problem.size - self.table.size)
            self.weights = np.concatenate([unused, self.table[:, -1], self.table[:, :-1].ravel()])
        else:
            self.weights = self.table.T.flatten()

    def _open(self) -> Ints:
        primal, dual = self.objectives.T
        return np.flatnonzero(primal - dual > self.tol * primal)


def _kernel_rows(problem: Problem) -> Floats:
    """Return each row in the kernel's feature space, whose weights follow the linear ones."""
    count, first_label = problem.features.channels, sparse.indicator([0])
    linear = (stacked([problem.inputs[0].row]).shape[1] + 1) * count
    rows = np.zeros((len(problem), (problem.size - linear) // count))
    for row, x in zip(rows, problem.encoded, strict=True):
        index, value = problem.features.features(x, first_label)
        row[index[index >= linear] - linear] = value[index >= linear]
    return rows


def _prepared(problem: Problem, matrix: Matrix) -> tuple[Any, ...]:
    """Return the rows as CSR arrays, their squared norms, and by label the y and m of each row."""
    assert problem.loss is not None
    count = problem.features.channels
    if isinstance(matrix, np.ndarray):
        starts = np.arange(len(matrix) + 1) * matrix.shape[1]
        columns, values = np.empty(0, np.int32), matrix.reshape(-1)
    else:
        starts, columns, values = matrix.indptr.astype(np.int64), matrix.indices, matrix.data
    signs = np.where(np.transpose(problem.outputs), 1, -1).astype(np.int8, order="C")
    margins = np.empty(signs.shape)
    for number, example in enumerate(problem.examples):
        penalties = problem.loss.penalties(problem.task, example, 2 * count)
        margins[:, number] = penalties[count:] - penalties[:count]
    margins *= signs
    return (starts, columns, values), _squared_norms(starts, values), signs, margins


@compiled(reorder=True)
def _squared_norms(starts: Ints, values: Floats) -> Floats:
    norms = np.empty(len(starts) - 1)
    for row in range(len(norms)):
        norms[row] = 1.0
        for value in values[starts[row] : starts[row + 1]]:
            norms[row] += value * value
    return norms


@compiled(reorder=True)
def _score(starts: Ints, columns: np.ndarray, values: Floats, row: int, weights: Floats) -> float:
    """Score a row. Dense rows have no `columns`."""
    first, count = np.uint64(starts[row]), np.uint64(starts[row + 1] - starts[row])
    total = weights[len(weights) - 1]
    if len(columns):
        for k in range(count):
            total += values[first + k] * weights[np.uint64(columns[first + k])]
    else:
        for k in range(count):
            total += values[first + k] * weights[k]
    return total


@compiled(reorder=True)
def _sweep(matrix: _Csr, label: _Label, norms: Floats, seed: int) -> None:
    """Step on unsettled rows in random order. A row that stays where it was drops out."""
    starts, columns, values = matrix
    signs, margins, caps, weights, multipliers, unsettled = label
    rows, count = np.empty(len(signs), np.int64), 0
    for row in range(len(signs)):
        rows[count] = row
        count += unsettled[row]
    place = 0
    for _ in range(_WORK * len(signs)):
        if not count:
            return
        place = place if place < count else 0
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
        other = place + (seed * (count - place) >> 31)
        row, rows[other] = rows[other], rows[place]
        short = margins[row] - signs[row] * _score(starts, columns, values, row, weights)
        moved = min(max(multipliers[row] + short / norms[row], 0.0), caps[row])
        step, multipliers[row] = (moved - multipliers[row]) * signs[row], moved
        if step == 0.0:
            count -= 1
            rows[place] = rows[count]
            continue
        rows[place], place = row, place + 1
        weights[len(weights) - 1] += step
        first, length = np.uint64(starts[row]), np.uint64(starts[row + 1] - starts[row])
        if len(columns):
            for k in range(length):
                weights[np.uint64(columns[first + k])] += step * values[first + k]
        else:
            for k in range(length):
                weights[k] += step * values[first + k]


@compiled(reorder=True)
def _measure(matrix: _Csr, label: _Label) -> tuple[float, float]:
    """Return the primal and dual objectives, and mark the rows whose multipliers could move."""
    starts, columns, values = matrix
    signs, margins, caps, weights, multipliers, unsettled = label
    penalty = risk = gain = 0.0
    for weight in weights:
        penalty += 0.5 * weight * weight
    for row in range(len(signs)):
        short = margins[row] - signs[row] * _score(starts, columns, values, row, weights)
        risk += caps[row] * max(short, 0.0)
        gain += multipliers[row] * margins[row]
        unsettled[row] = multipliers[row] < caps[row] if short > 0 else multipliers[row] > 0
    return penalty + risk, gain - penalty
