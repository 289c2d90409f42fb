"""The solver for large kernel problems: decomposition into working sets, with shrinking.

A round takes a few hundred of the worst violators, optimises them by SMO with the rest held
still, and brings the residual up to date in tiles. Once most rows can no longer take part in a
violating pair, the rounds go on among the others alone, and those set aside catch up in one
product afterwards (Joachims 1999).
"""

import numpy as np

from margem import Floats, Ints, compiled
from margem_svm import smo
from margem_svm.binary import Binary, Point
from margem_svm.cache import Cache

_SIZE = 512
_WORK = 4e9  # Kernel values in one pass, which is a few seconds.


def choose(rising: Floats, falling: Floats, kept: Ints, size: int) -> Ints:
    """Add to `kept` the largest of `rising` and the smallest of `falling`, up to `size` rows."""
    if len(rising) <= size:
        return np.arange(len(rising))
    half, chosen = (size - len(kept)) // 2, np.zeros(len(rising), bool)
    for order in (rising.copy(), -falling):
        order[kept] = -np.inf
        _mark_largest(order, np.full(half, -np.inf), np.zeros(half, np.int64), chosen)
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


def at_once(binary: Binary, point: Point, target: float, limit: int) -> tuple[Point, int]:
    """In a small problem, the working set is every row."""
    coefficients, residual = point.coefficients.copy(), point.residual.copy()
    source, bounds = binary.gram.source(binary.members), (binary.lower, binary.upper)
    steps = smo.optimise(source, coefficients, residual, *bounds, target, limit)
    return Point(coefficients, residual), steps


class Descent:
    """One pass, which ends at a violation of `target`, after `patience` steps, or on its budget."""

    def __init__(self, binary: Binary, point: Point, target: float, patience: int, rough: bool):
        self.binary, self.target, self.patience, self.rough = binary, target, patience, rough
        self.coefficients, self.residual = point.coefficients.copy(), point.residual.copy()
        self.steps, self.work = 0, 0.0
        self.cache = Cache(binary.gram, rough, len(binary))

    def run(self) -> Point:
        self.binary.salvage = self._so_far
        self._descend(np.arange(len(self.binary)))
        return Point(self.coefficients, self.residual)

    def _so_far(self) -> tuple[Point, float]:
        """Rows that are set aside have an old residual, but only free rows decide the bias."""
        point = Point(self.coefficients, self.residual)
        if self.binary.gram.kernel.linear:
            point = self.binary.evaluate(self.coefficients)
        return point, self.binary.certify(point).bias

    def _descend(self, active: Ints) -> None:
        lower, upper = self.binary.lower[active], self.binary.upper[active]
        kept, members = active[:0], self.binary.members[active]
        streak = np.zeros(len(active), np.int64)
        while self.steps < self.patience and self.work + self.cache.computed < _WORK:
            self.binary.check_time()
            coefficients, residual = self.coefficients[active], self.residual[active]
            rising = np.where(coefficients < upper, residual, -np.inf)
            falling = np.where(coefficients > lower, residual, np.inf)
            top, bottom = rising.max(), falling.min()
            if top - bottom <= self.target:
                return
            if len(active) <= _SIZE:
                self._optimise(active, self.target, self.patience - self.steps)
                return
            in_play = (rising >= bottom) | (falling <= top)
            self.cache.focus(members)
            if (8 if self.cache.precious else 2) * np.count_nonzero(in_play) < len(active):
                self._descend(active[in_play])
                self._update(active[~in_play], active, coefficients)
                continue
            chosen = choose(rising, falling, kept, _SIZE)
            self._optimise(active[chosen], max(self.target, (top - bottom) / 10) * 0.9, 4 * _SIZE)
            now = self.coefficients[active[chosen]]
            change = now - coefficients[chosen]
            moved = np.flatnonzero(change)
            self.residual[active] = residual - self.cache.times(chosen[moved], change[moved])
            self.work += len(active) * len(moved) / 8
            free = chosen[(lower[chosen] < now) & (now < upper[chosen])]
            streak[free] += 1
            kept = free[np.argsort(streak[free], kind="stable")[: _SIZE // 2]]

    def _optimise(self, chosen: Ints, target: float, limit: int) -> None:
        binary = self.binary
        block = binary.gram.block(binary.members[chosen], self.rough)
        coefficients, residual = self.coefficients[chosen], self.residual[chosen]
        bounds = binary.lower[chosen], binary.upper[chosen]
        source = block, np.arange(len(chosen)), smo.STORED
        steps = smo.optimise(source, coefficients, residual, *bounds, target, limit)
        self.coefficients[chosen], self.residual[chosen] = coefficients, residual
        self.steps += steps + 1
        self.work += (2 * steps + len(chosen)) * len(chosen)

    def _update(self, rows: Ints, columns: Ints, before: Floats) -> None:
        """Bring the residual of `rows` up to date with the change of `columns` since `before`."""
        members, change = self.binary.members, self.coefficients[columns] - before
        self.residual[rows] -= self.binary.gram.times(
            members[rows], members[columns], change, self.rough
        )
        self.work += len(rows) * np.count_nonzero(change)


def drift(binary: Binary, point: Point) -> float:
    """Measure the error that single precision has left in the residual, on a sample of rows."""
    support = np.flatnonzero(point.coefficients)
    largest = np.argpartition(abs(point.residual), -8)[-8:]
    spaced = np.arange(0, len(binary), len(binary) // 24)
    sample = np.concatenate([support[:: 1 + len(support) // 32], largest, spaced])
    scores = binary.gram.exactly(binary.members[sample], binary.members, point.coefficients)
    return float(abs(binary.signs[sample] - scores - point.residual[sample]).max())
