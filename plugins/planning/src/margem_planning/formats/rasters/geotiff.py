"""Read GeoTIFF layers, put them on one grid, and write cost surfaces."""

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import numpy as np

import margem
from margem import InputError, files
from margem_planning.formats.rasters.files import Raster, check_size
from margem_planning.maps.places import DEGREES, Place, rasterio_crs

_NODATA = -9999.0


@contextlib.contextmanager
def _gdal() -> Iterator[Any]:
    rasterio = margem.require("rasterio", "geo")
    quiet = rasterio.errors.NotGeoreferencedWarning
    with rasterio.Env(), warnings.catch_warnings(action="ignore", category=quiet):
        yield rasterio


def read_geotiff(path: Path) -> Raster:
    """Read a local TIFF, with its nodata, scale, offset and place."""
    path.open("rb").close()  # GDAL would take a URL or a /vsi path, which this refuses.
    with _gdal() as rasterio:
        try:
            with rasterio.open(path.resolve(), driver="GTiff") as source:
                check_size(path, source.height, source.width, source.count)
                return _raster(path, source)
        except (rasterio.errors.RasterioError, rasterio.errors.CRSError, UnicodeError) as error:
            raise InputError(f"{path} is damaged or is not a GeoTIFF; export it again") from error


def _raster(path: Path, source: Any) -> Raster:
    if source.dtypes[0].startswith("complex"):
        raise InputError(f"{path} holds complex numbers; export real ones")
    roles = [role.name for role in source.colorinterp]
    kept = [band for band, role in enumerate(roles) if role != "alpha"] or [0]
    coloured = roles[:3] == ["red", "green", "blue"] and source.dtypes[0] == "uint8"
    scaled = any(source.scales[band] != 1 or source.offsets[band] for band in kept)
    dtype = np.result_type(source.dtypes[0], np.float32) if scaled else source.dtypes[0]
    values = np.empty((*source.shape, len(kept)), dtype)
    absent = np.zeros(source.shape, np.uint16)
    for slot, band in enumerate(kept):
        masked = source.read(band + 1, masked=True)
        layer, gaps = masked.data, np.ma.getmaskarray(masked) | ~np.isfinite(masked.data)
        if not coloured:
            layer[gaps] = layer.flat[gaps.argmin()]
        values[..., slot] = layer * source.scales[band] + source.offsets[band] if scaled else layer
        absent += gaps
    # A photo's nodata is a colour: a pixel with no red in it is still a pixel.
    missing = absent == len(kept) if coloured else absent > 0
    if missing.all():
        raise InputError(f"{path} holds only nodata; check its nodata value and its extent")
    return Raster(
        path,
        values,
        missing if missing.any() else None,
        coloured=coloured and len(kept) == 3,
        bands=tuple(source.descriptions[band] for band in kept),
        place=_place(path, source),
    )


def _place(path: Path, source: Any) -> Place | None:
    if source.transform.is_identity and not source.crs:
        return None
    transform = tuple(source.transform)[:6]
    if source.transform.is_degenerate or not np.isfinite(transform).all():
        raise InputError(f"{path} has cells of no size; georeference it again")
    crs = source.crs
    if not crs or not (crs.is_geographic or crs.is_projected):
        return Place(None, transform)
    return Place(DEGREES if crs.to_epsg(100) == 4326 else crs.to_wkt(), transform)


def aligned(raster: Raster, onto: Raster, classes: bool) -> Raster:
    """Resample a raster to another's grid: classes by the commonest, numbers smoothly."""
    assert raster.place
    assert onto.place
    if raster.place.crs is None or onto.place.crs is None:
        raise InputError(
            f"mismatched layers: {raster.path} and {onto.path} lie on different grids, and "
            f"{(onto if raster.place.crs else raster).path} has no coordinate system; assign one"
        )
    source = np.moveaxis(raster.values, 2, 0).astype(np.result_type(raster.values, np.float32))
    if raster.missing is not None:
        source[:, raster.missing] = np.nan
    target = np.full((len(source), *onto.values.shape[:2]), np.nan, source.dtype)
    with _gdal() as rasterio:
        warp = margem.require("rasterio.warp", "geo")
        warp.reproject(
            source,
            target,
            src_transform=rasterio.Affine(*raster.place.transform),
            src_crs=rasterio_crs(raster.place.crs),
            src_nodata=np.nan,
            dst_transform=rasterio.Affine(*onto.place.transform),
            dst_crs=rasterio_crs(onto.place.crs),
            dst_nodata=np.nan,
            resampling=warp.Resampling.mode if classes else warp.Resampling.bilinear,
        )
    missing: Any = np.isnan(target).any(axis=0)
    if missing.all():
        raise InputError(f"mismatched layers: {raster.path} does not overlap {onto.path}")
    target[:, missing] = raster.values[0, 0, :, None]
    values = np.moveaxis(target, 0, 2)
    if classes or raster.coloured:
        values = values.astype(raster.values.dtype)
    return attrs.evolve(raster, values=values, missing=missing, place=onto.place)


def write_geotiff(path: Path, values: np.ndarray, place: Place | None) -> None:
    """Write one band of float32, with nodata where a value is not finite."""
    band = values.astype(np.float32)
    gaps = ~np.isfinite(band)
    band[gaps] = nodata = np.nan if (band == _NODATA).any() else _NODATA
    profile = {"driver": "GTiff", "count": 1, "dtype": "float32", "nodata": nodata}
    profile |= {"height": band.shape[0], "width": band.shape[1], "tiled": True}
    with _gdal() as rasterio, rasterio.MemoryFile() as memory:
        if place:
            profile["transform"] = rasterio.Affine(*place.transform)
            profile["crs"] = place.crs and rasterio_crs(place.crs)
        # GDAL may only log a full disk, so the file is made in memory and Python writes it.
        with memory.open(**profile, compress="deflate", zlevel=1, bigtiff="if_safer") as target:
            target.write(band, 1)
        with files.replacing(path) as temporary:
            temporary.write_bytes(memory.getbuffer())
