"""Read the values of one layer file: an image or a NumPy array."""

import tokenize
import warnings
from pathlib import Path

import attrs
import numpy as np

from margem import InputError, limits
from margem_planning import movingai
from margem_planning.maps.places import Place

IMAGES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".pgm", ".ppm")
GEOTIFFS = (".tif", ".tiff")
SUFFIXES = (*IMAGES, *GEOTIFFS, ".npy", ".map")


@attrs.define(eq=False)
class Raster:
    """One file's values, before they are taken for classes, numbers, heights or a photo."""

    path: Path
    values: np.ndarray
    """Height x width x bands."""
    missing: np.ndarray | None = None
    """The cells without data, which become barriers."""
    coloured: bool = False
    """Whether the bands are red, green and blue."""
    palette: np.ndarray | None = None
    """For an image of one band, the colour of each value, as 0xRRGGBB."""
    bands: tuple[str | None, ...] = ()
    place: Place | None = None

    @property
    def tinted(self) -> bool:
        """Whether it is an image with colours other than greys."""
        if self.palette is None or not (tints := self.palette % 0x010101 > 0).any():
            return self.coloured
        return bool(tints[self.values].any())

    def colours(self) -> np.ndarray:
        """Return the colour of each pixel of an image, as 0xRRGGBB."""
        return packed(self.values) if self.palette is None else self.palette[self.values[..., 0]]


def read_raster(path: Path) -> Raster:
    suffix = path.suffix.lower()
    if suffix in GEOTIFFS:
        from margem_planning.formats.rasters.geotiff import read_geotiff

        return read_geotiff(path)
    if suffix in IMAGES:
        return _image(path)
    if suffix == ".npy":
        return _array(path)
    if suffix != ".map":
        raise InputError(f"{path} cannot be a layer of a grid; follow each map with its routes")
    blocked = ~np.isfinite(movingai.read_map(path))
    return Raster(path, np.ones((*blocked.shape, 1), np.uint8), blocked)


def check_size(path: Path, height: int, width: int, bands: int) -> None:
    remedy = "Crop the map or lower its resolution."
    limits.check(height * width, limits.GRID_CELLS, f"cells in {path}", remedy)
    limits.check(height * width * bands, limits.ARRAY_VALUES, f"values in {path}", remedy)


def packed(colours: np.ndarray) -> np.ndarray:
    """Turn red, green and blue along the last axis into 0xRRGGBB."""
    red, green, blue = (colours[..., band].astype(np.int32) for band in range(3))
    return red << 16 | green << 8 | blue


def unpacked(colours: np.ndarray) -> np.ndarray:
    return np.stack([(colours >> shift).astype(np.uint8) for shift in (16, 8, 0)], axis=-1)


def _image(path: Path) -> Raster:
    from PIL import Image, ImageOps

    # Pillow's own size limit is global and lower than ours, which is checked before decoding.
    theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        with open(path, "rb") as stream:
            try:
                image = Image.open(stream, formats=("PNG", "JPEG", "BMP", "GIF", "WEBP", "PPM"))
                check_size(path, image.height, image.width, len(image.getbands()))
                ImageOps.exif_transpose(image, in_place=True)
            except InputError:
                raise
            except (OSError, SyntaxError, ValueError, EOFError) as error:
                raise InputError(f"{path} is damaged or is not an image; save it again") from error
    finally:
        Image.MAX_IMAGE_PIXELS = theirs
    missing = None
    if image.mode[0] == "I" and image.has_transparency_data:
        missing = np.asarray(image) == image.info["transparency"]
    elif image.has_transparency_data:
        missing = np.asarray(image.convert("RGBA").getchannel("A")) == 0
    if image.mode == "P":
        palette = np.array(((image.getpalette("RGB") or []) + [0] * 768)[:768])
        values = np.array(image)[..., None]
        return Raster(path, values, missing, palette=packed(palette.reshape(256, 3)))
    if image.mode[0] in "IF":
        return Raster(path, np.array(image)[..., None], missing)
    if image.mode not in ("1", "L", "LA"):
        values = np.array(image.convert("RGB"))
        if any((values[..., band] != values[..., 0]).any() for band in (1, 2)):
            return Raster(path, values, missing, coloured=True)
    greys = np.arange(256) * 0x010101
    return Raster(path, np.array(image.convert("L"))[..., None], missing, palette=greys)


def _array(path: Path) -> Raster:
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
    values = np.atleast_3d(np.load(path))
    usable = {"b1": "u1", "f2": "f4"}.get(values.dtype.str[1:], values.dtype.newbyteorder("="))
    return Raster(path, values.astype(usable, copy=False))
