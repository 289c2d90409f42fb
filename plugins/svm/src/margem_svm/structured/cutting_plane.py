"""The structured SVM by cutting planes, each program solved by CVXOPT.

A pass asks the oracle for every example's most violated output, which gives the true objective,
and caches those that are new. Between passes the cached program is solved, in one of two ways.

n-slack: with a slack for each example, and the cache as its rows.

1-slack: with one slack, whose rows are planes: sums of one cached output for each example. A few
hundred planes stand for any number of examples. Each is taken a little beyond the best point on
the way to the last solution, which saves most of them.

Early solutions swing widely. So the oracle is asked a stride of the way from the best weights yet,
and the stride grows when that improves on them and shrinks when it does not.
"""

import logging
from typing import Any

import numpy as np
import scipy

from margem import Floats, Ints, Problem, Report, setting, working
from margem_svm import qp
from margem_svm.programs import master
from margem_svm.programs.cuts import Box, Cuts, inner
from margem_svm.structured.objective import Certified, counted_examples, projected

log = logging.getLogger("margem")

_WIDEST_PLANE = 50_000
"""A plane is dense, so each costs a sweep of all the weights, for every plane that is kept."""
_IDLE_PASSES = 4
_IDLE_PLANES = 10
_PLANES_A_PASS = 50
_BEYOND = 0.1
_LEAST_STRIDE = 0.1


class CuttingPlane(Certified):
    """The structured SVM by cutting planes and CVXOPT. The fastest for few weights."""

    slacks: Any = setting(
        "auto",
        "A slack for each example, or one for all. 'auto' chooses by the number of weights.",
        choices=("auto", "n", 1),
        kind=object,
    )

    warm: bool = working(False)
    risk: float = working(np.inf)
    """The cost of the slacks at `weights`, which are the best that the oracle has seen."""
    stride: float = working(0.4)
    cache: Any = working()
    """The fields of the examples' cuts, and for n-slack of the constraints."""
    planes: Any = working()
    """For 1-slack, the fields of the planes and the constraints."""
    products: Floats = working()
    """The planes' products over the weights that are not pinned."""

    def start(self, problem: Problem) -> None:
        if self.slacks == 1:
            qp.require("slacks=1")
        self.warm = self.weights is not None
        super().start(problem)
        self.cache = Cuts.of_constraints(problem.constraints, problem.size)
        few = master.narrow(max(4 * len(problem), 500), problem.size)
        wide = problem.size > _WIDEST_PLANE
        if self.slacks == 1 and wide:
            message = "slacks=1 is slow on %d weights; slacks='n' or structured-smo is far quicker"
            log.warning(message, problem.size)
        if self.slacks == 1 or (self.slacks == "auto" and not (few or wide) and qp.available()):
            rules, self.cache = self.cache, Cuts.none(problem.size)
            self.planes, self.products = self.cache, np.empty((0, 0))
            for row in range(len(rules.floors)):
                self._add_plane(rules.take(np.array([row])), Box.of(problem.constraints))

    def step(self, problem: Problem, report: Report) -> None:
        self.cache, self.planes = Cuts(*self.cache), self.planes and Cuts(*self.planes)
        numbers, box = counted_examples(problem), Box.of(problem.constraints)
        trial = self._propose(problem, box) if report.passes else self._begin(problem, box, numbers)
        lower, risk = self.lower_bound(problem), self._examine(problem, trial, numbers)
        if box.penalty(trial) + risk <= box.penalty(self.weights) + self.risk:
            self.weights, self.risk, self.stride = trial, risk, min(1.0, 1.5 * self.stride)
        else:
            self.stride = max(_LEAST_STRIDE, self.stride / 3)
        self.gap = self.certify(problem, report, self.risk, lower)

    def lower_bound(self, problem: Problem) -> float:
        return Cuts(*(self.planes or self.cache)).dual(Box.of(problem.constraints))

    def _begin(self, problem: Problem, box: Box, numbers: Ints) -> Floats:
        """Return the first weights to try. Rivals from a cold start are worth little: take few."""
        if self.warm:
            self.risk = self._examine(problem, self.weights, numbers)
            return self._propose(problem, box)
        for batch in np.array_split(problem.random().permutation(numbers), 6)[:3]:
            if len(batch):
                self._examine(problem, self.weights, np.sort(batch))
            self.weights = self._propose(problem, box)
        return self.weights

    def _propose(self, problem: Problem, box: Box) -> Floats:
        """Solve the cached program, and return the weights a stride of the way there."""
        if self.planes:
            goal = self._cut(problem, box)
        else:
            goal, self.cache = master.solve(problem, self.cache, box, self.gap / 10)
        return projected(problem, self.weights + self.stride * (goal - self.weights))

    def _examine(self, problem: Problem, weights: Floats, numbers: Ints) -> float:
        """Ask the oracle about some examples, renew the cache, and return their slacks' cost."""
        found, risk = self.search(problem, weights, numbers)
        cache = self.cache
        if cache.megabytes + found.megabytes > self.cache_megabytes:
            cache = cache.merged()
        self.cache = cache.joined(
            found.more_violated_than(cache, weights), cache.idle < _IDLE_PASSES
        )
        return risk

    def _cut(self, problem: Problem, box: Box) -> Floats:
        """Add planes from the cache until its own gap is well under the latest true one."""
        cache, best = self.cache, self.weights
        budget = self.cost(problem) * problem.example_weights.sum()
        here = probe = cache.shortfalls(best)
        uses, count = np.zeros(len(here)), 0
        while count < _PLANES_A_PASS:
            shares = _most_violated(cache, probe)
            uses, count = uses + shares, count + 1
            row, floor = cache.rows.T @ (shares / budget), inner(shares, cache.floors) / budget
            self._add_plane(Cuts.of(_sparse(row), np.array([floor]), np.zeros(1, int), budget), box)
            goal, self.planes = master.solve(
                problem, self.planes, box, self.gap / 100, products=self.products
            )
            way = projected(problem, goal) - best
            change = -(cache.rows @ way)
            length, objective = _line_search(cache, box, best, way, here, change)
            best, here = best + length * way, here + length * change
            probe = here + _BEYOND * (1 - length) * change
            if objective - self.planes.dual(box) <= max(self.gap, self.tol) / 3 * objective:
                break
        self.cache = cache._replace(multipliers=uses / count).aged(0.0)
        return best

    def _add_plane(self, plane: Cuts, box: Box) -> None:
        """Append a row and its products, and drop the planes that have long gone unused."""
        keep = self.planes.idle < _IDLE_PLANES
        planes, vector = self.planes.joined(plane, keep), plane.rows.toarray()[0]
        vector[box.pinned] = 0.0
        products = np.pad(self.products[np.ix_(keep, keep)], (0, 1))
        products[-1] = products[:, -1] = planes.rows @ vector
        self.planes, self.products = planes, products


def _sparse(vector: Floats) -> Any:
    index = np.flatnonzero(vector != 0)
    return scipy.sparse.csr_matrix((vector[index], index, [0, len(index)]), (1, len(vector)))


def _most_violated(cache: Cuts, shortfalls: Floats) -> Floats:
    """Give each example's whole budget to its most violated row, if it has one."""
    slacks = cache.slacks(shortfalls).repeat(np.diff(cache.starts))
    worst = np.flatnonzero((shortfalls == slacks) & (shortfalls > 0))
    worst = worst[np.diff(cache.owners[worst], prepend=-1) > 0]
    shares = np.zeros(len(shortfalls))
    shares[worst] = cache.budgets[worst]
    return shares


def _line_search(
    cache: Cuts, box: Box, start: Floats, way: Floats, here: Floats, change: Floats
) -> tuple[float, float]:
    """Return the share of the way with the least cached objective, and that objective."""
    from scipy.optimize import minimize_scalar

    first, bend = box.penalty(start), box.penalty(way)
    slope = inner(start, way)
    budgets = cache.budgets[cache.starts[:-1]]

    def objective(length: float) -> float:
        risk = inner(budgets, cache.slacks(here + length * change))
        return first + length * (slope + length * bend) + risk

    found = minimize_scalar(objective, bounds=(0, 1), options={"xatol": 1e-3}).x
    value, length = min((objective(length), length) for length in (0.0, found, 1.0))
    return length, value
