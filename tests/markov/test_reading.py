"""Bipartite logs, data frames, tables of groups, and the edges of windows."""

import datetime

import numpy as np
import polars as pl
import pytest

import margem
from margem_markov import estimate, fit_history, read_log, simulate

CLEAN = "time,source,target\n0,1,2\n0,2,3\n20,2,1\n80,1,3\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, name="log.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


def edges(history):
    return [graph.edges() for graph in history]


def purchases(user, item):
    """Return a bipartite log, and the p and q counted from its matrices."""
    random = np.random.default_rng(0)
    states = [random.random((12, 9)) < 0.3]
    for _ in range(40):
        states.append(random.random((12, 9)) < np.where(states[-1], 0.8, 0.1))
    cube = np.array(states)
    rows = "".join(f"{t},{user}{u},{item}{v}\n" for t, u, v in np.argwhere(cube))
    return "time,user,item\n" + rows, (cube[1:][cube[:-1]].mean(), 1 - cube[1:][~cube[:-1]].mean())


@pytest.mark.parametrize(("names", "options"), [("ui", {}), (["", ""], {"bipartite": True})])
def test_a_bipartite_log_has_only_the_pairs_across_its_sides(saved, names, options):
    text, truth = purchases(*names)
    history = read_log(saved(text), **options)
    found, users = estimate(history), set(history.pairs.nodes[:12])
    assert (found.p, found.q) == pytest.approx(truth)
    for run in simulate(history[0], 1, 0, 1), fit_history(history).dynamics_.simulate(200):
        seen = {edge for graph in run for edge in graph.edges()}
        assert len(seen) == 12 * 9
        assert all(a in users and b not in users for a, b in seen)


def test_a_model_trained_on_a_bipartite_log_stays_bipartite(saved, cli, tmp_path):
    text, truth = purchases("u", "i")
    model, out = tmp_path / "m", tmp_path / "out.csv"
    assert cli("train", "markov", saved(text), "-o", model).status == 0
    assert margem.load(model).coef_ == pytest.approx(truth)
    start = saved("source,target\nu1,i1\nu2,i2\n", "start.csv")
    assert cli("markov", "simulate", start, "--model", model, "-o", out).status == 0
    assert set(pl.read_csv(out)["source"]) == {"u1", "u2"}
    assert "bipartite" in cli("markov", "simulate", "--nodes", 5, "--model", model).err


def test_a_few_nodes_that_keep_to_one_column_are_one_set(saved):
    history = read_log(saved("time,source,target\n0,a,b\n1,a,c\n"))
    assert history.pairs.count() == 3
    assert "--bipartite" in history.notes["nodes"]


def test_a_node_without_contacts_joins_the_side_of_its_group(saved):
    log, groups = saved("0,a,x\n1,b,x\n"), {"a": "user", "b": "user", "c": "user", "x": "item"}
    history = read_log(log, bipartite=True, groups=groups)
    assert (history.pairs.count(), edges(history)) == (3, [[("a", "x")], [("b", "x")]])
    with pytest.raises(margem.InputError, match="'c' has no contact"):
        read_log(log, bipartite=True, nodes=["c"])


@pytest.mark.parametrize("library", ["polars", "pandas"])
def test_a_data_frame_reads_as_its_file_does(saved, library):
    module = pytest.importorskip(library)
    ends = {"Target": [2.0, 3.0, 1.0, 3.0], "Source": [1, 2, 2, 1]}
    spans = [datetime.timedelta(seconds=n) for n in (0, 0, 20, 80)]
    moments = [datetime.datetime(2024, 3, 1) + span for span in spans]
    zoned = [moment.replace(tzinfo=datetime.UTC) for moment in moments]
    for times in [0, 0, 20, 80], spans, moments, zoned:
        history = read_log(module.DataFrame(ends | {"time": times}), directed=True)
        assert edges(history) == edges(read_log(saved(CLEAN), directed=True))
    groups = module.DataFrame({"team": ["x", "y", "y"], "id": [3, 2, 1]})
    assert read_log(saved(CLEAN), groups=groups).groups == {"1": "y", "2": "y", "3": "x"}
    with pytest.raises(margem.InputError, match=r"data frame.*Source is empty"):
        read_log(module.DataFrame(ends | {"time": [0, 1, 2, 3], "Source": [1, None, 2, 1]}))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1,a\n2,a\n3,b\n", {}),
        ("Staff list\n\nID;Role\n1.0;a\n\n2.0;a\n3.0;b\n", {}),
        ("role,id\nb,3\na,1\na,2\n", {}),
        ("id,name,group\n1,x,a\n2,y,a\n3,z,b\n", {}),
        ("1 F a\n2 M a\n3 F b\n", {"group_column": 3}),
    ],
)
def test_tables_of_groups_are_matched_by_name(saved, text, options):
    history = read_log(saved(CLEAN), groups=saved(text, "groups.csv"), **options)
    assert history.groups == {"1": "a", "2": "a", "3": "b"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,a\n3,b\n", "groups.csv: there is no group for node '2'"),
        ("1,a\n2,a\n3,b\n1,b\n", "line 4: node '1' is in the group 'a'"),
        ("id,sex,class\n1,F,a\n2,M,a\n3,F,b\n", "sex, class.*--group-column"),
    ],
)
def test_bad_tables_of_groups_name_the_cause(saved, text, message):
    with pytest.raises(margem.InputError, match=message):
        read_log(saved(CLEAN), groups=saved(text, "groups.csv"))


def steps_of(saved, stamps, *window, **options):
    rows = "".join(f"{stamp},a,n{number:03}\n" for number, stamp in enumerate(stamps))
    return read_log(saved("time,source,target\n" + rows), *window, **options).steps.tolist()


def test_large_times_fall_in_the_right_window(saved):
    tenths = ["{}.{}".format(*divmod(17_000_000_003 + n, 10)) for n in range(60)]
    assert steps_of(saved, tenths, 0.1) == list(range(60))
    assert steps_of(saved, ["1700000000.3", "1700000000.399999"], 0.1) == [0, 0]
    nanoseconds = [1_700_000_000_000_000_001 + n for n in (0, 999, 1000)]
    assert steps_of(saved, nanoseconds, 1000) == [0, 0, 1]
    assert steps_of(saved, ["2024-03-01 00:00", "2024-03-01 23:59:59.999"], "1d") == [0, 0]


def test_days_and_months_follow_the_local_calendar(saved):
    months = [f"2024-0{m}-01T00:00:00+0{int(m > 3)}:00" for m in range(1, 6)]
    days = [f"2024-03-{d}T00:00:00+01:00" for d in (29, 30, 31)] + ["2024-04-01T00:00:00+02:00"]
    assert steps_of(saved, months, "1mo") == steps_of(saved, months) == [0, 1, 2, 3, 4]
    assert steps_of(saved, days, "1d") == steps_of(saved, days) == [0, 1, 2, 3]
    assert steps_of(saved, days, "1d", start="2024-03-28") == [1, 2, 3, 4]
    assert steps_of(saved, ["2024-03-01T00:30+01:00", "2024-03-15T12:00+01:00"], "1mo") == [0, 0]
    assert steps_of(saved, ["20240301T080000Z", "20240301T090001+01"], "1s") == [0, 1]


def test_hours_run_on_across_a_clock_change_and_the_period_follows_the_wall(saved):
    assert steps_of(saved, ["2024-10-27T02:30+02:00", "2024-10-27T02:30+01:00"], "1h") == [0, 1]
    stamps = [f"2024-10-{day}T09:00+0{2 - (day >= 27)}:00" for day in range(20, 32)]
    log = saved("time,source,target\n" + "".join(f"{at},a,b\n" for at in stamps))
    model = fit_history(read_log(log, "1h", start="2024-10-20"), period="1d", effects="period")
    busy = [row["level"] for row in model.describe()["factors"][1:] if row["birth"] > 0.05]
    assert busy == ["09:00"]


def test_instants_get_no_effects_until_a_window_is_chosen(saved, cli):
    rows = "".join(
        f"{n * n + 5 * n + n % 2},{n % 7},{7 + n % 3 - n % 2 * 3}x\n" for n in range(500)
    )
    out = cli("markov", "fit", saved("time,source,target\n" + rows), "--compare-steps", 9).out
    assert "Choose a --window" in out
    assert "held out" not in out
