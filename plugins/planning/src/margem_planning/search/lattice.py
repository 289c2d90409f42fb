"""A grid of costs, and A* and Dijkstra's algorithm on it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from margem import Floats, Ints, limits
from margem_planning.maps.links import Links
from margem_planning.maps.moves import Steps
from margem_planning.search import stencil
from margem_planning.search.frontier import UNLOADED, Frontier, typical
from margem_planning.search.graph import Graph
from margem_planning.search.tree import Tree

_NO_BARRIERS = np.empty((0, 0), bool)
_BAND_CELLS = 2**14


class Lattice:
    """H x W costs per unit of length, of any real type; `lowest` is at most the least of them.

    Cells that cost inf or are `blocked` are barriers. `slopes` are the costs of the three parts
    that `elevation` adds.
    """

    def __init__(
        self,
        costs: Any,
        steps: Steps,
        lowest: float,
        blocked: Any = _NO_BARRIERS,
        elevation: Floats | None = None,
        slopes: tuple[float, ...] = (0.0, 0.0, 0.0),
    ) -> None:
        self.costs, self.steps, self.lowest, self.blocked = costs, steps, lowest, blocked
        self.elevation, self.slopes = elevation, slopes
        self.typical = typical(costs)
        self.step = self.typical * min(steps.lengths.item(0), steps.lengths.item(1))

    def show(self, nodes: Ints) -> Ints:
        """Return cell numbers as an n x 2 array of (row, column)."""
        cells = np.empty((len(nodes), 2), np.int64)
        stencil.split(nodes, self.costs.shape[1], cells)
        return cells

    def edges(self, links: Ints) -> None:
        return None

    def reversed(self) -> Lattice:
        change, uphill, downhill = self.slopes
        slopes = (change, downhill, uphill)
        return Lattice(self.costs, self.steps, self.lowest, self.blocked, self.elevation, slopes)

    def graph(self) -> Graph:
        """List every move as an edge, for the planners that work on graphs."""
        count, moves = self.costs.size, self.steps.lengths.shape[1]
        remedy = "Use astar or dijkstra, or coarsen the map."
        limits.check(count * moves, limits.EDGES, "moves on the map for this planner", remedy)
        with _Search(self.reversed(), 0) as search:
            search.begin()
            heads, costs = search.entries(np.arange(count), reduced=False)
        legal = costs < np.inf
        links = Links(np.append(0, np.cumsum(legal.sum(axis=1))), heads[legal])
        return Graph(links, costs[legal], show=self.show, edges=self.edges)

    def search(self, source: int, targets: Sequence[int], slack: float, guided: bool) -> Tree:
        """Search until the targets are final; with none, everywhere. `guided` makes it A*."""
        search = _Search(self, source, targets, slack, self.lowest if guided and targets else 0.0)
        # A start on cheap ground may stay on it, however rare that is on the map.
        share = min(1, 16 * self.costs.item(source) / self.typical) or 1
        search.bound = search.frontier.run(search, search.source, self.step * share)
        return search


class _Search(Tree):
    """Rows of costs are copied in as the search nears them, so short trips stay cheap."""

    def __init__(
        self,
        lattice: Lattice,
        source: int,
        targets: Sequence[int] = (),
        slack: float = 0.0,
        lowest: float = 0.0,
    ) -> None:
        self.lattice, self.slack, self.guide = lattice, slack, (lowest, lattice.steps.facets)
        self.rows, self.columns = lattice.costs.shape
        self.stride = self.columns + 2
        self.source, self.size = self._padded(source), (self.rows + 4) * self.stride + 2
        # With no target, the search waits for the padding's first cell, which nothing reaches.
        self.places = np.array([2 * self._padded(target) + 1 for target in targets] or [1])
        self.ends = (source, *targets) if targets else (0, lattice.costs.size - 1)
        hilly = lattice.elevation is not None
        self.frontier = Frontier.borrow(self.size + hilly * (self.size // 2 + 1))
        self.cells = self.frontier.labels
        self.heights = self.cells[2 * self.size : (2 + hilly) * self.size]
        lengths, _, by_cell = lattice.steps
        self.terrain = self.cells, self.heights, lengths, lattice.slopes, self.stride, by_cell

    def __exit__(self, *error: Any) -> None:
        self.frontier.release()

    def begin(self) -> None:
        self.cells[: 4 * self.stride + 4].fill(math.inf)
        self.cells[2 * self.size - 4 * self.stride : 2 * self.size].fill(math.inf)
        margin = 4 + _BAND_CELLS // self.columns
        self.top = max(min(self.ends) // self.columns - margin, 0)
        self.bottom = min(max(self.ends) // self.columns + margin, self.rows)
        self._load(self.top, self.bottom)
        self.cells[2 * self.source + 1] = 0.0

    def advance(self) -> int:
        """Search on, as long as every cell found has all its neighbours loaded."""
        first = (self.top + 5) * self.stride + 2 if self.top else 0
        last = self.bottom * self.stride + 2 if self.bottom < self.rows else self.size
        terrain, arrays = self.terrain, self.frontier.arrays
        status = stencil.advance(terrain, arrays, self.places, self.slack, self.guide, first, last)
        if status == UNLOADED:
            self._widen(max(4, (self.bottom - self.top) // 4))
        return status

    def _widen(self, margin: int) -> None:
        top, bottom = max(self.top - margin, 0), min(self.bottom + margin, self.rows)
        self._load(top, self.top)
        self._load(self.bottom, bottom)
        self.top, self.bottom = top, bottom

    def _load(self, top: int, bottom: int) -> None:
        lattice, band = self.lattice, 1 + 2**17 // self.columns
        for row in range(top, bottom, band):
            rows, first = slice(row, min(row + band, bottom)), self._padded(row * self.columns)
            costs, marks = np.ascontiguousarray(lattice.costs[rows], float), self.frontier.marks
            stencil.load(costs, lattice.blocked[rows], self.cells, marks, first, self.stride)
            if lattice.elevation is not None:
                self._inner(self.heights)[rows] = lattice.elevation[rows]

    def _padded(self, node: int) -> int:
        return node + 2 * (node // self.columns) + 2 * self.stride + 2

    def _inner(self, padded: Floats) -> Floats:
        first = self._padded(0)
        return padded[first : first + self.rows * self.stride].reshape(self.rows, -1)[:, :-2]

    def cost(self, node: int) -> float:
        return self.cells.item(2 * self._padded(node) + 1)

    def costs(self) -> Floats:
        return self._inner(self.cells[1::2]).flatten()

    def route(self, node: int) -> tuple[Ints, Ints]:
        route, marks, end = self.frontier.found, self.frontier.marks, self._padded(node)
        while not (size := stencil.trace(self.terrain, marks, self.source, end, route)):
            route = np.empty(8 * len(route), np.int64)
        nodes = route[size - 1 :: -1].copy()
        return nodes, nodes[:-1]

    def leaving(self, node: int) -> Ints:
        if self.cost(node) >= self.bound:  # Its neighbours may not be loaded, and are of no use.
            return np.empty(0, np.int64)
        neighbours, costs = self.entries(np.array([node]), reduced=False)
        return neighbours[costs < np.inf]

    def entering(self, nodes: Ints) -> tuple[Ints, Ints, Ints, Floats]:
        tails, detours = self.entries(nodes, reduced=True)
        places = np.arange(tails.size) // tails.shape[1]
        return places, tails.ravel(), tails.ravel(), detours.ravel()

    def entries(self, nodes: Ints, reduced: bool) -> tuple[Ints, Floats]:
        shape = (len(nodes), self.lattice.steps.lengths.shape[1])
        tails, costs = np.empty(shape, np.int64), np.empty(shape)
        stencil.entries(self.terrain, nodes, tails, costs, reduced)
        return tails, costs
