"""Write routes in the form that they were given, or in the one that the file's name asks for."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from margem import Data, Floats, InputError, files, tables
from margem_planning.formats.rasters import files as rasters
from margem_planning.formats.reading import GPS, Batch, distinct_names
from margem_planning.maps.grid import Grid
from margem_planning.maps.network import Network
from margem_planning.maps.places import DEGREES, convert


def write(
    path: files.PathLike,
    data: Data,
    predictions: Sequence[Any],
    costs: Sequence[float] | None = None,
) -> None:
    """Write a route for each trip of `data`, as GeoJSON, GPX or a table like the one read."""
    path, batches = Path(path), data.source
    suffix = files.suffix(path)
    if suffix in (*rasters.SUFFIXES, ".graphml", ".shp", ".gpkg", ".kml", ".kmz", ".fgb", ".xlsx"):
        raise InputError(
            f"cannot write routes to {path}; name a .csv, .geojson or .gpx file. "
            "`margem plan --surface` writes the costs"
        )
    if not suffix and (given := files.suffix(batches[0].tracks.path)) in GPS:
        suffix = given
    several = len({batch.map_name for batch in batches}) > 1
    shares = list(_shares(batches, predictions))
    if suffix not in GPS:
        frames = [_frame(*share, batches[0], several) for share in shares]
        separator = "\t" if suffix == ".tsv" else batches[0].tracks.separator
        tables.write_table(path, pl.concat(frames, how="vertical_relaxed"), separator)
        return
    from margem_planning.formats.tracks import gps

    lines, facts = [], list[dict[str, Any]]()
    for batch, ids, routes in shares:
        lines += in_degrees(path, batch.map, [_points(batch.map, route) for route in routes])
        facts += [{"route": name} | ({"map": batch.map_name} if several else {}) for name in ids]
    for known, cost in zip(facts, costs or (), strict=False):
        known["cost"] = cost
    (gps.write_gpx if suffix == ".gpx" else gps.write_geojson)(path, lines, facts)


def in_degrees(path: object, map: Grid | Network, lines: Sequence[Floats]) -> list[Floats]:
    """Turn lines in a map's system into longitude and latitude."""
    if map.geo is None or map.geo.crs is None:
        raise InputError(
            f"cannot write {path}: the map has no coordinate system (CRS); name a .csv file"
        )
    points = convert(np.concatenate(lines), map.geo.crs, DEGREES)
    return np.split(points, np.cumsum([len(line) for line in lines[:-1]], dtype=int))


def _shares(
    batches: Sequence[Batch], predictions: Sequence[Any]
) -> Iterator[tuple[Batch, list[str], Sequence[Any]]]:
    """Yield each file's ids and routes. Ids that two files of a map share gain the file's name."""
    named = [(batch.map_name, name) for batch in batches for name in batch.tracks.ids]
    clash, start = len(set(named)) < len(named), 0
    stems = distinct_names([Path(batch.tracks.path) for batch in batches], "stem")
    for stem, batch in zip(stems, batches, strict=True):
        ids = [f"{stem} " * clash + name for name in batch.tracks.ids]
        yield batch, ids, predictions[start : (start := start + len(ids))]


def _frame(
    batch: Batch, ids: list[str], routes: Sequence[Any], first: Batch, several: bool
) -> pl.DataFrame:
    """Return one file's routes, in the columns of the first file."""
    route, *columns = first.tracks.columns
    counts, values = _values(batch.map, first.tracks.form, routes)
    numbers = pl.Series(np.repeat(np.arange(len(ids)), counts))
    table = pl.DataFrame({name: column(at) for name, at in zip(columns, values, strict=False)})
    if first.tracks.listing:
        before, joiner, after = first.tracks.listing
        lists = table.cast(pl.String).group_by(numbers, maintain_order=True).all()[columns[0]]
        table = (before + lists.list.join(joiner) + after).alias(columns[0]).to_frame()
    table.insert_column(0, pl.Series(route, ids)[slice(None) if first.tracks.listing else numbers])
    places = {name: place for place, name in enumerate(first.tracks.header)}
    table = table.select(
        table[name] for name in sorted(table.columns, key=lambda n: places.get(n, -1))
    )
    return table.with_columns(map=pl.lit(batch.map_name)) if several else table


def column(values: Any) -> Any:
    """Return an array as a table takes it: Python objects go as a list."""
    return values.tolist() if values.dtype == object else values


def _values(map: Grid | Network, form: str, routes: Sequence[Any]) -> tuple[list[int], Any]:
    """Return the number of rows of each route, and the columns of them all."""
    if form in ("degrees", "points"):
        routes = [_points(map, route) for route in routes]
        if form == "degrees":
            routes = [line.round(8) for line in in_degrees("degrees", map, routes)]
    elif isinstance(map, Network) and form != "edges":
        routes = [map.rows(route) for route in routes]
        if form == "nodes":
            routes = [np.append(map.u[rows[:1]], map.v[rows]) for rows in routes]
    counts, joined = [len(route) for route in routes], np.concatenate(routes)
    if isinstance(map, Network) and form == "links":
        key = map.geo.table.find("key")
        keys = map.geo.table.frame[key][joined] if key else np.zeros_like(joined)
        return counts, [map.u[joined], map.v[joined], keys]
    return counts, joined.reshape(len(joined), -1).T


def _points(map: Grid | Network, route: Any) -> Floats:
    """Return a route as (x, y) in the map's own system."""
    if isinstance(map, Grid):
        return map.geo.coordinates(route) if map.geo else np.asarray(route)[:, ::-1]
    if map.geometry is None:
        raise InputError("the network has no coordinates; add its node table, or write a .csv file")
    lines = [map.geometry[row] for row in map.rows(route)]
    return np.concatenate([lines[0][:1], *(line[1:] for line in lines)])
