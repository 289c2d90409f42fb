"""What each plugin can do with only the core beside it. tox names the plugin in ALONE."""

import os

import numpy as np
import pytest

import margem
from tests.core import toy

ALONE = os.environ.get("ALONE")
X, y = toy.examples()


def plugin(name):
    return pytest.mark.skipif(ALONE not in (None, name), reason=f"needs the {name} plugin")


@pytest.mark.skipif(not ALONE, reason="every plugin is installed")
def test_nothing_else_is_installed_and_everything_loads():
    registry = margem.Registry.discover()
    assert {found.name for found in registry.plugins} == {"core", ALONE}
    assert registry.problems() == []


@plugin("kernels")
def test_kernels():
    assert toy.registry().compose("toy", kernel="rbf").fit(X, y).score(X, y) > 0.9


@plugin("labels")
def test_labels():
    assert margem.compose("choice", learner=toy.Steps).fit(X, y).score(X, y) > 0.9


@plugin("perceptron")
def test_perceptron():
    assert toy.registry().compose("toy", learner="perceptron").fit(X, y).score(X, y) > 0.9


@plugin("svm")
def test_svm():
    assert toy.registry().compose("toy", learner="cutting-plane").fit(X, y).score(X, y) > 0.85


@plugin("planning")
def test_planning():
    from margem_planning import shortest_path

    assert shortest_path(np.array([[1.0, 2, 9]]), (0, 0), (0, 2)).cost == 7
    with pytest.raises(margem.PluginError, match="margem-perceptron"):
        margem.Registry.discover(blocked=["perceptron"]).compose("route")


@plugin("markov")
def test_markov():
    from margem_markov import random_graph, simulate

    run = list(simulate(random_graph(100, 0.1), 0.8, 0.98, 20))
    assert margem.compose("markov").fit(run[:-1], run[1:]).p_ == pytest.approx(0.8, abs=0.02)
