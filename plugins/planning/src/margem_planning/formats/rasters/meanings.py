"""Decide whether a band holds classes, numbers, heights or a photo, or else ask.

The evidence is, in order: a setting, a legend, the file's own metadata, and its name. The values
decide only between readings that they can tell apart beyond doubt.
"""

import re
from typing import NamedTuple, NoReturn

import numpy as np

from margem import InputError
from margem_planning.formats.rasters import blends
from margem_planning.formats.rasters.bands import MOST_CLASSES, Band, distinct

KINDS = ("classes", "numbers", "elevation", "photo")


def _words(anywhere: str, alone: str) -> re.Pattern[str]:
    return re.compile(rf"{anywhere}|(?<![a-z])(?:{alone})(?![a-z])", re.IGNORECASE)


_HEIGHTS = _words(
    r"elevation|altitude|^heights?$|^[ns]\d\d_?[ew]\d{3}(?:$|_\darc)",  # The last is an SRTM tile.
    "elev|dem|dtm|dsm|dgm|dhm|mde|mnt|hgt|srtm|srtmgl|astgtm|astgtmv|nasadem|gmted|etopo|gebco",
)
_GROUND = re.compile(r"(?i)(terrain|relief|topo|topography)[\W\d_]*")
_CLASSES = _words("land.?(?:cover|use)|worldcover|corine", "class|classes|lulc|nlcd|clc|cdl|zones")
_PHOTO = _words("photo|ortho|aerial|satellite|imagery", "naip")
_QUANTITIES = _words(
    "slope|friction|distance|roughness|temperature|rainfall|precip|density|shade|wetness|moisture",
    "aspect|costs?|dist|temp|snow|ndvi|ndwi|twi|tpi|speed",
)

_SAMPLED_ROWS = 256
_GRADUAL = 0.4
"""Where neighbouring values differ by under this share of what chance gives, they are a scale."""


class Meaning(NamedTuple):
    kind: str
    reason: str
    """What says so, as words that follow "by"."""


def title(band: Band) -> str:
    """Return the band's description or else, where it is the file's only one, the file's name."""
    return description(band.description, band.index, band.count) or (
        band.path.stem if band.count == 1 else ""
    )


def description(text: str | None, index: int, count: int) -> str | None:
    """Return a band's description, unless it only numbers the band."""
    number = r"\d*" if count == 1 else f"0*{index + 1}"
    return None if re.fullmatch(rf"(?i)(band|layer|lyr)[\W_]*{number}", text or "") else text


def quantities(name: str) -> set[str]:
    """Return the stems of the words in a name that stand for quantities, such as slope."""
    return {word[:4] for word in _QUANTITIES.findall(name.lower())}


def names_heights(name: str) -> bool:
    return bool(_HEIGHTS.search(name)) and not quantities(name)


def declared(band: Band) -> Meaning | None:
    """Return the meaning that a band's metadata or name gives it, if they give one."""
    if band.coloured:
        return None
    for name in dict.fromkeys([title(band), band.path.stem * (band.count == 1)]):
        if _CLASSES.search(name) and whole(band.values):
            return Meaning("classes", "its name")
        if quantities(name):  # A slope or a cost may be named after its elevation model.
            return None
        if names_heights(name):
            return Meaning("elevation", "its name")
    if band.geo and band.tinted and len(distinct(band.values)) <= MOST_CLASSES:
        return Meaning("classes", "its colour table")
    return Meaning("elevation", "its vertical coordinate system") if band.vertical else None


def inferred(band: Band, has_elevation: bool) -> Meaning:
    """Return the meaning of a band that declares none, or refuse it if its values leave doubt."""
    if band.lossy or band.coloured or (band.tinted and not band.geo):
        return _of_picture(band)
    if band.count > 1 and band.path.suffix.lower() == ".npy":
        return Meaning("numbers", "being one of a stack")
    values, quantity = band.numbers(), quantities(f"{title(band)} {band.path.stem}")
    could_be_ground = bool(band.geo) and not (quantity or has_elevation)
    if _few(values):
        # Class codes come as bytes. Wider whole numbers that rise by steps may be flat country.
        if band.geo and values.itemsize > 1 and _jumpiness(values) < _GRADUAL:
            if quantity:
                return Meaning("numbers", "its name")
            _ask(band, "has few whole values, which change gradually", *KINDS[:3])
        return Meaning("classes", "its few whole values")
    if quantity:
        return Meaning("numbers", "its name")
    if whole(values) and _patchy(values) and _jumpiness(values) >= _GRADUAL:
        count = len(distinct(values))
        _ask(band, f"has {count:,} whole values in patches, and no legend", "classes", "numbers")
    if could_be_ground and _like_heights(band):
        if _GROUND.fullmatch(title(band)):
            return Meaning("elevation", "its name")
        _ask(band, "has numbers that could be heights", "elevation", "numbers")
    return Meaning("numbers", "its values")


def _of_picture(band: Band) -> Meaning:
    if _PHOTO.search(band.path.stem) and not _few(band.colours()):
        return Meaning("photo", "its name")
    if not band.lossy and _few(blends.unblended(band, ()).colours()):
        return Meaning("classes", "its few colours")
    purity = 1 if not band.lossy and blends.exact(band) else blends.purity(band)
    if purity >= blends.SURELY_DRAWN:
        return Meaning("classes", "its areas of flat colour")
    if purity > blends.SURELY_A_PHOTO:
        _ask(band, "may be a drawn map whose colours are blurred, or a photo", "classes", "photo")
    return Meaning("photo", "its many colours")


def _ask(band: Band, doubt: str, *kinds: str) -> NoReturn:
    name = band.description or (band.path.stem + f" {band.index}" * (band.count > 1))
    others = " or ".join(map(repr, kinds[1:]))
    raise InputError(
        f"{band} {doubt}. Say what it holds: "
        f'--set "layers={{{name!r}: {kinds[0]!r}}}", or {others} instead'
    )


def whole(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or not any(
        (part[np.isfinite(part)] % 1).any() for part in (values[::16, ::16], values)
    )


def _few(values: np.ndarray) -> bool:
    return all(
        len(found := distinct(part)) <= MOST_CLASSES and not (found % 1).any()
        for part in (values[::16, ::16], values)
    )


def _neighbours(values: np.ndarray) -> np.ndarray:
    """Return the values on the two sides of a sample of the borders between cells."""
    lines = [side[:: len(side) // _SAMPLED_ROWS + 1] for side in (values, values.T)]
    pairs = np.hstack([[line[:, :-1].ravel(), line[:, 1:].ravel()] for line in lines])
    return pairs[:, np.isfinite(pairs).all(axis=0)]


def _patchy(values: np.ndarray) -> bool:
    first, second = _neighbours(values)
    return bool(2 * (first == second).sum() > len(first))


def _jumpiness(values: np.ndarray) -> float:
    """Return how far apart in rank unequal neighbours are, where arbitrary codes give 1.

    Of k shuffled codes, two differ in rank by (k + 1) / 3 on average.
    """
    pairs = _neighbours(values)
    levels, ranks = np.unique(pairs[:, pairs[0] != pairs[1]], return_inverse=True)
    return float(abs(ranks[0] - ranks[1]).mean() * 3 / (len(levels) + 1)) if len(levels) else 1.0


def _like_heights(band: Band) -> bool:
    """Say whether numbers are smooth, and span 50 or more within the Earth's heights."""
    low, high = float(band.values.min()), float(band.values.max())
    first, second = _neighbours(band.values).astype(float)
    smooth = len(first) > 0 and np.median(abs(first - second)) < (high - low) / 10
    return bool(smooth and -500 < low <= high - 50 and high < (30_000 if band.unit else 9000))
