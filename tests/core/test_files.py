import errno
import gzip
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from margem import InputError, files, limits


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz", "a.TXT.BZ2", "a.txt.xz", "a" * 250 + ".txt"])
def test_text_comes_back(tmp_path, name):
    files.write_text(path := tmp_path / name, "\ufeffolá\r\nb\rc\n")
    assert files.read_text(path) == "olá\nb\nc\n"
    assert files.suffix(path) == ".txt"
    assert os.listdir(tmp_path) == [name]


def test_compressed_output_is_the_same_every_time(tmp_path):
    for name in ("a.gz", "b.gz"):
        files.write_text(tmp_path / name, "text")
    assert (tmp_path / "a.gz").read_bytes() == (tmp_path / "b.gz").read_bytes()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "a\nolá".encode("latin-1"), "line 2: this is not UTF-8"),
        ("a.txt", "ab".encode("utf-16"), "line 1: this is not UTF-8"),
        ("a.txt", "ab".encode("utf-16-le"), "line 1: this is not UTF-8"),
        ("a.gz", gzip.compress(b"abc")[:-6], "cannot be read"),
        ("a.xz", b"plain", "cannot be read"),
    ],
)
def test_bad_bytes_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        files.read_text(tmp_path / name)


def test_the_limit_holds_after_decompression(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 1000)
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"a" * 100_000))
    with pytest.raises(InputError, match="too many bytes"):
        files.read_bytes(tmp_path / "a.gz")


def test_a_full_disk_leaves_the_old_file(tmp_path):
    def write():
        with files.writing(path) as stream:
            stream.write(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")

    (path := tmp_path / "a.txt").write_text("old")
    with pytest.raises(InputError, match="No space left"):
        write()
    assert path.read_text() == "old"
    assert os.listdir(tmp_path) == ["a.txt"]


def test_a_link_and_its_mode_are_kept(tmp_path):
    (real := tmp_path / "real").touch(0o600)
    (link := tmp_path / "link").symlink_to(real)
    files.write_text(link, "new")
    assert link.is_symlink()
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("new", 0o600)


def test_outputs_are_checked_first(tmp_path):
    (given := tmp_path / "in.csv").touch()
    cases = {tmp_path: "is a folder", tmp_path / "no" / "a": "does not exist", given: "both an"}
    for path, message in cases.items():
        with pytest.raises(InputError, match=message):
            files.check_output(path, given)


@given(st.binary(max_size=30), st.sampled_from(["a", "a.gz", "a.bz2", "a.xz"]))
def test_any_bytes_are_read_or_refused(tmp_path_factory, content, name):
    (path := tmp_path_factory.getbasetemp() / name).write_bytes(content)
    try:
        text = files.read_text(path)
    except InputError:
        return
    assert "\r" not in text


@pytest.mark.skipif(not Path("/dev/fd").exists(), reason="needs /dev/fd")
def test_a_redirected_stream_keeps_what_it_held(tmp_path):
    (path := tmp_path / "all.csv").write_text("earlier\n")
    with open(path, "a") as stream:
        files.write_text(f"/dev/fd/{stream.fileno()}", "later\n")
    assert path.read_text() == "earlier\nlater\n"


def test_removing_a_file_spares_one_whose_name_ends_alike(tmp_path):
    first, second = (tmp_path / f"{fold}{'x' * 60}" for fold in "12")
    with files.replacing(first) as temporary:
        temporary.write_text("kept")
        files.remove(second)
    assert first.read_text() == "kept"
