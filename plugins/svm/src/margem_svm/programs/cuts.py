"""The outputs that an oracle has returned, kept as the rows of a quadratic program.

    minimise    ½‖w‖² + Σ over owners of budget · slack,    lower <= w <= upper
    subject to  row · w + slack[owner] >= floor,            slack >= 0

A rival is a row: its feature difference, with its loss as the floor and its example as the
owner. An infinite budget allows no slack, so a hard margin and the constraints on the weights
are rows too. Pinned weights are left out of the norm.

The dual has a multiplier α >= 0 for each row, and those of an owner sum to at most its budget.
With v = Σ α · row and w = clip(v, lower, upper), its value is Σ α · floor + ½‖w‖² - v · w. That
is eq. G.4 of Coelho 2015, with the loss term, the budgets and the bounds added.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy

from margem import Constraints, Floats, Ints, Problem, Rivals, sparse

ROUNDING = 1e-10
"""A relative violation this small is rounding error."""


class Box(NamedTuple):
    """The bounds on the weights. Both arrays are empty if there are none."""

    lower: Floats = np.empty(0)
    upper: Floats = np.empty(0)

    @classmethod
    def of(cls, constraints: Constraints | None) -> Self:
        return cls(constraints.lower, constraints.upper) if constraints else cls()

    @property
    def pinned(self) -> Ints:
        return np.flatnonzero(self.lower == self.upper)

    @property
    def bounded(self) -> bool:
        """Whether a weight that is not pinned has a bound."""
        finite = np.isfinite(self.lower) | np.isfinite(self.upper)
        return bool((finite & (self.lower < self.upper)).any())

    def clip(self, raw: Floats) -> Floats:
        """Return the weights of v: `raw` itself if there are no bounds."""
        return np.clip(raw, self.lower, self.upper) if len(self.lower) else raw

    def penalty(self, weights: Floats) -> float:
        """Return ½‖w‖² without the pinned weights."""
        free = weights * (self.lower < self.upper) if len(self.lower) else weights
        return inner(free, free) / 2

    def dual(self, raw: Floats) -> float:
        """Return the least of ½‖w‖² - v · w within the bounds."""
        if not len(self.lower):
            return -self.penalty(raw)
        weights = self.clip(raw)
        return self.penalty(weights) - inner(raw, weights)


class Cuts(NamedTuple):
    """Rows in the order of their owners, with a value of each other field for each row."""

    rows: Any
    floors: Floats
    owners: Ints
    """Each constraint on the weights has a negative number of its own."""
    budgets: Floats
    equal: np.ndarray
    """Whether the row must equal its floor, so that its multiplier may be negative."""
    multipliers: Floats
    idle: Ints
    """For how many solutions in a row it has had no multiplier."""

    @classmethod
    def of(cls, rows: Any, floors: Floats, owners: Ints, budgets: Floats | float) -> Self:
        count = len(floors)
        fresh = np.zeros(count, bool), np.zeros(count), np.zeros(count, np.int64)
        return cls(scipy.sparse.csr_matrix(rows), floors, owners, np.full(count, budgets), *fresh)

    @classmethod
    def none(cls, size: int) -> Self:
        return cls.of((0, size), np.empty(0), np.empty(0, np.int64), 0.0)

    @classmethod
    def of_rivals(cls, problem: Problem, rivals: Rivals, C: float) -> Self:
        rows = matrix(rivals.differences, problem.size)
        budgets = C * problem.example_weights[rivals.examples]
        return cls.of(rows, rivals.losses, rivals.examples, budgets)

    @classmethod
    def of_constraints(cls, constraints: Constraints | None, size: int) -> Self:
        """Take the constraints' rows, but for those that no free weight can affect."""
        if not constraints:
            return cls.none(size)
        used = constraints.rows[:, ~constraints.pinned].any(axis=1)
        owners = np.arange(-np.count_nonzero(used), 0)
        cuts = cls.of(constraints.rows[used], constraints.floors[used], owners, np.inf)
        return cuts._replace(equal=constraints.equal[used])

    @property
    def starts(self) -> Ints:
        """The first row of each owner, then the number of rows."""
        changes = np.ones(len(self.owners) + 1, bool)
        changes[1:-1] = self.owners[1:] != self.owners[:-1]
        return np.flatnonzero(changes)

    @property
    def megabytes(self) -> float:
        return (self.rows.data.nbytes + self.rows.indices.nbytes) / 2**20

    def take(self, which: np.ndarray) -> Self:
        return type(self)(*(field[which] for field in self))

    def joined(self, other: Cuts, keep: np.ndarray | None = None) -> Self:
        """Return our rows, or those in the mask `keep`, with another's."""
        rows = scipy.sparse.vstack([self.rows, other.rows], "csr")
        both = type(self)(rows, *map(np.concatenate, zip(self[1:], other[1:], strict=True)))
        order = np.argsort(both.owners, kind="stable")
        if keep is not None:
            order = order[np.append(keep, np.ones(len(other.owners), bool))[order]]
        return both if np.array_equal(order, np.arange(len(both.owners))) else both.take(order)

    def shortfalls(self, weights: Floats) -> Floats:
        return self.floors - self.rows @ weights

    def slacks(self, shortfalls: Floats) -> Floats:
        """Return each owner's largest shortfall, or zero."""
        return np.maximum(np.maximum.reduceat(shortfalls, self.starts[:-1]), 0)

    def gaps(self, multipliers: Floats, shortfalls: Floats) -> Floats:
        """Return each owner's share of the gap. A hard row's slack costs the largest multiplier."""
        first = self.starts[:-1]
        prices = np.where(np.isinf(self.budgets), multipliers.max() or 1.0, self.budgets)[first]
        slacks = self.slacks(np.where(self.equal, abs(shortfalls), shortfalls))
        return prices * slacks - np.add.reduceat(multipliers * shortfalls, first)

    def more_violated_than(self, known: Cuts, weights: Floats) -> Self:
        """Keep the rows that the weights violate more than any known row of the same owner."""
        owners = np.append(known.owners[known.starts[:-1]], np.iinfo(np.int64).max)
        slacks = np.append(known.slacks(known.shortfalls(weights)), 0.0)
        places = np.searchsorted(owners, self.owners)
        covered = np.where(owners[places] == self.owners, slacks[places], 0.0)
        new = self.shortfalls(weights) > covered + ROUNDING * (covered + abs(self.floors))
        return self if new.all() else self.take(np.flatnonzero(new))

    def aged(self, share: float) -> Self:
        """Count an idle solution for rivals whose multiplier is under `share` of the largest.

        An interior-point method leaves none quite at zero.
        """
        used = self.multipliers > share * self.multipliers[self.owners >= 0].max(initial=0)
        return self._replace(idle=np.where(used | (self.owners < 0), 0, self.idle + 1))

    def dual(self, box: Box) -> float:
        """Return the lower bound that the multipliers put on the objective."""
        return inner(self.multipliers, self.floors) + box.dual(self.rows.T @ self.multipliers)

    def merged(self) -> Self:
        """Replace each owner's rows by their mean under the multipliers, with the same dual.

        A mean of valid rows is valid, so this bounds the memory without losing convergence.
        """
        cuts = self.take(np.flatnonzero((self.multipliers > 0) | (self.owners < 0)))
        starts, count = cuts.starts, len(cuts.owners)
        first, totals = starts[:-1], np.add.reduceat(cuts.multipliers, starts[:-1])
        shares = np.ones(count)
        each = np.repeat(totals, np.diff(starts))
        np.divide(cuts.multipliers, each, out=shares, where=cuts.owners >= 0)
        mean = matrix(sparse.Rows(starts, np.arange(count), shares), count)
        kept = cuts.owners[first], cuts.budgets[first], cuts.equal[first]
        return type(self)(mean @ cuts.rows, mean @ cuts.floors, *kept, totals, 0 * first)


def matrix(rows: sparse.Rows, width: int) -> Any:
    shape = len(rows.starts) - 1, width
    return scipy.sparse.csr_matrix((rows.values, rows.indices, rows.starts), shape)


def inner(first: Floats, second: Floats) -> float:
    """Multiply two vectors without BLAS, whose sums depend on its thread count."""
    return float(np.einsum("i,i->", first, second))
