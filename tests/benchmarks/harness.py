"""What every benchmark shares: timing, whole commands, and rows of the result table."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

DATA = Path(__file__).parents[3] / "shared" / "data"
MARGEM = str(Path(sys.executable).with_name("margem"))


class Row(NamedTuple):
    """One line of results. `met` is None where there is no target."""

    job: str
    measured: str
    target: str = ""
    met: bool | None = None


class Run(NamedTuple):
    seconds: float
    megabytes: float
    out: str

    @property
    def json(self):
        return json.loads(self.out)


def timed(function, repeats=3, budget=5.0):
    """Return the best time of up to `repeats` calls within `budget` seconds, and the result."""
    times = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def command(*arguments, env=None):
    """Run a whole process, and return its time, peak memory and output."""
    # A child's peak starts at its parent's size, so a small process stands between.
    with tempfile.NamedTemporaryFile("r") as figures:
        out = subprocess.run(
            [sys.executable, "-S", "-c", _MEASURE, figures.name, *map(str, arguments)],
            env=os.environ | (env or {}),
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        ).stdout
        seconds, kilobytes = map(float, figures.read().split())
    return Run(seconds, kilobytes / 1024, out)


_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[2:])
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
open(sys.argv[1], "w").write(f"{time.perf_counter() - start} {peak}")
sys.exit(status)
"""


def duration(seconds):
    if seconds < 1e-3:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def versus(job, ours, peers, factor, note=""):
    """Compare our seconds with the fastest of `peers`, a dict from name to seconds."""
    ratio = min(peers.values()) / ours
    others = ", ".join(f"{name} {duration(seconds)}" for name, seconds in peers.items())
    measured = f"**{ratio:.3g}x**: {duration(ours)}; {others}" + (f"; {note}" if note else "")
    return Row(job, measured, "not slower" if factor == 1 else f"{factor:g}x", ratio >= factor)
