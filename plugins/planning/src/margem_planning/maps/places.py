"""Where a map lies on the Earth: the one place that converts between cells and coordinates."""

import re
from typing import Any

import attrs
import numpy as np

import margem
from margem import Floats, InputError

DEGREES = "EPSG:4326"
"""Longitude and latitude, always in that order."""

_EQUATOR, _ECCENTRICITY_SQUARED = 6_378_137.0, 6.69437999014e-3  # WGS 84


@attrs.frozen
class Place:
    """The `geo` of a grid or network that was read from files."""

    crs: str | None
    """An EPSG code or WKT; None if the file has coordinates but does not say which."""
    transform: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)
    """(a, b, c, d, e, f): a cell's corner is at x = a·column + b·row + c, y = d·column + ..."""

    def coordinates(self, cells: Any) -> Floats:
        """Return (x, y) of the centre of each (row, column)."""
        affine = np.reshape(self.transform, (2, 3))
        return (np.asarray(cells)[:, ::-1] + 0.5) @ affine[:, :2].T + affine[:, 2]

    def cells(self, points: Floats) -> Floats:
        """Return the (row, column) that holds each (x, y); it may be off the map or NaN."""
        affine = np.reshape(self.transform, (2, 3))
        with np.errstate(all="ignore"):
            exact = (points - affine[:, 2]) @ np.linalg.inv(affine[:, :2]).T
            return np.floor(exact.round(9))[:, ::-1]

    def spacing(self, height: int, width: int) -> tuple[float, Any]:
        """Return a cell's height and width in metres; the width is per row where it varies."""
        a, b, _, d, e, _ = self.transform
        nominal = np.hypot([b, a], [e, d])
        if self.crs is None:
            return nominal[0], nominal[1]
        middle = np.column_stack([np.arange(height), np.full(height, (width - 1) / 2)])
        tall, wide = (self._across(middle, half) for half in ([0.5, 0], [0, 0.5]))
        if (system := rasterio_crs(self.crs)).is_projected:
            nominal *= system.linear_units_factor[1]
            # Most projections are true to scale. Web Mercator is far from it.
            if np.allclose([tall.mean(), wide.mean()], nominal, rtol=0.01):
                return nominal[0], nominal[1]
        # Widths that hardly differ would only send routes to the narrowest rows, by doglegs.
        return tall.mean(), wide if np.ptp(wide) > 0.01 * wide.mean() else wide.mean()

    def _across(self, cells: Floats, half: list[float]) -> Floats:
        start, end = (
            convert(self.coordinates(side), self.crs, DEGREES)
            for side in (cells - half, cells + half)
        )
        return np.hypot(*offsets(start, end, DEGREES).T)


def offsets(start: Floats, end: Floats, crs: str | None) -> Floats:
    """Return how far east and north each `end` is of a nearby `start`; degrees become metres."""
    if crs != DEGREES:
        return end - start
    latitude = np.radians(start[..., 1] + end[..., 1]) / 2
    flattened = 1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2
    east = np.radians((end[..., 0] - start[..., 0] + 180) % 360 - 180) * np.cos(latitude)
    north = np.radians(end[..., 1] - start[..., 1]) * (1 - _ECCENTRICITY_SQUARED) / flattened
    return np.stack([east, north], axis=-1) * (_EQUATOR / np.sqrt(flattened))[..., None]


def convert(points: Floats, source: str | None, target: str | None) -> Floats:
    """Reproject n x 2 points. One that the target cannot show becomes infinite."""
    if source is None or target is None or source == target:
        return points
    warp = margem.require("rasterio.warp", "geo")
    systems = rasterio_crs(source), rasterio_crs(target)
    try:
        return np.column_stack(warp.transform(*systems, points[:, 0], points[:, 1]))
    except Exception:  # GDAL's own errors are not public classes.
        if len(points) == 1:
            return np.full((1, 2), np.inf)
        first, second = np.array_split(points, 2)
        first = convert(first, source, target)
        known = np.isfinite(first).all()
        return np.vstack([first, convert(second, source, target) if known else second + np.inf])


def crs_named(name: str, path: object) -> str:
    """Tidy the name of a coordinate system. GDAL would take a path or a URL here; we do not."""
    if name.upper().endswith("CRS84"):
        return DEGREES
    if code := re.search(r"EPSG[:/](?:[\d.]*[:/])?(\d{4,6})$", name.strip(), re.IGNORECASE):
        return f"EPSG:{code[1]}"
    if re.match(r"\+proj=|[A-Z]+\[", name):
        return name
    raise InputError(f"{path} has the unknown coordinate system {name[:60]!r}; give an EPSG code")


def rasterio_crs(crs: str) -> Any:
    rasterio = margem.require("rasterio", "geo")
    try:
        with rasterio.Env():
            if crs.startswith("EPSG:"):
                return rasterio.CRS.from_epsg(int(crs[5:]))
            return (rasterio.CRS.from_proj4 if crs[0] == "+" else rasterio.CRS.from_wkt)(crs)
    except rasterio.errors.CRSError as error:
        raise InputError(f"unknown coordinate system {crs[:60]!r}; give an EPSG code") from error
