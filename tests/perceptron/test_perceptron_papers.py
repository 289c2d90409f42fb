"""The published results of Coelho 2015 and Viegas 2017."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import margem

TEXTBOOK = {"learner": "perceptron", "average": False, "shuffle": False}
LENGTH_WEIGHT = {"5x5": 6.0, "10x10": 18.0}
LARGEST = {"5x5": 0.2017733, "10x10": 4.690416}

TABLE_3 = [
    [1.85328, 6.78181, 5.41730, 8.28887, 4.58230, 17.24983],
    [5.94681, 2.13840, 5.41730, 2.38279, 7.31132, 15.70202],
    [5.94681, 6.78181, 2.54572, 6.47632, 5.39693, 9.83668],
    [5.94681, 6.78181, 2.54572, 2.38279, 5.39693, 15.74276],
    [3.40108, 6.78181, 2.87157, 6.47632, 2.21987, 8.43144],
    [4.58230, 4.05279, 5.41730, 7.84083, 5.94681, 3.97133],
]
TABLE_10 = [
    [5.837683, 34.539030, 9.891829, 20.829427],
    [12.742624, 10.529318, 11.095180, 23.458175],
    [17.018817, 42.332158, 9.168386, 24.568410],
    [10.780016, 23.529803, 14.347092, 8.846060],
]


def fit_maps(data, name, **settings):
    table = np.loadtxt(data / "thesis" / f"maps_{name}.csv", delimiter=",", skiprows=1)
    paths = int(table[:, 1].max())
    X, y = table[:, 2:6].reshape(-1, paths, 4), table[:, 6].reshape(-1, paths).argmax(axis=1)
    settings = {"sense": "cost", "pinned": {3: LENGTH_WEIGHT[name]}} | settings
    model = margem.compose("choice", **settings).fit(X, y)
    assert model.score(X, y) == 1
    return model, X


@pytest.mark.parametrize("kernel", [None, "linear"])
def test_ripley(ripley, kernel):
    train, test = (
        np.loadtxt(ripley / f"{part}.csv", delimiter=",", skiprows=1) for part in ("train", "test")
    )
    model = margem.compose("classify", **TEXTBOOK, kernel=kernel, rate=1, max_passes=100)
    model.fit(train[:, :2], train[:, 2])
    assert_allclose(model.coef_, [[1.01109706, 7.24424665]], atol=1e-8)
    assert model.intercept_ == [-2]
    cells = np.bincount((2 * test[:, 2] + model.predict(test[:, :2])).astype(int))
    assert cells.tolist() == [259, 241, 6, 494]
    report = model.report_
    assert (report.passes, report.converged, report.separated) == (100, False, False)


@pytest.mark.parametrize(
    ("name", "weights", "margin", "table"),
    [
        ("5x5", [1.1, 0.9, -4.7, 6], 0.081463, TABLE_3),
        ("10x10", [3.7, 3.1, -13.1, 18], 0.565861, TABLE_10),
    ],
)
def test_structured_perceptron(data, name, weights, margin, table):
    model, X = fit_maps(data, name, **TEXTBOOK, initial=0.1, rate=0.2)
    assert_allclose(model.coef_, weights)
    assert model.report_.converged
    assert model.report_.margin == pytest.approx(margin, abs=1e-6)
    assert_allclose(X @ model.coef_ / np.linalg.norm(model.coef_[:3]), table, atol=2e-5)


@pytest.mark.parametrize("kernel", [None, "linear"])
@pytest.mark.parametrize("name", LARGEST)
def test_largest_margin(data, name, kernel):
    model, _ = fit_maps(data, name, learner="incremental-margin", kernel=kernel)
    assert model.report_.converged
    assert model.report_.margin == pytest.approx(LARGEST[name], rel=1e-4)
    if name == "5x5" and not kernel:
        assert_allclose(model.coef_, [1, 1, -4.75, 6], atol=0.02)


def test_the_thesis_search_alone_nears_the_largest_margin(data):
    settings = {"learner": "incremental-margin", "exact": False, "rate": 0.001, "tol": 0.02}
    report = fit_maps(data, "5x5", **settings)[0].report_
    assert 0.98 * LARGEST["5x5"] < report.margin <= LARGEST["5x5"]
    assert not report.converged
    assert "did not prove" in report.reason


@pytest.mark.parametrize("length", [0.006, 6000.0])
def test_default_steps_suit_any_pinned_scale(data, length):
    model, _ = fit_maps(data, "5x5", learner="perceptron", pinned={3: length})
    assert model.report_.converged
    assert model.coef_[3] == length
