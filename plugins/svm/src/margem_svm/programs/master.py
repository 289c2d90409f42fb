"""Solve the program of `cuts` by CVXOPT, in whichever of its two forms is smaller.

CVXOPT's time grows with the cube of that size. So where both forms are large, pairwise steps go
first, and CVXOPT is called only if they leave too wide a gap.
"""

import numpy as np

from margem import Floats, Problem
from margem_svm import qp
from margem_svm.programs import dual_form, primal_form
from margem_svm.programs.cuts import Box, Cuts, inner
from margem_svm.programs.pairwise import Block, sweep

LARGE = 300
"""A program with more rows than this, and more weights, is large in both forms."""

_SWEEP_WORK = 50_000_000
_SWEEP_ROUNDS = 20
_LARGE_ROUNDS = 2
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
    weights = None
    if large(cuts, scaled) and products is None:
        cuts = cuts._replace(multipliers=cuts.multipliers.copy())
        weights, multipliers = _by_pairwise_steps(problem, cuts, box, tol), cuts.multipliers
    if weights is None:
        with problem.threads:  # On matrices this small, BLAS's threads only wait for each other.
            weights, multipliers = _by_cvxopt(problem, cuts, box, tol, scaled, products)
    multipliers = np.where(cuts.equal, multipliers, np.maximum(multipliers, 0))
    totals = np.add.reduceat(multipliers, cuts.starts[:-1]).repeat(np.diff(cuts.starts))
    multipliers /= np.maximum(totals / cuts.budgets, 1)
    return weights, cuts._replace(multipliers=multipliers).aged(min(tol / 10, 1e-3))


def large(cuts: Cuts, scaled: bool) -> bool:
    """Say whether a program gets pairwise steps first, and so may be left short of solved."""
    return min(cuts.rows.shape) > LARGE and not scaled


def narrow(rows: int, weights: int, bounded: bool = False) -> bool:
    """Say whether a program is best solved in the weights. Bounds cost the dual many solutions."""
    affordable = rows * weights <= _DENSE_VALUES and rows * weights**2 <= _NEWTON_WORK
    return affordable and weights <= max(_FEW_BOUNDED if bounded else _FEW_WEIGHTS, 2 * rows)


def _by_cvxopt(
    problem: Problem, cuts: Cuts, box: Box, tol: float, scaled: bool, products: Floats | None
) -> tuple[Floats, Floats]:
    (count, size), bounded = cuts.rows.shape, box.bounded
    used = np.zeros(size, bool)
    used[cuts.rows.indices[cuts.rows.indptr[-2] :]] = True  # One row often shows it to be wide.
    if narrow(count, int(np.count_nonzero(used)) - len(box.pinned), bounded):
        used[cuts.rows.indices] = True
    used[box.pinned] = False
    columns = np.flatnonzero(used)
    if narrow(count, len(columns), bounded):
        try:
            return primal_form.solve(problem, cuts, box, columns, scaled, tol / 100)
        except qp.QPError:
            # With slack a solution exists, so rounding was at fault. The dual is the same program.
            if np.isinf(cuts.budgets).all():
                raise
    rounds = _LARGE_ROUNDS if large(cuts, scaled) and products is None else 0
    return dual_form.solve(problem, cuts, box, scaled, tol, products, rounds)


def _by_pairwise_steps(problem: Problem, cuts: Cuts, box: Box, tol: float) -> Floats | None:
    """Improve the multipliers in place by pairwise steps. Return the weights if that is enough."""
    raw, multipliers = cuts.rows.T @ cuts.multipliers, cuts.multipliers
    block, weights = Block.of(cuts, box, np.zeros(len(raw))), box.clip(raw)
    order = problem.random().permutation(len(block.starts) - 1)
    most = max(5, min(_SWEEP_WORK // (cuts.rows.nnz + 1), 500))
    for number in range(_SWEEP_ROUNDS):
        problem.count_calls(0)
        sweep(block, order, box, raw, weights, min(5 << number, most), 0.0)
        gap = cuts.gaps(multipliers, cuts.shortfalls(weights)).sum()
        if gap <= tol * (inner(multipliers, cuts.floors) + box.dual(raw)):
            return weights
    return None
