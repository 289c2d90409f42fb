import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import margem
from margem_planning import Grid, Network, Trip
from margem_planning.landscape import Walker, landscape, walks
from margem_planning.oracles import AStar
from margem_planning.surfaces import cost_surface
from margem_planning.task import RouteTask
from margem_planning.tracks import joining as tracks

points = st.lists(st.tuples(st.integers(0, 19), st.integers(0, 19)), min_size=1, max_size=6)


def walled(moves=8):
    layers = np.zeros((20, 20))
    layers[:17, 10] = np.nan
    return Grid(layers, moves)


def fit(X, y, **settings):
    return margem.compose("route", **{"max_passes": 2} | settings).fit(X, y)


@given(points, st.sampled_from([4, 8, 16]))
def test_lines_are_legal_shortest_and_straight(track, moves):
    grid, ends = Grid(np.zeros((20, 20)), moves), np.array([track[0], track[-1]])
    assert tracks.legal(grid, tracks.line(np.array(track), moves))
    line, best = tracks.line(ends, moves), AStar().best(Trip(grid, *ends), np.ones(400))
    assert grid.parts(line)[1].sum() == pytest.approx(grid.parts(best)[1].sum())
    assert -grid.similarity(line, ends) < 0.5


@given(points, st.sampled_from([4, 8, 16]))
def test_joined_tracks_go_round_barriers_and_have_no_loops(track, moves):
    grid = walled(moves)
    free = np.array([(0, 0), *(point for point in track if not grid.blocked[point]), (0, 19)])
    route = tracks.join(grid, free)
    assert tracks.legal(grid, route)
    assert route[[0, -1]].tolist() == [[0, 0], [0, 19]]
    assert len(np.unique(route, axis=0)) == len(route)


def test_exact_routes_are_kept_as_they_are():
    data = walks(1, 3, size=24)
    _, outputs = RouteTask().fit(data.X, data.y)
    assert all(map(np.array_equal, outputs, data.y, strict=True))


@pytest.mark.parametrize(
    ("track", "message"),
    [
        ([(0, 0), (-1, 3), (0, 19)], r"point 2 \(-1, 3\) is off the map"),
        ([(0, 0), (3, 20), (0, 19)], "off the map"),
        ([(0, 0), (np.nan, 3), (0, 19)], "point 2"),
        ([(0, 0), (3, 10), (0, 19)], "point 2 .* barrier.*skip_blocked"),
        ([(0, 0), (19, 0)], r"its trip is from \(0, 0\) to \(0, 19\)"),
        ([1, 2, 3], "n x 2"),
        ([], "n x 2"),
        ("north", "numbers"),
    ],
)
def test_bad_tracks_are_refused_by_number(track, message):
    trip = Trip(walled(), (0, 0), (0, 19))
    with pytest.raises(margem.InputError, match=f"route 2 of 2: .*{message}"):
        fit([trip, trip], [[(0, 0), (0, 19)], track], skip_blocked=False)


def test_points_on_barriers_are_dropped():
    trip = Trip(walled(), (0, 0), (0, 19))
    model = fit([trip], [[(0, 0), (3, 10), (0, 19)]])
    assert tracks.legal(trip.map, model.predict([trip])[0])


def test_other_faults_have_clear_errors():
    split = Grid([[1, np.nan, 1]])
    with pytest.raises(margem.InputError, match="no usable trip"):
        fit([Trip(split, (0, 0), (0, 2))], [[(0, 0), (0, 2)]])
    trip = Trip(walled(), (0, 0), (0, 0))
    with pytest.raises(margem.InputError, match="2 in too short a trip"):
        fit([trip], [[(0, 0), (0, 0)]])
    with pytest.raises(margem.InputError, match="1 trips but 2 routes"):
        fit([trip], [[(0, 0)], [(0, 0)]])
    with pytest.raises(margem.InputError, match=r"Trip\(map"):
        fit([((0, 0), (1, 1))], [[(0, 0)]])
    with pytest.raises(margem.InputError, match="at least one"):
        fit([], [])


def test_network_routes_use_ids_and_must_be_whole():
    network = Network([*"abcbd"], [*"bcdde"], [1, 1, 1, 1.5, 1], ids=["ab", "bc", "cd", "bd", "de"])
    trip, taken = Trip(network, "ab", "de"), ["ab", "bc", "cd", "de"]
    model = fit([trip] * 20, [taken] * 20, max_passes=10)
    assert model.predict([trip])[0].tolist() == taken
    assert model.evaluate([trip], [taken])["edge_f1"] == {"model": 1, "shortest_route": 4 / 7}
    with pytest.raises(margem.InputError, match="route 1 of 1: the route is broken"):
        fit([trip], [["ab", "cd", "de"]])
    with pytest.raises(margem.InputError, match="its trip is from 'ab' to 'de'"):
        fit([trip], [["ab", "bd"]])


def test_distance_is_in_map_units_and_ignores_sampling():
    grid = Grid(np.zeros((9, 9)), spacing=(10, 3))
    top, low = np.array([(0, 0), (0, 8)]), np.array([(2, 0), (2, 1), (2, 1), (2, 8)])
    assert -grid.similarity(top, low) == pytest.approx(20)
    # Half of the longer line lies on the shorter, and the rest is 6 away on average.
    assert -grid.similarity(top, np.array([(0, 0), (0, 4)])) == pytest.approx(3)


def test_noise_is_standard_normal_and_smooth():
    trip, random = Trip(Grid(np.zeros((16, 16))), (0, 0), (1, 1)), np.random.default_rng(0)
    draws = np.log([RouteTask().perturb(trip, np.ones(256), 1.0, random) for _ in range(1000)])
    assert abs(draws.std(axis=0) - 1).max() < 0.12
    assert abs(draws.mean()) < 0.05
    assert np.corrcoef(draws[:, 0], draws[:, 1])[0, 1] > 0.8
    assert abs(np.corrcoef(draws[:, 0], draws[:, 12])[0, 1]) < 0.1


def test_admits_only_legal_routes_between_the_same_ends():
    task, across = RouteTask(), tracks.line(np.array([(0, 0), (0, 19)]), 8)
    open_ground = Grid(np.zeros((20, 20)))
    assert task.admits(Trip(open_ground, (0, 0), (0, 19)), across)
    assert not task.admits(Trip(open_ground, (0, 0), (0, 18)), across)
    assert not task.admits(Trip(walled(), (0, 0), (0, 19)), across)


@pytest.mark.parametrize("barriers", [False, True])
def test_coarse_models_answer_in_legal_cells_of_the_map(barriers):
    data = walks(1, 6, size=61)
    layers = data.X[0].map.layers.astype(np.float32)
    if barriers:
        layers[:55, 30] = np.nan
    grid = Grid(layers, names=["terrain"], categories={"terrain": {}})
    trips = [Trip(grid, (k, k), (60 - k, 60)) for k in range(6)]
    routes = [AStar().best(trip, Walker().surface(data.X[0].map)) for trip in trips]
    model = fit(trips, routes, cell=4)
    for trip, route in zip(trips, model.predict(trips), strict=True):
        assert model.composition_.task.admits(trip, route)
    surface = cost_surface(model, grid)
    assert np.array_equal(np.isinf(surface), grid.blocked)
    assert surface.min() > 0


def large_walks(grid, count):
    random, costs = np.random.default_rng(0), Walker().surface(grid)
    trips = [Trip(grid, *random.integers(grid.shape[0], size=(2, 2))) for _ in range(count)]
    return trips, [AStar().best(trip, costs) for trip in trips]


def test_large_maps_get_windows_for_exact_routes_and_blocks_for_sparse_tracks():
    grid = landscape(900)
    trips, routes = large_walks(grid, 4)
    task = RouteTask()
    inputs, outputs = task.fit(trips, routes)
    assert task.cell_ == 1
    assert max(trip.map.n_sites for trip in inputs) < grid.n_sites / 3
    for route, stretch in zip(routes, task.answers(inputs, outputs), strict=True):
        first = route.tolist().index(stretch[0].tolist())
        assert np.array_equal(route[first : first + len(stretch)], stretch)
    task.fit(trips, [np.vstack([route[::10], route[-1]]) for route in routes])
    assert task.cell_ > 1


def test_thin_trails_that_tracks_follow_are_not_coarsened_away():
    trails = np.zeros((900, 900), np.uint8)
    trails[100::100] = 1
    grid = Grid(trails, names=["trail"], categories={"trail": {}})
    ends = np.array([(400, 0), (400, 899)])
    repeated = np.repeat(tracks.line(ends, 8), 2, axis=0)
    task = RouteTask()
    task.fit([Trip(grid, *ends)], [repeated])
    assert task.cell_ == 1
    task.fit([Trip(Grid(np.zeros((900, 900))), *ends)], [repeated])
    assert task.cell_ > 1


def test_demo_beats_the_shortest_route(cli, tmp_path):
    result = json.loads(cli("demo", "-o", tmp_path, "--json").out)
    excess = result["excess_true_cost_percent"]
    assert excess["model"] < 1 < 10 < excess["shortest_route"]
    assert (tmp_path / "route.png").stat().st_size > 10_000
