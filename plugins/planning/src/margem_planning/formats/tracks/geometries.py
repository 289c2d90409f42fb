"""Read tracks that are given as geometries: in the cells of a table, or in a vector layer."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import margem
from margem import Floats, InputError, Ints
from margem.tables import Table
from margem_planning.formats import vectors
from margem_planning.formats.tracks.records import Tracks, distinct_ids
from margem_planning.formats.tracks.tables import (
    check_fixes,
    placed_tracks,
    row_names,
    trip_columns,
)
from margem_planning.maps.places import DEGREES

_JSON_LINE = r"^\[\s*(\]$|[\[(]\s*[-+.\d])"
_WKT = r"(?i)^(multi)?(linestring|point)\s*(z|m|zm)?\s*(\(|empty$)"
_ROWS_A_BLOCK = 20_000
_POINT, _MULTIPOINT = 0, 4


def geometry_column(table: Table) -> str | None:
    """Return the column that holds geometries, as WKT or as JSON lists of [x, y]."""
    heads = {name: table.frame[name].head(1000).drop_nulls() for name in table.names}
    found = [
        name
        for name, cells in heads.items()
        if (cells != "[]").any() and (_mostly(cells, _JSON_LINE) or _mostly(cells, _WKT))
    ]
    lines = [name for name in found if not heads[name].str.contains("(?i)^point").any()]
    if len(chosen := lines or found) > 1:
        raise InputError(f"{table.path} has geometries in {' and '.join(chosen)}; keep one of them")
    return chosen[0] if chosen else None


def _mostly(cells: pl.Series, pattern: str) -> bool:
    return 2 * cells.str.contains(pattern).sum() > len(cells)


def cell_tracks(table: Table, name: str, extent: Floats | None) -> Tracks:
    """Read a column of geometries. A table names no coordinate system, so they are degrees if
    they can be and lie outside `extent`, the corners of a map that has one; else the map's own.
    """
    cells = table.frame[name]
    if _mostly(cells.drop_nulls().head(1000), _JSON_LINE):
        points, counts = _json_lines(table, name)
        route, ids = row_names(table, name)
        lines, listing = np.repeat(table.lines, counts), ("[[", "],[", "]]")
    else:
        shapely = margem.require("shapely", "geo")
        shapes = shapely.from_wkt(cells.to_numpy(), on_invalid="fix")
        for row in np.flatnonzero(shapely.is_missing(shapes) & cells.is_not_null().to_numpy())[:1]:
            table.refuse(int(row), f"{name} is not like LINESTRING (x y, x y); mend it")
        crs = _system(shapely.get_coordinates(shapes), extent)
        if (shapely.get_type_id(shapes) <= _POINT).all():
            return _point_tracks(table, shapes, crs, name)
        route, ids = row_names(table, name)
        points, counts, ids, rows = _lines(shapes, ids, crs)
        lines, listing = np.repeat(table.lines[rows], counts), ("LINESTRING (", ", ", ")")
    crs = _system(points, extent)
    return Tracks(
        table.path,
        "degrees" if crs else "points",
        ids,
        np.append(0, counts.cumsum()),
        points,
        lines,
        crs,
        [route, name],
        table.separator,
        listing=listing,
        reading=f"a track in each row, as {'(lon, lat)' if crs else '(x, y)'} in {name}, untimed",
    )


def _system(points: Floats, extent: Floats | None) -> str | None:
    if extent is None or not (known := points[np.isfinite(points).all(axis=1)]).size:
        return None
    middle = np.median(known[:: len(known) // 1000 + 1], axis=0)
    own = (extent[0] <= middle).all() and (middle <= extent[1]).all()
    degrees = (np.abs(middle) <= (360, 90)).all()
    return DEGREES if degrees and (not own or (np.abs(extent) <= (360, 90)).all()) else None


def _json_lines(table: Table, name: str) -> tuple[Floats, Ints]:
    """Return all the points, and the count in each row. Numbers past x and y are left out."""
    cells, points, counts = table.frame[name], [], []
    check_fixes(int(cells.str.count_matches(r"[\[(]").sum()) - len(cells), table.path)
    for top in range(0, len(cells), _ROWS_A_BLOCK):
        block = (
            cells.slice(top, _ROWS_A_BLOCK).fill_null("[]").str.replace_many(["(", ")"], ["[", "]"])
        )
        if (lines := _decoded(block)) is None:
            row = next(k for k in range(len(block)) if _decoded(block[k : k + 1]) is None)
            table.refuse(top + row, f"{name} is not like [[lon, lat], [lon, lat]]; mend it")
        counts.append(lines.list.len().to_numpy().astype(np.int64))
        pairs = lines.filter(counts[-1] > 0).explode()
        points.append(np.column_stack([pairs.list.get(k, null_on_oob=True) for k in (0, 1)]))
    return np.concatenate(points), np.concatenate(counts)


def _decoded(cells: pl.Series) -> pl.Series | None:
    try:
        lines = cells.str.json_decode(pl.List(pl.List(pl.Float64)))
    except pl.exceptions.PolarsError:
        return None
    return lines if len(lines) == len(cells) and not lines.has_nulls() else None


def layer_tracks(layer: vectors.Layer, path: Path) -> Tracks:
    """Read a layer of lines, each a track, or of points, which its fields gather into tracks."""
    shapely = margem.require("shapely", "geo")
    table, shapes = layer.table, layer.geometry
    if (points := np.isin(shapely.get_type_id(shapes), (_POINT, _MULTIPOINT))).all():
        return _point_tracks(table, shapes, layer.crs, "the points")
    ids = np.array(row_names(table)[1])[~points].tolist()  # Points beside lines are waypoints.
    values, counts, ids, rows = _lines(shapes[~points], ids, layer.crs)
    check_fixes(len(values), path)
    return Tracks(
        str(path),
        "degrees" if layer.crs else "points",
        ids,
        np.append(0, counts.cumsum()),
        values,
        crs=layer.crs,
        columns=("route", "lon", "lat") if layer.crs else ("route", "x", "y"),
        reading="a track for each line, untimed",
        sources=trip_columns(table, *[np.flatnonzero(~points)[rows]] * 2).get("sources"),
    )


def _point_tracks(table: Table, shapes: Any, crs: str | None, what: str) -> Tracks:
    shapely = margem.require("shapely", "geo")
    coordinates, rows = shapely.get_coordinates(shapes, return_index=True)
    for row in rows[1:][np.diff(rows) == 0][:1].tolist():
        table.refuse(row, f"{what} holds several points here; give each fix a row of its own")
    points = np.full((len(shapes), 2), np.nan)
    points[rows] = coordinates
    form, columns = ("degrees", ("lon", "lat")) if crs else ("points", ("x", "y"))
    return placed_tracks(table, form, columns, points, crs)


def _lines(shapes: Any, names: list[str], crs: str | None) -> tuple[Floats, Ints, list[str], Ints]:
    """Return the points, and each track's size, id and row. Each part of a line is a track.

    Parts that were cut at the 180° meridian, as GeoJSON asks, are one.
    """
    shapely = margem.require("shapely", "geo")
    empty = shapely.is_missing(shapes) | shapely.is_empty(shapes)
    parts, rows = shapely.get_parts(
        np.where(empty, shapely.LineString(), shapes), return_index=True
    )
    points = shapely.get_coordinates(parts)
    starts = np.append(0, shapely.get_num_coordinates(parts).cumsum())
    begins = np.ones(len(parts), bool)
    if crs == DEGREES:
        for part in np.flatnonzero(np.diff(rows) == 0) + 1:
            if 0 < starts[part] < len(points):
                before, after = points[starts[part] - 1 : starts[part] + 1]
                begins[part] = not (abs(before[0]) == 180 and (before == after * (-1, 1)).all())
    counts = np.diff(np.append(starts[:-1][begins], starts[-1]))
    ids = distinct_ids([names[row] for row in itertools.compress(rows.tolist(), begins)])
    return points, counts, ids, rows[begins]
