"""Sort a command's files into maps and their routes, and read them."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from margem import Data, InputError, files
from margem.tables import Table, read_table
from margem_planning import movingai
from margem_planning.formats.networks import shapes
from margem_planning.formats.networks import tables as networks
from margem_planning.formats.rasters import files as rasters
from margem_planning.formats.rasters import grids
from margem_planning.formats.tracks import trips
from margem_planning.formats.tracks.tables import (
    FORMS,
    ROUTE,
    Tracks,
    form_of,
    listed_tracks,
    table_tracks,
)
from margem_planning.maps.grid import Grid
from margem_planning.maps.network import Network

GPS = (".gpx", ".geojson", ".json")
_FOREIGN = {
    "GeoTIFF": (".vrt", ".asc", ".img", ".jp2", ".nc", ".hgt"),
    "GeoJSON (routes) or CSV (edges)": (".shp", ".gpkg"),
    "GPX": (".kml", ".kmz", ".fit", ".tcx"),
    "GraphML": (".osm", ".pbf"),
    "CSV": (".xlsx", ".xls", ".parquet"),
    ".npy": (".npz",),
}

Source = Path | Table
Group = tuple[list[Source], list[Source]]


class Batch(NamedTuple):
    """The routes of one file, on their map. `Data.source` is a list of these."""

    map_name: str
    map: Grid | Network
    tracks: Tracks


def read(task: Any, paths: Sequence[Path], layout: dict[str, Any] | None, answers: bool) -> Data:
    """Read each MAP, of one or more files, and the one or more route files that follow it."""
    return read_groups(task, grouped(paths), layout, answers)


def read_groups(
    task: Any, groups: Sequence[Group], layout: dict[str, Any] | None, answers: bool
) -> Data:
    data = Data([], [] if answers else None, copy.deepcopy(layout) or {}, [])
    assert data.layout is not None
    names = distinct_names([path_of(map_files[0]) for map_files, _ in groups], "name")
    for name, (map_files, route_files) in zip(names, groups, strict=True):
        if not route_files:
            raise InputError(f"no routes follow the map {name}; give MAP ROUTES, for each map")
        map = read_map(task, map_files, data.layout)
        for source in route_files:
            tracks = read_tracks(source, map, name)
            laid, routes = trips.lay(tracks, map, answers, task.skip_blocked)
            data.X += laid
            if answers:
                data.y += routes
            data.source.append(Batch(name, map, tracks))
    return data


def grouped(paths: Sequence[Path]) -> list[Group]:
    """Return the map files and the route files of each map. Tables are opened here, once."""
    groups: list[Group] = []
    for path in paths:
        source = opened(path)
        if _is_routes(source, groups[-1] if groups else None):
            if not groups:
                raise InputError(f"{path} holds routes, so its map comes first: give MAP ROUTES")
            groups[-1][1].append(source)
        elif groups and not groups[-1][1]:
            groups[-1][0].append(source)
        else:
            groups.append(([source], []))
    return groups


def opened(path: Path) -> Source:
    """Read a file if it is a table, since only its columns say what it holds."""
    suffix = files.suffix(path)
    for wanted in (wanted for wanted, suffixes in _FOREIGN.items() if suffix in suffixes):
        raise InputError(f"{path} cannot be read; export it as {wanted}")
    if is_raster(path) or suffix in (*GPS, ".graphml", ".scen"):
        return path
    return read_table(path)


def path_of(source: Source) -> Path:
    return Path(source.path if isinstance(source, Table) else source)


def distinct_names(paths: Sequence[Path], part: str) -> list[str]:
    """Name files by a part of their paths, or by the whole where that part is not enough."""
    names = [getattr(path, part) for path in paths]
    return names if len(set(names)) == len(set(paths)) else [path.as_posix() for path in paths]


def is_raster(source: Source | None) -> bool:
    return isinstance(source, Path) and source.suffix.lower() in rasters.SUFFIXES


def _is_routes(source: Source, latest: Group | None) -> bool:
    """Tell routes from the files of a map: layers, legends, edge tables and node tables."""
    if isinstance(source, Path):
        return files.suffix(source) in (*GPS, ".scen")
    if form_of(source, ["links"]):
        # An edge table may have an attribute "route", and a route table a length.
        awaited = latest and not latest[1] and _has_edges(latest[0])
        return bool(
            latest and source.find(*ROUTE) and (awaited or not source.find(*networks.LENGTH))
        )
    if source.find(*ROUTE):
        return True
    if not form_of(source, list(FORMS)):
        legend = source.find(*grids.CODE) and source.find(*grids.LABEL)
        return latest is not None and not legend
    if latest and is_raster(latest[0][0]):
        return True
    node = source.find(*shapes.NODE) if form_of(source, ["degrees", "points"]) else None
    return not (node and source.frame[node].n_unique() == len(source))


def _has_edges(sources: Sequence[Source]) -> bool:
    return any(isinstance(source, Path) or form_of(source, ["links"]) for source in sources)


def read_map(task: Any, sources: Sequence[Source], layout: dict[str, Any]) -> Grid | Network:
    """Read one MAP as `layout` says; an empty layout is filled in for later maps."""
    first = sources[0]
    kind = "grid" if is_raster(first) else "network"
    if layout.setdefault("map", kind) != kind:
        raise InputError(f"{path_of(first)} is a {kind}, but the model is for a {layout['map']}")
    if kind == "grid":
        return grids.read_grid(task, sources, layout)
    return networks.read_network(sources, task.attributes, layout)


def read_tracks(source: Source, map: Grid | Network, map_name: str) -> Tracks:
    if isinstance(source, Table):
        listed = listed_tracks(source, map, map_name) if isinstance(map, Network) else None
        return listed or table_tracks(source, trips.forms_for(map), map_name)
    if files.suffix(source) == ".scen":
        return _scenarios(source, map, map_name)
    from margem_planning.formats.tracks import gps

    return (gps.read_gpx if files.suffix(source) == ".gpx" else gps.read_geojson)(source)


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
    )
