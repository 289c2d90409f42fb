"""Train a linear machine for each class against the rest, on the objective of LIBLINEAR:

    min ½|w|² + ½b² + Σ Cᵢ·max(0, 1 - yᵢ(w·xᵢ + b))²

Few rows matter to any one class. So a pass scores all rows for several classes in one product,
which gives each its duality gap and its worst violators, and optimises only those and the support
vectors. Memory is that of the rows, the weights and the support vectors' coefficients.
"""

from typing import Any

import numpy as np

from margem import Floats, Problem, Report, limits
from margem_svm.solvers import coordinate
from margem_svm.solvers.binary import Binary, relative_gap
from margem_svm.solvers.gram import Dot, Gram, compressed
from margem_svm.solvers.newton import LinearNewton

_CLASSES_AT_ONCE = 8
_CHEAP_PASSES = 12
_STIFF = 300  # Where C·|x|² is above this, coordinate descent is not worth trying first.
_LEAST_WORK = 20_000
_MOST_FOR_NEWTON = 1000


class OneVsRest:
    """A machine's state is its support vectors, their c, w, b, and its primal and dual values."""

    def __init__(self, problem: Problem, C: float, tol: float) -> None:
        self.problem, self.tol = problem, tol
        self.rows, labels, n_classes, weights = problem.samples
        self.sparse, self.costs = compressed(self.rows), C * weights
        self.spans = np.column_stack([self.sparse.indptr[:-1], self.sparse.indptr[1:]])
        order = np.argsort(labels, kind="stable")
        self.labels, self.members = (
            labels,
            np.split(order, np.cumsum(np.bincount(labels, None, n_classes))),
        )
        self.classes = range(n_classes == 2, n_classes)
        stiff = self.costs.mean() * (self.sparse.data @ self.sparse.data) > _STIFF * len(labels)
        self.cheap_passes = 0 if stiff else _CHEAP_PASSES
        size = len(self.classes) * self.rows.shape[1]
        limits.check(size, limits.ARRAY_VALUES, "weights", "Use fewer columns or classes.")

    def begin(self) -> list[Any]:
        start = np.empty(0, np.int64), np.empty(0), np.zeros(self.rows.shape[1]), 0.0, np.inf, 0.0
        return [start] * len(self.classes)

    def step(self, states: list[Any], report: Report) -> None:
        def advance(numbers: list[int]) -> None:
            table = np.array([states[number][2] for number in numbers])
            for number, scores in zip(numbers, table @ self.rows.T, strict=True):
                self.problem.count_calls(0)
                states[number] = self._improved(number, states[number], scores, report.passes)

        unsolved = [n for n, state in enumerate(states) if relative_gap(*state[4:]) > self.tol]
        starts = range(0, len(unsolved), _CLASSES_AT_ONCE)
        self.problem.threads.each(advance, [unsolved[s : s + _CLASSES_AT_ONCE] for s in starts])
        report.converged = all(relative_gap(*state[4:]) <= self.tol for state in states)

    def finish(self, states: list[Any], report: Report) -> dict[str, Any]:
        _, _, weights, biases, primals, duals = zip(*states, strict=True)
        report.objective, report.gap = sum(duals), relative_gap(sum(primals), sum(duals))
        report.details["multiclass"] = "ovr"
        return {"weights": np.array(weights).T.copy(), "biases": np.array(biases)}

    def _improved(self, number: int, state: Any, scores: Floats, passes: int) -> tuple[Any, ...]:
        """Measure a machine's gap and, unless that is small enough, take a step."""
        (support, c, w, b, _, dual), label = state, self.classes[number]
        slacks, own = scores + (1 + b), self.members[label]
        slacks[own] = 2 - slacks[own]
        violators = np.flatnonzero(slacks > 0)
        primal = (w @ w + b * b) / 2 + self.costs[violators] @ slacks[violators] ** 2
        if relative_gap(primal, dual) <= self.tol:
            return support, c, w, b, primal, dual
        room = 100 + 2 * max(len(support), len(own))
        if not passes:  # Every row is as bad as any other, so take the class and a sample.
            violators = np.append(
                own, self.problem.random(0, number).integers(len(slacks), size=room)
            )
        elif len(violators) > room:
            violators = violators[np.argpartition(-slacks[violators], room)[:room]]
        chosen = np.zeros(len(slacks), bool)
        chosen[support] = chosen[violators[self.costs[violators] > 0]] = True
        members = np.flatnonzero(chosen)
        signs, costs = np.where(self.labels[members] == label, 1.0, -1.0), self.costs[members]
        found, rows = np.zeros(len(members)), self.sparse
        if passes < self.cheap_passes or len(w) > _MOST_FOR_NEWTON:
            found[np.searchsorted(members, support)], w = c, w.copy()
            bounds = np.minimum(signs, 0) * 1e300, np.maximum(signs, 0) * 1e300
            box = np.column_stack([signs, *bounds, 0.5 / costs])
            arrays, target = (self.spans[members], rows.indices, rows.data), 0.1 * 0.5**passes
            work = (2 + passes) * (_LEAST_WORK + len(members) * (16 + rows.nnz / len(slacks)))
            coordinate.sweeps(arrays, box, found, w, 0.0, 1.0, False, target, work, passes)
            square = w @ w + (b := found.sum()) ** 2
        else:  # Coordinate descent crawls on unscaled features, and Newton's method does not.
            gram = Gram(Dot(), self.rows, self.problem.threads, shared=False)
            newton = LinearNewton(Binary(gram, members, signs, found + 1e300, False, lambda: None))
            newton.penalty[-1] = 1.0
            found, _ = newton.minimise(found, 2 * costs, 0.0)
            w, b, square = newton.v[:-1], newton.v[-1], np.square(found @ newton.matrix).sum()
        dual = signs @ found - square / 2 - found @ (found / costs) / 4
        return members[found != 0], found[found != 0], w, b, np.inf, dual
