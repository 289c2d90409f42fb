import numpy as np
import pytest

import margem
from margem_planning import Grid, Network, Trip
from margem_planning.candidates import route_candidates
from margem_planning.mixtures import mixed_walks, purity
from margem_planning.surfaces import cost_surface

TRAIN, TEST = mixed_walks(size=16), mixed_walks(size=16, seed=1)
NONLINEAR = [{"kernel": "rbf", "learner": "cutting-plane"}, {"learner": "boosting"}]


@pytest.fixture(scope="module")
def linear():
    return margem.compose("route", learner="cutting-plane").fit(TRAIN)


def test_a_linear_model_fails_on_mixed_terrain(linear):
    assert TEST.source.excess(TEST.X, linear.predict(TEST)) > 0.2


@pytest.mark.parametrize("keywords", NONLINEAR)
def test_nonlinear_costs_succeed_on_new_maps_and_stay_positive(keywords, tmp_path):
    margem.compose("route", **keywords).fit(TRAIN).save(tmp_path / "model")
    model = margem.load(tmp_path / "model")
    assert TEST.source.excess(TEST.X, model.predict(TEST)) < 0.02
    strange = np.random.default_rng(0).normal(size=(9, 9, 3)) * 100
    costs = cost_surface(model, Grid(strange, names=TRAIN.X[0].map.names))
    assert ((costs > 0) & np.isfinite(costs)).all()


@pytest.mark.parametrize("keywords", NONLINEAR)
def test_nonlinear_costs_on_edges(keywords):
    """Of three parallel roads, drivers take the one of middling width."""

    def trips(seed):
        random = np.random.default_rng(seed)
        kinds = random.permuted(np.tile(np.arange(3), (10, 1)), axis=1)
        tails, lengths = np.repeat(np.arange(10), 3), random.uniform(90, 110, 30)
        network = Network(tails, tails + 1, lengths, attributes={"width": 3.0 + kinds.ravel()})
        taken = np.flatnonzero(kinds == 1)
        return [Trip(network, taken[k], taken[k + 4]) for k in range(6)], [
            taken[k : k + 5] for k in range(6)
        ]

    assert margem.compose("route", **keywords).fit(*trips(0)).score(*trips(1)) == 1


def test_the_observed_route_is_among_the_candidates(linear):
    choices = route_candidates(linear, TRAIN, k=4)
    for routes, rows, chosen, observed in zip(
        choices.source, choices.X, choices.y, TRAIN.y, strict=True
    ):
        assert len({route.tobytes() for route in routes}) == len(rows) <= 5
        assert np.array_equal(routes[chosen], observed)


def test_a_kernel_on_whole_routes_learns_what_no_cell_cost_can(linear):
    def judged(trips):
        choices = route_candidates(linear, trips, k=8)
        pairs = zip(trips, choices.source, strict=True)
        return choices.X, [
            np.array([purity(trip.map, route) for route in routes]) for trip, routes in pairs
        ]

    (X, costs), (new, new_costs) = judged(mixed_walks(15, size=12).X), judged(TEST.X)

    def excess(**keywords):
        model = margem.compose("choice", sense="cost", C=100, **keywords)
        chosen = model.fit(X, [own.argmin() for own in costs]).predict(new)
        return np.mean([own[k] / own.min() - 1 for own, k in zip(new_costs, chosen, strict=True)])

    assert excess(kernel="polynomial", degree=2) < 0.02 < 0.05 < excess()
