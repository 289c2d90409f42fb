"""Write a value for each cell, edge or node of a map, such as its cost."""

from pathlib import Path
from typing import Any

import numpy as np

from margem import InputError, files, tables
from margem_planning.formats.rasters.files import GEOTIFFS
from margem_planning.formats.writing import column, in_degrees
from margem_planning.maps.grid import Grid
from margem_planning.maps.network import Network

_TABLES = (".csv", ".tsv", ".txt")


def check_surface(path: files.PathLike, map: Grid | Network, by_node: bool = False) -> str:
    """Return the suffix of an output, or refuse one that cannot hold this map's values."""
    if isinstance(map, Grid):
        suffix, allowed = Path(path).suffix.lower(), [*GEOTIFFS, ".npy", ".png"]
    else:
        suffix, allowed = files.suffix(path), [*_TABLES, *[".npy", ".geojson"] * (not by_node)]
    if suffix not in allowed:
        raise InputError(f"cannot write {path}; name a file that ends in {', '.join(allowed)}")
    return suffix


def write_surface(
    path: files.PathLike,
    map: Grid | Network,
    values: np.ndarray,
    name: str = "cost",
    by_node: bool = False,
) -> None:
    """Write a grid's values as GeoTIFF, .npy or PNG; a network's as a table, GeoJSON or .npy."""
    suffix, separator = check_surface(path, map, by_node), ",\t"[files.suffix(path) == ".tsv"]
    if suffix == ".npy":
        with files.writing(path) as stream:
            np.lib.format.write_array(stream, values, allow_pickle=False)
    elif isinstance(map, Network) and by_node:
        tables.write_table(path, {"node": column(map.nodes), name: values}, separator)
    elif isinstance(map, Network):
        _write_edges(Path(path), map, {name: values}, separator)
    elif suffix == ".png":
        _write_png(path, values)
    else:
        from margem_planning.formats.rasters.geotiff import write_geotiff

        write_geotiff(Path(path), values, map.geo)


def _write_edges(path: Path, network: Network, values: dict[str, Any], separator: str) -> None:
    columns: dict[str, Any] = {
        "edge": network.ids,
        "u": network.u,
        "v": network.v,
        "length": network.length,
    }
    columns = {name: column(at) for name, at in (columns | values).items()}
    if files.suffix(path) == ".geojson":
        from margem_planning.formats.tracks.gps import write_geojson

        rows = zip(*(np.asarray(at).tolist() for at in columns.values()), strict=True)
        lines = in_degrees(path, network, list(network.geometry or ()))
        write_geojson(path, lines, [dict(zip(columns, row, strict=True)) for row in rows])
        return
    if network.geometry is not None:
        points = (", ".join(f"{x} {y}" for x, y in line.tolist()) for line in network.geometry)
        columns["geometry"] = [f"LINESTRING ({text})" for text in points]
    tables.write_table(path, columns, separator)


def _write_png(path: files.PathLike, values: np.ndarray) -> None:
    """Write 16-bit greys in proportion to the values. Black is transparent, and marks no value."""
    from PIL import Image

    known = np.isfinite(values)
    low, high = values.min(where=known, initial=0), values.max(where=known, initial=0)
    greys = np.where(known, np.maximum((values - low) * (65535 / (high - low or 1)), 1), 0)
    with files.writing(path) as stream:
        Image.fromarray(greys.round().astype(np.uint16)).save(stream, "PNG", transparency=0)
