"""Coordinate systems: where a map lies on the Earth, and how far apart its points truly are.

A `crs` is an EPSG code, WKT or a PROJ string, or None where the system is unknown. Points are
always (x, y), so longitude comes before latitude.
"""

import functools
import re
from typing import Any, Self

import attrs
import numpy as np

import margem
from margem import Floats, InputError

DEGREES = "EPSG:4326"
"""Longitude and latitude, always in that order."""


@attrs.frozen
class Place:
    """The `geo` of a network that was read from files."""

    crs: str | None


@attrs.frozen
class Plane:
    """A flat view of a region in true metres, with x to the east and y to the north.

    It is the stereographic projection about the region's middle, which keeps angles, and keeps
    lengths to 0.1% within 400 km. Points in no known system stay as they are.
    """

    crs: str | None

    @classmethod
    def around(cls, points: Floats, crs: str | None) -> Self:
        """Return the plane that touches the Earth amid these points, even across 180°."""
        if crs is None:
            return cls(None)
        degrees = convert(points[:: len(points) // 100_000 + 1], crs, DEGREES)
        longitudes, latitudes = degrees[np.isfinite(degrees).all(axis=1)].T
        longitude = np.angle(np.exp(1j * np.radians(longitudes)).mean(), deg=True)
        return cls(f"+proj=stere +lon_0={longitude:.1f} +lat_0={latitudes.mean():.1f} +datum=WGS84")

    def metres(self, points: Floats, crs: str | None) -> Floats:
        """Return n x 2 points of the system `crs` as metres in the plane."""
        return convert(points, crs, self.crs)

    def coordinates(self, metres: Floats, crs: str | None) -> Floats:
        """Return n x 2 points of the plane in the system `crs`."""
        return convert(metres, self.crs, crs)


def convert(points: Floats, source: str | None, target: str | None) -> Floats:
    """Reproject points, whose last axis is (x, y). One that the target cannot show becomes inf."""
    if source is None or target is None or source == target:
        return points
    x, y = np.reshape(points, (-1, 2)).T
    return np.column_stack(_transformer(source, target).transform(x, y)).reshape(np.shape(points))


def steps(points: Floats, crs: str | None) -> tuple[Floats, Floats]:
    """Return the bearing, in degrees from north, and the length from each point to the next.

    Lengths are true metres on the ellipsoid, or with no `crs` are in the points' own unit.
    """
    if crs is None:
        east, north = np.diff(points, axis=0).T
        return np.degrees(np.arctan2(east, north)), np.hypot(east, north)
    degrees = convert(points, crs, DEGREES)
    bearings, _, lengths = system(DEGREES).get_geod().inv(*degrees[:-1].T, *degrees[1:].T)
    return np.atleast_1d(bearings), np.atleast_1d(lengths)


def crs_named(name: str, path: object) -> str:
    """Tidy the name of a coordinate system. GDAL would take a path or a URL here; we do not."""
    if name.upper().endswith("CRS84"):
        return DEGREES
    code = re.search(r"(EPSG|ESRI)[:/](?:[\d.]*[:/])?(\d{4,6})$", name.strip(), re.IGNORECASE)
    if code:
        return f"{code[1].upper()}:{code[2]}"
    if re.match(r"\+proj=|[A-Z]+\[", name):
        return name
    raise InputError(f"{path} has the unknown coordinate system {name[:60]!r}; give an EPSG code")


def title(crs: str) -> str:
    """Return a short name for a coordinate system, to show to the user."""
    if crs == DEGREES:
        return "degrees"
    return crs if len(crs) < 20 else f"the system {system(crs).name!r}"


@functools.lru_cache(32)
def system(crs: str) -> Any:
    """Return the `pyproj.CRS` of this name."""
    pyproj = margem.require("pyproj", "geo")
    try:
        return pyproj.CRS(crs)
    except pyproj.exceptions.CRSError as error:
        raise InputError(f"unknown coordinate system {crs[:60]!r}; give an EPSG code") from error


@functools.lru_cache(32)
def _transformer(source: str, target: str) -> Any:
    pyproj = margem.require("pyproj", "geo")
    try:
        return pyproj.Transformer.from_crs(system(source), system(target), always_xy=True)
    except pyproj.exceptions.ProjError as error:
        raise InputError(
            f"coordinates in {system(source).name!r} cannot be converted to "
            f"{system(target).name!r}; save the file in a system that has an EPSG code"
        ) from error
