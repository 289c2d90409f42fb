"""The expert of Coelho 2015, §5.8, who prefers mixed terrain to pure.

Each cell has three intensities, of rock, vegetation and trail, which add up to three. The mixed
cells lie between the pure ones, so no cost that is linear in the intensities can favour them.
"""

from collections.abc import Sequence

import attrs
import numpy as np

import margem
from margem import Floats, Ints
from margem_planning.landscape import Walker
from margem_planning.maps.grid import Grid
from margem_planning.maps.noise import smooth_noise
from margem_planning.maps.trip import Trip
from margem_planning.oracles import AStar


@attrs.frozen
class MixedTerrainWalker(Walker):
    """`costs` are those of a cell with one, two and three kinds of terrain."""

    costs: Sequence[float] = (3.0, 1.0, 1.0)

    def surface(self, grid: Grid) -> Floats:
        return np.asarray(self.costs, float)[np.count_nonzero(grid.layers, axis=2).ravel() - 1]


def mixed_terrain(size: int = 32, seed: int | Sequence[int] = 0) -> Grid:
    """Make a square map on which about half of the cells are pure."""
    random = np.random.default_rng(seed)
    fields = np.dstack([smooth_noise((size, size), max(2, size / 8), random) for _ in range(3)])
    bounds = np.cumsum(np.exp(2.5 * fields), axis=2)
    layers = np.diff(np.rint(3 * bounds / bounds[:, :, -1:]), axis=2, prepend=0)
    return Grid(layers, names=["rock", "vegetation", "trail"])


def mixed_walks(maps: int = 6, each: int = 4, *, size: int = 32, seed: int = 0) -> margem.Data:
    """Simulate `each` of the expert's routes on each of some new maps."""
    walker, trips, routes = MixedTerrainWalker(), list[Trip](), []
    for number in range(maps):
        grid, random = mixed_terrain(size, [seed, number]), np.random.default_rng([seed, number, 1])
        while len(trips) < each * (number + 1):
            start, goal = random.integers(size, size=(2, 2))
            if np.hypot(*(start - goal)) >= 0.6 * (size - 1):
                trips.append(Trip(grid, start, goal))
                routes.append(AStar().best(trips[-1], walker.surface(grid)))
    return margem.Data(trips, routes, source=walker)


def purity(grid: Grid, route: Ints) -> float:
    """Cost a route for an expert who wants the route as a whole to be mixed.

    It is the sum of the squares of how much rock, vegetation and trail the route crosses.
    """
    cells, lengths = grid.parts(route)
    return float(np.square(lengths @ grid.layers.reshape(-1, 3)[cells]).sum())
