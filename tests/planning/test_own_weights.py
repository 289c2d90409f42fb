"""The weights of single edges and turns: what they learn, and how they follow their edges."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import margem
from margem import sparse
from margem_planning import Network, Trip
from margem_planning.costs import identity, noise
from margem_planning.oracles import AStar
from margem_planning.surfaces import cost_surface

MODELS = Path(__file__).parents[1] / "data" / "models"


def lattice(side=6):
    """Return the columns of a square of two-way streets. They depend on no random generator."""
    nodes = np.arange(side * side).reshape(side, side)
    one, other = np.append(nodes[:-1], nodes[:, :-1]), np.append(nodes[1:], nodes[:, 1:])
    u, v = np.append(one, other), np.append(other, one)
    waves = np.sin(np.arange(len(u)) ** 1.5)
    return {
        "u": u,
        "v": v,
        "ids": 100 + np.arange(len(u)),
        "length": 100 + 40 * waves,
        "bearing": np.degrees(np.arctan2(v % side - u % side, u // side - v // side)),
        "kind": np.where(np.roll(waves, 7) > 0, "main", "side"),
        "lanes": 1.0 + np.arange(len(u)) % 3,
    }


def network(columns, rows=slice(None), **changes):
    columns = {name: values[rows] for name, values in columns.items()} | changes
    named = {name: columns.pop(name) for name in list(columns) if name in ("kind", "lanes")}
    return Network(**columns, attributes=named)


def drives(city, count, hidden=0.7, seed=0):
    """Drivers who prefer main roads, and some streets for reasons that no attribute shows."""
    costs = np.zeros(city.n_parts)
    habits = np.exp(hidden * np.random.default_rng(5).standard_normal(city.n_sites))
    costs[: city.n_sites] = city.length * np.where(city.attributes["kind"] == "main", 1, 2) * habits
    ends = city.ids[np.random.default_rng(seed).integers(city.n_sites, size=(count, 2))].tolist()
    trips = [Trip(city, *pair) for pair in ends if pair[0] != pair[1]]
    return trips, [city.ids[AStar().best(trip, costs)] for trip in trips]


def fit(X, y, **settings):
    return margem.compose("route", **{"max_passes": 6, "threads": 1} | settings).fit(X, y)


def planned(model, city, trips):
    return [list(route) for route in model.predict([Trip(city, t.start, t.goal) for t in trips])]


CITY = network(lattice())
TRIPS, ROUTES = drives(CITY, 200)


@pytest.fixture(scope="module", params=["perturbed", "subgradient"])
def model(request):
    return fit(TRIPS, ROUTES, learner=request.param)


def test_own_weights_learn_what_attributes_cannot():
    new = drives(CITY, 200, seed=1)
    assert (
        fit(TRIPS, ROUTES).score(*new) > fit(TRIPS, ROUTES, edge_weights=False).score(*new) + 0.05
    )


@pytest.mark.parametrize("seed", range(3))
def test_weights_follow_their_edges_through_sorting_and_saving(model, seed, tmp_path):
    order = np.random.default_rng(seed).permutation(CITY.n_sites)
    model.save(tmp_path / "model")
    loaded, shuffled = margem.load(tmp_path / "model"), network(lattice(), order)
    assert np.allclose(cost_surface(loaded, shuffled), cost_surface(model, CITY)[order])
    assert planned(loaded, shuffled, TRIPS) == planned(model, CITY, TRIPS)


def test_ids_match_as_text_or_numbers_and_whatever_the_nodes_are_called(model):
    columns = lattice()
    texts = {name: np.char.add("n", columns[name].astype(str)) for name in "uv"}
    other = network(columns, ids=columns["ids"].astype(str), **texts)
    assert np.array_equal(cost_surface(model, other), cost_surface(model, CITY))


def test_weights_follow_ids_that_are_text():
    columns = lattice()
    columns["ids"] = np.char.add("way:", columns["ids"].astype(str))
    city, order = network(columns), np.random.default_rng(0).permutation(CITY.n_sites)
    model = fit(*drives(city, 100))
    assert np.allclose(
        cost_surface(model, network(columns, order)), cost_surface(model, city)[order]
    )


def test_a_removed_edge_changes_no_other_cost(model):
    kept = np.arange(CITY.n_sites) != 17
    fewer = network(lattice(), kept)
    assert np.allclose(cost_surface(model, fewer), cost_surface(model, CITY)[kept])


def test_a_new_edge_is_counted_and_costs_what_its_attributes_say():
    model, columns = fit(TRIPS, ROUTES), lattice()
    rows = np.append(np.arange(CITY.n_sites), 3)
    more = network(columns, rows, ids=np.append(columns["ids"], 999))
    with pytest.warns(UserWarning, match="1 of this network's 121 edges are new"):
        costs = cost_surface(model, more)
    with pytest.warns(UserWarning, match="120 of this network's 120 edges are new"):
        plain = cost_surface(model, network(columns, ids=columns["ids"] + 1000))
    assert np.allclose(costs[:-1], cost_surface(model, CITY))
    assert costs[-1] == pytest.approx(plain[3])
    assert costs[-1] != pytest.approx(costs[3])


def test_another_city_with_the_same_ids_gets_none_of_the_weights(model):
    columns = lattice()
    other = network(columns, ids=np.random.default_rng(0).permutation(columns["ids"]))
    with pytest.warns(UserWarning, match="120 of this network's 120 edges are new"):
        same_ids = cost_surface(model, other)
    with pytest.warns(UserWarning, match="are new"):
        assert np.allclose(same_ids, cost_surface(model, network(columns, ids=-columns["ids"])))


def test_without_ids_edges_are_known_by_their_nodes_even_when_parallel():
    columns = lattice()
    rows = np.append(np.arange(CITY.n_sites), [3, 40])
    columns = {name: values[rows] for name, values in columns.items() if name != "ids"}
    columns["length"][-2:] *= 0.9
    city, order = network(columns), np.random.default_rng(0).permutation(len(rows))
    model = fit(*drives(city, 100))
    assert np.allclose(
        cost_surface(model, network(columns, order)), cost_surface(model, city)[order]
    )


def test_keys_tell_texts_apart_that_only_look_like_numbers():
    names = ["7", "07", "-7", "7.0", "", "-", "-0", "0", "seven", "9" * 30, "9" * 31, "七"]
    keys = identity._keys(np.array(names))
    assert len(set(keys.tolist())) == len(names)
    assert keys[[0, 2, 7]].tolist() == [7, -7, 0]


@pytest.mark.parametrize("change", ["ids renamed", "another unit", "columns reordered"])
def test_training_does_not_depend_on_names_or_units(change):
    columns, name = lattice(), lambda edge: edge
    if change == "ids renamed":
        name = "way {}".format
        columns["ids"] = np.array(list(map(name, columns["ids"].tolist())))
    elif change == "another unit":
        columns["length"], columns["lanes"] = columns["length"] * 4, columns["lanes"] / 8
    else:
        columns = dict(reversed(columns.items()))
    city = network(columns)
    trips = [Trip(city, name(trip.start), name(trip.goal)) for trip in TRIPS]
    other = fit(trips, [list(map(name, route.tolist())) for route in ROUTES])
    assert np.allclose(cost_surface(other, city), cost_surface(fit(TRIPS, ROUTES), CITY), rtol=1e-6)


def test_training_on_shuffled_rows_learns_as_well():
    city = network(lattice(), np.random.default_rng(0).permutation(CITY.n_sites))
    new, shuffled = drives(CITY, 300, seed=1), [Trip(city, t.start, t.goal) for t in TRIPS]
    # Noise is drawn by row, so another order is like another seed.
    scores = [[fit(X, ROUTES, seed=k).score(*new) for k in range(3)] for X in (shuffled, TRIPS)]
    assert np.mean(scores[0]) == pytest.approx(np.mean(scores[1]), abs=0.02)


def test_a_column_that_training_used_must_be_there(model):
    with pytest.raises(margem.InputError, match="a column bearing"):
        cost_surface(model, network(lattice(), bearing=None))
    columns = lattice()
    del columns["lanes"]
    with pytest.raises(margem.InputError, match="lacks the attribute 'lanes'"):
        cost_surface(model, network(columns))


def test_a_replaced_attribute_is_seen(model):
    city = network(lattice())
    before = cost_surface(model, city)
    city.attributes["kind"] = np.full(city.n_sites, "main")
    assert (cost_surface(model, city) < before)[lattice()["kind"] == "side"].all()
    assert np.array_equal(cost_surface(pickle.loads(pickle.dumps(model)), CITY), before)


def test_a_format_1_model_keeps_its_costs_and_refuses_a_changed_network(tmp_path):
    """The model was trained by 0.1.0 on `network(lattice(4))`."""
    margem.load(MODELS / "route-own-weights.margem").save(tmp_path / "again")
    stored, city = json.loads((MODELS / "route-own-weights.json").read_text()), network(lattice(4))
    for model in map(margem.load, (MODELS / "route-own-weights.margem", tmp_path / "again")):
        assert model.part_scores(Trip(city, 100, 101)) == pytest.approx(stored["costs"], rel=1e-6)
        assert [row["ratio"] for row in model.describe()["costs"]] == pytest.approx(
            stored["ratios"]
        )
        with pytest.raises(margem.InputError, match="train the model again"):
            cost_surface(model, network(lattice(4), slice(None, None, -1)))


def tolled(columns):
    """Allow every turn, and mark some as dear in a way that depends on neither edge alone."""
    plain = network(columns)
    pairs = np.column_stack([plain.turns.tails, plain.turns.heads])
    toll = (np.random.default_rng(2).random(len(pairs)) < 0.3).astype(float)
    return network(columns, turns=pairs, turn_attributes={"toll": toll})


def test_turn_attributes_are_learned_and_needed():
    city = tolled(lattice())
    costs = np.concatenate([city.length, np.zeros(4), 150 * city.turn_attributes["toll"]])
    trips = [Trip(city, trip.start, trip.goal) for trip in TRIPS]
    routes = [city.ids[AStar().best(trip, costs)] for trip in trips]
    model = fit(trips, routes, edge_weights=False, max_passes=12)
    (toll,) = [row for row in model.describe()["costs"] if row["of"] == "turn toll"]
    assert toll["ratio"] * city.length.mean() == pytest.approx(150, rel=0.25)
    with pytest.raises(margem.InputError, match="lacks the turn attribute 'toll'"):
        cost_surface(model, CITY)


@pytest.mark.parametrize("rows", [slice(None), slice(None, None, -1)])
def test_a_step_follows_the_gradient_of_the_costs(rows):
    city = tolled(lattice())
    model = fit([Trip(city, trip.start, trip.goal) for trip in TRIPS], ROUTES, max_passes=1)
    columns = {name: values[rows] for name, values in lattice().items()}
    problem = model.problem([Trip(tolled(columns), TRIPS[0].start, TRIPS[0].goal)], ROUTES[:1])
    features, example = problem.features, problem.examples[0]
    weights = np.random.default_rng(0).random(problem.size)

    def cost(weights):
        return sparse.dot(features.scores(example.encoded, weights), *example.parts)

    direction, total = features.step_direction(example.encoded, example.parts, weights)
    direction = sparse.to_dense(direction, problem.size)
    slopes = np.array([cost(weights + step) - total for step in 1e-6 * np.eye(problem.size)]) / 1e-6
    own = features.own_weights()
    assert total == pytest.approx(cost(weights))
    assert direction[: own.start] == pytest.approx(slopes[: own.start], abs=1e-5)
    assert direction[own] == pytest.approx(1.0 * (slopes[own] > 1e-6))


def test_lazy_noise_is_lognormal_and_searches_see_the_same_costs():
    model, random = fit(TRIPS, ROUTES), np.random.default_rng(0)
    problem, count = model.problem(TRIPS), CITY.n_sites
    (lazy,) = problem.features.scores_many(problem.encoded, np.arange(1), model.coef_)
    draws = [noise.perturb(TRIPS[0], lazy, 0.5, 0, random) for _ in range(400)]
    logs = np.log([np.asarray(draw)[:count] / np.asarray(lazy)[:count] for draw in draws])
    assert (logs.mean(), logs.std()) == pytest.approx((0, 0.5), abs=0.01)
    assert abs(np.corrcoef(logs.T) - np.eye(count)).max() < 0.25
    for trip, draw in zip(TRIPS, draws[:30], strict=False):
        assert np.array_equal(AStar().best(trip, draw), AStar().best(trip, np.asarray(draw)))
    far = Trip(CITY, 100, 159)
    assert len({route.tobytes() for route in AStar().plan([far] * 50, draws[0])}) > 2


@pytest.mark.parametrize("keywords", [{"kernel": "rbf"}, {"learner": "boosting"}])
def test_nonlinear_costs_learn_own_weights_too(keywords):
    new = drives(CITY, 200, seed=1)
    scores = [fit(TRIPS, ROUTES, edge_weights=own, **keywords).score(*new) for own in (True, False)]
    assert scores[0] > scores[1] + 0.02


@pytest.mark.parametrize("field", ["keys", "turn_counts", "turn_steps", "first", "last"])
def test_a_damaged_record_is_refused(field):
    features = fit(TRIPS, ROUTES, max_passes=1).composition_.features
    known = features.networks[0]
    known[field] = known[field] + 1 if field in ("first", "last") else known[field][1:]
    with pytest.raises(ValueError, match="do not fit together"):
        features.verify()


def test_an_oracle_from_elsewhere_gets_plain_arrays():
    class Own(margem.Oracle):
        structure, minimises, gives = "route", True, {"exact"}

        def best(self, x, scores):
            assert type(scores) is np.ndarray
            return AStar().best(x, scores)

    assert fit(TRIPS, ROUTES, oracle=Own(), max_passes=3).score(TRIPS, ROUTES) > 0.7


@pytest.mark.parametrize("keywords", [{"rivals": "training"}, {"oracle": "bellman-ford"}])
def test_other_searches_train_on_factors(keywords):
    model = fit(TRIPS[:30], ROUTES[:30], max_passes=1, **keywords)
    best, second = model.alternatives(TRIPS[0], 2)
    assert list(best) == list(model.predict(TRIPS[:1])[0]) != list(second)


def test_threads_checkpoints_and_warm_starts_keep_own_weights(tmp_path):
    def crash(report):
        if report.passes == 5:
            raise RuntimeError

    whole, saving = fit(TRIPS, ROUTES), {"checkpoint": tmp_path / "run", "checkpoint_seconds": 0}
    assert np.array_equal(fit(TRIPS, ROUTES, threads=2).coef_, whole.coef_)
    with pytest.raises(RuntimeError):
        fit(TRIPS, ROUTES, callback=crash, **saving)
    resumed = fit(TRIPS, ROUTES, **saving)
    assert np.array_equal(resumed.coef_, whole.coef_)
    assert resumed.held_out_ == whole.held_out_
    before = cost_surface(whole, CITY)
    city = network(lattice(), slice(None, None, -1))
    whole.set_params(warm_start=True, max_passes=1, rate=0.001)
    whole.fit([Trip(city, trip.start, trip.goal) for trip in TRIPS], ROUTES)
    assert cost_surface(whole, CITY) == pytest.approx(before, rel=0.1)
