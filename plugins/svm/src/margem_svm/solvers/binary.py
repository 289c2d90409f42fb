"""The problem that every solver solves, and the certificate that judges them all.

Primal (Viegas 2017, §3.3.1):  min ½|w|² + Σ Cᵢ·max(0, 1 - yᵢ(w·xᵢ + b)), with b unpenalised.
Dual (§3.3.2), in the signed coefficients c = y·α:

    max y·c - ½ c·Kc    subject to    Σ c = 0,  lower <= c <= upper,

where the bounds are (0, Cᵢ) for a positive row and (-Cᵢ, 0) for a negative one. Its gradient is
the residual r = y - Kc. At the optimum no row that can rise has a larger residual than a row
that can fall, and b lies between the two groups.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from margem import Floats, Ints, Matrix, NotSeparableError, compiled
from margem_svm.solvers.gram import Gram, indefinite


class Point(NamedTuple):
    """A dual point. A linear solver adds the primal one, and its residual is then y - Xw."""

    coefficients: Floats
    residual: Floats
    weights: Floats | None = None


class Certificate(NamedTuple):
    bias: float
    violation: float
    """The largest breach of the optimality conditions; LIBSVM stops on the same figure."""
    primal: float
    dual: float
    margin: float
    """The smallest geometric margin of a training row."""

    @property
    def gap(self) -> float:
        return relative_gap(self.primal, self.dual)


def relative_gap(primal: float, dual: float) -> float:
    if primal == math.inf:
        return 1.0
    return max(primal - dual, 0.0) / max(abs(primal), abs(dual), 1e-300)


class Binary:
    """Two classes: the rows `members` of the training set, with their signs and their C.

    A hard margin is solved as a soft one whose C is so large that only inseparable data nears it.
    """

    def __init__(
        self,
        gram: Gram,
        members: Ints,
        signs: Floats,
        costs: Floats,
        hard: bool,
        check_time: Callable[[], None],
    ) -> None:
        self.gram, self.members, self.signs, self.costs = gram, members, signs, costs
        self.hard, self.check_time = hard, check_time
        self.partial_result: Callable[[], tuple[Point, float]] | None = None
        """Returns the point and bias that a running pass has reached, in case it is cut short."""
        self.upper = costs * (signs > 0)
        self.lower = self.upper - costs

    def __len__(self) -> int:
        return len(self.members)

    @property
    def rows(self) -> Matrix:
        rows = self.gram.rows
        return rows if len(self) == rows.shape[0] else rows[self.members]

    def subset(self, numbers: np.ndarray | slice) -> Binary:
        chosen = self.members[numbers], self.signs[numbers], self.costs[numbers]
        return Binary(self.gram, *chosen, self.hard, self.check_time)

    def check_separable(self, coefficients: Floats) -> None:
        """Under a hard margin, refuse coefficients that come near the stand-in for C."""
        if self.hard and (abs(coefficients) > self.costs / 100).any():
            raise NotSeparableError(
                "the margin is under 1e-5 of the rows' radius, or there is none"
            )

    def free(self, coefficients: Floats) -> np.ndarray:
        """Mark the coefficients that are strictly between their bounds."""
        return (self.lower < coefficients) & (coefficients < self.upper)

    def violations(self, point: Point, bias: float) -> tuple[Floats, Floats]:
        """Return what each coefficient would gain by rising and by falling; -inf if it cannot."""
        lead = point.residual - bias
        rising = np.where(point.coefficients < self.upper, lead, -np.inf)
        return rising, np.where(point.coefficients > self.lower, -lead, -np.inf)

    def indefinite(self, point: Point) -> bool:
        """Test a kernel that does not promise to be definite, on a sample of support vectors."""
        if self.gram.kernel.definite():
            return False
        support = self.members[np.flatnonzero(point.coefficients)]
        return len(support) > 0 and indefinite(self.gram.block(support[:: 1 + len(support) // 256]))

    def weights(self, point: Point) -> Floats:
        """Return w, for a linear kernel."""
        return point.coefficients @ self.rows if point.weights is None else point.weights

    def origin(self) -> Point:
        return Point(np.zeros(len(self)), self.signs)

    def evaluate(self, coefficients: Floats, weights: Floats | None = None) -> Point:
        """Compute the residual afresh, in double precision."""
        if not self.gram.kernel.linear:
            scores = self.gram.times(self.members, self.members, coefficients)
            return Point(coefficients, self.signs - scores)
        rows = self.rows
        weights = coefficients @ rows if weights is None else weights
        return Point(coefficients, self.signs - rows @ weights, weights)

    def balanced(self, coefficients: Floats) -> Floats:
        """Restore Σ c = 0, by moving only free coefficients if they have the room."""
        excess = coefficients.sum()
        room = np.minimum(coefficients - self.lower, self.upper - coefficients)
        if room.sum() <= abs(excess):
            if abs(excess) <= 1e-13 * abs(coefficients).sum():  # Only the sum was rounded.
                return coefficients
            room = np.maximum(np.sign(excess) * coefficients, 0)
        moved = coefficients - excess * room / (room.sum() or 1.0)
        return np.clip(moved, self.lower, self.upper)

    def certify(self, point: Point) -> Certificate:
        """Take the bias from the optimality conditions, and evaluate both objectives."""
        coefficients, residual, weights = point
        bias, violation, total, square, hinge, least = _conditions(
            coefficients, residual, self.signs, self.lower, self.upper
        )
        dual_square = square
        if weights is not None:
            square = float(weights @ weights)
            dual_square = float(np.square(coefficients @ self.rows).sum())
        primal = math.inf if self.hard else square / 2 + hinge
        if least > 0:  # Then (w, b) / least needs no slack at all.
            primal = min(primal, square / (2 * least**2))
        margin = least / math.sqrt(square) if square > 0 else 0.0
        return Certificate(bias, violation, primal, total - dual_square / 2, margin)


@compiled
def _conditions(
    coefficients: Floats, residual: Floats, signs: Floats, lower: Floats, upper: Floats
) -> tuple[float, float, float, float, float, float]:
    """Return b, the violation, Σ α, c·Kc, the hinge loss and the smallest y·score."""
    top, bottom, free_sum, free, total, square = -np.inf, np.inf, 0.0, 0.0, 0.0, 0.0
    for k in range(len(signs)):
        room = min(upper[k] - coefficients[k], coefficients[k] - lower[k])
        top = max(top, residual[k]) if coefficients[k] < upper[k] else top
        bottom = min(bottom, residual[k]) if coefficients[k] > lower[k] else bottom
        # Each free row gives b. One that is barely off its bound may be noise, and counts little.
        free_sum, free = free_sum + room * residual[k], free + room
        total += signs[k] * coefficients[k]
        square += coefficients[k] * (signs[k] - residual[k])
    bias, hinge, worst = free_sum / free if free > 0 else (top + bottom) / 2, 0.0, -np.inf
    for k in range(len(signs)):
        slack = signs[k] * (residual[k] - bias)
        hinge, worst = hinge + (upper[k] - lower[k]) * max(slack, 0.0), max(worst, slack)
    return bias, max(top - bottom, 0.0), total, square, hinge, 1 - worst
