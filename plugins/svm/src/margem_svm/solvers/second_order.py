"""Solve a linear problem, or a block of a kernel problem, by CVXOPT or else by `newton`.

CVXOPT's interior-point method takes a linear problem in the primal (Viegas 2017, §3.3.1). With
v = (w, b) and the rows of M being yᵢ·(xᵢ, 1), that is

    min ½ v·Pv + C·ξ    subject to    Mv + ξ >= 1,  ξ >= 0.

Eliminating ξ leaves a Newton system of the size of v. The primal gives w without the cancellation
that Σ cᵢxᵢ suffers on unscaled data. It takes a block of a kernel problem in the dual.
"""

import numpy as np

from margem import Floats, InputError, Ints, Matrix
from margem_svm import qp
from margem_svm.solvers import gram, smo
from margem_svm.solvers.binary import Binary, Point
from margem_svm.solvers.newton import KernelNewton, LinearNewton, weighted_square

_TOL = 1e-11  # An interior point gains two digits a step at the end, so they come cheap.


def solve_linear(binary: Binary, cvxopt: bool) -> Point:
    """Solve a linear problem.

    With many rows, a hinge with an ever narrower rounded corner first shows which are far from
    the margin. Their coefficients are at a bound, so CVXOPT needs only the others. That guess is
    checked on every row, and widened until it holds.
    """
    newton, count, bound = LinearNewton(binary), len(binary), binary.lower + binary.upper
    if not cvxopt:
        return newton.point(newton.solve(0 * bound))
    few, width, matrix = 1000 + 4 * len(newton.v), 12.0, newton.matrix
    while count > 2 * few and width > 1e-4 and np.sum(abs(newton.residual) < width) > few:
        width /= 3
        newton.minimise(bound / 2, binary.costs / width, 0.1)
    side, distance = np.sign(binary.signs * newton.residual), abs(newton.residual)
    wanted, near = few, distance <= width
    while True:
        near |= distance <= np.partition(distance, min(wanted, count - 1))[min(wanted, count - 1)]
        fixed = np.where(~near & (side > 0), bound, 0.0)
        # Unless the near rows can outweigh the fixed ones either way, b is unbounded.
        if near.all() or binary.lower[near].sum() < -fixed.sum() < binary.upper[near].sum():
            newton.v[:], fixed[near] = _primal(binary.subset(near), matrix[near], fixed @ matrix)
            wrong = ~near & (side * (1 - binary.signs * (matrix @ newton.v)) < -1e-7)
            if not wrong.any():
                return newton.point(fixed)
            near |= wrong & (wrong.sum() < near.sum())
        wanted = int(1.5 * near.sum())


def _primal(binary: Binary, matrix: Matrix, pull: Floats) -> tuple[Floats, Floats]:
    """Solve the primal with the extra term -pull·v. Return v, and c rounded to its bounds."""
    (count, width), unit = matrix.shape, binary.costs.mean()
    # CVXOPT's tolerances suit columns and costs of about unit size.
    scale = np.sqrt(np.ones(count) @ (matrix * matrix) / count)
    scale[scale < 1e-100] = 1.0
    matrix = matrix * binary.signs[:, None] * (1 / scale)
    matrix = matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()
    penalty, cost, transposed = (
        np.append(1 / (unit * scale[:-1] ** 2), 0),
        binary.costs / unit,
        matrix.T,
    )

    def forward(x: Floats) -> Floats:
        return -np.concatenate([matrix @ x[:width] + x[width:], x[width:]])

    def backward(z: Floats) -> Floats:
        return -np.concatenate([transposed @ z[:count], z[:count] + z[count:]])

    def newton(weights: Floats) -> qp.NewtonSolver:
        binary.check_time()
        both = weights[:count] + weights[count:]
        share = weights[:count] / both
        square = weighted_square(matrix, share * weights[count:], binary.gram.threads)
        inverse = qp.factorise(square, penalty)

        def step(u: Floats, nothing: Floats) -> tuple[Floats, Floats]:
            v = inverse(u[:width] - transposed @ (share * u[width:]))
            return np.concatenate([v, u[width:] / both - share * (matrix @ v)]), nothing

        return step

    curvature, linear = np.append(penalty, np.zeros(count)), np.append(-pull / scale / unit, cost)
    floors = np.repeat([-1.0, 0.0], count)
    found = qp.solve(curvature.__mul__, linear, (forward, backward), floors, newton, tol=_TOL)
    v, alpha = found.x[:width], np.minimum(found.z[:count], cost)
    # An interior point never reaches a bound. Of α and its slack, the smaller is the zero.
    ahead = alpha + np.minimum(cost, alpha.max()) * (1 - matrix @ v)
    alpha = np.where(ahead <= 0, 0, np.where(ahead >= cost, binary.costs, unit * alpha))
    return v / scale, binary.signs * np.minimum(alpha, binary.costs)


def solve_block(binary: Binary, point: Point, chosen: Ints, cvxopt: bool) -> Point:
    """Optimise the coefficients `chosen` with the others held still, at a cubic cost."""
    part, before = binary.subset(chosen), point.coefficients[chosen]
    block, lower, upper = binary.gram.block(part.members), part.lower, part.upper
    if not binary.gram.kernel.definite() and gram.indefinite(block):
        raise InputError(
            "the kernel is indefinite on these rows, so the problem is not convex; "
            'use solver="working-set", or a kernel such as rbf'
        )
    targets = point.residual[chosen] + block @ before
    coefficients = point.coefficients.copy()
    if cvxopt:
        coefficients[chosen] = _dual(part, block, targets, before.sum())
    else:
        coefficients[chosen] = KernelNewton(part, block, before, point.residual[chosen]).solve(
            before
        )
    coefficients = binary.balanced(coefficients)  # SMO then mends what rounding has disturbed.
    inside, places = coefficients[chosen], np.arange(len(chosen))
    residual = targets - block @ inside
    smo.optimise(block, places, inside, residual, lower, upper, 1e-10, 20 * len(chosen), False)
    coefficients[chosen] = inside
    if binary.gram.kernel.linear:
        return binary.evaluate(coefficients)
    members, change = binary.members, coefficients - point.coefficients
    return Point(coefficients, point.residual - binary.gram.times(members, members, change))


def _dual(binary: Binary, block: Floats, targets: Floats, total: float) -> Floats:
    """Minimise ½ c·Kc - targets·c within the bounds, with Σ c = total."""
    size, ones, lower, upper = len(binary), np.ones(len(binary)), binary.lower, binary.upper
    variance = max(float(block.diagonal().mean() - block.mean()), 0.0) or 1.0
    unit = min(binary.costs.mean(), 1 / variance)

    def newton(weights: Floats) -> qp.NewtonSolver:
        binary.check_time()
        inverse = qp.factorise(block, (weights[:size] + weights[size:]) / unit)
        level = inverse(ones / unit)

        def step(u: Floats, v: Floats) -> tuple[Floats, Floats]:
            x = inverse(u / unit)
            y = (x.sum() - v) / level.sum()
            return x - y * level, y

        return step

    box = (lambda x: np.concatenate([x, -x]), lambda z: z[:size] - z[size:])
    sides = np.concatenate([upper, -lower]) / unit
    program = (lambda x: unit * (block @ x)), -targets, box, sides, newton, (ones, total / unit)
    x, _, bias = qp.solve(*program, tol=_TOL, refinement=1)
    # The interior point comes near its bounds but never to them. A step along the gradient
    # shows which it means.
    found = np.clip(unit * x, lower, upper)
    ahead = found + min(1e4 / variance, abs(found).max()) * (targets - block @ found - bias)
    return np.where(ahead <= lower, lower, np.where(ahead >= upper, upper, found))
