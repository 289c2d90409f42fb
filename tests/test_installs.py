"""Every way to install gives a working command and the right plugins. Dependencies are tox's."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(
    not os.environ.get("MARGEM_TEST_INSTALLS"), reason="installs packages; tox runs it"
)

EVERYTHING = "core kernels labels markov perceptron planning svm"
LIST = "import margem; print(*(p.name for p in margem.Registry.discover().plugins))"


def run(*arguments, cwd=None):
    return subprocess.run(arguments, cwd=cwd, check=True, text=True, stdout=subprocess.PIPE).stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository of the working files."""
    root, copy = Path(__file__).parent.parent, tmp_path_factory.mktemp("source")
    for name in "framework", "plugins":
        shutil.copytree(root / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "hatch_build.py", "README.md":
        shutil.copy(root / name, copy)
    author = "-c", "user.name=test", "-c", "user.email=test@example.org"
    for command in ["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Copy"]:
        run("git", *command, cwd=copy)
    return copy


@pytest.mark.parametrize(
    ("what", "plugins"),
    [
        (".", EVERYTHING),
        ("-e .", EVERYTHING),
        ("git+file://{source}", EVERYTHING),
        ("./framework ./plugins/svm", "core svm"),
    ],
)
def test_pip(source, tmp_path, what, plugins):
    pip = sys.executable, "-m", "pip", "-q"
    run(*pip, "install", "--no-deps", *what.format(source=source).split(), cwd=source)
    try:
        assert run(sys.executable, "-c", LIST, cwd=tmp_path).strip() == plugins
        assert "train" in run(Path(sys.executable).with_name("margem"), "--help", cwd=tmp_path)
    finally:
        run(*pip, "uninstall", "-qy", "margem", "margem-svm")


def test_uv_run(source):
    assert (
        run(sys.executable, "-m", "uv", "run", "-q", "python", "-c", LIST, cwd=source).strip()
        == EVERYTHING
    )
