"""Every oracle equals brute force, with and without each loss."""

import itertools

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment, linprog
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree
from sklearn.metrics import mutual_info_score

import margem
from margem import testing
from margem_labels.matching.oracle import Assignment
from margem_labels.matching.task import Matching
from margem_labels.multilabel.tree import chow_liu

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(12, 3)) * (RANDOM.random((12, 3)) < 0.8)
MARKS = RANDOM.random((12, 5)) < 0.5


class Idle(margem.Learner):
    """The checks here draw their own weights."""

    def step(self, problem, report):
        report.reason = "idle"


def every_set(x):
    return np.array(list(itertools.product((0, 1), repeat=len(x.tree.order))), np.uint8)


def every_assignment(x):
    takers, places = x.by_taker(x.allowed).shape
    for picks in itertools.product(itertools.combinations(range(places), x.need), repeat=takers):
        mask = np.array([np.isin(range(places), pick) for pick in picks])
        if mask.sum(axis=0).max() <= x.room and x.by_taker(x.allowed)[mask].all():
            yield np.argwhere(x.by_taker(mask))


def matching(shapes, **settings):
    task = Matching(**settings)
    X = [RANDOM.normal(size=(*shape, 2)) for shape in shapes]
    X[0][0, 0] = np.nan
    y = [Assignment().best(x, RANDOM.normal(size=x.allowed.size)) for x in task.inputs(X)]
    return "matching", settings, X, y, every_assignment


CANDIDATES = [RANDOM.normal(size=(count, 3)) for count in (1, 2, 5, 4)]
PROBLEMS = {
    "dense": ("classify", {}, ROWS, np.arange(12) % 3, lambda x: range(3)),
    "sparse": ("classify", {}, csr_array(ROWS), np.arange(12) % 3, lambda x: range(3)),
    "reward": ("choice", {}, CANDIDATES, [0, 1, 3, 0], lambda x: range(len(x))),
    "cost": (
        "choice",
        {"sense": "cost"},
        list(map(csr_array, CANDIDATES)),
        [0, 1, 3, 0],
        lambda x: range(x.shape[0]),
    ),
    "independent": ("multilabel", {"links": "none"}, ROWS, MARKS, every_set),
    "chow-liu": ("multilabel", {"links": "tree"}, csr_array(ROWS), MARKS, every_set),
    "forest": ("multilabel", {"links": [(4, 1), (1, 2), (0, 3)]}, ROWS, MARKS, every_set),
    "one to one": matching([(3, 3), (2, 4), (4, 2), (1, 1)]),
    "quotas": matching([(3, 3), (4, 2)], per_column=2, per_row=2, sense="cost"),
}
LOSSES = {
    "hamming": {"loss": "hamming"},
    "missed": {"loss": "hamming", "count": "missed"},
    "zero-one": {"loss": "zero-one"},
    "length": {"loss": "length"},
    "weighted": {"loss": "weighted-hamming", "label_weights": {1: 3.0}},
}


def case(name, **loss):
    task, settings, X, y, outputs = PROBLEMS[name]
    return testing.Case(margem.compose(task, learner=Idle(), **settings, **loss), X, y, outputs)


@pytest.mark.parametrize("name", PROBLEMS)
def test_oracle_and_features_equal_brute_force(name):
    plain = case(name)
    testing.check_oracle(plain)
    testing.check_runner_up(plain)
    testing.check_scores_match_features(plain)
    for loss, settings in LOSSES.items():
        if loss != "weighted" or PROBLEMS[name][0] in ("classify", "multilabel"):
            testing.check_oracle_with_loss(case(name, **settings))


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("ties", [False, True])
def test_k_best_ranks_every_output_once(name, ties):
    problem = case(name).problem
    for example in problem.examples[:3]:
        x, count = example.input, len(problem.features.scores(example.encoded, problem.feasible()))
        scores = np.random.default_rng(1).normal(size=count).round(0 if ties else 9)

        def total(output, x=x, scores=scores):
            return scores[problem.task.parts(x, output)[0]].sum()

        expected = sorted(map(total, PROBLEMS[name][4](x)), reverse=True)
        for k in 3, 1000:
            found = problem.oracle.k_best(x, scores, k)
            assert list(map(total, found)) == pytest.approx(expected[:k])
            assert len({np.asarray(output).tobytes() for output in found}) == len(found)


@pytest.mark.parametrize("name", PROBLEMS)
def test_sites_score_the_leading_parts(name):
    problem = case(name).problem
    features, x = problem.features, problem.encoded[1]
    sites, weights = features.sites(x), problem.feasible()
    table = np.random.default_rng(2).normal(size=(sites.shape[1], features.channels))
    weights[: table.size] = table.ravel()
    expected = (sites @ table).ravel()
    assert features.scores(x, weights)[: len(expected)] == pytest.approx(expected)


def test_multilabel_hamming_counts_wrong_labels_both_ways():
    problem = case("chow-liu").problem
    example = problem.examples[0]
    for output in every_set(example.input):
        wrong = (output != example.output).sum()
        assert problem.loss.value(problem.task, example, output, 30) == wrong


@pytest.mark.parametrize("shape", [(40, 40), (25, 60), (60, 25)])
def test_assignment_equals_scipy(shape):
    scores = np.random.default_rng(3).normal(size=shape)
    market = Matching().market(scores[..., None], "X")
    expected = np.column_stack(linear_sum_assignment(scores, maximize=True))
    assert Assignment().best(market, scores.ravel()).tolist() == expected.tolist()


@pytest.mark.parametrize("seed", range(6))
def test_quotas_equal_the_linear_program_of_the_thesis(seed):
    random = np.random.default_rng(seed)
    reviewers, papers, reviews, load = 9, 12, 3, 4 + seed % 2
    scores = (3 * random.normal(size=(reviewers, papers))).round(seed // 2)
    per_paper, per_reviewer = (
        np.tile(np.eye(papers), reviewers),
        np.eye(reviewers).repeat(papers, 1),
    )
    exact = linprog(
        -scores.ravel(), per_reviewer, [load] * reviewers, per_paper, [reviews] * papers, (0, 1)
    )
    task = Matching(per_column=reviews, per_row=load)
    market = task.market(scores[..., None], "X")
    pairs = Assignment().best(market, scores.ravel())
    assert task.admits(market, pairs)
    assert scores[*pairs.T].sum() == pytest.approx(-exact.fun)


def test_chow_liu_has_the_most_mutual_information():
    marks = np.random.default_rng(4).normal(size=(80, 6)).cumsum(axis=1) > 0.5
    marks[:, 2] = False
    shared = np.array([[mutual_info_score(a, b) for a in marks.T] for b in marks.T])
    best = 5 * 2 - minimum_spanning_tree(np.triu(2 - shared, 1)).sum()
    assert sum(shared[link] for link in chow_liu([marks])) == pytest.approx(best)
