"""Land cover from a plain aerial photo, by colour and texture, with no labels to draw.

The rules are fixed and the brightness is stretched, so a class means the same on every photo.
What each class costs is learned from the routes.
"""

import numpy as np
from PIL import Image, ImageFilter, ImageOps

from margem import InputError

COVER = (
    "light paving",
    "dark paving",
    "shadow",
    "grass",
    "trees",
    "soil or tile",
    "structure",
    "water",
)
"""The names of the classes, by code."""

_GREEN, _RED, _BLUE = 0.06, 0.10, 0.4
"""How far one channel must lead, as a share of the brightness, for a pixel to have that hue."""
_LEAFY, _ROUGH = 0.04, 0.07
"""The mean departure from the local brightness, as a share of it, that makes a texture."""
_SHADOW, _LIGHT, _GLARE = 45, 140, 235
_BAND, _OVERLAP = 1024, 32


def land_cover(photo: np.ndarray) -> np.ndarray:
    """Return the code in `COVER` of each pixel of an H x W x 3 array of bytes."""
    if photo.ndim != 3 or photo.shape[2] != 3 or photo.dtype != np.uint8 or not photo.size:
        raise InputError(f"a photo is H x W x 3 bytes, not {photo.dtype} of shape {photo.shape}")
    image = ImageOps.autocontrast(Image.fromarray(photo), cutoff=1, preserve_tone=True)
    cover = np.empty(photo.shape[:2], np.uint8)
    for top in range(0, image.height, _BAND):
        start, end = max(top - _OVERLAP, 0), min(top + _BAND + _OVERLAP, image.height)
        band = _classified(image.crop((0, start, image.width, end)))
        cover[top : top + _BAND] = band[top - start :][:_BAND]
    return cover


def _classified(image: Image.Image) -> np.ndarray:
    red, green, blue = (_mean(channel, 2) for channel in image.split())
    grey = image.convert("L")
    brightness = _mean(grey, 4)
    departure = np.abs(np.asarray(grey) - brightness).astype(np.uint8)
    scale = brightness + 20  # In deep shadow, every ratio is noise.
    texture = _mean(Image.fromarray(departure), 10) / scale
    plants = 2 * green - red - blue > 2 * _GREEN * scale
    plants &= green > 0.9 * red
    rules = {
        "water": (blue - red > _BLUE * scale) & (blue > 0.9 * green) & (brightness >= _SHADOW),
        "trees": plants & (texture > _LEAFY),
        "grass": plants,
        "shadow": brightness < _SHADOW,
        "structure": (texture > _ROUGH) | (brightness > _GLARE),
        "soil or tile": red - green > _RED * scale,
        "dark paving": brightness < _LIGHT,
    }
    return np.select(list(rules.values()), [np.uint8(COVER.index(name)) for name in rules], 0)


def _mean(channel: Image.Image, radius: int) -> np.ndarray:
    return np.asarray(channel.filter(ImageFilter.BoxBlur(radius)), np.float32)
