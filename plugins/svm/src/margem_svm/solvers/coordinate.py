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
    box = binary.signs, binary.lower, binary.upper, np.zeros(len(binary))
    arrays = rows.indptr, rows.indices, rows.data, np.arange(len(binary))
    rho = 0.02 * (rows.data @ rows.data) / len(binary) + 1e-300
    steps = sweeps(arrays, box, coefficients, weights, bias, rho, True, target / 2, _WORK, seed)
    return binary.evaluate(binary.balanced(coefficients)), steps


@compiled(reorder=True)
def sweeps(
    rows: tuple[Ints, Ints, Floats, Ints], box: tuple[Floats, Floats, Floats, Floats],
    coefficients: Floats, weights: Floats, bias: float, rho: float, free_bias: bool,
    target: float, budget: float, seed: int,
) -> int:  # fmt: skip
    """Improve c and w in place, and return the steps. Without `free_bias`, b is just ρ·Σ c.

    `rows` is a CSR matrix and the numbers of the rows in use. `box` has their signs, their bounds,
    and what a squared hinge adds to the diagonal of K.
    """
    (starts, indices, values, members), (signs, lower, upper, ridge) = rows, box
    count, total = len(signs), 0.0
    squares, order = np.empty(count), np.empty(count, np.int64)
    for i in range(count):
        square = rho + ridge[i]
        for k in range(starts[members[i]], starts[members[i] + 1]):
            square += values[k] * values[k]
        squares[i], order[i], total = square, i, total + coefficients[i]
    active, top, bottom, work, steps = count, np.inf, -np.inf, 0, 0
    woken = 0
    while work < budget:
        seed = shuffle(order[:active], seed)
        complete, highest, lowest, kept = active == count, 0.0, 0.0, 0
        for place in range(active):
            i = order[place]
            first, end = starts[members[i]], starts[members[i] + 1]
            index, value = indices[first:end], values[first:end]
            score = bias + rho * total + ridge[i] * coefficients[i]
            for k in range(len(index)):
                score += weights[np.uint64(index[k])] * value[k]
            residual, old = signs[i] - score, coefficients[i]
            work += len(index) + 16
            if (old >= upper[i] and residual > top) or (old <= lower[i] and residual < bottom):
                continue  # Firmly at its bound: set aside until the next complete sweep.
            order[place], order[kept] = order[kept], i
            kept += 1
            new = min(max(old + residual / squares[i], lower[i]), upper[i])
            if new != old:
                highest, lowest = max(highest, residual), min(lowest, residual)
                coefficients[i], total = new, total + new - old
                for k in range(len(index)):
                    weights[np.uint64(index[k])] += (new - old) * value[k]
        steps += active
        bias += rho * total * free_bias
        active, top, bottom = kept, highest + target, lowest - target
        settled = highest - lowest + rho * abs(total) * free_bias <= target
        if settled and complete:
            break
        # The active rows may be unable to balance the rest, and would then drive b far off.
        if settled or highest == lowest or steps > woken + 8 * count:
            active, top, bottom, woken = count, np.inf, -np.inf, steps
    return steps
