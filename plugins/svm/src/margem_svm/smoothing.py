"""A quick estimate of a linear SVM, by Newton's method on a hinge whose corner is rounded.

For a slack s = 1 - M·v, the loss has slope 0 below -width/2, slope 1 above width/2, and is
quadratic between (Chapelle 2007). The width shrinks until few rows lie inside it.
"""

from collections.abc import Callable

import numpy as np

from margem import Floats, Matrix
from margem_svm.binary import Binary
from margem_svm.design import weighted_square


def inverse(matrix: Floats) -> Callable[[Floats], Floats]:
    """Factor a positive semidefinite matrix, made definite by as little as rounding needs."""
    from scipy.linalg.lapack import dpotrf, dpotrs

    diagonal = matrix.diagonal()
    ridge = np.where(diagonal > 0, diagonal, diagonal.max() or 1.0)
    for jitter in (1e-14, 1e-12, 1e-9, 1e-5):
        shifted = matrix.copy()
        shifted.flat[:: len(matrix) + 1] += jitter * ridge
        factor, failed = dpotrf(shifted.T, lower=True, overwrite_a=True, clean=False)
        if not failed:
            return lambda side: dpotrs(factor, side, lower=True)[0]
    raise np.linalg.LinAlgError("the Newton system is not positive definite")


def slacks(
    binary: Binary, matrix: Matrix, penalty: Floats, cost: Floats, v: Floats, few: int
) -> tuple[Floats, float]:
    """Move v from zero to the estimate. Return each row's slack, and how far off it may be."""
    slack, width = np.ones(len(cost)), 4.0
    for _ in range(100):
        binary.check_time()
        inside = abs(slack) < width / 2
        gradient = penalty * v - _slope(slack, cost, width) @ matrix
        hessian = weighted_square(matrix, cost * inside / width, binary.gram.threads)
        # A trace of curvature keeps a direction that no row inside constrains from running off.
        direction = -inverse(hessian + np.diag(penalty + 1e-6 * cost.min() / width))(gradient)
        change = matrix @ direction
        step = _search(penalty * direction, v, direction, slack, change, cost, width)
        v += step * direction
        slack -= step * change
        crossed = np.count_nonzero(inside != (abs(slack) < width / 2))
        if crossed <= 0.1 * np.count_nonzero(inside):
            if width < 1e-4 or np.count_nonzero(abs(slack) < width) <= few:
                break
            width /= 3
    return slack, width


def _slope(slack: Floats, cost: Floats, width: float) -> Floats:
    return cost * np.clip(slack / width + 0.5, 0, 1)


def _search(
    bend: Floats,
    v: Floats,
    direction: Floats,
    slack: Floats,
    change: Floats,
    cost: Floats,
    width: float,
) -> float:
    """Find a step of at most 1 at which the objective has nearly stopped falling."""

    def derivative(step: float) -> float:
        pushed = _slope(slack - step * change, cost, width) @ change
        return float(bend @ (v + step * direction) - pushed)

    enough, below, above, step = abs(derivative(0)) / 4, 0.0, 1.0, 1.0
    for _ in range(40):
        found = derivative(step)
        if abs(found) <= enough or (found < 0 and step == 1):
            break
        below, above = (step, above) if found < 0 else (below, step)
        step = (below + above) / 2 if below else above / 4
    return step
