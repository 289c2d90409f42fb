import pickle
import subprocess
import sys
import types

import pytest

import margem
from tests.core import toy

HOOK = "import margem\n@margem.hookimpl\ndef margem_learners():\n    return {!r}\n"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Make a package with an entry point, as an installer would."""
    monkeypatch.syspath_prepend(tmp_path)

    def write(name, source, point=None):
        (tmp_path / f"{name}.py").write_text(source)
        (info := tmp_path / f"{name}-1.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[margem]\n{point or name} = {name}\n")
        monkeypatch.delitem(sys.modules, name, raising=False)

    return write


def test_a_broken_plugin_is_reported_and_the_rest_load(install, caplog):
    install("aaa", "import no_such_module")
    install("zzz", HOOK.format({"mine": "tests.core.toy:Steps", "lost": "nowhere:Thing"}))
    registry = margem.Registry.discover()
    assert registry.get("learner", "mine") is toy.Steps
    assert "'aaa'" in caplog.text
    assert "no_such_module" in registry.problems()[0]
    with pytest.raises(margem.PluginError, match=r"'lost' of plugin 'zzz'.*nowhere"):
        registry.get("learner", "lost")


def test_a_clash_names_both_sides_and_blocking_ends_it(install):
    install("first", HOOK.format({"same": "tests.core.toy:Steps"}), point="twin")
    install("second", HOOK.format({"same": "tests.core.toy:Largest"}), point="twin")
    registry = margem.Registry.discover()
    with pytest.raises(margem.PluginError, match=r"package first.*package second"):
        registry.get("learner", "same")
    registry.block("second")
    assert registry.get("learner", "same") is toy.Steps


def test_a_blocked_plugin_is_never_imported(install, cli):
    install("loud", "raise SystemExit('imported')")
    assert not margem.Registry.discover(blocked=["loud"]).broken
    assert "loud" in cli("plugins").err
    assert not cli("--block", "loud", "plugins").err


def test_mistakes_in_a_hand_made_plugin_are_named(caplog):
    class Misspelt:
        @margem.hookimpl
        def margem_lerners(self):
            return {}

    registry = margem.Registry()
    with pytest.raises(margem.PluginError, match="margem_lerners"):
        registry.register(Misspelt())
    with pytest.raises(margem.PluginError, match="not a class"):
        registry.register(toy.Toy)
    assert not registry.plugins
    registry.register(types.ModuleType("idle"))
    assert "no hook" in caplog.text


def test_a_registry_survives_pickling():
    assert pickle.loads(pickle.dumps(toy.registry())).get("task", "toy") is toy.Pick


def test_every_installed_component_loads():
    assert margem.Registry.discover().problems() == []


def test_help_loads_no_numpy():
    code = (
        "import sys, atexit, margem.cli\n"
        "atexit.register(lambda: print('numpy' in sys.modules))\n"
        "margem.cli.main(['--help'])"
    )
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "Commands:" in out
    assert out.endswith("False\n")


def test_an_offer_of_the_wrong_type_is_a_reported_problem():
    class Odd:
        @margem.hookimpl
        def margem_kernels(self):
            return {"odd": len}

    (registry := margem.Registry()).register(Odd())
    assert registry.usable("kernel") == {}
    assert "must be a subclass of margem.Kernel" in registry.problems()[0]
