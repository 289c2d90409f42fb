"""The structured SVM of independent labels, which separates into one binary SVM for each.

    min ½‖w‖² + ½b² + C Σ sᵢ·max(0, mᵢ - yᵢ(w·xᵢ + b))

yᵢ is ±1, sᵢ the row's weight, and mᵢ the loss of getting this label wrong in this row. The dual
has one multiplier in [0, C·sᵢ] for each row and no other constraint, so each coordinate has an
exact step (Hsieh and others 2008). A pass sweeps the rows whose multipliers could still move, and
then measures the duality gap.
"""

import numpy as np

from margem import Floats, Ints, Problem, Report, compiled, setting, shuffle, working
from margem_labels.multilabel.label_rows import Csr, LabelSvm, add_row, row_score
from margem_labels.multilabel.tree import INDEPENDENT

type _Label = tuple[np.ndarray, Floats, Floats, Floats, Floats, np.ndarray]
"""One label's y, m and C·s, and then its weights, multipliers and mask of active rows."""

_VISITS = 4
"""The rows that a pass may visit, as a multiple of all rows."""


class OneVsRest(LabelSvm):
    """An SVM for each label, by coordinate ascent. The fastest for independent labels."""

    needs = {*LabelSvm.needs, INDEPENDENT}

    tol: float = setting(1e-3, "Stop at this duality gap, relative to the objective.", above=0)

    multipliers: Floats = working()
    active: np.ndarray = working()
    objectives: Floats = working()
    """Each label's primal and dual objective."""

    def start(self, problem: Problem) -> None:
        super().start(problem)
        count, rows = len(self.table), problem.workspace["rows"]
        signs = np.where(np.transpose(problem.outputs), 1, -1).astype(np.int8, order="C")
        problem.workspace.update(signs=signs, margins=rows.margins.T.copy())
        self.multipliers = np.zeros((count, len(problem)))
        self.active = np.ones((count, len(problem)), bool)
        self.objectives = np.tile([1.0, 0.0], (count, 1))

    def step(self, problem: Problem, report: Report) -> None:
        seed = int(problem.random(report.passes).integers(2**31))
        rows, signs, margins = map(problem.workspace.__getitem__, ("rows", "signs", "margins"))
        caps = self.C * rows.shares

        def advance(label: int) -> None:
            problem.count_calls(0)
            given = signs[label], margins[label], caps
            state = self.table[label], self.multipliers[label], self.active[label]
            _sweep(rows.matrix, (*given, *state), rows.order, rows.norms, seed)
            self.objectives[label] = _measure(rows.matrix, (*given, *state), rows.order)

        problem.threads.each(advance, self._unconverged())
        primal, dual = self.objectives.sum(axis=0).tolist()
        report.objective, report.gap = primal, (primal - dual) / primal if primal else 0.0
        report.converged = not len(self._unconverged())

    def _unconverged(self) -> Ints:
        primal, dual = self.objectives.T
        return np.flatnonzero(primal - dual > self.tol * primal)


@compiled(reorder=True)
def _sweep(matrix: Csr, label: _Label, order: Ints, norms: Floats, seed: int) -> None:
    """Step on active rows in random order. A row whose multiplier stays put drops out."""
    signs, margins, caps, weights, multipliers, active = label
    rows, count, visits = np.empty(len(signs), np.int64), 0, 0
    for row in order:
        rows[count] = row
        count += active[row]
    while count and visits < _VISITS * len(order):
        seed, kept = shuffle(rows[:count], seed), 0
        for row in rows[:count]:
            shortfall = margins[row] - signs[row] * row_score(matrix, row, weights)
            moved = min(max(multipliers[row] + shortfall / norms[row], 0.0), caps[row])
            step, multipliers[row] = (moved - multipliers[row]) * signs[row], moved
            if step != 0.0:
                add_row(matrix, row, step, weights)
                rows[kept], kept = row, kept + 1
        visits, count = visits + count, kept


@compiled(reorder=True)
def _measure(matrix: Csr, label: _Label, order: Ints) -> tuple[float, float]:
    """Return the primal and dual objectives, and mark the rows whose multipliers could move."""
    signs, margins, caps, weights, multipliers, active = label
    penalty = risk = gain = 0.0
    for weight in weights:
        penalty += 0.5 * weight * weight
    for row in order:
        shortfall = margins[row] - signs[row] * row_score(matrix, row, weights)
        risk += caps[row] * max(shortfall, 0.0)
        gain += multipliers[row] * margins[row]
        active[row] = multipliers[row] < caps[row] if shortfall > 0 else multipliers[row] > 0
    return penalty + risk, gain - penalty
