"""A report claims only what was checked, and a setting is used or refused."""

import pickle

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import margem
from margem.training import rivals
from tests.core import toy

REGISTRY = toy.registry()
X, y = toy.examples()


class Margin(margem.Learner):
    """Reports the margin of fixed weights as if it were the largest."""

    gives = {"certified"}

    def step(self, problem, report):
        self.weights = np.array([1.0, 0.0])
        found = problem.rivals(self.weights, runner_up=True)
        leads = margem.sparse.dots(*found.differences, self.weights)[0]
        report.converged, report.gap, report.margin = True, 0.0, leads.min()


def margin(first, **keywords):
    examples = [np.array(first, float), np.array([[1.0, 0], [-1, 0]])]
    return REGISTRY.compose("toy", learner=Margin, **keywords).fit(examples, [0, 0]).report_


def test_the_runner_up_is_found_behind_many_outputs_with_the_true_features():
    report = margin([[1, 0]] * 300 + [[0.9, 0]])
    assert report.converged
    assert report.margin == pytest.approx(0.1)


def test_rounding_error_is_no_rival_but_a_small_unit_is():
    assert margin([[0.1 + 0.2, 0], [0.3, 0]]).margin == 2
    assert margin([[1e-9, 1e9], [0, 1e9]]).margin == pytest.approx(1e-9, abs=0)


def test_a_search_that_gives_up_certifies_nothing(monkeypatch):
    monkeypatch.setattr(rivals, "_EFFORT", 32)
    report = margin([[1, 0]] * 33 + [[0.9, 0]])
    assert (report.converged, report.margin, report.gap) == (False, None, None)
    assert "too many outputs" in report.reason


def test_an_oracle_that_says_nothing_certifies_nothing():
    class Silent(toy.Largest):
        gives = set()

    report = margin([[1, 0], [0, 0]], oracle=Silent)
    assert (report.converged, report.gap, report.completed) == (False, None, True)


@pytest.mark.parametrize("constraint", [{"pinned": {1: 3.0}}, {"inequalities": ([[-1, 0]], [0])}])
def test_a_learner_that_ignores_constraints_is_refused(constraint):
    with pytest.raises(margem.CompositionError, match="did not keep to"):
        margin([[1, 0], [0, 0]], **constraint)


def test_running_the_planned_passes_is_no_failure():
    report = REGISTRY.compose("toy", max_passes=2).fit(*toy.examples(noise=1.0)).report_
    assert report.completed
    assert not report.converged
    assert "planned" in report.reason
    assert not REGISTRY.compose("toy", time_limit=1e-9).fit(X, y).report_.completed


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"gives": {"exakt"}}, "Did you mean 'exact'"),
        ({"gives": {"k-best"}, "k_best": None}, "has no method k_best"),
        ({"k_best": lambda self, x, scores: []}, r"must take \(self, x, scores, k\)"),
    ],
)
def test_abilities_are_checked_against_the_real_methods(members, message):
    with pytest.raises(margem.PluginError, match=message):
        REGISTRY.compose("toy", oracle=type("Odd", (toy.Largest,), members))


def test_assigning_a_setting_changes_it():
    model = REGISTRY.compose("toy")
    model.rate = 0.25
    assert model.rate == clone(model).get_params()["rate"] == 0.25
    assert model.fit(X, y).coef_ == pytest.approx(REGISTRY.compose("toy").fit(X, y).coef_ / 4)
    with pytest.raises(margem.CompositionError, match="max_passes"):
        model.max_iter = 3


def test_routed_sample_weights_arrive_unless_declined():
    weights, model = np.arange(40.0), REGISTRY.compose("toy", max_passes=1)
    expected = clone(model).fit(X, y, weights).coef_
    with sklearn.config_context(enable_metadata_routing=True):
        assert (make_pipeline(model).fit(X, y, sample_weight=weights)[0].coef_ == expected).all()
        declined = make_pipeline(clone(model.set_fit_request(sample_weight=False)))
        with pytest.raises(TypeError, match="not routed"):
            declined.fit(X, y, sample_weight=weights)
    assert (pickle.loads(pickle.dumps(model)).coef_ == expected).all()
