"""The structured SVM by cutting planes, each program solved by CVXOPT.

A pass asks the oracle for every example's most violated output, which gives the true objective,
and caches those that are new. Between passes the cached program is solved, in one of two ways.

n-slack: with a slack for each example, and the cache as its rows.

1-slack: with one slack, whose rows are planes: sums of one cached output for each example. A few
hundred planes stand for any number of examples. The weights move to the best point on the way to
each solution, and the next plane is taken a little beyond it, which saves most of the planes.
"""

from typing import Any

import numpy as np
import scipy

from margem import Floats, Ints, Problem, Report, setting, working
from margem_svm.structured import master
from margem_svm.structured.cuts import Box, Cuts, inner
from margem_svm.structured.objective import Certified, weighted

_IDLE_PASSES = 4
_IDLE_PLANES = 10
_PLANES_A_PASS = 50
_BEYOND = 0.1


class CuttingPlane(Certified):
    """The structured SVM by cutting planes and CVXOPT. The fastest for few weights."""

    slacks: Any = setting(
        "auto",
        "A slack for each example, or one for all. 'auto' takes 'n' when the weights are few.",
        choices=("auto", "n", 1),
        kind=object,
    )

    warm: bool = working(False)
    cache: Any = working()
    """The fields of the examples' cuts, and for n-slack of the constraints."""
    planes: Any = working()
    """For 1-slack, the fields of the planes and the constraints."""
    products: Floats = working()
    """The planes' products over the weights that are not pinned."""

    def start(self, problem: Problem) -> None:
        self.warm = self.weights is not None
        super().start(problem)
        self.cache = Cuts.of_constraints(problem.constraints, problem.size)
        few = master.narrow(max(4 * len(problem), 500), problem.size)
        if self.slacks == 1 or (self.slacks == "auto" and not few):
            rules, self.cache = self.cache, Cuts.none(problem.size)
            self.planes, self.products = self.cache, np.empty((0, 0))
            for row in range(len(rules.floors)):
                self._add_plane(rules.take(np.array([row])), Box.of(problem.constraints))

    def step(self, problem: Problem, report: Report) -> None:
        self.cache, self.planes = Cuts(*self.cache), self.planes and Cuts(*self.planes)
        numbers = weighted(problem)
        if report.passes:
            self._solve(problem, report)
        else:
            for batch in [numbers] if self.warm else _first_batches(problem, numbers):
                self._examine(problem, batch)
                self._solve(problem, report)
        lower = self.lower_bound(problem)
        self.gap = self.certify(problem, report, self._examine(problem, numbers), lower)

    def lower_bound(self, problem: Problem) -> float:
        return Cuts(*(self.planes or self.cache)).dual(Box.of(problem.constraints))

    def _solve(self, problem: Problem, report: Report) -> None:
        box = Box.of(problem.constraints)
        if self.planes:
            self._cut(problem, report, box)
        else:
            weights, self.cache = master.solve(problem, self.cache, box, self.gap / 10)
            self.move(problem, report, weights)

    def _examine(self, problem: Problem, numbers: Ints) -> float:
        """Ask the oracle about some examples, renew the cache, and return their slacks' cost."""
        found, risk = self.search(problem, self.weights, numbers)
        cache = self.cache
        if cache.megabytes + found.megabytes > self.cache_megabytes:
            cache = cache.merged()
        if len(cache.idle) and cache.idle.max() >= _IDLE_PASSES:
            cache = cache.take(np.flatnonzero(cache.idle < _IDLE_PASSES))
        self.cache = cache.joined(found.beyond(cache, self.weights))
        return risk

    def _cut(self, problem: Problem, report: Report, box: Box) -> None:
        """Add planes from the cache until its own gap is well under the latest true one."""
        cache, budget = self.cache, self.C * problem.example_weights.sum()
        here = probe = cache.shortfalls(self.weights)
        uses, count = np.zeros(len(here)), 0
        while count < _PLANES_A_PASS:
            shares = _most_violated(cache, probe)
            uses, count = uses + shares, count + 1
            row, floor = cache.rows.T @ (shares / budget), inner(shares, cache.floors) / budget
            self._add_plane(Cuts.of(_sparse(row), np.array([floor]), np.zeros(1, int), budget), box)
            weights, self.planes = master.solve(
                problem, self.planes, box, self.gap / 100, products=self.products
            )
            weights = problem.feasible(weights) if problem.constraints else weights
            there = cache.shortfalls(weights)
            length, objective = _best_on_the_way(cache, box, self.weights, weights, here, there)
            self.move(problem, report, self.weights + length * (weights - self.weights))
            here = here + length * (there - here)
            probe = here + _BEYOND * (there - here)
            if objective - self.planes.dual(box) <= max(self.gap, self.tol) / 3 * objective:
                break
        self.cache = cache._replace(multipliers=uses / count).aged(0.0)

    def _add_plane(self, plane: Cuts, box: Box) -> None:
        """Append a row and its products, and drop the planes that have long gone unused."""
        keep = self.planes.idle < _IDLE_PLANES
        planes, vector = self.planes.joined(plane, keep), plane.rows.toarray()[0]
        vector[box.pinned] = 0.0
        products = np.pad(self.products[np.ix_(keep, keep)], (0, 1))
        products[-1] = products[:, -1] = planes.rows @ vector
        self.planes, self.products = planes, products


def _first_batches(problem: Problem, numbers: Ints) -> list[Ints]:
    """Deal out half of the examples. Rivals under the first weights are worth little."""
    batches = np.array_split(problem.random().permutation(numbers), 6)[:3]
    return [np.sort(batch) for batch in batches if len(batch)]


def _sparse(vector: Floats) -> Any:
    index = np.flatnonzero(vector)
    return scipy.sparse.csr_matrix((vector[index], index, [0, len(index)]), (1, len(vector)))


def _most_violated(cache: Cuts, shortfalls: Floats) -> Floats:
    """Give each example's whole budget to its most violated row, if it has one."""
    slacks = cache.slacks(shortfalls).repeat(np.diff(cache.starts))
    worst = np.flatnonzero((shortfalls == slacks) & (shortfalls > 0))
    worst = worst[np.diff(cache.owners[worst], prepend=-1) > 0]
    shares = np.zeros(len(shortfalls))
    shares[worst] = cache.budgets[worst]
    return shares


def _best_on_the_way(
    cache: Cuts, box: Box, start: Floats, end: Floats, here: Floats, there: Floats
) -> tuple[float, float]:
    """Return the share of the way with the least cached objective, and that objective."""
    from scipy.optimize import minimize_scalar

    first, bend = box.penalty(start), box.penalty(end - start)
    slope, change = box.penalty(end) - first - bend, there - here
    budgets = cache.budgets[cache.starts[:-1]]

    def objective(length: float) -> float:
        risk = inner(budgets, cache.slacks(here + length * change))
        return first + length * (slope + length * bend) + risk

    found = minimize_scalar(objective, bounds=(0, 1), options={"xatol": 1e-3}).x
    value, length = min((objective(length), length) for length in (0.0, found, 1.0))
    return length, value
