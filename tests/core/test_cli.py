import io
import json
import os
import sys

import pytest

import margem
from margem import tables
from margem.cli import show
from tests.core import toy


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    """Work in a folder that holds `picks.csv`, with the toy plugin installed."""
    discover = margem.Registry.discover.__func__

    def with_toy(cls, blocked=()):
        (registry := discover(cls, blocked)).register(toy.Toy(), "toy")
        return registry

    monkeypatch.setattr(margem.Registry, "discover", classmethod(with_toy))
    monkeypatch.chdir(tmp_path)
    rows = [(*x[k], int(k == y)) for x, y in zip(*toy.examples(), strict=True) for k in range(4)]
    tables.write_table(
        "picks.csv", dict(zip(["a", "b", "chosen"], zip(*rows, strict=True), strict=True))
    )


def test_from_training_to_predictions(cli, tmp_path):
    trained = cli(
        "train",
        "toy",
        "picks.csv",
        "-o",
        "m",
        "--set",
        "rate=0.5",
        "--set",
        "pinned={0: 2}",
        "--curve",
        "c.png",
        "--json",
    )
    assert json.loads(trained.out)["learner"] == "toy"
    assert json.loads(cli("evaluate", "m", "picks.csv", "--json").out)["score"] > 0.9
    assert json.loads(cli("inspect", "m", "--json").out)["settings"] == {
        "rate": 0.5,
        "pinned": {"0": 2},
    }
    assert cli("predict", "m", "picks.csv", "-o", "out.csv").status == 0
    assert len(tables.read_table("out.csv")) == 40
    assert (tmp_path / "c.png").read_bytes().startswith(b"\x89PNG")


def test_the_demo_writes_a_picture_and_a_model(cli, tmp_path):
    assert "score" in cli("demo", "toy", "-o", "out").out
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"toy.png", "toy.margem"}


def test_plugins_lists_components_and_settings(cli):
    assert {"toy", "hamming"} <= {
        row["name"] for row in json.loads(cli("plugins", "--json").out)["components"]
    }
    assert "The step size." in cli("plugins", "toy").out
    assert "time_limit" in cli("plugins", "run").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train toy absent.csv -o m", "absent.csv"),
        ("train tpy picks.csv -o m", "Did you mean 'toy'"),
        ("train toy picks.csv -o m --set rate", "KEY=VALUE"),
        ("train toy picks.csv -o m --set rate=fast", "must be a number"),
        ("train toy picks.csv -o picks.csv", "both an input and the output"),
        ("train toy picks.csv -o nowhere/m", "does not exist"),
        ("train toy picks.csv -o m.png --picture m.png", "same name"),
        ("train toy picks.csv -o m --curve c.txt", "name a .png"),
        ("train toy picks.csv", "--output"),
        ("inspect picks.csv", "picks.csv is damaged or is not a margem model"),
    ],
)
def test_an_error_is_one_line(cli, tmp_path, arguments, message):
    status, out, err = cli(*arguments.split())
    assert (status > 0, out, err.count("\n")) == (True, "", 1)
    assert err.startswith("error: ")
    assert message in err
    assert [path.name for path in tmp_path.iterdir()] == ["picks.csv"]


def test_ctrl_c_saves_beside_a_finished_model(cli, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    cli("train", "toy", "picks.csv", "-o", "m.margem")
    finished = (tmp_path / "m.margem").read_bytes()
    monkeypatch.setattr(toy.Steps, "step", interrupt)
    assert cli("train", "toy", "picks.csv", "-o", "m.margem").status == 130
    assert (tmp_path / "m.margem").read_bytes() == finished
    assert "interrupted" in cli("inspect", "m-interrupted.margem").out


def test_a_figure_just_under_one_is_not_shown_as_one(capsys):
    show({"q": 0.99998767})
    assert capsys.readouterr().out == "q  0.9999877\n"


def test_users_text_cannot_drive_the_terminal(capsys):
    show({"labels": [{"name": "\x1b[2Jred\n"}]})
    assert r"\x1b[2Jred\n" in capsys.readouterr().out


def test_an_output_on_stdout_is_not_mixed_with_the_summary(cli, monkeypatch):
    cli("train", "toy", "picks.csv", "-o", "m")
    monkeypatch.setattr(toy.Pick, "write", lambda *_: sys.stdout.write("rows\n"))
    outcome = cli("predict", "m", "picks.csv", "-o", "/dev/stdout")
    assert outcome.out == "rows\n"
    assert "predictions" in outcome.err


def test_notes_print_under_any_encoding_and_a_planned_end_is_no_failure(cli, monkeypatch):
    noisy = margem.Data(*toy.examples(noise=1.0), notes={"label": "北京"})
    monkeypatch.setattr(toy.Pick, "read", lambda *_: noisy)
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(raw := io.BytesIO(), "cp1252"))
    assert cli("train", "toy", "picks.csv", "-o", "m", "--set", "max_passes=2").status == 0
    assert raw.getvalue().startswith(rb"read:" + os.linesep.encode() + rb"  label  \u5317\u4eac")
    assert b"converged" not in raw.getvalue()


@pytest.mark.parametrize("shards", [(), ("--shard", "1", "--picture", "p.png")])
def test_validation_files_are_scored(cli, shards):
    files = "picks.csv", "picks.csv", "--validate", "picks.csv"
    trained = json.loads(cli("train", "toy", *files, *shards, "-o", "m", "--json").out)
    evaluated = json.loads(cli("evaluate", "m", "picks.csv", "--json").out)
    assert trained["validation"] == evaluated["score"] > 0.9


def test_a_survey_without_shards_is_refused(cli):
    assert "--shard" in cli("train", "toy", "picks.csv", "--survey", "1", "-o", "m").err
