"""The CSV and LIBSVM readers, and the commands on them."""

import contextlib
import gzip
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import margem
from margem import InputError
from margem_labels.choice.task import Choice
from margem_labels.classify.task import Classify
from margem_labels.matching.task import Matching
from margem_labels.multilabel.task import Multilabel
from margem_labels.reading import libsvm


@pytest.fixture
def file(tmp_path):
    def write(text, name="data"):
        path = tmp_path / name
        path.write_bytes((gzip.compress if name.endswith(".gz") else bytes)(text.encode()))
        return path

    return write


@pytest.fixture
def svm():
    pytest.importorskip("margem_svm")


def read(path, layout=None, task=Classify, answers=True, **settings):
    return task(**settings).read([path], layout, answers)


def dense(data):
    return data.X.numbers @ np.eye(data.X.numbers.shape[1])


def people(count, seed):
    """Raw columns: the label depends on income, a tiny ratio and the city."""
    random = np.random.default_rng(seed)
    income, ratio, city = (
        random.normal(size=count),
        random.normal(size=count),
        random.integers(0, 2, count),
    )
    buys = np.where(income + ratio + 2 * city > 1, "yes", "no")
    cells = zip(
        5e4 + 2e4 * income, 1e-4 * ratio, np.array(["Rio", "Juiz de Fora"])[city], buys, strict=True
    )
    return [["id", "income", "ratio", "city", "buys"], *([n, *row] for n, row in enumerate(cells))]


def csv(rows, order=slice(None), separator=","):
    return "\n".join(separator.join(map(str, row[order])) for row in rows)


@pytest.mark.parametrize("density", [0.1, 0.9])
def test_libsvm_equals_scikit_learns_loader(tmp_path, monkeypatch, density):
    monkeypatch.setattr(libsvm, "_BLOCK", 700)
    random, path = np.random.default_rng(0), str(tmp_path / "data")
    X = random.normal(size=(40, 30)) * 10.0 ** random.integers(-30, 30, (40, 30))
    X *= random.random(X.shape) < density
    dump_svmlight_file(X, np.arange(40) % 3 - 1, path, comment="a, b", query_id=np.arange(40))
    data, (expected, y) = read(tmp_path / "data"), load_svmlight_file(path)
    assert sparse.issparse(data.X.numbers) == (density < 0.3)
    assert np.array_equal(dense(data), expected.toarray())
    assert np.array_equal(data.y, y)


def test_libsvm_keeps_the_base_and_width_of_training(file):
    train = read(file("1 0:5 2:7"))
    assert dense(train).tolist() == [[5, 0, 7]]
    assert dense(read(file("1 2:7"), train.layout)).tolist() == [[0, 0, 7]]
    assert dense(read(file("1:7 9:1"), train.layout, answers=False)).tolist() == [[0, 7, 0]]
    with pytest.raises(InputError, match="line 2: index 0"):
        read(file("1 1:1\n1 0:1"), read(file("1 2:7", "train")).layout)


def test_libsvm_takes_untidy_lines(file):
    data = read(file("# note\r\n+1\t3:1  2:+4. # 5:5\r\n\r\n-1.0\r\n  1 1:.5e1", "a.gz"))
    assert dense(data).tolist() == [[0, 4, 1], [0, 0, 0], [5, 0, 0]]
    assert data.y.tolist() == [1, -1, 1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2:1 2:4", "index 2 appears twice"),
        ("1 3000000000:1", "over the limit"),
        ("1 " + "9" * 30 + ":1", "over the limit"),
        ("1 2:nan", "not a finite number"),
        ("1 2:1,5", "not a finite number"),
        ("1 2:3:4", "not a finite number"),
        ("1 2:", "not index:value"),
        ("1 -2:1", "not index:value"),
        ("-2:1", "not index:value"),
        ("1 2 3:1", "not index:value"),
        ("1,2 3:1", "multilabel"),
        ("3:1", "label is empty"),
    ],
)
def test_libsvm_faults_name_their_line(file, monkeypatch, line, message):
    monkeypatch.setattr(libsvm, "_BLOCK", 8)
    with pytest.raises(InputError, match=f"line 4: .*{message}"):
        read(file(f"0 1:1\n1 1:1\n\n{line}\n0 1:2"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,y\n1,p\n2,q\n3x,p", "line 4: a is '3x'"),
        ("a,b,y\n1,2,p\n,3,q", "line 3: a is empty.*fill=true"),
        ("a,y\n1,0\n2,NA", "line 3: y is 'NA'"),
        ("a,y\n1,p\n2,", "line 3: y is empty"),
        ("a,y\n1,0.3\n2,0.7\n3,0.1", "measurements.*label=NAME"),
        ("a,y\n$5,p\n$7.50,q", "line 2: a is '.5'"),
        ("a,y\n" + "".join(f"1,n{n}\n" for n in range(30)), "30 values in 30 rows"),
        ("y\np\nq", "no column of features"),
    ],
)
def test_table_faults_name_their_cause(file, text, message):
    with pytest.raises(InputError, match=message):
        read(file(text))


def test_table_columns_take_their_roles(file):
    path = file("zip;Kind;a;b;note\n10;x;1,5;;u\n20;y;2;4;v\n")
    data = read(path, label="kind", categorical="zip", ignore="note", fill=True)
    assert (data.X.names, list(data.X.texts), list(data.y)) == (
        ["zip", "a", "b"],
        ["zip"],
        ["x", "y"],
    )
    assert Classify(fill=True).fit(data.X, data.y)[0].matrix.tolist() == [
        [1.5, 4, 1, 0],
        [2, 4, 0, 1],
    ]


def test_headers_are_told_from_data(file):
    assert len(read(file("0,1,target\n5,6,a\n7,8,b\n9,9,a")).X) == 3
    assert len(read(file("0,1,a\n5,6,a\n7,8,b")).X) == 3
    layout = read(file("a,5,6\nb,7,8"), label=1).layout
    assert dense(read(file("1,2"), layout, answers=False)).tolist() == [[1, 2]]


def test_raw_columns_give_a_good_model_by_default(svm, cli, file, tmp_path):
    test, model, out = people(200, 1), tmp_path / "model", tmp_path / "out.csv"
    assert cli("train", "classify", file(csv(people(300, 0)), "a.csv.gz"), "-o", model).status == 0
    figures = json.loads(cli("evaluate", model, file(csv(test, separator=";")), "--json").out)
    assert figures["accuracy"] > 0.95
    assert cli("predict", model, file(csv(test, slice(3, 0, -1))), "-o", out).status == 0
    rows = [line.split(",") for line in out.read_text().splitlines()]
    assert rows[0] == ["city", "ratio", "income", "predicted"]
    right = [row[-1] == true[-1] for row, true in zip(rows[1:], test[1:], strict=True)]
    assert np.mean(right) == figures["accuracy"]
    assert (
        "no column named ratio" in cli("predict", model, file("income,city\n1,Rio"), "-o", out).err
    )
    told = margem.load(model).describe()
    weights = {row["feature"]: row["weight"] for row in told["weights"]}
    lead = told["bias"] + weights["income"] * 6e4 + weights["ratio"] * 1e-4 + weights["city=Rio"]
    loaded = margem.load(model)
    one = loaded.read(file("income,ratio,city\n60000,0.0001,Rio"), answers=False)
    assert loaded.decision_function(one) == pytest.approx([lead])
    assert told["left_out"] == ["id"]


def test_a_model_from_python_reads_files(svm, cli, file, tmp_path):
    model, out = tmp_path / "model", tmp_path / "out"
    margem.compose("classify").fit([[0, 1], [0, 2], [5, 1], [6, 2]], list("0011")).save(model)
    for text in "u,v,y\n0,1,0\n6,1,1", "0 2:1\n1 1:6":
        assert json.loads(cli("evaluate", model, file(text), "--json").out)["accuracy"] == 1
    cli("predict", model, file("2:1\n1:6"), "-o", out)
    assert out.read_text() == "0\n1\n"


def test_svmguide1_gives_the_published_figure_unless_scaled(svm, shared):
    pytest.importorskip("margem_kernels")
    model, folder = margem.compose("classify", kernel="rbf", gamma=0.25), shared / "classification"
    train, test = (model.read(folder / name) for name in ("svmguide1.gz", "svmguide1.t.gz"))
    assert model.fit(train).score(test) == 0.66925
    assert model.set_params(scale=True).fit(train).score(test) > 0.96


def test_a_file_of_numbers_trains_as_its_array_does(svm, file, caplog):
    pytest.importorskip("margem_kernels")
    X, y = [[1000, 0.1], [2000, 0.4], [3000, 0.2], [4000, 0.3]], [0, 1, 0, 1]
    path = file("\n".join(f"{a},{b},{label}" for (a, b), label in zip(X, y, strict=True)))
    first, second = (margem.compose("classify", kernel="rbf") for _ in range(2))
    found = first.fit(first.read(path)).decision_function(X)
    assert found.tolist() == second.fit(X, y).decision_function(X).tolist()
    assert caplog.text.count("scale=true") == 1


def test_the_demo_gives_the_monographs_tables(svm, cli, tmp_path):
    pytest.importorskip("margem_perceptron")
    shown = json.loads(cli("demo", "classify", "-o", tmp_path, "--json").out)
    assert (shown["perceptron"]["accuracy"], shown["SVM"]["accuracy"]) == (0.753, 0.897)
    assert (tmp_path / "classify.png").stat().st_size > 10_000


@pytest.mark.parametrize(
    ("text", "settings", "labels"),
    [
        ("0,2 1:1\n 1:2\n2, 1 1:3", {}, [0, 1, 2]),
        ("x,p,q,r\n5,1,0,1\n6,0,0,0\n7,no,yes,TRUE", {}, ["p", "q", "r"]),
        ("p,q,r,x\n1,0,1,1\n0,0,0,0\n0,1,1,1", {"label": "p..r"}, ["p", "q", "r"]),
        ("x,tags\n5,a b;r\n6,\n7,q; r", {}, ["a b", "q", "r"]),
        ('x,tags\n5,"a, b;r"\n6,\n7,q;r', {"label_separator": ";"}, ["a, b", "q", "r"]),
        ("x,tags\n5,p r\n6,\n7,q r", {}, ["p", "q", "r"]),
    ],
)
def test_multilabel_files(file, text, settings, labels):
    task, data = Multilabel(), read(file(text), task=Multilabel, **settings)
    assert task.fit(data.X, data.y)[1].tolist() == [[1, 0, 1], [0, 0, 0], [0, 1, 1]]
    assert task.classes_.tolist() == labels


@pytest.mark.parametrize("text", ["x,tags\n50,a;b\n-60,\n10,b", "x,a,b\n50,1,1\n-60,0,0\n10,0,1"])
def test_multilabel_answers_as_the_file_gave_them(cli, file, tmp_path, text):
    table, model, out = file(text), tmp_path / "model", tmp_path / "out.csv"
    assert cli("train", "multilabel", table, "-o", model, "--set", "C=100").status == 0
    cli("predict", model, table, "-o", out)
    for given_line, line in zip(text.split()[1:], out.read_text().splitlines()[1:], strict=True):
        assert line.replace('""', "") == f"{given_line},{given_line.partition(',')[2]}"


def test_choice_tables_group_their_lines(file):
    text = "trip,mode,fare,took\nb,bus,1,no\na,bus,2,yes\nb,car,3,yes\na,car,4,"
    data = read(file(text), task=Choice)
    inputs, _ = Choice().fit(data.X, data.y)
    assert [x.tolist() for x in inputs] == [[[1, 1, 0], [3, 0, 1]], [[2, 1, 0], [4, 0, 1]]]
    assert data.y.tolist() == [1, 0]
    with pytest.raises(InputError, match="line 2: trip b has 2 chosen"):
        read(file(text.replace("no", "1")), task=Choice)


def test_matching_tables_allow_only_the_listed_pairs(file):
    text = "reviewer,paper,fit,got\nana,p,1,0\nana,q,2,1\nrui,p,3,1"
    data = read(file(text), task=Matching)
    assert np.array_equal(np.asarray(data.X[0])[..., 0], [[1, 2], [3, np.nan]], equal_nan=True)
    assert data.y[0].tolist() == [[0, 1], [1, 0]]
    with pytest.raises(InputError, match=r"line 2: .*per_column"):
        read(file(text.replace("1,0", "1,1")), task=Matching)
    with pytest.raises(InputError, match="line 4: this pair is listed again"):
        read(file(text + "\nrui,p,3,1"), task=Matching, keys="reviewer,paper")


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def survives(task, path, text):
    path.write_text(text, "utf-8")
    with contextlib.suppress(InputError):
        data = read(path, task=task)
        inputs, outputs = task().fit(data.X, data.y)
        assert len(inputs) == len(outputs) > 0


PIECES = [
    "1",
    "0",
    "27",
    ":",
    " ",
    "\n",
    ",",
    "#",
    "-",
    ".",
    "e",
    "qid:",
    "é",
    '"',
    " 1:1",
    "\t",
    "\0",
]
CELLS = st.sampled_from(["0", "1", "1", "2", "0.5", "a", "b", "", "NA", "1e999", '"1,5"'])


@given(st.sampled_from([Classify, Multilabel]), st.lists(st.sampled_from(PIECES), max_size=25))
def test_fuzzed_libsvm_is_read_or_refused(scratch, task, pieces):
    survives(task, scratch / "data.svm", "".join(pieces))


@given(
    st.sampled_from([Classify, Multilabel, Choice, Matching]),
    st.integers(1, 5).flatmap(
        lambda n: st.lists(st.lists(CELLS, min_size=n, max_size=n), max_size=5)
    ),
)
def test_fuzzed_tables_are_read_or_refused(scratch, task, rows):
    survives(task, scratch / "data.csv", csv(rows))
