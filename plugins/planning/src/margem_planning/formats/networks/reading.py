"""Read a road network from the files that make it up, whatever their format."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from margem import InputError, files
from margem.tables import Table
from margem_planning.formats import vectors
from margem_planning.formats.networks import columns, tables, turns
from margem_planning.formats.networks.attributes import wished_names
from margem_planning.formats.networks.listing import Source
from margem_planning.maps.network import Network

_OSM = (".osm", ".pbf")
_CHOICES = {"mode": ("car", "bike", "foot"), "crossings": ("bridges", "junctions")}
_COORDINATES = (*columns.LONGITUDE, *columns.LATITUDE, *columns.EAST, *columns.NORTH)


def is_network_file(path: Path) -> bool:
    """Say whether a file's name alone shows that it holds a network."""
    return files.suffix(path) in (*_OSM, ".graphml")


def is_edge_table(table: Table) -> bool:
    """Say whether a table names both nodes of each row. A table of routes may do so too."""
    return bool(columns.end_columns(table))


def is_node_table(table: Table) -> bool:
    """Say whether a table gives coordinates to distinct nodes, even if it lacks one of the two."""
    node = table.find(*columns.NODE)
    if node is None or table.find(*_COORDINATES) is None:
        return False
    return table.frame[node].n_unique() == len(table)


def is_turn_table(table: Table) -> bool:
    return bool(table.find(*turns.FROM) and table.find(*turns.TO))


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
    """Return a network, and notes that say how it was read.

    The first network fills in `layout`, and later ones are read as it says. `mode` is who travels,
    `attributes` chooses what to learn from, `layer` picks one of a file's layers, and `crossings`
    says what bare lines do where they cross with no vertex in common. Unless it must be
    `measured`, a network may have negative lengths, or none.
    """
    for name, value in (("mode", mode), ("crossings", crossings)):
        if value is not None and value not in _CHOICES[name]:
            raise InputError(f"{name} is {value!r}; give {' or '.join(_CHOICES[name])}")
    paths = [source for source in sources if isinstance(source, Path)]
    if len(paths) == len(sources) and all(files.suffix(path) in _OSM for path in paths):
        _refuse_unused(paths[0], layer=layer, crossings=crossings)
        return _read_osm(paths, layout, mode, attributes)

    edges, nodes, turn_table = _sorted(sources)
    notes = []
    if isinstance(edges, Table):
        _refuse_unused(edges.path, mode=mode, layer=layer)
        source = Source(edges, nodes)
    elif files.suffix(edges) == ".graphml":
        from margem_planning.formats.networks.graphml import read_graphml

        _refuse_unused(edges, mode=mode, layer=layer)
        source = read_graphml(edges, nodes)
    else:
        found = vectors.read_layer(edges, ("line",), layer)
        source = Source(found.table, nodes, found.crs, found.geometry)
        skipped = f", without {found.skipped:,} features that are not lines" * bool(found.skipped)
        notes.append(f"the layer {found.name}{skipped}")
    options = tables.Options(mode, attributes, crossings, measured)
    network, more = tables.build(source, turn_table, layout, options)
    return network, notes + more


def _read_osm(
    paths: Sequence[Path], layout: dict[str, Any], mode: str | None, wishes: Any
) -> tuple[Network, list[str]]:
    from margem_planning.formats.networks.osm.roads import read_osm

    network, notes = read_osm(paths, mode)
    offered = network.attributes
    kinds = {name: "numbers" if at.dtype == float else "classes" for name, at in offered.items()}
    names = list(layout.get("attributes", kinds if wishes is None else wished_names(wishes)))
    for name in (name for name in names if name not in offered):
        raise InputError(
            f"{paths[0]} has no attribute {name!r} for {mode}; it has {', '.join(offered)}"
        )
    if "attributes" not in layout:
        for name in (n for n in names if isinstance(wishes, dict) and wishes[n] != kinds[n]):
            raise InputError(f"the attribute {name!r} of {paths[0]} holds {kinds[name]}; say so")
        layout.update(attributes={name: kinds[name] for name in names}, bearings=True)
    network.attributes = {name: offered[name] for name in names}
    if names:
        notes.append(f"learning from {', '.join(['length', *names])}")
    return network, notes


def _sorted(sources: Sequence[Path | Table]) -> tuple[Path | Table, Table | None, Table | None]:
    """Tell a network's edges from its node table and its table of turns."""
    given = [source for source in sources if isinstance(source, Table)]
    turn_tables = [table for table in given if is_turn_table(table)]
    others = [table for table in given if table not in turn_tables]
    edges: list[Path | Table] = [source for source in sources if isinstance(source, Path)]
    edges += [table for table in others if is_edge_table(table)]
    if not edges:  # The table that was meant for the edges is then told what it lacks.
        edges += [table for table in others if not is_node_table(table)][:1]
    nodes = [table for table in others if table not in edges]
    suffixes = (".graphml", *vectors.SUFFIXES)
    is_known = all(isinstance(each, Table) or files.suffix(each) in suffixes for each in edges)
    if len(edges) != 1 or len(nodes) > 1 or len(turn_tables) > 1 or not is_known:
        listed = ", ".join(str(getattr(source, "path", source)) for source in sources)
        raise InputError(
            f"{listed} cannot be one map; a network is OpenStreetMap files, or else one file of "
            "edges with perhaps a node table and a table of turns. Follow each map with its routes"
        )
    return edges[0], next(iter(nodes), None), next(iter(turn_tables), None)


def _refuse_unused(path: object, **settings: Any) -> None:
    for name in (name for name, value in settings.items() if value is not None):
        raise InputError(f"the setting {name} does not apply to {path}; leave it out")
