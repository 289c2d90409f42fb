"""Tagging: CoNLL-2000 beside python-crfsuite, handwritten words, and growth with the input."""

import functools
import gzip
import tempfile
import time
from pathlib import Path

import numpy as np

import margem
from tests.benchmarks.harness import DATA, MARGEM, Row, command, duration, timed, versus

TRAIN, TEST = (DATA / "sequences" / "conll2000" / f"{name}.txt.gz" for name in ("train", "test"))

# The 19 templates of CRFsuite's own chunking example, as (column, offset) terms.
TERMS = [
    [(column, offset + step) for step in range(size)]
    for column, size, offsets in [
        (0, 1, range(-2, 3)),
        (0, 2, range(-1, 1)),
        (1, 1, range(-2, 3)),
        (1, 2, range(-2, 2)),
        (1, 3, range(-2, 1)),
    ]
    for offset in offsets
]
NAMES = ["+".join(f"col{column + 1}[{offset}]" for column, offset in terms) for terms in TERMS]
PASSES = {"max_passes": 10, "loss_augmented": False, "min_count": 1}


def feature_lists(path):
    """Read a file into what python-crfsuite takes, as quickly as plain Python can."""
    X, y = [], []
    for block in gzip.decompress(path.read_bytes()).decode().strip().split("\n\n"):
        *columns, tags = zip(*map(str.split, block.split("\n")), strict=True)
        padded = [("(start)",) * 2 + column + ("(end)",) * 2 for column in columns]
        templates = []
        for name, terms in zip(NAMES, TERMS, strict=True):
            windows = [padded[column][2 + offset :][: len(tags)] for column, offset in terms]
            templates.append([f"{name}={v}" for v in map("|".join, zip(*windows, strict=True))])
        X.append(list(map(list, zip(*templates, strict=True))))
        y.append(list(tags))
    return X, y


def as_dict(token):
    return {name: text[len(name) + 1 :] for name, text in zip(NAMES, token, strict=True)}


def crfsuite(X, y, path, algorithm, **settings):
    """Return the seconds to load the examples, the seconds to train, and the tagger."""
    import pycrfsuite

    trainer, start = pycrfsuite.Trainer(algorithm, settings, verbose=False), time.perf_counter()
    for features, tags in zip(X, y, strict=True):
        trainer.append(features, tags)
    loaded = time.perf_counter()
    trainer.train(str(path))
    trained, tagger = time.perf_counter(), pycrfsuite.Tagger()
    tagger.open(str(path))
    return loaded - start, trained - loaded, tagger


def chunk_f1(y, predictions):
    from margem_labels.sequence.report import evaluate

    return 100 * evaluate(y, predictions, np.array(list(map(len, y))))["chunk_f1"]


def job_same_features():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        extracting, (X, y) = timed(lambda: feature_lists(TRAIN), repeats=1)
        reading, (new, truth) = timed(lambda: feature_lists(TEST), repeats=1)
        loading, training, peer = crfsuite(
            X, y, folder / "peer", "ap", max_iterations=10, epsilon=0
        )
        peer_tagging, theirs = timed(lambda: [peer.tag(x) for x in new])

        margem.compose("sequence").fit(X[:9], y[:9]).predict(new[:9])
        fitting, model = timed(lambda: margem.compose("sequence", **PASSES).fit(X, y), repeats=2)
        tagging, ours = timed(lambda: model.predict(new))
        note = f"chunk F1 {chunk_f1(truth, ours):.2f} and {chunk_f1(truth, theirs):.2f}"
        job = "CoNLL-2000, 19 templates, 10 averaged passes"
        peers = {"python-crfsuite": loading + training}
        yield versus(f"{job}: fit on feature lists", fitting, peers, 3, note)
        peers = {"python-crfsuite": training}
        yield versus(f"{job}: the passes alone", model.report_.seconds, peers, 3)
        yield versus("Tag feature lists", tagging, {"python-crfsuite": peer_tagging}, 3)

        dicts = [[as_dict(token) for token in x] for x in new]
        *_, other = crfsuite(dicts, truth, folder / "dicts", "ap", max_iterations=2)
        model = margem.compose("sequence", max_passes=2).fit(dicts, truth)
        peers = {"python-crfsuite": timed(lambda: [other.tag(x) for x in dicts])[0]}
        yield versus("Tag feature dicts", timed(lambda: model.predict(dicts))[0], peers, 3)

        settings = [f"--set={key}={value}" for key, value in PASSES.items()]
        train = ("train", "sequence", TRAIN, f"--set=templates={' '.join(NAMES)}", *settings)
        run = min(command(MARGEM, *train, "-o", folder / "model") for _ in range(2))
        peers = {"python-crfsuite": extracting + loading + training}
        yield versus("File to model (ours is a whole process)", run.seconds, peers, 3)
        model = margem.load(folder / "model")
        tagging, ours = timed(lambda: model.predict(model.read(TEST)))
        peers, note = {"python-crfsuite": reading + peer_tagging}, f"F1 {chunk_f1(truth, ours):.2f}"
        yield versus("File to tags", tagging, peers, 3, note)


def named_features(path):
    """Return sklearn-crfsuite's usual dicts of about 13 features, and chunks cut to 9 tags."""
    X, y = [], []
    for block in gzip.decompress(path.read_bytes()).decode().strip().split("\n\n"):
        words, parts, tags = zip(*map(str.split, block.split("\n")), strict=True)
        X.append([token_dict(words, parts, place) for place in range(len(words))])
        y.append([tag if tag[2:] in ("NP", "VP", "PP", "ADVP") else "O" for tag in tags])
    return X, y


def token_dict(words, parts, place):
    word = words[place]
    token = {"bias": 1.0, "lower": word.lower(), "end3": word[-3:], "end2": word[-2:]}
    token |= {"title": word.istitle(), "digit": word.isdigit(), "pos": parts[place]}
    for name, other in ("-1", place - 1), ("+1", place + 1):
        if 0 <= other < len(words):
            token[f"{name}:lower"], token[f"{name}:pos"] = words[other].lower(), parts[other]
            token[f"{name}:title"] = words[other].istitle()
        else:
            token[f"{name}:edge"] = True
    return token


def as_lists(X):
    return [[[f"{name}={value}" for name, value in token.items()] for token in x] for x in X]


def job_few_tags():
    (dicts, y), (new, truth) = named_features(TRAIN), named_features(TEST)
    lists, new_lists = as_lists(dicts), as_lists(new)
    with tempfile.TemporaryDirectory() as name:
        passes = {"max_iterations": 10, "epsilon": 0}
        loading, training, peer = crfsuite(lists, y, Path(name, "lists"), "ap", **passes)
        margem.compose("sequence").fit(lists[:9], y[:9])
        fitting, model = timed(lambda: margem.compose("sequence", **PASSES).fit(lists, y))
        scores = (
            chunk_f1(truth, z) for z in (model.predict(new_lists), [*map(peer.tag, new_lists)])
        )
        job, note = (
            "Fit on lists of 13 strings, 9 tags",
            "chunk F1 {:.2f} and {:.2f}".format(*scores),
        )
        yield versus(job, fitting, {"python-crfsuite": loading + training}, 4, note)

        *_, peer = crfsuite(dicts, y, Path(name, "dicts"), "ap", max_iterations=2)
        model = margem.compose("sequence", max_passes=2).fit(dicts, y)
        ours, _ = timed(lambda: [model.predict([x]) for x in new], repeats=5)
        peers = {
            "python-crfsuite": timed(lambda: list(map(peer.tag, new)), repeats=5)[0] / len(new)
        }
        yield versus("Tag one sentence of feature dicts", ours / len(new), peers, 2)


def job_defaults():
    with tempfile.TemporaryDirectory() as name:
        model = Path(name) / "model"
        command(MARGEM, "train", "sequence", TEST, "-o", model, "--set=max_passes=1")  # Compiles.
        run = command(MARGEM, "train", "sequence", TRAIN, "-o", model)
        f1 = 100 * command(MARGEM, "evaluate", model, TEST, "--json").json["chunk_f1"]
        _, training, peer = crfsuite(*feature_lists(TRAIN), Path(name) / "peer", "lbfgs")
        new, truth = feature_lists(TEST)
        note = f"its chunk F1 {chunk_f1(truth, [peer.tag(x) for x in new]):.2f}"
    job = "CoNLL-2000, default settings from the CLI"
    yield Row(f"{job}: chunk F1", f"{f1:.2f}", "93.7", f1 >= 93.7)
    yield versus(f"{job}: time", run.seconds, {"CRFsuite's L-BFGS": training}, 5, note)
    yield Row(f"{job}: memory", f"{run.megabytes:.0f} MB", "under 1 GB", run.megabytes < 1000)


@functools.cache
def letters(*folds):
    with np.load(DATA / "sequences" / "ocr_letters.npz") as data:
        cuts, chosen = data["lengths"].cumsum()[:-1], np.flatnonzero(np.isin(data["folds"], folds))
        X, y = np.split(data["X"], cuts), np.split(data["y"], cuts)
    return [X[number] for number in chosen], [y[number] for number in chosen]


def job_letters():
    one, nine = letters(1), letters(0, *range(2, 10))
    seconds, model = timed(lambda: margem.compose("sequence").fit(*nine), repeats=2, budget=3)
    right = 100 * model.score(*one)
    measured = f"{right:.2f}% in {duration(seconds)}"
    yield Row("OCR letters, linear, nine folds", measured, "86.6%", right >= 86.6)
    seconds, model = timed(lambda: margem.compose("sequence", kernel="rbf").fit(*one), repeats=2)
    tagging, right = timed(lambda: 100 * model.score(*nine), repeats=1)
    measured = f"{right:.2f}% in {duration(seconds)}; nine folds tagged in {duration(tagging)}"
    met = right >= 89.5 and seconds < 3
    yield Row("OCR letters, RBF kernel on parts, one fold", measured, "89.5%, under 3 s", met)


def generated(path, count):
    """Write sentences of 20 words from a Markov chain of 12 tags and a Zipfian vocabulary."""
    random = np.random.default_rng(0)
    tags = random.choice(3, (count, 20), p=[0.1, 0.7, 0.2]).cumsum(axis=1) % 12
    ranks = random.zipf(1.4, tags.shape) % 20_000
    words = ranks * 12 + (tags + (random.random(tags.shape) < 0.1)) % 12
    with open(path, "w") as stream:
        for row in zip(words.tolist(), tags.tolist(), strict=True):
            stream.writelines([*(f"w{w} T{t}\n" for w, t in zip(*row, strict=True)), "\n"])


def job_scaling():
    with tempfile.TemporaryDirectory() as name:
        text, model, out = (Path(name) / file for file in ("text.txt", "model", "out.txt"))
        for count in (100, 2_500, 25_000):
            generated(text, count)
            train = command(MARGEM, "train", "sequence", text, "-o", model)
            predict = command(MARGEM, "predict", model, text, "-o", out)
            tagger = margem.load(model)
            data = tagger.read(text)
            tagging, _ = timed(functools.partial(tagger.predict, data), budget=1)
            yield Row(
                f"Tagger on {20 * count:,} generated tokens",
                f"`train` {duration(train.seconds)}, {train.megabytes:.0f} MB "
                f"(passes {duration(tagger.report_.seconds)}); `predict` "
                f"{duration(predict.seconds)}, {predict.megabytes:.0f} MB; "
                f"in Python {duration(tagging)}",
            )
