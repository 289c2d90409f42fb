"""What a model file holds: names, settings, learned state, and each part's plugin."""

from typing import Any

from margem.contracts import fields
from margem.contracts.component import Component, Stored
from margem.errors import ModelFileError, PluginError
from margem.plugins.composition import Composition, assemble, check
from margem.plugins.discovery import PluginSet
from margem.plugins.kinds import BASES
from margem.training.options import RunOptions


def settings_of(part: Component) -> dict[str, Any]:
    """Return the settings that shape what is learned. Of the run options, only the seed does."""
    if isinstance(part, RunOptions):
        return {"seed": part.seed}
    return fields.values(part, "setting")


def fixed_settings(composition: Composition) -> dict[tuple[str, str], Any]:
    """Return the settings that may not change when a run resumes."""
    return {
        (type(part).__name__, name): value
        for part in composition.components().values()
        for name, value in settings_of(part).items()
        if name != "max_passes" and not callable(value)
    }


def describe(registry: PluginSet, composition: Composition) -> dict[str, Any]:
    """Record each component by its registered name, never by an import path."""
    records: dict[str, Any] = {}
    for kind, part in composition.components().items():
        records[kind] = {
            "revision": part.revision,
            "settings": settings_of(part),
            "learned": fields.values(part, "learned"),
        }
        if kind in BASES:
            name = composition.names.get(kind) or registry.name_of(kind, type(part))
            if name is None:
                raise ModelFileError(
                    f"{composition.label(kind)} has no registered name, so a file could not find "
                    "it again. Register it through a plugin (Registry.register), then save."
                )
            records[kind] |= {"name": name, "plugin": registry.plugin_of(kind, name)._asdict()}
    return records


def rebuild(registry: PluginSet, records: dict[str, Any], layout: Any) -> Composition:
    """Return the fitted composition that `describe` recorded."""
    names = {kind: records[kind]["name"] for kind in BASES if kind in records}
    for kind, name in names.items():
        if name not in registry.names(kind):
            plugin = records[kind]["plugin"]
            source = f"the plugin {plugin['name']!r}, which was registered by hand; register it"
            if plugin["package"]:
                source = (
                    f"the plugin {plugin['name']!r} of the package {plugin['package']}; install it"
                )
            raise PluginError(f"its {kind} {name!r} comes from {source} and try again")
    stored: dict[str, Stored] = {}
    for kind, record in records.items():
        revision = record.get("revision", 1)  # Format 1 has none, and says lift for kernel_map.
        stored["kernel_map" if kind == "lift" else kind] = Stored(
            revision, record["settings"], record["learned"], layout, stored
        )
    for kind, name in names.items():
        _upgrade(registry.get(kind, name), stored[kind], f"{kind} {name!r}")
    settings = {
        f"{kind}__{name}": value
        for kind, record in stored.items()
        for name, value in record.settings.items()
    }
    composition = assemble(registry, names, settings)
    # A file must not choose a scheduler to obey, or a checkpoint to write.
    composition.run = RunOptions(seed=composition.run.seed)
    if composition.kernel_map:
        _upgrade(type(composition.kernel_map), stored["kernel_map"], "kernel")
    check(registry, composition)
    for kind, part in composition.components().items():
        fields.restore(part, stored[kind].learned, "learned")
        part.verify()
    composition.learner.verify_against(composition.problem_on())
    return composition


def _upgrade(current: Any, stored: Stored, label: str) -> None:
    if stored.revision > current.revision:
        raise ModelFileError(f"its {label} was saved by a later version; upgrade that plugin")
    if stored.revision < current.revision:
        current.upgrade(stored)
