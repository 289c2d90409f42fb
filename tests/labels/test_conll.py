"""CoNLL and CoNLL-U files, through the reader and the command line."""

import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import margem
from margem import CompositionError, InputError

pytest.importorskip("margem_perceptron")

PLAIN = "The DT B-NP\ncat NN I-NP\nsat VBD B-VP\n\nDogs NNS B-NP\nran VBD B-VP\n"
WORDS = [[("The", "DT"), ("cat", "NN"), ("sat", "VBD")], [("Dogs", "NNS"), ("ran", "VBD")]]
TAGS = [["B-NP", "I-NP", "B-VP"], ["B-NP", "B-VP"]]
UNIVERSAL = """\
# text = do 10 000 #
1-2\tdo\t_\t_\t_\t_\t_\t_\t_\t_
1\tde\tde\tADP\tprp\t_\t3\tcase\t_\t_
2\to\to\tDET\tart\tGender=Masc\t3\tdet\t_\t_
2.1\té\tser\tAUX\t_\t_\t_\t_\t3:cop\t_
3\t10 000\t10 000\tNUM\tnum\t_\t0\troot\t_\tSpaceAfter=No

# sent_id = 2
1\t#\t#\tSYM\tsym\t_\t0\troot\t_\t_

"""


@pytest.fixture
def file(tmp_path):
    def write(text, name="data.txt"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


def read(*paths, **settings):
    return margem.compose("sequence", **settings).read(*paths)


def trained(path, **settings):
    model = margem.compose("sequence", **settings)
    return model.fit(model.read(path))


def test_a_hash_is_a_token_and_the_last_sentence_needs_no_line_end(file):
    data = read(file("#tag X\ngo V\n\nend N"))
    assert (data.X, data.y) == ([["#tag", "go"], ["end"]], [["X", "V"], ["N"]])


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.replace(" ", "\t"),
        PLAIN.replace(" ", "   "),
        PLAIN.replace(" B", "\tB").replace(" I", "\tI"),
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        "\n\n" + PLAIN.replace("\n\n", "\n \t\n\n") + "\n\n",
        PLAIN.replace(" ", "\t").replace("\n", "\t\n"),
        "-DOCSTART- -X- O\n\n" + PLAIN,
        "Word POS Tag\n" + PLAIN,
        "1 The DT B-NP\n2 cat NN I-NP\n3 sat VBD B-VP\n\n1 Dogs NNS B-NP\n2 ran VBD B-VP",
    ],
)
def test_files_as_people_save_them_read_the_same(file, text):
    data = read(file(text))
    assert (data.X, data.y) == (WORDS, TAGS)


def test_words_may_hold_spaces_and_quotes(file):
    assert read(file('New York\tN\n"\tQ\n')).X == [["New York", '"']]
    assert read(file("10\u00a0000 N\n\u2028 S\n")).X == [["10\u00a0000", "\u2028"]]


@pytest.mark.parametrize("name", ["data.conllu", "data.txt"])
def test_conllu_gives_words_alone_without_comments_ranges_or_empty_nodes(file, name):
    data = read(file(UNIVERSAL, name))
    assert data.X == [["de", "o", "10 000"], ["#"]]
    assert data.y == [["ADP", "DET", "NUM"], ["SYM"]]


def test_the_columns_can_be_chosen(file):
    data = read(file(UNIVERSAL), label="DEPREL", columns="form,upos")
    assert (data.X[1], data.y[1]) == ([("#", "SYM")], ["root"])
    data = read(file(PLAIN), label=2, columns=(1, 3))
    assert (data.X[1][0], data.y[1][0]) == (("Dogs", "B-NP"), "NNS")


def test_columns_that_give_the_tags_away_are_not_features(file):
    assert read(file(PLAIN), label=2).X[1] == ["Dogs", "ran"]
    with pytest.warns(UserWarning, match="column 2 .* repeats the tags"):
        assert read(file("a X X\nb Y Y\n")).X == [["a", "b"]]


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("\n \n", {}, "no tokens"),
        ('"a"\t"X"\n', {}, "in quotes"),
        ("a\nb\n", {}, "one column"),
        ("a,X\nb,Y\n", {}, "separated by spaces or a tab"),
        (PLAIN.replace(" NNS", ""), {}, "line 5: 2 columns, where most lines have 3"),
        ("My tagged text here\n" + PLAIN, {}, "line 1: 4 columns"),
        (UNIVERSAL.replace("\tart", ""), {}, "line 4: 9 columns, where CoNLL-U has 10"),
        (UNIVERSAL, {"label": "deps"}, "holds only _"),
        (UNIVERSAL, {"columns": "form upos"}, "the tags are in column 4"),
        (PLAIN, {"label": 1}, "the tags are in column 1"),
        (PLAIN, {"label": 4}, "from 1 to 3"),
        (PLAIN, {"label": "upos"}, "from 1 to 3"),
    ],
)
def test_bad_files_and_columns_are_refused(file, text, settings, message):
    with pytest.raises((InputError, CompositionError), match=message):
        read(file(text), **settings)


def test_later_files_must_be_laid_out_as_the_first(file):
    model = trained(file(PLAIN))
    with pytest.raises(InputError, match="has 2 columns; give it the 3"):
        model.read(file("cat I-NP\n"))
    with pytest.raises(InputError, match="column 3 or left out"):
        model.read(file("cat\n"), answers=False)
    with pytest.raises(InputError, match="is CoNLL-U, but the training file was plain"):
        model.read(file(UNIVERSAL))


@pytest.mark.parametrize(
    ("training", "given", "wanted"),
    [
        (PLAIN, "Dogs NNS\nran VBD", "Dogs NNS B-NP\nran VBD B-VP\n"),
        (
            PLAIN,
            "-DOCSTART- O\n\n\nDogs\tNNS\t?\n ran  VBD  ? \n",
            "-DOCSTART- O\n\n\nDogs\tNNS\tB-NP\n ran  VBD  B-VP \n",
        ),
        (PLAIN, "word pos\nDogs NNS\n", "word pos tag\nDogs NNS B-NP\n"),
        (UNIVERSAL, UNIVERSAL.replace("ADP", "_").replace("NUM", "X"), UNIVERSAL),
        (UNIVERSAL, "#\n", "#\tSYM\n"),
    ],
)
def test_predict_changes_the_tags_alone(cli, file, tmp_path, training, given, wanted):
    model, out = tmp_path / "model", tmp_path / "out.txt"
    trained(file(training)).save(model)
    assert not cli("predict", model, file(given), "-o", out).status
    assert out.read_text() == wanted


def test_the_commands_work_on_several_and_compressed_files(cli, file, tmp_path):
    packed, model, out = tmp_path / "a.txt.gz", tmp_path / "model", tmp_path / "out.txt.gz"
    packed.write_bytes(gzip.compress(PLAIN.encode()))
    more = file("$x$ NN B-NP")
    assert not cli("train", "sequence", packed, more, "-o", model, "--set", "tags=O,I-VP").status
    figures = json.loads(cli("evaluate", model, packed, more, "--json").out)
    assert (figures["sentences"], figures["accuracy"], figures["chunk_f1"]) == (3, 1, 1)
    assert not cli("predict", model, more, packed, "-o", out).status
    assert gzip.decompress(out.read_bytes()).decode() == "$x$ NN B-NP\n\n" + PLAIN
    learned = json.loads(cli("inspect", model, "--json").out)
    assert learned["tags"] == ["B-NP", "B-VP", "I-NP", "I-VP", "O"]
    assert {row["tag"] for row in learned["top_features"]} >= {"B-VP", "I-NP"}


def test_a_model_trained_in_python_reads_files_if_it_takes_words(file):
    model = margem.compose("sequence").fit(WORDS, TAGS)
    assert model.score(model.read(file(PLAIN))) == 1
    assert model.read(file("ran VBD"), answers=False).X == [[("ran", "VBD")]]
    with pytest.raises(InputError, match="pass X in Python"):
        model.fit([[{"a": 1}]], [["A"]]).read(file(PLAIN))


def test_the_demo_learns_and_draws(cli, tmp_path):
    figures = json.loads(cli("demo", "sequence", "-o", tmp_path, "--json").out)
    assert figures["chunk_f1"] > 0.9
    assert (tmp_path / "sequence.png").stat().st_size > 10_000


_PIECES = [" ", "\t", "\n", "\n\n", "#", "_", "a", "1", "1-2", "word", "\t_" * 8, "-DOCSTART-"]


@pytest.mark.filterwarnings("ignore:column")
@given(
    pieces=st.lists(st.sampled_from(_PIECES), max_size=14), kind=st.sampled_from(["txt", "conllu"])
)
def test_any_text_is_refused_or_written_back_unchanged(tmp_path_factory, pieces, kind):
    path, text = tmp_path_factory.getbasetemp() / f"fuzz.{kind}", "".join(["a\tX", *pieces])
    path.write_text(text := text if kind == "txt" else UNIVERSAL + text[3:])
    try:
        data = read(path)
    except margem.MargemError:
        return
    margem.compose("sequence").composition().task.write(path, data, data.y)
    assert path.read_text() == text.removesuffix("\n") + "\n"


def test_the_public_files_have_their_published_sizes(shared):
    for name, sentences, tokens in [
        ("conll2000/test.txt.gz", 2012, 47377),
        ("ud_bosque/pt_bosque-ud-test.conllu.gz", 1167, 27604),
    ]:
        data = read(shared / "sequences" / name)
        assert (len(data.X), sum(map(len, data.X))) == (sentences, tokens)
