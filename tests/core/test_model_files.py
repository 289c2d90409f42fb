import contextlib
import errno
import io
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_matrix

import margem
from margem import archive
from tests.core import toy

REGISTRY = toy.registry()
X, y = toy.examples()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "toy.margem"
    REGISTRY.compose("toy", pinned={0: 2.0}, callback=lambda report: None).fit(X, y).save(path)
    return path


def rewritten(saved, name, change):
    path = saved.with_name("changed.margem")
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(path, "w") as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return path


def test_settings_state_and_report_come_back(saved):
    model = margem.load(saved, REGISTRY)
    assert (model.get_params()["pinned"], model.coef_[0]) == ({0: 2.0}, 2.0)
    assert len(model.report_.curve) == model.report_.passes > 0
    assert model.set_params(pinned=None).fit(X, y).score(X, y) == 1


def test_a_loaded_model_takes_another_learner(saved):
    class Plain(margem.Learner):
        step, rate = toy.Steps.step, 1.0

    model = margem.load(saved, REGISTRY)
    assert model.settings == {"pinned": {0: 2.0}}
    assert model.set_params(learner=Plain, pinned=None).fit(X, y).score(X, y) > 0.9


def test_a_file_cannot_choose_a_cluster_or_a_checkpoint(saved, monkeypatch):
    monkeypatch.setattr(
        "margem.parallel.cluster.Cluster", lambda address: pytest.fail("it connected")
    )
    with archive.reading(saved, "model") as content:
        content["components"]["run"]["settings"] |= {"cluster": "elsewhere", "checkpoint": "notes"}
    archive.write(changed := saved.with_name("changed.margem"), "model", content)
    params = margem.load(changed, REGISTRY).get_params()
    assert (params["cluster"], params["checkpoint"]) == (None, None)


def test_an_edited_file_is_refused_and_a_repacked_one_is_not(saved):
    repacked = rewritten(saved, "margem.json", lambda text: json.dumps(json.loads(text), indent=1))
    assert (margem.load(repacked, REGISTRY).coef_ == margem.load(saved, REGISTRY).coef_).all()
    edits = {
        "margem.json": lambda text: text.replace(b'"seed": 0', b'"seed": 1'),
        "0.npy": lambda data: data[:-8] + bytes([data[-8] ^ 1]) + data[-7:],
    }
    for name, edit in edits.items():
        with pytest.raises(margem.ModelFileError, match="changed after it was saved"):
            margem.load(rewritten(saved, name, edit), REGISTRY)


def test_every_kind_of_value_round_trips(tmp_path):
    plain = {"a": (1, [None, float("inf")]), "b": {3: "x", (1, 2): True}, "c": {"$array": 0}}
    arrays = {
        "labels": np.array(["x", 1], object),
        "rows": csr_matrix(np.eye(2)),
        "thin": np.eye(300),
    }
    archive.write(tmp_path / "file", "model", plain | arrays)
    with archive.reading(tmp_path / "file", "model") as content:
        pass
    assert content.pop("labels").tolist() == ["x", 1]
    assert (content.pop("rows").toarray() == np.eye(2)).all()
    assert (content.pop("thin") == np.eye(300)).all()
    assert (tmp_path / "file").stat().st_size < 10_000
    assert content == plain


def test_a_missing_plugin_is_named(saved):
    with pytest.raises(margem.PluginError, match="plugin 'toy'"):
        margem.load(saved)
    (registry := toy.registry()).block("core")
    with pytest.raises(margem.PluginError, match=r"loss 'hamming'.*package margem; install"):
        margem.load(saved, registry)


def test_a_newer_format_asks_for_an_upgrade(saved):
    newer = rewritten(
        saved, "margem.json", lambda text: json.dumps(json.loads(text) | {"format": 99})
    )
    with pytest.raises(margem.ModelFileError, match="Upgrade"):
        margem.load(newer, REGISTRY)


@pytest.mark.parametrize("array", [np.zeros(7), np.array([np.nan, 0]), np.array([None, None])])
def test_wrong_or_pickled_weights_are_refused(saved, array):
    np.save(stream := io.BytesIO(), array)
    with pytest.raises(margem.ModelFileError, match="damaged"):
        margem.load(rewritten(saved, "0.npy", lambda _: stream.getvalue()), REGISTRY)


def test_a_header_cannot_ask_for_terabytes(saved):
    huge = rewritten(
        saved, "0.npy", lambda raw: raw.replace(b"(2,), }" + b" " * 12, b"(1000000000000,), }")
    )
    with pytest.raises(margem.ModelFileError, match="size that it declares"):
        margem.load(huge, REGISTRY)


@settings(max_examples=150)
@given(st.data())
def test_a_damaged_file_is_refused_or_unchanged(saved, data):
    content = bytearray(saved.read_bytes())
    place = data.draw(st.integers(0, len(content) - 1))
    content[place : place + data.draw(st.sampled_from([1, 9999]))] = data.draw(
        st.binary(max_size=1)
    )
    (path := saved.with_name("fuzzed.margem")).write_bytes(content)
    with contextlib.suppress(margem.ModelFileError):
        assert (margem.load(path, REGISTRY).coef_ == margem.load(saved, REGISTRY).coef_).all()


def test_a_full_disk_leaves_the_old_file_whole(saved, monkeypatch):
    def full(stream, *_, **__):
        stream.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    model, before, listing = (
        margem.load(saved, REGISTRY),
        saved.read_bytes(),
        set(saved.parent.iterdir()),
    )
    monkeypatch.setattr(np.lib.format, "write_array", full)
    with pytest.raises(margem.MargemError, match="No space left"):
        model.save(saved)
    assert (saved.read_bytes(), set(saved.parent.iterdir())) == (before, listing)


def test_an_unregistered_component_cannot_be_saved(tmp_path):
    class Private(toy.Steps):
        pass

    with pytest.raises(margem.ModelFileError, match="no registered name"):
        REGISTRY.compose("toy", learner=Private).fit(X, y).save(tmp_path / "m")
