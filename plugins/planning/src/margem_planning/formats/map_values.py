"""Write a value for each cell, edge or node of a map, such as its cost."""

from pathlib import Path
from typing import Any

import numpy as np

from margem import InputError, files, tables
from margem_planning.formats.rasters.files import GEOTIFFS
from margem_planning.formats.writing import column, in_degrees
from margem_planning.maps.grid import Grid
from margem_planning.maps.map import Map
from margem_planning.maps.network import Network

_TABLES = (".csv", ".tsv", ".txt")
_CACHES = (".ovr", ".aux.xml", ".msk", ".msk.ovr")
"""What GIS tools keep beside a raster: its overviews, statistics and mask."""


def check_surface(path: files.PathLike, map: Map, by_node: bool = False) -> None:
    """Refuse an output that cannot hold this map's values."""
    suffix, allowed = {
        "grid": (Path(path).suffix.lower(), [*GEOTIFFS, ".npy", ".png"]),
        "network": (files.suffix(path), [*_TABLES, *[".npy", ".geojson"] * (not by_node)]),
    }[map.kind]
    if suffix not in allowed:
        raise InputError(f"cannot write {path}; name a file that ends in {', '.join(allowed)}")


def write_surface(
    path: files.PathLike, map: Map, values: np.ndarray, name: str = "cost", by_node: bool = False
) -> None:
    """Write a grid's values as GeoTIFF, .npy or PNG; a network's as a table, GeoJSON or .npy."""
    check_surface(path, map, by_node)
    if files.suffix(path) == ".npy":
        with files.writing(path) as stream:
            np.lib.format.write_array(stream, values, allow_pickle=False)
        return
    write: Any = {"grid": _write_cells, "network": _write_nodes if by_node else _write_edges}
    write[map.kind](Path(path), map, values, name)


def _write_cells(path: Path, grid: Grid, values: np.ndarray, name: str) -> None:
    if path.suffix.lower() == ".png":
        _write_png(path, values)
    else:
        from margem_planning.formats.rasters.geotiff import write_geotiff

        write_geotiff(path, values, grid.geo, name)
    # Caches of a file that was replaced would go on showing its values.
    for ending in _CACHES:
        path.with_name(path.name + ending).unlink(missing_ok=True)


def _write_nodes(path: Path, network: Network, values: np.ndarray, name: str) -> None:
    tables.write_table(path, {"node": column(network.nodes), name: values}, _separator(path))


def _separator(path: Path) -> str:
    return "\t" if files.suffix(path) == ".tsv" else ","


def _write_edges(path: Path, network: Network, values: np.ndarray, name: str) -> None:
    columns: dict[str, Any] = {
        "edge": network.ids,
        "u": network.u,
        "v": network.v,
        "length": network.length,
    } | ({"way": network.osm.ways} if network.osm else {})
    columns = {key: column(at) for key, at in (columns | {name: values}).items()}
    if files.suffix(path) == ".geojson":
        from margem_planning.formats.tracks.gps import write_geojson

        rows = zip(*(np.asarray(at).tolist() for at in columns.values()), strict=True)
        lines = in_degrees(path, network, list(network.geometry or ()))
        write_geojson(path, lines, [dict(zip(columns, row, strict=True)) for row in rows])
        return
    if network.geometry is not None:
        points = (", ".join(f"{x} {y}" for x, y in line.tolist()) for line in network.geometry)
        columns["geometry"] = [f"LINESTRING ({text})" for text in points]
    tables.write_table(path, columns, _separator(path))


def _write_png(path: files.PathLike, values: np.ndarray) -> None:
    """Write 16-bit greys in proportion to the values. Black is transparent, and marks no value."""
    from PIL import Image

    known = np.isfinite(values)
    low, high = values.min(where=known, initial=0), values.max(where=known, initial=0)
    greys = np.where(known, np.maximum((values - low) * (65535 / (high - low or 1)), 1), 0)
    with files.writing(path) as stream:
        Image.fromarray(greys.round().astype(np.uint16)).save(stream, "PNG", transparency=0)
