"""Read one layer of a vector file: GeoPackage, shapefile, FlatGeobuf, GeoJSON or GeoParquet."""

import contextlib
import json
import warnings
from collections.abc import Collection, Iterator, Mapping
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


def field_names(path: Path) -> list[str]:
    """Return the names of the fields of all of a file's layers."""
    if files.suffix(path) in _PARQUET:
        with _reading_parquet(path) as scan:
            return scan.collect_schema().names()
    with _reading_with_gdal(path) as (pyogrio, source):
        layers = [pyogrio.read_info(source, layer=name) for name, _ in pyogrio.list_layers(source)]
    return list(dict.fromkeys(name for about in layers for name in about["fields"]))


def read_plain_parquet(path: Path) -> Table:
    """Read a Parquet file that has no geometry as a table of text."""
    frame = _parquet_frame(path)
    if not frame.height:
        raise InputError(f"{path} has no rows of data")
    cells = pl.DataFrame([_as_text(column) for column in _plain_columns(frame)])
    return Features(str(path), cells, np.arange(frame.height) + 1, ",", True)


def read_layer(
    path: Path, kinds: Collection[str] = ("line",), layer: str | None = None, option: str = "layer"
) -> Layer:
    """Read the features whose geometry is of one of the `kinds`, "point" or "line".

    Of a file with several layers, this reads the only one of those kinds, or else the one named.
    `option` is the setting by which the user names it.
    """
    shapely = margem.require("shapely", "geo")
    if files.suffix(path) in _PARQUET:
        name, columns, wkb, crs = _read_parquet(path)
    else:
        name, columns, wkb, crs = _read_with_gdal(path, kinds, layer, option)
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


@contextlib.contextmanager
def _reading_with_gdal(path: Path) -> Iterator[tuple[Any, str | bytes]]:
    """Yield pyogrio and what to give it for this file, and explain its failures."""
    pyogrio = margem.require("pyogrio", "geo")
    try:
        with warnings.catch_warnings(action="ignore"):  # GDAL remarks on what it can still read.
            yield pyogrio, _local_source(path)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read ({error}); export it again") from error


def _read_with_gdal(
    path: Path, kinds: Collection[str], wanted: str | None, option: str
) -> _Contents:
    with _reading_with_gdal(path) as (pyogrio, source):
        types = dict(pyogrio.list_layers(source).tolist())
        name = _choose_layer(path, types, kinds, wanted, option)
        about, _, wkb, values = pyogrio.raw.read(
            source, layer=name, force_2d=True, datetime_as_string=True
        )
    if wkb is None:
        raise InputError(f"the layer {name} of {path} has no geometry")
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
    features = document.get("features")
    for number, feature in enumerate(features if isinstance(features, list) else (), 1):
        if not isinstance(feature, dict) or feature.get("type") != "Feature":  # GDAL would skip it.
            raise InputError(f'{path}, feature {number}: its type must be "Feature"')
    members = {key: document[key] for key in ("crs", "features") if document.get(key)}
    collection = {"type": "FeatureCollection", "name": path.stem, "features": []}
    return json.dumps(collection | members).encode()


def _choose_layer(
    path: Path,
    types: Mapping[str, str | None],
    kinds: Collection[str],
    wanted: str | None,
    option: str,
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
            f"{path} has the layers {', '.join(names)}; choose one, as in --set {option}={names[0]}"
        )
    return names[0]


@contextlib.contextmanager
def _reading_parquet(path: Path) -> Iterator[pl.LazyFrame]:
    try:
        yield pl.scan_parquet(path.absolute(), glob=False)
    except (pl.exceptions.PolarsError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is not whole Parquet ({error}); export it again") from error


def _geo_metadata(path: Path) -> Any:
    with _reading_parquet(path), open(path, "rb") as stream:
        return json.loads(pl.read_parquet_metadata(stream).get("geo", "null"))


def _parquet_frame(path: Path) -> pl.DataFrame:
    with _reading_parquet(path) as scan:
        count = scan.select(pl.len()).collect().item()
        limits.check(count, limits.EDGES, f"rows in {path}", "Split the file.")
        return scan.collect()


def _plain_columns(frame: pl.DataFrame) -> list[pl.Series]:
    """Return the columns that a table could hold, without the index that pandas adds."""
    return [
        column
        for column in frame
        if column.dtype not in (pl.Struct, pl.Binary)
        and not isinstance(column.dtype, pl.BaseExtension)
        and not column.name.startswith("__index_level")
    ]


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
    frame = _parquet_frame(path)
    if column not in frame.columns:
        raise InputError(f"{path} lacks its geometry column {column!r}; export it again")
    shapes = frame[column]
    if isinstance(shapes.dtype, pl.BaseExtension):
        shapes = shapes.ext.storage()
    crs = about.get("crs", places.DEGREES)
    if isinstance(crs, dict):
        crs = places.system(json.dumps(crs)).to_wkt()
    return path.stem, _plain_columns(frame), shapes.to_numpy(), _tidy_crs(crs, path)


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
