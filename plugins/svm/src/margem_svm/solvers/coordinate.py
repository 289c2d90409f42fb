"""Dual coordinate descent for linear problems with many sparse features (Hsieh et al. 2008).

One coefficient moves at a time, at the cost of its row's entries. That cannot keep Σ c = 0, so
LIBLINEAR penalises the bias instead. Here the constraint is kept by an augmented Lagrangian:
the score is w·x + b + ρ·Σ c, and b takes up ρ·Σ c after each sweep. The problem is unchanged.
"""

import numpy as np

from margem import Floats, Ints, compiled, shuffle
from margem_svm.solvers.binary import Binary, Point

_WORK = 2e8  # Entries visited in one pass, which is under a second.


def descend(
    binary: Binary, point: Point, bias: float, target: float, seed: int
) -> tuple[Point, int]:
    """Sweep until the violation is within `target` or the budget is spent; count the steps."""
    rows, coefficients = binary.rows, point.coefficients.copy()
    weights = np.zeros(rows.shape[1]) if point.weights is None else point.weights.copy()
    steps = _sweeps(
        (rows.indptr, rows.indices, rows.data),
        (binary.signs, binary.lower, binary.upper),
        coefficients,
        weights,
        bias,
        target / 2,
        seed,
    )
    return binary.evaluate(binary.balanced(coefficients)), steps


@compiled(reorder=True)
def _sweeps(
    rows: tuple[Ints, Ints, Floats],
    box: tuple[Floats, Floats, Floats],
    coefficients: Floats,
    weights: Floats,
    bias: float,
    target: float,
    seed: int,
) -> int:
    (starts, indices, values), (signs, lower, upper) = rows, box
    count = len(signs)
    squares, order, rho = np.empty(count), np.empty(count, np.int64), 1e-300
    for i in range(count):
        square = 0.0
        for k in range(starts[i], starts[i + 1]):
            square += values[k] * values[k]
        squares[i], order[i] = square, i
        rho += 0.02 * square / count
    active, total, top, bottom, work, steps = count, 0.0, np.inf, -np.inf, 0, 0
    woken = 0
    while work < _WORK:
        seed = shuffle(order[:active], seed)
        complete, highest, lowest, kept = active == count, 0.0, 0.0, 0
        for place in range(active):
            i = order[place]
            index, value = indices[starts[i] : starts[i + 1]], values[starts[i] : starts[i + 1]]
            score = bias + rho * total
            for k in range(len(index)):
                score += weights[np.uint64(index[k])] * value[k]
            residual, old = signs[i] - score, coefficients[i]
            work += len(index) + 16
            if (old >= upper[i] and residual > top) or (old <= lower[i] and residual < bottom):
                continue  # Firmly at its bound: set aside until the next complete sweep.
            order[place], order[kept] = order[kept], i
            kept += 1
            new = min(max(old + residual / (squares[i] + rho), lower[i]), upper[i])
            if new != old:
                highest, lowest = max(highest, residual), min(lowest, residual)
                coefficients[i], total = new, total + new - old
                for k in range(len(index)):
                    weights[np.uint64(index[k])] += (new - old) * value[k]
        steps += active
        bias += rho * total
        active, top, bottom = kept, highest + target, lowest - target
        settled = highest - lowest + rho * abs(total) <= target
        if settled and complete:
            break
        # The active rows may be unable to balance the rest, and would then drive b far off.
        if settled or highest == lowest or steps > woken + 8 * count:
            active, top, bottom, woken = count, np.inf, -np.inf, steps
    return steps
