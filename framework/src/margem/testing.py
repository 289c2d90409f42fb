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
from margem.contracts.data import Example
from margem.errors import ConvergenceWarning
from margem.model.model import Model, load
from margem.training.problem import Problem
from margem.training.rivals import Rivals, most_violating


@attrs.define(eq=False, slots=False)
class Case:
    """An unfitted model, and a few examples small enough for brute force."""

    model: Model
    X: Any
    y: Any
    outputs: Callable[[Any], Iterable[Any]] | None = None
    """Lists every output of one input, as the oracle sees both. An inexact oracle has none."""
    name: str = ""

    def __attrs_post_init__(self) -> None:
        self.original = copy.deepcopy((self.X, self.y))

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
    for number, example, weights, scores, gains, _ in _trials(case):
        (output,) = problem.decoder.best([example.input], [scores])
        rival = problem.rival(number, weights)
        for found in output, rival.output if rival else example.output:
            _agree(_gain(problem, example, scores, found), max(gains), "the oracle's best score")


def check_oracle_with_loss(case: Case) -> None:
    """Loss-augmented inference finds the output of highest score plus loss."""
    problem = case.problem
    for number, example, weights, scores, gains, outputs in _trials(case):
        losses = _losses(problem, example, outputs, len(scores))
        rival = problem.rival(number, weights, loss=True)
        found = _gain(problem, example, scores, rival.output) + rival.loss if rival else 0.0
        _agree(found, max(np.add(gains, losses)), "the best score plus loss")


def check_runner_up(case: Case) -> None:
    """An oracle that gives "k-best" finds the best output with other features."""
    problem = case.problem
    for number, example, weights, scores, gains, outputs in _trials(case):
        differences = (problem.difference(example, y) for y in outputs)
        wrong = [len(sparse.merged(*difference)[0]) > 0 for difference in differences]
        rival = problem.rival(number, weights, runner_up=True)
        assert bool(rival) == any(wrong), "k_best misses an output, or makes one up"
        if rival:
            found = _gain(problem, example, scores, rival.output)
            _agree(found, np.max(gains, where=wrong, initial=-np.inf), "the runner-up's score")


def check_batches(case: Case) -> None:
    """A batch's rivals, with and without the loss, are as good as those found by brute force."""
    problem = case.problem
    many = np.arange(32) % min(len(problem), 32)  # Repeated, so that it is searched as a batch.
    for number, example, weights, scores, gains, outputs in _trials(case):
        for loss in {False, problem.loss is not None}:
            losses = _losses(problem, example, outputs, len(scores)) if loss else 0.0
            rivals = Rivals.of(problem.map(most_violating, weights, loss, numbers=many, size=64))
            violations = rivals.losses - sparse.dots(*rivals.differences, weights)[0]
            found = violations[rivals.examples == number][:1].sum()
            _agree(found, max(np.add(gains, losses)), "the violation found in a batch")


def check_marginals(case: Case) -> None:
    """The marginals and the log-partition equal the sums over all outputs."""
    problem = case.problem
    for _, example, _, scores, _, outputs in _trials(case):
        parts = (problem.task.parts(example.input, y) for y in outputs)
        table = np.array([sparse.to_dense(own, len(scores)) for own in parts])
        totals = problem.sign * table @ np.asarray(scores)
        marginals, (log_partition,) = problem.decoder.marginals([example.input], [scores])
        _agree(log_partition, np.logaddexp.reduce(totals), "the log-partition")
        expected = np.exp(totals - log_partition) @ table
        _agree(sparse.to_dense(marginals.row(0), len(scores)), expected, "the marginals")


def check_scores_match_features(case: Case) -> None:
    """An output's parts score w·features in total, singly and in a batch."""
    problem, features = case.problem, case.problem.features
    weights = _weights(problem, 0)
    batch = features.scores_many(problem.encoded, np.arange(len(problem)), weights)
    for example, batch_scores in zip(problem.examples, batch, strict=True):
        product = sparse.dot(weights, *features.features(example.encoded, example.parts))
        for scores in features.scores(example.encoded, weights), batch_scores:
            _agree(
                sparse.dot(np.asarray(scores), *example.parts), product, "the parts' total score"
            )


def check_kernel(case: Case) -> None:
    """The kernel is symmetric and positive semidefinite, and its shortcuts agree with it."""
    composition, problem = case.fitted.composition_, case.problem
    kernel = problem.kernel
    assert kernel is not None
    rows = (composition.kernel_map.basis if composition.kernel_map else problem.rows)[:60]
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
    untouched = attrs.evolve(case, X=copy.deepcopy(case.original[0]), y=case.original[1])
    _same_model(case, case.fitted, untouched.fit(), "in a clone")
    assert _equal((case.X, case.y), case.original), "fitting or predicting changed the examples"


def check_save_and_load(case: Case) -> None:
    """A model predicts the same after saving and loading, and after pickling."""
    with tempfile.TemporaryDirectory() as folder:
        case.fitted.save(path := Path(folder, "model.margem"))
        _same_model(case, case.fitted, load(path, case.model.registry), "after loading")
    _same_model(case, case.fitted, pickle.loads(pickle.dumps(case.fitted)), "after pickling")


CHECKS: dict[Callable[[Case], None], set[str]] = {
    check_oracle: {"outputs", "linear"},
    check_oracle_with_loss: {"outputs", "linear", "loss"},
    check_batches: {"outputs", "linear"},
    check_marginals: {"outputs", "marginals", "linear"},
    check_runner_up: {"outputs", "k-best", "linear"},
    check_scores_match_features: {"linear"},
    check_kernel: {"kernel"},
    check_primal_not_below_dual: {"certified", "exact"},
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


def _trials(case: Case) -> Iterator[tuple[int, Example, Floats, Floats, list[float], list[Any]]]:
    """Yield examples under random weights, with their scores, and every output with its gain."""
    assert case.outputs is not None
    problem = case.problem
    for number, example in enumerate(problem.examples[:6]):
        outputs = list(case.outputs(example.input))
        for seed in range(3):
            weights = _weights(problem, 3 * number + seed)
            scores = problem.features.scores(example.encoded, weights)
            gains = [_gain(problem, example, scores, output) for output in outputs]
            yield number, example, weights, scores, gains, outputs


def _losses(problem: Problem, example: Example, outputs: list[Any], n_parts: int) -> list[float]:
    return [problem.loss.value(problem.task, example, y, n_parts) for y in outputs]


def _gain(problem: Problem, example: Example, scores: Floats, output: Any) -> float:
    """Return how much better than the true output another one scores."""
    return -sparse.dot(np.asarray(scores), *problem.decoder.difference(example, output))


def _agree(found: Any, expected: Any, what: str) -> None:
    assert np.allclose(found, expected, 1e-5, 1e-6), f"{what} is {found}, and should be {expected}"


def _equal(now: Any, before: Any) -> bool:
    """Compare arrays, and containers of them. Other objects may cache what they like."""
    if isinstance(before, dict):
        return _equal(list(now.items()), list(before.items()))
    if isinstance(before, list | tuple):
        return len(now) == len(before) and all(map(_equal, now, before, strict=True))
    if hasattr(before, "shape") or isinstance(before, str | int | float):
        dense = (x.toarray() if hasattr(x, "toarray") else np.asarray(x) for x in (now, before))
        return len({repr(array.tolist()) for array in dense}) == 1
    return True


def _same_model(case: Case, first: Model, second: Model, when: str) -> None:
    ours, theirs = (model.composition_.learner.weights for model in (first, second))
    assert np.array_equal(ours, theirs), f"the weights differ {when}"
    outputs = [
        model.composition_.learner.predict(model.problem(case.X)) for model in (first, second)
    ]
    same = first.composition_.task.same
    assert all(map(same, *outputs, strict=True)), f"the predictions differ {when}"
