"""A machine for each class, against LinearSVC, which minimises the same objective."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_wine, make_blobs
from sklearn.svm import LinearSVC

import margem


def text(count=1500, width=3000, classes=6):
    random = np.random.default_rng(0)
    places = np.arange(count * 10) // 10, width ** random.random(count * 10) - 1
    X = sparse.csr_array((np.ones(count * 10), np.int32(places)), (count, width))
    return X, (X @ random.normal(size=(width, classes))).argmax(axis=1)


def objective(model, X, y, weights):
    signs = np.where(y[:, None] == model.classes_[-len(model.coef_) :], 1, -1)
    slacks = np.maximum(0, 1 - signs * (X @ model.coef_.T + model.intercept_))
    return (np.sum(model.coef_**2) + np.sum(model.intercept_**2)) / 2 + np.sum(weights @ slacks**2)


@pytest.mark.parametrize("data", [text(), text(classes=2), load_wine(return_X_y=True)])
def test_it_reaches_the_optimum_of_linear_svc(data):
    X, y = data
    weights = np.arange(len(y)) % 3.0
    ours = margem.compose("classify", multiclass="ovr", tol=1e-7).fit(X, y, weights)
    theirs = LinearSVC(tol=1e-10, dual=False, max_iter=10_000).fit(X, y, weights)
    best = objective(theirs, X, y, weights)
    assert ours.report_.converged
    assert (
        ours.report_.objective <= objective(ours, X, y, weights) * (1 + 1e-12) <= best * (1 + 2e-7)
    )
    assert ours.report_.objective == pytest.approx(best, rel=1e-4)
    assert np.array_equal(ours.predict(X), theirs.predict(X))


def test_auto_takes_it_for_text_and_for_hundreds_of_classes():
    blobs = make_blobs(600, 20, centers=300, cluster_std=0.1, center_box=(-1, 1), random_state=0)
    for (X, y), machines in (text(), 6), (blobs, 300), ((blobs[0], blobs[1] % 5), 10):
        assert len(margem.compose("classify").fit(X, y).coef_) == machines
    assert len(margem.compose("classify", kernel="linear").fit(*text(300)).coef_) == 15


def test_files_threads_and_checkpoints_change_nothing(tmp_path):
    def crash(report):
        raise RuntimeError

    X, y = text(classes=12)
    model = margem.compose("classify", threads=1).fit(X, y)
    model.save(tmp_path / "model")
    settings = {"threads": 3, "checkpoint": tmp_path / "run", "checkpoint_seconds": 0}
    with pytest.raises(RuntimeError):
        margem.compose("classify", callback=crash, **settings).fit(X, y)
    resumed = margem.compose("classify", **settings).fit(X, y)
    for copy in margem.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), resumed:
        assert np.array_equal(copy.decision_function(X), model.decision_function(X))
    assert np.array_equal(model.predict(X), model.decision_function(X).argmax(axis=1))
    assert model.alternatives(X[:1].toarray()[0], 2)[0] == model.predict(X[:1])[0]


def test_settings_that_it_cannot_use_are_refused():
    with pytest.raises(margem.CompositionError, match="takes no kernel"):
        margem.compose("classify", multiclass="ovr", kernel="rbf").fit(*text(100))
