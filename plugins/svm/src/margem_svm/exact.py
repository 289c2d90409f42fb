"""The dual on a block of K that fits in memory, by CVXOPT's interior-point method.

Its cost is cubic in the rows, but does not grow with C or with the kernel's condition as SMO's
does. Rows outside the block are held still.
"""

import numpy as np

from margem import Floats, InputError, Ints
from margem_svm import qp, smo
from margem_svm.binary import Binary, Point


def centred(block: Floats) -> Floats:
    """Move the rows' mean to the origin, which changes nothing where Σ c = 0."""
    means = block.mean(axis=0)
    return block - means - (means - means.mean())[:, None]


def solve(binary: Binary, point: Point, chosen: Ints) -> Point:
    """Optimise the coefficients `chosen`, and return the new point."""
    block = binary.gram.block(binary.members[chosen])
    if not binary.gram.kernel.definite() and qp.indefinite(centred(block)):
        raise InputError(
            "the kernel is indefinite on these rows, so the problem is not convex and CVXOPT "
            'cannot solve it; use solver="working-set", or a kernel such as rbf'
        )
    lower, upper, before = binary.lower[chosen], binary.upper[chosen], point.coefficients[chosen]
    targets = point.residual[chosen] + block @ before
    found = _interior(binary, block, targets, chosen, before.sum())
    # The interior point comes near its bounds but never to them. A step along the gradient
    # shows which it means, and SMO mends what rounding to them disturbs.
    residual = targets - block @ found.x
    reach = min(1 / (centred(block).diagonal().mean() or 1.0) * 1e4, abs(found.x).max())
    ahead = found.x + reach * (residual - found.y[0])
    coefficients = point.coefficients.copy()
    coefficients[chosen] = np.where(ahead <= lower, lower, np.where(ahead >= upper, upper, found.x))
    coefficients = binary.balanced(coefficients)
    inside = coefficients[chosen]
    source, residual = (block, np.arange(len(chosen)), smo.STORED), targets - block @ inside
    smo.optimise(source, inside, residual, lower, upper, 1e-10, 20 * len(chosen))
    coefficients[chosen] = inside
    if binary.gram.kernel.linear:
        return binary.evaluate(coefficients)
    members, change = binary.members, coefficients - point.coefficients
    return Point(coefficients, point.residual - binary.gram.times(members, members, change))


def _interior(
    binary: Binary, block: Floats, targets: Floats, chosen: Ints, total: float
) -> qp.Solution:
    """Minimise ½ c·Kc - targets·c within the bounds, with Σ c = total."""
    from scipy.linalg import cho_factor, cho_solve

    size, ones = len(chosen), np.ones(len(chosen))
    spread = float(block.diagonal().mean() - block.mean())
    unit = min(binary.costs[chosen].mean(), 1 / spread if spread > 0 else np.inf)
    rounding = 1e-14 * unit * abs(block.diagonal())

    def newton(weights: Floats) -> qp.Step:
        binary.check_time()
        for jitter in (1, 1e3, 1e6, 1e9):
            matrix = unit * block
            matrix.flat[:: size + 1] += weights[:size] + weights[size:] + jitter * rounding
            try:
                factor = cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
                break
            except np.linalg.LinAlgError:
                if jitter == 1e9:
                    raise
        level = cho_solve(factor, ones, check_finite=False)

        def step(u: Floats, v: Floats) -> tuple[Floats, Floats]:
            x = cho_solve(factor, u, check_finite=False)
            y = (x.sum() - v) / level.sum()
            return x - y * level, y

        return step

    found = qp.solve_implicit(
        lambda x: unit * (block @ x),
        -targets,
        (lambda x: np.concatenate([x, -x]), lambda z: z[:size] - z[size:]),
        np.concatenate([binary.upper[chosen], -binary.lower[chosen]]) / unit,
        newton,
        (ones, total / unit),
        tol=1e-11,
        max_iterations=100,
        refinement=1,
    )
    return found._replace(x=np.clip(unit * found.x, binary.lower[chosen], binary.upper[chosen]))
