"""The kit passes a sound plugin, and each check catches a fault planted for it."""

import itertools

import numpy as np
import pytest

import margem
from margem import testing
from margem.inference.losses import Hamming
from tests.core import toy


def case(**keywords):
    registry = toy.registry()
    faulty = type(
        "Faulty", (), {"margem_learners": margem.hookimpl(lambda self: {"forgetful": Forgetful})}
    )
    registry.register(faulty())
    return testing.Case(registry.compose("toy", **keywords), *toy.examples(12), lambda x: range(4))


class SkipsTheLast(toy.Largest):
    def best(self, x, scores):
        return int(scores[:-1].argmax())


class NoRunnerUp(toy.Largest):
    def k_best(self, x, scores, k):
        return [int(scores.argmax()), int(scores.argmin())]


class WrongInBatches(toy.Largest):
    def best_many(self, inputs, chunk, scores):
        return [int(row.argsort()[-2]) for row in scores]

    gives = set()


class Unnormalised(toy.Largest):
    def marginals(self, x, scores):
        return (np.arange(4), np.exp(scores)), np.logaddexp.reduce(scores)


class RoundsInPlace(toy.Columns):
    def encode(self, inputs):
        return [np.round(x, 1, out=x) for x in inputs]


class NotAugmented(Hamming):
    def search(self, decoder, example, scores):
        output = decoder.oracle.best(example.input, scores)
        return output, float(output != example.output)


class Offset(toy.Columns):
    def scores(self, x, weights):
        return x @ weights + 1


class WrongDiagonal(margem.Kernel):
    def matrix(self, left, right):
        return left @ right.T

    def diagonal(self, rows):
        return np.ones(len(rows))


class Idle(margem.Learner):
    def step(self, problem, report):
        report.converged = True


class Boastful(Idle):
    gives = {"certified"}

    def step(self, problem, report):
        report.converged, report.objective, report.gap = True, 1.0, -0.1


class CountsThreads(Idle):
    def start(self, problem):
        self.weights = np.full(2, float(problem.threads.count))


class SharesState(Idle):
    fits = itertools.count()

    def start(self, problem):
        self.weights = np.full(2, float(next(self.fits)))


class Forgetful(Idle):
    scratch = (1.0, 0.0)

    def start(self, problem):
        super().start(problem)
        self.scratch = (-1.0, 0.0)

    def predict(self, problem):
        return problem.predict(np.array(self.scratch))


@testing.parametrize(case(), case(sense="cost", loss="zero-one"), case(loss="length"))
def test_a_sound_plugin_passes(case, check):
    check(case)


FAULTS = {
    testing.check_oracle: {"oracle": SkipsTheLast, "learner": Idle},
    testing.check_oracle_with_loss: {"loss": NotAugmented},
    testing.check_batches: {"oracle": WrongInBatches(), "learner": Idle},
    testing.check_marginals: {"oracle": Unnormalised},
    testing.check_runner_up: {"oracle": NoRunnerUp},
    testing.check_scores_match_features: {"features": Offset},
    testing.check_kernel: {"kernel": WrongDiagonal},
    testing.check_primal_not_below_dual: {"learner": Boastful},
    testing.check_any_thread_count: {"learner": CountsThreads},
    testing.check_clone: {"learner": SharesState},
    testing.check_save_and_load: {"learner": "forgetful"},
}


@pytest.mark.parametrize("check", testing.CHECKS)
def test_each_check_catches_its_fault(check):
    faulty = case(**FAULTS[check])
    assert check in testing.checks_for(faulty)
    with pytest.raises(AssertionError):
        check(faulty)


def test_a_feature_map_that_changes_its_inputs_is_caught():
    with pytest.raises(AssertionError, match="changed the examples"):
        testing.check_clone(case(features=RoundsInPlace))
