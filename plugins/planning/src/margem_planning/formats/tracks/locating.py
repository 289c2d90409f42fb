"""Find where the points of a file lie on a map, and say so in words when they lie off it."""

import numpy as np

from margem import Floats, InputError
from margem_planning.formats.tracks.records import Tracks
from margem_planning.maps.grid import Grid
from margem_planning.maps.network import Network
from margem_planning.maps.places import DEGREES, convert


def crs_of(map: Grid | Network) -> str | None:
    return map.geo.crs if map.geo else None


def on_grid(tracks: Tracks, grid: Grid) -> Floats:
    """Return each point as a fractional (row, column). It may be off the map, or not finite."""
    if tracks.form == "cells":
        return tracks.values
    _check_systems(tracks, grid)
    if grid.geo is None:
        return tracks.values[:, ::-1]
    return grid.geo.positions(convert(tracks.values, tracks.crs, grid.geo.crs))


def on_network(tracks: Tracks, network: Network) -> Floats:
    """Return each point in the plane of the network's streets."""
    if network.geometry is None:
        raise InputError(
            f"{tracks.path} holds points, but the network has no coordinates; "
            "give its node table too, or give the routes as edge ids"
        )
    _check_systems(tracks, network)
    return network.plane.metres(tracks.values, tracks.crs or network.crs)


def _check_systems(tracks: Tracks, map: Grid | Network) -> None:
    if tracks.crs and not crs_of(map):
        raise InputError(
            f"{tracks.path} holds GPS points, but its map has no coordinate system (CRS); give a "
            "map that has one, such as a GeoTIFF or an OSM file, or routes in the map's own x and y"
        )


def corners(map: Grid | Network) -> Floats | None:
    """Return the lowest and the highest (x, y) of a map that has coordinates."""
    if isinstance(map, Network):
        points = None if map.geometry is None else map.geometry.points
    else:
        points = map.geo and map.geo.coordinates(np.argwhere(np.ones((2, 2))) * map.shape - 0.5)
    return None if points is None else np.array([points.min(axis=0), points.max(axis=0)])


def point(tracks: Tracks, row: int) -> str:
    """Show one point of a file."""
    named = zip(_axes(tracks), tracks.values[row], strict=True)
    return ", ".join(f"{name} {value:.10g}" for name, value in named)


def extent(tracks: Tracks, map: Grid | Network) -> str:
    """Say where a map lies, in the terms of a file whose points miss it."""
    if tracks.form == "cells" or (box := corners(map)) is None:
        assert isinstance(map, Grid)
        return f"has {map.shape[1]} columns (x) and {map.shape[0]} rows (y), counted from 0"
    box = convert(np.stack(np.meshgrid(*box.T), axis=-1).reshape(4, 2), crs_of(map), tracks.crs)
    low, high = box.min(axis=0), box.max(axis=0)
    spans = zip(_axes(tracks), low, high, strict=True)
    text = "spans " + " and ".join(f"{name} {a:.8g} to {b:.8g}" for name, a, b in spans)
    swapped = tracks.values[:, ::-1]
    if 2 * ((low <= swapped) & (swapped <= high)).all(axis=1).sum() > len(swapped):
        return f"{text}; the file's two coordinates look swapped"
    return text + "; name degrees lon and lat" * (tracks.crs is None and bool(crs_of(map)))


def _axes(tracks: Tracks) -> tuple[str, ...]:
    if tracks.listing or tracks.crs not in (None, DEGREES):
        return ("lon", "lat") if tracks.crs == DEGREES else ("x", "y")
    return tuple(tracks.columns[1:])
