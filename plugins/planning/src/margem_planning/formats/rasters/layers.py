"""Turn a band into the layers of a grid, the same way on every map."""

import re
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from margem import InputError
from margem_planning.formats.rasters import blends, meanings
from margem_planning.formats.rasters.bands import GREY, MOST_CLASSES, Band, distinct, unpacked
from margem_planning.formats.rasters.readings import Reading
from margem_planning.maps.moves import Metric
from margem_planning.maps.nodata import fill_values
from margem_planning.slopes import steepness

_METRES = {
    r"m|met(er|re)s?|m\W*a\W*s\W*l\W*": 1.0,
    "ft|feet|foot|international (feet|foot)": 0.3048,
    r"us\W?ft|ft\W?us|foot_us|us survey (feet|foot)": 1200 / 3937,
    "km|kilomet(er|re)s?": 1000.0,
    "dm|decimet(er|re)s?": 0.1,
    "cm|centimet(er|re)s?": 0.01,
    "mm|millimet(er|re)s?": 0.001,
}


@attrs.define(eq=False)
class Layer:
    name: str
    values: np.ndarray
    labels: dict[int, str] | None = None
    """The names of class codes; None for a layer of numbers."""
    codes: Mapping[int, int] = attrs.Factory(dict)
    """The code of each colour of an image."""
    recoded: Mapping[int, int] = attrs.Factory(dict)
    """The code of each of this file's palette indices."""
    first_labels: dict[int, str] = attrs.Factory(dict)
    """The names that the codes had on the first training map."""

    def code(self, name: Any, own: bool = False) -> int:
        """Return the code of a class given as #rrggbb, or as a number: perhaps this file's own."""
        if (text := str(name).removesuffix(".0")).startswith("#"):
            return self.codes.get(colour := int(text[1:], 16), colour)
        return self.recoded.get(int(text), int(text)) if own else int(text)


def metres_in(unit: str) -> float | None:
    """Return the size of a unit of length, or None for any other text."""
    return next((size for names, size in _METRES.items() if re.fullmatch(names, unit, re.I)), None)


def in_feet(band: Band) -> bool:
    """Say whether the map's x and y are in a unit of length other than the metre."""
    return bool(band.geo and not band.geo.angular and band.geo.unit != 1)


def prepared(band: Band, reading: Reading, colours: list[int], format_1: bool) -> Band:
    """Return a band with exact class colours, or with numbers in the units of training."""
    _check_kind(band, reading)
    known = list(dict.fromkeys([*reading.codes, *colours]))
    if format_1:
        return blends.unblended(band, known)
    if reading.kind == "classes":
        return _with_exact_colours(band, known)
    if reading.kind == "photo":
        return attrs.evolve(band, values=band.colours(), coloured=True, palette=None)
    band.values, band.palette = band.numbers(), None
    if reading.kind == "elevation":
        band.drop(fill_values(band.values))
    if (size := _unit_size(band, reading)) != 1:
        band.values = band.values * np.result_type(band.values, np.float32).type(size)
        band.notes.append(f"in units of {size:.4g} m")
    return band


def _check_kind(band: Band, reading: Reading) -> None:
    start = f"mismatched layers: {band}"
    if reading.kind == "photo" and not (band.coloured or band.palette is not None):
        raise InputError(f"{start} stands for a photo, but is not an 8-bit grey or colour image")
    if reading.kind in ("numbers", "elevation") and band.coloured:
        raise InputError(f"{start} has colours, so it cannot be read as {reading.kind}")
    if reading.kind == "classes" and not meanings.whole(band.values):
        raise InputError(f"{start} has fractions, so it cannot be read as classes; set layers")


def _with_exact_colours(band: Band, known: list[int]) -> Band:
    if band.lossy:
        return blends.decompressed(band, known)
    if band.geo and not band.coloured:  # The values under a colour table are exact codes.
        return band
    band = blends.unblended(band, known)
    if not band.coloured or len(distinct(band.values)) <= MOST_CLASSES or blends.exact(band):
        return band
    if blends.purity(band) <= blends.SURELY_A_PHOTO:
        raise InputError(
            f"mismatched layers: {band.path} has {len(distinct(band.values)):,} colours, where a "
            "class map is wanted; save it as PNG with no smoothing"
        )
    return blends.decompressed(band, known)


def _unit_size(band: Band, reading: Reading) -> float:
    """Return the factor that turns a band's lengths into metres; 1 for other quantities."""
    size = metres_in(band.unit)
    if reading.kind == "numbers":
        trained = metres_in(reading.unit)
        if band.unit and reading.unit and band.unit.lower() != reading.unit.lower():
            if not (size and trained):
                raise InputError(
                    f"mismatched layers: {band} is in {band.unit}, but the model learned "
                    f"{reading.name} in {reading.unit}; convert it"
                )
            return size / trained
        return 1.0
    stated = reading.height_unit
    if stated and (band.unit, in_feet(band)) == (reading.unit, stated[0]):
        return stated[1]
    words = re.findall("[a-z]+", meanings.title(band).lower())
    if size := size or next(filter(None, map(metres_in, words[1:][-1:])), None):
        return size
    if band.unit or in_feet(band):
        doubt = f"heights in {band.unit!r}" if band.unit else "x and y that are not in metres"
        raise InputError(
            f"{band} has {doubt}, so the unit of its heights is unknown. End the file's name in "
            f"_ft or _m, or train with --set \"layers={{{band.path.stem!r}: 'elevation in feet'}}\""
            " or 'elevation in metres'"
        )
    return 1.0


def layers_of(band: Band, reading: Reading, metric: Metric) -> list[Layer]:
    """Return a prepared band's layers. Heights come as "elevation", with their "steepness"."""
    if reading.kind == "photo":
        from margem_planning.photo import COVER, land_cover

        return [Layer("cover", land_cover(unpacked(band.colours())), dict(enumerate(COVER)))]
    if reading.kind == "elevation":
        heights = band.values.astype(np.result_type(band.values, np.float32))
        if band.missing is not None:
            heights[band.missing] = np.nan
        return [Layer("elevation", heights), Layer("steepness", steepness(heights, metric))]
    if reading.kind == "classes" and (band.coloured or band.palette is not None):
        return [_colour_classes(band, reading)]
    labels: Any = {} if reading.kind == "classes" else None
    return [Layer(reading.name, band.values, labels, reading.codes)]


def _colour_classes(band: Band, reading: Reading) -> Layer:
    """Code a class by its grey level, palette index or colour, and keep that code for its colour.

    So two maps agree even when an image editor has saved them with different palettes. The codes
    of a GeoTIFF mean something themselves, so there a class that is only restyled keeps its code.
    """
    values, codes = band.values, reading.codes
    found = distinct(values)
    colours = (found if band.palette is None else band.palette[found]).tolist()
    grey = not any(colour % GREY for colour in colours)
    own, renamed = found.tolist(), found.tolist()
    if len(set(colours)) == len(colours):  # Otherwise only the index tells the classes apart.
        coded = band.geo and band.palette is not None
        taken = {codes[c] for c in colours if c in codes} if coded else set(codes.values())
        for slot, (index, colour) in enumerate(zip(own, colours, strict=True)):
            renamed[slot] = codes.setdefault(
                colour, index if grey or index not in taken else colour
            )
    if renamed != own:
        values = np.array(renamed, np.int32)[np.searchsorted(found, values)]
    named = zip(renamed, colours, strict=True)
    labels = {code: f"#{colour:06x}" for code, colour in named if code == colour and not grey}
    return Layer(reading.name, values, labels, codes, dict(zip(own, renamed, strict=True)))
