"""What training says of itself by held-out trips, and what it keeps."""

import json

import numpy as np
import pytest

import margem
from margem_planning import Grid, Trip
from margem_planning.landscape import walks
from margem_planning.oracles import AStar
from margem_planning.surfaces import cost_surface
from tests.planning.test_own_weights import CITY, ROUTES, TRIPS, drives, fit, lattice, network


def verdict(model):
    return model.composition_.task.verdict(model)


def wanderers(city, costs, count=300):
    """Drivers who follow the given edge costs, each with errors of their own."""
    random, trips, routes = np.random.default_rng(0), drives(city, count)[0], []
    for trip in trips:
        noisy = costs * np.exp(0.3 * random.standard_normal(len(costs)))
        routes.append(city.ids[AStar().best(trip, np.append(noisy, np.zeros(4)))])
    return trips, routes


def test_held_out_figures_are_those_of_new_trips_and_the_file_holds_no_tracks(tmp_path):
    model = fit(*drives(CITY, 600))
    new, found = model.evaluate(*drives(CITY, 600, seed=1))["edge_f1"], verdict(model)
    assert "On held-out trips, the model beats the shortest route" in found["verdict"]
    for name in "model", "shortest_route":
        assert found["edge_f1"][name] == pytest.approx(new[name], abs=0.05)
    assert found["edge_f1"]["model"] > found["edge_f1"]["turn_counts"]
    model.save(tmp_path / "model")
    loaded = margem.load(tmp_path / "model")
    assert verdict(loaded) == found
    assert len(json.dumps(loaded.held_out_)) < 300


def test_without_evidence_costs_stay_uniform():
    model = fit(*wanderers(CITY, CITY.length))
    assert verdict(model)["verdict"].startswith("Nothing was learned")
    assert model.report_.completed
    per_length = cost_surface(model, CITY) / CITY.length
    assert per_length == pytest.approx(per_length[0])


def test_what_a_hundred_taxi_routes_teach_is_kept(shared):
    folder = shared / "routes" / "ready" / "shanghai"
    data = margem.compose("route").read(folder / "edges.csv", folder / "train_1000.csv")
    for first in range(500, 1000, 100):
        model = fit(data.X[first : first + 100], data.y[first : first + 100], max_passes=24)
        found = model.evaluate(data.X[:500], data.y[:500])["edge_f1"]
        assert found["model"] > found["shortest_route"] + 0.02


def test_it_does_not_lose_to_the_fastest_route():
    time = CITY.length * np.random.default_rng(3).uniform(1, 4, CITY.n_sites)
    city = network(lattice(), travel_time=time)
    trips = drives(city, 300)[0]
    routes = [city.ids[AStar().best(trip, np.append(time, np.zeros(4)))] for trip in trips]
    model = fit(trips, routes)
    assert verdict(model)["edge_f1"]["fastest_route"] == pytest.approx(1)
    assert model.score(trips, routes) > 0.98


def test_turn_counts_take_over_where_learning_cannot_beat_them():
    trips, routes = drives(CITY, 600, hidden=3)
    model = fit(trips, routes, rate=1e-9)
    assert "no better than the turn counts" in verdict(model)["verdict"]
    counts = np.zeros(CITY.n_parts)
    for route in model.prepare(trips, routes).y:
        np.add.at(counts, *CITY.parts(CITY.rows(route)))
    counts, before = counts[CITY.n_sites + 4 :] + 0.1, CITY.turns.tails
    wanted = -np.log(counts / np.bincount(before, counts)[before])
    assert model.part_scores(trips[0])[CITY.n_sites + 4 :] == pytest.approx(wanted, abs=0.01)


def test_a_few_routes_still_teach_and_the_verdict_claims_nothing():
    model = margem.compose("route", max_passes=9).fit(walks(2, 5, size=24))
    assert "too few" in verdict(model)["verdict"]
    assert "hausdorff_distance" in verdict(model)
    assert model.evaluate(walks(size=24, seed=1))["excess_true_cost_percent"]["model"] < 10


def test_other_learners_say_that_nothing_was_held_out():
    found = verdict(fit(TRIPS, ROUTES, learner="subgradient", max_passes=1))
    assert list(found) == ["verdict"]
    assert "No trips were held out" in found["verdict"]
    assert "margem evaluate" in found["verdict"]


def test_train_and_inspect_end_with_the_verdict(cli, tmp_path):
    columns, edges, routes = lattice(), tmp_path / "edges.csv", tmp_path / "routes.csv"
    rows = zip(*(columns[name] for name in ("ids", "u", "v", "length", "kind")), strict=True)
    edges.write_text("edge,u,v,length,kind\n" + "".join(",".join(map(str, r)) + "\n" for r in rows))
    steps = (f"{number},{edge}\n" for number, route in enumerate(ROUTES) for edge in route)
    routes.write_text("route,edge\n" + "".join(steps))
    model = tmp_path / "model"
    trained = cli("train", "route", edges, routes, "-o", model, "--set", "max_passes=3", "--json")
    trained, inspected = (
        json.loads(trained.out),
        json.loads(cli("inspect", model, "--json").out),
    )
    assert trained["edge_f1"]["model"] > trained["edge_f1"]["shortest_route"]
    assert [inspected[key] for key in ("edge_f1", "verdict")] == [
        trained["edge_f1"],
        trained["verdict"],
    ]


def test_the_deer_show_no_route_choice(shared):
    folder, model = shared / "routes" / "deer", margem.compose("route", max_passes=6)
    model.fit(model.read(folder / "forest.tif", folder / "deer.csv"))
    assert verdict(model)["verdict"].startswith("Nothing was learned")
    assert [row["ratio"] for row in model.describe()["costs"]] == pytest.approx([1, 1])


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_class_stays_near_the_mean_and_is_listed(seed):
    cover = np.zeros((40, 40), int)
    cover[15:25, 5:35], cover[1, 20] = 1, 2
    grid = Grid({"cover": cover}, categories={"cover": {0: "pavement", 1: "grass", 2: "drain"}})
    costs, random = np.where(cover == 1, 2.0, 1.0).ravel(), np.random.default_rng(0)
    trips = [Trip(grid, (3, a), (37, b)) for a, b in random.integers(40, size=(30, 2)).tolist()]
    routes = [AStar().best(trip, costs) for trip in trips]
    described = fit(trips, routes, seed=seed, max_passes=12, blur=False).describe()
    ratios = {row["value"]: row["ratio"] for row in described["costs"]}
    assert 1 < ratios["drain"] < ratios["grass"]
    assert any("drain" in note for note in described["not_determined"])
