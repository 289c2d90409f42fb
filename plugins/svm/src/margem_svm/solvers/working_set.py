"""The solver for large kernel problems: decomposition into working sets, with shrinking.

A round takes a few hundred of the worst violators, optimises them by SMO with the rest held
still, and brings the residual up to date in tiles. Once most rows can no longer take part in a
violating pair, the rounds go on among the others alone, and those set aside catch up in one
product afterwards (Joachims 1999).
"""

import numpy as np

from margem import Floats, Ints, compiled
from margem_svm.solvers import smo
from margem_svm.solvers.binary import Binary, Point
from margem_svm.solvers.cache import Cache

_SIZE = 512
_WORK = 4e9  # Kernel values in one pass, which is a few seconds.


def descend(
    binary: Binary, point: Point, target: float, single: bool, limit: int
) -> tuple[Point, int, bool]:
    """Make one pass, which ends at a violation of `target`, after `limit` steps, or on its budget.

    Return the point, the steps, and whether single precision may still be used. That gets a fifth
    of the target, and is given up if a spot check shows that it takes more.
    """
    gram, members = binary.gram, binary.members
    point = Point(point.coefficients.copy(), point.residual.copy())
    if gram.held or len(binary) <= _SIZE:  # The working set is every row.
        rows, places = gram.rows, np.arange(len(binary))
        if linear := gram.kernel.linear and isinstance(rows, np.ndarray) and rows.shape[1] <= 128:
            block = rows.take(members, axis=0), places
        else:
            block = (gram.whole, members) if gram.held else (gram.block(members), places)
        bounds, limit = (binary.lower, binary.upper), min(limit, 200_000)
        return point, smo.optimise(*block, *point[:2], *bounds, target, limit, linear), False
    descent = _Descent(binary, point, target * (0.8 if single else 1), limit, single)
    binary.partial_result = descent.so_far
    descent.run(np.arange(len(binary)))
    if gram.kernel.linear:
        return binary.evaluate(point.coefficients), descent.steps, single
    if single and _drift(binary, point) > max(target, binary.certify(point).violation) / 10:
        return binary.evaluate(point.coefficients), descent.steps, False
    return point, descent.steps, single


def _choose(rising: Floats, falling: Floats, kept: Ints) -> Ints:
    """Add the worst violators of either direction to `kept`, up to a full working set."""
    half, chosen = (_SIZE - len(kept)) // 2, np.zeros(len(rising), bool)
    for gains in (rising, falling):
        gains[kept] = -np.inf
        _mark_largest(gains, np.full(half, -np.inf), np.zeros(half, np.int64), chosen)
    chosen[kept] = True
    return np.flatnonzero(chosen)


@compiled(borrows=True)
def _mark_largest(values: Floats, heap: Floats, places: Ints, marks: np.ndarray) -> None:
    """Mark the largest finite values, by a heap. NumPy's partition is slow on some processors."""
    for place, value in enumerate(values):
        if value > heap[0]:
            node = 0
            while 2 * node + 1 < len(heap):
                left, right = 2 * node + 1, min(2 * node + 2, len(heap) - 1)
                child = right if heap[right] < heap[left] else left
                if heap[child] >= value:
                    break
                heap[node], places[node], node = heap[child], places[child], child
            heap[node], places[node] = value, place
    for node in range(len(heap)):
        marks[places[node]] |= heap[node] > -np.inf


class _Descent:
    """The rounds of one pass, which change the point in place."""

    def __init__(self, binary: Binary, point: Point, target: float, limit: int, single: bool):
        self.binary, self.target, self.limit, self.single = binary, target, limit, single
        self.coefficients, self.residual, _ = self.point = point
        self.steps, self.work = 0, 0.0
        self.cache = Cache(binary.gram, single, len(binary))

    def so_far(self) -> tuple[Point, float]:
        """Rows that are set aside have an old residual, but only free rows decide the bias."""
        linear = self.binary.gram.kernel.linear
        point = self.binary.evaluate(self.coefficients) if linear else self.point
        return point, self.binary.certify(point).bias

    def run(self, active: Ints) -> None:
        """Optimise the active rows, shrinking to those that can be in a violating pair."""
        part, kept, streak = self.binary.subset(active), active[:0], np.zeros_like(active)
        while self.steps < self.limit and self.work + self.cache.computed < _WORK:
            part.check_time()
            coefficients, residual = self.coefficients[active], self.residual[active]
            rising, falling = part.violations(Point(coefficients, residual), 0.0)
            top, bottom = rising.max(), -falling.max()
            if top - bottom <= self.target:
                return
            if len(active) <= _SIZE:
                return self._optimise(active, self.target, self.limit - self.steps)
            in_play = (rising >= bottom) | (falling >= -top)
            self.cache.restrict(part.members)
            if (8 if self.cache.worth_keeping else 2) * np.count_nonzero(in_play) < len(active):
                self.run(active[in_play])
                self._update(active[~in_play], active, coefficients)
                continue
            chosen = _choose(rising, falling, kept)
            self._optimise(active[chosen], max(self.target, (top - bottom) / 10) * 0.9, 4 * _SIZE)
            now = self.coefficients[active[chosen]]
            change = now - coefficients[chosen]
            moved = np.flatnonzero(change)
            self.residual[active] = residual - self.cache.times(chosen[moved], change[moved])
            self.work += len(active) * len(moved) / 8
            free = chosen[part.subset(chosen).free(now)]
            streak[free] += 1
            kept = free[np.argsort(streak[free], kind="stable")[: _SIZE // 2]]

    def _optimise(self, chosen: Ints, target: float, limit: int) -> None:
        part, places = self.binary.subset(chosen), np.arange(len(chosen))
        block = part.gram.block(part.members, self.single)
        point = self.coefficients[chosen], self.residual[chosen]
        steps = smo.optimise(block, places, *point, part.lower, part.upper, target, limit, False)
        self.coefficients[chosen], self.residual[chosen] = point
        self.steps += steps + 1
        self.work += (2 * steps + len(chosen)) * len(chosen)

    def _update(self, rows: Ints, columns: Ints, before: Floats) -> None:
        """Bring the residual of `rows` up to date with the change of `columns` since `before`."""
        members, change = self.binary.members, self.coefficients[columns] - before
        self.residual[rows] -= self.binary.gram.times(
            members[rows], members[columns], change, self.single
        )
        self.work += len(rows) * np.count_nonzero(change)


def _drift(binary: Binary, point: Point) -> float:
    """Measure the error that single precision has left in the residual, on a sample of rows."""
    support = np.flatnonzero(point.coefficients)
    largest = np.argpartition(abs(point.residual), -8)[-8:]
    spaced = np.arange(0, len(binary), len(binary) // 24)
    sample = np.concatenate([support[:: 1 + len(support) // 32], largest, spaced])
    scores = binary.gram.spot_check(binary.members[sample], binary.members, point.coefficients)
    return float(abs(binary.signs[sample] - scores - point.residual[sample]).max())
