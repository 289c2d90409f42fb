"""The perceptron against scikit-learn's, input checks included, and the family at three sizes."""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_svmlight_file
from sklearn.linear_model import Perceptron, SGDClassifier
from sklearn.svm import SVC

import margem
from tests.benchmarks.harness import DATA, MARGEM, Row, command, duration, timed, versus

warnings.filterwarnings("ignore", module="sklearn")


def dense(count, width, classes=2, noise=0.3, seed=0):
    random = np.random.default_rng(seed)
    X = random.standard_normal((count, width))
    scores = X @ random.standard_normal((width, classes)) / width**0.5
    return X, (scores + noise * random.standard_normal(scores.shape)).argmax(axis=1)


def words(count, width, each=60):
    """Rows like documents: few of many columns, some far commoner than others."""
    random = np.random.default_rng(0)
    columns = (width ** random.random(count * each)).astype(np.int32) - 1
    places = np.arange(count, dtype=np.int32).repeat(each), columns
    X = sparse.csr_array((np.full(count * each, each**-0.5), places), shape=(count, width))
    scores = X @ random.standard_normal(width)
    return X, (scores + 0.3 * random.standard_normal(count) > np.median(scores)).astype(int)


def split(X, y):
    cut = 5 * len(y) // 6
    return X[:cut], y[:cut], X[cut:], y[cut:]


def compare(job, data, factor, peer, repeats=5, **settings):
    X, y, X_test, y_test = data

    def fit():
        return margem.compose("classify", learner="perceptron", **settings).fit(X, y)

    fit()
    (ours, model), (theirs, other) = timed(fit, repeats), timed(lambda: peer.fit(X, y), repeats)
    note = f"accuracy {model.score(X_test, y_test):.3f} against {other.score(X_test, y_test):.3f}"
    return versus(job, ours, {"scikit-learn": theirs}, factor, note)


def three_ways(name, data):
    plain = Perceptron(max_iter=20, tol=None, shuffle=False)
    averaged = SGDClassifier(
        "perceptron", penalty=None, learning_rate="constant", eta0=1, max_iter=20, tol=None
    )
    textbook = {"max_passes": 20, "shuffle": False, "average": False}
    yield compare(f"{name}, 20 plain passes in file order", data, 2, plain, **textbook)
    shuffled = Perceptron(max_iter=20, tol=None)
    yield compare(
        f"{name}, 20 plain shuffled passes", data, 2, shuffled, 3, max_passes=20, average=False
    )
    averaged.set_params(average=True)
    yield compare(f"{name}, 20 averaged shuffled passes", data, 2, averaged, 3, max_passes=20)
    yield compare(f"{name}, default settings", data, 2, Perceptron())


def job_dense():
    yield from three_ways("Dense, 200,000 x 50", split(*dense(240_000, 50)))


def job_sparse():
    yield from three_ways("Sparse, 100,000 x 200,000", split(*words(120_000, 200_000)))
    if (folder := DATA / "classification").is_dir():
        X, y = load_svmlight_file(folder / "a9a.gz")
        X_test, y_test = load_svmlight_file(folder / "a9a.t.gz", n_features=X.shape[1])
        for rows in (X, X_test):  # scikit-learn's perceptron takes no 64-bit indices.
            rows.indices, rows.indptr = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)
        yield from three_ways("a9a", (X, y, X_test, y_test))


def job_small():
    data = split(*load_breast_cancer(return_X_y=True))
    yield compare("Breast cancer, nearly separable, default settings", data, 1, Perceptron(), 20)
    for count, classes in ((100, 2), (500, 2), (2000, 2), (2000, 10), (20_000, 10)):
        X, y = dense(count + 5000, 20, classes)
        data = X[:count], y[:count], X[count:], y[count:]
        job = f"{count:,} x 20, {classes} classes, default settings"
        yield compare(job, data, 1, Perceptron(), 20)
    ours, theirs = (
        margem.compose("classify", learner="perceptron").fit(X, y),
        Perceptron().fit(X, y),
    )
    for rows in (X[:1], X):
        times = [timed(lambda m=model, r=rows: m.predict(r), 200)[0] for model in (ours, theirs)]
        yield versus(f"Predict {len(rows):,} x 20", times[0], {"scikit-learn": times[1]}, 1)


def job_largest_margin():
    X, y = dense(2000, 20, noise=0)
    model = margem.compose("classify", learner="incremental-margin").fit(X[:50], y[:50])
    ours, _ = timed(lambda: model.fit(X, y))
    theirs, svm = timed(lambda: SVC(kernel="linear", C=1e7).fit(X, y))
    reached = (svm.decision_function(X) * (2 * y - 1)).min() / np.linalg.norm(svm.coef_)
    margin = model.report_.margin
    yield Row(
        "Incremental margin, 2,000 x 20",
        f"margin {margin:.6f} in {duration(ours)}; SVC {reached:.6f} in {duration(theirs)}",
        "within 1%",
        bool(margin >= 0.99 * reached),
    )


_SCALED = {
    "perceptron": ("classify", {}, 20_000),
    "perceptron, RBF": ("classify", {"kernel": "rbf"}, 1_000),
    "perceptron, choices": ("choice", {}, 2_000),
    "delta-rule": ("classify", {}, 20_000),
    "fixed-margin": ("classify", {"margin": 0.01}, 20_000),
    "incremental-margin": ("classify", {}, 20_000),
    "incremental-margin, choices": ("choice", {}, 2_000),
}


def _fit_once(name, count):
    task, settings, _ = _SCALED[name]
    X, y = dense(int(count), 20, noise=0 if "margin" in name else 0.3)
    if task == "choice":
        X = X.reshape(-1, 4, 5)
        y = (X @ np.arange(5.0)).argmax(axis=1)
    model = margem.compose(task, learner=name.partition(",")[0], **settings).fit(X[:50], y[:50])
    print(timed(lambda: model.fit(X, y), 1)[0])


def job_scaling():
    for name, (_, _, usual) in _SCALED.items():
        counts = usual // 10, usual, 10 * usual
        runs = [command(sys.executable, "-m", __name__, name, count) for count in counts]
        figures = (
            f"{count:,}: {duration(float(run.out))}, {run.megabytes:.0f} MB"
            for count, run in zip(counts, runs, strict=True)
        )
        yield Row(f"Python, {name}, by examples", "; ".join(figures))
    with tempfile.TemporaryDirectory() as folder:
        table, figures = Path(folder, "rows.csv"), []
        for count in (2_000, 20_000, 200_000):
            header = ",".join([*(f"x{column}" for column in range(20)), "label"])
            np.savetxt(table, np.column_stack(dense(count, 20)), "%.5g", ",", "\n", header, "", "")
            options = "--learner", "perceptron", "-o", Path(folder, "model")
            run = command(MARGEM, "train", "classify", table, *options)
            figures.append(f"{count:,}: {duration(run.seconds)}, {run.megabytes:.0f} MB")
        yield Row("Command line, perceptron, by examples", "; ".join(figures))


if __name__ == "__main__":
    _fit_once(*sys.argv[1:])
