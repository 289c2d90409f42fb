"""Train a machine for each pair of classes, and lay the results out as LIBSVM does."""

import itertools
import math
from typing import Any

import numpy as np

from margem import (
    Floats,
    Ints,
    Matrix,
    NotSeparableError,
    Problem,
    Report,
    RowKernel,
    limits,
)
from margem_svm.classify import voting
from margem_svm.solvers.binary import Binary, Certificate, Point, relative_gap
from margem_svm.solvers.gram import Gram, compressed, dense, finite
from margem_svm.solvers.strategy import COORDINATE, State, Strategy

_HARD = 1e12  # The C that stands for a hard margin, times the rows' variance.
# Larger problems use the threads themselves, and smaller ones mostly hold the GIL.
_ROWS_FOR_A_THREAD = range(500, 4097)


class OneVsOne:
    """The two-class problems of one fit. Rows without weight belong to none."""

    def __init__(self, problem: Problem, kernel: RowKernel, C: float, strategy: Strategy) -> None:
        self.problem, self.kernel, self.strategy = problem, kernel, strategy
        self.rows, self.labels, self.n_classes, weights = problem.samples
        used = np.flatnonzero(weights)
        sizes = np.bincount(self.labels[used], minlength=self.n_classes)
        size = 8 * len(weights) * (self.n_classes - 1)
        size += math.comb(self.n_classes, 2) * (500 + self.rows.shape[1])
        what = "numbers in one machine for each pair of classes"
        limits.check(size, limits.ARRAY_VALUES, what, 'Use no kernel, and multiclass="ovr".')
        rows, self.centre = _without_offsets(self.rows) if kernel.linear else (self.rows, None)
        rows = compressed(rows) if strategy.solver == COORDINATE else rows
        gram, hard = Gram(kernel, rows, problem.threads, self.n_classes > 2), math.inf == C
        if hard:
            self._refuse_contradictions(used)
        self.members, self.lines = self._members(used)
        signs = np.where(self.labels[self.members] <= self.lines, 1.0, -1.0)
        costs = weights[self.members] * C
        ends = np.cumsum(sum(sizes[side] for side in voting.pairs(self.n_classes)))
        self.binaries = []
        for span in itertools.starmap(slice, itertools.pairwise([0, *ends.tolist()])):
            members = self.members[span]
            if hard and len(members):
                costs[span] = _HARD / _variance(gram, members)
            arrays = members, signs[span], costs[span]
            self.binaries.append(Binary(gram, *arrays, hard, lambda: problem.count_calls(0)))

    def begin(self) -> list[Any]:
        return list(map(self.strategy.begin, self.binaries))

    def step(self, states: list[Any], report: Report) -> None:
        """Make one pass on each unsolved pair, and replace its state."""

        def advance(number: int) -> None:
            binary, state = self.binaries[number], states[number]
            random = state.solver == COORDINATE and self.problem.random(report.passes, number)
            seed = int(random.integers(2**62)) if random else 0
            try:
                states[number] = self.strategy.advance(binary, state, seed)
            except NotSeparableError as cause:
                first, second = voting.pairs(self.n_classes)
                raise self._inseparable(first[number], second[number], cause) from None
            binary.partial_result = None

        _restore(states)
        unsolved = [n for n, state in enumerate(states) if not (state.converged or state.stuck)]
        threads, largest = (
            self.problem.threads,
            max([0, *(len(self.binaries[n]) for n in unsolved)]),
        )
        parallel = len(unsolved) >= threads.count and largest in _ROWS_FOR_A_THREAD
        threads.each(advance, unsolved) if parallel else list(map(advance, unsolved))
        report.converged = all(state.converged for state in states)
        if not report.converged and all(state.converged or state.stuck for state in states):
            report.reason = "rounding errors stopped it; scale the features, lower C or raise tol"
        _measure(states, report)

    def finish(self, states: list[Any], report: Report) -> dict[str, Any]:
        """Return the learner's learned fields.

        The table of coefficients has a column for each support vector, in the order of their
        classes, and a row for each class but the vector's own.
        """
        _measure(_restore(states), report)
        points, biases = [s.point for s in states], np.array([s.certificate.bias for s in states])
        for number, binary in enumerate(self.binaries):
            if binary.partial_result:  # Keep what an interrupted pass reached, uncertified.
                points[number], biases[number] = binary.partial_result()
                report.objective = report.gap = report.margin = report.separated = None
        table = np.zeros((self.n_classes - 1, len(self.labels)))
        table[self.lines, self.members] = np.concatenate([point.coefficients for point in points])
        support = np.flatnonzero(table.any(axis=0))
        support = support[np.argsort(self.labels[support], kind="stable")]
        report.details["support_vectors"], weights = len(support), None
        if not self.problem.cut_short and any(
            map(Binary.indefinite, self.binaries, points, strict=True)
        ):
            report.details["indefinite_kernel"] = True
        if self.kernel.linear:
            weights = np.array(list(map(Binary.weights, self.binaries, points, strict=True)))
            biases -= 0 if self.centre is None else weights @ self.centre
        counts = np.bincount(self.labels[support], minlength=self.n_classes)
        found = {"support": support, "counts": counts, "coefficients": table[:, support]}
        basis = self.kernel.basis(self.rows, support)
        return found | {"basis": basis, "weights": weights, "biases": biases}

    def _members(self, used: Ints) -> tuple[Ints, Ints]:
        """List the rows of each pair in turn, with the rival's place among the other classes."""
        own, lines = self.labels[used, None], np.arange(self.n_classes - 1)
        keys = np.minimum(own, lines) * self.n_classes + np.maximum(own, lines + 1)
        keys = keys.astype(np.min_scalar_type(self.n_classes**2))  # Short keys sort in linear time.
        places, lines = np.divmod(keys.argsort(axis=None, kind="stable"), len(lines))
        return used[places], lines

    def _inseparable(self, first: int, second: int, cause: object) -> NotSeparableError:
        names = self.problem.task.part_labels()
        return NotSeparableError(
            f"classes {names[first]!r} and {names[second]!r} are not separable with this kernel: "
            f"{cause}. A hard margin (C=inf) needs them to be; give a finite C, such as 1"
        )

    def _refuse_contradictions(self, numbers: Ints) -> None:
        """Look for equal rows with different labels, which no kernel separates."""
        keys = self.rows @ self.problem.random().standard_normal(self.rows.shape[1])
        order = numbers[np.argsort(keys[numbers], kind="stable")]
        suspects = np.flatnonzero((np.diff(keys[order]) == 0) & (np.diff(self.labels[order]) != 0))
        for a, b in zip(order[suspects[:20]], order[suspects[:20] + 1], strict=True):
            if not abs(self.rows[[a]] - self.rows[[b]]).max():
                cause = f"X[{a}] and X[{b}] are equal but have different labels"
                raise self._inseparable(self.labels[a], self.labels[b], cause)


def _restore(states: list[Any]) -> list[State]:
    """Rebuild, in place, the states that a checkpoint gives back as plain tuples."""
    if not isinstance(states[0], State):
        states[:] = [State(Point(*p), Certificate(*c), *rest) for p, c, *rest in states]
    return states


def _measure(states: list[State], report: Report) -> None:
    _, violations, primals, duals, margins = zip(*(s.certificate for s in states), strict=True)
    report.objective, report.gap = sum(duals), relative_gap(sum(primals), sum(duals))
    report.margin, report.separated = min(margins), min(margins) > 0
    report.details["solver"] = ", ".join(sorted({state.solver for state in states}))
    report.details["violation"] = max(violations)


def _without_offsets(rows: Matrix) -> tuple[Matrix, Floats | None]:
    """Subtract the mean of features that lie far from zero. Only the bias changes."""
    count, width = rows.shape
    if not isinstance(rows, np.ndarray) and 2 * rows.nnz <= count * width:
        return rows, None
    rows = dense(rows)
    sample = rows[:: 1 + count // 256]
    centre = sample.mean(axis=0)
    centre *= abs(centre) > 3 * sample.std(axis=0)
    return (rows - centre, centre) if centre.any() else (rows, None)


def _variance(gram: Gram, members: Ints) -> float:
    """Estimate the rows' variance in the kernel's space; if linear, that of the finest feature."""
    sample = members[:: 1 + len(members) // 128]
    block = finite(gram.kernel.matrix(gram.rows[sample], gram.kernel.basis(gram.rows, sample)))
    total = float(abs(block.diagonal().mean() - block.mean())) or 1.0
    if not gram.kernel.linear or gram.rows.shape[1] > 1000:
        return total
    variances = dense(gram.rows[members[:: 1 + len(members) // 1000]]).var(axis=0)
    return variances[variances > 1e-20 * total].min(initial=total)
