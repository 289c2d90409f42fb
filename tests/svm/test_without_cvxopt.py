"""Without CVXOPT the other solvers reach the same optimum, and what needs it says so."""

import sys

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, make_classification, make_moons

import margem


@pytest.fixture(autouse=True)
def hide_cvxopt(monkeypatch):
    monkeypatch.setitem(sys.modules, "cvxopt", None)


def choices(noise=1.0):
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 5, 3))
    return X, (X @ [2.0, -1.0, 0.5] + noise * random.normal(size=(200, 5))).argmax(axis=1)


def unscaled():
    X, y = make_classification(5000, 8, flip_y=0.1, random_state=0)
    return X * 10.0 ** np.arange(-3, 5), y


@pytest.mark.parametrize(
    ("data", "settings", "optimum"),  # The optima are those that CVXOPT finds.
    [
        (unscaled(), {}, 1248.22872),
        (load_breast_cancer(return_X_y=True), {"C": 1e4}, 177682.660),
        (load_breast_cancer(return_X_y=True), {"C": np.inf}, 2.92126013e8),
        (make_moons(2500, noise=0.25, random_state=0), {"kernel": "rbf", "C": 1e6}, 305259528),
    ],
)
def test_problems_that_stall_smo_reach_the_optimum(data, settings, optimum):
    report = margem.compose("classify", **settings).fit(*data).report_
    assert report.converged
    assert report.objective == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize("learner", ["cutting-plane", "structured-smo"])
def test_soft_margins_are_still_certified(learner):
    report = margem.compose("choice", learner=learner, C=1).fit(*choices()).report_
    assert report.converged
    assert report.objective == pytest.approx(115.101, rel=0.01)


@pytest.mark.parametrize("learner", ["cutting-plane", "structured-smo"])
@pytest.mark.parametrize("width", [0, 400])
def test_features_of_very_different_sizes_reach_a_certified_optimum(learner, width):
    X, y = choices()
    X = np.dstack([X * [1e3, 1, 1], np.random.default_rng(1).normal(size=(200, 5, width))])
    model = margem.compose("choice", learner=learner, C=1).fit(X[:40], y[:40])
    assert model.report_.converged
    assert model.score(X[:40], y[:40]) >= 0.6


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("classify", {"solver": "cvxopt"}),
        ("choice", {"learner": "max-margin"}),
        ("choice", {"learner": "cutting-plane", "slacks": 1}),
    ],
)
def test_what_needs_it_says_how_to_get_it(task, settings):
    X, y = choices(noise=0)
    with pytest.raises(margem.PluginError, match=r"^[^\n]* needs CVXOPT; run `pip install cvxopt`"):
        margem.compose(task, **settings).fit(X if task == "choice" else X[:, 0], y)
