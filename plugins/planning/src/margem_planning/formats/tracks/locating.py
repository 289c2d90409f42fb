"""Relate the coordinates in files to a map. All that differs between grids and networks is here."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from margem import Floats, InputError
from margem_planning.formats.tracks.records import BY_ID, Tracks
from margem_planning.maps.grid import Grid
from margem_planning.maps.map import Map
from margem_planning.maps.metrics import travelled
from margem_planning.maps.network import Network
from margem_planning.maps.places import DEGREES, convert
from margem_planning.maps.trip import Position, Trip
from margem_planning.tracks import stage
from margem_planning.tracks.fixes import Account, Fate, Fixes
from margem_planning.tracks.snapping import Snapper
from margem_planning.tracks.streets import lines_in_metres

type Mask = NDArray[np.bool_]


def locator_for(map: Map) -> Locator:
    return {"grid": GridLocator, "network": NetworkLocator}[map.kind](map)


class Locator(ABC):
    """A *place* is a point in the map's own terms: in cells, or in the plane of the streets."""

    own_forms: ClassVar[tuple[str, ...]]

    def __init__(self, map: Any) -> None:
        self.map = map
        self.crs: str | None = map.geo.crs if map.geo else None

    @property
    def forms(self) -> list[str]:
        """The forms of route table that the map takes, in order of preference."""
        return [*self.own_forms, *(["degrees", "points"] if self.crs else ["points", "degrees"])]

    @abstractmethod
    def places(self, tracks: Tracks) -> Floats:
        """Return the place of each point. It may be off the map, or not finite."""

    @abstractmethod
    def reached(self, places: Floats) -> tuple[Mask, Mask]:
        """Say which places are on the map, and which of those a trip can start or end at."""

    @abstractmethod
    def trips(self, starts: Floats, goals: Floats, names: list[str], by_node: bool) -> list[Trip]:
        """Return the trips between usable places."""

    @abstractmethod
    def junction(self, place: Floats) -> Any:
        """Return the cell or the node that stands for one usable place."""

    @abstractmethod
    def account(self, tracks: Tracks, rules: stage.Rules) -> Account:
        """Pass tracks of points through the stage that cuts them into trips."""

    @abstractmethod
    def line(self, trip: Trip, route: Any) -> Floats:
        """Return a route as (x, y) in the map's own system, from the trip's start to its goal."""

    @abstractmethod
    def outline(self) -> Floats | None:
        """Return (x, y) points that reach as far as the map does, if it has coordinates."""

    def corners(self) -> Floats | None:
        points = self.outline()
        return None if points is None else np.array([points.min(axis=0), points.max(axis=0)])

    def extent(self, tracks: Tracks) -> str:
        """Say where the map lies, in the terms of a file whose points miss it."""
        corners = self.corners()
        assert corners is not None
        box = convert(
            np.stack(np.meshgrid(*corners.T), axis=-1).reshape(4, 2), self.crs, tracks.crs
        )
        low, high = box.min(axis=0), box.max(axis=0)
        spans = zip(_axes(tracks), low, high, strict=True)
        text = "spans " + " and ".join(f"{name} {a:.8g} to {b:.8g}" for name, a, b in spans)
        swapped = tracks.values[:, ::-1]
        if 2 * ((low <= swapped) & (swapped <= high)).all(axis=1).sum() > len(swapped):
            return f"{text}; the file's two coordinates look swapped"
        return text + "; name degrees lon and lat" * (tracks.crs is None and bool(self.crs))

    def _check_systems(self, tracks: Tracks) -> None:
        if tracks.crs and not self.crs:
            raise InputError(
                f"{tracks.path} holds GPS points, but its map has no coordinate system (CRS); give "
                "a map that has one, such as a GeoTIFF or an OSM file, or routes in its own x and y"
            )

    def _fixes(self, tracks: Tracks, points: Floats) -> Fixes:
        fixes = Fixes(points, tracks.starts, tracks.seconds, in_metres=bool(self.crs))
        nowhere = (fixes.fates == Fate.WITHOUT_COORDINATES) & ~np.isnan(tracks.values).any(axis=1)
        fixes.fates[nowhere] = Fate.OFF_THE_MAP
        if tracks.crs == DEGREES:  # Receivers log 0, 0 while they have no signal.
            fixes.drop(~tracks.values.any(axis=1), Fate.WITHOUT_COORDINATES)
        if tracks.rejected is not None:
            fixes.drop(tracks.rejected, Fate.MARKED_AS_AN_OUTLIER)
        return fixes


class GridLocator(Locator):
    """A place is a fractional (row, column), with the middles of cells at halves."""

    own_forms = ("cells",)
    map: Grid

    def places(self, tracks: Tracks) -> Floats:
        if tracks.form == "cells":
            return tracks.values
        self._check_systems(tracks)
        if self.map.geo is None:
            return tracks.values[:, ::-1]
        return self.map.geo.positions(convert(tracks.values, tracks.crs, self.crs))

    def reached(self, places: Floats) -> tuple[Mask, Mask]:
        cells, inside = stage.cells_of(self.map, places)
        return inside, inside & ~self.map.blocked[*cells.T]

    def trips(self, starts: Floats, goals: Floats, names: list[str], by_node: bool) -> list[Trip]:
        ends = zip(np.floor(starts).tolist(), np.floor(goals).tolist(), names, strict=True)
        return [Trip(self.map, start, goal, name=name) for start, goal, name in ends]

    def junction(self, place: Floats) -> Any:
        return self.map.cell(np.floor(place))

    def account(self, tracks: Tracks, rules: stage.Rules) -> Account:
        places = self.places(tracks)
        fixes = self._fixes(tracks, stage.in_plane(self.map, places))
        return stage.on_grid(self.map, places, fixes, rules)

    def line(self, trip: Trip, route: Any) -> Floats:
        return self.map.geo.coordinates(route) if self.map.geo else np.asarray(route)[:, ::-1]

    def outline(self) -> Floats | None:
        corners = np.argwhere(np.ones((2, 2))) * self.map.shape - 0.5
        return self.map.geo.coordinates(corners) if self.map.geo else None

    def extent(self, tracks: Tracks) -> str:
        if self.map.geo and tracks.form != "cells":
            return super().extent(tracks)
        return (
            f"has {self.map.shape[1]} columns (x) and {self.map.shape[0]} rows (y), counted from 0"
        )


class NetworkLocator(Locator):
    """A place stands for the nearest point of a usable edge, or for that edge's nearer node."""

    own_forms = BY_ID
    map: Network

    @cached_property
    def _snapper(self) -> Snapper:
        return Snapper(self.map)

    def places(self, tracks: Tracks) -> Floats:
        if self.map.geometry is None:
            raise InputError(
                f"{tracks.path} holds points, but the network has no coordinates; "
                "give its node table too, or give the routes as edge ids"
            )
        self._check_systems(tracks)
        return self.map.plane.metres(tracks.values, tracks.crs or self.crs)

    def reached(self, places: Floats) -> tuple[Mask, Mask]:
        near = self._snapper.feet(places)[0] >= 0
        return near, near

    def trips(self, starts: Floats, goals: Floats, names: list[str], by_node: bool) -> list[Trip]:
        trips = []
        for (start, goal), name in zip(self._snapper.trips(starts, goals), names, strict=True):
            if not by_node:
                trips.append(Trip(self.map, start, goal, name=name))
            elif (first := self._nearer_node(start)) != (last := self._nearer_node(goal)):
                trips.append(Trip(self.map, first, last, nodes=True, name=name))
            else:  # The least that a route can be is one edge.
                trips.append(Trip(self.map, *[self.map.ids.item(start.edges[0])] * 2, name=name))
        return trips

    def junction(self, place: Floats) -> Any:
        return self._nearer_node(self._snapper.trips(place[None], place[None])[0][1])

    def _nearer_node(self, position: Position) -> Any:
        ends = self.map.v if position.fractions[0] > 0.5 else self.map.u
        return ends.item(position.edges[0])

    def account(self, tracks: Tracks, rules: stage.Rules) -> Account:
        return stage.on_network(self.map, self._fixes(tracks, self.places(tracks)), rules)

    def line(self, trip: Trip, route: Any) -> Floats:
        if self.map.geometry is None:
            raise InputError(
                "the network has no coordinates; add its node table, or write a .csv file"
            )
        rows = self.map.rows(route)
        lines = self.map.geometry.take(rows)
        points = np.delete(lines.points, lines.starts[1:-1], axis=0)
        if trip.departures is None:
            return points
        metres = np.delete(lines_in_metres(self.map).take(rows).points, lines.starts[1:-1], axis=0)
        along = travelled(metres)
        nodes = along[np.append(0, lines.starts[1:] - 1 - np.arange(len(rows)))]
        enters, leaves = trip.span(rows)
        ends = np.interp([enters, len(rows) - 1 + leaves], np.arange(len(nodes)), nodes)
        cut = np.column_stack([np.interp(ends, along, axis) for axis in metres.T])
        first, last = self.map.plane.coordinates(cut, self.map.crs)
        return np.vstack([first, points[(ends[0] < along) & (along < ends[1])], last])

    def outline(self) -> Floats | None:
        return None if self.map.geometry is None else self.map.geometry.points


def point(tracks: Tracks, row: int) -> str:
    """Show one point of a file."""
    named = zip(_axes(tracks), tracks.values[row], strict=True)
    return ", ".join(f"{name} {value:.10g}" for name, value in named)


def _axes(tracks: Tracks) -> tuple[str, ...]:
    if tracks.listing or tracks.crs not in (None, DEGREES):
        return ("lon", "lat") if tracks.crs == DEGREES else ("x", "y")
    return tuple(tracks.columns[1:])
