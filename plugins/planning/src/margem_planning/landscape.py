"""Generated terrain, and a simulated walker whose true costs are known."""

from collections.abc import Sequence

import attrs
import numpy as np

import margem
from margem import Floats, Ints, sparse
from margem_planning.maps.grid import Grid
from margem_planning.maps.noise import smooth_noise
from margem_planning.maps.trip import Trip
from margem_planning.oracles import AStar

COSTS = {"road": 1.0, "grass": 1.6, "forest": 2.8, "rock": 4.5, "water": 8.0}
"""What a unit of length costs the walker on each kind of terrain."""

ROAD, GRASS, FOREST, ROCK, WATER = range(5)


@attrs.frozen
class Walker:
    """Knows the true costs. As the `source` of data, it lets `evaluate` show the excess cost."""

    costs: Sequence[float] = tuple(COSTS.values())

    def surface(self, grid: Grid) -> Floats:
        return np.asarray(self.costs, float)[grid.layers.ravel()]

    def excess(self, trips: Sequence[Trip], routes: Sequence[Ints]) -> float:
        """Return the mean share by which routes truly cost more than the cheapest."""
        shares = []
        for trip, route in zip(trips, routes, strict=True):
            assert isinstance(trip.map, Grid)
            costs = self.surface(trip.map)
            best = AStar().best(trip, costs)
            cost, least = (sparse.dot(costs, *trip.map.parts(way)) for way in (route, best))
            shares.append(max(cost / least - 1, 0))
        return float(np.mean(shares))


def landscape(size: int = 64, seed: int | Sequence[int] = 0, moves: int = 8) -> Grid:
    """Make a square map with one layer, "terrain", of the classes in `COSTS`."""
    random = np.random.default_rng(seed)

    def field(grain: float) -> Floats:
        octaves = (smooth_noise((size, size), grain / k, random) / k for k in (1, 2, 4))
        return sum(octaves, np.zeros((size, size)))

    height, growth = field(size / 5), field(size / 7)
    terrain = np.where(growth > np.quantile(growth, 0.58), FOREST, GRASS).astype(np.uint8)
    terrain[height > np.quantile(height, 0.86)] = ROCK
    terrain[height < np.quantile(height, 0.12)] = WATER
    along = np.arange(size)
    for view in (terrain, terrain.T):
        bends = smooth_noise((size, 1), size / 2.5, random)[:, 0]
        middle = size * np.clip(random.uniform(0.25, 0.75) + 0.12 * bends, 0.05, 0.95)
        view[abs(along - middle[:, None]) <= max(1, size / 80)] = ROAD
    names = dict(enumerate(COSTS))
    return Grid(terrain, moves, names=["terrain"], categories={"terrain": names})


def walks(
    maps: int = 6, each: int = 4, *, size: int = 64, noise: float = 0.0, seed: int = 0
) -> margem.Data:
    """Simulate `each` routes on each of some new landscapes.

    For every route, the walker misjudges the costs by a factor exp(noise·z), where z is standard
    normal and varies smoothly over a few cells.
    """
    trips: list[Trip] = []
    walker, routes = Walker(), []
    for number in range(maps):
        grid, random = landscape(size, [seed, number]), np.random.default_rng([seed, number, 1])
        true = walker.surface(grid)
        while len(trips) < each * (number + 1):
            start, goal = random.integers(size, size=(2, 2))
            if np.hypot(*(start - goal)) >= 0.6 * (size - 1):
                trips.append(Trip(grid, start, goal))
                error = smooth_noise(grid.shape, max(2, size / 16), random).ravel()
                routes.append(AStar().best(trips[-1], true * np.exp(noise * error)))
    return margem.Data(trips, routes, source=walker)


def demo() -> margem.Demo:
    title = "24 routes on generated terrain; then new trips on a map not seen in training"
    return margem.Demo(title, walks(size=96, noise=0.05), walks(1, 5, size=96, seed=1))
