"""Read, resample and write GeoTIFF, through GDAL."""

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import margem
from margem import InputError, files
from margem_planning.formats.rasters.bands import Band, check_size, packed
from margem_planning.maps.georeference import Georeference
from margem_planning.maps.places import DEGREES

_NODATA = -9999.0


@contextlib.contextmanager
def _gdal() -> Iterator[Any]:
    rasterio = margem.require("rasterio", "geo")
    quiet = rasterio.errors.NotGeoreferencedWarning
    with (
        rasterio.Env(GTIFF_REPORT_COMPD_CS=True),
        warnings.catch_warnings(action="ignore", category=quiet),
    ):
        yield rasterio


def read_geotiff(path: Path, format_1: bool) -> list[Band]:
    """Read a local TIFF. Red, green and blue make one band, and alpha marks cells of no data."""
    path.open("rb").close()  # GDAL would take a URL or a /vsi path, which this refuses.
    with _gdal() as rasterio:
        try:
            with rasterio.open(path.resolve(), driver="GTiff") as source:
                check_size(path, source.height, source.width, source.count)
                return _bands(path, source, format_1)
        except (rasterio.errors.RasterioError, rasterio.errors.CRSError, UnicodeError) as error:
            raise InputError(f"{path} is damaged or is not a GeoTIFF; export it again") from error


def _bands(path: Path, source: Any, format_1: bool) -> list[Band]:
    if source.dtypes[0].startswith("complex"):
        raise InputError(f"{path} holds complex numbers; export real ones")
    roles = [role.name for role in source.colorinterp]
    kept = [k for k, role in enumerate(roles) if role != "alpha"] or [0]
    stack = np.empty((*source.shape, len(kept)), source.dtypes[0])
    source.read([k + 1 for k in kept], out=np.moveaxis(stack, 2, 0))
    # GDAL's own masks honour alpha only in unsigned bytes and words.
    hidden = [source.read(k + 1) <= 0 for k in range(source.count) if k not in kept]
    geo, lossy = _georeference(path, source), source.profile.get("compress") == "jpeg"

    def gaps(k: int) -> np.ndarray:
        return np.logical_or.reduce([source.read_masks(k + 1) == 0, *hidden])

    if [roles[k] for k in kept] == ["red", "green", "blue"] and stack.dtype == np.uint8:
        band = Band(path, packed(stack), coloured=True, lossy=lossy, geo=geo)
        # A photo's nodata is a colour: a pixel with no red in it is still a pixel.
        band.missing = gaps(kept[0]) & gaps(kept[1]) & gaps(kept[2])
        if band.missing.all():
            raise InputError(f"{path} holds only nodata; check its nodata value and its extent")
        return [band]
    bands = []
    for slot, k in enumerate(kept):
        band = Band(path, stack[..., slot], index=slot, count=len(kept), geo=geo, stack=stack)
        band.description, band.unit = source.descriptions[k], (source.units[k] or "").strip()
        band.scaling = source.scales[k], source.offsets[k]
        band.vertical = len(kept) == 1 and bool(geo and "VERT_CS[" in (geo.crs or ""))
        if roles[k] == "palette" and band.scaling == (1, 0) and not format_1:
            table = packed(np.array(list(source.colormap(k + 1).values())))
            band.palette = np.pad(table, (0, max(0, 1 + int(band.values.max()) - len(table))))
        if (missing := gaps(k) | ~np.isfinite(band.values)).any():
            band.blank(missing)
        bands.append(band)
    return bands


def _georeference(path: Path, source: Any) -> Georeference | None:
    if source.transform.is_identity and not source.crs:
        return None
    transform, crs = tuple(source.transform)[:6], source.crs
    if source.transform.is_degenerate or not np.isfinite(transform).all():
        raise InputError(f"{path} has cells of no size; georeference it again")
    if not crs:
        return Georeference(None, transform, source.shape)
    name = DEGREES if crs.to_epsg(100) == 4326 else crs.to_wkt()
    name = name if crs.is_geographic or crs.is_projected else None
    return Georeference(name, transform, source.shape, crs.units_factor[1], crs.is_geographic)


def resampled(values: np.ndarray, source: Georeference, target: Georeference, mode: bool) -> Any:
    """Resample floats, NaN where missing: to the commonest value (`mode`), or else bilinearly."""
    result = np.full((*values.shape[:-2], *target.shape), np.nan, values.dtype)
    with _gdal() as rasterio:
        warp = margem.require("rasterio.warp", "geo")
        warp.reproject(
            values,
            result,
            src_transform=rasterio.Affine(*source.transform),
            src_crs=_crs(rasterio, source),
            src_nodata=np.nan,
            dst_transform=rasterio.Affine(*target.transform),
            dst_crs=_crs(rasterio, target),
            dst_nodata=np.nan,
            resampling=warp.Resampling.mode if mode else warp.Resampling.bilinear,
        )
    return result


def _crs(rasterio: Any, geo: Georeference) -> Any:
    if geo.crs == DEGREES:
        return rasterio.CRS.from_epsg(4326)
    # The values of a resampled layer or of a cost surface are no heights on the vertical datum.
    flat = margem.require("pyproj", "geo").CRS.from_user_input(geo.crs).to_2d()
    return rasterio.CRS.from_wkt(flat.to_wkt() if "VERT_CS[" in str(geo.crs) else geo.crs)


def write_geotiff(path: Path, values: np.ndarray, geo: Georeference | None, name: str) -> None:
    """Write one band of float32 called `name`, with nodata where a value is not finite."""
    band = values.astype(np.float32)
    gaps = ~np.isfinite(band)
    band[gaps] = nodata = np.nan if (band == _NODATA).any() else _NODATA
    profile = {"driver": "GTiff", "count": 1, "dtype": "float32", "nodata": nodata}
    profile |= {"height": band.shape[0], "width": band.shape[1], "tiled": True}
    with _gdal() as rasterio, rasterio.MemoryFile() as memory:
        if geo:
            profile["transform"] = rasterio.Affine(*geo.transform)
            profile["crs"] = geo.crs and _crs(rasterio, geo)
        # GDAL may only log a full disk, so the file is made in memory and Python writes it.
        with memory.open(**profile, compress="deflate", zlevel=1, bigtiff="if_safer") as target:
            target.write(band, 1)
            target.set_band_description(1, name)
        with files.replacing(path) as temporary:
            temporary.write_bytes(memory.getbuffer())
