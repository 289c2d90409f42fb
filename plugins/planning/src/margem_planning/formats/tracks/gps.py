"""Read and write lines of longitude and latitude, as GPX and as GeoJSON."""

import json
import logging
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from margem import Floats, InputError, files
from margem_planning.formats.markup import walk
from margem_planning.formats.tracks.tables import Tracks
from margem_planning.maps.places import DEGREES, crs_named

_Line = tuple[str, Floats]


def read_gpx(path: Path) -> Tracks:
    """Read each track segment and each route as a route of its own. Waypoints are left out."""
    segments: list[tuple[list[str], list[tuple[float, float, int]]]] = []
    inside, name = [""], [""]

    def opened(tag: str, given: dict[str, str], line: int) -> None:
        nonlocal name
        if tag in ("trk", "rte"):
            name = [""]
        if tag in ("trkseg", "rte"):
            segments.append((name, []))
        elif tag in ("trkpt", "rtept") and segments:
            try:
                segments[-1][1].append((float(given["lon"]), float(given["lat"]), line))
            except (KeyError, ValueError) as error:
                message = f"{path}, line {line}: a point needs lon and lat, as decimal degrees"
                raise InputError(message) from error
        inside.append(tag)

    def closed(tag: str, text: str) -> None:
        inside.pop()
        if tag == "name" and inside[-1] in ("trk", "rte"):
            name[0] = text

    walk(path, opened, closed)
    lines = [(name[0], np.array(points)) for name, points in segments if points]
    return _tracks(path, lines, DEGREES)


def read_geojson(path: Path) -> Tracks:
    """Read each LineString, and each part of a MultiLineString, as a route."""
    text = files.read_text(path)
    try:
        content = json.loads(text)
        crs = str(((content.get("crs") or {}).get("properties") or {}).get("name", DEGREES))
        lines = list(_lines(content, ""))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}; export it again") from error
    except AttributeError, LookupError, TypeError, ValueError, RecursionError, OverflowError:
        raise InputError(
            f"{path} is not GeoJSON whose lines are lists of [longitude, latitude]; export it again"
        ) from None
    return _tracks(path, lines, crs_named(crs, path))


def _lines(item: Mapping[str, Any], name: str) -> Iterator[_Line]:
    kind = item["type"]
    if kind == "Feature":
        known = {key.lower(): at for key, at in (item.get("properties") or {}).items()}
        names = [*map(known.get, ("route", "name", "id")), item.get("id"), ""]
        if item["geometry"]:
            yield from _lines(item["geometry"], str(next(n for n in names if n is not None)))
    elif kind in ("LineString", "MultiLineString"):
        for part in [item["coordinates"]] if kind == "LineString" else item["coordinates"]:
            if part:
                yield name, np.array([(float(point[0]), float(point[1])) for point in part])
    else:
        for member in item.get("features") or item.get("geometries") or ():
            yield from _lines(member, name)


def _tracks(path: Path, lines: Sequence[_Line], crs: str) -> Tracks:
    kept = [(name, points) for name, points in lines if len(points) > 1]
    if not kept:
        raise InputError(f"{path} has no line of two points or more; export the routes as lines")
    if lone := len(lines) - len(kept):
        logging.getLogger("margem").warning("%s: left out %d lines of one point", path, lone)
    names = [
        name.encode(errors="replace").decode() or str(number + 1)
        for number, (name, _) in enumerate(kept)
    ]
    totals, seen = Counter(names), Counter[str]()
    for number, name in enumerate(names):
        seen[name] += 1
        names[number] += f" ({seen[name]})" * (totals[name] > 1)
    values = np.concatenate([points for _, points in kept])
    starts = np.cumsum([0, *(len(points) for _, points in kept)])
    rows = values[:, 2].astype(np.int64) if values.shape[1] > 2 else None
    return Tracks(str(path), "degrees", names, starts, values[:, :2], rows, crs)


def write_geojson(path: Path, lines: Sequence[Floats], facts: Sequence[Mapping[str, Any]]) -> None:
    """Write a LineString for each line, with its facts as properties."""
    features = (
        {
            "type": "Feature",
            "properties": {
                key: None if isinstance(at, float) and not math.isfinite(at) else at
                for key, at in known.items()
            },
            "geometry": {"type": "LineString", "coordinates": _two_or_more(line)},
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
        text += [f'<trkpt lat="{y:.8f}" lon="{x:.8f}"/>' for x, y in _two_or_more(line)]
        text.append("</trkseg></trk>")
    files.write_text(path, "\n".join([*text, "</gpx>\n"]))


def _two_or_more(line: Floats) -> list[list[float]]:
    return line.round(8).tolist() * (2 if len(line) == 1 else 1)
