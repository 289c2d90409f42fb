"""Write small rasters, and read them as the route task does."""

from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from margem import tables
from margem_planning.formats.rasters.grids import read_rasters
from margem_planning.task import RouteTask

WEST, NORTH = 500_000, 5_000_000
"""On the central meridian of UTM zone 32, which is 9° east."""


def tiff(name, values, cell=(10, 10), corner=(WEST, NORTH), crs="EPSG:32632", **options):
    """Write a GeoTIFF. Options are creation options, or attributes such as `units`."""
    rasterio = pytest.importorskip("rasterio")
    bands, colours = np.array(values, ndmin=3), options.pop("colours", None)
    later = {"scales", "offsets", "units", "descriptions", "colorinterp"}
    profile = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    profile |= {"transform": rasterio.Affine(cell[1], 0, corner[0], 0, -cell[0], corner[1])}
    profile |= {key: value for key, value in options.items() if key not in later}
    with rasterio.open(name, "w", "GTiff", dtype=bands.dtype, crs=crs, **profile) as target:
        for key in later & options.keys():
            setattr(target, key, options[key])
        if colours:
            target.write_colormap(1, colours)
        target.write(bands)
    return name


def array(name, values):
    np.save(name, values)
    return name


def text(name, content):
    Path(name).write_text(content, encoding="utf-8")
    return name


def smooth(size, seed=0, grain=3):
    """Return a smooth random field from 0 to 1."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(size, size)), grain)
    return ((field - field.min()) / np.ptp(field)).astype("f4")


class Reader:
    """Reads a first map, and then later ones as a model that was trained on it would."""

    def __init__(self, layout=None, **settings):
        self.task, self.layout = RouteTask(**settings), layout or {}

    def __call__(self, *names):
        sources = [tables.read_table(n) if str(n).endswith(".csv") else Path(n) for n in names]
        grid, self.lines = read_rasters(self.task, sources, self.layout)
        return grid


def grid(*names, **settings):
    return Reader(**settings)(*names)


def layer(found, name):
    return found.layers[..., found.names.index(name)]
