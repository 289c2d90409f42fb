"""Read the bands of one raster file, whatever its format."""

import tokenize
import warnings
from pathlib import Path

import numpy as np

from margem import InputError
from margem_planning import movingai
from margem_planning.formats.rasters.bands import Band, check_size
from margem_planning.maps.nodata import fill_values, surely_missing

IMAGES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".pgm", ".ppm")
GEOTIFFS = (".tif", ".tiff")
SUFFIXES = (*IMAGES, *GEOTIFFS, ".npy", ".map")


def read_bands(path: Path, format_1: bool = False) -> list[Band]:
    """Read a file's values as it declares them, with its cells of no data marked.

    With `format_1` they come as models of that format were trained on them.
    """
    bands = _stored_bands(path, format_1)
    for band in bands:
        if not (format_1 or band.coloured or band.palette is not None):
            known = band.values if band.missing is None else band.values[~band.missing]
            band.drop([value for value in fill_values(known) if surely_missing(value)])
        if band.scaling != (1, 0):
            scale, offset = band.scaling
            real = np.result_type(band.values, np.float32)
            band.values = (band.values * scale + offset).astype(real)
    return bands


def _stored_bands(path: Path, format_1: bool) -> list[Band]:
    suffix = path.suffix.lower()
    if suffix in GEOTIFFS:
        from margem_planning.formats.rasters.geotiff import read_geotiff

        return read_geotiff(path, format_1)
    if suffix in IMAGES:
        from margem_planning.formats.rasters.images import read_image

        return [read_image(path, format_1)]
    if suffix == ".npy":
        return _read_array(path)
    if suffix != ".map":
        raise InputError(f"{path} cannot be a layer of a grid; follow each map with its routes")
    blocked = ~np.isfinite(movingai.read_map(path))
    return [Band(path, np.ones(blocked.shape, np.uint8), blocked)]


def _read_array(path: Path) -> list[Band]:
    try:
        with warnings.catch_warnings(action="ignore"):
            mapped = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OverflowError, SyntaxError, TypeError, tokenize.TokenError) as error:
        raise InputError(
            f"{path} is damaged or is not an array of numbers; write it with numpy.save"
        ) from error
    if mapped.ndim not in (2, 3) or mapped.dtype.kind not in "biuf" or not mapped.size:
        raise InputError(
            f"{path} holds {mapped.dtype} of shape {mapped.shape}; "
            "give numbers, as height x width or height x width x layers"
        )
    check_size(path, *np.atleast_3d(mapped).shape)
    stack = np.atleast_3d(np.load(path))
    usable = {"b1": "u1", "f2": "f4"}.get(stack.dtype.str[1:], stack.dtype.newbyteorder("="))
    stack, count = stack.astype(usable, copy=False), stack.shape[2]
    return [Band(path, stack[..., k], index=k, count=count, stack=stack) for k in range(count)]
