"""The family on labelled rows, primal and dual."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.linear_model import LogisticRegression, Perceptron
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

import margem

LEARNERS = ["perceptron", "zero-margin", "delta-rule", "fixed-margin", "incremental-margin"]
TEXTBOOK = {"average": False, "shuffle": False}
XOR = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])


def make(learner="perceptron", **settings):
    return margem.compose("classify", learner=learner, **settings)


def blobs(count=120, classes=2, noise=0.0, width=4, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, width))
    scores = X @ random.normal(size=(width, classes)) + random.normal(size=classes) / 3
    return X, (scores + noise * random.normal(size=scores.shape)).argmax(axis=1)


def margin_of(model, X, y):
    return (model.decision_function(X) * (2 * y - 1)).min() / np.linalg.norm(model.coef_)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("kernel", [None, "linear"])
@pytest.mark.parametrize(("offset", "unit"), [(10, 1), (1e4, 1e3), (0, 1e-6), (2000, 1)])
def test_offsets_and_units_do_not_matter(learner, kernel, offset, unit):
    X, y = offset + unit * np.arange(4.0)[:, None], [0, 0, 1, 1]
    for rows in (X, csr_array(X)):
        model = make(learner, kernel=kernel).fit(rows, y)
        assert model.score(rows, y) == 1
        assert model.report_.separated


@pytest.mark.parametrize("learner", LEARNERS)
def test_unscaled_real_data(learner):
    X, y = load_wine(return_X_y=True)
    assert make(learner).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9


@pytest.mark.parametrize("learner", ["perceptron", "fixed-margin", "incremental-margin"])
def test_xor(learner):
    report = make(learner).fit(*XOR).report_
    assert (report.converged, report.separated) == (False, False)
    assert "not separated" in report.reason
    model = make(learner, kernel="polynomial", degree=2, coef0=1).fit(*XOR)
    assert model.report_.converged
    assert model.report_.margin > 0
    assert model.score(*XOR) == 1
    assert_array_equal(model.support_vectors_, XOR[0][model.support_])


@pytest.mark.parametrize("classes", [2, 4])
def test_plain_form_is_scikit_learns(classes):
    X, y = blobs(classes=classes, noise=1)
    # A start away from zero avoids ties, which the two break differently.
    start = {"coef_init": np.full((1 if classes == 2 else classes, 4), 0.5)}
    start["intercept_init"] = start["coef_init"][:, 0].copy()
    theirs = Perceptron(shuffle=False, tol=None, max_iter=7).fit(X, y, **start)
    ours = make(**TEXTBOOK, max_passes=7, initial=0.5).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_)
    assert_allclose(ours.intercept_, theirs.intercept_)


def test_average_is_the_mean_over_every_step():
    X, y = blobs(noise=1)
    weights, seen = np.zeros(5), []
    for row, label in [*zip(np.c_[X, np.ones(len(X))], y, strict=True)] * 3:
        weights = weights + (label - (row @ weights > 0)) * row
        seen.append(weights)
    model = make(shuffle=False, max_passes=3).fit(X, y)
    assert_allclose(np.append(model.coef_, model.intercept_), np.mean(seen, axis=0))


@pytest.mark.parametrize("seed", range(5))
def test_a_converged_average_separates(seed):
    X, y = blobs(40, seed=seed)
    model = make(max_passes=5000).fit(X, y)
    assert model.report_.converged
    assert model.report_.curve[-1]["mistakes"] == 0
    assert model.report_.margin == pytest.approx(margin_of(model, X, y))
    assert model.report_.margin > 0


def test_a_score_of_zero_is_not_separation():
    model = make(**TEXTBOOK).fit([[-1.0], [1.0]], [0, 1])
    assert model.decision_function([[-1.0]]) < 0


@pytest.mark.parametrize(
    "settings",
    [
        {},
        TEXTBOOK,
        {"multiclass": "joint"},
        {"learner": "delta-rule", "activation": "tanh"},
        {"learner": "fixed-margin", "margin": 0.01},
        {"learner": "incremental-margin", "shuffle": False},
    ],
    ids=str,
)
@pytest.mark.parametrize(("classes", "noise"), [(2, 0), (3, 1)])
def test_all_forms_agree(settings, classes, noise):
    X, y = blobs(60, classes, noise)
    forms = [(csr_array(X), {}), (X, {"kernel": "linear"})]
    if settings.get("learner") != "fixed-margin":  # Any weights with that margin are right.
        forms.append((X, {"kernel": "linear", "cache_size": 0.002}))
    if settings.get("shuffle") is False:  # A shuffle depends on the rows' content.
        forms.append((X @ X.T, {"kernel": "precomputed"}))
    expected = make(**settings).fit(X, y).decision_function(X)
    for rows, form in forms:
        model = make(**settings, **form).fit(rows, y)
        assert_allclose(model.decision_function(rows), expected, rtol=1e-3, atol=1e-3)


def test_joint_loop_is_the_structured_perceptron():
    X, y = blobs(classes=3, noise=1)
    settings = {"shuffle": False, "max_passes": 3, "rate": 1}
    direct = make(multiclass="joint", **settings).fit(X, y)
    loose = (np.ones((1, 15)), [-1e9])  # A constraint sends training through the oracle.
    through_oracle = make(inequalities=loose, **settings).fit(X, y)
    assert through_oracle.report_.oracle_calls > direct.report_.oracle_calls == 0
    assert_allclose(direct.coef_, through_oracle.coef_)


@pytest.mark.parametrize("kernel", [None, "rbf"])
@pytest.mark.parametrize("seed", range(3))
def test_incremental_margin_is_the_hard_margin_svm(kernel, seed):
    X, y = blobs(200, seed=seed)
    X = X * [1, 3, 0.5, 1] + 5
    model = make("incremental-margin", kernel=kernel).fit(X, y)
    svm = SVC(kernel=kernel or "linear", C=1e9, tol=1e-4).fit(X, y)
    assert model.report_.converged
    assert model.report_.margin == pytest.approx(np.abs(svm.dual_coef_).sum() ** -0.5, rel=2e-3)
    if not kernel:
        assert model.report_.margin == pytest.approx(margin_of(model, X, y))


@pytest.mark.parametrize("kernel", [None, "linear"])
def test_largest_margin_where_too_many_rows_bind(kernel, monkeypatch):
    X, y = blobs(150, width=100)
    exact = make("incremental-margin").fit(X, y).report_.margin
    monkeypatch.setattr("margem_perceptron.margins.exact._MOST_ROWS", 0)
    report = make("incremental-margin", kernel=kernel).fit(X, y).report_
    assert report.converged
    assert report.margin == pytest.approx(exact, rel=1e-4)
    assert report.details["margin_ceiling"] >= exact * (1 - 1e-7)


def test_a_margin_a_hundred_million_times_thinner_than_the_data():
    X, y = load_breast_cancer(return_X_y=True)
    model = make("incremental-margin").fit(X, y)
    assert model.report_.converged
    assert margin_of(model, X, y) == pytest.approx(model.report_.details["margin_ceiling"], 1e-4)


@pytest.mark.parametrize("exact", [True, False])
def test_fixed_margin_is_kept(exact):
    X, y = blobs(60)
    wanted = 0.7 * make("incremental-margin").fit(X, y).report_.margin
    model = make("fixed-margin", margin=wanted, exact=exact).fit(X, y)
    assert model.report_.converged
    assert margin_of(model, X, y) >= wanted


def test_a_margin_out_of_reach_is_reported():
    model = make("fixed-margin", margin=2).fit([[0.0], [1], [3], [4]], [0, 0, 1, 1])
    assert (model.report_.converged, model.report_.separated) == (False, True)
    assert model.report_.reason == "the data has no margin of 2; reached 1"


def test_margin_learners_refuse_an_indefinite_kernel():
    with pytest.raises(margem.CompositionError, match="indefinite"):
        make("incremental-margin", kernel="precomputed").fit([[1.0, 5], [5, 1]], [1, -1])


def test_delta_rule_reaches_least_squares_and_logistic_regression():
    X, y = blobs(400, noise=2)
    exact = np.linalg.lstsq(np.c_[X, np.ones(400)], 2.0 * y - 1)[0]
    model = make("delta-rule").fit(X, y)
    assert_allclose(np.append(model.coef_, model.intercept_), exact, atol=5e-3)
    logistic = LogisticRegression(alpha=0).fit(X, y).coef_
    assert_allclose(make("delta-rule", activation="sigmoid").fit(X, y).coef_, logistic, atol=0.03)
    assert_allclose(make("delta-rule", activation="tanh").fit(X, y).coef_, logistic / 2, atol=0.03)


@pytest.mark.parametrize("activation", ["linear", "step", "ramp", "sigmoid", "tanh"])
def test_each_activation_learns(activation):
    X, y = blobs(400, 3, noise=0.2)
    assert make("delta-rule", activation=activation).fit(X, y).score(X, y) > 0.8


@pytest.mark.parametrize("learner", ["perceptron", "incremental-margin"])
def test_large_sparse_data_sorted_by_class_is_shuffled_in_runs(learner, monkeypatch):
    monkeypatch.setattr("margem_perceptron.forms.rows._UNCACHED", 0)
    monkeypatch.setattr("margem_perceptron.forms.rows._FEWEST_RUNS", 1)
    X, y = blobs(1000)
    orders = np.arange(1000), y.argsort()
    given, by_class = (make(learner).fit(csr_array(X[order]), y[order]) for order in orders)
    assert_allclose(given.coef_, by_class.coef_)
    assert given.report_.margin == pytest.approx(margin_of(given, X, y))
    assert given.score(X, y) > 0.99


@pytest.mark.parametrize("seed", range(4))
def test_the_margin_under_constraints_is_that_of_the_exact_program(seed):
    pytest.importorskip("cvxopt")
    X, y = blobs(50, width=3, seed=seed)
    ours, exact = (make(name, nonnegative=True).fit(X, y) for name in (LEARNERS[-1], "max-margin"))
    assert ours.report_.margin == pytest.approx(exact.report_.margin, rel=1e-3)


def test_partial_fit_under_constraints_does_not_scale_by_one_row():
    random = np.random.default_rng(0)
    y = random.integers(4, size=200)
    X, model = random.normal(size=(200, 5)) + 9 * np.eye(4, 5)[y], make(nonnegative=True)
    for row, label in zip(X[:60], y, strict=False):
        model.partial_fit([row], [label], classes=range(4))
    assert model.score(X, y) > 0.95


def test_a_diverging_rate_is_an_error():
    with pytest.raises(margem.CompositionError, match="diverged"):
        make("delta-rule", rate=50).fit(*blobs())


@pytest.mark.parametrize("settings", [{}, {"kernel": "rbf", "gamma": 0.3}])
def test_partial_fit_is_one_pass(settings):
    X, y = blobs(90, 3, noise=1)
    model = make(shuffle=False, **settings)
    for start in range(0, 90, 30):
        model.partial_fit(X[start : start + 30], y[start : start + 30], classes=[0, 1, 2])
    whole = make(shuffle=False, max_passes=1, **settings).fit(X, y)
    assert_allclose(model.decision_function(X), whole.decision_function(X), atol=1e-9)


@pytest.mark.parametrize("learner", ["perceptron", "delta-rule", "incremental-margin"])
def test_partial_fit_one_unscaled_row_at_a_time(learner):
    X, y = blobs(300)
    X, model = X * [1000, 1, 0.01, 1] + 50, make(learner)
    for row, label in zip(X, y, strict=True):
        model.partial_fit([row], [label], classes=[0, 1])
    assert model.score(X, y) > 0.85


@pytest.mark.parametrize("settings", [{}, {"kernel": "rbf", "gamma": 0.1}])
@pytest.mark.parametrize("learner", ["fixed-margin", "incremental-margin"])
def test_partial_fit_keeps_the_margin_of_earlier_batches(learner, settings, tmp_path):
    X, y = blobs(900)
    widest = make("incremental-margin", **settings).fit(X, y).report_.margin
    wanted = {"margin": 0.8 * widest} if learner == "fixed-margin" else {}
    model = make(learner, **settings, **wanted)
    for start in range(0, 900, 150):
        model.partial_fit(X[start : start + 150], y[start : start + 150])
    assert model.score(X, y) == 1
    assert wanted.get("margin", 0.999 * widest) <= model.report_.margin <= 1.001 * widest
    model.save(tmp_path / "model")
    with pytest.raises(margem.CompositionError, match="earlier examples"):
        margem.load(tmp_path / "model").partial_fit(X, y)


def test_partial_fit_of_noisy_rows_goes_on_as_the_perceptron():
    (X, y), model = blobs(1200, 3, noise=0.5), make("incremental-margin")
    model.fit(X[:600], y[:600])
    for start in range(600, 1200, 3):  # Most of these are separable, and some lack a class.
        report = model.partial_fit(X[start : start + 3], y[start : start + 3]).report_
        assert (report.separated, report.converged) == (False, False)
    assert model.score(X, y) > make().fit(X, y).score(X, y) - 0.03


@pytest.mark.parametrize("kernel", [None, "linear"])
def test_warm_start_goes_on(kernel):
    X, y = blobs(noise=1)
    model = make(**TEXTBOOK, kernel=kernel, max_passes=2, warm_start=True).fit(X, y).fit(X, y)
    assert_allclose(model.coef_, make(**TEXTBOOK, max_passes=4).fit(X, y).coef_)


def test_order_of_rows_and_watching_change_nothing():
    X, y = blobs(classes=3, noise=1)
    X, seen = 100 * X + 5, []
    model, watched = make().fit(X, y), make(callback=lambda report: seen.append(1)).fit(X, y)
    assert_array_equal(model.coef_, watched.coef_)
    assert len(seen) == model.report_.passes == len(model.report_.curve)
    assert_array_equal(model.coef_, make().fit(X[::-1], y[::-1]).coef_)
    assert (model.coef_ != make(seed=1).fit(X, y).coef_).any()


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("kernel", [None, "rbf"])
def test_save_and_resume(learner, kernel, tmp_path):
    X, y = blobs(60, 3, noise=0.5)
    X = 30 * X + 200
    whole = make(learner, kernel=kernel).fit(X, y)
    whole.save(tmp_path / "model")
    for copy in (margem.load(tmp_path / "model"), pickle.loads(pickle.dumps(whole))):
        assert_array_equal(copy.decision_function(X), whole.decision_function(X))

    def crash(report):
        if report.passes == 1:
            raise RuntimeError

    settings = {"kernel": kernel, "checkpoint": tmp_path / "run", "checkpoint_seconds": 0}
    with pytest.raises(RuntimeError):
        make(learner, callback=crash, **settings).fit(X, y)
    resumed = make(learner, **settings).fit(X, y)
    assert_array_equal(resumed.decision_function(X), whole.decision_function(X))


def test_a_damaged_expansion_is_refused(tmp_path):
    model = make(kernel="rbf").fit(*blobs())
    numbers, vectors, table = model.composition_.learner.expansion
    model.composition_.learner.expansion = numbers, vectors[1:], table
    model.save(tmp_path / "model")
    with pytest.raises(margem.ModelFileError):
        margem.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"initial": [1, 2]}, "one for each weight"),
        ({"initial": "high"}, "one for each weight"),
        ({"initial": 1, "kernel": "rbf"}, "starts from zero"),
        ({"pinned": {0: 1}, "kernel": "rbf"}, "no weights to constrain"),
        ({"rate": 1e308}, "overflowed"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(margem.CompositionError, match=message), np.errstate(all="ignore"):
        make(**settings).fit(*blobs(noise=1))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "settings",
    [{}, {"kernel": "rbf"}, {"learner": "delta-rule"}, {"learner": "incremental-margin"}],
    ids=str,
)
def test_check_estimator(settings):
    check_estimator(make(**settings))
