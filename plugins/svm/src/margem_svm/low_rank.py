"""The linear SVM by CVXOPT, at O(rows · features²) a step.

In standard units, with M the design matrix and v = (w, b), the primal (monograph §3.3.1) is

    min ½ Σ pⱼvⱼ² + cost·ξ    subject to    Mv + ξ >= 1,  ξ >= 0.

Eliminating ξ from the Newton system leaves p + MᵀDM, of the size of v. The primal gives w
without the cancellation that Σ αᵢyᵢxᵢ suffers on unscaled data, and its multipliers are α.

With many rows, a smoothed problem first shows which are far from the margin. Their α is 0 or C,
so CVXOPT needs only the others. That guess is checked on every row, and widened until it holds.
"""

import numpy as np

from margem import Floats, Matrix
from margem_svm import qp, smoothing
from margem_svm.binary import Binary, Point
from margem_svm.design import Design, weighted_square

_SETTLED = 1e14
"""A multiplier this many times its slack, or the reverse. Rounding may keep CVXOPT going on."""


def solve(binary: Binary, tol: float) -> Point:
    design = Design.of(binary.rows, binary.signs)
    unit = binary.costs.mean()
    penalty, cost = np.append(1 / (unit * design.scale**2), 0), binary.costs / unit
    v = np.zeros(len(penalty))

    def so_far() -> tuple[Point, float]:
        weights = v[:-1] / design.scale
        return binary.origin()._replace(weights=weights), v[-1] - weights @ design.centre

    binary.salvage = so_far
    alpha = _screened(binary, design.matrix, penalty, cost, v, tol)
    alpha = _stationary(binary, design.matrix, penalty * v, alpha, cost)
    coefficients = binary.signs * np.where(alpha >= cost, binary.costs, unit * alpha)
    return binary.evaluate(binary.balanced(coefficients), v[:-1] / design.scale)


def _screened(
    binary: Binary, matrix: Matrix, penalty: Floats, cost: Floats, v: Floats, tol: float
) -> Floats:
    """Return α, and leave the solution in v."""
    few = 1000 + 4 * matrix.shape[1]
    if len(cost) <= 2 * few:
        v[:], alpha = _interior(binary, matrix, penalty, cost, np.zeros(len(v)), tol)
        return alpha
    guess, width = smoothing.slacks(binary, matrix, penalty, cost, v, few)
    near = abs(guess) <= max(width, np.partition(abs(guess), few)[few])
    while True:
        alpha = np.where(~near & (guess > 0), cost, 0.0)
        excess = binary.signs @ alpha
        # Unless the near rows can outweigh the fixed ones either way, b is unbounded.
        if binary.lower[near].sum() < -excess * binary.costs.mean() < binary.upper[near].sum():
            pull = alpha @ matrix
            v[:], alpha[near] = _interior(binary, matrix[near], penalty, cost[near], pull, tol)
            wrong = ~near & (np.sign(guess) * (1 - matrix @ v) < -1e-7)
            if not wrong.any():
                return alpha
            if wrong.sum() < near.sum():
                near |= wrong
        wider = min(int(1.5 * near.sum()), len(cost) - 1)
        near |= abs(guess) <= np.partition(abs(guess), wider)[wider]


def _interior(
    binary: Binary, matrix: Matrix, penalty: Floats, cost: Floats, pull: Floats, tol: float
) -> tuple[Floats, Floats]:
    """Solve the primal with the extra term -pull·v. Return v, and α rounded to its bounds."""
    count, width = matrix.shape
    transposed = matrix.T

    def forward(x: Floats) -> Floats:
        return -np.concatenate([matrix @ x[:width] + x[width:], x[width:]])

    def backward(z: Floats) -> Floats:
        return -np.concatenate([transposed @ z[:count], z[:count] + z[count:]])

    def newton(weights: Floats) -> qp.Step:
        binary.check_time()
        if not ((weights > 1 / _SETTLED) & (weights < _SETTLED)).any():
            raise np.linalg.LinAlgError("every row is settled")  # CVXOPT returns its last point.
        margin, both = weights[:count], weights[:count] + weights[count:]
        share = margin / both
        square = weighted_square(matrix, share * weights[count:], binary.gram.threads)
        inverse = smoothing.inverse(square + np.diag(penalty))

        def step(u: Floats, nothing: Floats) -> tuple[Floats, Floats]:
            v = inverse(u[:width] - transposed @ (share * u[width:]))
            return np.concatenate([v, u[width:] / both - share * (matrix @ v)]), nothing

        return step

    curvature = np.append(penalty, np.zeros(count))
    found = qp.solve_implicit(
        lambda x: curvature * x,
        np.append(-pull, cost),
        (forward, backward),
        np.repeat([-1.0, 0.0], count),
        newton,
        tol=tol,
    )
    v, alpha = found.x[:width], np.minimum(found.z[:count], cost)
    # An interior point never reaches a bound. Of α and its slack, the smaller is the zero.
    ahead = alpha + np.minimum(cost, alpha.max()) * (1 - matrix @ v)
    return v, np.where(ahead <= 0, 0, np.where(ahead >= cost, cost, alpha))


def _stationary(
    binary: Binary, matrix: Matrix, wanted: Floats, alpha: Floats, cost: Floats
) -> Floats:
    """Move the free α as little as makes Mᵀα = wanted again, which rounding them disturbed."""
    for _ in range(2):
        room = np.minimum(alpha, cost - alpha)
        square = weighted_square(matrix, room, binary.gram.threads)
        move = room * (matrix @ smoothing.inverse(square)(wanted - alpha @ matrix))
        alpha = alpha + np.clip(move, -room, room)
    return alpha
