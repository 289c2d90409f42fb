"""Sort a command's files into maps and their tracks, and read them."""

import copy
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import numpy as np

from margem import Data, InputError, files
from margem.tables import Table, read_table
from margem_planning import movingai
from margem_planning.formats import vectors
from margem_planning.formats.networks import reading as networks
from margem_planning.formats.networks.columns import LENGTH
from margem_planning.formats.rasters import files as rasters
from margem_planning.formats.rasters import grids, legends
from margem_planning.formats.tracks import geometries, gps, trips
from margem_planning.formats.tracks.grouping import ROUTE
from margem_planning.formats.tracks.locating import locator_for
from margem_planning.formats.tracks.records import Tracks
from margem_planning.formats.tracks.tables import (
    FORMS,
    form_of,
    listed_tracks,
    of_map,
    rows_of_map,
    table_tracks,
)
from margem_planning.maps.grid import Grid
from margem_planning.maps.network import Network
from margem_planning.tracks.fixes import Account

_FOREIGN = {
    "GeoTIFF": (".vrt", ".asc", ".img", ".jp2", ".nc", ".hgt"),
    "GPX": (".kml", ".kmz", ".fit", ".tcx"),
    "CSV": (".xlsx", ".xls"),
    ".npy": (".npz",),
}

Source = Path | Table
Group = tuple[list[Source], list[Source]]


class Batch(NamedTuple):
    """The trips of one file, on their map. `Data.source` is a list of these."""

    map_name: str
    map: Any
    tracks: Tracks
    ids: list[str]
    """The id of each route to write."""
    missing: frozenset[int] = frozenset()
    """The places among `ids` of the tracks that gave no trip, and so get no route."""
    account: Account | None = None
    """What became of the fixes, if the tracks were read as observations."""


def read(task: Any, paths: Sequence[Path], layout: dict[str, Any] | None, answers: bool) -> Data:
    """Read each MAP, of one or more files, and the one or more files of tracks that follow it."""
    return read_groups(task, grouped(paths), layout, answers)


def read_groups(
    task: Any, groups: Sequence[Group], layout: dict[str, Any] | None, answers: bool
) -> Data:
    """Read the groups that `grouped` returned, using up their files of tracks."""
    data = Data([], [] if answers else None, copy.deepcopy(layout) or {}, [])
    assert data.layout is not None
    names = distinct_names([path_of(map_files[0]) for map_files, _ in groups], "name")
    for name, (map_files, track_files) in zip(names, groups, strict=True):
        if not track_files:
            raise InputError(f"no routes follow the map {name}; give MAP ROUTES, for each map")
        map, notes = read_map(task, map_files, data.layout)
        data.notes |= {name: notes} if notes else {}
        files_of_tracks = _all_tracks(track_files, map, name, task.track_layer)
        track_files.clear()  # A table's text takes several times the memory of its fixes.
        for tracks in files_of_tracks:
            note: dict[str, Any] = {"read_as": tracks.reading, "tracks": len(tracks.ids)}
            if answers:
                found = trips.observe(tracks, map, task.rules)
                trips.check_usable(tracks, map, found.account)
                data.X += found.trips
                data.y += found.routes
                data.source.append(Batch(name, map, tracks, found.ids, account=found.account))
                note |= found.account.summary()
            else:
                asked = trips.ask(tracks, map)
                data.X += filter(None, asked)
                missing = frozenset(k for k, trip in enumerate(asked) if trip is None)
                data.source.append(Batch(name, map, tracks, tracks.ids, missing))
            data.notes[tracks.path + f" on {name}" * (tracks.path in data.notes)] = note
    return data


def grouped(paths: Sequence[Path]) -> list[Group]:
    """Return the map files and the track files of each map. Tables are opened here, once."""
    groups: list[Group] = []
    for number, path in enumerate(paths, 1):
        source, latest = opened(path), groups[-1] if groups else None
        if _is_tracks(source, latest, number == len(paths)):
            if not latest:
                raise InputError(f"{path} holds routes, so its map comes first: give MAP ROUTES")
            latest[1].append(source)
        elif latest and not latest[1]:
            latest[0].append(source)
        else:
            groups.append(([source], []))
    return groups


def opened(path: Path) -> Source:
    """Read a file if it is a table, since only its columns say what it holds."""
    if path.is_dir():
        return path
    suffix = files.suffix(path)
    for wanted in (wanted for wanted, suffixes in _FOREIGN.items() if suffix in suffixes):
        raise InputError(f"{path} cannot be read; export it as {wanted}")
    if suffix == ".parquet" and not vectors.is_geoparquet(path):
        return vectors.read_plain_parquet(path)
    known = suffix in (".gpx", ".scen", *vectors.SUFFIXES) or networks.is_network_file(path)
    return path if known or is_raster(path) else read_table(path)


def path_of(source: Source) -> Path:
    return Path(source.path if isinstance(source, Table) else source)


def distinct_names(paths: Sequence[Path], part: str) -> list[str]:
    """Name files by a part of their paths, or by the whole where that part is not enough."""
    names = [getattr(path, part) for path in paths]
    return names if len(set(names)) == len(set(paths)) else [path.as_posix() for path in paths]


def is_raster(source: Source | None) -> bool:
    return isinstance(source, Path) and source.suffix.lower() in rasters.SUFFIXES


def _is_gpx(source: Source) -> bool:
    return isinstance(source, Path) and (source.is_dir() or files.suffix(source) == ".gpx")


def _is_vectors(source: Source) -> bool:
    return isinstance(source, Path) and files.suffix(source) in vectors.SUFFIXES


def _is_tracks(source: Source, latest: Group | None, last: bool) -> bool:
    """Tell tracks from the files of a map: layers, legends, and tables of edges, nodes or turns."""
    if isinstance(source, Path):
        if _is_vectors(source):
            return latest is not None and (last or not _starts_a_map(source, latest))
        return _is_gpx(source) or files.suffix(source) == ".scen"
    if networks.is_turn_table(source):
        return False
    if networks.is_edge_table(source):
        # An edge table may have an attribute "route", and a route table a length.
        awaited = latest and not latest[1] and _has_edges(latest[0])
        return bool(latest and source.find(*ROUTE) and (awaited or not source.find(*LENGTH)))
    if source.find(*ROUTE):
        return True
    beside_a_table = latest is None or isinstance(latest[0][0], Table)
    if beside_a_table and networks.is_node_table(source):
        return False
    if form_of(source, list(FORMS)):
        return True
    return latest is not None and not (source.find(*legends.CODE) and source.find(*legends.LABEL))


def _starts_a_map(path: Path, latest: Group) -> bool:
    """After one map's tracks, a layer is the next map if its fields are like the last map's."""
    maps, tracks = latest
    if not tracks or not _is_vectors(maps[0]):
        return False
    own, streets = (set(vectors.field_names(one)) for one in (path, path_of(maps[0])))
    theirs = set(vectors.field_names(path_of(tracks[-1]))) if _is_vectors(tracks[-1]) else set()
    return len(own ^ streets) < len(own ^ theirs) or (
        not _is_vectors(tracks[-1]) and own == streets
    )


def _has_edges(sources: Sequence[Source]) -> bool:
    return any(isinstance(source, Path) or networks.is_edge_table(source) for source in sources)


def read_map(
    task: Any, sources: Sequence[Source], layout: dict[str, Any]
) -> tuple[Grid | Network, list[str]]:
    """Read one MAP as `layout` says, and say how. An empty layout is filled in for later maps."""
    first = sources[0]
    kind = "grid" if is_raster(first) else "network"
    if layout.setdefault("map", kind) != kind:
        raise InputError(f"{path_of(first)} is a {kind}, but the model is for a {layout['map']}")
    if kind == "grid":
        return grids.read_rasters(task, sources, layout)
    return networks.read_network(
        sources,
        layout,
        mode=task.mode,
        attributes=task.attributes,
        layer=task.layer,
        crossings=task.crossings,
    )


def _all_tracks(
    sources: Sequence[Source], map: Grid | Network, map_name: str, layer: str | None
) -> list[Tracks]:
    """Read each file. GPX files in a row count as one, since each often holds a single outing."""
    found = []
    for gpx, run in itertools.groupby(sources, _is_gpx):
        if gpx:
            found.append(_read_gpx([path_of(source) for source in run]))
        else:
            found += [read_tracks(source, map, map_name, layer) for source in run]
    return found


def read_tracks(
    source: Source, map: Grid | Network, map_name: str, layer: str | None = None
) -> Tracks:
    if isinstance(source, Table):
        table, locator = of_map(source, map_name), locator_for(map)
        if not form_of(table, locator.forms) and (column := geometries.geometry_column(table)):
            return geometries.cell_tracks(table, column, locator.corners() if locator.crs else None)
        return listed_tracks(table, map) or table_tracks(table, locator.forms, map_name)
    if _is_gpx(source):
        return _read_gpx([source])
    if files.suffix(source) == ".scen":
        return _scenarios(source, map, map_name)
    found = vectors.read_layer(source, ("point", "line"), layer, option="track_layer")
    shapes = found.geometry[rows_of_map(found.table, map_name)]
    found = attrs.evolve(found, table=of_map(found.table, map_name), geometry=shapes)
    # `margem trips` lists each line's edges, which then need no matching.
    matched = {"track", "edges"} <= set(found.table.names)
    return (matched and listed_tracks(found.table, map)) or geometries.layer_tracks(found, source)


def _read_gpx(paths: Sequence[Path]) -> Tracks:
    found = []
    for path in paths:
        inside = sorted(filter(Path.is_file, path.rglob("[!.]*"))) if path.is_dir() else [path]
        if not (inside := [one for one in inside if files.suffix(one) == ".gpx"]):
            raise InputError(f"the folder {path} holds no .gpx file; name other files one by one")
        found += inside
    return gps.read_gpx(found, str(paths[0]) + f" and {len(paths) - 1} more" * (len(paths) > 1))


def _scenarios(path: Path, map: Grid | Network, map_name: str) -> Tracks:
    """Read a Moving AI scenario file as routes of two points."""
    found = movingai.read_scenarios(path)
    for other in (one for one in found if one.shape != getattr(map, "shape", None)):
        raise InputError(f"{path}, line {other.line}: it is for {other.map}, not for {map_name}")
    return Tracks(
        str(path),
        "points",
        [str(number + 1) for number in range(len(found))],
        np.arange(len(found) + 1) * 2,
        np.array([end[::-1] for one in found for end in (one.start, one.goal)], float),
        np.repeat([one.line for one in found], 2),
        columns=("route", "x", "y"),
        reading="Moving AI scenarios",
    )
