"""The svm learner as users meet it: published figures, SVC's answers, files and interruptions."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_iris, load_svmlight_file, make_classification
from sklearn.metrics import confusion_matrix
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

import margem
from margem_svm.solvers import working_set


def svm(**settings):
    if settings.get("solver") == "cvxopt":
        pytest.importorskip("cvxopt")
    return margem.compose("classify", learner="svm", **settings)


def generated(count, width=6, classes=2):
    shape = {"n_informative": 4, "n_redundant": 0, "n_clusters_per_class": 1, "flip_y": 0.05}
    return make_classification(count, width, n_classes=classes, random_state=0, **shape)


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


class Laplacian(margem.Kernel):
    def matrix(self, left, right):
        return laplacian_kernel(left, right, gamma=0.1)


@pytest.mark.parametrize("solver", ["auto", "cvxopt", "working-set", "coordinate", "newton"])
def test_ripley(ripley, solver):
    train, test = (
        np.loadtxt(ripley / name, delimiter=",", skiprows=1) for name in ("train.csv", "test.csv")
    )
    model = svm(C=100, solver=solver, tol=1e-6).fit(train[:, :2], train[:, 2])
    assert model.coef_[0] == pytest.approx([1.28040402, 8.37603452], rel=1e-5)
    assert model.intercept_[0] == pytest.approx(-4.116937, rel=1e-5)
    assert model.report_.objective == pytest.approx(8729.49914, rel=1e-8)
    assert len(model.support_) == 89
    table = confusion_matrix(test[:, 2], model.predict(test[:, :2]))
    assert table.tolist() == [[451, 49], [54, 446]]


@pytest.mark.parametrize("solver", ["auto", "cvxopt"])
def test_libsvms_figures_on_heart(shared, solver):
    X, y = load_svmlight_file(shared / "classification" / "heart_scale")
    model = svm(kernel="rbf", gamma="auto", solver=solver).fit(X, y)
    assert model.report_.objective == pytest.approx(100.877288, rel=1e-6)
    assert model.intercept_[0] == pytest.approx(-0.424462, abs=5e-4)
    assert (len(model.support_), np.sum(abs(model.dual_coef_) == 1)) == (132, 107)


def test_libsvms_figures_on_the_practical_guide(shared):
    folder = shared / "classification"
    (X, y), (T, t) = (load_svmlight_file(folder / f"svmguide1{part}.gz") for part in ("", ".t"))
    assert svm(kernel="rbf", gamma=0.25).fit(X, y).score(T, t) == pytest.approx(0.66925)
    scaler = MinMaxScaler((-1, 1)).fit(X.toarray())
    X, T = scaler.transform(X.toarray()), scaler.transform(T.toarray())
    model = svm(kernel="rbf", gamma=0.25).fit(X, y)
    assert model.report_.objective == pytest.approx(507.307046, rel=1e-6)
    # One test row lies 0.0002 from the boundary, so its side depends on where a solver stops.
    assert model.score(T, t) == pytest.approx(0.9615, abs=1.01 / len(t))
    assert svm(kernel="rbf", C=2, gamma=2).fit(X, y).score(T, t) == pytest.approx(0.96875)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_same_answers_as_svc(kernel, classes, form):
    X, y = generated(200, classes=classes)
    X, y = form(X), np.array(list("dbca"))[y]
    settings = {
        "kernel": kernel,
        "C": 2,
        "tol": 1e-7,
        "class_weight": {"b": 3},
        "break_ties": False,
    }
    ours, theirs = svm(**settings).fit(X, y), SVC(**settings).fit(X, y)
    names = ["support_", "n_support_", "support_vectors_", "dual_coef_", "intercept_"]
    for name in names + ["coef_"] * (kernel == "linear"):
        expected = dense(getattr(theirs, name))
        np.testing.assert_allclose(dense(getattr(ours, name)), expected, atol=5e-3, err_msg=name)
    assert np.array_equal(ours.predict(X), theirs.predict(X))
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)


def test_pair_scores_ties_and_sample_weights_as_svc():
    X, y = generated(300, classes=5)
    weights, T = np.random.default_rng(0).uniform(0.1, 3, 300), generated(2000)[0]
    for options in ({"decision_function_shape": "ovo", "break_ties": False}, {"break_ties": True}):
        settings = {"kernel": "rbf", "gamma": 0.2, "tol": 1e-8, **options}
        ours, theirs = (make(**settings).fit(X, y, sample_weight=weights) for make in (svm, SVC))
        np.testing.assert_allclose(
            ours.decision_function(X), theirs.decision_function(X), atol=1e-5
        )
        assert np.array_equal(ours.predict(T), theirs.predict(T))


def test_labels_from_single_precision_are_those_of_double():
    X, y = generated(3000)
    model = svm(kernel="rbf").fit(X, y)
    low, high = (np.repeat(X[model.predict(X) == side][:100], 30, axis=0) for side in (0, 1))
    for _ in range(25):  # Close in on the boundary, far below what single precision resolves.
        middle = (low[::30] + high[::30]) / 2
        above = np.repeat(model.decision_function(middle) > 0, 30)[:, None]
        middle = np.repeat(middle, 30, axis=0)
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    assert not model.predict(low).any()
    assert model.predict(high).all()


def test_a_class_without_weight_is_never_predicted():
    X, y = load_iris(return_X_y=True)
    for kernel in ("linear", "rbf"):
        model = svm(kernel=kernel).fit(X, y, sample_weight=y != 1)
        assert set(model.predict(X)) == {0, 2}
    with pytest.raises(margem.InputError, match="two classes"):
        svm().fit(X, y, sample_weight=y == 1)


@pytest.mark.parametrize(
    ("solver", "count"), [("auto", 150), ("cvxopt", 150), ("working-set", 2100)]
)
def test_precomputed_and_a_kernel_with_only_matrix(solver, count):
    X, y = generated(count)
    gram = laplacian_kernel(X, gamma=0.1)
    expected = SVC(kernel="precomputed", tol=1e-6).fit(gram, y).decision_function(gram[:50])
    for kernel, rows in (("precomputed", gram), (Laplacian(), X)):
        model = svm(kernel=kernel, solver=solver, tol=1e-6).fit(rows, y)
        np.testing.assert_allclose(model.decision_function(rows[:50]), expected, atol=1e-4)


def test_searches_and_cross_validation():
    X, y = load_iris(return_X_y=True)
    grid = {"C": [0.01, 10], "gamma": [0.1, 100]}
    assert GridSearchCV(svm(kernel="rbf"), grid, cv=2).fit(X, y).best_params_ == {
        "C": 10,
        "gamma": 0.1,
    }
    assert cross_val_score(svm(kernel="precomputed"), rbf_kernel(X), y, cv=3).min() > 0.9


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kernel", [None, "rbf"])
def test_check_estimator(kernel):
    results = check_estimator(svm(kernel=kernel), on_fail=None)
    assert len(results) > 50
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("kernel", [None, "rbf", "product", "precomputed"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_save_load_and_pickle(kernel, form, tmp_path):
    X, y = generated(90, classes=3)
    X = form(rbf_kernel(X) if kernel == "precomputed" else X)
    model = svm(kernel=kernel).fit(X, y)
    expected = model.decision_function(X)
    model.save(tmp_path / "model")
    for copy in (margem.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.decision_function(X), expected)


@pytest.mark.parametrize("field", ["support", "counts", "basis", "coefficients", "biases"])
@pytest.mark.parametrize("damage", [lambda array: array[1:], lambda array: array * np.nan])
def test_a_damaged_model_is_refused(field, damage, tmp_path):
    model = svm(kernel="rbf").fit(*generated(90, classes=3))
    learner = model.composition_.learner
    setattr(learner, field, damage(getattr(learner, field)))
    model.save(tmp_path / "model")
    with pytest.raises(margem.ModelFileError):
        margem.load(tmp_path / "model")


@pytest.mark.parametrize(("count", "classes"), [(5000, 2), (1500, 3)])
def test_threads_do_not_change_the_result(count, classes):
    X, y = generated(count, classes=classes)
    one, three = (svm(kernel="rbf", threads=n).fit(X, y) for n in (1, 3))
    assert np.array_equal(one.dual_coef_, three.dual_coef_)
    assert np.array_equal(one.decision_function(X), three.decision_function(X))


def test_a_checkpoint_resumes_bit_for_bit(tmp_path, monkeypatch):
    def crash(report):
        if report.passes == 2:
            raise RuntimeError

    monkeypatch.setattr(working_set, "_WORK", 5e5)
    X, y = generated(3000)
    settings = {"kernel": "rbf", "checkpoint": tmp_path / "saved", "checkpoint_seconds": 0}
    with pytest.raises(RuntimeError):
        svm(**settings, callback=crash).fit(X, y)
    resumed, unbroken = svm(**settings).fit(X, y), svm(kernel="rbf").fit(X, y)
    assert resumed.report_.passes == unbroken.report_.passes > 2
    assert np.array_equal(resumed.dual_coef_, unbroken.dual_coef_)


@pytest.mark.filterwarnings("ignore::margem.ConvergenceWarning")
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_an_interrupted_pass_leaves_what_it_reached(kernel, monkeypatch):
    def count_calls(problem, count):
        calls.append(count)
        if len(calls) == 6:
            raise KeyboardInterrupt

    calls, model, (X, y) = [], svm(kernel=kernel), generated(3000)
    monkeypatch.setattr(margem.Problem, "count_calls", count_calls)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert (model.report_.passes, model.report_.converged, model.report_.gap) == (0, False, None)
    assert model.score(X, y) > 0.8


@pytest.mark.parametrize("kernel", [None, "rbf"])
def test_tied_votes_follow_the_decision_function(kernel):
    X, y = generated(60, 4, classes=5)
    model, T = svm(kernel=kernel).fit(X, y), np.random.default_rng(0).normal(0, 2, (3000, 4))
    assert np.array_equal(model.predict(T), model.decision_function(T).argmax(axis=1))
    by_order = svm(kernel=kernel, break_ties=False).fit(X, y).predict(T)
    assert (by_order != model.predict(T)).any()
