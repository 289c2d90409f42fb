"""Prediction by a machine for each pair of classes and a vote, as LIBSVM does it."""

import functools
from typing import Any

import numpy as np

from margem import Floats, Ints, Matrix, RowKernel, Threads

_WORTH_SINGLE = 2**20


@functools.lru_cache(maxsize=4)
def pairs(n_classes: int) -> tuple[Ints, Ints]:
    """List the first and the second class of each pair. A positive score is for the first."""
    first, second = np.triu_indices(n_classes, 1)
    return first, second


def votes(scores: Floats, n_classes: int) -> Floats:
    if n_classes == 2:
        return np.column_stack([scores > 0, scores <= 0]).astype(float)
    return _tally(np.where(scores > 0, *pairs(n_classes)), None, n_classes).astype(float)


def class_scores(scores: Floats, n_classes: int) -> Floats:
    """Give each class its votes, plus under a third of a vote for their size, as SVC does."""
    first, second = (_tally(side, scores, n_classes) for side in pairs(n_classes))
    return votes(scores, n_classes) + (first - second) / (3 * (abs(first - second) + 1))


def _tally(classes: Ints, amounts: Floats | None, n_classes: int) -> np.ndarray:
    count = len(classes if amounts is None else amounts)
    places = (classes + n_classes * np.arange(count)[:, None]).ravel()
    flat = None if amounts is None else amounts.ravel()
    return np.bincount(places, flat, count * n_classes).reshape(count, n_classes)


class Machines:
    """The kernel expansions of all pairs, over support vectors that are grouped by class."""

    def __init__(
        self, kernel: RowKernel, basis: Matrix, counts: Ints, coefficients: Floats
    ) -> None:
        self.kernel, self.basis, self._prepared = kernel, basis, dict[bool, Any]()
        first, second = pairs(len(counts))
        self.size, ends = len(first), np.cumsum(counts)
        self.groups: list[tuple[slice, Any, Floats]] = []
        for number, span in enumerate(map(slice, ends - counts, ends, strict=True)):
            columns = np.flatnonzero((first == number) | (second == number))
            self.groups.append((span, columns, np.ascontiguousarray(coefficients[:, span].T)))
        if self.size * ends[-1] <= 2**16 or self.size == 1:  # Then one product is quicker.
            table = np.zeros((ends[-1], self.size))
            for span, columns, factors in self.groups:
                table[span, columns] = factors
            self.groups = [(slice(None), slice(None), table)]

    def scores(self, rows: Matrix, threads: Threads) -> Floats:
        """Return each pair's score without its bias."""
        return self._sum(self.kernel.prepare(rows), False, threads)

    def signs(self, rows: Matrix, bias: Floats, threads: Threads) -> Floats:
        """Return scores that have the signs of the exact ones, but only roughly their size.

        Rows that single precision could have put on the wrong side are scored again.
        """
        if rows.shape[0] < 64 or rows.shape[0] * self.basis.shape[0] < _WORTH_SINGLE:
            return self.scores(rows, threads) + bias
        with np.errstate(over="ignore", invalid="ignore"):
            single = self.kernel.prepare(rows, True)
            rounding = max(map(self.kernel.rounding, (single, self._basis(True))))
            error = np.zeros(self.size)
            for _, columns, factors in self.groups:
                error[columns] += rounding * abs(factors).sum(axis=0)
        if not error.max() < 0.3:
            return self.scores(rows, threads) + bias
        scores = self._sum(single, True, threads) + bias
        if (unsure := np.flatnonzero((abs(scores) < error).any(axis=1))).size:
            scores[unsure] = self.scores(rows[unsure], threads) + bias
        return scores

    def _sum(self, rows: Any, single: bool, threads: Threads) -> Floats:
        total, basis = np.zeros((rows.shape[0], self.size)), self._basis(single)
        for span, columns, factors in self.groups:
            total[:, columns] += self.kernel.accumulate(rows, basis[span], factors, threads)
        return total

    def _basis(self, single: bool) -> Any:
        if single not in self._prepared:
            self._prepared[single] = self.kernel.prepare(self.basis, single)
        return self._prepared[single]
