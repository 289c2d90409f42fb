"""The planners as oracles of the route task."""

import numpy as np

import margem
from margem import Floats, Ints
from margem_planning.errors import NoPathError
from margem_planning.grid import Grid
from margem_planning.moves import MOVES
from margem_planning.trip import Trip


class AStar(margem.Oracle):
    """A* search."""

    structure = "route"
    minimises = True
    needs = {"positive-costs"}
    refuses = {"discounts"}

    def best(self, x: Trip, scores: Floats) -> Ints:
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import dijkstra

        area, count = x.map, x.map.n_sites
        if isinstance(area, Grid):
            graph = csr_array(_steps(area, scores), (count, count))
        else:
            costs = scores[area.turn_edges] + scores[count:][area.turn_kinds]
            graph = csr_array((costs, area.turn_edges, area.turn_starts), (count, count))
        cost, before = dijkstra(graph, indices=x.source, return_predecessors=True)
        if cost[x.target] == np.inf:
            raise NoPathError(f"there is no path from {x.start!r} to {x.goal!r}")
        nodes = [x.target]
        while nodes[-1] != x.source:
            nodes.append(before[nodes[-1]])
        route = np.array(nodes[::-1], np.int64)
        return np.column_stack(np.divmod(route, area.shape[1])) if isinstance(area, Grid) else route


def _steps(grid: Grid, scores: Floats) -> tuple[Floats, tuple[Ints, Ints]]:
    costs = np.where(grid.blocked, np.inf, scores[: grid.n_sites].reshape(grid.shape))
    padded = np.pad(costs, 2, constant_values=np.inf)
    (rows, columns), found = grid.shape, []
    for move, offsets in enumerate(MOVES[: grid.moves]):
        end, one, other = (
            padded[2 + r : 2 + r + rows, 2 + c : 2 + c + columns] for r, c in offsets.reshape(3, 2)
        )
        mean = (costs + end + one + other) / 4 if move >= 8 else (costs + end) / 2
        tails = np.flatnonzero(costs + end + one + other < np.inf)
        heads = tails + offsets[0] * columns + offsets[1]
        length = grid.lengths[np.minimum(tails // columns, len(grid.lengths) - 1), move]
        cost = mean.ravel()[tails] * length
        if len(grid.heights):
            rise = grid.heights[heads] - grid.heights[tails]
            change, up, down = scores[grid.n_sites :]
            cost += change * abs(rise) + np.where(rise > 0, up, down) * rise**2 / length
        found.append((cost, tails, heads))
    cost, tails, heads = map(np.concatenate, zip(*found, strict=True))
    return cost, (tails, heads)
