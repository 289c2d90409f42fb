"""Tracks as GPS receivers and databases give them."""

from pathlib import Path

import numpy as np
import pytest

import margem
from margem_planning import Grid, Trip, shortest_path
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


def test_trips_numbered_by_user_stay_apart(read):
    text = "user_id,trip_id,x,y\n7,1,0,0\n7,1,1,0\n8,1,4,0\n8,1,3,0\n"
    assert read(text) == [[0, 1], [4, 3]]


def test_times_with_offsets_give_the_order(read):
    rows = "1,2024-05-01 09:30:00+01:00,1,0\n1,2024-05-01 10:00:00+02:00,0,0\n"
    assert read("route,datetime,x,y\n" + rows) == [[0, 1]]


def test_a_missing_time_matters_only_among_unsorted_rows(read):
    assert read("route,time,x,y\n1,1,0,0\n1,,1,0\n1,3,2,0\n") == [[0, 1, 2]]
    with pytest.raises(margem.InputError, match="line 3: the rows are not in order"):
        read("route,time,x,y\n1,3,2,0\n1,,1,0\n1,1,0,0\n")


def test_stray_points_are_refused_or_left_out(read):
    text = "route,x,y\n1,2,2\n1,1,1\n1,-70,0\n1,0,0\n"
    with pytest.raises(margem.InputError, match=r"line 4.*off the map.*skip_blocked"):
        read(text)
    assert read(text, skip_blocked=True) == [[1, 0]]
    with pytest.raises(margem.InputError, match="route 2: no point is on a free cell"):
        read(text + "2,9,9\n", skip_blocked=True)
