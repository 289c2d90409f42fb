"""Columns are matched by name, words by meaning, and what is in doubt is asked."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import margem
from margem import CompositionError, InputError

pytest.importorskip("margem_svm")
pytest.importorskip("margem_perceptron")

FRUIT = "grams,skin,fruit\n150,very smooth,red apple\n170,very smooth,red apple\n"
FRUIT += "140,rough,orange\n165,rough,orange\n"
TRIPS = "who,option,fare,chosen\nana b,bus,4,0\nana b,train,2,1\nrui,bus,1,1\nrui,taxi,9,0\n"


@pytest.fixture
def file(tmp_path):
    def write(text, name="data.csv"):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return write


def trained(task, *paths, **settings):
    model = margem.compose(task, **settings)
    return model.fit(model.read(*paths))


def offers(library, count=60):
    """Frames of candidates, in which a bus costs 0.5 more than a train."""
    random = np.random.default_rng(0)
    tables, modes = random.uniform(size=(count, 4, 2)), random.integers(2, size=(count, 4))
    X = [
        library.DataFrame({"fare": a, "hours": b, "mode": np.array(["train", "bus"])[own]})
        for (a, b), own in zip(tables.transpose(0, 2, 1), modes, strict=True)
    ]
    return X, tables @ [1, 5] + 0.5 * modes


# Data frames


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("columns", [["fare", "hours"], ["fare", "hours", "mode"]])
@pytest.mark.parametrize("task", ["choice", "sequence"])
def test_frames_of_candidates_and_tokens_are_matched_by_name(library, columns, task, tmp_path):
    X, costs = offers(library)
    y = (-costs).argmax(axis=1) if task == "choice" else list(costs > 3)
    margem.compose(task).fit([x[columns] for x in X], y).save(tmp_path / "model")
    model = margem.load(tmp_path / "model")
    wanted = model.part_scores(X[1][columns])
    mixed = [x[["mode", "hours", "fare"]] if n % 2 else x for n, x in enumerate(X)]
    assert model.part_scores(mixed[1]).tolist() == wanted.tolist()
    assert model.score(mixed, y) == model.score(X, y) > 0.8
    with pytest.raises(InputError, match=r"X\[1\] lacks the column 'fare'"):
        model.predict([X[0], X[1][["hours", "mode"]]])


def test_frames_of_words_are_matched_by_name():
    X = [pd.DataFrame({"word": ["a", "b"], "pos": ["b", "a"]})]
    model = margem.compose("sequence").fit(X, [["A", "B"]])
    assert model.predict([X[0][["pos", "word"]]]) == [["A", "B"]]
    assert model.predict([[("b", "a"), ("a", "b")]]) != [["A", "B"]]


def test_a_choice_model_takes_frames_and_files_whichever_trained_it(file):
    X, costs = offers(pd)
    y = costs.argmin(axis=1)
    long = pd.concat(x.assign(who=n, chosen=1 * (np.arange(4) == y[n])) for n, x in enumerate(X))
    path = file(long[["who", "mode", "hours", "fare", "chosen"]].to_csv(index=False))
    of_file, of_frames = trained("choice", path), margem.compose("choice").fit(X, y)
    wanted = of_frames.predict(X).tolist()
    assert of_file.predict(X).tolist() == of_frames.predict(of_frames.read(path)).tolist() == wanted
    assert of_frames.describe()["weights"][-1]["feature"] == "mode=train"


def test_files_that_were_read_apart_are_matched_by_name(file):
    model = margem.compose("classify")
    train = model.read(file("a,b,y\n0,9,p\n9,0,q\n"))
    test = model.read(file("B,A,y\n9,0,p\n0,9,q\n"))
    assert model.fit(train).score(test) == 1


def test_columns_named_by_numbers_are_matched_too():
    X, y = pd.DataFrame([[0.0, 9], [9, 0]]), [0, 1]
    assert margem.compose("classify").fit(X, y).predict(X[[1, 0]]).tolist() == y
    X.columns = [2019, 2020]
    assert margem.compose("classify").fit(X, y).predict(X[[2020, 2019]]).tolist() == y


def test_structured_arrays_and_arrow_tables_are_matched_by_name():
    class Arrow:
        columns = ()

        def __arrow_c_stream__(self, requested_schema=None):
            return frame[["b", "a"]].__arrow_c_stream__(requested_schema)

    frame = pl.DataFrame({"a": [0.0, 9], "b": [9.0, 0]})
    model = margem.compose("classify").fit(frame.to_numpy(structured=True), [0, 1])
    assert model.predict(Arrow()).tolist() == [0, 1]


def test_the_labels_of_a_frame_are_matched_by_name():
    X, y = np.array([[-1.0], [1]]), pd.DataFrame({"cold": [1, 0], "hot": [0, 1]})
    model = margem.compose("multilabel").fit(X, y)
    assert model.score(X, y.assign(other=0)[["other", "hot", "cold"]]) == 1
    with pytest.raises(InputError, match="y lacks the column 'cold'"):
        model.score(X, y.rename(columns={"cold": "wet"}))


@pytest.mark.parametrize(
    "change",
    [
        lambda zips: zips.astype(float),
        lambda zips: zips.astype("Int64"),
        lambda zips: zips.astype("float32").astype("category"),
        lambda zips: zips.map("{:05d}".format),
        lambda zips: zips.map("{:.1f}".format),
    ],
)
def test_codes_are_the_same_whatever_their_type(change):
    X = pd.DataFrame({"zip": np.arange(150) % 50})
    changed, y = X.assign(zip=change(X.zip)), X.zip % 2
    assert margem.compose("classify", categorical="zip").fit(X, y).score(changed, y) == 1
    assert margem.compose("classify", categorical="zip").fit(changed, y).score(X, y) == 1


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"zip": pd.Categorical([1, 2, 3] * 9)}),
        pl.DataFrame({"zip": pl.Series(["1", "2", "3"] * 9, dtype=pl.Categorical)}),
    ],
)
def test_a_categorical_of_integers_is_categories(X):
    y = [False, True, False] * 9
    assert margem.compose("classify").fit(X, y).score(X, y) == 1
    assert margem.compose("sequence").fit([X], [y]).predict([X[1:]]) == [y[1:]]
    assert margem.compose("choice").fit([X.head(3)] * 4, [1] * 4).predict([X.head(3)]) == [1]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", "?"], "is text, but has numbers such as '1.5'"),
        (pd.to_datetime(["2024-01-01", "2024-02-01"]), "holds dates or times"),
        ([[1], [2]], "holds lists"),
        ([1.0, None], r"X\[1, 'age'\] is NaN; .*fill=True"),
        (pd.array([1, None], "Int64"), r"X\[1, 'age'\] is NaN; .*fill=True"),
    ],
)
def test_a_column_in_doubt_is_named(cells, message):
    with pytest.raises(InputError, match=message):
        margem.compose("classify").fit(pd.DataFrame({"size": [1, 2], "age": cells}), [0, 1])


def test_a_nan_among_candidates_names_its_place_and_fill_mends_it():
    X = [pd.DataFrame({"fare": fares}) for fares in ([1.0, 5], [np.nan, 0])]
    with pytest.raises(InputError, match=r"X\[1\]\[0, 'fare'\] is NaN; .*fill=True"):
        margem.compose("choice").fit(X, [0, 1])
    for given in X, np.array(X):
        problem = margem.compose("choice", fill=True).fit(given, [0, 1]).problem(given)
        assert problem.inputs[1].tolist() == [[2], [0]]
    pairs = np.array([[[[1, 4], [np.nan, np.nan]], [[0, np.nan], [1, 2]]]])
    problem = margem.compose("matching", fill=True).fit(pairs, [[0, 1]]).problem(pairs)
    assert problem.inputs[0].features.tolist() == [[1, 4], [0, 0], [0, 3], [1, 2]]


def test_settings_that_name_columns_are_used_or_refused(file):
    with pytest.raises(CompositionError, match="categorical names columns, but X has no"):
        margem.compose("classify", categorical="zip").fit([[0], [1]], [0, 1])
    with pytest.raises(CompositionError, match="ignore names columns, but a LIBSVM"):
        trained("classify", file("0 1:1\n1 1:2", "data.svm"), ignore="1")
    frame = pd.DataFrame({"a": [0, 1], "b": 1, "c": 1, "d": 1, "kind": [0, 1]})
    model = margem.compose("classify", label="kind", ignore="b..d").fit(frame, frame.kind)
    assert model.feature_names_in_.tolist() == ["a"]


def test_labels_of_another_type_are_not_scored_as_all_wrong():
    with pytest.raises(InputError, match="such as '0', but training had such as 0"):
        margem.compose("classify").fit([[0], [1]], [0, 1]).score([[0], [1]], ["0", "1"])


# Words in files


@pytest.mark.parametrize("space", ["\u00a0", "  ", "\u202f", " \u200b"])
def test_odd_spaces_make_no_new_class_category_or_id(file, space):
    model = trained("classify", file(FRUIT.replace(" ", space, 2)))
    assert model.classes_.tolist() == ["orange", "red apple"]
    assert model.coef_.tolist() == trained("classify", file(FRUIT)).coef_.tolist()
    assert margem.compose("choice").read(file(TRIPS.replace(" ", space, 1))).y.tolist() == [1, 0]
    sets = margem.compose("multilabel").read(file(f"x,tags\n2,a b;c\n3,a{space}b")).y
    assert sets == [{"a b", "c"}, {"a b"}]


def test_accents_are_spelled_one_way(file):
    data = margem.compose("classify").read(file("a,y\n1,p\u00e9\n2,pe\u0301\n3,\uff51"))
    assert data.y.tolist() == ["p\u00e9", "p\u00e9", "q"]


def test_a_tagger_reads_accents_one_way():
    model = margem.compose("sequence").fit([["pe\u0301", "pe"]], [[0, 1]])
    assert model.part_scores(["p\u00e9"]).tolist() == model.part_scores(["pe\u0301"]).tolist()


def test_words_that_differ_in_case_are_asked_about(file):
    path = file(FRUIT + "150,rough,Orange\n")
    with pytest.raises(InputError, match=r"both 'orange' and 'Orange'.*ignore_case=true"):
        trained("classify", path)
    assert trained("classify", path, ignore_case=True).classes_.tolist() == ["orange", "red apple"]
    assert len(trained("classify", path, ignore_case=False).classes_) == 3
    with pytest.raises(InputError, match="'skin' has both 'rough' and 'ROUGH'"):
        trained("classify", file(FRUIT + "150,ROUGH,orange\n"))
    with pytest.raises(InputError, match=r"both 'rough' and 'rough\.'"):
        trained("classify", file(FRUIT + "150,rough.,orange\n"))
    with pytest.raises(InputError, match=r"'who' of .* has both"):
        trained("choice", file(TRIPS.replace("rui", "Rui", 1)))


def test_a_later_file_may_be_in_another_case_unless_case_counts(file):
    upper = file(FRUIT.upper(), "upper.csv")
    for ignore_case, accuracy in (None, 1), (False, 0):
        model = trained("classify", file(FRUIT), ignore_case=ignore_case)
        assert model.score(model.read(upper)) == accuracy


def test_a_point_parts_thousands_in_a_file_of_decimal_commas(file):
    data = margem.compose("classify").read(file("a;b;y\n1.150;0,5;p\n170;1,25;q"))
    assert np.asarray(data.X).tolist() == [[1150, 0.5], [170, 1.25]]


# Roles of columns


def with_remarks(text, separator=","):
    first, *rest = text.splitlines()
    more = [f"{line}{separator}{('ok', 'no')[n % 2]}" for n, line in enumerate(rest)]
    return "\n".join([f"{first}{separator}Remarks", *more])


@pytest.mark.parametrize(
    ("task", "text"),
    [
        ("classify", FRUIT),
        ("choice", TRIPS),
        ("multilabel", "x,a,b\n2,0,1\n-3,1,0\n"),
        ("matching", "who,paper,fit,got\nana,p,1,0\nana,q,2,1\nrui,p,3,1\n"),
    ],
)
def test_trailing_remarks_are_never_the_label(file, task, text):
    clean, path = trained(task, file(text)), file(with_remarks(text))
    with pytest.raises(InputError, match=r"last column of .*'Remarks'.*ignore=Remarks"):
        trained(task, path)
    assert trained(task, path, ignore="remarks").coef_.tolist() == clean.coef_.tolist()
    assert clean.score(clean.read(path)) == clean.score(clean.read(file(text)))


@pytest.mark.parametrize(
    ("task", "text", "message", "answer"),
    [
        ("classify", "class,a,b\n0,5,1\n1,6,0", "label=class", {"label": "class"}),
        ("classify", "kind,a,id\np,5,1\nq,6,2", "'id', holds the", {"label": "kind"}),
        ("classify", "a,y\n3,p\nsome,q\nmany,p", "line 3: a is 'some'", {"categorical": "a"}),
        ("classify", "2019,2020,kind\n" + "5,6,p\n7,8,q\n" * 3, "header=true", {"header": True}),
        ("classify", "x,s,p\n" + "b,y,q\nx,s,p\n" * 3, "header=false", {"header": False}),
        ("choice", "a,stops,x,got\nu,1,5,1\nu,0,6,0", "keys=a,stops", {"keys": "a"}),
        ("multilabel", "f,x,g,a,b\n1,5,1,1,0\n0,6,0,0,1", "FIRST..LAST", {"label": "a..b"}),
        ("multilabel", 'x,tags\n5,"a, b;c"\n6,c', "label_separator=;", {"label_separator": ";"}),
    ],
)
def test_a_role_in_doubt_is_asked_and_the_answer_is_taken(file, task, text, message, answer):
    with pytest.raises(InputError, match=message):
        trained(task, file(text))
    model = trained(task, file(text), **answer)
    assert model.score(model.read(file(text))) > 0.5


def test_a_label_may_be_called_like_one_of_its_classes(file):
    assert len(trained("classify", file("size,spam\n" + "9,spam\n1,ham\n" * 3)).classes_) == 2


def test_training_files_must_agree_on_their_columns(file):
    first = file("a,b,y\n1,p,q\n2,r,s", "first.csv")
    for text, message in ("a,y,b\n1,q,p", "label=NAME"), ("a,c,b,y\n1,2,p,q", "whether 'c'"):
        for paths in (first, file(text)), (file(text), first):
            with pytest.raises(InputError, match=message):
                trained("classify", *paths)


def test_row_names_are_left_out_wherever_they_stand_and_commands_say_so(file, cli, tmp_path):
    path = file("grams,ID,skin,fruit\n150,7,a,p\n170,8,b,q\n")
    notes = margem.compose("classify").read(path).notes
    wanted = {"answers": "fruit", "numbers": "grams", "categories": "skin", "left_out": "ID"}
    assert notes == wanted
    assert "skin" in cli("train", "classify", path, "-o", tmp_path / "model").out


def test_tied_candidates_share_their_rank():
    model = margem.compose("choice").fit([[[1.0], [0]]], [0])
    for chosen in 0, 1:
        figures = model.evaluate([[[1.0], [1], [0]]], [chosen])
        assert (figures["mean_rank"], figures["tied"]) == (1.5, 1)


# Other formats


@pytest.mark.parametrize("name", ["data.arff", "data.txt"])
def test_arff_is_refused_by_name(file, name):
    text = "% Iris\n\n@RELATION iris\n@ATTRIBUTE a REAL\n@ATTRIBUTE class {p,q}\n@DATA\n1,p\n2,q\n"
    with pytest.raises(InputError, match=r"is an ARFF file.*save it as CSV"):
        trained("classify", file(text, name))


def test_a_precomputed_libsvm_kernel_is_named_and_can_be_used(file):
    pytest.importorskip("margem_kernels")
    rows, y = np.random.default_rng(0).normal(size=(8, 2)), [0, 1] * 4
    pairs = [" ".join(f"{j}:{k}" for j, k in enumerate(row, 1)) for row in rows @ rows.T]
    path = file("\n".join(f"{y[n]} 0:{n + 1} {text}" for n, text in enumerate(pairs)), "k.svm")
    with pytest.raises(InputError, match=r"holds a precomputed kernel.*--kernel precomputed"):
        trained("classify", path)
    model = trained("classify", path, kernel="precomputed")
    peer = margem.compose("classify", kernel="precomputed").fit(rows @ rows.T, y)
    test = file("\n".join(f"0 0:? {text}" for text in pairs[:3]), "test.svm")
    for fitted in model, peer:
        found = fitted.decision_function(fitted.read(test))
        assert found == pytest.approx(peer.decision_function(rows[:3] @ rows.T))


# Tagging


CONLL = "word pos tag\nThe DT B-NP\ncat NN I-NP\nsat VBD B-VP\n"


def test_conll_headers_match_columns_by_name(file, cli, tmp_path):
    model = trained("sequence", file(CONLL, "a.txt"))
    turned = file("Notes of May\n\ntag\tPOS\tword\nB-NP\tDT\tThe\nI-NP\u00a0\tNN\tcat\n", "b.txt")
    data = model.read(turned)
    assert (data.X, data.y) == ([[("The", "DT"), ("cat", "NN")]], [["B-NP", "I-NP"]])
    frame = pd.DataFrame({"pos": ["DT", "NN"], "word": ["The", "cat"]})
    assert model.part_scores(frame).tolist() == model.part_scores(data.X[0]).tolist()
    with pytest.raises(InputError, match="lacks the column 'pos'"):
        model.read(file("word tag\nThe B-NP\n", "c.txt"))
    model.save(tmp_path / "model")
    cli("predict", tmp_path / "model", file("pos word\nDT The\n", "d.txt"), "-o", tmp_path / "out")
    assert (tmp_path / "out").read_text() == "pos word tag\nDT The B-NP\n"


def test_a_conll_header_that_ends_in_remarks_is_asked_about(file):
    path = file(with_remarks(CONLL, " "), "a.txt")
    with pytest.raises(InputError, match=r"'remarks', holds the tags.*label=tag"):
        trained("sequence", path)
    assert trained("sequence", path, label="tag").classes_.tolist() == ["B-NP", "B-VP", "I-NP"]


@pytest.mark.parametrize(
    ("usual", "stray", "mended"),
    [
        ("B-LOC I-LOC O", "I-LOC I-LOC", "B-LOC I-LOC"),
        ("B-LOC I-LOC O", "B-LOC I-PER", "B-LOC B-PER"),
        ("B-LOC E-LOC O S-LOC", "B-LOC I-LOC O E-LOC", "B-LOC E-LOC O S-LOC"),
        ("B-LOC L-LOC O", "I-LOC", "U-LOC"),
        ("B-LOC I-LOC O", "0 B-LOC X I-LOC", "0 B-LOC X I-LOC"),
    ],
)
def test_a_stray_tag_is_mended_and_the_rules_stay(usual, stray, mended, caplog):
    y = [usual.split()] * 5 + [stray.split()]
    model = margem.compose("sequence").fit(y, y)
    assert ("were mended" in caplog.text) == (stray != mended)
    problem = model.problem(y, y)
    assert problem.task.answers((), problem.outputs)[-1] == mended.split()
    for (tag,) in model.alternatives(["I-LOC"], 20):
        assert tag[0] not in "IEL"
