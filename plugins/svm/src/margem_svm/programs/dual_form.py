"""The program of `cuts` in the multipliers, by CVXOPT. For many weights.

Only products of rows enter, so the size is that of the working set: all the rows if they are
few, else those of the owners with the largest gaps, the others held still. Bounds make the dual
piecewise quadratic. Then each solution is a Newton step on the present piece, cut short where
the true dual stops rising.
"""

from typing import Any

import numpy as np

from margem import Floats, Ints, Problem
from margem_svm import qp
from margem_svm.programs.cuts import Box, Cuts, inner

_SOFT_ROWS = 400
_HARD_ROWS = 800
"""Hard margins couple their rows tightly, and gain more from a large working set."""

_DAMPING = 1e-5
_CLIPPED_CURVATURE = 1e-4
"""Stands in for the zero curvature along a weight at its bound, so that a step is finite."""


def solve(
    problem: Problem,
    cuts: Cuts,
    box: Box,
    scaled: bool,
    tol: float,
    products: Floats | None,
    rounds: int,
) -> tuple[Floats, Floats]:
    """Return the weights and the multipliers, going on from those of the cuts.

    `rounds`, unless it is 0, is the most working sets to solve.
    """
    multipliers, scale, last = cuts.multipliers.copy(), 0.0, cuts.rows.shape[1] - 1
    offsets = cuts.rows[:, last].toarray().ravel() if scaled else np.zeros(len(multipliers))
    if scaled:
        box = Box(np.append(box.lower[:-1], 0.0), np.append(box.upper[:-1], 0.0))
    bounded = box.bounded
    room = _SOFT_ROWS if np.isfinite(cuts.budgets).any() else _HARD_ROWS
    room = len(multipliers) if products is not None else room
    raw = cuts.rows.T @ multipliers
    for number in range(rounds or 30 + 5 * len(multipliers) // room):
        problem.count_calls(0)
        weights = box.clip(raw)
        shortfalls = cuts.shortfalls(weights)
        gaps = cuts.gaps(multipliers, shortfalls - scale * offsets)
        if number and gaps.sum() <= tol * (inner(multipliers, cuts.floors) + box.dual(raw)):
            break
        chosen = _working_set(cuts, gaps, room)
        whole = len(chosen) == len(multipliers)
        part = (cuts if whole else cuts.take(chosen))._replace(multipliers=multipliers[chosen])
        curvature = _products(part.rows, box, raw) if products is None or bounded else products
        coupling = offsets[chosen], inner(offsets, multipliers)
        try:
            change, scale = _newton(part, curvature, shortfalls[chosen], *coupling, tol)
        except qp.QPError:
            if np.isinf(cuts.budgets).all():
                raise
            # With slack a solution exists, so the curvature was singular. A damped step ascends.
            damping = _DAMPING * (curvature.diagonal().max() or 1.0) * np.eye(len(chosen))
            change, scale = _newton(part, curvature + damping, shortfalls[chosen], *coupling, tol)
        direction = part.rows.T @ change
        rise = inner(change, part.floors - scale * offsets[chosen])
        length = _best_length(box, raw, direction, rise) if bounded else 1.0
        multipliers[chosen] += length * change
        raw += length * direction
        if whole and not bounded:
            break
    weights = box.clip(raw)
    if scaled:
        weights[last] = scale
    return weights, multipliers


def _working_set(cuts: Cuts, gaps: Floats, room: int) -> Ints:
    """Return the rows of the equalities and of the owners with the largest gaps."""
    starts = cuts.starts
    order, sizes = np.lexsort([-gaps, ~cuts.equal[starts[:-1]]]), np.diff(starts)
    chosen = np.zeros(len(gaps), bool)
    chosen[order[np.cumsum(sizes[order]) - sizes[order] < room]] = True
    return np.flatnonzero(chosen.repeat(sizes))


def _products(rows: Any, box: Box, raw: Floats) -> Floats:
    """Return the curvature of the dual at v: products of rows over the unclipped weights."""
    columns = np.flatnonzero(rows.getnnz(axis=0))
    rows = rows[:, columns]
    if len(box.lower):
        lower, upper, raw = box.lower[columns], box.upper[columns], raw[columns]
        inside = np.where((lower <= raw) & (raw <= upper), 1.0, _CLIPPED_CURVATURE)
        rows.data *= np.sqrt(inside * (lower < upper))[rows.indices]
    if rows.shape[0] * len(columns) <= 30 * rows.nnz:
        rows = rows.toarray()
        return rows @ rows.T
    return (rows @ rows.T).toarray()


def _newton(
    part: Cuts, curvature: Floats, shortfalls: Floats, offsets: Floats, coupled: float, tol: float
) -> tuple[Floats, float]:
    """Return the best change of the multipliers under a fixed curvature, and the scale s.

    s is the multiplier of Σ α · offset <= 0, and `coupled` is that sum at present.
    """
    linear, size = shortfalls + curvature @ part.multipliers, curvature.diagonal().mean() or 1.0
    unit = min(float(abs(linear).max() / size) or 1.0, part.budgets.min())
    gain = float(abs(linear).max()) or 1.0  # CVXOPT's tolerances suit terms of about unit size.
    curvature, linear = curvature * (unit / gain), linear / gain
    soft = np.unique(part.owners[np.isfinite(part.budgets)], return_index=True)
    rows, sides = (
        (part.owners == soft[0][:, None]) * 1.0,
        part.budgets[np.isfinite(part.budgets)][soft[1]],
    )
    if length := np.linalg.norm(offsets):
        rows = np.vstack([rows, offsets / length])
        sides = np.append(sides, (inner(offsets, part.multipliers) - coupled) / length)
    signed, count = np.where(part.equal, 0.0, 1.0), len(linear)  # An equality's α has no sign.

    def newton(weights: Floats) -> qp.NewtonSolver:
        hessian = curvature + (rows.T * weights[count:]) @ rows
        inverse = qp.factorise(hessian, signed * weights[:count])
        return lambda u, nothing: (inverse(u), nothing)

    limits = (
        lambda x: np.append(-signed * x, rows @ x),
        lambda z: z[count:] @ rows - signed * z[:count],
    )
    program = curvature.dot, -linear, limits, np.append(1 - signed, sides / unit), newton
    x, z, _ = qp.solve(*program, tol=min(tol / 100, 1e-7), refinement=1)
    terms = np.array([curvature @ x, -linear, limits[1](z)])
    if abs(terms.sum(axis=0)).max() > 1e-4 * abs(terms).max() + 1e-12:
        raise qp.QPError("the quadratic program is infeasible, or too ill-conditioned for CVXOPT")
    return unit * x - part.multipliers, gain * z[-1] / length if length else 0.0


def _best_length(box: Box, raw: Floats, direction: Floats, rise: float) -> float:
    """Return the share of a step at which the dual peaks, by bisection on its slope."""
    moving = np.flatnonzero(direction)
    box, raw, direction = Box(box.lower[moving], box.upper[moving]), raw[moving], direction[moving]
    length = 1.0
    for halvings in range(1, 31):
        rising = rise >= inner(direction, box.clip(raw + length * direction))
        if rising and length == 1.0:
            break
        length += 0.5**halvings if rising else -(0.5**halvings)
    return length
