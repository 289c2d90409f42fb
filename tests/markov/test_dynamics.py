"""The model with effects: its likelihood, its simulation and its fit, against the dense model."""

import json

import attrs
import numpy as np
import pytest
from scipy.special import logit

import margem
from margem_markov import (
    Attendance,
    Dynamics,
    Graph,
    Groups,
    Hazard,
    History,
    Pairs,
    Period,
    compare,
    fit_history,
    random_graph,
    read_log,
    simulate,
    write_log,
)
from margem_markov.fitting.likelihood import Likelihood
from margem_markov.fitting.trials import Trials
from tests.markov.dense import Dense, covered, planted

KINDS = [
    {},
    {"self_loops": True},
    {"directed": True},
    {"directed": True, "self_loops": True},
    {"first_side": 3},
]


def small(kind, length):
    """Return a model of seven nodes with every effect, in which three of them come and go."""
    model = planted(0, Pairs(range(7), **kind), birth_rate=0.05, period=5)
    stays = [(0, 0, 9), (0, 14, length), (1, 4, length), (6, 0, 11), (6, 12, 20)]
    stays = sorted(stays + [(node, 0, length) for node in range(2, 6)])
    birth = attrs.evolve(model.birth, lull=0.4)
    return attrs.evolve(model, birth=birth, attendance=Attendance(*np.array(stays).T, length))


def parameters_of(hazard, likelihood):
    vector, places = np.zeros(likelihood.size), likelihood.places
    possible = likelihood.groups.possible_edges(likelihood.pairs) > 0
    vector[places["groups"]] = np.log(hazard.groups[possible])
    for name in "rate", "activity", "period", "memory":
        vector[places[name]] = np.log(getattr(hazard, name)).ravel()
    ages = np.minimum(np.arange(len(vector[places["age"]])), len(hazard.age) - 1)
    vector[places["age"]], vector[places["lull"]] = (
        np.log(hazard.age)[ages],
        logit(hazard.lull or 0.5),
    )
    return vector


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("absent", [False, True])
def test_the_likelihood_and_its_gradient_equal_the_sum_over_every_trial(kind, absent):
    model = small(kind, 61)
    model = model if absent else attrs.evolve(model, attendance=None)
    dense = Dense(model)
    history, total = dense.simulate(61, seed=1), 0
    for hazard in model.birth, model.death:
        of_birth = hazard is model.birth
        trials = Trials.of(history, history.spells(), model.period, model.attendance, of_birth)
        likelihood = Likelihood(trials, model.pairs, model.groups, 5)
        counted = (trials.knots[:-1] < 25) | (trials.knots[:-1] >= 37)
        vector = parameters_of(hazard, likelihood)
        value, gradient = likelihood.value(vector, counted, of_birth)
        nudged = [
            likelihood.value(vector + h, counted, of_birth)[0] for h in 1e-6 * np.eye(len(vector))
        ]
        assert (np.array(nudged) - value) / 1e-6 == pytest.approx(gradient, abs=2e-3)
        total += value
    assert total == pytest.approx(np.delete(dense.log_likelihoods(history), range(24, 36)).sum())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("remembers", [False, True])
def test_a_simulation_follows_the_dense_chances(kind, remembers):
    """Given its own past, each pair must change as often as the dense model says, in each state."""
    model = small(kind, 24)
    birth = attrs.evolve(model.birth, lull=None, rate=0.1)
    birth = birth if remembers else attrs.evolve(birth, memory=None, age=None)
    dense, rows = Dense(model := attrs.evolve(model, birth=birth, first_edges=2)), []
    for seed in range(120):
        table = dense.states(History.from_snapshots(model.simulate(23, seed=seed)))
        dense.begin(table[0])
        for step, state in enumerate(table[1:], 1):
            past = dense.state * 4 + (dense.spells > dense.state) * 2 + (dense.age > 3)
            pairs = np.arange(len(state))
            rows.append([state != dense.state, dense.chances(step), past, pairs, 0 * pairs + step])
            dense.advance(state)
    changed, chances, *keys = np.concatenate(rows, axis=1)
    assert (changed == chances)[chances % 1 == 0].all()
    for key in np.array(keys, int):
        errors = np.bincount(key, changed - chances)
        assert (abs(errors) <= 4 * np.sqrt(np.bincount(key, chances * (1 - chances)))).all()


def test_a_lull_lasts_with_its_chance():
    model = Dynamics(pairs=Pairs(range(2)), birth=Hazard(40, lull=0.7), death=Hazard(40))
    assert np.mean([len(graph) for graph in model.simulate(4000)]) == pytest.approx(
        3 / 13, abs=0.015
    )


def test_attendance_repeats_in_whole_periods_past_the_end():
    stays = Attendance(np.array([0, 1]), np.array([0, 2]), np.array([7, 4]), 7)
    always = {"birth": Hazard(40), "death": Hazard(0)}
    model = Dynamics(pairs=Pairs(range(2)), period=Period(3), attendance=stays, **always)
    assert [step for step, graph in enumerate(model.simulate(15)) if len(graph)] == [
        2,
        3,
        8,
        9,
        14,
        15,
    ]


@pytest.mark.parametrize("kind", [{}, {"directed": True}, {"first_side": 15}])
def test_every_effect_is_found_and_lies_within_its_interval(kind):
    truth = planted(1, Pairs(range(36), **kind))
    fitted = fit_history(Dense(truth).simulate(900, seed=2), period=12, confidence=0.9999).dynamics_
    assert (fitted.birth.effects, fitted.death.effects) == (
        truth.birth.effects,
        truth.death.effects,
    )
    assert fitted.attendance is None
    assert {name for name, hits in covered(truth, fitted).items() if not hits.all()} == set()
    low, high = fitted.birth_interval
    assert 1 < high.memory / low.memory < 2


def test_absences_and_lulls_are_found():
    length, pairs = 1500, Pairs(range(12))
    stays = [(node, 0, length) for node in range(3, 12)]
    stays = [(0, 500, length), (1, 0, 900), (2, 0, 300), (2, 800, length), *stays]
    attendance = Attendance(*np.array(stays).T, length)
    hazards = {"birth": Hazard(0.03, lull=0.6), "death": Hazard(1.0)}
    history = Dense(Dynamics(pairs=pairs, attendance=attendance, **hazards)).simulate(length, 0)
    fitted = fit_history(history, confidence=0.999).dynamics_
    assert fitted.effects == ["lull", "attendance"]
    found = np.array(attrs.astuple(fitted.attendance)[:3]).T
    assert found == pytest.approx(np.array(stays), abs=20)
    low, high = fitted.birth_interval
    assert 0.4 < low.lull < 0.6 < high.lull < 0.8
    assert low.rate < 0.03 < high.rate


def test_a_plain_log_keeps_no_effect():
    run = History.from_snapshots(simulate(random_graph(60, 0.05), 0.7, 0.985, 200))
    model = fit_history(attrs.evolve(run, groups={n: n % 3 for n in range(60)}), period=10)
    held_out = model.dynamics_.held_out
    assert model.dynamics_.effects == []
    assert np.exp(-model.dynamics_.death.rate) == pytest.approx(model.p_)
    assert held_out["log_likelihood"] == pytest.approx(held_out["plain_log_likelihood"], abs=0.1)


def test_effects_can_be_named():
    history = Dense(planted(1, Pairs(range(12)))).simulate(60, 0)
    assert fit_history(history, effects="Groups, age").dynamics_.effects == [
        "groups",
        "memory",
        "age",
    ]
    assert fit_history(history, effects="none").dynamics_.effects == []
    for settings, message in [
        ({"effects": "triangles"}, "no effect 'triangles'"),
        ({"effects": ["period"]}, "needs the option --period"),
        ({"period": 60}, "shorter than the log"),
        ({"period": 2.5}, "whole number of windows"),
        ({"period": "1d"}, "not in seconds"),
    ]:
        with pytest.raises(margem.InputError, match=message):
            fit_history(history, **settings)


@pytest.mark.parametrize("seed", range(12))
def test_tiny_and_extreme_histories_fit_and_run(seed):
    random = np.random.default_rng(seed)
    pairs = Pairs(range(5), **KINDS[seed % 5])
    dense = Dense(Dynamics.plain(pairs, random.choice([0, 0.5, 1]), random.choice([0, 0.5, 0.8])))
    history = dense.simulate(random.choice([4, 6, 40]), seed)
    model = fit_history(
        history, period=2, effects=random.choice(["auto", "age,activity,period"]).item()
    )
    assert model.report_.converged
    assert len(compare(history, model.dynamics_).table()) > 10


def test_a_model_with_mismatched_factors_is_refused():
    with pytest.raises(margem.InputError, match="factors of activity"):
        Dynamics(pairs=Pairs(range(5)), birth=Hazard(1, activity=[1, 2]), death=Hazard(1))


def test_a_million_nodes_in_groups_cost_only_their_changes():
    groups = Groups(range(10), np.arange(10**6) % 10)
    birth = Hazard(2e-8, groups=np.eye(10), memory=1e7)
    model = Dynamics(pairs=Pairs(range(10**6)), groups=groups, birth=birth, death=Hazard(1))
    _, graph = model.simulate(1)
    assert len(graph) == pytest.approx(1000, rel=0.15)
    assert (np.subtract(*graph.ends()) % 10 == 0).all()


def test_a_fit_is_saved_and_simulated_under_its_own_names(cli, tmp_path):
    names = [f"person {n}" for n in range(20)]
    truth = planted(3, Pairs(names))
    log, teams, model, out = (tmp_path / name for name in ("l.csv", "g.csv", "m.margem", "o.csv"))
    write_log(log, Dense(truth).simulate(400, 0))
    teams.write_text(
        "".join(f"{name},{g}\n" for name, g in zip(names, truth.groups.of_node, strict=True))
    )
    printed = json.loads(
        cli("markov", "fit", log, "--groups", teams, "--period", 12, "-o", model, "--json").out
    )
    assert {"groups", "activity", "period", "memory"} <= set(printed["effects"])
    assert "met before" in cli("inspect", model).out
    assert cli("markov", "simulate", "--model", model, "--steps", 50, "-o", out).status == 0
    fitted = fit_history(read_log(log, groups=teams), period=12).dynamics_
    wanted = [
        f"{t},{a},{b}" for t, graph in enumerate(fitted.simulate(50)) for a, b in graph.edges()
    ]
    assert out.read_text().splitlines()[1:] == wanted
    assert "its own nodes" in cli("markov", "simulate", "--model", model, "--nodes", 9).err
    start = Graph.from_edges([("person 7", "person 12")])
    assert next(fitted.simulate(0, start=start)).edges() == [("person 12", "person 7")]


def test_a_simulated_hospital_resembles_the_real_one(shared):
    history = read_log(shared / "temporal" / "detailed_list_of_contacts_Hospital.dat.gz", "5min")
    fitted = fit_history(history, period="1d").dynamics_
    runs = [compare(history, fitted, seed=seed).summary() for seed in range(8)]
    for name in "contacts", "distinct_pairs", "share_within_groups", "empty_windows", "reach":
        assert np.mean([run[1][name] for run in runs]) == pytest.approx(runs[0][0][name], rel=0.15)
    assert fitted.held_out["log_likelihood"] > fitted.held_out["plain_log_likelihood"] + 10_000
