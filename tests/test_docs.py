"""Run the `python` and `sh` blocks of every page, in order, in an empty folder.

A `console` block names the reader's own files, so its commands run on stand-ins.
"""

import glob
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import stand_ins

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"(?ms)^```(python|sh)\n(.*?)^```", page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_every_example_runs(page, tmp_path, monkeypatch, cli):
    shutil.copytree(ROOT / "tests" / "data", tmp_path / "tests" / "data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    namespace = {"__name__": "__main__"}
    for language, code in blocks(page):
        commands = code.replace("\\\n", " ").strip().splitlines()
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif all(re.fullmatch(r"(margem [^|<>$*]*)?(#.*)?", line) for line in commands):
            for words in filter(None, (shlex.split(line, comments=True) for line in commands)):
                outcome = cli(*words[1:])  # In this process, which saves a start-up each.
                assert outcome.status == 0, f"{shlex.join(words)}: {outcome.err}"
        else:
            assert subprocess.run(["bash", "-eo", "pipefail", "-c", code]).returncode == 0, code


def test_every_command_on_the_readers_files_runs(tmp_path, monkeypatch, cli):
    pytest.importorskip("rasterio")
    (tmp_path / "files").mkdir()
    monkeypatch.chdir(tmp_path / "files")
    stand_ins.write_all()
    for page in PAGES:
        if page.name == "tutorial-plugin.md":
            continue  # test_example_plugin.py runs its commands, with the plugin installed.
        shutil.copytree(tmp_path / "files", tmp_path / page.name)
        monkeypatch.chdir(tmp_path / page.name)
        for code in re.findall(r"(?ms)^```console\n(.*?)^```", page.read_text(encoding="utf-8")):
            for line in re.findall(r"(?m)^margem (.*)", code.replace("\\\n", " ")):
                words = shlex.split(line, comments=True)
                outcome = cli(*(name for word in words for name in glob.glob(word) or [word]))
                assert outcome.status == 0, f"{page.name}, {line}: {outcome.err}"


def test_the_tutorial_quotes_the_example_plugin():
    package = ROOT / "docs" / "example-plugin"
    sources = [*package.rglob("*.py"), package / "pyproject.toml"]
    real = " ".join(word for path in sources for word in path.read_text(encoding="utf-8").split())
    page = (ROOT / "docs" / "tutorial-plugin.md").read_text(encoding="utf-8")
    quoted = re.findall(r"(?ms)^```(?:py|toml)\n(.*?)^```", page)
    assert quoted
    assert [block for block in quoted if " ".join(block.split()) not in real] == []
