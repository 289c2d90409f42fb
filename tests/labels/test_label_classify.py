import datetime
import warnings

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.metrics import balanced_accuracy_score, confusion_matrix, f1_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.estimator_checks import check_estimator

import margem
from margem import InputError
from margem_labels.columns import matrices

RANDOM = np.random.default_rng(0)
NUMBERS = np.arange(60) % 3
X = RANDOM.normal(size=(60, 3)) + 8 * np.eye(3)[NUMBERS]


class Structured(margem.Learner):
    """A perceptron that sees only the structured problem, so these tests need no other plugin."""

    def step(self, problem, report):
        report.converged = True
        for number in range(len(problem)):
            if rival := problem.rival(number, self.weights, loss=True):
                np.add.at(self.weights, *rival.difference)
                report.converged = False


def model(**settings):
    return margem.compose("classify", learner=Structured(), **settings)


@pytest.mark.parametrize(
    "names",
    [
        [-1, 5, 2],
        [1.0, 2.0, 7.0],
        ["b", "a", "long name"],
        [b"x", b"y", b"z"],
        [1, "1", (2, 3)],
        [datetime.date(2020, 1, day) for day in (3, 1, 2)],
        list(np.array(["2020-01-03", "2020-01-01", "2020-01-02"], "datetime64[ns]")),
    ],
)
def test_labels_of_any_type_come_back(names):
    y = [names[number] for number in NUMBERS]
    fitted = model().fit(X, y)
    assert list(fitted.predict(X)) == y
    assert fitted.score(X, y) == fitted.evaluate(X, y)["accuracy"] == 1


@pytest.mark.parametrize(
    "form",
    [np.asfortranarray, np.float32, np.ndarray.tolist, sparse.coo_array, sparse.csc_matrix],
)
def test_every_form_of_matrix_learns_the_same(form):
    rounded = (4 * X).round() / 4
    expected, fitted = model().fit(rounded, NUMBERS), model().fit(form(rounded), NUMBERS)
    assert fitted.decision_function(form(rounded)) == pytest.approx(
        rounded @ expected.coef_.T + expected.intercept_
    )


def test_a_ready_matrix_is_not_copied_and_an_untidy_one_is_not_changed():
    tidy = sparse.csr_matrix(X)
    assert matrices.checked(X) is X
    assert np.shares_memory(matrices.checked(tidy).data, tidy.data)
    untidy = sparse.csr_matrix(([1.0, 2.0, 4.0], [2, 0, 2], [0, 3]), (1, 3))
    assert matrices.checked(untidy).data.tolist() == [2, 5]
    assert untidy.indices.tolist() == [2, 0, 2]


def test_two_classes_have_one_vector_with_a_bias():
    line = np.array([[10.0], [11], [12], [13]])
    fitted = margem.compose("classify", learner=Structured(max_passes=9999)).fit(line, [0, 0, 1, 1])
    assert 11 < -fitted.intercept_[0] / fitted.coef_[0, 0] < 12


@pytest.mark.parametrize(
    ("rows", "y", "message"),
    [
        ([[1, 2], [3, np.nan]], [0, 1], r"X\[1, 1\] is NaN"),
        (sparse.csr_array([[0, 0], [np.inf, 1]]), [0, 1], r"X\[1, 0\] is inf"),
        ([[1e200], [1]], [0, 1], "ordinary size"),
        (np.ma.masked_equal([[1], [2]], 2), [0, 1], r"X\[1, 0\] is NaN"),
        (sparse.csr_array(([1.0, 1], [0, 9], [0, 1, 2]), (2, 2)), [0, 1], "damaged"),
        (sparse.csr_array((2, 10**9)), [0, 1], "too many columns"),
        ([[1], [2, 3]], [0, 1], "rows of numbers"),
        ([[1], [2]], ["a", None], "missing label"),
        ([[1], [2]], [0.5, 1], "continuous"),
        ([[1], [2]], [1, 1], "two classes"),
        ([[1], [2]], [{1}, {2}], "multilabel"),
        ([[1], [2]], [[0, 1], [1, 0]], "multilabel"),
        ([[1], [2]], [0, 1, 1], "2 inputs and 3 outputs"),
    ],
)
def test_bad_input_is_named(rows, y, message):
    with pytest.raises(InputError, match=message):
        model().fit(rows, y)


@pytest.mark.parametrize("wanted", ["balanced", {0: 3.0}])
def test_class_weights_equal_scikit_learns(wanted):
    y = np.arange(60) // 25
    problem = model(class_weight=wanted).fit(X, y).problem(X, y)
    assert problem.example_weights == pytest.approx(compute_sample_weight(wanted, y))


@pytest.mark.parametrize("wanted", ["even", {9: 1.0}, {0: -1}])
def test_bad_class_weights_are_refused(wanted):
    with pytest.raises(margem.CompositionError, match="class_weight"):
        model(class_weight=wanted).fit(X, NUMBERS)


def test_figures_equal_scikit_learns_and_keep_an_unseen_label():
    fitted, truth = model().fit(X, NUMBERS), np.where(np.arange(60) < 9, 7, NUMBERS)
    figures, found = fitted.evaluate(X, truth), fitted.predict(X)
    assert figures["accuracy"] == 51 / 60
    assert figures["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(truth, found))
    assert figures["macro_f1"] == pytest.approx(f1_score(truth, found, average="macro"))
    counts = [list(row.values())[1:] for row in figures["confusion"]]
    assert counts == confusion_matrix(truth, found).tolist()
    assert figures["per_class"][-1] == dict(label=7, precision=0, recall=0, f1=0, support=9)  # noqa: C408


@pytest.mark.parametrize("library", ["polars", "pandas"])
def test_frames_are_matched_by_name_and_may_hold_text(library):
    frame = pytest.importorskip(library).DataFrame
    colours = np.array(["red", "green", "blue"])[NUMBERS]
    numeric = model().fit(frame(dict(zip("abc", X.T, strict=True))), NUMBERS)
    assert numeric.feature_names_in_.tolist() == ["a", "b", "c"]
    assert numeric.score(frame(dict(zip("cbaz", [*X.T[::-1], colours], strict=True))), NUMBERS) == 1
    with pytest.raises(InputError, match="lacks the column 'b'"):
        numeric.predict(frame({"a": [1.0], "c": [1.0]}))
    mixed = model().fit(frame({"colour": colours, "size": 1e6 * RANDOM.random(60)}), NUMBERS)
    assert mixed.n_features_in_ == 2
    assert mixed.predict(frame({"size": [5e5], "colour": ["blue"]})).tolist() == [2]


def test_many_categories_stay_sparse_and_single_ones_are_dropped():
    words = [f"town {n % 200}" for n in range(400)] + ["once"]
    frame, y = pl.DataFrame({"town": words}), np.arange(401) % 2
    fitted = margem.compose("classify", learner=Structured(max_passes=1)).fit(frame, y)
    assert sparse.issparse(rows := fitted.problem(frame).rows)
    assert rows.shape == (401, 200)
    assert rows.sum(axis=0).tolist() == [2] * 200
    assert (rows[:200] != rows[200:400]).nnz == 0


def test_arrays_are_scaled_and_filled_only_on_request():
    holed = np.where(np.eye(60, 3), np.nan, 100 * X)
    assert np.array_equal(model().fit(100 * X, NUMBERS).problem(100 * X).rows, 100 * X)
    rows = model(scale=True, fill=True).fit(holed, NUMBERS).problem(holed).rows
    assert rows.std(axis=0) == pytest.approx(1)
    assert rows.diagonal() == pytest.approx(0)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_scaled_model_answers_in_the_users_units(form):
    pytest.importorskip("margem_svm")
    raw, y = X * [1e3, 1e-3, 1] + 50, NUMBERS > 0
    fitted = margem.compose("classify", scale=True).fit(form(raw), y)
    assert fitted.decision_function(raw) == pytest.approx(raw @ fitted.coef_[0] + fitted.intercept_)
    assert fitted.support_vectors_ @ np.eye(3) == pytest.approx(raw[fitted.support_])


def test_one_grid_searches_every_kernel():
    pytest.importorskip("margem_svm")
    pytest.importorskip("margem_kernels")
    grid = {"kernel": ["linear", "rbf", "poly"], "gamma": [0.1], "degree": [2], "coef0": [1]}
    search = GridSearchCV(margem.compose("classify"), grid, cv=2, error_score="raise")
    assert search.fit(X, NUMBERS).cv_results_["mean_test_score"].min() > 0.9


def test_pipelines_and_grid_search():
    pipeline = make_pipeline(StandardScaler(), model())
    search = GridSearchCV(pipeline, {"model__class_weight": [None, "balanced"]}, cv=2)
    assert search.fit(X, NUMBERS.astype(str)).best_score_ > 0.9


def test_check_estimator():
    pytest.importorskip("margem_svm")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        results = check_estimator(margem.compose("classify"), on_fail=None)
    assert len(results) > 50
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
