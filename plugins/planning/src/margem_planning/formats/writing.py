"""Write routes in the form that they were given, or in the one that the file's name asks for."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from margem import Data, Floats, InputError, files, tables
from margem_planning.formats.rasters import files as rasters
from margem_planning.formats.reading import Batch, distinct_names
from margem_planning.formats.tracks import gps
from margem_planning.formats.tracks.ids import edge_keys
from margem_planning.formats.tracks.locating import locator_for
from margem_planning.formats.tracks.records import Tracks
from margem_planning.maps.map import Map
from margem_planning.maps.places import DEGREES, convert
from margem_planning.maps.trip import Trip

_LINES = (".gpx", ".geojson", ".json")
_ROUTES_A_BLOCK = 5000
_UNWRITTEN = (".graphml", ".shp", ".gpkg", ".kml", ".kmz", ".fgb", ".xlsx", ".parquet")


class _Answer(NamedTuple):
    """One route to write. It is empty where a trip has no route, or a track gave no trip."""

    id: str
    trip: Trip | None
    route: Any
    facts: Mapping[str, Any]


def write(
    path: files.PathLike,
    data: Data,
    routes: Sequence[Any],
    facts: Sequence[Mapping[str, Any]] | None = None,
    form: Tracks | None = None,
) -> None:
    """Write a route for each trip of `data`, as GeoJSON, GPX or a table.

    `facts` about each route become its properties. A table is like the first one that was read;
    given another `form`, it is like that, and has the facts as columns too.
    """
    path, batches = Path(path), data.source
    suffix = files.suffix(path)
    if suffix in (*rasters.SUFFIXES, *_UNWRITTEN):
        raise InputError(
            f"cannot write routes to {path}; name a .csv, .geojson or .gpx file. "
            "`margem plan --surface` writes the costs"
        )
    if not suffix and (given := files.suffix(batches[0].tracks.path)) in _LINES:
        suffix = given
    several = len({batch.map_name for batch in batches}) > 1
    answers = list(_answers(batches, zip(data.X, routes, facts or [{}] * len(routes), strict=True)))
    if suffix not in _LINES:
        like = form or batches[0].tracks
        shown = list(dict.fromkeys(name for known in facts or () for name in known)) if form else []
        frames = (
            _frame(batch, own[top : top + _ROUTES_A_BLOCK], like, shown, several)
            for batch, own in answers
            for top in range(0, len(own), _ROUTES_A_BLOCK)
        )
        tables.write_blocks(path, frames, "\t" if suffix == ".tsv" else like.separator)
        return
    lines, properties = [], []
    for batch, own in answers:
        lines += in_degrees(path, batch.map, _lines(batch.map, own))
        place = {"map": batch.map_name} if several else {}
        properties += [{"route": answer.id, **place, **answer.facts} for answer in own]
    (gps.write_gpx if suffix == ".gpx" else gps.write_geojson)(path, lines, properties)


def in_degrees(path: object, map: Map, lines: Sequence[Floats]) -> list[Floats]:
    """Turn lines in a map's system into longitude and latitude."""
    if map.geo is None or map.geo.crs is None:
        raise InputError(
            f"cannot write {path}: the map has no coordinate system (CRS); name a .csv file"
        )
    points = convert(np.concatenate(lines), map.geo.crs, DEGREES)
    return np.split(points, np.cumsum([len(line) for line in lines[:-1]], dtype=int))


def route_ids(batches: Sequence[Batch]) -> list[list[str]]:
    """Return each file's ids. Where two files of one map share an id, all gain the file's name."""
    named = [(batch.map_name, name) for batch in batches for name in batch.ids]
    clash = len(set(named)) < len(named)
    stems = distinct_names([Path(batch.tracks.path) for batch in batches], "stem")
    return [
        [f"{stem} " * clash + name for name in batch.ids]
        for stem, batch in zip(stems, batches, strict=True)
    ]


def _answers(
    batches: Sequence[Batch], found: Iterator[Any]
) -> Iterator[tuple[Batch, list[_Answer]]]:
    for batch, ids in zip(batches, route_ids(batches), strict=True):
        own = (
            _Answer(name, None, (), {}) if place in batch.missing else _Answer(name, *next(found))
            for place, name in enumerate(ids)
        )
        yield batch, list(own)


def _frame(
    batch: Batch, answers: Sequence[_Answer], like: Tracks, facts: Sequence[str], several: bool
) -> pl.DataFrame:
    """Return one file's routes as a table. A route that is empty has one row with no place."""
    route, *names = like.columns
    routed = [number for number, answer in enumerate(answers) if len(answer.route)]
    counts, values = _values(batch.map, like.form, [answers[number] for number in routed])
    if like.listing and len(values) > 1:
        joiner = "," if like.listing[0].startswith("[") else " "
        pair = (pl.Series(axis).cast(pl.String) for axis in values)
        values = [next(pair) + joiner + next(pair)]
    places = pl.DataFrame({name: column(at) for name, at in zip(names, values, strict=False)})
    places = places.with_columns(pl.Series("#", np.repeat(np.array(routed, int), counts)))
    if like.listing:
        before, joiner, after = like.listing
        listed = before + pl.col(names[0]).cast(pl.String).str.join(joiner) + after
        places = places.group_by("#", maintain_order=True).agg(listed.alias(names[0]))
    heads = pl.DataFrame({"#": np.arange(len(answers)), route: [answer.id for answer in answers]})
    for name in facts:
        heads = heads.with_columns(
            pl.Series(name, [answer.facts.get(name) for answer in answers], strict=False)
        )
    table = heads.join(places, on="#", how="left", maintain_order="left_right").drop("#")
    order = {name: place for place, name in enumerate(like.header)}
    ordered = sorted(table.columns, key=lambda name: order.get(name, len(order) if facts else -1))
    table = pl.DataFrame([table[name] for name in ordered])
    return table.with_columns(map=pl.lit(batch.map_name)) if several else table


def column(values: Any) -> Any:
    """Return an array as a table takes it: Python objects go as a list."""
    return values.tolist() if values.dtype == object else values


def _values(map: Any, form: str, answers: Sequence[_Answer]) -> tuple[list[int], Any]:
    """Return the number of rows of each route, and the columns of them all."""
    routes = [np.asarray(answer.route) for answer in answers]
    if not routes:
        return [], np.empty((3, 0))
    if form in ("degrees", "points"):
        routes = _lines(map, answers)
        if form == "degrees":
            routes = [gps.wrapped(line) for line in in_degrees("degrees", map, routes)]
    elif form in ("nodes", "links"):
        routes = [map.rows(route) for route in routes]
        if form == "nodes":
            routes = [np.append(map.u[rows[:1]], map.v[rows]) for rows in routes]
    counts, joined = [len(route) for route in routes], np.concatenate(routes)
    if form == "links":
        keys = edge_keys(map)
        return counts, [map.u[joined], map.v[joined], 0 * joined if keys is None else keys[joined]]
    return counts, joined.reshape(len(joined), -1).T


def _lines(map: Map, answers: Sequence[_Answer]) -> list[Floats]:
    locator = locator_for(map)
    return [
        locator.line(answer.trip, answer.route)
        if answer.trip and len(answer.route)
        else np.empty((0, 2))
        for answer in answers
    ]
