"""Pass trips and tracks that were given in Python through the stage that files go through."""

import copy
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import margem
from margem import Floats, Ints
from margem_planning.maps.grid import Grid, check_points
from margem_planning.maps.trip import Trip
from margem_planning.tracks import stage
from margem_planning.tracks.fixes import Account, Fixes


class Example(NamedTuple):
    origin: int
    """The number of the given example that this one was cut from."""
    trip: Trip
    route: Any


def each[Result](
    function: Callable[..., Result], trips: Sequence[Any], *routes: Any
) -> list[Result]:
    """Call a function on each trip and its routes, and say which one an error is about."""
    for side in routes:
        if not hasattr(side, "__len__") or len(side) != len(trips):
            count = len(side) if hasattr(side, "__len__") else "no list of"
            raise margem.InputError(f"there are {len(trips)} trips but {count} routes")
    results: list[Result] = []
    try:
        for arguments in zip(trips, *routes, strict=True):
            results.append(function(*arguments))
    except margem.InputError as error:
        name = trips[len(results)].name or f"route {len(results) + 1} of {len(trips)}"
        raise type(error)(f"{name}: {error}") from None
    return results


def cut(trips: Sequence[Trip], y: Any, rules: stage.Rules) -> tuple[list[Example], list[Account]]:
    """Return the examples in their order. Those that were read from files are already cut."""
    checked = each(lambda trip, track: _checked(trip, track, rules), trips, y)
    examples, accounts, numbers_on = [], [], defaultdict(list)
    for number, (trip, track) in enumerate(zip(trips, checked, strict=True)):
        if trip.track is None:
            numbers_on[trip.map].append(number)
        else:
            examples.append(Example(number, trip, track))
    for map, numbers in numbers_on.items():
        tracks = [checked[number] for number in numbers]
        account = (
            stage.of_routes(map, tracks) if map.kind == "network" else _on_grid(map, tracks, rules)
        )
        for piece in account.pieces:
            given, track = trips[numbers[piece.track]], tracks[piece.track]
            whole = (piece.route[[0, -1]] == np.floor(track[[0, -1]] + 0.5)).all()
            trip = (
                copy.copy(given) if whole else Trip(map, piece.start, piece.goal, name=given.name)
            )
            trip.track = f"example {numbers[piece.track] + 1}"
            examples.append(Example(numbers[piece.track], trip, map.named(piece.route)))
        accounts.append(account)
    return sorted(examples, key=lambda example: example.origin), accounts


def _checked(trip: Trip, track: Any, rules: stage.Rules) -> Any:
    if trip.track is not None:
        return track
    if trip.map.kind == "network":
        return edge_route(trip, track)
    points = check_points(track)
    if not rules.skip_blocked:
        waypoints(trip, points)
    elif (known := points[np.isfinite(points).all(axis=1)]).size:
        _check_ends(trip, known)
    return points


def _on_grid(grid: Grid, tracks: Sequence[Floats], rules: stage.Rules) -> Account:
    places = np.concatenate(tracks) + 0.5  # In Python a whole number is the middle of its cell.
    fixes = Fixes(stage.in_plane(grid, places), np.cumsum([0, *map(len, tracks)]))
    return stage.on_grid(grid, places, fixes, rules)


def edge_route(trip: Trip, track: Any) -> Ints:
    """Return the rows of a track's edges, checked to be a route for the trip."""
    network = trip.map
    network.parts(rows := network.numbered(track))
    if not trip.connects(rows):
        raise margem.InputError(
            f"it runs from edge {network.name(rows[0])} to {network.name(rows[-1])}, "
            f"but its trip is from {'node ' * trip.nodes}{trip.start!r} to {trip.goal!r}"
        )
    return rows


def waypoints(trip: Trip, track: Any) -> Ints:
    """Return the cells that a track visits, from the trip's start to its goal. All must be free."""
    points = trip.map.numbered(track)
    if trip.track is None:
        _check_ends(trip, points)
    for place in np.flatnonzero(trip.map.blocked[*points.T])[:1].tolist():
        raise margem.InputError(
            f"point {place + 1} {tuple(points[place].tolist())} lies on a barrier. "
            "Leave out skip_blocked=False to drop such points"
        )
    return np.concatenate([[trip.start], points, [trip.goal]])


def _check_ends(trip: Trip, points: np.ndarray) -> None:
    """Refuse a track that belongs to another trip. A few stray fixes at an end do not matter."""
    slack = max(2, np.ptp(points, axis=0).max() / 4)
    few = min(4, max(1, len(points) // 2))
    misses = abs(points[:few] - trip.start), abs(points[-few:] - trip.goal)
    if max(miss.max(axis=1).min() for miss in misses) > slack:
        first, last = map(tuple, points[[0, -1]].tolist())
        raise margem.InputError(
            f"it runs from {first} to {last}, but its trip is from {trip.start} to {trip.goal}; "
            "both are (row, column)"
        )
