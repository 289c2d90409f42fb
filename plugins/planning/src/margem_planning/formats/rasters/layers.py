"""Take a file's values for classes, numbers, heights or a photo, the same way on every map."""

import re
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from margem import InputError
from margem_planning.formats.rasters.files import Raster, packed, unpacked
from margem_planning.slopes import steepness

KINDS = ("classes", "numbers", "elevation", "photo")
MOST_CLASSES = 64
"""A layer with more distinct values than this holds numbers or a photo, unless the user says."""

_HEIGHTS = re.compile(
    r"elevation|altitude|^heights?$|(?<![a-z])(elev|srtm|dem|dtm|dsm|dgm|mde|mnt)(?![a-z])", re.I
)


@attrs.define(eq=False)
class Layer:
    name: str
    values: np.ndarray
    labels: dict[int, str] | None = None
    """The names of class codes; None for a layer of numbers."""
    codes: Mapping[int, int] = attrs.Factory(dict)
    """The code of each colour of an image."""

    def code(self, name: Any) -> int:
        """Return the code of a class that is given as a whole number or as #rrggbb."""
        if not (text := str(name).removesuffix(".0")).startswith("#"):
            return int(text)
        return self.codes.get(colour := int(text[1:], 16), colour)


def first_reading(raster: Raster, alone: bool, wishes: Any) -> dict[str, Any]:
    """Decide how a training file is read. The model keeps this record for later maps."""
    stem, count = raster.path.stem, 1 if raster.coloured else raster.values.shape[2]
    names, kinds = [], []
    for band in range(count):
        name = raster.bands[band] if raster.bands and not raster.coloured else None
        name = name or (stem if count == 1 else f"{'layer' if alone else stem} {band}")
        wish = wishes.get(name, wishes.get(stem)) if isinstance(wishes, Mapping) else wishes
        kinds.append(wish or _guess(raster, band, name))
        if kinds[-1] not in KINDS:
            raise InputError(f"layers cannot read {name} as {wish!r}; use {', '.join(KINDS)}")
        plain = {"classes": "class", "numbers": "value"}.get(kinds[-1], name)
        names.append(plain if alone and name == stem else name)
    return {"file": stem, "names": names, "kinds": kinds, "codes": {}}


def _guess(raster: Raster, band: int, name: str) -> str:
    if raster.coloured:
        return "classes" if _few(packed(raster.values)) else "photo"
    if _HEIGHTS.search(name):
        return "elevation"
    suffix = raster.path.suffix.lower()
    if suffix == ".npy" and raster.values.shape[2] > 1:
        return "numbers"
    if _few(raster.values[..., band]):
        return "classes"
    return "photo" if raster.tinted or suffix in (".jpg", ".jpeg") else "numbers"


def _few(values: np.ndarray) -> bool:
    return all(
        len(found := distinct(part)) <= MOST_CLASSES and (found % 1 == 0).all()
        for part in (values[::16, ::16], values)
    )


def distinct(values: np.ndarray) -> np.ndarray:
    """Return the sorted values of a map, which mostly repeat their neighbour on the left."""
    found = np.union1d(values[:, 0], values[:, 1:][values[:, 1:] != values[:, :-1]])
    return found[~np.isnan(found)]


def layers_of(raster: Raster, reading: dict[str, Any], spacing: tuple[float, Any]) -> list[Layer]:
    """Read a file as the record says. Heights come as "elevation", with their "steepness"."""
    kinds, bands = reading["kinds"], raster.values.shape[2]
    _check_like(raster, reading)
    if kinds == ["photo"]:
        from margem_planning.photo import COVER, land_cover

        colours = raster.values if raster.coloured else unpacked(raster.colours())
        return [Layer("cover", land_cover(colours), dict(enumerate(COVER)))]
    if kinds == ["classes"] and (raster.coloured or raster.palette is not None):
        return [_colour_classes(raster, reading)]
    layers = []
    for band, name, kind in zip(range(bands), reading["names"], kinds, strict=True):
        values = raster.values[..., band]
        if kind == "elevation":
            heights = values.astype(np.result_type(values, np.float32))
            if raster.missing is not None:
                heights[raster.missing] = np.nan
            layers += [Layer("elevation", heights), Layer("steepness", steepness(heights, spacing))]
        else:
            layers.append(Layer(name, values, {} if kind == "classes" else None))
    return layers


def _check_like(raster: Raster, reading: dict[str, Any]) -> None:
    kinds, bands = reading["kinds"], raster.values.shape[2]
    start = f"mismatched layers: {raster.path}"
    if kinds == ["photo"] and not (raster.coloured or raster.palette is not None):
        raise InputError(f"{start} stands for a photo, but is not an 8-bit grey or colour image")
    if len(kinds) != bands and not (raster.coloured and kinds in (["photo"], ["classes"])):
        wanted = f"{len(kinds)} ({', '.join(reading['names'])})"
        raise InputError(f"{start} has {bands} bands, where the model reads {wanted}")
    heights = _HEIGHTS.search(raster.path.stem) and not _HEIGHTS.search(reading["file"])
    if heights and "elevation" not in kinds:
        raise InputError(f"{start} stands for {reading['file']}; give the files in that order")
    for band, kind in enumerate(kinds):
        values = raster.values[..., band]
        if kind == "classes" and values.dtype.kind == "f" and (distinct(values) % 1).any():
            raise InputError(
                f"{start} has fractions, where the model reads classes; train with layers=numbers"
            )


def _colour_classes(raster: Raster, reading: dict[str, Any]) -> Layer:
    """Code a class by its grey level, palette index or colour, and keep that code for its colour.

    So two maps agree even when an image editor has saved them with different palettes.
    """
    values = packed(raster.values) if raster.coloured else raster.values[..., 0]
    found = distinct(values)
    codes: dict[int, int] = reading["codes"]
    if len(found) > MOST_CLASSES and 0 < len(codes) <= MOST_CLASSES:
        raise InputError(
            f"mismatched layers: {raster.path} has {len(found):,} colours, where the model reads "
            "a class map; save it as PNG with no smoothing"
        )
    colours = (found if raster.palette is None else raster.palette[found]).tolist()
    grey = not any(colour % 0x010101 for colour in colours)
    renamed = found.tolist()
    if len(set(colours)) == len(colours):  # Otherwise only the index tells the classes apart.
        taken = set(codes.values())
        for slot, (own, colour) in enumerate(zip(renamed, colours, strict=True)):
            renamed[slot] = codes.setdefault(colour, own if grey or own not in taken else colour)
    if renamed != found.tolist():
        values = np.array(renamed, np.int32)[np.searchsorted(found, values)]
    named = zip(renamed, colours, strict=True)
    labels = {code: f"#{colour:06x}" for code, colour in named if code == colour and not grey}
    return Layer(reading["names"][0], values, labels, codes)
