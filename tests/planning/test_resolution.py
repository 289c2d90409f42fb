"""Blocks that are chosen automatically change neither what is learned nor what is planned."""

import numpy as np
import pytest
from scipy import ndimage

import margem
from margem_planning import Grid, Trip
from margem_planning.landscape import Walker, landscape
from margem_planning.oracles import AStar
from margem_planning.tracks import joining
from margem_planning.tracks.detail import loses_detail
from tests.planning.raster_files import smooth

pytest.importorskip("margem_perceptron")


def crossings(grid, count, seed):
    ends = np.random.default_rng(seed).integers(grid.shape[0], size=(count, 2)).tolist()
    last = grid.shape[0] - 1
    return [
        Trip(grid, (a, 0), (b, last)) if k % 2 else Trip(grid, (0, a), (last, b))
        for k, (a, b) in enumerate(ends)
    ]


@pytest.fixture(scope="module")
def model():
    """Error-free tracks with every tenth cell, which hug the edges of dear ground."""
    grid = landscape(600, 3)
    trips, costs = crossings(grid, 24, 0), Walker().surface(grid)
    routes = [AStar().best(trip, costs) for trip in trips]
    tracks = [np.vstack([route[:-1:10], route[-1:]]) for route in routes]
    return margem.compose("route", max_passes=15, places=False).fit(trips, tracks)


def test_costs_learned_on_blocks_are_not_flattened(model):
    ratios = {row["value"]: row["ratio"] for row in model.describe()["costs"]}
    assert model.cell_ > 2
    assert ratios["forest"] / ratios["road"] == pytest.approx(2.8, rel=0.2)
    trips = crossings(landscape(600, 3), 8, 1)
    assert Walker().excess(trips, model.predict(trips)) < 0.01


def test_a_later_map_is_planned_cell_by_cell(model):
    terrain = np.full((40, 40), 2, np.uint8)
    road = joining.line(np.array([(20, 0), (8, 12), (8, 27), (20, 39)]), 8)
    terrain[*road.T] = 0
    grid = Grid({"terrain": terrain}, categories=landscape(8).categories)
    assert model.predict([Trip(grid, road[0], road[-1])])[0].tolist() == road.tolist()


ALONG = [joining.line(np.array([(row, 0), (row + 90, 299)]), 8) for row in (20, 100, 180)]


@pytest.mark.parametrize("as_classes", [False, True])
@pytest.mark.parametrize(("width", "lost"), [(1, True), (3, True), (20, False)])
def test_a_trail_limits_the_blocks_even_if_tracks_run_beside_it(as_classes, width, lost):
    trails = np.zeros((300, 300), np.uint8)
    trails[*np.concatenate(ALONG).T] = 1
    grid = Grid({"a": ndimage.maximum_filter(trails, width)}, categories=["a"] * as_classes)
    assert loses_detail([(grid, np.add(route, (2, 0))) for route in ALONG], 8) == lost


def test_speckle_that_tracks_ignore_does_not_limit_the_blocks():
    speckle = np.random.default_rng(0).integers(3, size=(300, 300))
    grid = Grid({"a": speckle, "b": speckle}, categories=["a"])
    assert not loses_detail([(grid, route) for route in ALONG], 8)


@pytest.mark.parametrize(("grain", "lost"), [(2, True), (30, False)])
def test_rough_ground_limits_the_blocks(grain, lost):
    grid = Grid(np.zeros((300, 300)), elevation=smooth(300, grain=grain))
    assert loses_detail([(grid, route) for route in ALONG], 8) == lost
