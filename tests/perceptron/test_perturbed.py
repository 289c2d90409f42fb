import numpy as np
import pytest

import margem
from margem_perceptron.held_out import HeldOut

landscape = pytest.importorskip("margem_planning.landscape")


def walks(**keywords):
    return landscape.walks(**{"size": 32} | keywords)


@pytest.mark.parametrize(("noise", "sigmas", "most"), [(0, (0, 0.1), 0.5), (0.3, (0.15, 0.6), 2)])
def test_default_settings_fit_the_noise_and_the_costs(noise, sigmas, most):
    model = margem.compose("route", threads=1).fit(walks(noise=noise))
    assert sigmas[0] < model.report_.details["sigma"] < sigmas[1]
    assert not model.report_.converged
    excess = model.evaluate(walks(seed=1))["excess_true_cost_percent"]
    assert excess["model"] < most < 20 < excess["shortest_route"]


def test_a_few_long_detours_do_not_spoil_the_costs():
    data = walks()
    for number in range(0, 24, 6):
        first, last = data.y[number][[0, -1]]
        data.y[number] = np.array([first, (0, first[1]), (0, 31 - last[1]), last])
    model = margem.compose("route", threads=1, max_passes=12).fit(data)
    assert model.evaluate(walks(seed=1))["excess_true_cost_percent"]["model"] < 1.5


def test_weights_depend_on_the_seed_and_not_on_threads():
    data = walks(maps=2, noise=0.2)
    one, two, other = (
        margem.compose("route", max_passes=4, threads=threads, seed=seed).fit(data).coef_
        for threads, seed in [(1, 0), (2, 0), (1, 1)]
    )
    assert np.array_equal(one, two)
    assert not np.array_equal(one, other)


def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path):
    data, settings = walks(maps=2, noise=0.2), {"max_passes": 6, "threads": 1}

    def crash(report):
        if report.passes == 2:
            raise RuntimeError

    saving = {"checkpoint": tmp_path / "run", "checkpoint_seconds": 0} | settings
    with pytest.raises(RuntimeError):
        margem.compose("route", callback=crash, **saving).fit(data)
    resumed = margem.compose("route", **saving).fit(data)
    assert np.array_equal(resumed.coef_, margem.compose("route", **settings).fit(data).coef_)


def test_heavier_examples_decide_between_two_experts():
    from margem_planning import Network, Trip

    kinds = {"kind": ["end", "upper", "lower", "end"]}
    network = Network([0, 1, 1, 2], [1, 2, 2, 3], [1, 1, 1, 1], attributes=kinds)
    trips, routes = [Trip(network, 0, 3)] * 2, [[0, 1, 3], [0, 2, 3]]
    for weights, winner in [([5, 1], 0), ([1, 5], 1), ([0, 1], 1)]:
        model = margem.compose("route", sigma=0.3, max_passes=4).fit(trips, routes, weights)
        assert model.report_.details["sigma"] == 0.3
        assert model.predict(trips)[0].tolist() == routes[winner]


def test_it_learns_a_task_that_is_not_about_routes():
    pytest.importorskip("margem_labels")
    random = np.random.default_rng(0)
    X, true = list(random.standard_normal((300, 4, 3))), np.array([2, -1, 0.5])
    y = [int(np.argmax(rows @ true + random.standard_normal(4))) for rows in X]
    learned = margem.compose("choice", learner="perturbed", max_passes=10).fit(X, y).coef_.ravel()
    assert learned @ true / np.linalg.norm(learned) / np.linalg.norm(true) > 0.98


def noisy_choices(count):
    random = np.random.default_rng(0)
    X = list(random.standard_normal((count, 4, 3)))
    return X, [int(np.argmax(rows @ [2, -1, 0.5] + random.standard_normal(4))) for rows in X]


def test_it_stops_when_more_passes_stop_helping():
    pytest.importorskip("margem_labels")
    report = margem.compose("choice", learner="perturbed").fit(*noisy_choices(200)).report_
    assert (report.passes, report.reason) == (24, "more passes had stopped helping")
    assert report.completed


@pytest.mark.parametrize("tracks", [1, 3, 10, 50])
def test_a_fifth_is_held_out_by_whole_tracks_where_there_are_enough(tracks):
    data = landscape.walks(5, 10, size=12)
    problem = margem.compose("route", max_passes=1).fit(data).problem(data.X, data.y)
    for number, trip in enumerate(problem.inputs):
        trip.track = f"track {number % tracks}"
    split = HeldOut.of(problem)
    assert (len(split.held), sorted([*split.held, *split.rest])) == (10, list(range(50)))
    assert set(split.held % tracks).isdisjoint(split.rest % tracks) == (tracks >= 10)


def test_the_error_of_a_gain_counts_groups_and_not_examples():
    lead, everyone = np.random.default_rng(0).standard_normal(40), np.arange(120)
    split = HeldOut(everyone, everyone[:0], everyone, everyone // 3, np.full(120, 1 / 120), 1)
    found = split.gain(lead.repeat(3), np.zeros(120))
    assert found == pytest.approx((lead.mean(), lead.std() / np.sqrt(40)))
