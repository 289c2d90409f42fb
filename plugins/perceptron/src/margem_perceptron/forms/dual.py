"""The dual form on labelled rows (Coelho 2015, §1.4 and §1.5): f(x) = Σ αᵢ k(xᵢ, x) + b.

The state has a column for each row, and a correction changes that row's α alone. The loop runs
on one block of the Gram matrix at a time. The whole matrix is one block if it fits the budget.
"""

from functools import cached_property
from typing import Any

import numpy as np

import margem
from margem import CompositionError, Floats, Ints, Problem, Samples
from margem_perceptron.forms import loops, scaling
from margem_perceptron.forms.form import State
from margem_perceptron.forms.rows import RowForm

_BLOCK = 256


class DualForm(RowForm):
    """Coefficients on the rows. Those of an earlier fit come last, and are not visited."""

    def __init__(
        self,
        problem: Problem,
        samples: Samples,
        joint: bool,
        shuffle: bool,
        budget: float,
        old: Any,
    ) -> None:
        """`budget` is in megabytes, and `old` is the learner's `expansion`, if it has one."""
        self.old = old[2] if old else None
        assert problem.kernel is not None
        self.kernel, self.numbers = problem.kernel, np.arange(len(samples.labels))
        if old is None:
            self.kernel.fit(samples.rows, samples.weights)
        elif "precomputed" in problem.capabilities:
            raise CompositionError("a precomputed kernel cannot go on from an earlier fit")
        else:
            samples = samples._replace(
                rows=margem.stack_rows([samples.rows, old[1]]),
                labels=np.pad(samples.labels, (0, len(old[0]))),
                weights=np.pad(samples.weights, (0, len(old[0]))),
            )
            self.numbers = np.concatenate([self.numbers, old[0]])
        super().__init__(problem, samples, joint, shuffle)
        self.left = self.kernel.prepare(self.rows)
        basis = self.kernel.basis(self.rows)
        self.right = self.left if basis is self.rows else self.kernel.prepare(basis)
        self.capacity = max(2, int((budget * 2**20 / 8) ** 0.5))
        self.whole = len(self.labels) <= self.capacity
        self.anchor, self.gain, self.offsets = 0, 1.0, np.empty(0)

    def rescale(self) -> DualForm:
        """Where the kernel's space is far from the origin or oddly sized, move and scale it.

        The loop then sees √gain·(φ(x) - φ(a)), with a central training row a as the anchor.
        """
        numbers = scaling.sample(self.order, 128)
        gram, shares = self.gram(numbers), self.shares[numbers] / self.shares[numbers].sum()
        means = gram @ shares
        offset = shares @ means
        variance, width = float(shares @ gram.diagonal() - offset), self.rows.shape[1]
        ordinary = scaling.SMALL**2 <= variance <= width * scaling.LARGE**2
        if variance <= 1e-13 * abs(offset) or (ordinary and offset <= scaling.FAR**2 * variance):
            return self
        self.anchor, self.gain = numbers[(gram.diagonal() - 2 * means).argmin()], 1 / variance
        self.offsets = self.kernel.against(self.right[np.array([self.anchor])])(self.left)[:, 0]
        return self

    def initial(self, weights: Any) -> Floats:
        if np.any(weights):
            raise CompositionError("the dual form starts from zero; leave out initial or kernel")
        return self.widened(np.zeros((self.units, 1)) if self.old is None else self.old)

    def widened(self, table: Floats) -> Floats:
        """Give the new rows their columns in an earlier fit's table."""
        return np.pad(table, ((0, 0), (len(self.labels) + 1 - table.shape[1], 0)))

    def visit(self, state: State, order: Ints, average: bool, *rule: Any) -> None:
        size = len(order) if self.whole else min(_BLOCK, self.capacity)
        for start in range(0, len(order), size):
            self.problem.count_calls(0)
            chunk = order[start : start + size]
            if self.whole:
                gram, places, taken = self.held, chunk, np.arange(len(self.labels))
            else:
                gram, places, taken = self._rescaled(chunk), np.arange(len(chunk)), chunk
            table = np.zeros((self.units, len(gram) + 1))
            table[:, :-1] = self.scores(state.current, None if self.whole else chunk)
            steps = np.zeros((self.units, len(chunk)))
            loops.correct(
                *loops.arrays(gram), places, self.labels[taken], self.shares[taken],
                table, table, 0.0, steps, *rule,
            )  # fmt: skip
            self._add(state.current, chunk, steps)
            if average:
                self._add(state.lag, chunk, steps * (state.clock[0] + np.arange(len(chunk))))
            state.clock[0] += len(chunk)

    def _add(self, table: Floats, chunk: Ints, steps: Floats) -> None:
        total = steps.sum(axis=1)
        table[:, chunk] += self.gain * steps
        table[:, -1] += total
        if len(self.offsets):
            table[:, self.anchor] -= self.gain * total
            table[:, -1] -= self.gain * steps @ (self.offsets[chunk] - self.offsets[self.anchor])

    def gram(self, numbers: Ints) -> Floats:
        matrix = self.kernel.against(self.right[numbers])
        gram = np.empty((len(numbers), len(numbers)))

        def fill(start: int) -> None:
            gram[start : start + 64] = matrix(self.left[numbers[start : start + 64]])

        with self.problem.threads:
            self.problem.threads.each(fill, range(0, len(numbers), 64))
        return gram

    def _rescaled(self, numbers: Ints) -> Floats:
        gram = self.gram(numbers)
        if len(self.offsets):
            gram -= self.offsets[numbers]
            gram -= self.offsets[numbers, None] - self.offsets[self.anchor]
            gram *= self.gain
        return gram

    @cached_property
    def held(self) -> Floats:
        """The whole Gram matrix."""
        return self._rescaled(np.arange(len(self.labels)))

    def scores(self, weights: Floats, numbers: Ints | None = None) -> Floats:
        if self.whole and numbers is None and not len(self.offsets):
            return weights[:, :-1] @ self.held + weights[:, -1:]
        used, rows = support(weights), self.left if numbers is None else self.left[numbers]
        alphas = np.ascontiguousarray(weights[:, used].T)
        sums = self.kernel.accumulate(rows, self.right[used], alphas, self.problem.threads)
        return sums.T + weights[:, -1:]

    def products(self, weights: Floats) -> Floats:
        used = support(weights)
        table = self.scores(weights)[:, used] if self.whole else self.scores(weights, used)
        return (table - weights[:, -1:]) @ weights[:, used].T

    def squares(self, numbers: Ints) -> Floats:
        squares = self.kernel.diagonal(self.rows)[numbers]
        if len(self.offsets):
            return self.gain * (squares - 2 * self.offsets[numbers] + self.offsets[self.anchor])
        return squares

    def export(self, weights: Floats) -> dict[str, Any]:
        used = support(weights)
        vectors = self.kernel.basis(self.rows, used)
        return {"expansion": (self.numbers[used], vectors, weights[:, np.append(used, -1)])}


def support(table: Floats) -> Ints:
    """Return the rows with a coefficient in some unit, or else the first."""
    used = np.flatnonzero(table[:, :-1].any(axis=0))
    return used if len(used) else np.zeros(1, np.int64)
