"""Solve the program of `cuts` by CVXOPT, in whichever of its two forms is smaller."""

import numpy as np

from margem import Floats, Problem
from margem_svm import qp
from margem_svm.structured import dual_form, primal_form
from margem_svm.structured.cuts import Box, Cuts

_FEW_WEIGHTS = 100
_FEW_BOUNDED = 1000
_NEWTON_WORK = 1e10
_DENSE_VALUES = 3e7


def solve(
    problem: Problem,
    cuts: Cuts,
    box: Box,
    tol: float,
    *,
    scaled: bool = False,
    products: Floats | None = None,
) -> tuple[Floats, Cuts]:
    """Return the weights, and the cuts with multipliers that are feasible in the dual.

    With `scaled`, the last weight is left out of the norm. `products` are those of the rows over
    the weights that are not pinned, if the caller keeps them.
    """
    problem.count_calls(0)
    count, size = cuts.rows.shape
    if not count:
        return box.clip(np.zeros(size)), cuts
    used, bounded = np.zeros(size, bool), box.bounded
    used[cuts.rows.indices[cuts.rows.indptr[-2] :]] = True  # One row often shows it to be wide.
    if narrow(count, int(np.count_nonzero(used)) - len(box.pinned), bounded):
        used[cuts.rows.indices] = True
    used[box.pinned] = False
    columns = np.flatnonzero(used)
    if narrow(count, len(columns), bounded):
        try:
            weights, multipliers = primal_form.solve(cuts, box, columns, scaled, tol / 100)
        except qp.QPError:
            if np.isinf(cuts.budgets).all():
                raise
            # With slack a solution exists, so rounding was at fault. The dual is the same program.
            weights, multipliers = dual_form.solve(problem, cuts, box, scaled, tol, products)
    else:
        weights, multipliers = dual_form.solve(problem, cuts, box, scaled, tol, products)
    multipliers = np.where(cuts.equal, multipliers, np.maximum(multipliers, 0))
    totals = np.add.reduceat(multipliers, cuts.starts[:-1]).repeat(np.diff(cuts.starts))
    multipliers /= np.maximum(totals / cuts.budgets, 1)
    return weights, cuts._replace(multipliers=multipliers).aged(min(tol / 10, 1e-3))


def narrow(rows: int, weights: int, bounded: bool = False) -> bool:
    """Say whether a program is best solved in the weights. Bounds cost the dual many solutions."""
    affordable = rows * weights <= _DENSE_VALUES and rows * weights**2 <= _NEWTON_WORK
    return affordable and weights <= max(_FEW_BOUNDED if bounded else _FEW_WEIGHTS, 2 * rows)
