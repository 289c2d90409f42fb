"""The structured SVM by pairwise dual steps on cached outputs (Coelho 2015, appendix G).

The examples are dealt into a few batches. A pass asks the oracle about one batch at a time,
caches the outputs that are new, and sweeps the caches (see `pairwise`), so that each batch meets
better weights than the last. When the gaps met on the way are small, the weights are held still
for a whole pass of the oracle, which gives the true gap.
"""

from typing import Any

import numpy as np

from margem import Floats, Ints, Problem, Report, working
from margem_svm.structured.cuts import Box, Cuts, inner
from margem_svm.structured.objective import Certified, weighted
from margem_svm.structured.pairwise import Block, sweep

_MOST_BATCHES = 8
_LEAST_BATCH = 64
_IDLE_PASSES = 2

# Sweeps may take about as long as the oracle. Work is counted in the time of one cached entry,
# never by the clock, so that every run takes the same steps.
_ORACLE_WORK = 40_000
_VISIT_WORK = 100
_CALL_WORK = 20_000
_LEAST_WORK = 30_000_000


class StructuredSMO(Certified):
    """The structured SVM by compiled pairwise dual steps. The fastest for many weights."""

    caches: list[Any] = working()
    """The fields of each batch's cuts. The first also holds the constraints on the weights."""

    def start(self, problem: Problem) -> None:
        super().start(problem)
        self.caches = [Cuts.of_constraints(problem.constraints, problem.size)]
        self.caches += [Cuts.none(problem.size) for _ in _batches(problem)[1:]]

    def step(self, problem: Problem, report: Report) -> None:
        batches = _batches(problem)
        self.caches = [Cuts(*fields) for fields in self.caches]
        dual = _Dual(problem, self.caches, self.cache_megabytes, problem.random(report.passes))
        if not report.passes or (self.gap > _NEAR * self.tol and len(batches) > 1):
            gap = 0.0
            for number, batch in enumerate(batches):
                found, risk = self.search(problem, self.weights, batch)
                gap += risk - dual.paid(number, self.weights)
                dual.add(number, found, self.weights)
                dual.ascend(len(batch), self.gap)
                self.move(report, problem.feasible(dual.weights))
            self.gap = gap / (gap + abs(dual.value())) if gap > 0 else 0.0
        else:
            dual.ascend(len(problem) // 2, self.gap)
            self.move(report, problem.feasible(dual.weights))
            lower, risk = dual.value(), 0.0
            for number, batch in enumerate(batches):
                found, cost = self.search(problem, self.weights, batch)
                dual.add(number, found, self.weights)
                risk += cost
            self.gap = self.certify(problem, report, risk, lower)

    def lower_bound(self, problem: Problem) -> float:
        caches = [Cuts(*fields) for fields in self.caches]
        return _value(caches, Box.of(problem.constraints), _raw(caches))


_NEAR = 3


class _Dual:
    """One pass's view of the caches, which it changes in place, and the weights that they give."""

    def __init__(
        self, problem: Problem, caches: list[Cuts], megabytes: float, random: np.random.Generator
    ) -> None:
        self.caches, self.share, self.random = caches, megabytes / len(caches), random
        self.box, self.scratch = Box.of(problem.constraints), np.zeros(problem.size)
        self.blocks = [Block.of(cuts, self.box, self.scratch) for cuts in caches]
        self.raw = _raw(caches)
        self.weights = self.box.clip(self.raw)

    def value(self) -> float:
        return _value(self.caches, self.box, self.raw)

    def paid(self, number: int, weights: Floats) -> float:
        """Return as much of a batch's risk as its multipliers account for."""
        return inner(self.caches[number].multipliers, self.caches[number].shortfalls(weights))

    def add(self, number: int, found: Cuts, weights: Floats) -> None:
        """Cache a batch's new rivals, and forget those that have long gone unused."""
        cuts = self.caches[number].aged(0.0)
        if cuts.megabytes + found.megabytes > self.share:
            cuts = cuts.merged()
        self.caches[number] = cuts.joined(found.beyond(cuts, weights), cuts.idle < _IDLE_PASSES)
        self.blocks[number] = Block.of(self.caches[number], self.box, self.scratch)

    def ascend(self, examples: int, gap: float) -> None:
        """Sweep until the caches' own gap is well under `gap`, or for as long as is worth it."""
        cost = sum(len(block.values) + _VISIT_WORK * len(block.floors) for block in self.blocks)
        work, enough = max(_ORACLE_WORK * examples, _LEAST_WORK), _PART * gap * abs(self.value())
        if len(self.blocks) == 1:
            self._sweep(0, max(10, 3 * work // (cost + 1)), enough)
            return
        for _ in range(max(2, work // (cost + _CALL_WORK * len(self.blocks)))):
            order = self.random.permutation(len(self.blocks))
            if sum(self._sweep(number, 1, 0.0) for number in order) <= enough:
                return

    def _sweep(self, number: int, sweeps: int, enough: float) -> float:
        block = self.blocks[number]
        order = self.random.permutation(len(block.starts) - 1)
        return sweep(block, order, self.box, self.raw, self.weights, sweeps, enough)


_PART = 0.1


def _raw(caches: list[Cuts]) -> Floats:
    raw = caches[0].rows.T @ caches[0].multipliers
    for cuts in caches[1:]:
        raw += cuts.rows.T @ cuts.multipliers
    return raw


def _value(caches: list[Cuts], box: Box, raw: Floats) -> float:
    return sum(inner(cuts.multipliers, cuts.floors) for cuts in caches) + box.dual(raw)


def _batches(problem: Problem) -> list[Ints]:
    numbers = problem.random().permutation(weighted(problem))
    count = min(_MOST_BATCHES, max(1, len(numbers) // _LEAST_BATCH))
    return [np.sort(batch) for batch in np.array_split(numbers, count)]
