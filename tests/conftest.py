from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from margem.cli import main

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parent.parent


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="session")
def data():
    """The folder of the small data sets that the project ships."""
    return ROOT / "tests" / "data"


@pytest.fixture(scope="session")
def ripley():
    """The folder of Ripley's data, which the classify demo ships."""
    return ROOT / "plugins" / "labels" / "src" / "margem_labels" / "classify" / "ripley"


@pytest.fixture(scope="session")
def shared():
    """The folder of the public data sets, which are not ours to ship."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the public data sets in ../shared/data")
    return folder


@pytest.fixture
def cli(capsys):
    """Run the command line in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code, *capsys.readouterr())

    return run
