import numpy as np
import pytest

import margem
from margem import sparse
from margem_planning import Grid, Network, Trip
from margem_planning.costs import cells as cell_features
from margem_planning.costs import sites
from margem_planning.landscape import COSTS, walks
from margem_planning.oracles import AStar
from margem_planning.surfaces import cost_surface

LEGEND = {"cover": {0: "pavement", 1: "grass", 2: "mud", 3: "ice"}}
LINEAR = {"learner": "subgradient"}

pytestmark = pytest.mark.filterwarnings("ignore:.*edges are new to the model")


def hills(seed, size=16, scale=1.0, spacing=10):
    random = np.random.default_rng(seed)
    layers = {
        "cover": random.integers(3, size=(size, size)),
        "wet": scale * random.random((size, size)),
    }
    heights = random.random((size, size)) * spacing / 5
    return Grid(layers, 16, categories=LEGEND, elevation=heights, spacing=spacing)


def streets(seed, side=5, closed=0):
    random, nodes = np.random.default_rng(seed), np.arange(side * side).reshape(side, side)
    one, other = np.append(nodes[:-1], nodes[:, :-1]), np.append(nodes[1:], nodes[:, 1:])
    u, v = np.append(one, other), np.append(other, one)
    lanes = np.where(random.random(len(u)) < 0.2, np.nan, random.integers(1, 4, len(u)))
    attributes = {"kind": random.choice(["main", "side"], len(u)), "lanes": lanes}
    bearing = np.degrees(np.arctan2(v % side - u % side, u // side - v // side))
    length, kept = random.uniform(50, 150, len(u)), np.arange(len(u)) != (closed or -1)
    attributes = {name: values[kept] for name, values in attributes.items()}
    return Network(u[kept], v[kept], length[kept], attributes=attributes, bearing=bearing[kept])


def travel(area, count, costs=None):
    random = np.random.default_rng(1)
    costs = random.uniform(1, 3, area.n_parts) if costs is None else costs
    if isinstance(area, Grid):
        trips = [Trip(area, *random.integers(area.shape[0], size=(2, 2))) for _ in range(count)]
    else:
        trips = [Trip(area, *random.integers(area.n_sites, size=2).tolist()) for _ in range(count)]
    return trips, [AStar().best(trip, costs) for trip in trips]


def fit(X, y=None, **settings):
    return margem.compose("route", **{"max_passes": 2} | settings).fit(X, y)


@pytest.mark.parametrize(
    ("trained", "new", "settings"),
    [
        (hills(0), hills(1, scale=-1e6), {"places": False}),
        (hills(0), hills(1, scale=1e6), {"cell": 3, "places": False}),
        (streets(0), streets(0), LINEAR),
        (streets(0), streets(1, side=4), LINEAR),
        (streets(0), streets(0, closed=7), LINEAR),
        (streets(0, closed=7), streets(0), LINEAR),
    ],
)
def test_scores_are_weights_times_features_and_stay_positive(trained, new, settings, tmp_path):
    model = fit(*travel(trained, 20), **settings)
    training, problem = model.problem(*travel(trained, 20)), model.problem(*travel(new, 3))
    weights = training.feasible(np.random.default_rng(0).standard_normal(problem.size))
    for example in problem.examples:
        costs = problem.features.scores(example.encoded, weights)
        summed = sparse.dot(weights, *problem.features.features(example.encoded, example.parts))
        assert sparse.dot(costs, *example.parts) == pytest.approx(summed)
        assert costs[: example.input.map.n_sites].min() > 0
        assert costs.min() >= 0
    learned = model.coef_
    totals = [
        sparse.dot(training.features.scores(e.encoded, learned), *e.parts)
        for e in training.examples
    ]
    assert np.mean(totals) == pytest.approx(1, rel=1e-6)
    model.save(tmp_path / "model")
    loaded = margem.load(tmp_path / "model")
    assert np.array_equal(cost_surface(loaded, new), cost_surface(model, new))
    assert loaded.describe() == model.describe()


def test_site_rows_give_the_costs_of_cells():
    model = fit(*travel(hills(0), 5))
    problem = model.problem(travel(hills(1), 1)[0])
    rows = problem.features.sites(problem.encoded[0])
    assert rows.min() >= 0
    costs = model.part_scores(problem.inputs[0])[: len(rows)]
    assert np.allclose(rows @ model.coef_[: rows.shape[1]], costs)


def test_bands_of_a_large_map_match_the_whole(monkeypatch):
    model, grid = fit(*travel(hills(0), 5)), hills(1, size=60)
    whole = cost_surface(model, grid)
    monkeypatch.setattr(sites, "_BAND", 500)
    assert np.allclose(cost_surface(model, grid), whole, rtol=1e-6)


@pytest.mark.parametrize("radius", [1, 3, 40])
def test_blur_is_a_mean_over_the_part_of_a_square_on_the_map(radius):
    from scipy.ndimage import uniform_filter

    expected = shares = np.random.default_rng(0).random((9, 14, 2), np.float32)
    size = (2 * radius + 1, 2 * radius + 1, 1)
    for _ in range(2):
        on_map = uniform_filter(np.ones(shares.shape), size, mode="constant")
        expected = uniform_filter(expected, size, mode="constant") / on_map
    assert np.allclose(cell_features._blurred(shares, radius), expected, atol=1e-5)


def test_units_of_layers_and_lengths_do_not_matter():
    trips, routes = travel(hills(0), 8)
    other = hills(0, scale=1024, spacing=10 * 2**10)
    moved = [Trip(other, trip.start, trip.goal) for trip in trips]
    assert np.allclose(fit(trips, routes).coef_, fit(moved, routes).coef_, atol=1e-6)


def test_linear_own_weights_give_way_to_their_mean_on_another_network():
    network = streets(0)
    model = fit(*travel(network, 40), max_passes=5, **LINEAR)
    same = {"attributes": network.attributes, "bearing": network.bearing}
    again = Network(network.u, network.v, network.length, **same)
    elsewhere = Network(network.u + 100, network.v + 100, network.length, **same)
    own, foreign = cost_surface(model, network), cost_surface(model, elsewhere)
    assert np.array_equal(cost_surface(model, again), own)
    assert not np.allclose(foreign, own, rtol=0.01)
    assert np.mean(foreign / network.length) == pytest.approx(np.mean(own / network.length))


def test_a_single_turn_can_cost_more_than_its_edges_and_its_kind():
    """Two edges enter node 2 and two leave it, and each way in has its own way out."""
    network = Network([0, 1, 2, 2, 3], [2, 2, 3, 3, 4], np.ones(5))
    trips, routes = [Trip(network, 0, 4), Trip(network, 1, 4)], [[0, 2, 4], [1, 3, 4]]
    model = fit(trips * 10, routes * 10)
    assert [route.tolist() for route in model.predict(trips)] == routes


def test_a_kind_of_turn_that_no_route_made_is_not_given_a_cost():
    network = streets(0)
    trips, routes = travel(network, 30)
    kept = [k for k, route in enumerate(routes) if not network.parts(route)[1][len(route) + 3]]
    described = fit([trips[k] for k in kept], [routes[k] for k in kept]).describe()
    assert [row["value"] for row in described["costs"] if row["of"] == "turn"] == ["left", "right"]
    assert "no route made a U-turn" in " ".join(described["not_determined"])
    assert described["costs"][0]["meaning"].startswith("kind: ")


def test_mismatched_maps_are_refused():
    model = fit(*travel(hills(0), 5))
    flat = np.zeros((4, 4))
    for area, message in [
        (Grid({"cover": flat, "dry": flat}, elevation=flat), "layers do not match"),
        (Grid({"cover": flat, "wet": flat}), "no elevation"),
        (
            Grid({"cover": flat, "wet": flat}, elevation=flat, categories={"wet": {}}),
            "held numbers",
        ),
        (streets(0), "cannot take a trip on a network"),
    ]:
        with pytest.raises(margem.InputError, match=message):
            model.predict(travel(area, 1)[0])
    with pytest.raises(margem.InputError, match="lacks the attribute 'kind'"):
        fit(*travel(streets(0), 5)).predict([Trip(Network([0], [1], [1], bearing=[0]), 0, 0)])


def test_layers_match_by_name_and_classes_by_label():
    grid = hills(0)
    model, (cover, wet) = fit(*travel(grid, 5)), grid.layers.transpose(2, 0, 1)
    legend = {"cover": {2: "pavement", 1: "grass", 0: "mud"}}
    layers = {"wet": wet, "cover": 2 - cover}
    recoded = Grid(layers, 16, categories=legend, elevation=grid.elevation, spacing=10)
    assert np.allclose(cost_surface(model, recoded), cost_surface(model, grid))


def test_costs_are_described_in_ratios_near_the_true_ones():
    described = margem.compose("route", threads=1).fit(walks(size=40)).describe()
    ratios = {row["value"]: row["ratio"] for row in described["costs"]}
    assert list(ratios)[:3] == ["road", "grass", "forest"]
    assert ratios["grass"] / ratios["road"] == pytest.approx(COSTS["grass"], rel=0.15)
    assert any(" times " in row["meaning"] for row in described["costs"])


def test_undetermined_costs_are_named_and_get_the_mean():
    cover = np.zeros((40, 40))
    cover[2:6, 8:12], cover[35:] = 1, 2
    grid = Grid({"cover": cover, "wet": np.ones((40, 40))}, categories=LEGEND)
    trip = Trip(grid, (4, 0), (4, 20))
    model = fit([trip], [[(4, 0), (7, 7), (7, 12), (4, 20)]], blur=False, max_passes=10)
    notes = " | ".join(model.describe()["not_determined"])
    for note in ("no route came near mud", "ice was unseen", "kept off grass", "wet does not vary"):
        assert note in notes
    icy = Grid({"cover": [[0, 1, 2, 3]], "wet": np.ones((1, 4))}, categories=LEGEND)
    with pytest.warns(UserWarning, match="unseen in training, 'ice'"):
        pavement, grass, mud, ice = cost_surface(model, icy)[0]
    assert grass > pavement
    assert mud == ice == pytest.approx((pavement + grass) / 2)
