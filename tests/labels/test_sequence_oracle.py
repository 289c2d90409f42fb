"""Viterbi, the chain's features and the chunk figures, each against brute force."""

import itertools

import numpy as np
import pytest
from scipy import sparse as scipy_sparse

import margem
from margem import sparse
from margem_labels.sequence import report
from margem_labels.sequence.features.numbering import Numbering
from margem_labels.sequence.sentence import Sentence
from margem_labels.sequence.viterbi import Viterbi


def ranked(table, links):
    """Return every allowed tagging with its score, best first."""
    edge, found = table.shape[1], {}
    for tags in itertools.product(range(edge), repeat=len(table)):
        total = sum(links[pair] for pair in itertools.pairwise([edge, *tags, edge]))
        if total > -np.inf:
            found[tags] = total + sum(table[t, tag] for t, tag in enumerate(tags))
    return dict(sorted(found.items(), key=lambda item: -item[1]))


@pytest.mark.parametrize("n_tags", [1, 2, 3, 4, 5, 9])
@pytest.mark.parametrize("tied", [False, True])
def test_best_and_k_best_equal_brute_force(n_tags, tied):
    random = np.random.default_rng(n_tags)
    for length in [1, 2, 3, 4][: 3 if n_tags > 5 else 4] * 3:
        table, links = random.normal(size=(length, n_tags)), random.normal(size=(n_tags + 1,) * 2)
        table, links = (table.round(), links.round()) if tied else (table, links)
        barriers = np.where(random.random(links.shape) < 0.2, -np.inf, 0.0)
        x, scores = Sentence(None, length, barriers), np.append(table, links)
        if not (truth := ranked(table, links + barriers)):
            with pytest.raises(margem.InputError, match="no tagging"):
                Viterbi().best(x, scores)
            continue
        for k in (1, 2, 7, 100):
            found = [tuple(tags) for tags in Viterbi().k_best(x, scores, k)]
            assert len(set(found)) == len(found)
            assert [truth[tags] for tags in found] == pytest.approx(list(truth.values())[:k])
            assert found[0] == tuple(Viterbi().best(x, scores))


LOSSES = [
    ({"loss": "hamming"}, lambda wrong, true: wrong.sum()),
    ({"loss": "hamming", "count": "missed", "penalty": 2.0}, lambda wrong, true: 2 * wrong.sum()),
    (
        {"loss": "weighted-hamming", "label_weights": {0: 3.0}},
        lambda wrong, true: wrong @ np.where(true == 0, 3, 1),
    ),
    ({"loss": "zero-one"}, lambda wrong, true: int(wrong.any())),
    ({"loss": "length"}, lambda wrong, true: 0),
]


@pytest.mark.parametrize(("keywords", "loss"), LOSSES)
def test_the_search_with_each_loss_equals_brute_force(keywords, loss):
    random = np.random.default_rng(0)
    y = [[0], [1, 2], [2, 0, 0], [1, 1, 2, 2], [1, 0, 2]]
    X = [random.normal(size=(len(tags), 2)) for tags in y]
    model = margem.compose("sequence", forbidden=[(0, 1)], max_passes=1, **keywords).fit(X, y)
    problem = model.problem(X, y)
    for number, true in list(enumerate(map(np.array, y))) * 4:
        weights = random.normal(size=problem.size) / 2
        links = weights[6:].reshape(4, 4).copy()
        links[0, 1] = -np.inf
        truth = ranked(X[number] @ weights[:6].reshape(2, 3), links)
        wanted = max(total + loss(tags != true, true) for tags, total in truth.items())
        rival = problem.rival(number, weights, loss=True)
        excess = rival.loss - sparse.dot(weights, *rival.difference) if rival else 0.0
        assert truth[tuple(true)] + excess == pytest.approx(wanted)
        assert not rival or rival.loss == pytest.approx(loss(rival.output != true, true))


@pytest.mark.parametrize("form", ["dense", "mostly zero", "sparse", "one entry", "words"])
@pytest.mark.parametrize("n_tags", [1, 2, 11])
def test_a_batch_of_sentences_is_searched_as_each_alone(form, n_tags):
    random = np.random.default_rng(n_tags)
    y = [random.integers(n_tags, size=length) for length in (0, 3, 1, 0, 5, 2, 9, 0)]
    X = [random.normal(size=(len(tags), 6)) for tags in y]
    if form == "words":
        X = [list(map(str, x[:, 0].round())) for x in X]
    elif form != "dense":
        least = np.concatenate(X).max() if form == "one entry" else 1
        X = [x * (x >= least) for x in X]
        X = X if form == "mostly zero" else list(map(scipy_sparse.csr_array, X))
    losses = {"loss": "weighted-hamming", "label_weights": {0: 3.0}}
    model = margem.compose("sequence", tags=range(n_tags), max_passes=1, **losses).fit(X, y)
    problem = model.problem(X, y)
    assert problem.batched
    weights = random.normal(size=problem.size)
    for loss in (False, True):
        alone = {n: rival for n in range(8) if (rival := problem.rival(n, weights, loss=loss))}
        examples, differences, losses = problem.rivals(weights, loss=loss)
        assert examples.tolist() == list(alone)
        assert losses == pytest.approx([rival.loss for rival in alone.values()])
        for row, rival in enumerate(alone.values()):
            both = (sparse.to_dense(d, problem.size) for d in (differences.row(row), rival[1]))
            assert np.allclose(*both)
    for example, tags in zip(problem.examples, problem.predict(weights), strict=True):
        scores = problem.features.scores(example.encoded, weights)
        assert tags.tolist() == Viterbi().best(example.input, scores).tolist()


def test_a_subclass_decodes_batches_in_its_own_way():
    class Own(Viterbi):
        def best(self, x, scores):
            return np.ones(x.length, np.int64)

    model = margem.compose("sequence", oracle=Own).fit([["a"], ["b"]], [[0], [1]])
    assert model.predict([["a"], ["b"]]) == [[1], [1]]


def test_the_default_cost_of_slack_follows_the_units():
    random = np.random.default_rng(0)
    y = random.integers(3, size=(20, 4))
    X = 1000 * (np.eye(3)[y] + 0.2 * random.normal(size=(20, 4, 3)))
    model = margem.compose("sequence", learner="structured-smo").fit(X, y)
    assert model.report_.details["C"] < 1e-4
    assert model.report_.converged
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("learner", ["perceptron", "structured-smo"])
def test_one_large_number_among_named_features_does_not_drown_them(learner):
    words = [text.split() for text in ("the cat sat on a mat", "a dog ran", "dogs sat on the cat")]
    X = [[{"bias": 1, "word": w, "offset": 1000.0 * t} for t, w in enumerate(x)] for x in words]
    y = list(map(list, ("DNVPDN", "DNV", "NVPDN")))
    assert margem.compose("sequence", learner=learner).fit(X * 5, y * 5).predict(X) == y


def test_the_decoder_takes_no_forbidden_transition():
    model = margem.compose("sequence", forbidden=[("O", "I"), (None, "I")], chunk_rules=False)
    problem = model.fit([np.eye(3)], [["B", "I", "O"]]).problem([np.ones((2, 3))])
    scores = np.append([[1.0, 0, 2], [0, 3, 0]], np.zeros(16))
    assert model.classes_[problem.oracle.best(problem.inputs[0], scores)].tolist() == ["B", "I"]


def test_every_form_of_the_same_rows_gives_the_same_model():
    random = np.random.default_rng(1)
    X = [random.normal(size=(n, 11)) * (random.random((n, 11)) < 0.6) for n in (5, 1, 0, 7, 4)]
    y = [random.integers(3, size=len(x)) for x in X]
    forms = [
        X,
        [x.tolist() for x in X],
        [np.asfortranarray(x) for x in X],
        [scipy_sparse.coo_matrix(x) for x in X],
        [scipy_sparse.csr_array(x) if n % 2 else x for n, x in enumerate(X)],
        [[{f"f{j}": value for j, value in enumerate(row)} for row in x] for x in X],
        [[{"vector": row} for row in x] for x in X],
    ]
    first, *others = (margem.compose("sequence", rescale=False).fit(form, y) for form in forms)
    for model, form in zip(others, forms[1:], strict=True):
        np.testing.assert_allclose(model.coef_, first.coef_, atol=1e-12)
        np.testing.assert_allclose(model.part_scores(form[3]), first.part_scores(X[3]), atol=1e-12)
        problem = model.problem(form)
        sites = problem.features.sites(problem.encoded[3])
        np.testing.assert_array_equal(scipy_sparse.csr_array(sites).toarray(), X[3])


def test_keys_are_numbered_in_the_order_first_seen():
    random, numbering, known = np.random.default_rng(0), Numbering(np.empty(0, np.int64)), {}
    for size in (0, 1, 40, 3000):
        keys = random.integers(-500, 500, size) << random.integers(0, 54, size)
        assert numbering.find(keys).tolist() == [known.get(key, -1) for key in keys.tolist()]
        wanted = [known.setdefault(key, len(known)) for key in keys.tolist()]
        assert numbering.add(keys).tolist() == wanted
    assert numbering.keys.tolist() == list(known)


def spans(tags):
    """Read chunks one token at a time, by conlleval's rules."""
    found, kind, role = [], None, "O"
    for place, tag in enumerate(tags):
        new_role, _, new_kind = tag.partition("-")
        if new_role in "IE" and role in "BI" and new_kind == kind:
            found[-1][1] = place
        elif new_role != "O":
            found.append([place, place, new_kind])
        role, kind = new_role, new_kind
    return set(map(tuple, found))


@pytest.mark.parametrize("roles", ["BI", "I", "BIES"])
def test_chunk_figures_follow_conlleval_on_ill_formed_tags_too(roles):
    random = np.random.default_rng(0)
    tags = ["O", *(f"{role}-{kind}" for role in roles for kind in ("NP", "V-P"))]
    lengths = random.integers(0, 7, 200)
    y = [random.choice(tags, n).tolist() for n in lengths]
    guess = [[random.choice(tags) if random.random() < 0.2 else t for t in row] for row in y]
    right = sum(len(spans(a) & spans(b)) for a, b in zip(y, guess, strict=True))
    true, predicted = (sum(len(spans(row)) for row in side) for side in (y, guess))
    figures = report.evaluate(y, guess, lengths)
    assert figures["chunk_precision"] == pytest.approx(right / predicted)
    assert figures["chunk_recall"] == pytest.approx(right / true)
    assert figures["chunk_f1"] == pytest.approx(2 * right / (true + predicted))
