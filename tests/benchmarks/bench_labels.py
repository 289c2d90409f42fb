"""Reading tables and LIBSVM files, multilabel and matching beside their peers, and scaling."""

import gzip
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import margem
from margem_labels.matching.oracle import Assignment
from margem_labels.matching.task import Matching
from tests.benchmarks.harness import DATA, MARGEM, Row, command, duration, timed, versus


def table(count, width=20):
    """Raw columns of unequal sizes, one of text, and a label that depends on both kinds."""
    random = np.random.default_rng(0)
    X, town = random.normal(size=(count, width)), random.integers(0, 5, count)
    lead = X[:, :5].sum(axis=1) + town - 2 + random.normal(0, 0.3, count)
    frame = pl.DataFrame((X * 10.0 ** (np.arange(width) % 5)).round(5))
    return frame.with_columns(town=np.array(list("abcde"))[town], label=(lead > 0).astype(int))


def job_reading():
    import pandas
    from sklearn.datasets import dump_svmlight_file, load_svmlight_file

    model = margem.compose("classify")
    with tempfile.TemporaryDirectory() as folder:
        path, frame = Path(folder, "table.csv"), table(200_000)
        frame.write_csv(path)
        ours, data = timed(lambda: model.read(path))
        theirs, read = timed(lambda: pandas.read_csv(path))
        assert np.allclose(data.X.numbers, read.iloc[:, :-2])
        yield versus("Read CSV, 200,000 x 22", ours, {"pandas": theirs}, 1)
        a9a, dense = Path(folder, "a9a"), Path(folder, "dense")
        a9a.write_bytes(gzip.decompress((DATA / "classification" / "a9a.gz").read_bytes()))
        dump_svmlight_file(frame[:50_000, :-2].to_numpy() / 3, frame["label"][:50_000], str(dense))
        for name, path in ("a9a", a9a), ("50,000 x 20, 16 digits", dense):
            ours, data = timed(lambda path=path: model.read(path))
            theirs, (X, y) = timed(lambda path=path: load_svmlight_file(path))
            assert (data.y == y).all()
            assert not (data.X.numbers != X).sum()
            yield versus(f"Read LIBSVM, {name}", ours, {"scikit-learn": theirs}, 2)


def job_yeast():
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.svm import SVC, LinearSVC

    reader, sides = margem.compose("multilabel"), []
    for side in "train", "test":
        data = reader.read(DATA / "multilabel" / f"yeast_{side}.svm.gz")
        sides.append((data.X.numbers, np.array([[n in row for n in range(14)] for row in data.y])))
    train, (X, Y) = sides

    def run(model, budget=2.0):
        with warnings.catch_warnings(action="ignore"):
            seconds, _ = timed(lambda: model.fit(*train), budget=budget)
        right = model.predict(X) == Y
        return seconds, f"{right.mean():.2%} of labels, {right.all(axis=1).mean():.1%} of sets"

    for name, settings, peer, factor in (
        ("independent", {}, LinearSVC(loss="hinge"), 2),
        ("independent", {}, LinearSVC(), 2),
        ("RBF", {"kernel": "rbf"}, SVC(), None),
        ("Chow-Liu tree", {"links": "tree"}, LinearSVC(loss="hinge"), 2),
    ):
        ours, accuracy = run(margem.compose("multilabel", **settings))
        theirs, their_accuracy = run(OneVsRestClassifier(peer))
        note, peers = f"{accuracy} against {their_accuracy}", {f"one-vs-rest {peer}": theirs}
        row = versus(f"Yeast, {name}", ours, peers, factor or 1, note)
        yield row if factor else Row(row.job, row.measured)


def job_assignment():
    from scipy.optimize import linear_sum_assignment, linprog
    from scipy.sparse import eye, kron

    scores = np.random.default_rng(0).random((1000, 1000))
    market = Matching().market(scores[..., None], "X")
    ours, pairs = timed(lambda: Assignment().best(market, scores.ravel()))
    theirs, best = timed(lambda: linear_sum_assignment(scores, maximize=True))
    assert np.isclose(scores[*pairs.T].sum(), scores[best].sum())
    yield versus("One to one, 1,000 x 1,000", ours, {"SciPy": theirs}, 1)
    scores = scores[:200, :300].copy()
    market = Matching(per_column=3, per_row=5).market(scores[..., None], "X")
    loads, reviews = kron(eye(200), np.ones((1, 300))), kron(np.ones((1, 200)), eye(300))
    ours, pairs = timed(lambda: Assignment().best(market, scores.ravel()))
    program = -scores.ravel(), loads, np.full(200, 5), reviews, np.full(300, 3), (0, 1)
    theirs, exact = timed(lambda: linprog(*program), budget=1.0)
    assert np.isclose(scores[*pairs.T].sum(), -exact.fun)
    yield versus("200 reviewers, 300 papers, 3 reviews each", ours, {"SciPy's HiGHS": theirs}, 2)


def tagged(count):
    frame = table(count).drop("label")
    tags = {f"tag{n}": (pl.nth(n) + pl.nth(n + 5) > 0).cast(int) for n in range(10)}
    return frame.with_columns(**tags), ["--set", "label=tag0..tag9"]


def candidates(count, shape):
    """Noisy choices among `shape` candidates, or noisy matchings if it has two sides."""
    from scipy.optimize import linear_sum_assignment

    random = np.random.default_rng(0)
    X = random.normal(size=(count, *shape, 8))
    worth = X @ np.arange(8) + random.normal(size=X.shape[:-1])
    chosen = worth == worth.max(axis=-1, keepdims=True)
    for number in range(count * (len(shape) == 2)):
        chosen[number] = np.eye(shape[1])[linear_sum_assignment(-worth[number])[1]]
    keys = {f"key{n}": key.ravel() for n, key in enumerate(np.indices(chosen.shape))}
    options = ["--set", f"keys={','.join(keys)}"]
    features = pl.DataFrame(X.reshape(-1, 8).round(5))
    return pl.DataFrame(keys).hstack(features).with_columns(chosen=chosen.ravel()), options


def job_scaling():
    jobs = {
        "classify": (20_000, lambda count: (table(count), [])),
        "multilabel": (5_000, tagged),
        "choice": (2_000, lambda count: candidates(count, (10,))),
        "matching": (100, lambda count: candidates(count, (10, 10))),
    }
    with tempfile.TemporaryDirectory() as folder:
        path, saved = Path(folder, "data.csv"), Path(folder, "model")
        for task, (usual, make) in jobs.items():
            for count in usual // 10, usual, 10 * usual:
                frame, options = make(count)
                frame.write_csv(path)
                model = margem.compose(task, **dict(o.split("=") for o in options[1:]))
                data = model.read(path)
                fit, _ = timed(lambda model=model, data=data: model.fit(data), budget=1.0)
                predict, score = timed(lambda model=model, data=data: model.score(data), 2)
                train = command(MARGEM, "train", task, path, "-o", saved, *options)
                answer = command(MARGEM, "predict", saved, path, "-o", Path(folder, "out.csv"))
                yield Row(
                    f"{task}, {count:,} examples",
                    f"fit {duration(fit)}, score {duration(predict)} ({score:.1%} in training); "
                    f"CLI train {duration(train.seconds)} in {train.megabytes:.0f} MB, "
                    f"predict {duration(answer.seconds)}",
                )
