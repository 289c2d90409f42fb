"""The perceptron's pass over labelled rows (Coelho 2015, §1.1), in primal form.

There is one unit for two classes, and otherwise one for each. The state is a table with a row
of weights for each unit, ending in its bias.
"""

from functools import cached_property
from typing import Any

import numpy as np

import margem
from margem import Floats, Ints, Matrix, Problem, Samples, Scaling
from margem_perceptron.forms import loops, scaling
from margem_perceptron.forms.form import Form, State

_WORK_PER_CALL = 10**8
_VISITS_AT_ONCE = 16384
_UNCACHED, _RUN, _FEWEST_RUNS = 2**21, 64, 256
_NONE = np.empty((0, 0))


class RowForm(Form):
    """What the primal and dual forms share: the labels, the order, and the margin."""

    rate = 1.0
    most_passes = 1
    """How many passes one call of the loop may hold."""
    run = 1
    """How many rows stay together in a shuffle."""

    def __init__(self, problem: Problem, samples: Samples, joint: bool, shuffle: bool) -> None:
        self.problem, self.rows, self.classes = problem, samples.rows, samples.n_classes
        self.units = 1 if self.classes == 2 else self.classes
        self.joint = joint and self.units > 1
        self.labels = samples.labels - (self.classes - self.units)
        self.order, self.shares = np.flatnonzero(samples.weights), samples.weights
        self.live, self.activation = np.arange(self.units), loops.STEP
        self.seed = int(problem.random().integers(2**62)) if shuffle else None
        if shuffle:
            self._merge(samples)

    def _merge(self, samples: Samples) -> None:
        """Sort the rows by a hash and merge equal ones.

        A shuffled fit then ignores the order of the file, and a weight of 2 is two copies.
        """
        keys = samples.labels.astype(np.uint64)
        loops.fingerprints(*loops.arrays(samples.rows), keys)
        order = self.order[keys[self.order].argsort()]
        keys = keys[order]
        if (new := keys[1:] != keys[:-1]).all():
            self.order = order
            return
        firsts = np.flatnonzero(np.concatenate([[True], new]))
        self.order, self.shares = np.minimum.reduceat(order, firsts), np.zeros(len(self.shares))
        self.shares[self.order] = np.add.reduceat(samples.weights[order], firsts)

    def sweep(self, state: State, rate: float, average: bool, passes: int = 1) -> list[int]:
        passes, count, began = min(passes, self.most_passes), len(self.order), state.clock[0]
        order = self.order
        if self.seed is not None:
            order = order[None, :: self.run].repeat(passes, 0)
            loops.shuffle_passes(order, self.seed + int(began) % 2**61)
            if self.run > 1:
                order = order.reshape(-1, 1) + self.problem.random(int(began)).permutation(self.run)
                order = order[order < count]
        order = np.tile(order, passes) if self.seed is None and passes > 1 else order.ravel()
        mistakes = np.zeros((passes, self.units), np.int64)
        self.visit(state, order, average, mistakes, self.live, rate, self.activation, self.joint)
        if self.activation == loops.STEP and not self.joint:  # A clean unit stays clean.
            self.live = mistakes[-1].nonzero()[0]
        totals = mistakes.sum(axis=1).tolist()
        if 0 in totals:
            del totals[totals.index(0) + 1 :]
            state.clock[0] = began + count * len(totals)
        return totals

    def break_ties(self, state: State, rate: float, average: bool) -> int:
        self.live, mistakes = np.arange(self.units), np.zeros((1, self.units), np.int64)
        rule = mistakes, self.live, rate, loops.STRICT_STEP, self.joint
        self.visit(state, self.order, average, *rule)
        return int(mistakes.sum())

    def measure(self, weights: Floats) -> tuple[bool, float | None]:
        scores, products = self.scores(weights), self.products(weights)
        squares, unused = products.diagonal(), self.shares == 0
        if self.joint:
            own = self.labels, np.arange(len(self.labels))
            leads = scores[own] - scores
            leads[own] = leads[:, unused] = np.inf
            squares = (squares[:, None] + squares - 2 * products)[:, self.labels]
        else:
            leads = scores * self.signs
            leads[:, unused] = np.inf
            leads = leads.min(axis=1)
        # Weights of no length are at no distance from anything.
        distances = np.where(np.isinf(leads), np.inf, 0.0)
        np.divide(leads, np.sqrt(np.abs(squares)), out=distances, where=squares > 0)
        least = float(distances.min())
        return bool(leads.min() > 0), least if least < np.inf else None

    @cached_property
    def signs(self) -> Floats:
        """+1 where a unit wants a row, and -1 where it does not."""
        return 2.0 * (self.labels == np.arange(self.units)[:, None]) - 1

    def visit(self, state: State, order: Ints, average: bool, *rule: Any) -> None:
        """Run the loop over `order`, with `rule` as its last arguments."""
        raise NotImplementedError

    def scores(self, weights: Floats) -> Floats:
        """Return each unit's score of each row."""
        raise NotImplementedError

    def products(self, weights: Floats) -> Floats:
        """Return the inner products of the units' weights, without their biases."""
        raise NotImplementedError

    def squares(self, numbers: Ints) -> Floats:
        """Return the squared length of some rows, as the loop sees them."""
        raise NotImplementedError


class PrimalForm(RowForm):
    """Weights on the columns."""

    def __init__(self, problem: Problem, samples: Samples, joint: bool, shuffle: bool) -> None:
        super().__init__(problem, samples, joint, shuffle)
        scattered = shuffle and not isinstance(self.rows, np.ndarray) and self.rows.nnz > _UNCACHED
        if scattered and len(self.order) > _RUN * _FEWEST_RUNS:
            self._lay_out()
        self.seen, self.arrays = self.rows, loops.arrays(self.rows)
        # A call must be short enough for Ctrl-C and the time limit.
        work = self.units * (20 + self.rows.size // len(self.labels))
        self.chunk = 1 + _WORK_PER_CALL // work
        self.most_passes = max(1, min(self.chunk, _VISITS_AT_ONCE) // len(self.order))
        self.scaling: Scaling | None = None

    def _lay_out(self) -> None:
        """Copy the rows into their random order, since runs of rows are far quicker to read."""
        self.rows, self.labels = self.rows[self.order], self.labels[self.order]
        self.shares, self.run = self.shares[self.order], _RUN
        self.order = np.arange(len(self.order))

    def rescale(self, earlier: tuple[Matrix, Floats] | None) -> tuple[Matrix, Floats]:
        """Standardise the rows if they need it. Return the sample that later batches add to."""
        numbers = scaling.sample(self.order)
        rows, shares = self.rows[numbers], self.shares[numbers]
        if earlier and len(earlier[1]) >= scaling.SAMPLE // 2:
            rows, shares = earlier
        elif earlier:
            rows, shares = (
                margem.stack_rows([earlier[0], rows]),
                np.concatenate([earlier[1], shares]),
            )
        if (found := scaling.needed(rows, shares)) is not None:
            self.scaling, self.seen = found, found.apply(self.rows)
            self.arrays = loops.arrays(self.seen)
        return rows, shares

    def initial(self, weights: Any) -> Floats:
        if np.ndim(weights) == 0:
            return self.scaled(np.full((self.units, self.rows.shape[1] + 1), weights or 0.0, float))
        table = np.reshape(weights, (-1, self.classes)).T
        table = table[1:] - table[:1] if self.units == 1 else table
        return self.scaled(np.array(table, float, order="C"))

    def scaled(self, weights: Floats) -> Floats:
        return converted(self.scaling and self.scaling.from_raw, weights)

    def raw(self, weights: Floats) -> Floats:
        return converted(self.scaling and self.scaling.to_raw, weights)

    def visit(self, state: State, order: Ints, average: bool, *rule: Any) -> None:
        current, lag, clock = state
        for start in range(0, len(order), self.chunk):
            self.problem.count_calls(0)
            chunk = order[start : start + self.chunk]
            loops.correct(
                *self.arrays, chunk, self.labels, self.shares,
                current, lag if average else _NONE, clock[0], _NONE, *rule,
            )  # fmt: skip
            clock[0] += len(chunk)

    def scores(self, weights: Floats) -> Floats:
        return (self.rows @ weights[:, :-1].T + weights[:, -1]).T

    def products(self, weights: Floats) -> Floats:
        return np.einsum("ij,kj->ik", weights[:, :-1], weights[:, :-1])

    def squares(self, numbers: Ints) -> Floats:
        return squared_lengths(self.seen)[numbers]

    def export(self, weights: Floats) -> dict[str, Any]:
        """Lay the weights out as `margem.FeatureMap` prescribes for labelled rows."""
        table = np.zeros((weights.shape[1], self.classes))
        table[:, -self.units :] = weights.T
        return {"weights": table.ravel()}


def squared_lengths(rows: Matrix) -> Floats:
    if isinstance(rows, np.ndarray):
        return np.einsum("ij,ij->i", rows, rows)
    return np.asarray(rows.power(2).sum(axis=1)).ravel()


def converted(convert: Any, table: Floats) -> Floats:
    """Apply a method of `Scaling`, if there is one, to rows of weights that end in their bias."""
    return np.column_stack(convert(table[:, :-1], table[:, -1])) if convert else table
