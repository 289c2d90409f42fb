"""Read a raster whose values are costs per unit of length."""

from pathlib import Path
from typing import Any

import numpy as np

from margem import InputError
from margem_planning.formats.rasters import meanings
from margem_planning.formats.rasters.files import read_bands
from margem_planning.formats.rasters.grids import extent, wished
from margem_planning.maps.grid import Grid


def read_costs(path: Path, moves: int, layers: Any = None) -> tuple[Grid, np.ndarray, list[str]]:
    """Return the grid, its costs with inf on barriers, and lines on how the file was read.

    A file that declares heights or classes is refused, unless `layers` says that it holds numbers.
    """
    band, *others = read_bands(path)
    remedy = f"to plan on {path} as terrain, add --model or --learn"
    if others or band.coloured or (band.tinted and not band.geo):
        raise InputError(f"the costs of a grid are one band, not colours or layers; {remedy}")
    wish = wished(layers, band, band.path.stem)
    meaning = meanings.Meaning(wish[0], "the setting layers") if wish else meanings.declared(band)
    if meaning and meaning.kind != "numbers":
        raise InputError(
            f"{path} holds {meaning.kind}, by {meaning.reason}, and not costs; {remedy}. "
            "If its values are costs, add --set layers=numbers"
        )
    values = band.numbers()
    values = values.astype(np.result_type(values, np.float32), copy=False)
    values[np.isnan(values) | (False if band.missing is None else band.missing)] = np.inf
    grid = Grid(values, moves, spacing=(metric := band.metric()), geo=band.geo)
    held = f"{path.name}: costs per {'metre' if band.geo else 'cell'}"
    return grid, values, [extent(band, metric, grid.blocked), "; ".join([held, *band.notes])]
