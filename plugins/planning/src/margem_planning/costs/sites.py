"""A grid, or a window of one, encoded as a row of features for each cell."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

import margem
from margem import Floats, Ints, Sparse
from margem_planning.costs.field import Field

Table = NDArray[np.float32]

CONSTANT = 4.0
"""The first column, per unit of length. It is large so that the least weights on the pinned
scale, where learners start, are those of a nearly uniform cost."""

_BAND = 2**20


@attrs.define(eq=False, slots=False)
class Sites:
    """The rows of a `shape` of cells, the first of them at `corner` of a larger table.

    `make(top, bottom)` computes a band of that table, as rows x columns x features.
    """

    make: Callable[[int, int], Table]
    shape: tuple[int, int]
    links: Floats
    """The feature of each slope."""
    corner: tuple[int, int] = (0, 0)
    field: Field | None = None
    """The factors of the places under these cells, if training routes came there."""

    @cached_property
    def table(self) -> Table:
        return self.make(0, self.shape[0])

    @property
    def count(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def rows(self) -> Table:
        (top, left), (rows, columns) = self.corner, self.shape
        return self.table[top : top + rows, left : left + columns].reshape(self.count, -1)

    def rows_at(self, sites: Ints) -> Table:
        row, column = np.divmod(sites, self.shape[1])
        return self.table[row + self.corner[0], column + self.corner[1]]

    def costs(self, weights: Floats) -> Floats:
        """Return the cost of every part. The table of a large map is never held whole."""
        (rows, columns), costs = self.shape, np.empty(self.count + len(self.links))
        if "table" in vars(self) or self.count <= 2 * _BAND:
            band = self.table
            _costs(band, *self.corner, rows, columns, weights, costs)
        else:
            for top in range(0, rows, step := max(1, _BAND // columns)):
                band = self.make(top, min(top + step, rows))
                _costs(band, 0, 0, len(band), columns, weights, costs[top * columns :])
        costs[self.count :] = self.links * weights[band.shape[2] :][: len(self.links)]
        if self.field:
            self.field.multiply(weights, costs[: self.count])
        return costs

    def search_costs(self, weights: Floats) -> Floats:
        return self.costs(weights)

    def features(self, parts: Sparse) -> Sparse:
        """Add up the rows of the cells among some parts, and then the slopes."""
        value = _sum(self.table, *self.corner, self.shape[1], self.count, self.links, *parts)
        return np.arange(len(value)), value

    def step_direction(self, parts: Sparse, weights: Floats) -> tuple[Sparse, float]:
        """Return the gradient of the parts' cost in the weights, and that cost."""
        if not self.field:
            gradient = self.features(parts)
            return gradient, margem.sparse.dot(weights, *gradient)
        (index, amount), cells = parts, parts[0] < self.count
        factors, knots = self.field.along(index[cells], amount[cells], weights)
        amount = amount.copy()
        amount[cells] *= factors
        shared = self.features((index, amount))
        gradient = np.append(shared[0], knots[0]), np.append(shared[1], knots[1])
        return gradient, margem.sparse.dot(weights, *shared)


@margem.compiled(reorder=True)
def _costs(
    table: Any, top: int, left: int, rows: int, columns: int, weights: Floats, costs: Floats
) -> None:
    for row in range(rows):
        for column in range(columns):
            cost = 0.0
            for feature in range(table.shape[2]):
                cost += table[top + row, left + column, feature] * weights[feature]
            costs[row * columns + column] = cost


@margem.compiled
def _sum(
    table: Any,
    top: int,
    left: int,
    columns: int,
    count: int,
    links: Floats,
    parts: Ints,
    amounts: Floats,
) -> Floats:
    width = table.shape[2]
    value = np.zeros(width + len(links))
    for k in range(len(parts)):
        part, amount = parts[k], amounts[k]
        if part >= count:
            value[width + part - count] += amount * links[part - count]
            continue
        row, column = top + part // columns, left + part % columns
        for feature in range(width):
            value[feature] += amount * table[row, column, feature]
    return value
