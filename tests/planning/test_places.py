"""Places on a grid get costs of their own, tied to the ground."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import margem
from margem import sparse
from margem_planning import Grid, Trip, cost_surface, shortest_path
from margem_planning.landscape import Walker, landscape, walks
from margem_planning.maps.georeference import Georeference
from margem_planning.surfaces import place_factors
from tests.planning.raster_files import NORTH, WEST

pytest.importorskip("margem_perceptron")

SIZE = 48
TERRAIN = landscape(SIZE, 5).layers[..., 0]
ROWS, COLUMNS = np.indices(TERRAIN.shape)
TRAIL = abs(ROWS - 24 - 12 * np.sin(COLUMNS / 9)) < 1.5
"""No layer shows it."""
TRUE = np.where(TRAIL, 0.6, np.array(Walker().costs)[TERRAIN])


def mapped(terrain=TERRAIN, geo=None):
    return Grid({"terrain": terrain}, categories=["terrain"], geo=geo, spacing=10)


def placed(terrain, size=10, top=0, left=0):
    transform = size, 0, WEST + 10 * left, 0, -size, NORTH - 10 * top
    return mapped(terrain, Georeference("EPSG:32632", transform, terrain.shape))


def examples(grid, count, seed):
    rows = np.random.default_rng(seed).integers(SIZE, size=(count, 2)).tolist()
    trips = [Trip(grid, (a, 0), (b, SIZE - 1)) for a, b in rows]
    return trips, [shortest_path(TRUE, trip.start, trip.goal).nodes for trip in trips]


def trained(grid, **settings):
    return margem.compose("route", max_passes=12, **settings).fit(*examples(grid, 60, 0))


@pytest.fixture(scope="module")
def model():
    return trained(mapped())


def test_a_trail_that_no_layer_shows_is_learned_from_the_tracks(model, tmp_path):
    trips, best = examples(mapped(), 20, 1)

    def cost(routes):
        return sum(sparse.dot(TRUE.ravel(), *trips[0].map.parts(route)) for route in routes)

    model.save(tmp_path / "model")
    assert cost(margem.load(tmp_path / "model").predict(trips)) < 1.05 * cost(best)
    assert cost(trained(mapped(), places=False).predict(trips)) > 1.2 * cost(best)
    assert "times what their layers say" in model.describe()["places"]
    factors = place_factors(model, mapped())
    assert factors[TRAIL].mean() < 0.9 * factors[~TRAIL].mean()


def test_places_stay_with_their_picture_through_edits(model):
    edited = TERRAIN.copy()
    edited[:10, :10] = 4
    assert (place_factors(model, mapped(edited)) == place_factors(model, mapped())).all()
    for other in TERRAIN.T, landscape(SIZE, 6).layers[..., 0], TERRAIN[1:]:
        assert place_factors(model, mapped(other)) is None


def test_places_follow_their_coordinates():
    pyproj = pytest.importorskip("pyproj")
    model = trained(placed(TERRAIN))
    factors = place_factors(model, placed(TERRAIN))
    cropped = place_factors(model, placed(TERRAIN[7:30, 11:], top=7, left=11))
    np.testing.assert_allclose(cropped, factors[7:30, 11:])
    finer = place_factors(model, placed(TERRAIN.repeat(3, 0).repeat(3, 1), size=10 / 3))
    np.testing.assert_allclose(finer[1::3, 1::3], factors)
    assert place_factors(model, placed(TERRAIN, left=500)) is None

    to_degrees = pyproj.Transformer.from_crs(32632, 4326, always_xy=True).transform
    (west, north), (east, south) = to_degrees(WEST, NORTH), to_degrees(WEST + 480, NORTH - 480)
    transform = (east - west) / SIZE, 0, west, 0, (south - north) / SIZE, north
    geo = Georeference("EPSG:4326", transform, TERRAIN.shape, np.pi / 180, True)
    np.testing.assert_allclose(place_factors(model, mapped(geo=geo)), factors, rtol=0.01)


def test_a_step_sees_the_costs_that_the_planner_sees(model):
    (trip,), (route,) = examples(mapped(), 1, 2)
    features, weights = model.composition_.features, model.composition_.learner.weights
    parts = model.composition_.task.parts(trip, route)
    (index, value), total = features.step_direction(features.encode([trip])[0], parts, weights)
    assert total == pytest.approx(sparse.dot(cost_surface(model, trip.map).ravel(), *parts))
    knots_passed = trip.parts(route)[1].sum() / 10 / features.regions[0]["spacing"]
    assert value[index >= features.first_own].sum() == pytest.approx(knots_passed, rel=0.02)


def test_a_track_that_ran_alone_leaves_no_trace():
    trips, routes = examples(mapped(), 30, 0)
    wide = mapped(np.pad(TERRAIN, ((0, 40), (0, 0))))
    routes.append(np.array([(80, 5), (85, 20), (80, 40)]))
    trips = [Trip(wide, route[0], route[-1]) for route in routes]
    features = margem.compose("route", max_passes=1).fit(trips, routes).composition_.features
    (region,) = features.regions
    assert 30 < region["knots"][:, 0].max() * region["spacing"] < 60


def test_a_few_routes_on_each_map_give_no_places():
    data = walks(6, 4, size=16)
    assert place_factors(margem.compose("route", max_passes=2).fit(data), data.X[0].map) is None


def test_places_are_drawn_apart(model):
    data = margem.Data(*examples(mapped(), 2, 1))
    model.composition_.task.draw(figure := Figure(), model, data, data.y)
    titles = [axes.get_title("left") for axes in figure.axes if axes.images]
    assert titles == ["Terrain", "Learned cost", "Of that, by place"]
