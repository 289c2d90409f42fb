import copy

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import margem
from margem import sparse
from tests.core import toy

REGISTRY = toy.registry()
X, y = toy.examples()


class Quadratic(margem.Kernel):
    rate: float = margem.setting(1.0, "A setting with the same name as the learner's.", above=0)

    def matrix(self, left, right):
        return (left @ right.T + 1) ** 2


class Dot(margem.Kernel):
    def matrix(self, left, right):
        return left @ right.T


class Greedy(toy.Largest):
    gives, k_best = set(), None


def test_a_keyword_goes_to_its_one_owner():
    parts = REGISTRY.compose("toy", kernel=Quadratic, kernel__rate=2, sense="cost").composition()
    assert (parts.kernel.rate, parts.learner.rate, parts.task.sense) == (2, 1, "cost")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"rat": 1}, "Did you mean 'rate'"),
        ({"random_state": 1}, "Did you mean 'seed'"),
        ({"learner": "toi"}, "Did you mean 'toy'"),
        ({"kernel": Quadratic, "rate": 2}, "learner__rate or kernel__rate"),
        ({"rate": 0}, "must be a number above 0"),
        ({"rate": float("nan")}, "must be a number"),
        ({"max_passes": 2.5}, "whole number"),
        ({"sense": "up"}, "'reward' or 'cost'"),
        ({"loss": "zero-one", "oracle": Greedy}, "runner-up.*would work: oracle toy; loss hamming"),
    ],
)
def test_refusals_say_what_would_work(keywords, message):
    with pytest.raises(margem.CompositionError, match=message):
        REGISTRY.compose("toy", **keywords)


def test_a_kernels_setting_without_the_kernel_names_it():
    class Wide(Dot):
        width: float = margem.setting(1.0, "A width.")

    class Kernels:
        @margem.hookimpl
        def margem_kernels(self):
            return {"wide": Wide}

    (registry := toy.registry()).register(Kernels())
    with pytest.raises(margem.CompositionError, match="choose one that has it: wide"):
        registry.compose("toy", width=2)


def test_an_instance_is_never_changed():
    learner = toy.Steps(rate=3)
    model = REGISTRY.compose("toy", learner=learner, max_passes=2).fit(X, y)
    assert (learner.weights, learner.max_passes) == (None, 100)
    assert model.composition_.learner.rate == 3


def test_the_model_is_an_estimator():
    model = REGISTRY.compose("toy", rate=0.5)
    with pytest.raises(NotFittedError):
        model.predict(X)
    assert clone(model).get_params()["rate"] == 0.5
    assert model.partial_fit.__name__ == "partial_fit"
    search = GridSearchCV(model, {"max_passes": [1, 50]}, cv=2).fit(X, y)
    assert search.best_score_ > 0.9


def test_costs_are_rewards_negated():
    reward, cost = (REGISTRY.compose("toy", sense=s).fit(X, y) for s in ("reward", "cost"))
    assert cost.coef_ == pytest.approx(-reward.coef_)
    assert cost.predict(X) == y


def test_constraints_hold_after_training():
    model = REGISTRY.compose("toy", pinned={0: 2.0}, inequalities=([[1, 1]], [1.5])).fit(X, y)
    assert model.coef_ == pytest.approx([2, -0.5])
    with pytest.raises(margem.CompositionError, match="index from 0 to 1"):
        model.set_params(pinned={2: 1}).fit(X, y)


def test_a_linear_kernel_takes_the_primal_steps():
    primal, dual = (REGISTRY.compose("toy", kernel=k).fit(X, y) for k in (None, Dot))
    assert (dual.dual_coef_ @ dual.support_vectors_)[0] == pytest.approx(primal.coef_)
    assert dual.report_.passes == primal.report_.passes


def test_a_kernel_on_parts_learns_what_a_line_cannot():
    def nearest_the_origin(rows):
        return np.argmin(np.square(rows).sum(axis=2), axis=1).tolist()

    new = toy.examples(seed=1)[0]
    linear, curved = (
        REGISTRY.compose("toy", kernel=kernel)
        .fit(X, nearest_the_origin(X))
        .score(new, nearest_the_origin(new))
        for kernel in (None, Quadratic)
    )
    assert linear < 0.5 < 0.8 < curved


@pytest.mark.parametrize("width", [0.3, 3.0])
def test_kernel_features_have_the_kernel_as_their_inner_product(width):
    class Bell(margem.Kernel):
        def matrix(self, left, right):
            return np.exp(-np.square(left[:, None] - right).sum(axis=2) / width**2)

    many = toy.examples(200)
    model = copy.deepcopy(REGISTRY.compose("toy", kernel=Bell, max_passes=1).fit(*many))
    problem, rows = model.problem(*many), np.concatenate(many[0][:50])
    batch = problem.features.scores_many(
        problem.encoded, np.arange(1), weights := model.composition_.learner.weights
    )
    assert problem.features.scores(problem.encoded[0], weights) == pytest.approx(batch[0], abs=1e-4)
    lifted = np.array(
        [
            sparse.to_dense(problem.features.features(x, sparse.indicator([row])), problem.size)
            for x in problem.encoded[:50]
            for row in range(4)
        ]
    )
    assert lifted @ lifted.T == pytest.approx(Bell().matrix(rows, rows), abs=1e-4)


def test_an_indefinite_kernel_is_refused():
    class Indefinite(margem.Kernel):
        def matrix(self, left, right):
            return np.tanh(left @ right.T - 1)

    with pytest.raises(margem.InputError, match="not positive semidefinite"):
        REGISTRY.compose("toy", kernel=Indefinite).fit(X, y)


def test_an_oracle_that_misses_a_known_output_is_caught():
    class Smallest(toy.Largest):
        def best(self, x, scores):
            return int(scores.argmin())

    with pytest.raises(margem.OracleError, match="worse than the true one"):
        REGISTRY.compose("toy", oracle=Smallest).fit(X, y)


def test_training_outputs_as_the_only_rivals():
    model = REGISTRY.compose("toy", rivals="training").fit(X[:2], [0, 1])
    problem = model.problem(X[:2], [0, 1])
    weights = np.random.default_rng(0).normal(size=(20, 2))
    assert {problem.rival(0, w, runner_up=True).output for w in weights} == {1}


def test_three_functions_make_a_problem():
    def oracle(x, weights, truth):
        return max(
            range(4), key=lambda row: x[row] @ weights + (truth is not None and row != truth)
        )

    model = margem.from_functions(
        lambda x, row: x[row], lambda a, b: a != b, oracle, learner=toy.Steps
    )
    assert model.fit(X, y).predict(X) == y
    assert model.problem(X, y).rival(0, np.zeros(2), loss=True).loss == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([], []), "at least one"),
        ((X, y[1:]), "40 inputs and 39"),
        ((X, y, [-1] * 40), "none negative"),
    ],
)
def test_bad_examples_are_refused(arguments, message):
    with pytest.raises(margem.InputError, match=message):
        REGISTRY.compose("toy").fit(*arguments)
