import json

import numpy as np
import pytest

import margem
from margem_planning import Grid, Trip
from margem_planning.explain.uncertainty import corridor, cost_intervals
from margem_planning.landscape import COSTS, walks

DATA = walks(4, 4, size=20, noise=0.2)


@pytest.fixture(scope="module")
def model():
    return margem.compose("route", max_passes=8).fit(DATA)


def test_without_noise_the_corridor_is_the_route(model):
    trip = DATA.X[0]
    used = np.argwhere(corridor(model, trip, 3, sigma=0))
    assert set(map(tuple, used)) == set(map(tuple, model.predict([trip])[0]))


def test_two_equal_ways_share_the_draws(model):
    terrain = np.ones((9, 9))
    terrain[2:7, 3:6] = np.nan
    grid = Grid(terrain, names=["terrain"], categories={"terrain": {}})
    shares = corridor(model, Trip(grid, (4, 0), (4, 8)), 400, sigma=0.5)
    assert shares[4, 0] == shares[4, 8] == 1
    assert shares[:2, 4].sum() == pytest.approx(0.5, abs=0.1)
    assert shares[7:, 4].sum() == pytest.approx(0.5, abs=0.1)
    assert not shares[2:7, 3:6].any()


def test_intervals_hold_the_true_ratio_and_narrow_with_more_routes():
    def interval(data):
        fitted = margem.compose("route", learner="subgradient", max_passes=6, blur=False).fit(data)
        rows = {row["value"]: row for row in cost_intervals(fitted, data, resamples=5)}
        base = next(name for name, row in rows.items() if row["ratio"] == row["low"] == 1)
        other = "road" if base != "road" else "grass"
        return rows[other]["low"], COSTS[other] / COSTS[base], rows[other]["high"]

    few, many = (interval(walks(maps, 3, size=20, noise=0.1)) for maps in (3, 24))
    assert 0.9 * many[0] < many[1] < 1.1 * many[2]
    assert many[2] / many[0] < few[2] / few[0]


def test_what_cannot_be_done_is_refused(model):
    with pytest.raises(margem.InputError, match="one map"):
        corridor(model, DATA.X)
    with pytest.raises(margem.InputError, match="only a linear model"):
        cost_intervals(margem.compose("route", kernel="rbf", max_passes=1).fit(DATA), DATA)


def test_the_command(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("map.npy", DATA.X[0].map.layers[..., 0])
    rows = (f"{k},{x},{y}\n" for k, route in enumerate(DATA.y[:4]) for y, x in route)
    (tmp_path / "routes.csv").write_text("route,x,y\n" + "".join(rows))
    cli("train", "route", "map.npy", "routes.csv", "-o", "m", "--set", "max_passes=1")
    cli(
        "trust",
        "m",
        "map.npy",
        "routes.csv",
        "--corridor",
        "uses.npy",
        "--picture",
        "c.png",
        "--draws",
        9,
    )
    assert np.load("uses.npy")[tuple(DATA.y[0][0])] >= 1
    assert (tmp_path / "c.png").stat().st_size > 5000
    costs = json.loads(cli("trust", "m", "map.npy", "routes.csv", "--resamples", 5, "--json").out)[
        "costs"
    ]
    assert all(row["low"] <= float(row["high"]) for row in costs)
