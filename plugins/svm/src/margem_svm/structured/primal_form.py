"""The program of `cuts` in the weights and slacks, by CVXOPT. For few weights and many rows.

Each Newton step eliminates the slacks. What is left is a system in the weights alone, whose
matrix sums the rows' outer products about their owner's weighted mean, so a step costs
rows · weights² however many examples there are. Equalities are solved beforehand.
"""

from collections.abc import Callable

import numpy as np

from margem import Floats, Ints
from margem_svm import qp
from margem_svm.structured.cuts import Box, Cuts


def solve(cuts: Cuts, box: Box, columns: Ints, scaled: bool, tol: float) -> tuple[Floats, Floats]:
    """Return the weights and the multipliers. Only the weights in `columns` can move."""
    weights = box.clip(np.zeros(cuts.rows.shape[1]))
    weights[columns] = 0.0
    rows, floors = cuts.rows[:, columns].toarray(), cuts.shortfalls(weights)
    penalised = np.where(scaled & (columns == len(weights) - 1), 0.0, 1.0)
    unit_rows, bounds = _bounds(box, columns)
    soft = np.isfinite(cuts.budgets)
    hard = ~soft & ~cuts.equal

    above = np.vstack([rows[soft], rows[hard], unit_rows])
    above_floors = np.concatenate([floors[soft], floors[hard], bounds])
    _, first, sizes = np.unique(cuts.owners[soft], return_index=True, return_counts=True)
    slacks = sizes, cuts.budgets[soft][first]
    multipliers = np.zeros(len(floors))
    if cuts.equal.any():
        from scipy.linalg import null_space

        inverse, basis = np.linalg.pinv(rows[cuts.equal]), null_space(rows[cuts.equal])
        origin, norm = inverse @ floors[cuts.equal], (basis.T * penalised) @ basis
        point, found = _minimise(norm, above @ basis, above_floors - above @ origin, *slacks, tol)
        point = origin + basis @ point
        multipliers[cuts.equal] = (penalised * point - found @ above) @ inverse
    else:
        point, found = _minimise(np.diag(penalised), above, above_floors, *slacks, tol)
    multipliers[soft], multipliers[hard], _ = np.split(found, np.cumsum([soft.sum(), hard.sum()]))
    weights[columns] = point
    return box.clip(weights), multipliers


def _bounds(box: Box, columns: Ints) -> tuple[Floats, Floats]:
    """Return the finite bounds as rows and floors."""
    if not len(box.lower):
        return np.empty((0, len(columns))), np.empty(0)
    floors, identity = np.append(box.lower[columns], -box.upper[columns]), np.eye(len(columns))
    return np.vstack([identity, -identity])[np.isfinite(floors)], floors[np.isfinite(floors)]


def _minimise(
    norm: Floats, rows: Floats, floors: Floats, sizes: Ints, budgets: Floats, tol: float
) -> tuple[Floats, Floats]:
    """Solve in units that suit CVXOPT. The first rows are owned, in runs of `sizes`."""
    owned, width = sizes.sum(), rows.shape[1]
    if not len(rows):
        return np.zeros(width), np.empty(0)
    lengths = np.linalg.norm(rows, axis=1)
    radius = lengths[:owned].mean() if lengths[:owned].any() else 1.0
    lengths[:owned] = radius
    lengths[lengths == 0] = 1.0
    unit = float(np.abs(floors / lengths).mean()) or 1.0
    program = _Program(norm, rows / lengths[:, None], sizes)
    floors = floors / (lengths * unit)
    found = qp.solve_implicit(
        program.quadratic,
        np.append(np.zeros(width), budgets * radius / unit),
        (program.forward, program.backward),
        np.append(-floors, np.zeros(len(sizes))),
        program.newton,
        tol=tol,
        max_iterations=100,
    )
    point = found.x[:width]
    missed = (floors - program.rows @ point)[owned:]
    if missed.max(initial=0) > 10 * max(tol, 1e-7) * (1 + np.linalg.norm(floors)):
        raise qp.QPError("CVXOPT found no weights that satisfy the constraints")
    return point * unit, found.z[: len(floors)] * unit / lengths


class _Program:
    """The operators on x = (weights, slacks), with Gx = -(rows · weights + slack, slacks)."""

    def __init__(self, norm: Floats, rows: Floats, sizes: Ints) -> None:
        self.norm, self.rows, self.sizes = norm, rows, sizes
        self.count, self.width = rows.shape
        self.owned, self.starts = sizes.sum(), np.cumsum(sizes) - sizes

    def quadratic(self, x: Floats) -> Floats:
        return np.concatenate([self.norm @ x[: self.width], np.zeros(len(self.sizes))])

    def forward(self, x: Floats) -> Floats:
        reached = np.concatenate([self.rows @ x[: self.width], x[self.width :]])
        reached[: self.owned] += x[self.width :].repeat(self.sizes)
        return -reached

    def backward(self, z: Floats) -> Floats:
        slacks = np.add.reduceat(z[: self.owned], self.starts) + z[self.count :]
        return -np.concatenate([z[: self.count] @ self.rows, slacks])

    def newton(self, scales: Floats) -> Callable[[Floats, Floats], tuple[Floats, Floats]]:
        from scipy.linalg.lapack import dpotrf, dpotrs

        owned, width = self.owned, self.width
        totals = np.add.reduceat(scales[:owned], self.starts) + scales[self.count :]
        sums = np.add.reduceat(scales[:owned, None] * self.rows[:owned], self.starts)
        means = sums / totals[:, None]
        centred = np.vstack([self.rows, means])
        centred[:owned] -= means.repeat(self.sizes, axis=0)
        centred *= np.sqrt(scales)[:, None]
        factor, failed = dpotrf(self.norm + centred.T @ centred)
        if failed:
            raise np.linalg.LinAlgError("the Newton system is singular")

        def step(right: Floats, nothing: Floats) -> tuple[Floats, Floats]:
            weights = right[:width] - right[width:] @ means
            weights = dpotrs(factor, weights)[0] if width else weights
            return np.concatenate([weights, right[width:] / totals - means @ weights]), nothing

        return step
