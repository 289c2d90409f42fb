"""Recover the classes of a drawn map whose colours are no longer exact.

Smoothing blends the colours on the two sides of each edge, and leaves the rest as it was. JPEG
changes every pixel a little, and those near edges a lot.
"""

import itertools
from collections.abc import Sequence

import attrs
import numpy as np

from margem import Floats, InputError, Ints
from margem_planning.formats.rasters.bands import MOST_CLASSES, Band, distinct, packed, unpacked

SURELY_DRAWN, SURELY_A_PHOTO = 0.85, 0.6
"""Bounds on `purity`. Aerial photos have 0.25 to 0.5, and drawn maps in JPEG 0.7 to 1."""

# Distances between colours: of rounding, of JPEG in a flat area, of ripples beside an edge, and
# of another class.
_ROUNDING, _COMPRESSION, _RIPPLE, _APART = 2, 6, 8, 24
_OVERSHOOT = 0.2
"""How far past the colours of an edge a sharpening filter may go."""
_WINDOW = 15
_RAREST = 1e-3
"""The least share of the pixels for a class that is only ever a thin line."""
_BRIGHTNESS_AND_HUE = np.array(
    [[0.299, -0.169, 0.5], [0.587, -0.331, -0.419], [0.114, 0.5, -0.081]]
) * [2, 1, 1]


def unblended(band: Band, known: Sequence[int]) -> Band:
    """Give each blended pixel the class that it has most of. Leave any other band as it is.

    The classes are the `known` colours, those that fill 3 x 3 pixels, and those of thin lines.
    """
    if not band.tinted:
        return band
    values = band.colours()
    if (flat := _flat(values)).sum() < values.size / 10:
        return band
    found, filled = distinct(values), values[1:-1, 1:-1][flat]
    if len(found) <= MOST_CLASSES:
        solid = np.union1d(filled, known).astype(int)
        if (_nearest(np.setdiff1d(found, solid), solid)[1] < _ROUNDING).sum() <= len(solid):
            return band
    if len(solid := _without_ripples(filled, known)) > MOST_CLASSES:
        return band
    places = np.searchsorted(found, values)
    classes = _with_lines(solid, found, np.bincount(places.ravel()))
    snapped = np.where(np.isin(found, classes), found, _nearest(found, classes)[0])
    if len(classes) > MOST_CLASSES or not _only_at_edges((_gaps(found, snapped) > _RIPPLE)[places]):
        return band
    return _with_colours(band, snapped[places], len(found), len(classes))


def exact(band: Band) -> bool:
    """Say whether an image is patches of exact colours: nearly every pixel has a twin beside it."""
    values = _sample(band.colours())
    across, down = values[1:, 1:] == values[1:, :-1], values[1:, 1:] == values[:-1, 1:]
    return bool(across.size and (across | down).mean() > 0.9)


def purity(band: Band) -> float:
    """Return the share of an image's smooth areas that is close to one of a few colours.

    It is 0 for an image with textures, which drawn maps lack.
    """
    sample = _sample(band.colours())
    classes, share = _main_colours(sample, ())
    if len(classes) < 2:  # A drawn map that has no smooth area is too small to tell from a photo.
        return SURELY_A_PHOTO if band.tinted else min(share, (SURELY_DRAWN + SURELY_A_PHOTO) / 2)
    found, places = np.unique(sample, return_inverse=True)
    off = _gaps(found, _closest(found, classes))
    return share if _only_at_edges((off > _APART)[places]) else 0.0


def decompressed(band: Band, known: Sequence[int]) -> Band:
    """Give each pixel of a drawn map that was saved as JPEG the colour of its class."""
    values = band.colours()
    sample = _sample(values)
    classes = _main_colours(sample, known)[0]
    if len(classes):
        classes = _with_faded_lines(classes, sample)
    apart = [_gaps(classes[:k], classes[[k]]).min() for k in range(1, len(classes))]
    if not apart or min(apart) < _RIPPLE or len(classes) > MOST_CLASSES:
        raise InputError(
            f"{band.path} is read as classes, but its compression has blurred them past telling "
            "apart; save the original map as PNG or GeoTIFF"
        )
    found = distinct(values)
    snapped = _closest(found, classes)[np.searchsorted(found, values)]
    return _with_colours(band, snapped, len(found), len(classes))


def _with_colours(band: Band, colours: Ints, before: int, after: int) -> Band:
    notes = [*band.notes, f"{before:,} blended colours sorted into {after}"]
    return attrs.evolve(band, values=colours, coloured=True, palette=None, notes=notes)


def _sample(colours: Ints) -> Ints:
    """Return strips from all over an image, about a million pixels in all."""
    strips = np.arange(len(colours)) // 32
    return colours[strips % (colours.size // 2**20 + 1) == 0]


def _main_colours(colours: Ints, known: Sequence[int]) -> tuple[Ints, float]:
    """Return the commonest colours of smooth areas, and the share of those areas close to one."""
    from scipy import ndimage

    pixels = unpacked(colours)
    spread = ndimage.morphological_gradient(pixels, (3, 3, 1)).max(axis=2)
    smooth = spread <= max(_COMPRESSION, min(np.quantile(spread, 0.1), _APART))
    found, counts = np.unique(colours[smooth], return_counts=True)
    classes, close, total = list(known), 0, counts.sum()
    for place in range(MOST_CLASSES + len(known)):
        if place == len(classes):
            if counts.sum() <= max(_RAREST * total, 3):
                break
            classes.append(_mode(found, counts, 0xF8F8F8))
        gaps = _gaps(found, np.array(classes[place : place + 1]))
        close += int(counts[gaps <= _COMPRESSION].sum())
        found, counts = found[gaps > _APART], counts[gaps > _APART]
    return np.array(classes, int), float(close / (total or 1))


def _with_faded_lines(classes: Ints, colours: Ints) -> Ints:
    """Add the classes that are too thin for any smooth area, as long as many pixels need one."""
    found, counts = np.unique(colours, return_counts=True)
    rarest = 10 * _RAREST * colours.size
    while len(classes) <= MOST_CLASSES:
        far = _nearest(found, classes)[1] > 2 * _APART
        if counts[far].sum() < rarest:
            break
        found, counts = found[far], counts[far]
        classes = np.append(classes, _mode(found, counts, 0xE0E0E0))
    return classes


def _mode(colours: Ints, counts: Ints, bits: int) -> int:
    """Sort colours into bins by some of their bits, and return the mean of the fullest bin."""
    bins = np.unique(colours & bits, return_inverse=True)[1]
    inside = bins == np.bincount(bins, counts).argmax()
    return int(packed(np.average(unpacked(colours[inside]), 0, counts[inside]).round()))


def _closest(colours: Ints, classes: Ints) -> Ints:
    """Return the class nearest each colour. JPEG keeps brightness best, so that counts most."""
    from scipy.spatial import KDTree

    points, centres = (unpacked(side) @ _BRIGHTNESS_AND_HUE for side in (colours, classes))
    return classes[KDTree(centres).query(points)[1]]


def _flat(values: np.ndarray) -> np.ndarray:
    """Mark the inner pixels whose eight neighbours have their colour."""
    middle = values[:, 1:-1]
    across = (middle == values[:, :-2]) & (middle == values[:, 2:])
    down = (middle[1:-1] == middle[:-2]) & (middle[1:-1] == middle[2:])
    return across[:-2] & across[1:-1] & across[2:] & down


def _without_ripples(filled: Ints, known: Sequence[int]) -> Ints:
    """Return the colours of flat areas, but not one that is very like a far commoner one."""
    colours, counts = np.unique(filled, return_counts=True)
    kept = np.ones(len(colours), bool)
    for place in np.argsort(-counts)[:MOST_CLASSES]:
        kept &= (_gaps(colours, colours[[place]]) > _RIPPLE) | (20 * counts > counts[place])
    return np.union1d(colours[kept], known).astype(int)


def _gaps(first: Ints, second: Ints) -> Floats:
    return np.linalg.norm(unpacked(first).astype(float) - unpacked(second), axis=1)


def _with_lines(classes: Ints, found: Ints, counts: Ints) -> Ints:
    """Add a class as long as many pixels are no blend of the others."""
    rarest = max(_RAREST * counts.sum(), 8)
    while len(classes) <= MOST_CLASSES:
        off = _nearest(found, classes)[1]
        found, counts, off = found[far := off > _APART], counts[far], off[far]
        if counts.sum() < rarest:
            break
        classes = np.append(classes, found[(counts * off**2).argmax()])
    return classes


def _nearest(colours: Ints, classes: Ints) -> tuple[Ints, Floats]:
    """Find the blend of two classes nearest each colour. Return its main class and distance."""
    points = unpacked(colours).astype(float)
    main, least = np.zeros(len(colours), int), np.full(len(colours), np.inf)
    for pair in itertools.combinations_with_replacement(classes.tolist(), 2):
        start, end = unpacked(np.array(pair)).astype(float)
        step, away = end - start, points - start
        share = (away @ step / (step @ step or 1)).clip(-_OVERSHOOT, 1 + _OVERSHOOT)
        off = np.linalg.norm(away - share[:, None] * step, axis=1)
        off += np.linalg.norm(step) / 1000  # Of several that fit, such as greys, take the shortest.
        main, least = (
            np.where(off < least, np.where(share > 0.5, *pair[::-1]), main),
            np.fmin(off, least),
        )
    return main, least


def _only_at_edges(blended: np.ndarray) -> bool:
    """Tell narrow bands of blends from the textures of a photo."""
    from scipy import ndimage

    crowding = ndimage.uniform_filter(blended.astype(np.float32), _WINDOW)[blended]
    return bool(2 * (crowding > 0.6).sum() <= len(crowding))
