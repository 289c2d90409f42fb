"""Where a raster lies on the Earth: the coordinates of its cells, and their true sizes."""

import math
from typing import Any

import attrs
import numpy as np

import margem
from margem import Floats, InputError, limits
from margem_planning.maps.moves import Metric

_EVEN = 0.01
"""Sizes that vary by less than this share count as one. So slight a difference would only bend
routes towards the narrowest cells."""

_TRUE_TO_SCALE = 0.001
"""A projection that is this exact, such as UTM, keeps its round nominal sizes."""

_KNOTS = 65


@attrs.frozen
class Georeference:
    """The `geo` of a grid that was read from a GeoTIFF."""

    crs: str | None
    """An EPSG code or WKT; None if the file has coordinates that are not tied to the Earth."""
    transform: tuple[float, ...]
    """(a, b, c, d, e, f): a cell's corner is at x = a·column + b·row + c, y = d·column + ..."""
    shape: tuple[int, int]
    unit: float = 1.0
    """The size of one unit of x and y: in metres, or in radians if they are `angular`."""
    angular: bool = False

    def coordinates(self, cells: Any) -> Floats:
        """Return (x, y) of the centre of each (row, column)."""
        affine = np.reshape(self.transform, (2, 3))
        return (np.asarray(cells)[:, ::-1] + 0.5) @ affine[:, :2].T + affine[:, 2]

    def positions(self, points: Floats) -> Floats:
        """Return each (x, y) as a fractional (row, column), with cell centres at halves.

        A longitude means the same 360° further on, so it is taken as the one nearest the map.
        """
        affine = np.reshape(self.transform, (2, 3))
        with np.errstate(all="ignore"):
            offsets = points - affine[:, 2]
            if self.angular:
                middle, circle = affine[0, :2] @ self.shape[::-1] / 2, math.tau / self.unit
                offsets[:, 0] -= circle * np.floor((offsets[:, 0] - middle) / circle + 0.5)
            return (offsets @ np.linalg.inv(affine[:, :2]).T).round(9)[:, ::-1]

    def cells(self, points: Floats) -> Floats:
        """Return the (row, column) that holds each (x, y); it may be off the map or NaN."""
        return np.floor(self.positions(points))

    def divided(self, parts: int) -> Georeference:
        """Return the same area with each cell divided into `parts` x `parts`."""
        transform = tuple(np.divide(self.transform, [parts, parts, 1] * 2).tolist())
        shape = self.shape[0] * parts, self.shape[1] * parts
        return attrs.evolve(self, transform=transform, shape=shape)

    @property
    def circles_the_globe(self) -> bool:
        """Whether the map's left and right edges are the same meridian."""
        width = abs(self.transform[0]) * self.unit
        return self.angular and width * (self.shape[1] + 0.5) >= math.tau

    def metric(self, rough: bool = False) -> Metric:
        """Measure the cells on the ground, in metres: once, by row or by cell, as they require.

        Models of format 1 were trained on a `rough` measure, in which only the width varies.
        """
        a, b, _, d, e, _ = self.transform
        nominal = np.hypot([b, a], [e, d]) * self.unit
        if self.crs is None:
            skew = (a * b + d * e) / (math.hypot(b, e) * math.hypot(a, d))
            return Metric(nominal.item(0), nominal.item(1), 0.0 if rough else round(skew, 9))
        rows, columns = self.shape
        knots = [np.linspace(0, side - 1, min(side, _KNOTS)) for side in self.shape]
        sizes = self._measured(*knots)
        if rough or not _varies(sizes, axis=1).any():
            sizes = self._measured(np.arange(float(rows)), np.array([(columns - 1) / 2]))[..., 0]
        else:
            remedy = "Its projection distorts it; crop it, or reproject it to EPSG:4326."
            limits.check(16 * rows * columns, limits.ARRAY_VALUES, "moves to measure", remedy)
            sizes = _interpolated(_interpolated(sizes, knots[0], rows, 1), knots[1], columns, 2)
        varies = _varies(sizes.reshape(3, -1), axis=0) & (not rough, True, not rough)
        means = sizes.reshape(3, -1).mean(axis=1)
        tolerance = _EVEN if rough else _TRUE_TO_SCALE
        if not self.angular and np.allclose(means[:2], nominal, rtol=tolerance):
            means[:2], varies = nominal, varies & (not rough)
        if rough or abs(means[2]) < _EVEN:
            means[2] = 0
        return Metric(*(sizes[k] if varies[k] else means.item(k) for k in range(3)))

    def _measured(self, rows: Floats, columns: Floats) -> Floats:
        """Return the height, width and skew at each row and column, from geodesics across it."""
        pyproj = margem.require("pyproj", "geo")
        system = pyproj.CRS.from_user_input(self.crs)
        ground = system.geodetic_crs
        inverse = pyproj.Transformer.from_crs(system, ground, always_xy=True)
        degree = math.degrees(ground.axis_info[0].unit_conversion_factor)
        cells = np.stack(np.meshgrid(rows, columns, indexing="ij"), axis=-1).reshape(-1, 2)

        def across(half: tuple[float, float]) -> tuple[Floats, Floats]:
            ends = (self.coordinates(side).T for side in (cells - half, cells + half))
            start, end = (degree * np.array(inverse.transform(*map(list, xy))) for xy in ends)
            out, back, length = np.array(ground.get_geod().inv(*map(list, (*start, *end))))
            return length, np.angle(np.exp(1j * np.radians(out)) - np.exp(1j * np.radians(back)))

        with np.errstate(all="ignore"):
            (height, down), (width, right) = across((0.5, 0)), across((0, 0.5))
        sizes = np.stack([height, width, np.cos(down - right)])
        known = np.flatnonzero(np.isfinite(sizes).all(axis=0) & (sizes[:2] > 0).all(axis=0))
        if not known.size:
            raise InputError("its coordinates are not on the Earth; check its coordinate system")
        # A cell that is off the Earth, or on a pole, takes the sizes of its neighbours.
        filled = [np.interp(np.arange(len(cells)), known, size[known]) for size in sizes]
        return np.reshape(filled, (3, len(rows), len(columns)))


def _varies(sizes: Floats, axis: int) -> Any:
    """Say whether the heights, the widths and the skews each vary along an axis of the map."""
    height, width, skew = sizes
    shares = [np.ptp(size, axis) / size.mean(axis) for size in (height, width)]
    # The skew changes a diagonal's length by half as much.
    return np.array([np.max(share) > _EVEN for share in (*shares, np.ptp(skew, axis) / 2)])


def _interpolated(sizes: Floats, knots: Floats, count: int, axis: int) -> Floats:
    return np.apply_along_axis(lambda line: np.interp(np.arange(count), knots, line), axis, sizes)
