"""The structured learners, against explicit programs over every output."""

import csv
import itertools

import numpy as np
import pytest
from scipy.optimize import minimize

import margem
from margem import sparse
from margem_svm import qp
from margem_svm.programs import dual_form, master, primal_form
from tests.core import toy

REGISTRY = toy.registry()
EXACT = {
    "n-slack": {"learner": "cutting-plane", "slacks": "n"},
    "1-slack": {"learner": "cutting-plane", "slacks": 1},
    "smo": {"learner": "structured-smo"},
}
SOFT = EXACT | {"subgradient": {"learner": "subgradient"}}
ALL = SOFT | {"max-margin": {"learner": "max-margin"}}
LIMITS = {
    "free": {},
    "nonnegative": {"lower": 0.0},
    "pinned": {"lower": [-np.inf, 0.7, -np.inf, -np.inf], "upper": [np.inf, 0.7, np.inf, np.inf]},
    "inequality": {"at_least": (np.array([[-1.0, 1, 0, 0], [0, 0, 1, 0]]), np.array([-0.5, 0.2]))},
    "scale": {"lower": [0.05, 0, 0, 0], "exactly": (np.array([[1.0, 2, 1, 1]]), np.array([2.0]))},
}


def each(table):
    return pytest.mark.parametrize("choice", table.values(), ids=table)


def skip_without_cvxopt(learner, slacks=None, **_):
    if learner == "max-margin" or slacks == 1:
        pytest.importorskip("cvxopt")


def pick(limits=None, **keywords):
    skip_without_cvxopt(**keywords)

    class Limited(toy.Columns):
        def constraints(self, problem):
            return margem.Constraints.of(self.size, **limits) if limits else None

    return margem.compose("toy", registry=REGISTRY, features=Limited, **keywords)


def examples(count=12, noise=1.0, truth=(2.0, -1.0, 0.5, 0.0), seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, 4, len(truth)))
    return list(X), (X @ truth + noise * random.normal(size=(count, 4))).argmax(1).tolist()


def differences(X, y):
    """Return each example's rows f(true) - f(wrong), with their Hamming losses."""
    return [
        (x[true] - np.delete(x, true, axis=0), np.ones(len(x) - 1))
        for x, true in zip(X, y, strict=True)
    ]


def explicit(blocks, limits, budgets=None):
    """Solve the program over every output by SLSQP; return the weights and the objective."""
    rows, floors = (np.concatenate(side) for side in zip(*blocks, strict=True))
    size, budgets = rows.shape[1], np.empty(0) if budgets is None else budgets
    rules = margem.Constraints.of(size, **limits)
    owned = np.eye(len(blocks))[:, : len(budgets)].repeat([len(f) for _, f in blocks], axis=0)
    table = np.block([[rows, owned], [rules.rows, np.zeros((len(rules.floors), len(budgets)))]])
    sides = np.append(floors, rules.floors)
    equal = np.append(np.zeros(len(floors), bool), rules.equal)
    free = np.append(~rules.pinned, np.zeros(len(budgets)))
    linear = np.append(np.zeros(size), budgets)
    found = minimize(
        lambda x: (free @ x**2 / 2 + linear @ x, free * x + linear),
        np.zeros(len(free)),
        jac=True,
        method="SLSQP",
        bounds=[*zip(rules.lower, rules.upper, strict=True), *[(0, np.inf)] * len(budgets)],
        constraints=[
            {
                "type": kind,
                "fun": lambda x, m=m: (table @ x - sides)[m],
                "jac": lambda x, m=m: table[m],
            }
            for kind, m in (("ineq", ~equal), ("eq", equal))
            if m.any()
        ],
        options={"ftol": 1e-11, "maxiter": 500},
    )
    assert (table @ found.x >= sides - 1e-7).all()
    return found.x[:size], found.fun


def assert_allowed(weights, limits):
    nearest = weights.copy()
    margem.Constraints.of(len(weights), **limits).project(nearest)
    assert nearest == pytest.approx(weights, abs=1e-8)


@pytest.fixture(params=["primal", "dual"])
def form(request, monkeypatch):
    """Send small programs to each CVXOPT form."""
    pytest.importorskip("cvxopt")
    monkeypatch.setattr(master, "narrow", lambda *sizes: request.param != "dual")
    if request.param == "sparse":
        monkeypatch.setattr(primal_form, "_SPARSE_FROM", 0)
        monkeypatch.setattr(primal_form, "_SPARSE_SHARE", 2)
    return request.param


def check_soft(choice, limits, tol):
    (X, y), shares = examples(), np.append(0.0, np.linspace(0.5, 2, 11))
    weights, objective = explicit(differences(X, y), limits, 0.7 * shares)
    model = pick(limits, C=0.7, tol=tol, **choice).fit(X, y, sample_weight=shares)
    report = model.report_
    assert report.converged
    assert report.objective * (1 - report.gap) - 1e-8 <= objective <= report.objective + 1e-8
    assert report.gap <= tol
    assert np.linalg.norm(model.coef_ - weights) <= np.sqrt(2 * tol * objective) + 1e-5
    assert_allowed(model.coef_, limits)


@pytest.mark.parametrize("form", ["primal", "sparse", "dual"], indirect=True)
@pytest.mark.parametrize("limits", LIMITS.values(), ids=LIMITS)
def test_n_slack_matches_the_explicit_program(limits, form):
    check_soft(EXACT["n-slack"], limits, 1e-5)


@pytest.mark.parametrize("limits", LIMITS.values(), ids=LIMITS)
def test_1_slack_matches_the_explicit_program(limits, form):
    check_soft(EXACT["1-slack"], limits, 1e-3)


@pytest.mark.parametrize("limits", LIMITS.values(), ids=LIMITS)
def test_smo_matches_the_explicit_program(limits):
    check_soft(EXACT["smo"], limits, 1e-7)


@pytest.mark.parametrize("limits", LIMITS.values(), ids=LIMITS)
def test_subgradient_nears_the_explicit_program(limits):
    (X, y), shares = examples(), np.linspace(0, 2, 12)
    _, objective = explicit(differences(X, y), limits, shares)
    model = pick(limits, learner="subgradient").fit(X, y, sample_weight=shares)
    assert objective - 1e-8 <= model.report_.objective <= 1.02 * objective
    assert not model.report_.converged
    assert_allowed(model.coef_, limits)


@pytest.mark.parametrize("name", ["free", "scale"])
def test_working_sets_reach_the_same_optimum(name, monkeypatch):
    monkeypatch.setattr(master, "narrow", lambda *sizes: False)
    monkeypatch.setattr(dual_form, "_SOFT_ROWS", 12)
    check_soft(EXACT["n-slack"], LIMITS[name], 1e-4)


@pytest.mark.parametrize("rounds", [0, 20], ids=["then cvxopt", "alone"])
@pytest.mark.parametrize("name", ["free", "scale"])
def test_pairwise_steps_on_a_large_program_reach_the_same_optimum(name, rounds, monkeypatch):
    if not rounds:
        pytest.importorskip("cvxopt")
    monkeypatch.setattr(master, "LARGE", 0)
    monkeypatch.setattr(master, "_SWEEP_ROUNDS", rounds)
    check_soft(EXACT["n-slack"], LIMITS[name], 1e-4)


@each(EXACT)
def test_a_full_cache_is_merged_and_still_converges(choice):
    check_soft(choice | {"cache_megabytes": 1e-6}, LIMITS["scale"], 1e-2)


def test_a_soft_margin_survives_a_failed_solution(form, monkeypatch):
    solve, calls = qp.solve, itertools.count()

    def failing(*arguments, **keywords):
        if next(calls) == 2:
            raise qp.QPError("singular")
        return solve(*arguments, **keywords)

    monkeypatch.setattr(qp, "solve", failing)
    check_soft(EXACT["n-slack"], {}, 1e-4)
    assert next(calls) > 3


def test_stalled_steps_are_handed_to_cvxopt():
    X, y = examples(140)
    X = [x * [1e4, 1, 1e-1, 1] + 1e4 * x[:, :1] for x in X]
    report = pick(learner="structured-smo").fit(X, y).report_
    assert report.converged
    assert report.details["cvxopt_from_pass"] <= report.passes
    expected = pick(learner="cutting-plane", tol=1e-4).fit(X, y).report_.objective
    assert report.objective == pytest.approx(expected, rel=0.011)


class Subsets(margem.Task):
    """Choose any subset of the rows, so that an example has many outputs."""

    structure = "toy"
    defaults = toy.Pick.defaults

    def parts(self, x, output):
        return sparse.indicator(2 * np.arange(len(output)) + output)


class Pairs(margem.Oracle):
    gives = {"exact"}

    def best(self, x, scores):
        return scores.reshape(-1, 2).argmax(axis=1)


@each(EXACT)
def test_outputs_with_several_parts(choice):
    skip_without_cvxopt(**choice)
    random = np.random.default_rng(1)
    X, y = list(random.normal(size=(5, 8, 3))), list(random.integers(2, size=(5, 4)))
    outputs, blocks = np.array(list(itertools.product([0, 1], repeat=4))), []
    for x, true in zip(X, y, strict=True):
        rows = x[2 * np.arange(4) + true].sum(axis=0) - x[2 * np.arange(4) + outputs].sum(axis=1)
        blocks.append((rows, (outputs != true).sum(axis=1)))
    model = margem.compose(Subsets, oracle=Pairs, registry=REGISTRY, tol=1e-6, **choice).fit(X, y)
    assert model.report_.objective == pytest.approx(explicit(blocks, {}, np.ones(5))[1], rel=2e-6)


@pytest.mark.parametrize("limits", [{}, LIMITS["scale"]], ids=["free", "scale"])
def test_the_solvers_agree_on_many_examples(limits):
    pytest.importorskip("cvxopt")
    X, y = examples(200)
    found = [pick(limits, tol=1e-3, **choice).fit(X, y).report_ for choice in EXACT.values()]
    assert all(report.converged for report in found)
    assert [r.objective for r in found] == pytest.approx([found[0].objective] * 3, rel=1e-3)


@each(ALL)
def test_costs_are_the_mirror_of_rewards(choice):
    X, y = examples(6, noise=0)
    costs = pick(sense="cost", **choice).fit([-x for x in X], y)
    assert costs.coef_ == pytest.approx(pick(**choice).fit(X, y).coef_)


@pytest.mark.parametrize("unit", [1e-4, 1e4])
@each(EXACT)
def test_units_do_not_matter(choice, unit):
    X, y = examples()
    model = pick(C=unit**-2, tol=1e-4, **choice).fit([x * unit for x in X], y)
    _, objective = explicit(differences(X, y), {}, np.ones(12))
    assert model.report_.objective * unit**2 == pytest.approx(objective, rel=1e-4)


# The hard margin


def thesis_maps(data, name):
    with open(data / "thesis" / f"maps_{name}.csv") as file:
        table = np.array(list(csv.reader(file))[1:], float)
    maps = [table[table[:, 0] == number] for number in np.unique(table[:, 0])]
    return [rows[:, 2:6] for rows in maps], [int(rows[:, 6].argmax()) for rows in maps]


def test_largest_margin_of_the_thesis_5x5_maps(data, form):
    model = pick(learner="max-margin", sense="cost", pinned={3: 6.0})
    model.fit(*thesis_maps(data, "5x5"))
    assert model.report_.converged
    assert model.report_.margin == pytest.approx(0.2017733, abs=5e-8)
    assert model.coef_ == pytest.approx([1, 1, -4.75, 6], abs=1e-5)


def test_largest_margin_of_the_thesis_10x10_maps(data, form):
    model = pick(learner="max-margin", sense="cost", pinned={3: 18.0})
    model.fit(*thesis_maps(data, "10x10"))
    assert model.report_.converged
    assert model.report_.margin == pytest.approx(4.690416, abs=5e-7)


@pytest.mark.parametrize("augmented", [False, True])
@pytest.mark.parametrize("name", ["free", "nonnegative"])
def test_hard_margin_matches_the_explicit_program(name, augmented, form):
    X, y = examples(30, noise=0, truth=(2.0, 1.0, 0.5, 0.0))
    weights, objective = explicit(differences(X, y), LIMITS[name])
    model = pick(LIMITS[name], learner="max-margin", loss_augmented=augmented).fit(X, y)
    assert model.report_.converged
    assert model.report_.objective == pytest.approx(objective, rel=1e-6)
    assert model.coef_ == pytest.approx(weights, abs=1e-3)


@pytest.mark.parametrize("name", ["pinned", "inequality", "scale"])
@pytest.mark.parametrize("form", ["primal", "sparse", "dual"], indirect=True)
def test_no_allowed_weights_have_a_larger_margin(name, form):
    X, y = examples(8, noise=0, truth=(0.4, 0.7, 0.2, 0.0))
    rows = np.vstack([rows for rows, _ in differences(X, y)])
    rules = margem.Constraints.of(4, **LIMITS[name])
    model = pick(LIMITS[name], learner="max-margin").fit(X, y)

    def margin(weights):
        rules.project(weights)
        return (rows @ weights).min() / np.linalg.norm(weights[~rules.pinned])

    assert_allowed(model.coef_, LIMITS[name])
    assert model.report_.converged
    assert model.report_.margin == pytest.approx(margin(model.coef_.copy()))
    noise = np.random.default_rng(0).normal(size=(300, 4)) * np.geomspace(1e-3, 1, 300)[:, None]
    assert max(map(margin, model.coef_ * (1 + noise) + noise)) <= model.report_.margin * (1 + 1e-6)


def test_a_large_hard_margin_is_found_or_refused(monkeypatch):
    monkeypatch.setattr(master, "LARGE", 0)
    X, y = examples(30, noise=0)
    report = pick(learner="max-margin").fit(X, y).report_
    assert report.converged
    assert report.objective == pytest.approx(explicit(differences(X, y), {})[1], rel=2e-6)
    with pytest.raises(margem.NotSeparableError):
        pick(learner="max-margin").fit(*examples(30, noise=3))


def test_a_large_program_that_stays_unseparated_stops_and_says_so(monkeypatch):
    monkeypatch.setattr(master, "LARGE", 0)
    monkeypatch.setattr(master, "_SWEEP_ROUNDS", 2)
    monkeypatch.setattr(master, "narrow", lambda *sizes: False)
    monkeypatch.setattr(dual_form, "_HARD_ROWS", 1)
    with pytest.warns(margem.ConvergenceWarning, match="do not seem separable"):
        assert pick(learner="max-margin").fit(*examples(30, noise=3)).report_.passes < 6


def test_pinned_weights_that_suffice_have_an_infinite_margin():
    X, y = examples(noise=0, truth=(0.0, 1.0))
    model = pick(learner="max-margin", pinned={1: 2.0}).fit(X, y)
    assert (model.report_.margin, model.coef_.tolist()) == (np.inf, [0, 2])


def test_a_harmful_pinned_weight_is_outgrown(form):
    model = pick(learner="max-margin", pinned={1: 1.0}).fit([np.array([[2.0, 0], [0, 1]])], [0])
    assert model.report_.converged
    assert model.report_.margin == pytest.approx(2)


@pytest.mark.parametrize("keywords", [{}, {"pinned": {0: 1.0}}, {"loss_augmented": True}], ids=str)
def test_inseparable_examples_are_refused(keywords, form):
    with pytest.raises(margem.NotSeparableError, match=r"not separable.*cutting-plane"):
        pick(learner="max-margin", **keywords).fit(*examples(30, noise=3))


def test_a_rival_with_the_same_features_is_named():
    X = [np.array([[1.0], [0]]), np.array([[1.0], [1]])]
    with pytest.raises(margem.NotSeparableError, match="example 2 has a wrong output"):
        pick(learner="max-margin", loss_augmented=True).fit(X, [0, 1])


# Programs that break other tools

HARD = {name: choice | {"C": 1e3, "tol": 1e-7} for name, choice in EXACT.items()}
HARD["max-margin"] = ALL["max-margin"]


@each(HARD)
def test_sign_constraints_are_inside_the_program(choice, form):
    model = pick(nonnegative=True, **choice).fit([np.array([[1.0, -1], [0, 0]])], [0])
    assert model.coef_ == pytest.approx([1, 0], abs=1e-3)


@each(HARD)
def test_an_empty_equality_row_is_harmless(choice, form):
    limits = {"exactly": (np.array([[1.0, 1], [0, 0]]), np.array([1.0, 0]))}
    model = pick(limits, **choice).fit([np.array([[4.0, 4], [0, 0]])], [0])
    assert model.coef_ == pytest.approx([0.5, 0.5], abs=1e-3)


@each(ALL)
def test_examples_with_a_single_output(choice):
    assert not pick(**choice).fit([np.ones((1, 3))] * 2, [0, 0]).coef_.any()


@each(SOFT)
def test_features_that_tell_nothing(choice):
    model = pick(**choice).fit([np.ones((3, 2))] * 2, [0, 1])
    assert model.report_.objective == pytest.approx(2)
    assert not model.coef_.any()


@each(SOFT)
def test_every_weight_pinned(choice):
    model = pick(pinned={0: 1.0}, **choice).fit([np.array([[0.25], [0]])], [0])
    assert (model.coef_.tolist(), model.report_.objective) == ([1.0], pytest.approx(0.75))


class Scattered(toy.Columns):
    """The same features, spread over a long vector."""

    def fit(self, task, inputs, outputs):
        self.size = 400_000
        return inputs

    def scores(self, x, weights):
        return x @ weights[::100_000]

    def features(self, x, parts):
        return np.arange(4) * 100_000, parts[1] @ x[parts[0]]


@each(EXACT | {"max-margin": ALL["max-margin"]})
def test_weights_that_no_output_uses_change_nothing(choice):
    skip_without_cvxopt(**choice)
    X, y = examples(noise=0)
    wide = margem.compose("toy", registry=REGISTRY, features=Scattered, tol=1e-4, **choice)
    expected = pick(tol=1e-4, **choice).fit(X, y).report_.objective
    assert wide.fit(X, y).report_.objective == pytest.approx(expected, rel=1e-4)
    assert np.count_nonzero(wide.coef_) == 4


# Runs


class Killed(Exception):
    pass


@each(ALL)
def test_a_resumed_run_ends_as_an_unbroken_one(choice, tmp_path):
    X, y = examples(140, noise=0, truth=(0.4, 0.7, 0.2, 0.1))
    settings = choice | ({"max_passes": 4} if choice == SOFT["subgradient"] else {"tol": 1e-3})
    whole = pick(LIMITS["scale"], threads=1, **settings).fit(X, y)
    settings |= {"checkpoint": tmp_path / "run", "checkpoint_seconds": 0, "threads": 2}

    def kill(report):
        raise Killed

    with pytest.raises(Killed):
        pick(LIMITS["scale"], callback=kill, **settings).fit(X, y)
    resumed = pick(LIMITS["scale"], **settings).fit(X, y)
    assert resumed.report_.passes == whole.report_.passes
    assert np.array_equal(resumed.coef_, whole.coef_)


@each(EXACT)
def test_an_early_stop_warns_and_reports_its_true_objective(choice):
    X, y = examples(140)
    with pytest.warns(margem.ConvergenceWarning, match="duality gap"):
        model = pick(max_passes=1, tol=1e-9, **choice).fit(X, y)
    slacks = [max(0, (losses - rows @ model.coef_).max()) for rows, losses in differences(X, y)]
    assert model.report_.objective == pytest.approx(model.coef_ @ model.coef_ / 2 + sum(slacks))


@pytest.mark.filterwarnings("ignore::margem.ConvergenceWarning")
@each(ALL)
def test_a_time_limit_leaves_allowed_weights(choice):
    model = pick(LIMITS["scale"], time_limit=1e-9, **choice).fit(*examples())
    assert "time limit" in model.report_.reason
    assert_allowed(model.coef_, LIMITS["scale"])


@pytest.mark.filterwarnings("ignore::margem.ConvergenceWarning")
@each({name: SOFT[name] for name in ("n-slack", "1-slack", "subgradient")})
def test_a_warm_start_is_ahead_after_one_pass(choice):
    X, y = examples(60)
    model = pick(warm_start=True, max_passes=10, **choice).fit(X, y)
    cold = pick(max_passes=1, **choice).fit(X, y).report_.objective
    assert model.set_params(max_passes=1).fit(X, y).report_.objective < cold


@each(EXACT)
def test_an_inexact_oracle_cannot_be_certified(choice):
    class Guess(toy.Largest):
        gives = set()

    report = pick(oracle=Guess, **choice).fit(*examples()).report_
    assert (report.converged, report.gap) == (False, None)
    assert "not declared exact" in report.reason
