"""These tests also guard numba's private interface, which `numeric/jit_cache.py` uses."""

import os
import subprocess
import sys

CALLER = """
import margem, callee, constants
from constants import STEP

@margem.compiled
def total(x):
    return callee.scaled(x) + STEP + constants.SHIFT

print(total(1), "loaded" if total.stats.cache_hits else "compiled")
"""
CALLEE = """
import margem

@margem.compiled(inner=True)
def scaled(x):
    return {} * x
"""


def test_cached_code_follows_callees_and_constants_in_other_files(tmp_path):
    def run(**sources):
        for name, source in sources.items():
            (tmp_path / f"{name}.py").write_text(source)
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", tmp_path / "caller.py"]
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        assert not done.returncode, f"Has numba's private interface changed?\n{done.stderr}"
        return done.stdout.strip()

    constants = "STEP, SHIFT, UNUSED = {}, {}, {}".format
    first = run(caller=CALLER, callee=CALLEE.format(1), constants=constants(10, 100, 0))
    assert first == "111 compiled"
    assert run(constants=constants(10, 100, 5)) == "111 loaded"
    assert run(callee=CALLEE.format(2)) == "112 compiled"
    assert run(constants=constants(20, 100, 5)) == "122 compiled"
    assert run(constants=constants(20, 200, 5)) == "222 compiled"
    for index in (tmp_path / "cache").rglob("*.nbi"):
        index.write_bytes(b"damaged")
    assert run() == "222 compiled"
