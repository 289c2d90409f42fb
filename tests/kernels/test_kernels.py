import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import pairwise_kernels

import margem

REGISTRY = margem.Registry.discover()
SETTINGS = {
    "linear": {},
    "polynomial": {"gamma": 0.3, "degree": 5, "coef0": 1.5},
    "poly": {"gamma": 0.3, "degree": 2, "coef0": 0},
    "rbf": {"gamma": 0.05},
    "sigmoid": {"gamma": 0.1, "coef0": -0.5},
}


def fitted(name, rows, weights=None, **settings):
    kernel = REGISTRY.get("kernel", name)(**settings)
    kernel.fit(rows, weights)
    return kernel


def table(count, width, share, seed=0):
    random = np.random.default_rng(seed)
    return random.normal(size=(count, width)) * (random.random((count, width)) < share)


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize(("width", "share"), [(5, 1), (120, 0.08), (2100, 0.004)])
def test_every_layout_agrees_with_scikit_learn(name, width, share):
    left, right = table(300, width, share), table(290, width, share, 1)
    expected = pairwise_kernels(left, right, metric=name, **SETTINGS[name])
    for first in (left, sparse.csr_matrix(left)):
        for second in (right, sparse.csr_array(right), sparse.csr_array(right[:1])):
            kernel = fitted(name, second, **SETTINGS[name])
            found = kernel.matrix(first, second)
            np.testing.assert_allclose(found, expected[:, : second.shape[0]], 1e-11, 1e-12)
        np.testing.assert_allclose(kernel.diagonal(first), kernel.matrix(first, first).diagonal())


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize("share", [1, 0.1])
@pytest.mark.parametrize("scale", [1e-3, 1, 30])
def test_single_precision_stays_within_its_bound(name, share, scale):
    rows = table(400, 90, share) * scale
    kernel = fitted(name, rows, **SETTINGS[name])
    rough = kernel.prepare(rows, rough=True)
    error = abs(kernel.against(rough)(rough) - kernel.matrix(rows, rows)).max()
    assert 0 < error <= kernel.rounding(rough)


def test_the_exponential_is_exact_over_its_whole_range():
    x = np.linspace(0, 24, 5000)[:, None]
    found = REGISTRY.get("kernel", "rbf")(gamma=1).matrix(x, np.zeros((1, 1)))
    np.testing.assert_allclose(found, np.exp(-(x**2)), rtol=2e-13)


def test_a_large_offset_costs_no_precision():
    rows = table(50, 3, 1) + 1e9
    expected = np.exp(-cdist(rows, rows, "sqeuclidean"))
    np.testing.assert_allclose(fitted("rbf", rows, gamma=1).matrix(rows, rows), expected, 1e-10)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_automatic_gamma(form):
    rows = np.array([[0.0], [1], [3], [4]])
    assert fitted("rbf", form(rows)).fitted_gamma == pytest.approx(0.4)
    assert fitted("rbf", form(table(9, 4, 1)), gamma="auto").fitted_gamma == 0.25
    assert fitted("rbf", form(np.ones((4, 2)))).fitted_gamma == 1
    repeated = np.repeat(rows, [2, 0, 1, 3], axis=0)
    weighted = fitted("rbf", form(rows), np.array([2.0, 0, 1, 3]))
    assert weighted.fitted_gamma == pytest.approx(1 / repeated.var())


@pytest.mark.parametrize(("count", "size"), [(0, 5), (5, 0), (1, 700), (2500, 700)])
def test_expand_is_the_product_on_any_thread_count(count, size):
    rows, basis, factors = table(count, 4, 1), table(size, 4, 1, 1), table(size, 3, 1, 2)
    kernel = REGISTRY.get("kernel", "rbf")(gamma=0.5)
    one, three = (kernel.expand(rows, basis, factors, margem.Threads(n)) for n in (1, 3))
    np.testing.assert_allclose(one, kernel.matrix(rows, basis) @ factors, atol=1e-11)
    assert np.array_equal(one, three)


def test_rows_of_unequal_width_are_refused():
    with pytest.raises(margem.InputError, match="120 and of 7"):
        fitted("linear", None).matrix(table(300, 120, 0.05), table(3, 7, 1))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_product_is_one_kernel_times_another(form):
    rows = table(20, 7, 0.7)
    kernel = fitted("product", form(rows), split=3, second="poly", second_degree=2, second_coef0=1)
    x, y = rows[:, :3], rows[:, 3:]
    first = pairwise_kernels(x, metric="rbf", gamma=1 / (3 * x.var()))
    expected = first * (y @ y.T / (4 * y.var()) + 1) ** 2
    np.testing.assert_allclose(kernel.matrix(form(rows), form(rows)), expected, atol=1e-12)
    with pytest.raises(margem.InputError, match="split=7"):
        fitted("product", rows, split=7)


def test_precomputed():
    rows = table(6, 3, 1)
    gram, numbers = rows @ rows.T, np.array([4, 1])
    kernel = fitted("precomputed", gram)
    assert np.array_equal(kernel.matrix(gram[:2], kernel.basis(gram, numbers)), gram[:2, numbers])
    with pytest.raises(margem.InputError, match="square"):
        fitted("precomputed", rows)
    with pytest.raises(margem.InputError, match="symmetric"):
        fitted("precomputed", np.triu(gram))
