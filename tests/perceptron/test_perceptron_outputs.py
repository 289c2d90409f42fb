"""The family through an oracle."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

import margem
from margem import sparse

LEARNERS = ["perceptron", "zero-margin", "fixed-margin", "incremental-margin"]
TRUTH = np.array([2.0, -1.0, 0.5])


def make(learner="perceptron", **settings):
    return margem.compose("choice", learner=learner, **settings)


def choices(count=40, noise=0.0, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, 4, 3))
    return X, (X @ TRUTH + noise * random.normal(size=(count, 4))).argmax(axis=1)


def differences(X, y):
    return np.concatenate([x[i] - np.delete(x, i, axis=0) for x, i in zip(X, y, strict=True)])


class BestOnly(margem.Oracle):
    def best(self, x, scores):
        return int(scores.argmax())


@pytest.mark.parametrize("nonnegative", [False, True])
def test_lazy_average_with_example_weights(nonnegative):
    X, y = choices(noise=1)
    shares, weights, seen = np.linspace(0.5, 2, len(y)), np.full(3, 0.1), []
    for x, chosen, share in [*zip(X, y, shares, strict=True)] * 3:
        weights = weights + 0.5 * share * (x[chosen] - x[(x @ weights).argmax()])
        weights = weights.clip(0) if nonnegative else weights
        seen.append(weights)
    model = make(shuffle=False, max_passes=3, rate=0.5, initial=0.1, nonnegative=nonnegative)
    assert_allclose(model.fit(X, y, shares).coef_, np.mean(seen, axis=0))


@pytest.mark.parametrize("learner", LEARNERS)
def test_cost_is_reward_negated(learner):
    X, y = choices()
    assert_allclose(make(learner, sense="cost").fit(X, y).coef_, -make(learner).fit(X, y).coef_)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("noise", [0, 0.5])
def test_unscaled_candidates(learner, noise):
    (X, y), (X_new, y_new), units = choices(100, noise), choices(300, seed=1), [1000, 1, 0.01]
    model = make(learner).fit((X + 5) * units, y)
    assert model.score((X_new + 5) * units, y_new) > 0.9
    assert model.report_.separated == (noise == 0)


@pytest.mark.parametrize("oracle", [None, BestOnly()])
@pytest.mark.parametrize("average", [True, False])
def test_winning_a_tie_is_not_separation(oracle, average):
    X = [np.array([[1.0, 0], [0, 1]])]
    model = make(oracle=oracle, average=average).fit(X, [0])
    assert model.report_.converged
    assert model.coef_[0] > model.coef_[1]


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_rival_with_the_same_features_is_no_mistake(learner):
    X = [np.array([[3.0, 4], [3, 4], [0, 0]])]
    report = make(learner, initial=[3, 4]).fit(X, [1]).report_
    assert report.converged
    assert report.updates == 0 or learner == "incremental-margin"
    assert report.margin == (None if learner == "zero-margin" else pytest.approx(5))


def test_loss_augmented_updates_win_by_the_loss():
    X, y = choices(15)
    model = make(loss_augmented=True, average=False, max_passes=2000).fit(X, y)
    assert model.report_.converged
    assert (differences(X, y) @ model.coef_).min() >= 1


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("noise", [0, 2])
def test_constraints_hold(learner, noise):
    X, y = choices(noise=noise)
    model = make(learner, pinned={0: 2.0}, inequalities=([[0, 1, 1]], [-0.5])).fit(X, y)
    assert model.coef_[0] == 2
    assert model.coef_[1] + model.coef_[2] >= -0.5 - 1e-9
    assert model.score(X, y) > (0.5 if noise else 0.9)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("nonnegative", [False, True])
def test_largest_margin_equals_the_quadratic_programme(seed, nonnegative):
    random = np.random.default_rng(seed)
    X = random.normal(size=(12, 4, 6))
    y = (X @ [2, 1, 1, 0, 0, 0]).argmax(axis=1)
    rows = differences(X, y)
    exact = minimize(
        lambda w: w @ w,
        np.ones(6),
        bounds=[(0 if nonnegative else None, None)] * 6,
        constraints={"type": "ineq", "fun": lambda w: rows @ w - 1},
        tol=1e-10,
    )
    model = make("incremental-margin", nonnegative=nonnegative).fit(X, y)
    assert model.report_.converged
    reached = (rows @ model.coef_).min() / np.linalg.norm(model.coef_)
    assert model.report_.margin == pytest.approx(reached)
    assert reached == pytest.approx(exact.fun**-0.5, rel=2e-4)


def test_partial_fit_and_warm_start():
    X, y = choices(noise=1)
    model = make(shuffle=False).partial_fit(X[:25], y[:25]).partial_fit(X[25:], y[25:])
    assert_allclose(model.coef_, make(shuffle=False, max_passes=1).fit(X, y).coef_)
    plain = {"shuffle": False, "average": False}
    model = make(**plain, max_passes=1, warm_start=True).fit(X, y).fit(X, y)
    assert_allclose(model.coef_, make(**plain, max_passes=2).fit(X, y).coef_)


@pytest.mark.parametrize("learner", LEARNERS)
def test_resume(learner, tmp_path):
    X, y = choices()

    def crash(report):
        if report.passes == 1:
            raise RuntimeError

    settings = {"pinned": {0: 1.0}, "checkpoint": tmp_path / "run", "checkpoint_seconds": 0}
    with pytest.raises(RuntimeError):
        make(learner, callback=crash, **settings).fit(X, y)
    whole = make(learner, pinned={0: 1.0}).fit(X, y)
    assert_array_equal(make(learner, **settings).fit(X, y).coef_, whole.coef_)


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_time_limit_leaves_a_model(learner):
    X, y = choices()
    model = make(learner, time_limit=1e-9).fit(X, y)
    assert "time limit" in model.report_.reason
    assert len(model.predict(X)) == len(y)


def test_refusals():
    with pytest.raises(margem.CompositionError, match="labelled rows"):
        make("delta-rule")
    with pytest.raises(margem.CompositionError, match="runner-up"):
        make("incremental-margin", oracle=BestOnly())


# Edges that stay with probability p, and gaps that stay with probability q (Coelho 2015, §6).


class Edges(margem.Task):
    def parts(self, x, output):
        return sparse.from_dense(np.array([output, 64.0 - output]))


class Probabilities(margem.FeatureMap):
    gives = {"constraints"}

    def fit(self, task, inputs, outputs):
        self.size = 2
        return inputs

    def scores(self, x, weights):
        return weights

    def features(self, x, parts):
        return parts

    def constraints(self, problem):
        return margem.Constraints.of(2, lower=0, upper=1)


class Simulator(margem.Oracle):
    gives = {"random"}

    def best(self, x, scores):
        return round(x * scores[0] + (64 - x) * (1 - scores[1]))

    def sample(self, x, scores, random):
        return random.binomial(x, scores[0]) + random.binomial(64 - x, 1 - scores[1])


class Expectation(margem.Oracle):
    gives = frozenset()
    best = Simulator.best


def chain(oracle, **settings):
    settings |= {"learner": "zero-margin", "initial": 0.5, "rate": 0.2 / 64}
    return margem.compose(Edges(), features=Probabilities(), oracle=oracle, **settings)


@pytest.mark.parametrize(
    ("start", "goal", "p"), [(10, 50, 0.780), (50, 10, 0.157), (30, 30, 0.469)]
)
def test_zero_margin_learns_a_simulator(start, goal, p):
    model = chain(Simulator()).fit([start], [goal])
    details = model.report_.details
    assert model.report_.converged
    assert_allclose(model.coef_, [p, 1 - p], atol=4 * 0.0035)
    assert details["hits"] == 50
    assert details["draws"] == model.report_.oracle_calls == 50 + model.report_.updates
    assert details["at_hits"]["mean"] == model.coef_.tolist()
    assert details["all_draws"]["low"][0] <= details["at_hits"]["low"][0] < model.coef_[0]


def test_zero_margin_gives_up_on_a_target_out_of_reach():
    model = chain(Simulator()).fit([10], [70])
    assert not model.report_.converged
    assert model.report_.reason.startswith("only 0 of")
    assert_allclose(model.coef_, [1, 0], atol=0.01)


def test_zero_margin_stops_when_a_deterministic_oracle_hits():
    model = chain(Expectation()).fit([10], [50])
    assert model.report_.converged
    assert model.predict([10]) == [50]


@pytest.mark.parametrize("settings", [{}, {"pinned": {0: 2.0}}])
def test_partial_fit_nears_the_largest_margin(settings):
    X, y = choices(120)
    whole, model = (make("incremental-margin", **settings) for _ in range(2))
    for start in [*range(0, 120, 30)] * 2:
        model.partial_fit(X[start : start + 30], y[start : start + 30])
    lengths = [np.linalg.norm(each.coef_) for each in (model, whole.fit(X, y))]
    assert_allclose(model.coef_ / lengths[0], whole.coef_ / lengths[1], atol=1e-3)


def test_a_kernels_basis_is_not_settled_by_a_few_examples():
    with pytest.raises(margem.InputError, match="first batch"):
        make(kernel="rbf").partial_fit(*choices(3))


@pytest.mark.parametrize("learner", ["incremental-margin", "max-margin"])
def test_many_outputs_with_the_true_features_hide_no_rival(learner):
    if learner == "max-margin":
        pytest.importorskip("cvxopt")
    X = [np.array([[1.0, 0]] * 33 + [[0.9, 0], [0, 1]]), np.array([[1.0, 0], [-1, 0]])]
    report = make(learner).fit(X, [0, 0]).report_
    assert report.converged
    assert report.margin == pytest.approx(0.1, rel=1e-3)


@pytest.mark.parametrize("settings", [{}, {"max_passes": 3}])
def test_a_planned_end_on_noisy_examples_is_no_failure(settings):
    report = make(**settings).fit(*choices(noise=2)).report_
    assert (report.completed, report.converged) == (True, False)


def test_hits_is_refused_without_a_simulator():
    with pytest.raises(margem.CompositionError, match="draws at random"):
        make("zero-margin", hits=5).fit(*choices())
