"""Read a road network from the files that make it up, whatever their format."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from margem import InputError, files
from margem.tables import Table
from margem_planning.formats.networks import tables
from margem_planning.maps.network import Network

_OSM = (".osm", ".pbf")


def is_network_file(path: Path) -> bool:
    """Say whether a file's name alone shows that it holds a network."""
    return files.suffix(path) in (*_OSM, ".graphml")


def is_turn_table(table: Table) -> bool:
    return bool(table.find("from edge") and table.find("to edge"))


def read_network(
    sources: Sequence[Path | Table],
    layout: dict[str, Any],
    *,
    mode: str | None = None,
    attributes: Any = None,
    layer: str | None = None,
    crossings: str | None = None,
    measured: bool = True,
) -> tuple[Network, list[str]]:
    """Return a network, and notes that say how it was read."""
    extracts = [s for s in sources if isinstance(s, Path) and files.suffix(s) in _OSM]
    if not extracts:
        return tables.read_network(sources, attributes, layout, measured), []
    if len(extracts) < len(sources):
        raise InputError(f"{extracts[0]} is a whole map; follow it with its routes")
    from margem_planning.formats.networks.osm.roads import read_osm

    network, notes = read_osm(extracts, mode or layout.get("mode"))
    layout.setdefault("mode", mode)
    return network, notes
