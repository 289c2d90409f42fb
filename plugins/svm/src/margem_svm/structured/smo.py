"""The structured SVM by pairwise dual steps on cached outputs (Coelho 2015, appendix G).

The examples are dealt into a few batches. A pass asks the oracle about one batch at a time,
caches the outputs that are new, and sweeps the caches (see `pairwise`), so that each batch meets
better weights than the last. The dual's own weights are noisy, so the oracle is asked at their
running mean, which finds more lasting rivals. When the gap seems small, the weights are held still
for a whole pass of the oracle, which gives the true gap.

On features of very different sizes, such steps crawl. If they stall and the weights are few, CVXOPT
solves the same cached program from then on, and the report's details say from which pass.
"""

import functools
import logging
from typing import Any

import numpy as np

from margem import Floats, Ints, Problem, Report, sparse, working
from margem_svm.programs import master
from margem_svm.programs.cuts import Box, Cuts, inner
from margem_svm.programs.pairwise import Block, approach, sweep
from margem_svm.structured.objective import Certified, counted_examples, projected

log = logging.getLogger("margem")

_MOST_BATCHES = 16
_LEAST_BATCH = 64
_IDLE_PASSES = 2
_SETTLING_SWEEPS = 4
_MEAN_SHARE = 2.4
"""How far the mean follows the weights in one pass, summed over its batches."""
_NEAR = 1.5
"""The estimated gap runs about this much above the true one, since the weights move on."""

# Sweeps may take about as long as the oracle. Work is counted in the time of one cached entry,
# never by the clock, so that every run takes the same steps.
_ORACLE_WORK, _JOINED_WORK = 40_000, 12_000
_VISIT_WORK = 100
_CALL_WORK = 20_000
_LEAST_WORK = 4_000_000


class StructuredSMO(Certified):
    """The structured SVM by compiled pairwise dual steps. The fastest for many weights."""

    caches: list[Any] = working()
    """The fields of each batch's cuts. The first also holds the constraints on the weights."""
    stalled: bool = working(False)
    fresh: bool = working(False)
    """Whether `weights` are a running mean whose gap has not been measured."""

    def start(self, problem: Problem) -> None:
        super().start(problem)
        self.caches = [Cuts.of_constraints(problem.constraints, problem.size)]
        self.caches += [Cuts.none(problem.size) for _ in _batches(problem)[1:]]

    def step(self, problem: Problem, report: Report) -> None:
        self.caches = [Cuts(*fields) for fields in self.caches]
        dual = _Dual(problem, self.caches, self.cache_megabytes, problem.random(report.passes))
        report.objective = report.gap = None
        far = self.gap > _NEAR * self.tol and len(self.caches) > 1 and not self.stalled
        (self._explore if far or not report.passes else self._check)(problem, report, dual)
        rows = sum(len(cuts.floors) for cuts in self.caches)
        if not self.stalled and self.stalls(problem, report, dual.value(), rows):
            self.stalled, report.details["cvxopt_from_pass"] = True, report.passes + 2
            log.info("pairwise steps have stalled; CVXOPT solves the cached program from here")

    def _explore(self, problem: Problem, report: Report, dual: _Dual) -> None:
        """Move the weights after each batch, and estimate the gap."""
        gap, batches = 0.0, _batches(problem)
        self.fresh = len(batches) > _MEAN_SHARE
        for number, batch in enumerate(batches):
            found, risk = self.search(problem, self.weights, batch)
            gap += risk - dual.paid(number, self.weights)
            dual.add(number, found, self.weights)
            dual.ascend(len(batch), self.gap, number)
            share = min(1.0, _MEAN_SHARE / len(batches))
            approach(self.weights, projected(problem, dual.weights), share)
        self.gap = gap / (gap + abs(dual.value())) if gap > 0 else 0.0

    def _check(self, problem: Problem, report: Report, dual: _Dual) -> None:
        """Measure the gap of the weights, after moving them unless they are fresh."""
        if self.stalled:
            dual.solve(problem, self.gap)
            self.weights = projected(problem, dual.weights)
        elif not self.fresh:
            dual.ascend(len(problem), self.gap)
            self.weights = projected(problem, dual.settle())
        lower, risk = dual.value(), 0.0
        for number, batch in enumerate(_batches(problem)):
            found, cost = self.search(problem, self.weights, batch)
            dual.add(number, found, self.weights)
            risk += cost
        self.gap, self.fresh = self.certify(problem, report, risk, lower), False

    def lower_bound(self, problem: Problem) -> float:
        caches = [Cuts(*fields) for fields in self.caches]
        return _value(caches, Box.of(problem.constraints), _raw(caches))


class _Dual:
    """One pass's view of the caches, which it changes in place, and the weights that they give."""

    def __init__(
        self, problem: Problem, caches: list[Cuts], megabytes: float, random: np.random.Generator
    ) -> None:
        self.caches, self.share, self.random = caches, megabytes / len(caches), random
        self.box, self.scratch = Box.of(problem.constraints), np.zeros(problem.size)
        self.blocks: dict[int, Block] = {}
        self.work = _JOINED_WORK if problem.batched else _ORACLE_WORK
        self.raw = _raw(caches)
        self.weights, self.swept = self.box.clip(self.raw), True

    def value(self) -> float:
        return _value(self.caches, self.box, self.raw)

    def paid(self, number: int, weights: Floats) -> float:
        """Return as much of a batch's risk as its multipliers account for."""
        return inner(self.caches[number].multipliers, self.caches[number].shortfalls(weights))

    def add(self, number: int, found: Cuts, weights: Floats) -> None:
        """Cache a batch's new rivals, and forget those that have long gone unused."""
        cuts = self.caches[number]
        cuts = cuts.aged(0.0) if self.swept else cuts
        if cuts.megabytes + found.megabytes > self.share:
            cuts = cuts.merged()
        self.caches[number] = cuts.joined(
            found.more_violated_than(cuts, weights), cuts.idle < _IDLE_PASSES
        )
        self.blocks.pop(number, None)

    def ascend(self, examples: int, gap: float, first: int = 0) -> None:
        """Sweep until the caches' own gap is well under `gap`, or for as long as is worth it."""
        cost = sum(cuts.rows.nnz + _VISIT_WORK * len(cuts.floors) for cuts in self.caches)
        work, enough = max(self.work * examples, _LEAST_WORK), gap / 10 * abs(self.value())
        count = len(self.caches)
        if count == 1:
            self._sweep(0, max(10, 20 * work // (cost + 1)), enough)
            return
        self._sweep(first, 1, 0.0)
        for left in range(max(count // 2, work // (cost // count + _CALL_WORK)), 0, -count):
            order = self.random.permutation(count)[:left]
            if sum(self._sweep(number, 1, 0.0) for number in order) <= enough:
                return

    def settle(self) -> Floats:
        """Sweep a little more, and return the mean weights, whose objective is less noisy."""
        mean = self.weights.copy()
        for count, number in enumerate([*range(len(self.caches))] * _SETTLING_SWEEPS, 2):
            self._sweep(number, 1, 0.0)
            approach(mean, self.weights, 1 / count)
        return mean

    def solve(self, problem: Problem, gap: float) -> None:
        """Give all the caches to CVXOPT."""
        owners = np.concatenate([cuts.owners for cuts in self.caches])
        whole = functools.reduce(Cuts.joined, self.caches)
        self.weights, whole = master.solve(problem, whole, self.box, gap / 10)
        places = np.argsort(np.argsort(owners, kind="stable"))
        ends = np.cumsum([len(cuts.owners) for cuts in self.caches])[:-1]
        self.caches[:] = [whole.take(rows) for rows in np.split(places, ends)]
        self.raw, self.swept = _raw(self.caches), False

    def _sweep(self, number: int, sweeps: int, enough: float) -> float:
        if number not in self.blocks:
            self.blocks[number] = Block.of(self.caches[number], self.box, self.scratch)
        block = self.blocks[number]
        order = self.random.permutation(len(block.starts) - 1)
        return sweep(block, order, self.box, self.raw, self.weights, sweeps, enough)


def _raw(caches: list[Cuts]) -> Floats:
    raw = np.zeros(caches[0].rows.shape[1])
    for rows, multipliers in ((cuts.rows, cuts.multipliers) for cuts in caches):
        sparse.add(raw, rows.indices, rows.data * multipliers.repeat(np.diff(rows.indptr)), 1.0)
    return raw


def _value(caches: list[Cuts], box: Box, raw: Floats) -> float:
    return sum(inner(cuts.multipliers, cuts.floors) for cuts in caches) + box.dual(raw)


def _batches(problem: Problem) -> list[Ints]:
    numbers = problem.random().permutation(counted_examples(problem))
    count = min(_MOST_BATCHES, max(1, len(numbers) // _LEAST_BATCH))
    return [np.sort(batch) for batch in np.array_split(numbers, count)]
