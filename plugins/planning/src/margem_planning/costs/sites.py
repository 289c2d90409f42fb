"""A map encoded as a row of features for each cell or edge."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

import margem
from margem import Floats, Ints, Sparse

Table = NDArray[np.float32]

CONSTANT = 4.0
"""The first column, per unit of length. It is large so that the least weights on the pinned
scale, where learners start, are those of a nearly uniform cost."""

OWN = 0.25
"""The feature of an edge's own weight, as a share of its first column.

A turn's own weight has the feature 1, which is as much on an edge of typical length."""

_BAND = 2**20


@attrs.define(eq=False, slots=False)
class Sites:
    """The rows of a `shape` of sites, the first of them at `corner` of a larger table.

    `make(top, bottom)` computes a band of that table, as rows x columns x features. A network is
    a table of one column.
    """

    make: Callable[[int, int], Table]
    shape: tuple[int, int]
    links: Floats
    """The feature of each part that follows the sites."""
    turns: int = 0
    """How many single turns follow the links."""
    corner: tuple[int, int] = (0, 0)
    own: int | None = None
    """Where the weights of this network's own edges and turns start, if it has them."""
    shared: bool = False
    """Whether several trips use it, so that its latest costs are worth keeping."""
    latest: tuple[Floats, Floats] | None = None

    @cached_property
    def table(self) -> Table:
        return self.make(0, self.shape[0])

    @property
    def count(self) -> int:
        return self.shape[0] * self.shape[1]

    def rows(self) -> Table:
        (top, left), (rows, columns) = self.corner, self.shape
        return self.table[top : top + rows, left : left + columns].reshape(self.count, -1)

    def costs(self, weights: Floats, costs: Floats) -> None:
        """Fill in each site's row times the first weights. A large table is never held whole."""
        rows, columns = self.shape
        if "table" in vars(self) or self.count <= 2 * _BAND:
            _costs(self.table, *self.corner, rows, columns, weights, costs)
            return
        step = max(1, _BAND // columns)
        for top in range(0, rows, step):
            band = self.make(top, min(top + step, rows))
            _costs(band, 0, 0, len(band), columns, weights, costs[top * columns :])

    def sum(self, parts: Sparse) -> Sparse:
        """Add up the rows of parts; then come the links, and any own weights."""
        own = -1 if self.own is None else self.own
        return _sum(self.table, *self.corner, self.shape[1], self.count, self.links, own, *parts)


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
    own: int,
    parts: Ints,
    amounts: Floats,
) -> Sparse:
    width = table.shape[2]
    end = width + len(links)
    index = np.empty(end + (len(parts) if own >= 0 else 0), np.int64)
    value = np.empty(len(index))
    for feature in range(end):
        index[feature], value[feature] = feature, 0.0
    for k in range(len(parts)):
        part, amount = parts[k], amounts[k]
        if part >= count + len(links):
            if own >= 0:
                index[end], value[end] = own + part - len(links), amount
                end += 1
            continue
        if part >= count:
            value[width + part - count] += amount * links[part - count]
            continue
        row, column = top + part // columns, left + part % columns
        for feature in range(width):
            value[feature] += amount * table[row, column, feature]
        if own >= 0:
            index[end], value[end] = own + part, amount * table[row, column, 0] * OWN
            end += 1
    return index[:end], value[:end]
