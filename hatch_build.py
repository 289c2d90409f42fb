"""Assemble the all-in-one distribution's metadata from its members' pyproject files."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement


def _load(folder: Path) -> dict[str, Any]:
    return tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8"))


class MembersHook(MetadataHookInterface):
    """Merge the dependencies, extras and entry points of the core and every plugin."""

    def update(self, metadata: dict[str, Any]) -> None:
        root = Path(self.root)
        plugins = sorted(path.parent for path in root.glob("plugins/*/pyproject.toml"))
        folders = [root / "framework", *plugins]

        packaged = _load(root)["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
        for folder in folders:
            if not any((root / package).is_relative_to(folder) for package in packaged):
                raise ValueError(f"add {folder.name} to `packages` in the root pyproject.toml")

        members = [_load(folder)["project"] for folder in folders]
        ours = {member["name"] for member in members}

        def outside(requirements: Iterable[str]) -> list[str]:
            return sorted({text for text in requirements if Requirement(text).name not in ours})

        entry_points: dict[str, str] = {}
        extras: dict[str, list[str]] = {}
        for member in members:
            entries = member["entry-points"]["margem"]
            if clash := entry_points.keys() & entries.keys():
                raise ValueError(f"entry points declared twice: {sorted(clash)}")
            entry_points.update(entries)
            for extra, requirements in member.get("optional-dependencies", {}).items():
                extras[extra] = outside([*extras.get(extra, []), *requirements])

        core = members[0]
        metadata["version"] = core["version"].removesuffix("+core")
        metadata["requires-python"] = core["requires-python"]
        metadata["scripts"] = core["scripts"]
        metadata["entry-points"] = {"margem": entry_points}
        metadata["optional-dependencies"] = extras
        metadata["dependencies"] = outside(
            text for member in members for text in member["dependencies"]
        )
