"""Named pytest checks for the authors of components.

    @margem.testing.parametrize(Case(model, X, y, outputs=every_output))
    def test_conforms(case, check):
        check(case)

A check raises AssertionError with what it found.
"""

import copy
import pickle
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pytest
from sklearn.base import clone

from margem import sparse
from margem.arrays import Floats
from margem.errors import ConvergenceWarning
from margem.model import Model, load
from margem.problem import Problem
from margem.task import Example


@attrs.define(eq=False, slots=False)
class Case:
    """An unfitted model, and a few examples small enough for brute force."""

    model: Model
    X: Any
    y: Any
    outputs: Callable[[Any], Iterable[Any]] | None = None
    """Lists every output of one input, both in the form that the oracle uses."""
    name: str = ""

    def fit(self, **settings: Any) -> Model:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            return clone(self.model).set_params(**settings).fit(self.X, self.y)

    @cached_property
    def fitted(self) -> Model:
        return self.fit()

    @cached_property
    def problem(self) -> Problem:
        return self.fitted.problem(self.X, self.y)


def check_oracle(case: Case) -> None:
    """The oracle's output scores as well as the best found by brute force."""
    problem = case.problem
    for number, example, weights, gains, _ in _trials(case):
        scores = problem.features.scores(example.encoded, weights)
        (output,) = problem.best_many(np.array([number]), [scores])
        rival = problem.rival(number, weights)
        for found in output, rival.output if rival else example.output:
            _agree(_gain(problem, example, scores, found), max(gains), "the oracle's best score")


def check_oracle_with_loss(case: Case) -> None:
    """Loss-augmented inference finds the output of highest score plus loss."""
    problem = case.problem
    assert problem.loss is not None
    for number, example, weights, gains, outputs in _trials(case):
        scores = problem.features.scores(example.encoded, weights)
        losses = [problem.loss.value(problem.task, example, y, len(scores)) for y in outputs]
        rival = problem.rival(number, weights, loss=True)
        found = _gain(problem, example, scores, rival.output) + rival.loss if rival else 0.0
        _agree(found, max(np.add(gains, losses)), "the best score plus loss")


def check_runner_up(case: Case) -> None:
    """An oracle that gives "k-best" finds the best output with other features."""
    problem = case.problem
    for number, example, weights, gains, outputs in _trials(case):
        differences = (problem.features.difference(problem.task, example, y, 1) for y in outputs)
        wrong = [len(sparse.merged(*difference)[0]) > 0 for difference in differences]
        rival = problem.rival(number, weights, runner_up=True)
        assert bool(rival) == any(wrong), "k_best misses an output, or makes one up"
        if rival:
            scores = problem.features.scores(example.encoded, weights)
            found = _gain(problem, example, scores, rival.output)
            _agree(found, np.max(gains, where=wrong, initial=-np.inf), "the runner-up's score")


def check_scores_match_features(case: Case) -> None:
    """An output's parts score w·features in total, singly and in a batch."""
    problem, features = case.problem, case.problem.features
    weights = _weights(problem, 0)
    batch = features.scores_many(problem.encoded, np.arange(len(problem)), weights)
    for example, batch_scores in zip(problem.examples, batch, strict=True):
        product = sparse.dot(weights, *features.features(example.encoded, example.parts))
        for scores in features.scores(example.encoded, weights), batch_scores:
            _agree(scores[example.parts[0]] @ example.parts[1], product, "the parts' total score")


def check_kernel(case: Case) -> None:
    """The kernel is symmetric and positive semidefinite, and its shortcuts agree with it."""
    composition, problem = case.fitted.composition_, case.problem
    kernel = composition.kernel
    assert kernel is not None
    rows = (composition.lift.basis if composition.lift else problem.rows)[:60]
    gram = kernel.matrix(rows, rows)
    slack = 1e-5 * abs(gram).max()
    assert np.allclose(gram, gram.T, atol=slack), "the kernel is not symmetric"
    lowest = np.linalg.eigvalsh(gram)[0]
    assert lowest >= -slack, f"the kernel is not positive semidefinite: an eigenvalue is {lowest}"
    assert np.allclose(kernel.diagonal(rows), gram.diagonal(), atol=slack), "diagonal differs"
    assert np.allclose(kernel.matrix(rows[:1], rows), gram[:1], atol=slack), "blocks differ"
    expanded = kernel.expand(rows, rows, np.ones((len(gram), 1)), problem.threads)
    assert np.allclose(expanded.ravel(), gram.sum(1), atol=slack * len(gram)), "expand differs"


def check_primal_not_below_dual(case: Case) -> None:
    """No dual bound that the learner reports exceeds any objective that it reports."""
    reports = [case.fitted.report_, case.fit(max_passes=2).report_]
    pairs = [(r.objective, r.gap) for r in reports if None not in (r.objective, r.gap)]
    objectives, gaps = np.array(pairs, float).reshape(-1, 2).T
    finite = np.isfinite(objectives) & np.isfinite(gaps)
    assert finite.any(), "a certified learner must report its objective and gap"
    primal, dual = objectives[finite].min(), (objectives - gaps * abs(objectives))[finite].max()
    assert primal >= dual - 1e-7 * (1 + abs(dual)), f"primal {primal} is below dual {dual}"


def check_any_thread_count(case: Case) -> None:
    """One thread and three learn exactly the same."""
    _same_model(case, case.fit(threads=1), case.fit(threads=3), "on another thread count")


def check_clone(case: Case) -> None:
    """A clone is unfitted and learns the same; fitting leaves the examples as they were."""
    assert not hasattr(clone(case.fitted), "report_"), "a clone is already fitted"
    X, y = copy.deepcopy((case.X, case.y))
    _same_model(case, case.fitted, attrs.evolve(case, X=X, y=y).fit(), "in a clone")


def check_save_and_load(case: Case) -> None:
    """A model predicts the same after saving and loading, and after pickling."""
    with tempfile.TemporaryDirectory() as folder:
        case.fitted.save(path := Path(folder, "model.margem"))
        _same_model(case, case.fitted, load(path, case.model.registry), "after loading")
    _same_model(case, case.fitted, pickle.loads(pickle.dumps(case.fitted)), "after pickling")


CHECKS: dict[Callable[[Case], None], set[str]] = {
    check_oracle: {"outputs", "exact", "linear"},
    check_oracle_with_loss: {"outputs", "exact", "linear", "loss"},
    check_runner_up: {"outputs", "k-best", "linear"},
    check_scores_match_features: {"linear"},
    check_kernel: {"kernel"},
    check_primal_not_below_dual: {"certified"},
    check_any_thread_count: set(),
    check_clone: set(),
    check_save_and_load: set(),
}
"""Each check, and the capabilities of the cases that it applies to."""


def checks_for(case: Case) -> list[Callable[[Case], None]]:
    """List the checks that apply to a case."""
    has = case.model.composition().capabilities | ({"outputs"} if case.outputs else set())
    return [check for check, needs in CHECKS.items() if needs <= has]


def parametrize(*cases: Case) -> Any:
    """Mark a test of `(case, check)` to run once for each check of each case."""
    return pytest.mark.parametrize(
        ("case", "check"),
        [
            pytest.param(case, check, id=f"{case.name or case.model!s}-{check.__name__}")
            for case in cases
            for check in checks_for(case)
        ],
    )


def _weights(problem: Problem, seed: int) -> Floats:
    return problem.feasible(np.random.default_rng(seed).normal(size=problem.size))


def _trials(case: Case) -> Iterator[tuple[int, Example, Floats, list[float], list[Any]]]:
    """Yield examples under random weights, with all their outputs and each one's gain."""
    assert case.outputs is not None
    problem = case.problem
    for number, example in enumerate(problem.examples[:6]):
        outputs = list(case.outputs(example.input))
        for seed in range(3):
            weights = _weights(problem, 3 * number + seed)
            scores = problem.features.scores(example.encoded, weights)
            gains = [_gain(problem, example, scores, output) for output in outputs]
            yield number, example, weights, gains, outputs


def _gain(problem: Problem, example: Example, scores: Floats, output: Any) -> float:
    """Return how much better than the true output another one scores."""
    (parts, amounts), (true, true_amounts) = (
        problem.task.parts(example.input, output),
        example.parts,
    )
    return problem.sign * float(scores[parts] @ amounts - scores[true] @ true_amounts)


def _agree(found: Any, expected: float, what: str) -> None:
    assert np.isclose(found, expected, 1e-5, 1e-6), f"{what} is {found}, and should be {expected}"


def _same_model(case: Case, first: Model, second: Model, when: str) -> None:
    ours, theirs = (model.composition_.learner.weights for model in (first, second))
    assert np.array_equal(ours, theirs), f"the weights differ {when}"
    outputs = [
        model.composition_.learner.predict(model.problem(case.X)) for model in (first, second)
    ]
    same = first.composition_.task.same
    assert all(map(same, *outputs, strict=True)), f"the predictions differ {when}"
