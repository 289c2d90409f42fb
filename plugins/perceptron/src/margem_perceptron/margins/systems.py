"""The inequalities of a margin problem: sign·(w·row) + s·e ≥ share·γ·‖w‖ for each row.

A labelled row has its class as both sign and e, and s is the free bias. A structured rival's
difference has the pinned weights' part as e, and s is 1. A constraint on the weights is a row
with no share of the margin. A vector holds w and then s.
"""

import math
from typing import Any

import numpy as np

from margem import Floats, Ints, Matrix, Problem, pivoted_cholesky
from margem_perceptron.forms import loops
from margem_perceptron.forms.dual import DualForm
from margem_perceptron.forms.rows import squared_lengths

_WORK_PER_CALL = 10**8
_WORKING_SET = 2048


class System:
    """Rows given by their features."""

    resolution = 1e-10
    """A margin this small beside the rows' length cannot be told from none."""

    def __init__(
        self, rows: Matrix, order: Ints, signs: Any, extras: Floats, shares: Any, biased: bool
    ) -> None:
        self.rows, self.order, self.biased = rows, order, biased
        self.terms = np.column_stack(np.broadcast_arrays(signs, extras, shares, self._squares()))
        self.signs, self.extras, self.shares, squares = self.terms.T
        self.reach = float(squares[order].max(initial=0.0)) or 1.0
        """The largest squared length of a row."""

    def _squares(self) -> Floats:
        return squared_lengths(self.rows)

    def products(self, vector: Floats) -> tuple[Floats, float]:
        """Return w·row for each row, and ‖w‖."""
        return self.rows @ vector[:-1], math.sqrt(vector[:-1] @ vector[:-1])

    def leads(self, vector: Floats) -> tuple[Floats, float]:
        """Return the left side of each inequality in `order`, and ‖w‖. A bias is first centred."""
        products, length = self.products(vector)
        signs, leads = self.signs[self.order], (self.signs * products)[self.order]
        if self.biased:
            vector[-1] = (leads[signs < 0].min() - leads[signs > 0].min()) / 2
        return leads + vector[-1] * self.extras[self.order], length

    def correct(
        self, problem: Problem, vector: Floats, margin: float, rate: float, work: float
    ) -> tuple[int, bool]:
        """Run the fixed-margin rule in place. Return its updates, and whether it came to rest."""
        updates, clean, reach = 0, False, self.reach * self.biased
        while work > 0 and not clean:
            problem.count_calls(0)
            rows, order, held, table, square, cost = self._working_set(vector)
            terms, sweeps = self.terms[held], 2 + int(min(work, _WORK_PER_CALL) / cost)
            steps = np.zeros(len(terms))
            args: Any = *rows, order, terms, table[None], steps, square, margin, rate, reach, sweeps
            made, clean, scale = loops.keep_margin(*args)
            if table is not vector:  # In the dual, the table holds scores.
                vector[held], vector[-1] = vector[held] + steps, table[-1]
            vector[:-1] *= scale
            updates, work = updates + made, work - _WORK_PER_CALL
        return updates, clean

    def _working_set(self, vector: Floats) -> tuple[Any, ...]:
        """Return the rows to sweep, their order and numbers, the table, ‖w‖² and a sweep's cost."""
        square, cost = vector[:-1] @ vector[:-1], self.rows.size + 30 * len(self.order) + 30
        return self.whole(), self.order, slice(None), vector, square, cost

    def whole(self) -> tuple[Any, Any, Any, bool] | None:
        """Return all the rows as the loops take them, if they can be held."""
        return *loops.arrays(self.rows), False

    def coordinates(self, numbers: Ints) -> Floats:
        """Return some rows in an orthonormal basis of about their own number."""
        rows = self.rows[numbers]
        if not isinstance(rows, np.ndarray):
            used = np.unique(rows.indices)
            if len(used) > 2 * len(numbers):
                return _factor((rows @ rows.T).toarray())
            rows = rows[:, used].toarray()
        return rows if rows.shape[1] <= 2 * len(rows) else np.transpose(np.linalg.qr(rows.T, "r"))

    def combination(self, numbers: Ints, coefficients: Floats) -> Floats:
        """Return the vector whose w is a sum of rows, with s = 0."""
        return np.append(coefficients @ self.rows[numbers], 0.0)


class DualSystem(System):
    """Labelled rows seen through a kernel; w is given by a coefficient for each row."""

    resolution = 1e-6

    def __init__(self, form: DualForm, signs: Floats) -> None:
        self.form = form
        super().__init__(form.rows, form.order, signs, signs, 1.0, biased=True)

    def _squares(self) -> Floats:
        return self.form.kernel.diagonal(self.rows)

    def products(self, vector: Floats) -> tuple[Floats, float]:
        products = self.form.scores(np.append(vector[:-1], 0.0)[None])[0]
        return products, math.sqrt(max(products @ vector[:-1], 0.0))

    def _working_set(self, vector: Floats) -> tuple[Any, ...]:
        """Sweep all rows if their Gram matrix is held, else those nearest the boundary."""
        products, length = self.products(vector)
        rows, order, held = self.whole(), self.order, np.arange(len(products))
        if rows is None:
            leads = (self.signs * (products + vector[-1]))[self.order]
            held = self.order[leads.argsort(kind="stable")[: min(_WORKING_SET, self.form.capacity)]]
            rows, order = (*loops.arrays(self.form.gram(held)), True), np.arange(len(held))
        table = np.append(products[held], vector[-1])
        return rows, order, held, table, length**2, len(held) * (30 + len(held) / 32)

    def whole(self) -> tuple[Any, Any, Any, bool] | None:
        return (*loops.arrays(self.form.held), True) if self.form.whole else None

    def coordinates(self, numbers: Ints) -> Floats:
        return _factor(self.form.gram(numbers))

    def combination(self, numbers: Ints, coefficients: Floats) -> Floats:
        return np.bincount(numbers, coefficients, len(self.terms) + 1).astype(float)


def _factor(gram: Floats) -> Floats:
    """Return L with LLᵀ equal to a Gram matrix."""
    return pivoted_cholesky(gram.diagonal(), gram.__getitem__, len(gram), 1e-14 * gram.max())[0]
