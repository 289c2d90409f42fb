"""Read an image as one band of colours, palette indices or grey levels."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from margem import InputError
from margem_planning.formats.rasters.bands import GREY, Band, check_size, packed

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "PPM")
_GREYS = np.arange(256) * GREY


def read_image(path: Path, format_1: bool) -> Band:
    """Read the values that an image stores, also where Pillow would rescale them for display."""
    image, coding, lossy = _decoded(path, format_1)
    if coding == "LA;16B" and not format_1:
        greys, opacity = np.moveaxis(np.array(image).view(">u2").astype(np.uint16), 2, 0)
        return Band(path, greys, opacity == 0)
    band = Band(path, np.empty(0), _transparent(image), lossy=lossy)
    if image.mode == "P":
        palette = np.array(((image.getpalette("RGB") or []) + [0] * 768)[:768])
        band.values, band.palette = np.array(image), packed(palette.reshape(256, 3))
    elif image.mode[0] in "IF":
        band.values = np.array(image)
    elif image.mode not in ("1", "L", "LA") and ((colours := _colours(image)) % GREY).any():
        band.values, band.coloured = colours, True
    else:
        band.values, band.palette = np.array(image.convert("L")), _GREYS
    if isinstance(coding, int) and image.mode in ("L", "I") and not format_1:
        stretch = (255 if image.mode == "L" else 65535) / coding
        band.values = np.rint(band.values / stretch).astype(band.values.dtype)
    if band.missing is not None and band.missing.all():
        raise InputError(f"{path} is wholly transparent, so every cell would be a barrier")
    return band


def _decoded(path: Path, format_1: bool) -> tuple[Any, Any, bool]:
    """Return the image, a PNG's raw mode or a PGM's greatest value, and whether it is lossy."""
    # Pillow's own size limit is global and lower than ours, which is checked before decoding.
    theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        with open(path, "rb") as stream:
            try:
                image, coding = Image.open(stream, formats=_FORMATS), None
                check_size(path, image.height, image.width, len(image.getbands()))
                if image.format in ("PNG", "PPM"):
                    arguments: Any = image.tile[0].args
                    coding = arguments[1] if "ppm" in image.tile[0].codec_name else arguments
                if coding == "LA;16B" and not format_1:  # Keep all four bytes of each pixel.
                    image.tile[0] = image.tile[0]._replace(args="RGBA")
                ImageOps.exif_transpose(image, in_place=True)
            except InputError:
                raise
            except (OSError, SyntaxError, ValueError, EOFError, IndexError) as error:
                raise InputError(f"{path} is damaged or is not an image; save it again") from error
    finally:
        Image.MAX_IMAGE_PIXELS = theirs
    return image, coding, image.format in ("JPEG", "MPO")


def _colours(image: Any) -> np.ndarray:
    return packed(np.asarray(image.convert("RGB")))


def _transparent(image: Any) -> np.ndarray | None:
    if not image.has_transparency_data:
        return None
    if image.mode[0] == "I":
        return np.asarray(image) == image.info["transparency"]
    return np.asarray(image.convert("RGBA").getchannel("A")) == 0
