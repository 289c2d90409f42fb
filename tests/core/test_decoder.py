"""The decoder, with no weights in sight, against brute force."""

import itertools

import numpy as np
import pytest

import margem
from margem import sparse
from margem.inference import decoder as decoding
from margem.inference.losses import Hamming, Length, ZeroOne


class Pairs(margem.Task):
    """Choose two of x items."""

    costs: bool = margem.setting(False, "Whether scores are costs.")

    @property
    def minimises(self):
        return self.costs

    def parts(self, x, output):
        return sparse.indicator(output)

    def allowed_parts(self, x, output):
        return np.arange(1, x)


class Search(margem.Oracle):
    def best(self, x, scores):
        return self.k_best(x, scores, 1)[0]

    def k_best(self, x, scores, k):
        return sorted(every(x), key=lambda y: scores[list(y)].sum(), reverse=not self.minimises)[:k]


class Cheapest(Search):
    minimises = True


def every(x):
    return list(itertools.combinations(range(x), 2))


def examples(task, sizes):
    return [margem.Example(x, None, (0, 1), task.parts(x, (0, 1))) for x in sizes]


@pytest.fixture(params=itertools.product([False, True], [Search, Cheapest]), ids=str)
def senses(request):
    return Pairs(costs=request.param[0]), request.param[1]()


@pytest.mark.parametrize("loss", [Hamming(), Hamming(count="missed"), Length(), ZeroOne(), None])
@pytest.mark.parametrize("block", [100, 2**17])
def test_contrasts_find_the_largest_violation(senses, loss, block, monkeypatch):
    monkeypatch.setattr(decoding, "_BLOCK_PARTS", block)
    (task, oracle), random = senses, np.random.default_rng(0)
    decoder, batch = margem.Decoder(task, oracle, loss), examples(task, [2, 3, 4, 5, 6] * 8)
    scores = [random.normal(size=example.input) for example in batch]
    found = decoder.contrasts(batch, iter(scores), loss=True)
    violations = np.zeros(len(batch))
    for row, place in enumerate(found.places):
        lead = sparse.dot(scores[place], *found.differences.row(row))
        violations[place] = found.losses[row] - lead
    for example, own, violation in zip(batch, scores, violations, strict=True):
        expected = max(
            (-1 if task.costs else 1) * (own[list(y)].sum() - own[:2].sum())
            + (loss.value(task, example, y, len(own)) if loss else 0)
            for y in every(example.input)
        )
        single = decoder.contrast(example, own, loss=True)
        assert violation == pytest.approx(expected)
        assert (single[2] - sparse.dot(own, *single[1]) if single else 0) == pytest.approx(expected)


def test_ranking_and_allowed_parts_follow_the_tasks_sense(senses):
    decoder = margem.Decoder(*senses)
    scores = decoder.sign * np.array([8.0, 1, 4, 2])
    assert decoder.k_best(4, scores, 2) == [
        ((0, 2), 12 * decoder.sign),
        ((0, 3), 10 * decoder.sign),
    ]
    assert decoder.best([4], [decoder.restrict(scores, [1, 3])]) == [(1, 3)]
    assert decoder.complete(examples(senses[0], [4])[0], scores).output == (2, 3)


def test_scores_reach_the_oracle_untouched():
    class Echo(margem.Oracle):
        def best(self, x, scores):
            return scores

    assert margem.Decoder(Pairs(), Echo()).best([3], [lazy := object()]) == [lazy]


@pytest.mark.parametrize("loss", [Hamming(), ZeroOne(), None])
def test_an_empty_batch_has_no_contrasts(senses, loss):
    found = margem.Decoder(*senses, loss).contrasts([], [], loss=True)
    assert (len(found.places), found.differences.starts.tolist()) == (0, [0])


def test_a_batch_of_linear_scores_follows_a_subclass():
    class Doubled(margem.LinearFeatures):
        def scores(self, x, weights):
            return 2 * x @ weights

    scores = Doubled().scores_many(np.ones((3, 2, 1)), np.arange(3), np.ones(1))
    assert np.array(list(scores)).tolist() == [[2, 2]] * 3
