"""Read GPX, and write lines of longitude and latitude as GPX and as GeoJSON.

GPX is walked with expat and not read through GDAL, which refuses a prefixed namespace and does
not say on which line a point stands.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import polars as pl

import margem
from margem import Floats, InputError, files
from margem_planning.formats.markup import walk
from margem_planning.formats.tracks.records import Tracks, distinct_ids
from margem_planning.formats.tracks.tables import check_fixes
from margem_planning.formats.tracks.times import iso_seconds
from margem_planning.maps.places import DEGREES


@attrs.define
class _Fixes:
    """The fixes of the files read so far."""

    places: list[np.ndarray] = attrs.field(factory=list)
    """For each file, the longitude, latitude and line of each fix."""
    seconds: list[Floats] = attrs.field(factory=list)
    ids: list[str] = attrs.field(factory=list)
    sizes: list[int] = attrs.field(factory=list)
    paths: list[Path] = attrs.field(factory=list)


def read_gpx(paths: Sequence[Path], label: str) -> Tracks:
    """Read each track segment and each route as a track of its own. Waypoints are left out."""
    found = _Fixes()
    for number, path in enumerate(paths, 1):
        _read_file(path, found)
        check_fixes(sum(map(len, found.places)), label)
        margem.report_progress("reading GPX files", number, len(paths))
    ids = found.ids
    if len(set(ids)) < len(ids):
        stems = Counter(path.stem for path in paths)
        names = [path.stem if stems[path.stem] == 1 else path.as_posix() for path in found.paths]
        ids = distinct_ids([f"{name} {own}" for name, own in zip(names, ids, strict=True)])
    places, seconds = np.concatenate(found.places), np.concatenate(found.seconds)
    return Tracks(
        label,
        "degrees",
        ids,
        np.cumsum([0, *found.sizes]),
        places[:, :2].copy(),
        places[:, 2].astype(np.int64),
        DEGREES,
        seconds=seconds,
        files=list(map(str, found.paths)),
        reading="a track for each segment or route" + ", untimed" * bool(np.isnan(seconds).all()),
    )


def _read_file(path: Path, found: _Fixes) -> None:
    places, times = list[tuple[float, float, int]](), list[str | None]()
    segments, inside, name = list[tuple[list[str], int]](), [""], [""]

    def opened(tag: str, given: dict[str, str], line: int) -> None:
        nonlocal name
        if tag in ("trkpt", "rtept") and segments:
            try:
                places.append((float(given["lon"]), float(given["lat"]), line))
            except (KeyError, ValueError) as error:
                message = f"{path}, line {line}: a point needs lon and lat, as decimal degrees"
                raise InputError(message) from error
            times.append(None)
        elif tag in ("trk", "rte", "trkseg"):
            name = name if tag == "trkseg" else [""]
            segments.append((name, len(places)))
        inside.append(tag)

    def closed(tag: str, text: str) -> None:
        inside.pop()
        if tag == "time" and inside[-1] in ("trkpt", "rtept") and times:
            times[-1] = text or None
        elif tag == "name" and inside[-1] in ("trk", "rte"):
            name[0] = text

    walk(path, opened, closed)
    sizes = np.diff([*(first for _, first in segments), len(places)]).tolist()
    found.ids += distinct_ids(
        [own[0] for (own, _), size in zip(segments, sizes, strict=True) if size]
    )
    found.sizes += filter(None, sizes)
    found.paths += [path] * (len(found.ids) - len(found.paths))
    found.places.append(np.array(places).reshape(-1, 3))
    found.seconds.append(iso_seconds(pl.Series(times, dtype=pl.String)))


def write_geojson(path: Path, lines: Sequence[Floats], facts: Sequence[Mapping[str, Any]]) -> None:
    """Write a feature for each line, with its facts. An empty line has no geometry."""
    features = (
        {
            "type": "Feature",
            "properties": {
                key: None if isinstance(at, float) and not math.isfinite(at) else at
                for key, at in known.items()
            },
            "geometry": _geometry(line),
        }
        for line, known in zip(lines, facts, strict=True)
    )
    body = ",\n".join(json.dumps(feature, ensure_ascii=False) for feature in features)
    files.write_text(path, f'{{"type": "FeatureCollection", "features": [\n{body}\n]}}\n')


def write_gpx(path: Path, lines: Sequence[Floats], facts: Sequence[Mapping[str, Any]]) -> None:
    """Write a track for each line, named after its route."""
    text = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        '<gpx version="1.1" creator="margem" xmlns="http://www.topografix.com/GPX/1/1">',
    ]
    for line, known in zip(lines, facts, strict=True):
        name = re.sub("[\0-\x1f\ufffe\uffff]", " ", escape(str(known["route"])))
        text.append(f"<trk><name>{name}</name><trkseg>")
        text += [f'<trkpt lat="{y:.8f}" lon="{x:.8f}"/>' for x, y in wrapped(line).tolist()]
        text.append("</trkseg></trk>")
    files.write_text(path, "\n".join([*text, "</gpx>\n"]))


def wrapped(line: Floats) -> Floats:
    """Round a line to a millimetre, with its longitudes from -180 up to but not including 180."""
    line = line.round(8)
    return (line - (line[:, :1] + 180) // 360 * (360, 0)).round(8)


def _geometry(line: Floats) -> dict[str, Any] | None:
    """Return a LineString, or its parts if it crosses the 180° meridian, as RFC 7946 asks."""
    if not len(line):
        return None
    line = wrapped(np.repeat(line, 2 if len(line) == 1 else 1, axis=0))
    crossings = np.flatnonzero(np.abs(np.diff(line[:, 0])) > 180) + 1
    parts = [part.tolist() for part in np.split(line, crossings)]
    for number, (before, after) in enumerate(
        line[np.column_stack([crossings - 1, crossings])].tolist()
    ):
        edge = math.copysign(180, before[0])
        share = (edge - before[0]) / (after[0] + 2 * edge - before[0])
        latitude = round(before[1] + share * (after[1] - before[1]), 8)
        parts[number].append([edge, latitude])
        parts[number + 1].insert(0, [-edge, latitude])
    if len(parts) == 1:
        return {"type": "LineString", "coordinates": parts[0]}
    return {"type": "MultiLineString", "coordinates": parts}
