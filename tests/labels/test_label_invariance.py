"""Nothing that is learned depends on the order of rows, columns or files, or on sharding."""

import numpy as np
import polars as pl
import pytest
from scipy.optimize import linear_sum_assignment
from sklearn.datasets import dump_svmlight_file

import margem
from margem_labels.sequence.demo import notes

pytest.importorskip("margem_svm")

EXACT = {"tol": 1e-8, "max_passes": 5000}
SETTINGS = {
    "classify": {"label": "kind", "scale": True},
    "multilabel": {"label": "p,q,r"},
    "choice": {"label": "chosen", "keys": "problem,row"},
    "matching": {"label": "chosen", "keys": "problem,row,column"},
}


def table(task, random):
    """Return twelve groups of nine lines. Later groups have larger sizes and a new town."""
    problem, row, column = np.indices((12, 3, 3)).reshape(3, -1)
    size, age = random.normal(size=(2, 108))
    town = np.where(problem > 8, "late", random.choice(["a", "b"], 108))
    worth = size - age + (town == "a") + random.normal(0, 0.5, 108)
    holed = pl.Series(age).scatter([3, 100], None)
    frame = pl.DataFrame({"problem": problem, "size": size * (1 + problem), "age": holed})
    frame = frame.with_columns(town=town)
    if task == "classify":
        return frame.with_columns(kind=np.where(worth > 0, "high", np.where(problem > 8, "x", "y")))
    if task == "multilabel":
        return frame.with_columns(p=1 * (worth > 0), q=1 * (worth > 1), r=1 * (age > 0))
    if task == "choice":
        best = worth.reshape(12, 9).argmax(axis=1)[problem]
        return frame.with_columns(row=3 * row + column, chosen=1 * (3 * row + column == best))
    best = np.array([linear_sum_assignment(-own)[1] for own in worth.reshape(12, 3, 3)])
    return frame.with_columns(row=row, column=column, chosen=1 * (best[problem, row] == column))


def written(frames, folder):
    folder.mkdir()
    for number, frame in enumerate(frames):
        frame.write_csv(folder / f"{number}.csv")
    return [folder / f"{number}.csv" for number in range(len(frames))]


def thirds(frame):
    return [frame.filter(pl.col("problem") // 4 == part) for part in range(3)]


def scores(model, path):
    data = model.read(path)
    return np.concatenate([model.part_scores(data.X[number]) for number in range(4)])


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("task", SETTINGS)
def test_permuting_rows_columns_and_files_and_renaming_ids_changes_nothing(task, seed, tmp_path):
    random = np.random.default_rng(seed)
    frame = table(task, random)
    parts = [thirds(frame)[part] for part in random.permutation(3)]
    if "keys" in SETTINGS[task]:
        parts = [
            part.with_columns(problem=pl.format("no. {}", -pl.col("problem"))) for part in parts
        ]
    shuffled = [
        part[random.permutation(len(part)), random.permutation(part.width).tolist()]
        for part in parts
    ]
    (plain,), mixed = written([frame], tmp_path / "plain"), written(shuffled, tmp_path / "mixed")
    first, second = (margem.compose(task, fill=True, **SETTINGS[task], **EXACT) for _ in range(2))
    first.fit(first.read(plain))
    second.fit(second.read(*mixed))
    assert scores(second, plain) == pytest.approx(scores(first, plain), abs=0.01)
    assert first.score(first.read(*mixed)) == pytest.approx(first.score(first.read(plain)))


@pytest.mark.parametrize("task", SETTINGS)
def test_shards_learn_what_one_file_does(task, tmp_path):
    frame = table(task, np.random.default_rng(0))
    (plain,), shards = written([frame], tmp_path / "plain"), written(thirds(frame), tmp_path / "s")
    settings = SETTINGS[task] | {"fill": True, "learner": "cutting-plane"} | EXACT
    settings |= {"links": "tree"} if task == "multilabel" else {}
    whole = margem.compose(task, **settings)
    whole.fit(whole.read(plain))
    sharded = margem.compose(task, **settings).fit(margem.Shards(shards))
    ours, theirs = sharded.composition_.task.coding, whole.composition_.task.coding
    assert ours["categories"] == {"town": ["a", "b", "late"]}
    assert ours["fill"] == pytest.approx(theirs["fill"])
    assert scores(sharded, plain) == pytest.approx(scores(whole, plain), abs=0.01)


def test_libsvm_shards_share_their_width_labels_and_scaling(tmp_path):
    X, y = np.diag([20.0, 30, 40, 50, 60, 70]), np.array([0, 1, 0, 1, 2, 2])
    paths = [tmp_path / "a.svm", tmp_path / "b.svm"]
    for path, rows in zip(paths, (slice(4), slice(4, None)), strict=True):
        dump_svmlight_file(X[rows], y[rows], str(path), zero_based=False)
    model = margem.compose("classify", learner="cutting-plane", scale=True, C=100)
    assert model.fit(margem.Shards(paths)).predict(X).tolist() == y.tolist()
    assert model.composition_.task.coding["unit"].tolist() == X.diagonal().tolist()


def conll(path, X, y):
    lines = ("".join(map("{} {}\n".format, *pair, strict=True)) for pair in zip(X, y, strict=True))
    path.write_text("\n".join(lines))
    return path


def weights_by_name(model):
    names = model.composition_.features.feature_names()
    return model.coef_[:, np.argsort(names)], sorted(names)


@pytest.mark.parametrize("min_count", [1, 2])
def test_a_tagger_is_the_same_from_shuffled_shards(min_count, tmp_path):
    X, y = notes(6, seed=0)
    X, y = [*X, ["late", "word"]], [*y, ["I-THING", "O"]]
    order = np.random.default_rng(0).permutation(len(X))
    shards = [
        conll(tmp_path / f"{n}.txt", [X[k] for k in part], [y[k] for k in part])
        for n, part in enumerate(np.array_split(order, 3))
    ]
    settings = {"learner": "cutting-plane", "min_count": min_count, "tol": 1e-5}
    settings |= {"templates": "word[0] shape[-1]", "C": 0.05}
    whole = margem.compose("sequence", **settings).fit(X, y)
    sharded = margem.compose("sequence", **settings).fit(margem.Shards(shards))
    assert sharded.classes_.tolist() == whole.classes_.tolist()
    assert "B-THING" in sharded.classes_
    (ours, our_names), (theirs, their_names) = weights_by_name(sharded), weights_by_name(whole)
    assert our_names == their_names
    assert ours == pytest.approx(theirs, abs=0.01)


def test_default_settings_come_from_every_example():
    random = np.random.default_rng(0)
    X = [random.normal(size=(3, 2)) * [1, 1e-3] for _ in range(400)]
    X[201] = X[201] * 1e3
    for task, y in ("choice", [0] * 400), ("sequence", [[0, 1, 0]] * 400):
        costs = []
        for order in X, [X[201], *X[:201], *X[202:]]:
            model = margem.compose(task, learner="subgradient", max_passes=1).fit(order, y)
            costs.append(model.problem(order, y).natural("slack_cost"))
        assert costs[0] == pytest.approx(costs[1])


def test_the_order_of_labels_breaks_no_tie_in_the_tree():
    X, y = np.arange(8.0)[:, None], pl.DataFrame(dict.fromkeys("abcd", [0, 1] * 4))
    trees = []
    for columns in y, y[:, ::-1]:
        links = margem.compose("multilabel", links="tree").fit(X, columns).describe()["links"]
        trees.append({frozenset([link["label"], link["with"]]) for link in links})
    assert trees[0] == trees[1]
