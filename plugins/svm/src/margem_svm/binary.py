"""The problem that every solver solves, and the certificate that judges them all.

Primal (monograph §3.3.1):  min ½|w|² + Σ Cᵢ·max(0, 1 - yᵢ(w·xᵢ + b)), with b unpenalised.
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

from margem import Floats, Ints, Matrix
from margem_svm.gram import Gram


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
        self.salvage: Callable[[], tuple[Point, float]] | None = None
        """Gives the point and bias that a pass has reached, should it be cut short."""
        self.lower, self.upper = np.minimum(signs * costs, 0), np.maximum(signs * costs, 0)

    def __len__(self) -> int:
        return len(self.members)

    @property
    def rows(self) -> Matrix:
        rows = self.gram.rows
        return rows if len(self) == rows.shape[0] else rows[self.members]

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
        rising, falling = coefficients < self.upper, coefficients > self.lower
        top = np.where(rising, residual, -np.inf).max()
        bottom = np.where(falling, residual, np.inf).min()
        if weights is None:
            square = dual_square = coefficients @ (self.signs - residual)
        else:
            square, dual_square = weights @ weights, np.square(coefficients @ self.rows).sum()
        free = residual[rising & falling]
        if len(free):
            bias = np.partition(free, len(free) // 2)[len(free) // 2]
        else:
            bias = np.clip((top + bottom) / 2, residual.min(), residual.max())
        slack = self.signs * (residual - bias)
        primal = math.inf if self.hard else square / 2 + self.costs @ np.maximum(slack, 0)
        if (least := 1 - slack.max()) > 0:  # Then (w, b) / least needs no slack at all.
            primal = min(primal, square / (2 * least**2))
        dual = self.signs @ coefficients - dual_square / 2
        margin = least / math.sqrt(square) if square > 0 else 0.0
        return Certificate(*map(float, (bias, max(top - bottom, 0), primal, dual, margin)))
