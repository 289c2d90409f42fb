"""The sequence task from Python: what it takes, what it refuses, and what it keeps."""

import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

import margem
import margem.testing
from margem import CompositionError, InputError
from margem_labels.sequence.demo import notes

pytest.importorskip("margem_perceptron")


def fit(X, y, **settings):
    return margem.compose("sequence", **settings).fit(X, y)


def names_of(model):
    return model.composition_.features.feature_names()


def rows_of(model, sentence):
    """Return each token's features as {name: value}."""
    problem = model.problem([sentence])
    table = problem.features.sites(problem.encoded[0]).toarray()
    return [{n: v for n, v in zip(names_of(model), row, strict=True) if v} for row in table]


def test_it_learns_what_only_the_transitions_tell():
    X = [[["first"]] + [[]] * n for n in range(1, 6)]
    model = fit(X, [list("abcabc"[: len(x)]) for x in X])
    assert model.predict([X[4], [], X[0]]) == [list("abcabc"), [], list("ab")]
    assert model.predict([]) == []


def test_words_it_has_not_seen_are_tagged_by_context():
    assert fit(*notes(200, seed=0)).evaluate(*notes(100, seed=1))["chunk_f1"] > 0.9


@pytest.mark.parametrize("tags", [(3, -1), (True, False), ("a", 1), ((1, "x"), (2, "y")), "çã"])
def test_tags_come_back_as_they_were_given(tags):
    y = [list(tags), list(tags)[::-1]]
    found = fit([["a", "b"], ["b", "a"]], y).predict([["a", "b"], ["b", "a"]])
    assert found == y
    assert list(map(type, found[0])) == list(map(type, tags))


def test_a_fold_without_one_tag_keeps_the_declared_tags():
    model = fit([["a", "b"], ["b", "a"]], [["A", "B"], ["B", "A"]], tags=["A", "B", "C"])
    assert model.classes_.tolist() == ["A", "B", "C"]
    assert model.predict([["a", "b"]]) == [["A", "B"]]


def test_partial_fit_takes_tags_that_come_later_only_if_declared():
    model = margem.compose("sequence").partial_fit([["a"]], [["A"]], classes=["A", "B"])
    assert model.partial_fit([["a"]], [["B"]]).classes_.tolist() == ["A", "B"]
    with pytest.raises(InputError, match="sentence 2 has the new tag 'C'"):
        model.partial_fit([["a"], ["a"]], [["A"], ["C"]])


def test_a_true_tag_unseen_in_training_is_listed():
    model = fit([["cat", "dog"], ["go"]], [["N", "N"], ["V"]])
    figures = model.evaluate([["cat", "dog"]], [["N", "ADJ"]])
    assert figures["accuracy"] == 0.5
    assert {row["tag"]: row["recall"] for row in figures["tags"]} == {"ADJ": 0, "N": 1}


def test_the_score_weighs_tokens_by_their_sentence():
    model = fit([["a", "b"]], [["A", "B"]])
    assert model.score([["a", "b"], ["a"]], [["A", "B"], ["C"]], [1, 6]) == 0.25


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[]], [[]], "no tokens"),
        ([], [], "no tokens"),
        ([["the", "cat"], ["go"]], [["D", "N"], ["V", "N"]], "sentence 2 has 1 token and 2 tags"),
        (["the", "cat"], ["D", "N"], r"sentence 1 of X is 'the'.*pass \[X\]"),
        ([{"a": 1}], [["D"]], "sentence 1 of X"),
        ([["the", "cat"]], ["D"], "sentence 1 of y"),
        ([["the"], ["cat"]], [["D"]], "X has 2 sentences, but y has 1"),
        ([["the"]], [[["D"]]], "a single tag"),
        ([["the"]], [[None]], "missing label"),
        ([["the", 3]], [["D", "N"]], "sentence 1, token 2 is 3"),
        ([[("the", "D")], [("a",)]], [["D"], ["D"]], "sentence 2, token 1"),
        ([np.ones((1, 2)), np.ones((1, 3))], [[0], [1]], "sentence 2 has 3 features"),
        ([np.array([[1, np.nan]])], [[0]], r"X\[0\]\[0, 1\] is NaN"),
        ([[4, 7]], [[0, 1]], "a row of numbers for each token"),
        ([[{"a": 1}], [{"a": 1}, {"b": np.inf}]], [[0], [0, 1]], "sentence 2, token 2: 'b' is inf"),
        ([[{"a": None}]], [[0]], "'a' is None"),
        ([[{3: 1}]], [[0]], "must be text"),
        ([[["a"], "word"]], [[0, 1]], "token 2: found 'word'"),
        ([[["a\0b"]]], [[0]], "NUL"),
    ],
)
def test_bad_examples_are_refused_with_their_place(X, y, message):
    with pytest.raises(InputError, match=message):
        fit(X, y)


def test_too_many_weights_are_refused_before_they_are_made():
    with pytest.raises(InputError, match="too many weights for 9,000,000 features and 200 tags"):
        fit([csr_array((200, 9_000_000))], [range(200)])


def test_sentences_must_keep_the_form_of_training():
    forms = [np.eye(2)], [["a", "b"]], [[{"a": 1}, {"b": 1}]]
    for trained in forms:
        model = fit(trained, [[0, 1]])
        for other in (form for form in forms if form is not trained):
            with pytest.raises(InputError):
                model.predict(other)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"forbidden": [("A", "Z")]}, "forbidden names 'Z'"),
        ({"forbidden": ("A", "B")}, "must list pairs"),
        ({"forbidden": [("A", "B")]}, "sentence 3 has the forbidden transition 'A' to 'B'"),
        ({"forbidden": [("A", None)]}, r"sentence 2 has .* 'A' to '\(end\)'"),
        ({"tags": 3}, "tags must list"),
        ({"templates": "lower[0] stem[1]"}, r"cannot read the template 'stem\[1\]'"),
        ({"templates": "col2[0]"}, "reads col2"),
        ({"templates": " "}, "empty"),
        ({"templates": "+".join(["word[0]"] * 40)}, "too many words"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises((CompositionError, InputError), match=message):
        fit([[], ["a"], ["a", "b"]], [[], ["A"], ["A", "B"]], **settings)


@pytest.mark.parametrize(
    ("tags", "allowed", "forbidden"),
    [
        ("B-X I-X O B-Y", ["B-X I-X", "I-X B-Y", "B-X $"], ["O I-X", "^ I-X", "B-Y I-X"]),
        ("I-X O I-X B-X", ["O I-X", "^ I-X"], []),
        ("B-X I-X E-X S-X O", ["B-X E-X", "E-X $"], ["B-X O", "I-X $", "S-X E-X", "B-X S-X"]),
        ("B I O", ["I B"], ["O I"]),
        ("B I NOUN", ["NOUN I"], []),
    ],
)
def test_chunk_rules_hold_where_the_training_data_obeys_them(tags, allowed, forbidden):
    model = fit([tags.split()], [tags.split()])
    places = {tag: n for n, tag in enumerate(model.classes_)} | {"^": -1, "$": -1}
    banned = model.composition_.task.banned
    found = [banned[tuple(map(places.get, pair.split()))] for pair in allowed + forbidden]
    assert found == [False] * len(allowed) + [True] * len(forbidden)
    assert banned.any() == bool(forbidden)


def test_every_kind_of_value_in_a_dict():
    token = {
        "text": "x", "on": True, "off": False, "real": np.float32(-1.5), "count": 2, b"raw": b"y",
        "list": ["a", "a"], "set": {"b"}, "nest": {"in": {"deep": "z"}, "n": 3}, "vector": [4, 5],
    }  # fmt: skip
    wanted = {
        "text:x": 1, "on": 1, "real": -1.5, "count": 2, "raw:y": 1, "list:a": 2, "set:b": 1,
        "nest:in:deep:z": 1, "nest:n": 3, "vector:0": 4, "vector:1": 5,
    }  # fmt: skip
    model = fit([[token, {}]], [[0, 1]])
    assert rows_of(model, [token, {}]) == [wanted, {}]
    assert rows_of(model, [{"text": "x", "count": 7, "new": 1}]) == [{"text:x": 1, "count": 7}]
    assert rows_of(model, [["text:x", "new"], {b"on"}]) == [{"text:x": 1}, {"on": 1}]


@given(st.lists(st.lists(st.text(":ab\1é€", max_size=20), max_size=4), min_size=1, max_size=6))
def test_names_share_a_feature_only_if_they_are_equal(sentence):
    model = fit([sentence], [[0] * len(sentence)], max_passes=1)
    assert names_of(model) == list(dict.fromkeys(name for token in sentence for name in token))
    assert rows_of(model, sentence) == [{n: token.count(n) for n in token} for token in sentence]
    pairs = [dict([name.split(":", 1)]) for name in names_of(model) if ":" in name]
    assert rows_of(model, pairs) == [{name: 1} for name in names_of(model) if ":" in name]


_TEXT = st.text("a:\0é")
_VALUES = st.none() | st.booleans() | st.floats() | st.integers() | _TEXT | st.binary()


@given(st.recursive(_VALUES, lambda s: st.lists(s) | st.dictionaries(_TEXT, s), max_leaves=5))
def test_any_token_is_read_or_refused(token):
    try:
        model = fit([[token]], [["A"]], max_passes=1)
    except InputError:
        return
    assert model.predict([[token]]) == [["A"]]


def test_templates_read_their_views_and_stop_at_the_sentence():
    X = [[("McCoy-22", "N"), ("ran", "V")], [("go", "V")]]
    templates = "shape[0], prefix2[0] suffix3[0] lower[-1] + col2[0] word[1]"
    model = fit(X, [[0, 1], [1]], templates=templates)
    first, second = map(list, rows_of(model, X[0]))
    assert first == [
        "shape[0]=AaAa-0",
        "prefix2[0]=mc",
        "suffix3[0]=-22",
        "lower[-1]+col2[0]=(start) N",
        "word[1]=ran",
    ]
    assert {"lower[-1]+col2[0]=mccoy-22 V", "word[1]=(end)"} < set(second)
    assert rows_of(model, [("new", "X")]) == [{"shape[0]=a": 1, "word[1]=(end)": 1}]
    assert model.predict([np.array(X[0])]) == [[0, 1]]


def test_min_count_drops_rare_features():
    model = fit([[["a", "b"], ["c", "b"], ["d", "c"]]], [[0, 1, 2]], min_count=2)
    assert rows_of(model, [["a", "c"], ["b"]]) == [{"c": 1}, {"b": 1}]
    model = fit([["x", "y", "y"]], [[0, 1, 1]], min_count=2, templates="word[0]")
    assert names_of(model) == ["word[0]=y"]


def test_features_are_the_same_across_blocks_of_sentences():
    X, y = notes(1300, seed=0)
    lists = [[[f"word[0]={word}"] for word in x] for x in X]
    words, names = fit(X, y, templates="word[0]", max_passes=1), fit(lists, y, max_passes=1)
    assert names_of(words) == names_of(names)
    np.testing.assert_array_equal(words.coef_, names.coef_)


@pytest.mark.parametrize("form", [str, lambda w: {"w": w, "n": len(w) / 9}, lambda w: [len(w), 1]])
def test_a_saved_or_pickled_model_tags_the_same(form, tmp_path):
    words, y = notes(30, seed=0)
    X = [list(map(form, x)) for x in words]
    model = fit(X[:20], y[:20], max_passes=3)
    wanted = model.predict(X)
    model.save(tmp_path / "model")
    for copy in (margem.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.predict(X) == wanted
        assert copy.describe() == model.describe()


@pytest.mark.parametrize(
    ("kind", "field", "value"),
    [
        ("features", "width", 1),
        ("features", "channels", 9),
        ("features", "keys", np.arange(9999)),
        ("features", "grammar", {"text": "word[0]", "width": 1, "values": {"lower": []}}),
        ("task", "banned", np.zeros((2, 2), bool)),
    ],
)
def test_a_model_file_whose_parts_do_not_fit_is_refused(kind, field, value, tmp_path):
    model = fit([["a", "b"]], [["A", "B"]])
    setattr(getattr(model.composition_, kind), field, value)
    model.save(tmp_path / "model")
    with pytest.raises(margem.ModelFileError):
        margem.load(tmp_path / "model")


def test_a_kernel_on_tokens_learns_what_a_linear_model_cannot():
    pytest.importorskip("margem_kernels")
    random = np.random.default_rng(0)
    X = list(random.normal(size=(90, 4, 2)))
    y = [x[:, 0] * x[:, 1] > 0 for x in X]
    assert fit(X[:60], y[:60]).score(X[60:], y[60:]) < 0.7
    model = fit(X[:60], y[:60], kernel="rbf")
    assert model.score(X[60:], y[60:]) > 0.9
    assert "top_features" not in model.describe()


def every_tagging(x):
    edge = len(x.barriers) - 1
    for tags in itertools.product(range(edge), repeat=x.length):
        if not x.barriers[[edge, *tags], [*tags, edge]].any():
            yield np.array(tags, np.int64)


_TAGS = [["B", "I", "O"], ["O", "B"], ["B", "B", "I"], ["O"]]
_WORDS = [["a", "b", "c"], ["c", "a"], ["b", "a", "b"], ["d"]]
_ROWS = [np.random.default_rng(n).normal(size=(len(tags), 2)) for n, tags in enumerate(_TAGS)]


@margem.testing.parametrize(
    margem.testing.Case(margem.compose("sequence"), _WORDS, _TAGS, every_tagging, "words"),
    margem.testing.Case(margem.compose("sequence"), _ROWS, _TAGS, every_tagging, "rows"),
)
def test_conforms(case, check):
    check(case)
