"""Every solver against an independent certificate, and on the inputs that break other tools."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer, make_classification, make_moons
from sklearn.metrics.pairwise import rbf_kernel

import margem
from margem_svm import qp
from margem_svm.solvers import cache, newton

BOTH = pytest.mark.parametrize("solver", ["auto", "cvxopt"])


def svm(**settings):
    if settings.get("solver") == "cvxopt":
        pytest.importorskip("cvxopt")
    return margem.compose("classify", learner="svm", **settings)


def gap_of(model, X, y, C, gamma=None):
    """Check feasibility, and compute the duality gap from the public attributes alone."""
    signs, c, basis = 2.0 * y - 1, model.dual_coef_[0], model.support_vectors_
    assert abs(c.sum()) <= 1e-9 * abs(c).sum()
    assert np.all((c * signs[model.support_] > 0) & (abs(c) <= C))
    if gamma is None:
        scores, square = X @ model.coef_[0], model.coef_[0] @ model.coef_[0]
        dual_square = np.square(c @ basis).sum()
    else:
        scores = rbf_kernel(X, basis, gamma=gamma) @ c
        square = dual_square = c @ scores[model.support_]
    primal = square / 2 + C * np.maximum(0, 1 - signs * (scores + model.intercept_)).sum()
    dual = abs(c).sum() - dual_square / 2
    assert model.report_.converged
    assert model.report_.objective == pytest.approx(dual, rel=1e-5)
    return (primal - dual) / primal


def words(count, width):
    random = np.random.default_rng(0)
    columns = (width ** random.random(count * 12)).astype(int) - 1
    X = sparse.csr_array((np.full(count * 12, 0.3), (np.arange(count * 12) // 12, columns)))
    scores = X @ random.normal(size=X.shape[1]) + 0.3 * random.normal(size=count)
    return X, scores > np.quantile(scores, 0.7)


@pytest.mark.parametrize("seed", range(12))
def test_all_solvers_solve_the_same_problem(seed):
    random = np.random.default_rng(seed)
    count, width, C = random.integers(4, 120), random.integers(1, 30), 10 ** random.uniform(-3, 1)
    X, y = random.normal(size=(count, width)).round(seed % 3), np.arange(count) % 3 == 0
    found = [
        svm(C=C, solver=solver, tol=1e-6).fit(X, y)
        for solver in ("newton", "working-set", "coordinate", *["cvxopt"] * qp.available())
    ]
    for model in found:
        assert gap_of(model, X, y, C) == pytest.approx(model.report_.gap, abs=1e-6)
        assert model.report_.gap <= 1e-6
        assert model.coef_ == pytest.approx(found[0].coef_, abs=1e-3)


@pytest.mark.parametrize(("C", "scale"), [(1, 1), (1, 1e4), (300, 1), (1e6, 1)])
def test_large_kernel_problems_at_any_scale_and_cost(C, scale):
    X, y = make_moons(2500, noise=0.25, random_state=0)
    model = svm(kernel="rbf", C=C, gamma=1 / scale**2).fit(X * scale + 100 * scale, y)
    X = X * scale + 100 * scale
    gap = gap_of(model, X, y, C, 1 / scale**2) if C < 1e6 else model.report_.gap
    assert model.report_.converged
    assert gap <= 1e-3
    assert model.report_.gap == pytest.approx(gap, abs=2e-5)


@pytest.mark.parametrize("budget", [2**21, 2**23, 2**29])
def test_any_cache_size_and_sparse_rows(budget, monkeypatch):
    monkeypatch.setattr(cache, "_MOST_BYTES", budget)
    X, y = words(2500, 300)
    assert gap_of(svm(kernel="rbf", gamma=0.5).fit(X, y), X, y, 1, 0.5) < 2e-4


@pytest.mark.parametrize("misled", [False, True])
def test_many_rows_go_to_cvxopt_even_if_the_first_guess_is_wrong(misled, monkeypatch):
    pytest.importorskip("cvxopt")
    X, y = make_classification(5000, 8, flip_y=0.1, random_state=0)
    X = X * 10.0 ** np.arange(-3, 5)
    if misled:
        monkeypatch.setattr(
            newton.Newton, "minimise", lambda self, *_: np.copyto(self.residual, 1e3 * X[:, 0])
        )
    model = svm().fit(X, y)
    assert model.report_.details["solver"] == "cvxopt"
    assert gap_of(model, X, y, 1) < 1e-7


@pytest.mark.parametrize(
    ("width", "solver"), [(200, "cvxopt" if qp.available() else "newton"), (100_000, "coordinate")]
)
def test_sparse_linear_problems(width, solver):
    X, y = words(5000, width)
    model = svm().fit(X, y)
    assert model.report_.details["solver"] == solver
    assert gap_of(model, X, y, 1) < 1e-4


@BOTH
def test_unscaled_data(solver):
    model = svm(C=1000, solver=solver).fit(np.arange(1, 6)[:, None] * 1000, [0, 1, 0, 1, 1])
    assert [model.coef_[0, 0], model.intercept_[0]] == pytest.approx([1 / 1500, -5 / 3])
    model = svm(solver=solver).fit([[-2e4], [-1e4], [1e4], [3e4]], [0, 0, 1, 1])
    assert model.coef_[0, 0] == pytest.approx(1e-4)
    assert model.support_.tolist() == [1, 2]


@BOTH
def test_scaling_the_features_is_scaling_the_cost(solver):
    X, y = make_moons(120, noise=0.3, random_state=0)
    costly, huge = svm(C=1e8, solver=solver).fit(X, y), svm(solver=solver).fit(X * 1e8, y)
    assert gap_of(costly, X, y, 1e8) < 1e-8
    assert huge.report_.converged
    assert huge.coef_ * 1e8 == pytest.approx(costly.coef_, rel=1e-5)


@BOTH
@pytest.mark.parametrize("C", [1e-6, 1e4])
def test_cvxopt_and_smo_keep_the_same_support_vectors_and_bias(solver, C):
    X, y = make_moons(120, noise=0.3, random_state=0)
    expected = svm(kernel="rbf", C=C, solver="working-set", tol=1e-7).fit(X, y)
    model = svm(kernel="rbf", C=C, solver=solver, tol=1e-7).fit(X, y)
    assert np.array_equal(model.support_, expected.support_)
    assert model.intercept_ == pytest.approx(expected.intercept_, rel=1e-3)


@pytest.mark.parametrize("unit", [1, 1000])
def test_automatic_gamma_does_not_depend_on_units(unit):
    model = svm(kernel="rbf").fit(np.array([[0], [1], [3], [4]]) * unit, [0, 0, 1, 1])
    assert model.decision_function([[1.5 * unit]])[0] == pytest.approx(-0.593, abs=5e-4)


def test_an_indefinite_kernel_is_named():
    with pytest.warns(margem.ConvergenceWarning, match="indefinite"):
        model = svm(kernel="precomputed").fit([[1, 5], [5, 1]], [1, -1])
    assert model.dual_coef_.tolist() == [[-1, 1]]
    with pytest.raises(margem.InputError, match="indefinite"):
        svm(kernel="precomputed", solver="cvxopt").fit([[1, 5], [5, 1]], [1, -1])


@pytest.mark.parametrize("solver", ["auto", "cvxopt", "working-set", "coordinate", "newton"])
def test_hard_margin(solver):
    X, xor = np.array([[0, 0], [1, 1], [0, 1], [1, 0]]), [0, 0, 1, 1]
    model = svm(C=np.inf, solver=solver).fit(X, [0, 1, 0, 0])
    assert model.report_.margin == pytest.approx(8**-0.5)
    with pytest.raises(margem.NotSeparableError, match="finite C"):
        svm(C=np.inf, solver=solver).fit(X, xor)


@BOTH
def test_a_quadratic_kernel_separates_xor(solver):
    X = [[0, 0], [1, 1], [0, 1], [1, 0]]
    model = svm(C=np.inf, kernel="poly", degree=2, coef0=1, solver=solver).fit(X, [0, 0, 1, 1])
    assert model.decision_function(X) == pytest.approx([-1, -1, 1, 1])


def test_a_very_thin_margin_is_found():
    X, y = load_breast_cancer(return_X_y=True)
    model = svm(C=np.inf).fit(X, y)
    assert ((2 * y - 1) * model.decision_function(X)).min() == pytest.approx(1)
    assert model.report_.gap < 1e-6


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_many_inseparable_rows(kernel):
    X, y = make_moons(2500, noise=0.3, random_state=0)
    with pytest.raises(margem.NotSeparableError, match="classes 0 and 1"):
        svm(C=np.inf, kernel=kernel).fit(X, y)
    with pytest.raises(margem.NotSeparableError, match=r"X\[0\] and X\[2\] are equal"):
        svm(C=np.inf, kernel=kernel).fit([[1], [2], [1]], [0, 0, 1])


@BOTH
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_constant_features_give_the_larger_class(solver, kernel):
    model = svm(kernel=kernel, solver=solver).fit(np.full((5, 2), 3.0), [0, 1, 1, 0, 1])
    assert model.report_.objective == pytest.approx(4)
    assert model.predict([[3, 3]]).tolist() == [1]


@pytest.mark.filterwarnings("ignore:overflow")
def test_what_cannot_be_done_is_refused():
    X, y = make_moons(9000, random_state=0)
    with pytest.raises(margem.InputError, match="linear kernel"):
        svm(kernel="rbf", solver="coordinate").fit(X, y)
    with pytest.raises(margem.InputError, match="infinity"):
        svm(kernel="poly", gamma=1e200).fit(X[:50], y[:50])
    with pytest.raises(margem.CompositionError, match="above 0"):
        svm(C=0)
    with pytest.raises(margem.InputError, match="too many rows"):
        svm(kernel="rbf", solver="cvxopt").fit(X, y)


def test_stopping_short_is_reported():
    X, y = load_breast_cancer(return_X_y=True)
    with pytest.warns(margem.ConvergenceWarning, match="duality gap"):
        model = svm(C=1e4, solver="working-set", max_passes=1).fit(
            X[:100], y[:100] ^ (X[:100, 1] > 20)
        )
    assert not model.report_.converged
