"""Linear constraints on the weights, and the projection onto them."""

from functools import cached_property
from typing import Self

import attrs
import numpy as np

from margem.arrays import Floats
from margem.errors import InputError
from margem.numeric.jit import compiled

_SWEEPS = 10_000


@attrs.frozen(eq=False, slots=False)
class Constraints:
    """`lower <= w <= upper` and `rows @ w >= floors`, with equality in the rows marked `equal`.

    A weight whose bounds meet is pinned: it is left out of the norm.
    """

    lower: Floats
    upper: Floats
    rows: Floats
    floors: Floats
    equal: np.ndarray

    @classmethod
    def of(
        cls,
        size: int,
        *,
        lower: Floats | float = -np.inf,
        upper: Floats | float = np.inf,
        at_least: tuple[Floats, Floats] | None = None,
        exactly: tuple[Floats, Floats] | None = None,
    ) -> Self:
        """Build from bounds, and from (rows, values) that `rows @ w` must reach or equal."""
        nothing = np.empty((0, size)), np.empty(0)
        blocks = [at_least or nothing, exactly or nothing]
        floors = [np.ravel(values) for _, values in blocks]
        return cls(
            np.full(size, lower, float),
            np.full(size, upper, float),
            np.vstack([rows for rows, _ in blocks], dtype=float),
            np.concatenate(floors, dtype=float),
            np.repeat([False, True], [len(values) for values in floors]),
        )

    def __and__(self, other: Constraints) -> Constraints:
        return Constraints(
            np.maximum(self.lower, other.lower),
            np.minimum(self.upper, other.upper),
            np.vstack([self.rows, other.rows]),
            np.concatenate([self.floors, other.floors]),
            np.concatenate([self.equal, other.equal]),
        )

    def widened(self, size: int) -> Constraints:
        """Return the same constraints on a longer vector, whose new weights are free."""
        more = (0, size - len(self.lower))
        return attrs.evolve(
            self,
            lower=np.pad(self.lower, more, constant_values=-np.inf),
            upper=np.pad(self.upper, more, constant_values=np.inf),
            rows=np.pad(self.rows, ((0, 0), more)),
        )

    @cached_property
    def pinned(self) -> np.ndarray:
        """A mask of the pinned weights."""
        return self.lower == self.upper

    def hold(self, weights: Floats) -> bool:
        """Say whether weights satisfy the constraints, to a solver's precision."""
        nearest = np.array(weights, float)
        self.project(nearest)
        return bool(abs(nearest - weights).max() <= 1e-4 * abs(nearest).max() + 1e-9)

    def project(self, weights: Floats, steps: Floats | None = None) -> None:
        """Move `weights`, in place, to the nearest point that satisfies the constraints.

        Distance is Σ (w - w₀)² / steps, so an AdaGrad learner passes its step sizes.
        """
        steps = np.ones(len(weights)) if steps is None else steps
        bounds = self.lower, self.upper
        if not _project(weights, steps, *bounds, self.rows, self.floors, self.equal):
            raise InputError("no weights satisfy all the constraints; remove or loosen one")


@compiled
def _project(
    weights: Floats,
    steps: Floats,
    lower: Floats,
    upper: Floats,
    rows: Floats,
    floors: Floats,
    equal: np.ndarray,
) -> bool:
    """Hildreth's method: w = clip(w₀ + steps·Aᵀλ), with one exact multiplier at a time."""
    multipliers = np.zeros(len(floors))
    for _ in range(_SWEEPS):
        settled = True
        for r in range(len(floors)):
            least = -np.inf if equal[r] else -multipliers[r]
            move = _move(weights, steps, lower, upper, rows[r], floors[r], least)
            if not np.isfinite(move):
                return False
            if move != 0.0:
                settled = False
                multipliers[r] += move
                for j in range(len(weights)):
                    weights[j] += move * steps[j] * rows[r, j]
        if settled:
            break
    for j in range(len(weights)):
        weights[j] = min(max(weights[j], lower[j]), upper[j])
    for r in range(len(floors)):
        reached, _, size = _reach(weights, steps, lower, upper, rows[r], 0.0)
        short = abs(floors[r] - reached) if equal[r] else floors[r] - reached
        if short > 1e-6 * (size + abs(floors[r])) + 1e-12:
            return False
    return True


@compiled
def _move(
    point: Floats,
    steps: Floats,
    lower: Floats,
    upper: Floats,
    row: Floats,
    floor: float,
    least: float,
) -> float:
    """Find the change of one multiplier, not under `least`, that brings its row to its floor.

    The row's value is monotone and piecewise linear: Newton's method, kept inside a bracket.
    """
    move, below, above = 0.0, -np.inf, np.inf
    for _ in range(200):
        reached, slope, size = _reach(point, steps, lower, upper, row, move)
        short = floor - reached
        if abs(short) <= 1e-11 * (size + abs(floor)) + 1e-15 or (short < 0 and move <= least):
            return move
        if short > 0:
            below = move
        else:
            above = move
        move += short / slope if slope > 0 else np.sign(short) * (abs(move) + abs(short))
        if not below < move < above:
            move = (below + above) / 2
        move = max(move, least)
    return move if above - below < np.inf else np.inf


@compiled
def _reach(
    point: Floats, steps: Floats, lower: Floats, upper: Floats, row: Floats, move: float
) -> tuple[float, float, float]:
    reached = slope = size = 0.0
    for j in range(len(point)):
        free = point[j] + move * steps[j] * row[j]
        term = row[j] * min(max(free, lower[j]), upper[j])
        reached += term
        size += abs(term)
        if lower[j] < free < upper[j]:
            slope += steps[j] * row[j] * row[j]
    return reached, slope, size
