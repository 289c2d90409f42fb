import contextlib
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import margem
from margem_markov import History, estimate, random_graph, read_edges, read_log, simulate

CLEAN = "time,source,target\n0,ann,bo\n0,bo,cy\n20,bo,ann\n80,ann,cy\n"


@pytest.fixture
def log(tmp_path):
    def read(text, **options):
        (path := tmp_path / "log.csv").write_text(text)
        return read_log(path, **options)

    return read


def edges(history):
    return [graph.edges() for graph in history]


def test_counts_equal_those_of_dense_matrices():
    run = list(simulate(random_graph(9, 0.4, directed=True), 0.7, 0.8, 12))
    groups = {node: node % 2 for node in range(9)}
    found = estimate(run, groups=groups)
    cube = np.array([graph.to_numpy() for graph in run]) == 1
    odd = np.arange(9) % 2
    masks = {(a, b): np.outer(odd == a, odd == b) for a in (0, 1) for b in (0, 1)}
    for part, mask in [(found, True), *((found.groups[key], mask) for key, mask in masks.items())]:
        before, after = (side[:, mask & ~np.eye(9, dtype=bool)] for side in (cube[:-1], cube[1:]))
        assert (part.p, part.q) == pytest.approx((after[before].mean(), 1 - after[~before].mean()))


def test_intervals_cover_the_truth_at_their_stated_rate():
    covered = []
    for seed in range(300):
        found = estimate(
            list(simulate(random_graph(40, 0.25, seed=seed), 0.7, 0.9, 5, seed=seed)),
            confidence=0.9,
        )
        intervals = (found.p_interval, 0.7), (found.q_interval, 0.9)
        covered.append([low <= truth <= high for (low, high), truth in intervals])
    assert np.mean(covered, axis=0) == pytest.approx([0.91, 0.91], abs=0.04)


def test_it_says_what_the_data_cannot_tell():
    empty = random_graph(5, 0)
    assert "nothing of p" in estimate([empty, random_graph(5, 0.5)]).notes[0]
    assert (
        "cannot tell p from"
        in estimate(list(simulate(random_graph(30, 0.3), 0.3, 0.7, 9))).notes[0]
    )
    assert not estimate(list(simulate(random_graph(30, 0.3), 0.9, 0.9, 9))).notes
    with pytest.raises(margem.InputError, match="one snapshot"):
        estimate([empty])


def test_hospital_contacts(shared):
    history = read_log(shared / "temporal" / "detailed_list_of_contacts_Hospital.dat.gz")
    found = estimate(history, groups=history.groups)
    assert (len(history.pairs.nodes), len(history), history.window) == (75, 17376, 20)
    assert found.p == 18387 / 32423
    assert found.birth_rate == pytest.approx(2.91305e-4, rel=1e-5)
    assert sum(part.stays for part in found.groups.values()) == 18387


def test_messages_with_the_time_last(shared):
    history = read_log(shared / "temporal" / "CollegeMsg.txt.gz", "1d", directed=True)
    assert (len(history.pairs.nodes), len(set(history.codes))) == (1899, 20296)


def test_an_interval_excludes_its_end_and_keeps_its_direction(log):
    history = log("start,end,source,target\n0,2,u,v\n1,1,v,u\n", directed=True, end=2)
    assert edges(history) == [[("u", "v")], [("u", "v"), ("v", "u")], []]


def test_empty_windows_count(log):
    found = estimate(history := log("0,a,b\n2,a,b\n", window=1, end=4))
    assert (len(history), found.deaths, found.stays, found.birth_rate) == (5, 2, 0, 0.5)


@pytest.mark.parametrize(
    "text",
    [
        "0 ann bo\n0 bo cy\n20 bo ann\n80 ann cy",
        "ann\tbo\t0\nbo\tcy\t0\nbo\tann\t20\nann\tcy\t80\n",
        "Ward contacts\n\nFrom;To;Time\nann;bo;0,0\n\nann;cy;80,0\nbo;cy;0,0\nbo;ann;20,0\n",
        "who,whom,when\nann,bo,0\nbo,cy,0\nbo,ann,20\nann,cy,80\n",
        "row,person_a,person_b,time\n1,ann,bo,0\n2,bo,cy,0\n3,bo,ann,20\n4,ann,cy,80\n",
        "% sym unweighted\n% 4 3 3\nann bo 1 0\nbo cy 1 0\nbo ann 1 20\nann cy 1 80\n",
        *(
            f"{day(0)} ann bo\n{day(0)} bo cy\n{day(1)} bo ann\n{day(4)} ann cy\n"
            for day in (lambda n: f"2024-03-01 0{n}:30:00", lambda n: f"2024-03-01 {n + 1}:30 PM")
        ),
        *(
            f"{day(0)},ann,bo\n{day(0)},bo,cy\n{day(1)},bo,ann\n{day(4)},ann,cy\n"
            for day in (
                lambda n: f"2024-03-{10 + n}",
                lambda n: f"2024-03-01T08:00:0{n}Z",
                lambda n: f"2024-03-01 0{n}:30",
                lambda n: f"{10 + n}/03/2024",
                lambda n: f"3/{10 + n}/2024 8:00 AM",
                lambda n: f"0{n + 1}.03.2024",
                lambda n: f"{n + 1} Mar 2024",
                lambda n: ["20240228", "20240229", "", "", "20240303"][n],
                lambda n: ["202311", "202312", "", "", "202403"][n],
                lambda n: ["2024-01-31", "2024-02-29", "", "", "2024-05-31"][n],
                lambda n: f"2024-0{n + 1}",
                lambda n: f"{2020 + n}-01-01",
            )
        ),
    ],
)
def test_other_spellings_give_the_same_history(log, text):
    assert edges(log(text)) == edges(log(CLEAN))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("01/02/2024,a,b\n01/03/2024,a,b\n", {}, "line 1.*day or the month first"),
        ("2024-01-01,a,b\nsoon,a,b\n", {}, "line 2.*not a date"),
        ("1,2,3\n2,3,1\n3,1,2\n", {}, "unclear which column"),
        ("0.5,a,b\n0.75,a,b\n", {}, "give a window"),
        ("0,a,b\n1,,b\n", {}, "line 2.*empty"),
        ("0,a,b\n1,a,b\n9000000000,a,b\n", {}, "too many time steps"),
        ("a,b\n", {}, "two nodes and a time"),
        ("08:00,1,2\n08:01,2,3\n08:02,3,1\n", {}, "unclear which column is the time"),
        (CLEAN, {"window": "-3"}, "positive length"),
        (CLEAN, {"window": "1m"}, "positive length"),
        ("1700000000000,a,b\n1700000060000,a,b\n", {"window": "1min"}, "too large to be seconds"),
        ("2024-01-01,a,b\n2024-01-02,a,b\n", {"end": 5}, "give a date"),
        ("1 2 1 1200000000\n1 2 -1 1200000020\n", {}, "line 2.*may remove an edge"),
        ("0,2,a,b\n1,4,b,c\n3,5,c,a\n", {}, "unclear which columns are the nodes"),
        ("id,x,y,time\n1,a,b,0\n2,b,c,0\n3,c,a,1\n", {}, "unclear which columns are the nodes"),
        ("date,time,x,y\n2024-01-01,830,a,b\n", {}, "unclear which column is the time"),
        ("72,1,1\n70,2,1\n71,3,2\n70,1,3\n", {}, "unclear which column is the time"),
    ],
)
def test_bad_logs_name_the_cause(log, text, options, message):
    with pytest.raises(margem.InputError, match=message):
        log(text, **options)


@pytest.mark.parametrize("order", ["tij", "ijt"])
def test_a_small_time_is_told_from_numbered_nodes(log, order):
    run = list(simulate(random_graph(40, 0.2, directed=True), 0.8, 0.95, 20))
    rows = [{"t": t, "i": i, "j": j} for t, graph in enumerate(run) for i, j in graph.edges()]
    history = log(
        "\n".join(" ".join(str(row[key]) for key in order) for row in rows), directed=True
    )
    assert [graph.codes.tolist() for graph in history[:]] == [graph.codes.tolist() for graph in run]


def test_months_are_calendar_months(log):
    history = log("2024-01-30,a,b\n2024-02-01,a,b\n2024-04-30,a,b\n", window="1mo")
    assert (history.steps.tolist(), history.unit) == ([0, 1, 3], "months")


def test_a_header_of_groups_is_no_node(log, tmp_path):
    (path := tmp_path / "groups.csv").write_text("pupil,form\nann,A\nbo,A\ncy,B\ndi,B\n")
    history = log(CLEAN, groups=path)
    assert history.pairs.nodes == ["ann", "bo", "cy", "di"]
    assert set(estimate(history).groups) == {("A", "A"), ("A", "B"), ("B", "B")}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("u,v\nv,w\n", [("u", "v"), ("v", "w")]),
        ("ann,bo\n7,ann\n", [("7", "ann"), ("ann", "bo")]),
        ("Person 1,Person 2\nann,bo\n", [("ann", "bo")]),
        ("10,2.0\n2,3.0\n", [("2", "3"), ("2", "10")]),
        ("1,2\n2,01\n", [("01", "2"), ("1", "2")]),
        ("a\xa0b,c\nc,a b\n", [("a b", "c")]),
        ("7,2\n2,5\n", [("2", "5"), ("2", "7")]),
        ("0,1,1\n1,0,0\n1,0,0\n", "adjacency matrix"),
        (CLEAN, "contact log"),
        ("0 a b\n0 b c\n1 c a\n", "unclear which columns"),
    ],
)
def test_edge_lists_are_read_rightly_or_refused(tmp_path, text, expected):
    (path := tmp_path / "edges.csv").write_text(text)
    if isinstance(expected, str):
        with pytest.raises(margem.InputError, match=expected):
            read_edges(path)
    else:
        assert read_edges(path).edges() == expected


def test_a_log_trains_a_model(cli, tmp_path):
    (path := tmp_path / "log.csv").write_text(CLEAN)
    assert cli("train", "markov", path, "-o", tmp_path / "m", "--set", "window=40").status == 0
    found = estimate(read_log(path, 40))
    assert margem.load(tmp_path / "m").coef_.tolist() == [found.p, found.q]


def test_fractional_windows_do_not_slip(log):
    assert log("0,a,b\n0.3,a,b\n", window=0.1).steps.tolist() == [0, 3]


CELLS = st.sampled_from(["0", "1", "7", "a", "b", "", "1e30", "-2.5", "2024-01-05", "time", "end"])


@given(st.lists(st.lists(CELLS, min_size=1, max_size=5), max_size=5))
def test_any_table_is_read_or_refused(tmp_path_factory, rows):
    (path := tmp_path_factory.getbasetemp() / "fuzz.csv").write_text("\n".join(map(",".join, rows)))
    with contextlib.suppress(margem.InputError):
        assert isinstance(read_log(path), History)
    with contextlib.suppress(margem.InputError):
        assert len(read_edges(path)) >= 1


def test_the_commands_recover_what_they_simulated(cli, tmp_path):
    log, picture = tmp_path / "run.csv.gz", tmp_path / "fit.png"
    made = cli("markov", "simulate", "--nodes", 200, "-p", 0.8, "--degree", 6, "-o", log, "--json")
    assert json.loads(made.out)["edges"]["mean"] == pytest.approx(600, rel=0.05)
    found = json.loads(cli("markov", "fit", log, "--picture", picture, "--json").out)
    assert (found["steps"], found["p"]) == (101, pytest.approx(0.8, abs=0.01))
    observed, simulated = found["fit"]
    assert simulated["mean_lifetime"] == pytest.approx(observed["mean_lifetime"], rel=0.05)
    assert picture.stat().st_size > 10_000


def test_train_and_predict_on_edge_lists(cli, tmp_path):
    first, second, model, out = (tmp_path / name for name in ("1.csv", "2.csv", "m", "out.csv"))
    first.write_text("a,b\nb,c\nc,d\n")
    second.write_text("source,target\nb,a\nd,e\n")
    assert cli("train", "markov", first, second, "-o", model).status == 0
    assert margem.load(model).coef_ == pytest.approx([1 / 3, 6 / 7])
    assert cli("predict", model, first, "-o", out).status == 0
    assert out.read_text().startswith("source,target")


def test_names_that_differ_only_in_case_are_pointed_out(tmp_path, caplog):
    (path := tmp_path / "log.csv").write_text("time,source,target\n0,Ana,bo\n1,ana,bo\n")
    assert list(read_log(path).pairs.nodes) == ["Ana", "ana", "bo"]
    assert "both 'Ana' and 'ana'" in caplog.text
