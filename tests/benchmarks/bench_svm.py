"""The SVM beside scikit-learn and scikit-learn-intelex, all at the tolerance 1e-3."""

import functools
import gzip
import pickle
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import load_digits, load_svmlight_file, make_classification
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, LinearSVC

import margem
from tests.benchmarks.harness import DATA, MARGEM, Row, command, duration, timed, versus

HELD_OUT = 10_000


def svm(**settings):
    return margem.compose("classify", learner="svm", **settings)


def generated(count, width):
    X, y = make_classification(
        count + HELD_OUT, width, n_informative=width // 2, flip_y=0.03, random_state=1
    )
    return X[:count], y[:count], X[count:], y[count:]


@functools.cache
def a9a():
    folder = DATA / "classification"
    (X, y), (T, t) = (
        load_svmlight_file(folder / n, n_features=123) for n in ("a9a.gz", "a9a.t.gz")
    )
    return X.toarray(), y, T.toarray(), t


def documents(count, width, length=60):
    """Make tf-idf rows whose words follow Zipf's law, with noisy labels."""
    random, total = np.random.default_rng(1), count + HELD_OUT
    places = np.arange(total * length) // length, width ** random.random(total * length) - 1
    counts = sparse.csr_matrix((np.ones(total * length), np.int32(places)), (total, width))
    X = TfidfTransformer().fit_transform(counts)
    scores = X @ random.normal(size=width)
    y = scores + 0.3 * scores.std() * random.normal(size=total) > np.quantile(scores, 0.6)
    return X[:count], y[:count], X[count:], y[count:]


def dual_objective(model, gamma=None):
    """Compute it in double precision from the public attributes, for ours and theirs alike."""
    c, basis = model.dual_coef_[0].astype(float), model.support_vectors_.astype(float)
    if gamma is None:
        return abs(c).sum() - np.square(c @ basis).sum() / 2
    square = 0.0
    for start in range(0, len(c), 1000):
        end = start + 1000
        block = c[start:end] @ rbf_kernel(basis[start:end], basis[:end], gamma=gamma)
        square += 2 * block[:start] @ c[:start] + block[start:] @ c[start:end]
    return abs(c).sum() - square / 2


def compared(job, data, ours, name, peer, factor, gamma=None, dtype=float):
    """Time a peer's fit beside ours, which is (seconds, model, objective)."""
    (X, y, T, t), (seconds, model, objective) = data, ours
    X = X.astype(dtype, copy=False)
    theirs, _ = timed(lambda: peer.fit(X, y), budget=2)
    apart = abs(objective / dual_objective(peer, gamma) - 1)
    accuracy = f"{model.score(T, t):.2%} and {peer.score(T.astype(dtype), t):.2%}"
    row = versus(job, seconds, {name: theirs}, factor, f"objectives {apart:.0e} apart; {accuracy}")
    return row._replace(met=bool(row.met and apart <= 1e-4))


def fitted(data, gamma=None, **settings):
    X, y, *_ = data
    model = svm(**settings) if gamma is None else svm(kernel="rbf", gamma=gamma)
    model.fit(X[:3000], y[:3000]).predict(X[:3000])
    seconds, _ = timed(lambda: model.fit(X, y), budget=3)
    return seconds, model, dual_objective(model, gamma)


def against_intelex(name, data, gamma=None):
    from sklearnex.svm import SVC as Intelex

    gamma = gamma or 1 / (data[0].shape[1] * data[0].var())
    ours, peer, job, T = fitted(data, gamma), Intelex(gamma=gamma), f"RBF fit, {name}", data[2]
    yield compared(job, data, ours, "intelex", peer, 3, gamma)
    (seconds, found), (theirs, expected) = (
        timed(lambda m=m: m.predict(T)) for m in (ours[1], peer)
    )
    note = f"{np.mean(found == expected):.2%} the same"
    yield versus(f"RBF predict, {name}", seconds, {"intelex": theirs}, 3, note)
    yield compared(job, data, ours, "intelex float32", Intelex(gamma=gamma), 2, gamma, np.float32)


def job_rbf():
    yield from against_intelex("a9a", a9a(), 0.05)
    for width in (20, 100):
        yield from against_intelex(f"20,000 x {width}", generated(20_000, width))


def slow_rbf_large():
    yield from against_intelex("50,000 x 50", generated(50_000, 50))
    yield from against_intelex("100,000 x 20", generated(100_000, 20))


def slow_svc():
    for name, data, gamma in ("a9a", a9a(), 0.05), ("20,000 x 20", generated(20_000, 20), 0.015):
        ours = fitted(data, gamma)
        yield compared(f"RBF fit, {name}", data, ours, "SVC", SVC(gamma=gamma), 10, gamma)
    ours = fitted(a9a(), solver="cvxopt")
    yield compared("Linear fit by CVXOPT, a9a", a9a(), ours, "SVC", SVC(kernel="linear"), 100)


def job_linear():
    seconds, model, _ = fitted(a9a(), solver="cvxopt")
    yield Row("Linear fit by CVXOPT, a9a", f"{duration(seconds)}; gap {model.report_.gap:.0e}")
    X, y, *_ = generated(1_000_000, 50)
    tenth, _ = timed(lambda: model.fit(X[:100_000], y[:100_000]), 2)
    whole, _ = timed(lambda: model.fit(X, y), 1)
    measured = f"{duration(whole)}, {whole / tenth:.3g}x a tenth's; gap {model.report_.gap:.0e}"
    met = model.report_.converged and whole < 15 * tenth
    yield Row("Linear fit by CVXOPT, 1,000,000 x 50", measured, "about 10x", met)


def job_sparse():
    for count, width, C in (20_000, 100_000, 10), (100_000, 1_000_000, 1):
        X, y, T, t = documents(count, width)
        models = svm(C=C), LinearSVC(C=C, loss="hinge")
        with warnings.catch_warnings(action="ignore"):
            ours, theirs = (timed(functools.partial(m.fit, X, y), budget=3)[0] for m in models)
        accuracy = [model.score(T, t) for model in models]
        job, note = f"Linear fit, sparse {count:,} x {width:,}, C={C}", "{:.2%} and {:.2%}"
        row = versus(job, ours, {"LinearSVC": theirs}, 1, note.format(*accuracy))
        yield row._replace(met=bool(row.met and accuracy[0] >= accuracy[1] - 0.002))


def tagged_words():
    """Return 50,000 tokens of CoNLL-2000 as sparse rows, each labelled with its two tags."""

    def read(name):
        with gzip.open(DATA / "sequences" / "conll2000" / name, "rt") as file:
            lines = [line.split() or ["", "", ""] for line in file]
        words = ["", *(line[0] for line in lines), ""]
        rows = [
            {f"w={w}": 1, f"p={words[i]}": 1, f"n={words[i + 2]}": 1, f"u={w.istitle()}": 1}
            | {f"s{k}={w[-k:]}": 1 for k in (1, 2, 3)}
            for i, w in enumerate(words[1:-1])
            if w
        ]
        return rows, np.array([tag + chunk[0] for word, tag, chunk in lines if word])

    (rows, y), (others, t), coder = read("train.txt.gz"), read("test.txt.gz"), DictVectorizer()
    X, y, T = coder.fit_transform(rows[:50_000]), y[:50_000], coder.transform(others)
    for matrix in X, T:  # LinearSVC takes no 64-bit indices.
        matrix.indices, matrix.indptr = np.int32(matrix.indices), np.int32(matrix.indptr)
    return X, y, T, t


def job_many_classes():
    random, y = np.random.default_rng(1), np.arange(22_000) % 1000
    X = random.normal(size=(1000, 20))[y] + random.normal(0, 0.3, (len(y), 20))
    blobs = X[:20_000], y[:20_000], X[20_000:20_500], y[20_000:20_500]
    jobs = (
        ("Sparse text", tagged_words(), LinearSVC(), 3),
        ("Dense", blobs, SVC(kernel="linear"), 2),
    )
    for name, (X, y, T, t), peer, factor in jobs:
        models, other = (svm().fit(X[:3000], y[:3000]), peer), type(peer).__name__
        ours, theirs = (timed(functools.partial(m.fit, X, y), 1)[0] for m in models)
        note = " and ".join(
            f"{m.score(T, t):.2%} in {len(pickle.dumps(m)) / 2**20:.1f} MB" for m in models
        )
        yield versus(f"{name}, {len(set(y)):,} classes", ours, {other: theirs}, factor, note)
        ours, theirs = (timed(functools.partial(m.predict, T[:1]), 50, 1)[0] for m in models)
        yield versus("The same, predict one row", ours, {other: theirs}, 1)


def job_small():
    sets = {f"{count:,} x 20": generated(count, 20) for count in (100, 500, 2000)}
    X, y = load_digits(return_X_y=True)
    sets["ten classes (digits)"] = X[:1500], y[:1500], X[1500:], y[1500:]
    sets["ten classes in 100 rows"] = X[:100], y[:100], X[1500:], y[1500:]
    sets["1,000 x 500"] = generated(1000, 500)
    for name, (X, y, T, t) in sets.items():
        for kernel in ("rbf", "linear"):
            models = svm(kernel=kernel), SVC(kernel=kernel)
            ours, theirs = (timed(functools.partial(m.fit, X, y), 20, 0.6)[0] for m in models)
            note = " and ".join(f"{model.score(T[:2000], t[:2000]):.2%}" for model in models)
            yield versus(f"Fit, {kernel}, {name}", ours, {"SVC": theirs}, 1, note)
            if len(X) > 1000:
                ours, theirs = (timed(functools.partial(m.predict, T[:1]), 200)[0] for m in models)
                yield versus(f"Predict one row, {kernel}, {name}", ours, {"SVC": theirs}, 1)


_FIT = """
import sys, time, numpy, margem
table = numpy.load(sys.argv[1])
start = time.perf_counter()
margem.compose("classify", learner="svm", kernel=sys.argv[2]).fit(table[:, 1:], table[:, 0])
print(time.perf_counter() - start)
"""


def job_scaling():
    with tempfile.TemporaryDirectory() as folder:
        array, text, model = (Path(folder, name) for name in ("rows.npy", "rows.csv", "model"))
        for count in (1000, 10_000, 100_000):
            X, y, *_ = generated(count, 20)
            np.save(array, np.column_stack([y, X]))
            header = ",".join([*(f"x{k}" for k in range(20)), "label"])
            np.savetxt(text, np.column_stack([X, y]), "%.6g", ",", header=header, comments="")
            for kernel in ("linear", "rbf"):
                python = command(sys.executable, "-c", _FIT, array, kernel)
                cli = command(MARGEM, "train", "classify", text, "-o", model, "--kernel", kernel)
                measured = (
                    f"first fit in Python {duration(float(python.out))}, {python.megabytes:.0f} MB;"
                    f" command {duration(cli.seconds)}, {cli.megabytes:.0f} MB"
                )
                met = python.megabytes - X.nbytes / 2**20 <= 1024
                yield Row(f"Fit, {kernel}, {count:,} x 20", measured, "1 GB beyond the data", met)
