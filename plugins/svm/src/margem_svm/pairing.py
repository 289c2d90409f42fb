"""Split labelled rows into one two-class problem for each pair of classes, and join the results."""

import itertools
import math
import weakref
from collections.abc import Sequence

import numpy as np

from margem import Floats, InputError, Ints, Kernel, Matrix, NotSeparableError, Problem, limits
from margem_svm import voting
from margem_svm.binary import Binary, Point
from margem_svm.design import compressed
from margem_svm.gram import Gram

_HARD = 1e12  # The C that stands for a hard margin, times the rows' spread.


class Pairing:
    """The two-class problems of one fit. Rows without weight belong to none."""

    def __init__(self, problem: Problem, kernel: Kernel, C: float, compress: bool) -> None:
        self.rows, self.labels, self.n_classes, weights = problem.samples
        self.task = problem.task
        used = np.flatnonzero(weights)
        sizes = np.bincount(self.labels[used], minlength=self.n_classes)
        if np.count_nonzero(sizes) < 2:
            raise InputError("only one class has rows with weight; an SVM needs two classes")
        machines = math.comb(self.n_classes, 2)
        size = len(weights) * (self.n_classes - 1) * 8 + machines * (500 + self.rows.shape[1])
        what = "numbers in one machine for each pair of classes"
        limits.check(size, limits.ARRAY_VALUES, what, 'Use learner="perceptron".')
        rows, self.centre = _for_linear(self.rows, compress) if kernel.linear else (self.rows, None)
        gram, hard = Gram(kernel, rows, problem.threads, np.sort(sizes)[-2:].sum()), math.inf == C
        if hard:
            self._refuse_twins(used, problem.random())
        self.members, self.lines = self._places(used)
        signs = np.where(self.labels[self.members] <= self.lines, 1.0, -1.0)
        costs, clock = weights[self.members] * C, weakref.proxy(problem)
        ends = np.cumsum(sum(sizes[side] for side in voting.pairs(self.n_classes)))
        self.binaries = []
        for span in itertools.starmap(slice, itertools.pairwise([0, *ends.tolist()])):
            members = self.members[span]
            if hard:
                costs[span] = _hard_cost(gram, members)
            self.binaries.append(
                Binary(gram, members, signs[span], costs[span], hard, lambda: clock.count_calls(0))
            )

    def _places(self, used: Ints) -> tuple[Ints, Ints]:
        """List the rows of each pair in turn, with the rival's place among the other classes."""
        own, lines = self.labels[used, None], np.arange(self.n_classes - 1)
        keys = np.minimum(own, lines) * self.n_classes + np.maximum(own, lines + 1)
        keys = keys.astype(np.min_scalar_type(self.n_classes**2))  # Short keys sort in linear time.
        places, lines = np.divmod(keys.argsort(axis=None, kind="stable"), len(lines))
        return used[places], lines

    def inseparable(self, first: int, second: int, cause: object) -> NotSeparableError:
        names = self.task.part_labels()
        return NotSeparableError(
            f"classes {names[first]!r} and {names[second]!r} are not separable with this kernel: "
            f"{cause}. A hard margin (C=inf) needs them to be; give a finite C, such as 1"
        )

    def _refuse_twins(self, numbers: Ints, random: np.random.Generator) -> None:
        """Look for equal rows with different labels, which no kernel separates."""
        marks = self.rows @ random.standard_normal(self.rows.shape[1])
        order = numbers[np.argsort(marks[numbers], kind="stable")]
        suspects = np.flatnonzero((np.diff(marks[order]) == 0) & (np.diff(self.labels[order]) != 0))
        for a, b in zip(order[suspects[:20]], order[suspects[:20] + 1], strict=True):
            if not abs(self.rows[[a]] - self.rows[[b]]).max():
                cause = f"X[{a}] and X[{b}] are equal but have different labels"
                raise self.inseparable(self.labels[a], self.labels[b], cause)

    def joined(self, points: Sequence[Point]) -> tuple[Ints, Ints, Floats]:
        """Return the support vectors by class, their counts, and LIBSVM's table of coefficients.

        The table has a column for each support vector, and a row for each class but its own.
        """
        table = np.zeros((self.n_classes - 1, len(self.labels)))
        table[self.lines, self.members] = np.concatenate([point.coefficients for point in points])
        support = np.flatnonzero(table.any(axis=0))
        support = support[np.argsort(self.labels[support], kind="stable")]
        counts = np.bincount(self.labels[support], minlength=self.n_classes)
        return support, counts, table[:, support]


def _for_linear(rows: Matrix, compress: bool) -> tuple[Matrix, Floats | None]:
    """Take large offsets out of the features. Only the bias feels it, and precision gains."""
    count, width = rows.shape
    dense, centre = isinstance(rows, np.ndarray), None
    if dense or 2 * rows.nnz > count * width:
        rows = rows if dense else rows.toarray()
        sample = rows[:: 1 + count // 256]
        middle = sample.mean(axis=0)
        far = abs(middle) > 3 * sample.std(axis=0)
        if far.any():
            centre = middle * far
            rows = rows - centre
    return compressed(rows) if compress else rows, centre


def _hard_cost(gram: Gram, members: Ints) -> float:
    """A linear solver works in each feature's own units, so the finest feature sets its limit."""
    if not len(members):
        return 1.0
    spread = gram.spread(members)
    if gram.kernel.linear and gram.rows.shape[1] <= 1000:
        sample = gram.rows[members[:: 1 + len(members) // 1000]]
        variances = (sample if isinstance(sample, np.ndarray) else sample.toarray()).var(axis=0)
        spread = variances[variances > 1e-20 * spread].min(initial=spread)
    return _HARD / spread
