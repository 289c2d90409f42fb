"""Choice, multilabel and matching, from examples to answers."""

import json
import warnings

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy.sparse import csr_array
from sklearn.metrics import f1_score, hamming_loss
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

import margem
from margem import InputError, testing
from margem_labels.choice.task import Choice
from margem_labels.matching.task import Matching
from margem_labels.multilabel.task import Multilabel

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(80, 4)) * (RANDOM.random((80, 4)) < 0.8)
MARKS = (ROWS[:, :3] + 0.4 * RANDOM.normal(size=(80, 3)) > 0.2).astype(int)
SETS = [{"abc"[label] for label in np.flatnonzero(row)} for row in MARKS]


@pytest.fixture
def svm():
    pytest.importorskip("margem_svm")


def one_vs_rest(**settings):
    return margem.compose("multilabel", learner="one-vs-rest", **settings)


@pytest.mark.parametrize("form", [np.array, csr_array])
def test_one_vs_rest_equals_linear_svc(form):
    shares = np.arange(80) % 3 / 2
    fitted = one_vs_rest(C=2, tol=1e-10).fit(form(ROWS), MARKS, shares)
    assert fitted.report_.converged
    for label, y in enumerate(MARKS.T):
        peer = LinearSVC(C=2, loss="hinge", tol=1e-8, max_iter=10**6).fit(ROWS, y, shares)
        assert fitted.coef_[label] == pytest.approx(peer.coef_[0], abs=1e-4)
        assert fitted.intercept_[label] == pytest.approx(peer.intercept_[0], abs=1e-4)


@pytest.mark.parametrize("kernel", [None, "rbf"])
def test_one_vs_rest_solves_the_structured_problem_under_any_additive_loss(kernel):
    if kernel:
        pytest.importorskip("margem_kernels")
    fitted = one_vs_rest(
        loss="weighted-hamming", label_weights={"a": 3.0}, kernel=kernel, tol=1e-9
    ).fit(ROWS, SETS)
    weights = fitted.composition_.learner.weights
    difference, loss, _ = fitted.problem(ROWS, SETS).summed_rivals(weights, loss=True)
    objective = weights @ weights / 2 + loss - weights @ difference
    assert fitted.report_.objective == pytest.approx(objective)
    assert fitted.report_.gap <= 1e-9


@testing.parametrize(testing.Case(one_vs_rest(), ROWS, SETS, name="one-vs-rest"))
def test_one_vs_rest_conforms(case, check):
    check(case)


@pytest.mark.parametrize(
    ("settings", "learner"),
    [
        ({}, "one-vs-rest"),
        ({"links": "tree"}, "tree-svm"),
        ({"links": "tree", "rivals": "training"}, "structured-smo"),
        ({"links": "tree", "warm_start": True}, "structured-smo"),
        ({"nonnegative": True}, "structured-smo"),
    ],
)
def test_the_default_learner_suits_the_settings(svm, settings, learner):
    assert margem.compose("multilabel", **settings).composition().names["learner"] == learner


@pytest.mark.parametrize(
    ("form", "settings"),
    [
        (np.array, {"links": "tree"}),
        (csr_array, {"links": [("c", "a")], "C": 5.0}),
        (np.array, {"links": "tree", "loss": "weighted-hamming", "label_weights": {"a": 3.0}}),
        (np.array, {"links": "tree", "kernel": "rbf"}),
        (np.array, {"links": "none"}),
    ],
)
def test_tree_svm_reaches_the_optimum_that_the_general_learner_does(svm, form, settings):
    pytest.importorskip("margem_kernels")
    X, shares = form(ROWS), np.arange(80) % 3 / 2
    ours, peer = (
        margem.compose("multilabel", learner=name, tol=1e-5, **settings).fit(X, SETS, shares)
        for name in ("tree-svm", "structured-smo")
    )
    assert ours.report_.converged
    assert ours.report_.objective == pytest.approx(peer.report_.objective, rel=2e-5)
    weights = ours.composition_.learner.weights
    rivals = ours.problem(X, SETS).rivals(weights, loss=True)
    slacks = rivals.losses - margem.sparse.dots(*rivals.differences, weights)[0]
    objective = weights @ weights / 2 + settings.get("C", 1) * shares[rivals.examples] @ slacks
    assert ours.report_.objective == pytest.approx(objective)


@testing.parametrize(
    testing.Case(margem.compose("multilabel", links="tree"), ROWS, SETS, name="tree-svm")
)
def test_tree_svm_conforms(case, check):
    check(case)


@pytest.mark.parametrize("links", ["none", [(0, 1), (0, 2)]])
def test_rows_in_any_order_or_repeated_give_the_very_same_weights(links):
    counts = np.arange(80) % 3
    order = np.random.default_rng(0).permutation(np.arange(80).repeat(counts))
    weighted = margem.compose("multilabel", links=links).fit(ROWS, MARKS, counts)
    repeated = margem.compose("multilabel", links=links).fit(ROWS[order], MARKS[order])
    assert weighted.coef_ == pytest.approx(repeated.coef_, abs=1e-12)


@pytest.mark.parametrize("links", ["none", "tree"])
def test_multilabel_passes_scikit_learns_checks(links):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        results = check_estimator(margem.compose("multilabel", links=links), on_fail=None)
    assert len(results) > 60
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_a_flat_y_of_two_classes_is_one_label(tmp_path):
    y = np.array(["no", "yes"])[MARKS[:, 0]]
    one_vs_rest().fit(ROWS, y).save(tmp_path / "model")
    flat, column = margem.load(tmp_path / "model"), one_vs_rest().fit(ROWS, MARKS[:, :1])
    assert (flat.predict(ROWS) == "yes").tolist() == column.predict(ROWS)[:, 0].tolist()
    assert flat.evaluate(ROWS, y)["accuracy"] == column.score(ROWS, MARKS[:, :1])


def test_multilabel_learns_in_any_units_and_answers_in_them():
    raw = ROWS * [1e4, 1e-3, 1, 30] + 2000
    fitted = one_vs_rest().fit(raw, MARKS)
    assert fitted.report_.converged
    assert fitted.score(raw, MARKS) >= one_vs_rest().fit(ROWS, MARKS).score(ROWS, MARKS) - 0.02
    scores = fitted.decision_function(raw)
    assert scores == pytest.approx(raw @ fitted.coef_.T + fitted.intercept_, abs=1e-6)
    assert np.array_equal(scores > 0, fitted.predict(raw))


@pytest.mark.parametrize("settings", [{}, {"pinned": {0: 1.0}}, {"kernel": "rbf"}])
def test_choice_learns_in_any_units(svm, settings, tmp_path):
    pytest.importorskip("margem_kernels")
    offers = np.random.default_rng(1).normal(size=(80, 3, 2))
    raw, y = offers * [1e3, 1e-2] + 50, offers.sum(axis=2).argmax(axis=1)
    margem.compose("choice", **settings).fit(raw[:50], y[:50]).save(tmp_path / "model")
    assert margem.load(tmp_path / "model").score(raw[50:], y[50:]) >= 0.9


@pytest.mark.parametrize(("task", "learner"), [("multilabel", "one-vs-rest"), ("classify", "svm")])
def test_a_warm_start_is_refused_where_it_would_do_nothing(svm, task, learner):
    with pytest.raises(margem.CompositionError, match="last fit"):
        margem.compose(task, learner=learner, warm_start=True)


def test_labels_come_back_in_the_form_given():
    frame = pl.DataFrame(MARKS, ["a", "b", "c"])
    found = one_vs_rest().fit(ROWS, MARKS).predict(ROWS)
    for y in csr_array(MARKS), 2 * MARKS - 1, MARKS.tolist(), frame:
        assert np.array_equal(one_vs_rest().fit(ROWS, y).predict(ROWS), found)
    assert one_vs_rest().fit(ROWS, frame).score(ROWS, frame[:, ::-1]) == (found == MARKS).mean()
    sets = one_vs_rest().fit(ROWS, [sorted(row) for row in SETS]).predict(ROWS)
    assert [[label in row for label in "abc"] for row in sets] == found.tolist()


def test_multilabel_figures_equal_scikit_learns_and_count_unseen_labels():
    fitted = one_vs_rest().fit(ROWS, SETS)
    figures = fitted.evaluate(ROWS, [SETS[0] | {"new"}, *SETS[1:]])
    truth = np.column_stack([MARKS, np.arange(80) == 0])
    found = [[label in row for label in "abcd"] for row in fitted.predict(ROWS)]
    assert figures["accuracy"] == pytest.approx(1 - hamming_loss(truth, found))
    for mean in "micro", "macro":
        assert figures[f"{mean}_f1"] == pytest.approx(f1_score(truth, found, average=mean))


@pytest.mark.parametrize(
    ("task", "X", "y", "message"),
    [
        (Multilabel(), [[1], [2]], [[0, 2], [1, 0]], r"y\[0, 1\] is 2"),
        (Multilabel(), [[1], [2]], ["ab", {"c"}], r"y\[0\] is 'ab'"),
        (Multilabel(), [[1], [2], [3]], list("abc"), "has 3 classes. Use the classify task"),
        (Multilabel(), [[1], [2]], [set(), set()], "no row has a label"),
        (Multilabel(links=[(0, 1), (1, 2), (2, 0)]), ROWS, MARKS, "cycle"),
        (Multilabel(links=[(0, 0)]), ROWS, MARKS, "cycle"),
        (Multilabel(links=[("a", "z")]), ROWS, SETS, "pairs of the labels"),
        (Choice(), [np.ones((2, 3)), np.ones((2, 4))], [0, 0], r"X\[1\] has 4 features"),
        (Choice(), np.ones((2, 2, 3)), [0, 2], r"y\[1\] is 2; give a row from 0 to 1"),
        (Choice(), np.ones((2, 2, 3)), [0, -1], r"y\[1\] is -1"),
        (Choice(), [[[1.0], [np.nan]]], [0], r"X\[0\]\[1, 0\] is NaN"),
        (Matching(), np.ones((1, 2, 2)), [[0, 1]], "rows x columns x features"),
        (Matching(), np.ones((1, 2, 2, 1)), [[0, 0]], "2 pairs in column 0"),
        (Matching(), np.ones((1, 2, 2, 1)), [[(0, 0)]], "0 pairs in row 1"),
        (Matching(), np.ones((1, 2, 2, 1)), [[(0, 0), (1, 2)]], "outside"),
        (Matching(), [[[[np.nan], [1]]]], [[(0, 0)]], "not allowed"),
        (Matching(per_column=2, per_row=1), np.ones((1, 3, 2, 1)), [[]], "too few"),
    ],
)
def test_bad_examples_are_named(task, X, y, message):
    with pytest.raises((InputError, margem.CompositionError), match=message):
        task.fit(X, y)


def test_an_impossible_assignment_is_refused(svm):
    fitted = margem.compose("matching").fit(np.eye(2)[None, :, :, None], [[0, 1]])
    with pytest.raises(InputError, match="no assignment"):
        fitted.predict([[[[1], [np.nan]], [[1], [np.nan]]]])


@pytest.mark.parametrize("name", ["choice", "multilabel", "matching"])
def test_demos_learn_and_draw(svm, name, tmp_path):
    demo = margem.Registry.discover().get("task", name)().demo()
    fitted = margem.compose(name, **list(demo.models.values())[-1]).fit(demo.train)
    fitted.save(tmp_path / "model")
    loaded = margem.load(tmp_path / "model")
    assert loaded.score(demo.test) > 0.8
    assert loaded.describe() == fitted.describe()
    for data in demo.test, margem.Data(demo.test.X):
        loaded.composition_.task.draw(figure := Figure(), loaded, data, loaded.predict(data))
        assert any(axes.has_data() for axes in figure.axes)


def test_the_thesis_table_trains_from_the_command_line(cli, data, tmp_path):
    pytest.importorskip("margem_perceptron")
    table, model, out = data / "thesis" / "maps_5x5.csv", tmp_path / "model", tmp_path / "out.csv"
    settings = "sense=cost pinned={3:6.0} initial=0.1 rate=0.2 average=false shuffle=false"
    options = [f"--set={setting}" for setting in settings.split()]
    assert cli("train", "choice", table, "-o", model, "--learner=perceptron", *options).status == 0
    weights = json.loads(cli("inspect", model, "--json").out)["weights"]
    assert [row["feature"] for row in weights] == ["rock", "vegetation", "trail", "length"]
    assert [row["weight"] for row in weights] == pytest.approx([1.1, 0.9, -4.7, 6])
    cli("predict", model, table, "-o", out)
    assert (written := pl.read_csv(out))["predicted"].equals(written["chosen"])


def test_matching_answers_in_the_table_given(svm, cli, tmp_path):
    table, model, out = tmp_path / "pairs.csv", tmp_path / "model", tmp_path / "out.csv"
    pairs = [(year, j, k) for k in range(3) for year in (1, 2) for j in range(4)]
    frame = pl.DataFrame(pairs, ["year", "reviewer", "paper"], orient="row")
    frame = frame.with_columns(gap=(pl.col("reviewer") - pl.col("paper") - 0.5).abs())
    frame.with_columns(got=pl.col("gap") < 1).write_csv(table)
    quotas = "--set", "per_column=2", "--set", "per_row=2"
    assert cli("train", "matching", table, "-o", model, *quotas).status == 0
    frame.reverse().write_csv(table)
    assert cli("predict", model, table, "-o", out).status == 0
    assert (written := pl.read_csv(out))["predicted"].to_list() == (written["gap"] < 1).to_list()
