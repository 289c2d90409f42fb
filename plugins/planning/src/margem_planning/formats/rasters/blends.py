"""Undo the smoothing of a drawn map, whose edges blend the colours on their two sides."""

import itertools
import logging
from collections.abc import Sequence

import attrs
import numpy as np

from margem import Floats, Ints
from margem_planning.formats.rasters.files import Raster, unpacked
from margem_planning.formats.rasters.layers import MOST_CLASSES, distinct

# Distances between colours: of rounding, of ripples beside an edge, and of another class.
_ROUNDING, _RIPPLE, _APART = 2, 8, 24
_OVERSHOOT = 0.2
"""How far past the colours of an edge a sharpening filter may go."""
_WINDOW = 15
_RAREST = 1e-3
"""The least share of the pixels for a class that is only ever a thin line."""


def unblended(raster: Raster, known: Sequence[int]) -> Raster:
    """Give each blended pixel the class that it has most of. Leave any other raster as it is.

    The classes are the `known` colours, those that fill 3 x 3 pixels, and those of thin lines.
    """
    if not raster.tinted:
        return raster
    values = raster.colours()
    if (flat := _flat(values)).sum() < values.size / 10:
        return raster
    found, filled = distinct(values), values[1:-1, 1:-1][flat]
    if len(found) <= MOST_CLASSES:
        solid = np.union1d(filled, known).astype(int)
        if (_nearest(np.setdiff1d(found, solid), solid)[1] < _ROUNDING).sum() <= len(solid):
            return raster
    if len(solid := _without_ripples(filled, known)) > MOST_CLASSES:
        return raster
    places = np.searchsorted(found, values)
    classes = _with_lines(solid, found, np.bincount(places.ravel()))
    snapped = np.where(np.isin(found, classes), found, _nearest(found, classes)[0])
    if len(classes) > MOST_CLASSES or not _only_at_edges((_gaps(found, snapped) > _RIPPLE)[places]):
        return raster
    message = "%s has smoothed edges; its %d colours are read as %d classes"
    logging.getLogger("margem").info(message, raster.path, len(found), len(classes))
    return attrs.evolve(raster, values=unpacked(snapped)[places], coloured=True, palette=None)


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
