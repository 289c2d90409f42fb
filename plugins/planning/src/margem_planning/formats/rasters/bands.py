"""One band of a raster file, with all that the file declares about it."""

from pathlib import Path

import attrs
import numpy as np

from margem import InputError, limits
from margem_planning.limits import GRID_CELLS
from margem_planning.maps.georeference import Georeference
from margem_planning.maps.moves import Metric

GREY = 0x010101
"""The colour of grey level 1. Every grey is a multiple of it."""

MOST_CLASSES = 64
"""More distinct values than this are classes only where something says so."""


@attrs.define(eq=False)
class Band:
    """Values that are not yet taken for classes, numbers, heights or a photo."""

    path: Path
    values: np.ndarray
    """Height x width."""
    missing: np.ndarray | None = None
    """The cells without data, which become barriers."""
    coloured: bool = False
    """Whether the values are colours, as 0xRRGGBB."""
    palette: np.ndarray | None = None
    """The colour of each value, for a grey or indexed image or a band with a colour table."""
    lossy: bool = False
    """Whether the file's compression changes values, as JPEG does."""
    index: int = 0
    count: int = 1
    """The number of bands in the file."""
    description: str | None = None
    unit: str = ""
    scaling: tuple[float, float] = (1, 0)
    """The scale and offset that turn stored values into real ones."""
    vertical: bool = False
    """Whether the file has a vertical coordinate system, and so holds heights."""
    geo: Georeference | None = None
    stack: np.ndarray | None = None
    """The height x width x bands array that `values` is a view of, if there is one."""
    notes: list[str] = attrs.Factory(list)
    """What was done to the values, for the user."""

    def __str__(self) -> str:
        if self.count == 1:
            return str(self.path)
        return f"{self.path}, band {self.description or self.index + 1}"

    @property
    def tinted(self) -> bool:
        """Whether it has colours other than greys."""
        if self.palette is None or not (tints := self.palette % GREY > 0).any():
            return self.coloured
        return bool(tints[self.values].any())

    def colours(self) -> np.ndarray:
        """Return the colour of each pixel of an image, as 0xRRGGBB."""
        return self.values if self.palette is None else self.palette[self.values]

    def numbers(self) -> np.ndarray:
        """Return the values as quantities. A grey picture's are its greys, not their indices."""
        if self.geo or self.palette is None or self.tinted:
            return self.values
        return (self.palette & 255).astype(np.uint8)[self.values]

    def drop(self, fills: list[float]) -> None:
        """Mark the cells that hold any of some values as having no data."""
        if fills:
            self.blank(np.isin(self.values, fills))
            self.notes.append(" and ".join(f"{fill:g}" for fill in fills) + " taken as no data")

    def blank(self, cells: np.ndarray) -> None:
        """Mark cells as having no data, and give them a value that the band has elsewhere."""
        self.missing = cells if self.missing is None else self.missing | cells
        if self.missing.all():
            raise InputError(f"{self} holds only nodata; check its nodata value and its extent")
        self.values[self.missing] = self.values.flat[self.missing.argmin()]

    def metric(self, rough: bool = False) -> Metric:
        """Return the shape of the cells: in metres if the file has a place, or else 1 x 1."""
        try:
            return self.geo.metric(rough) if self.geo else Metric(1.0, 1.0)
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None


def check_size(path: Path, height: int, width: int, bands: int) -> None:
    remedy = "Crop the map or lower its resolution."
    limits.check(height * width, GRID_CELLS, f"cells in {path}", remedy)
    limits.check(height * width * bands, limits.ARRAY_VALUES, f"values in {path}", remedy)


def distinct(values: np.ndarray) -> np.ndarray:
    """Return the sorted values of a map, which mostly repeat their neighbour on the left."""
    found = np.union1d(values[:, 0], values[:, 1:][values[:, 1:] != values[:, :-1]])
    return found[np.isfinite(found)]


def packed(colours: np.ndarray) -> np.ndarray:
    """Turn red, green and blue along the last axis into 0xRRGGBB."""
    red, green, blue = (colours[..., band].astype(np.int32) for band in range(3))
    return red << 16 | green << 8 | blue


def unpacked(colours: np.ndarray) -> np.ndarray:
    return np.stack([(colours >> shift).astype(np.uint8) for shift in (16, 8, 0)], axis=-1)
