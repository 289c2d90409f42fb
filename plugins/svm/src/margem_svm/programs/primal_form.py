"""The program of `cuts` in the weights and slacks, by CVXOPT. For few weights and many rows.

Each Newton step eliminates the slacks. What is left is a system in the weights alone, whose
matrix sums the rows' outer products about their owner's weighted mean, so a step takes time in
proportion to the rows. Equalities are solved beforehand, as w = origin + basis · u.
"""

from typing import Any

import numpy as np
import scipy

from margem import Floats, Ints, Matrix, Problem, sparse
from margem_svm import qp
from margem_svm.programs.cuts import Box, Cuts, matrix

_SPARSE_FROM = 200
_SPARSE_SHARE = 0.2


def solve(
    problem: Problem, cuts: Cuts, box: Box, columns: Ints, scaled: bool, tol: float
) -> tuple[Floats, Floats]:
    """Return the weights and the multipliers. Only the weights in `columns` can move."""
    weights = box.clip(np.zeros(cuts.rows.shape[1]))
    weights[columns] = 0.0
    rows = cuts.rows if len(columns) == len(weights) else cuts.rows[:, columns]
    floors, soft = cuts.shortfalls(weights), np.isfinite(cuts.budgets)
    penalised = np.where(scaled & (columns == len(weights) - 1), 0.0, 1.0)
    order = np.append(np.flatnonzero(soft), np.flatnonzero(~soft & ~cuts.equal))
    unit_rows, bounds = _bounds(box, columns)
    if len(columns) < _SPARSE_FROM or rows.nnz > _SPARSE_SHARE * np.prod(rows.shape):
        rows = rows.toarray()
        above, equalities = np.vstack([rows[order], unit_rows.toarray()]), rows[cuts.equal]
    else:
        above = scipy.sparse.vstack([rows[order], unit_rows], "csr")
        equalities = rows[cuts.equal].toarray()
    inverse = np.linalg.pinv(equalities)
    origin = inverse @ floors[cuts.equal]
    _, first, sizes = np.unique(cuts.owners[soft], return_index=True, return_counts=True)
    program = _Program(penalised, above, sizes, _null_basis(equalities, above))
    needed = np.append(floors[order], bounds) - above @ origin
    point, found = program.minimise(problem, needed, cuts.budgets[soft][first], tol)
    weights[columns] = origin + point
    multipliers = np.zeros(len(floors))
    multipliers[order] = found[: len(order)]
    multipliers[cuts.equal] = (penalised * weights[columns] - found @ above) @ inverse
    return box.clip(weights), multipliers


def _bounds(box: Box, columns: Ints) -> tuple[Any, Floats]:
    """Return the finite bounds as rows and floors."""
    floors = np.append(box.lower[columns], -box.upper[columns]) if len(box.lower) else np.empty(0)
    finite, width = np.flatnonzero(np.isfinite(floors)), len(columns)
    signs = np.where(finite < width, 1.0, -1.0)
    rows = sparse.Rows(np.arange(len(finite) + 1), finite % width, signs)
    return matrix(rows, width), floors[finite]


def _null_basis(equalities: Floats, like: Matrix) -> Matrix:
    """Span the moves that keep the equalities: each of these fixes one weight from the rest."""
    basis = np.eye(equalities.shape[1])
    for row in equalities:
        effect = row @ basis
        if abs(effect).max(initial=0) > 1e-10 * abs(row).max():
            pivot = abs(effect).argmax()
            basis = np.delete(basis - np.outer(basis[:, pivot], effect / effect[pivot]), pivot, 1)
    return basis if isinstance(like, np.ndarray) else scipy.sparse.csr_matrix(basis)


def _scaled(rows: Matrix, factors: Floats) -> Matrix:
    if isinstance(rows, np.ndarray):
        return rows * factors[:, None]
    values = rows.data * factors.repeat(np.diff(rows.indptr))
    return matrix(sparse.Rows(rows.indptr, rows.indices, values), rows.shape[1])


class _Program:
    """The program in x = (u, slacks) and in units that suit CVXOPT.

    Gx is -(rows · basis · u + slack, slacks). The first rows are owned, in runs of `sizes`.
    """

    def __init__(self, penalised: Floats, rows: Matrix, sizes: Ints, basis: Matrix) -> None:
        self.penalised, self.sizes, self.basis = penalised, sizes, basis
        self.count, self.width = rows.shape[0], basis.shape[1]
        self.owned, self.starts = sizes.sum(), np.cumsum(sizes) - sizes
        squares = rows * rows if isinstance(rows, np.ndarray) else rows.multiply(rows)
        self.lengths = np.sqrt(squares @ np.ones(len(penalised)))
        self.radius = self.lengths[: self.owned].sum() / max(self.owned, 1) or 1.0
        self.lengths[: self.owned] = self.radius
        self.lengths[self.lengths == 0] = 1.0
        self.rows = _scaled(rows, 1 / self.lengths)

    def minimise(
        self, problem: Problem, floors: Floats, budgets: Floats, tol: float
    ) -> tuple[Floats, Floats]:
        """Return basis · u and the rows' multipliers."""
        if not self.count:
            return np.zeros(len(self.penalised)), np.empty(0)
        unit = float(np.abs(floors / self.lengths).mean()) or 1.0
        floors = floors / (self.lengths * unit)

        def newton(scales: Floats) -> qp.NewtonSolver:
            problem.count_calls(0)
            return self._newton(scales)

        found = qp.solve(
            self._quadratic,
            np.append(np.zeros(self.width), budgets * self.radius / unit),
            (self._forward, self._backward),
            np.append(-floors, np.zeros(len(budgets))),
            newton,
            tol=tol,
        )
        point = self.basis @ found.x[: self.width]
        if not self.owned and (floors - self.rows @ point).max() > 10 * max(tol, 1e-7) * (
            1 + np.linalg.norm(floors)
        ):
            raise qp.QPError("CVXOPT found no weights that satisfy the constraints")
        return point * unit, found.z[: self.count] * unit / self.lengths

    def _quadratic(self, x: Floats) -> Floats:
        pull = (self.penalised * (self.basis @ x[: self.width])) @ self.basis
        return np.concatenate([pull, np.zeros(len(self.sizes))])

    def _forward(self, x: Floats) -> Floats:
        reached = np.concatenate([self.rows @ (self.basis @ x[: self.width]), x[self.width :]])
        reached[: self.owned] += x[self.width :].repeat(self.sizes)
        return -reached

    def _backward(self, z: Floats) -> Floats:
        slacks = np.add.reduceat(z[: self.owned], self.starts) + z[self.count :]
        return -np.concatenate([z[: self.count] @ self.rows @ self.basis, slacks])

    def _newton(self, scales: Floats) -> qp.NewtonSolver:
        basis, width = self.basis, self.width
        totals = np.add.reduceat(scales[: self.owned], self.starts) + scales[self.count :]
        means, spread = self._spread(scales, totals)
        spread.flat[:: len(spread) + 1] += self.penalised
        inverse = qp.factorise(basis.T @ (basis.T @ spread).T, jitter=False)

        def step(right: Floats, nothing: Floats) -> tuple[Floats, Floats]:
            move = inverse(right[:width] - right[width:] @ means @ basis)
            return np.concatenate([move, right[width:] / totals - means @ (basis @ move)]), nothing

        return step

    def _spread(self, scales: Floats, totals: Floats) -> tuple[Matrix, Floats]:
        """Return each owner's mean row under the scales, and the outer products about them.

        Dense rows are centred first, which loses fewer digits. Sparse ones would fill in.
        """
        rows, owned = self.rows, self.owned
        shares = scales[:owned] / totals.repeat(self.sizes)
        if isinstance(rows, np.ndarray):
            means = np.add.reduceat(_scaled(rows[:owned], shares), self.starts)
            centred = np.vstack([rows, means])
            centred[:owned] -= means.repeat(self.sizes, axis=0)
            centred *= np.sqrt(scales)[:, None]
            return means, centred.T @ centred
        mixing = sparse.Rows(np.append(self.starts, owned), np.arange(owned), shares)
        means = matrix(mixing, self.count) @ rows
        spread = (rows.T @ _scaled(rows, scales[: self.count])).toarray()
        return means, spread - (means.T @ _scaled(means, totals)).toarray()
