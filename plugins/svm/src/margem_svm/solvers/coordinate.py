"""Dual coordinate descent for linear problems with many sparse features (Hsieh et al. 2008).

One coefficient moves at a time, at the cost of its row's entries. That cannot keep Σ c = 0, so
LIBLINEAR penalises the bias instead. Here the constraint is kept by an augmented Lagrangian:
the score is w·x + b + ρ·Σ c, and b takes up ρ·Σ c after each sweep. The problem is unchanged.
"""

import numpy as np

from margem import Floats, Ints, compiled, prefetch, shuffle
from margem_svm.solvers.binary import Binary, Point

_WORK = 2e8  # Entries visited in one pass, which is under a second.


def descend(
    binary: Binary, point: Point, bias: float, target: float, seed: int
) -> tuple[Point, int]:
    """Sweep until the violation is within `target` or the budget is spent; count the steps."""
    rows, coefficients = binary.rows, point.coefficients.copy()
    weights = np.zeros(rows.shape[1]) if point.weights is None else point.weights.copy()
    box = np.column_stack([binary.signs, binary.lower, binary.upper, np.zeros(len(binary))])
    arrays = np.column_stack([rows.indptr[:-1], rows.indptr[1:]]), rows.indices, rows.data
    rho = 0.02 * (rows.data @ rows.data) / len(binary) + 1e-300
    steps = sweeps(arrays, box, coefficients, weights, bias, rho, True, target / 2, _WORK, seed)
    return binary.evaluate(binary.balanced(coefficients)), steps


@compiled(reorder=True)
def sweeps(
    rows: tuple[Ints, Ints, Floats], box: Floats,
    coefficients: Floats, weights: Floats, bias: float, rho: float, free_bias: bool,
    target: float, budget: float, seed: int,
) -> int:  # fmt: skip
    """Improve c and w in place, and return the steps. Without `free_bias`, b is just ρ·Σ c.

    `rows` gives each row's span in the indices and values. `box` has its sign, its bounds,
    and what a squared hinge adds to the diagonal of K.
    """
    (spans, indices, values), count, total = rows, len(box), 0.0
    squares, order = np.empty(count), np.empty(count, np.int64)
    for i in range(count):
        square = rho + box[i, 3]
        for k in range(spans[i, 0], spans[i, 1]):
            square += values[k] * values[k]
        squares[i], order[i], total = square, i, total + coefficients[i]
    active, top, bottom, work, steps = count, np.inf, -np.inf, 0, 0
    woken = 0
    while work < budget:
        seed = shuffle(order[:active], seed)
        complete, highest, lowest, kept = active == count, 0.0, 0.0, 0
        for place in range(active):
            i, soon = order[place], spans[order[min(place + 2, active - 1)], 0]
            prefetch(values, soon)
            prefetch(indices, soon)
            first, end = spans[i, 0], spans[i, 1]
            index, value = indices[first:end], values[first:end]
            sign, lower, upper = box[i, 0], box[i, 1], box[i, 2]
            score = bias + rho * total + box[i, 3] * coefficients[i]
            for k in range(len(index)):
                score += weights[np.uint64(index[k])] * value[k]
            residual, old = sign - score, coefficients[i]
            work += len(index) + 16
            if (old >= upper and residual > top) or (old <= lower and residual < bottom):
                continue  # Firmly at its bound: set aside until the next complete sweep.
            order[place], order[kept] = order[kept], i
            kept += 1
            new = min(max(old + residual / squares[i], lower), upper)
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
