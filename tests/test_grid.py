"""Which learners serve which tasks; that they learn them; and that all pass the test kit."""

import contextlib

import numpy as np
import pytest

import margem
from margem import testing
from tests.problems import PROBLEMS

REGISTRY = margem.Registry.discover()
LEARNERS = REGISTRY.names("learner")

pytestmark = pytest.mark.filterwarnings("ignore::margem.ConvergenceWarning")


def fits(task, **keywords):
    with contextlib.suppress(margem.CompositionError):
        return margem.compose(task, **keywords) is not None
    return False


def case(task, **keywords):
    small = PROBLEMS[task]
    return testing.Case(margem.compose(task, **keywords), small.X, small.y, small.outputs)


def needs_solver(learner):
    if learner == "max-margin":
        pytest.importorskip("cvxopt")


def first_task(**keywords):
    return next(task for task in ("choice", *PROBLEMS) if fits(task, **keywords))


def test_every_task_has_a_problem():
    assert sorted(PROBLEMS) == REGISTRY.names("task")


STRUCTURED = {
    *("boosting", "cutting-plane", "fixed-margin", "incremental-margin", "max-margin"),
    *("perceptron", "perturbed", "structured-smo", "subgradient", "zero-margin"),
}
SERVES = {
    "choice": STRUCTURED,
    "classify": STRUCTURED | {"delta-rule", "svm"},
    "markov": {"likelihood", "zero-margin"},
    "matching": STRUCTURED,
    "multilabel": STRUCTURED | {"one-vs-rest", "tree-svm"},
    "route": STRUCTURED,
    "sequence": STRUCTURED,
}


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("task", PROBLEMS)
def test_a_learner_learns_the_tasks_that_it_serves_and_refuses_the_rest(task, learner):
    small = PROBLEMS[task]
    if learner not in SERVES[task]:
        with pytest.raises(margem.CompositionError, match="These would work: learner"):
            margem.compose(task, learner=learner)
        return
    needs_solver(learner)
    model = margem.compose(task, learner=learner)
    model.fit(small.X, small.y)
    assert model.score(small.X, small.y) >= small.good
    assert model.report_.reason


@testing.parametrize(
    *(case(task, max_passes=3) for task in PROBLEMS),
    *(case(first_task(learner=name), learner=name, max_passes=20) for name in LEARNERS),
    *(case("sequence", loss=name, max_passes=2) for name in REGISTRY.names("loss")),
    *(case("choice", kernel=name, max_passes=3) for name in ("linear", "polynomial", "rbf")),
    case("classify", kernel="rbf"),
    case("route", kernel="rbf", max_passes=2),
)
def test_bundled_components_conform(case, check):
    needs_solver(case.model.learner)
    check(case)


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_resumed_run_ends_as_an_unbroken_one(learner, tmp_path):
    def crash(report):
        if report.passes == min(2, unbroken.report_.passes):
            raise ConnectionError

    needs_solver(learner)
    task = first_task(learner=learner)
    X, y = PROBLEMS[task][:2]
    if task == "choice" and learner != "max-margin":
        y = np.append(y[:-2], (y[-2:] + 1) % 3)  # Two wrong answers keep the learner busy.
    settings = {"learner": learner, "max_passes": 6}
    unbroken = margem.compose(task, **settings).fit(X, y)
    model = margem.compose(task, checkpoint=tmp_path / "c", checkpoint_seconds=0, **settings)
    with pytest.raises(ConnectionError):
        model.set_params(callback=crash).fit(X, y)
    model.set_params(callback=None).fit(X, y)
    assert np.array_equal(model.composition_.learner.weights, unbroken.composition_.learner.weights)
    assert model.report_.passes == unbroken.report_.passes


@pytest.mark.parametrize("task", sorted(PROBLEMS.keys() - {"markov"}))
def test_alternatives_start_with_the_prediction(task):
    small = PROBLEMS[task]
    model = margem.compose(task).fit(small.X, small.y)
    best, second = model.alternatives(small.X[0], 2)
    assert np.array_equal(best, model.predict(small.X[:1])[0])
    assert not np.array_equal(best, second)
    (_, top), (_, next_best) = model.alternatives(small.X[0], 2, scores=True)
    assert model.decoder().sign * (top - next_best) >= -1e-12
