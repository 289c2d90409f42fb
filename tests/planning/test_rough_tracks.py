"""Tracks as GPS receivers and databases give them."""

from pathlib import Path

import numpy as np
import pytest

import margem
from margem_planning import Grid, Trip, shortest_path
from margem_planning.landscape import landscape
from margem_planning.task import RouteTask
from margem_planning.tracks import joining as tracks

SIDE = 64


def trails(random):
    """Return a map of one-cell trails, and its costs: three times as much off them."""
    ground = np.zeros((SIDE, SIDE), np.uint8)
    for ends in random.integers(SIDE, size=(10, 2, 2)):
        ground[*tracks.line(ends, 8).T] = 1
    return Grid(ground, names=["ground"], categories={"ground": {}}), 3.0 - 2 * ground


def logged(route, gap, jitter, random):
    along = np.append(0, np.hypot(*np.diff(route, axis=0).T).cumsum())
    fixes = np.append(np.arange(0, along[-1], gap), along[-1])
    points = np.column_stack([np.interp(fixes, along, axis) for axis in route.T])
    return np.clip(points + random.normal(0, jitter, points.shape), 0, SIDE - 1)


@pytest.mark.parametrize(("gap", "jitter"), [(0.5, 0.4), (2, 0.8)])
def test_thin_trails_are_learned_through_jitter(gap, jitter):
    random = np.random.default_rng(0)
    grid, costs = trails(random)
    ends = [((a, 2), (b, SIDE - 3)) for a, b in random.integers(SIDE, size=(16, 2))]
    y = [logged(shortest_path(costs, *pair).nodes, gap, jitter, random) for pair in ends]
    X = [Trip(grid, *pair) for pair in ends]
    model = margem.compose("route", max_passes=15).fit(X, y)
    learned = model.part_scores(X[0]).reshape(costs.shape)
    assert learned[costs == 3].mean() / learned[costs == 1].mean() == pytest.approx(3, rel=0.2)
    assert model.accuracy_ == pytest.approx(0.5 + 2 * np.hypot(jitter, 12**-0.5), rel=0.15)


def test_routes_given_cell_by_cell_are_taken_literally():
    grid, costs = trails(np.random.default_rng(0))
    route = shortest_path(costs, (0, 0), (SIDE - 1, SIDE - 1)).nodes
    trip = Trip(grid, route[0], route[-1])
    assert margem.compose("route", max_passes=1).fit([trip], [route]).accuracy_ == 0


@pytest.mark.parametrize("moves", [4, 8, 16])
def test_a_band_holds_its_route_and_nothing_far(moves):
    grid = Grid(np.zeros((20, 20)), moves)
    route = tracks.line(np.array([[0, 0], [15, 9], [19, 19]]), moves)
    costs = np.full(400, np.inf)
    costs[tracks.band(grid, route, 1.0)] = 1
    costs = costs.reshape(20, 20)
    assert (
        shortest_path(costs, (0, 0), (19, 19), moves=moves).cost
        <= grid.parts(route)[1].sum() + 1e-9
    )
    assert np.abs(np.argwhere(costs == 1)[:, None] - route).sum(axis=2).min(axis=1).max() <= 2


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("map.npy", np.where(np.eye(5)[::-1] * np.eye(5), np.nan, 0.5))  # The middle is blocked.

    def routes(text, **settings):
        Path("t.csv").write_text(text)
        data = RouteTask(**settings).read([Path("map.npy"), Path("t.csv")], None, True)
        return [route[:, 1].tolist() for route in data.y]

    return routes


def test_points_off_the_map_or_on_barriers_are_dropped_unless_refused(read):
    text = "route,x,y\n1,2,2\n1,1,1\n1,0,0\n1,-1,0\n"
    assert read(text) == read(text + "2,9,9\n") == [[1, 0]]
    with pytest.raises(margem.InputError, match=r"line 5.*off the map.*skip_blocked"):
        read(text, skip_blocked=False)


def cut(grid, *tracks):
    trips = [Trip(grid, track[0], track[-1]) for track in tracks]
    return margem.compose("route").prepare(trips, tracks)


def river(kind):
    """Return a map whose river has one bridge, far from a walk's two ends, and that walk."""
    water = np.zeros((100, 60))
    water[6:, 28:32] = 1
    walk = shortest_path(1 + 99 * water, (90, 24), (88, 35)).nodes
    if kind == "ravine":
        return Grid(0 * water, elevation=-30 * water), walk
    categories = ["layer 0"] if kind == "class" else None
    return Grid(water * (kind != "none"), categories=categories), walk


@pytest.mark.parametrize("jitter", [0, 0.7])
@pytest.mark.parametrize(
    ("kind", "trips"), [("class", 1), ("number", 1), ("ravine", 1), ("none", 2)]
)
def test_a_long_way_round_is_one_trip_only_if_some_costs_explain_it(kind, trips, jitter):
    grid, walk = river(kind)
    track = np.round(walk + np.random.default_rng(0).normal(0, jitter, walk.shape)).astype(int)
    assert len(cut(grid, track).X) == trips


def test_a_round_trip_is_split_where_it_turns_though_that_is_not_its_farthest_point():
    grid, walk = river("class")
    there, back = cut(grid, np.concatenate([walk, walk[-2::-1]])).X
    assert np.abs(np.subtract(there.goal, walk[-1])).max() <= 2
    assert (there.start, there.goal, back.goal) == ((90, 24), back.start, (90, 24))


def test_a_stray_fix_is_dropped_and_a_lone_waypoint_is_not():
    grid, line = Grid(np.zeros((60, 60))), tracks.line(np.array([[5, 0], [5, 59]]), 8)
    stray = np.insert(line, 30, (50, 30), axis=0)
    data = cut(grid, stray, np.array([(5, 0), (40, 30), (5, 59)]))
    assert list(map(len, data.y)) == [60, 3]
    assert data.notes["tracks"]["dropped"] == {"stray": 1}


def test_a_fix_across_a_wall_does_not_break_the_track():
    ground = np.zeros((9, 40))
    ground[4] = np.nan
    track = tracks.line(np.array([[3, 0], [3, 39]]), 8)
    track[20] = (5, 20)
    assert len(cut(Grid(ground), track).y[0]) == 39


@pytest.mark.parametrize("learner", ["perturbed", "cutting-plane", "subgradient"])
def test_every_learner_sees_through_jitter(learner):
    if learner == "cutting-plane":
        pytest.importorskip("cvxopt")
    grid, random = landscape(size=SIDE, seed=3), np.random.default_rng(0)
    costs = np.array([1, 1.5, 3, 5, 9])[grid.layers[..., 0]]
    ends = [((a, 2), (b, SIDE - 3)) for a, b in random.integers(SIDE, size=(40, 2))]
    best = [shortest_path(costs, *pair) for pair in ends]
    X = [Trip(grid, *pair) for pair in ends]
    y = [logged(path.nodes, 1, 1.5, random) for path in best[:24]]
    planned = margem.compose("route", learner=learner).fit(X[:24], y).predict(X[24:])
    total = sum(costs.ravel()[index] @ amount for index, amount in map(grid.parts, planned))
    assert total <= 1.04 * sum(path.cost for path in best[24:])


@pytest.mark.parametrize("jitter", [0, 0.7])
def test_a_winding_trail_is_one_trip(jitter):
    ground = np.zeros((100, 60), int)
    walk = tracks.line(np.array([(90, 20), (5, 20), (5, 40), (90, 40)]), 8)
    ground[*walk.T] = 1
    track = np.round(walk + np.random.default_rng(0).normal(0, jitter, walk.shape)).astype(int)
    assert len(cut(Grid(ground, categories=["layer 0"]), track).X) == 1


def test_a_round_trip_on_rough_ground_that_ends_beside_its_start():
    ground = np.random.default_rng(0).normal(size=(20, 70, 3))
    there = tracks.line(np.array([(9, 2), (12, 65)]), 8)
    assert len(cut(Grid(ground), np.concatenate([there, there[:0:-1]])).X) == 2


def test_trips_on_a_grid_are_not_cut_again(read, cli):
    np.save("field.npy", np.zeros((200, 200), int))
    walk = 100 + np.random.default_rng(0).normal(0, 3, (400, 2)).cumsum(axis=0)
    np.savetxt("walk.csv", walk, delimiter=",", header="x,y", comments="")
    assert cli("trips", "field.npy", "walk.csv", "-o", "cut.csv").status == 0
    first, again = (
        margem.compose("route").read("field.npy", name) for name in ("walk.csv", "cut.csv")
    )
    assert len(first.y) > 3
    assert [route.tolist() for route in again.y] == [route.tolist() for route in first.y]
