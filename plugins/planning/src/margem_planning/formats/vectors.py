"""Read one layer of a vector file: GeoPackage, shapefile, FlatGeobuf, GeoJSON or GeoParquet."""

import json
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NoReturn

import attrs
import numpy as np
import polars as pl

import margem
from margem import InputError, files, limits
from margem.tables import Table
from margem_planning.maps import places

_PARQUET = (".parquet", ".geoparquet")
_GEOJSON = (".geojson", ".json")
# GDAL chooses a driver by a file's content, and some drivers open other files or URLs. So a file
# must begin as its suffix says, and GeoJSON is passed on as a plain collection of features.
_SIGNATURES = {".gpkg": b"SQLite format 3\0", ".shp": b"\0\0\x27\x0a", ".fgb": b"fgb\x03"}
SUFFIXES = (*_SIGNATURES, *_GEOJSON, *_PARQUET)

_TYPE_IDS = {"point": (0, 4), "line": (1, 2, 5)}
"""Shapely's numbers for the geometries of each kind, single and multiple."""


@attrs.frozen(eq=False)
class Features(Table):
    """The fields of a layer as text. Messages name a feature by its number, from 1."""

    def refuse(self, row: int, message: str) -> NoReturn:
        raise InputError(f"{self.path}, feature {self.lines[row]}: {message}")

    def __len__(self) -> int:
        return len(self.lines)


@attrs.frozen(eq=False)
class Layer:
    """The features of one layer that have a geometry of the kinds asked for."""

    name: str
    table: Table
    geometry: np.ndarray
    """A shapely geometry for each row of the table."""
    crs: str | None
    skipped: int
    """How many features were left out, for having no geometry or one of another kind."""


def is_geoparquet(path: Path) -> bool:
    """Say whether a file is Parquet with geometry, rather than a plain table."""
    return files.suffix(path) in _PARQUET and _geo_metadata(path) is not None


def read_layer(path: Path, kinds: Collection[str] = ("line",), layer: str | None = None) -> Layer:
    """Read the features whose geometry is of one of the `kinds`, "point" or "line".

    Of a file with several layers, this reads the only one of those kinds, or else the one named.
    """
    shapely = margem.require("shapely", "geo")
    if files.suffix(path) in _PARQUET:
        name, columns, wkb, crs = _read_parquet(path)
    else:
        name, columns, wkb, crs = _read_with_gdal(path, kinds, layer)
    with np.errstate(invalid="ignore"):
        geometry = shapely.from_wkb(wkb, on_invalid="ignore")
    type_ids = [type_id for kind in kinds for type_id in _TYPE_IDS[kind]]
    kept = np.isin(shapely.get_type_id(geometry), type_ids) & ~shapely.is_empty(geometry)
    if not kept.any():
        raise InputError(f"{path} holds no {' or '.join(f'{kind}s' for kind in kinds)}")
    frame = pl.DataFrame([_as_text(column).filter(kept) for column in columns])
    table = Features(str(path), frame, np.flatnonzero(kept) + 1, ",", True)
    return Layer(name, table, geometry[kept], crs, int((~kept).sum()))


type _Contents = tuple[str, list[pl.Series], np.ndarray, str | None]
"""A layer's name, its fields, each feature's geometry as WKB, and its coordinate system."""


def _read_with_gdal(path: Path, kinds: Collection[str], wanted: str | None) -> _Contents:
    pyogrio = margem.require("pyogrio", "geo")
    source = _local_source(path)
    try:
        with warnings.catch_warnings(action="ignore"):  # GDAL remarks on what it can still read.
            name = _choose_layer(path, dict(pyogrio.list_layers(source).tolist()), kinds, wanted)
            about, _, wkb, values = pyogrio.raw.read(
                source, layer=name, force_2d=True, datetime_as_string=True
            )
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read ({error}); export it again") from error
    columns = [
        _series(field, array, dtype)
        for field, array, dtype in zip(about["fields"], values, about["dtypes"], strict=True)
    ]
    return name, columns, wkb, _tidy_crs(about["crs"], path)


def _local_source(path: Path) -> str | bytes:
    """Return what GDAL may open for this file, which leads to no other file or address."""
    suffix = files.suffix(path)
    if suffix in _GEOJSON:
        return _checked_geojson(path)
    with open(path, "rb") as stream:
        if not stream.read(16).startswith(_SIGNATURES[suffix]):
            raise InputError(f"{path} is not a plain {suffix} file; unpack it, or export it again")
    limits.check(path.stat().st_size, limits.FILE_BYTES, f"bytes in {path}", "Cut out an area.")
    return str(path.absolute())


def _checked_geojson(path: Path) -> bytes:
    """Return the features of a GeoJSON file, with no link that GDAL would follow."""

    def without_links(member: dict[str, Any]) -> dict[str, Any]:
        for key in [key for key in member if key.lower() == "crs"]:
            if isinstance(crs := member[key], dict):
                about = crs.get("properties")
                name = about.get("name") if isinstance(about, dict) else None
                name = places.crs_named(str(name or crs), path)
                member[key] = {"type": "name", "properties": {"name": name}}
        return member

    try:
        document = json.loads(files.read_utf8(path), object_hook=without_links)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not whole JSON ({error}); export it again") from error
    if not isinstance(document, dict) or "type" not in document:
        raise InputError(f"{path} is not GeoJSON; give a FeatureCollection")
    if document["type"] != "FeatureCollection":
        feature = {"type": "Feature", "properties": {}, "geometry": document}
        document = document | {"features": [document if document["type"] == "Feature" else feature]}
    members = {key: document[key] for key in ("crs", "features") if document.get(key)}
    collection = {"type": "FeatureCollection", "name": path.stem, "features": []}
    return json.dumps(collection | members).encode()


def _choose_layer(
    path: Path, types: Mapping[str, str | None], kinds: Collection[str], wanted: str | None
) -> str:
    if len(types) == 1:
        return next(iter(types))
    if wanted is not None:
        if wanted not in types:
            raise InputError(f"{path} has no layer {wanted!r}; its layers are {', '.join(types)}")
        return wanted
    words = [*kinds, "unknown", *(["curve"] if "line" in kinds else [])]
    names = [name for name, held in types.items() if any(w in str(held).lower() for w in words)]
    if not names:
        raise InputError(f"{path} has no layer of {' or '.join(f'{kind}s' for kind in kinds)}")
    if len(names) > 1:
        raise InputError(
            f"{path} has the layers {', '.join(names)}; choose one, as in --set layer={names[0]}"
        )
    return names[0]


def _geo_metadata(path: Path) -> Any:
    try:
        return json.loads(pl.read_parquet_metadata(path.absolute()).get("geo", "null"))
    except (pl.exceptions.PolarsError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is not whole Parquet ({error}); export it again") from error


def _read_parquet(path: Path) -> _Contents:
    """Read GeoParquet with polars, since pyogrio's own GDAL has no driver for it."""
    try:
        geo = _geo_metadata(path)
        column = geo["primary_column"]
        about = geo["columns"][column]
        encoding = about["encoding"]
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{path} declares no geometry; save it as GeoParquet, or as CSV"
        ) from error
    if encoding != "WKB":
        raise InputError(f"{path} holds its geometry as {encoding}; save it with the encoding WKB")
    try:
        scan = pl.scan_parquet(path.absolute(), glob=False)
        count = scan.select(pl.len()).collect().item()
        limits.check(count, limits.EDGES, f"features in {path}", "Cut out an area.")
        frame = scan.collect()
        shapes = frame[column]
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path} is not whole Parquet ({error}); export it again") from error
    if isinstance(shapes.dtype, pl.BaseExtension):
        shapes = shapes.ext.storage()
    crs = about.get("crs", places.DEGREES)
    if isinstance(crs, dict):
        crs = places.system(json.dumps(crs)).to_wkt()
    columns = [
        field
        for field in frame.drop(geo["columns"], strict=False)
        if field.dtype not in (pl.Struct, pl.Binary) and not field.name.startswith("__index_level")
    ]
    return path.stem, columns, shapes.to_numpy(), _tidy_crs(crs, path)


def _tidy_crs(crs: str | None, path: Path) -> str | None:
    """Name a system by its code where it has one. A local one places nothing on the Earth."""
    if not crs:
        return None
    known = places.system(name := places.crs_named(crs, path))
    if known.is_engineering or known.name.startswith("Undefined"):
        return None
    if known.equals(places.system(places.DEGREES), ignore_axis_order=True):
        return places.DEGREES
    return name


def _series(name: str, values: np.ndarray, declared: str) -> pl.Series:
    """Undo pyogrio's turning whole numbers and truth values to floats where some are missing."""
    if values.dtype == object:
        texts = [str(v.tolist()) if isinstance(v, np.ndarray) else v for v in values]
        return pl.Series(name, [v if v is None else str(v) for v in texts], pl.String)
    column = pl.Series(name, values, nan_to_null=True)
    if declared == "bool":
        return column.cast(pl.Boolean)
    return column.cast(pl.Int64) if declared.startswith("int") else column


def _as_text(column: pl.Series) -> pl.Series:
    """Spell a field as a table's cell would be: trimmed, and null where it is empty."""
    if column.dtype.is_nested() or column.dtype == pl.Duration:
        cells = [None if cell is None else str(cell) for cell in column.to_list()]
        column = pl.Series(column.name, cells, pl.String)
    elif column.dtype.is_float():
        column = column.fill_nan(None)
    return column.cast(pl.String).str.strip_chars().replace("", None)
