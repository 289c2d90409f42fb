"""Turn the tracks of a file into trips on their map: those asked for, or those observed."""

import logging
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from margem import InputError
from margem_planning.formats.tracks import ids
from margem_planning.formats.tracks.locating import locator_for, point
from margem_planning.formats.tracks.records import BY_ID, Tracks
from margem_planning.maps.map import Map
from margem_planning.maps.network import Network
from margem_planning.maps.trip import Trip
from margem_planning.tracks import stage
from margem_planning.tracks.fixes import Account, Fate, Piece
from margem_planning.tracks.snapping import Snapper

log = logging.getLogger("margem")


class Observed(NamedTuple):
    """The trips that were cut from the tracks of one file."""

    trips: list[Trip]
    routes: list[np.ndarray]
    ids: list[str]
    account: Account


# Trips that are asked for


def ask(tracks: Tracks, map: Any, by_node: bool = False) -> list[Trip | None]:
    """Return a trip from the first to the last usable place of each track, or None if it has none.

    On a network, a point stands for the nearest place on a usable edge, or with `by_node` for the
    nearer end of that edge. If no track gives a trip, that is an error, and otherwise a warning.
    """
    if tracks.form in BY_ID:
        return list(_asked_by_id(tracks.only_ends(), map))
    locator = locator_for(map)
    inside, usable = locator.reached(places := locator.places(tracks))
    rows = np.flatnonzero(usable)
    bounds = np.searchsorted(rows, tracks.starts)
    placed = np.diff(bounds) >= np.diff(tracks.starts).clip(1, 2)
    firsts, lasts = rows[bounds[:-1][placed]], rows[bounds[1:][placed] - 1]
    moved = (firsts != tracks.starts[:-1][placed]) | (lasts != tracks.starts[1:][placed] - 1)
    if not placed.all():
        reason = _unplaced(tracks, map, int(placed.argmin()), usable, inside)
        if not placed.any():
            raise InputError(reason)
        log.warning("%d of %d trips get no route. %s", (~placed).sum(), len(placed), reason)
    if moved.any():
        message = "%s: %d trips run from their first to their last fix that is on the map and free"
        log.warning(message, tracks.path, moved.sum())
    names = [tracks.where(number) for number in np.flatnonzero(placed).tolist()]
    found = iter(locator.trips(places[firsts], places[lasts], names, by_node))
    return [next(found) if has_trip else None for has_trip in placed.tolist()]


def last_place(tracks: Tracks, map: Any) -> Any:
    """Return the cell or the node at which the only track of a file ends."""
    if tracks.form == "nodes":
        return map.nodes.item(ids.nodes(tracks, map)[-1])
    if tracks.form in BY_ID:
        return map.v.item(ids.edges(tracks, map, whole=False)[0][-1])
    ask(tracks, map)  # This refuses a place that is off the map.
    locator = locator_for(map)
    return locator.junction(locator.places(tracks)[-1])


def _unplaced(tracks: Tracks, map: Map, track: int, usable: Any, inside: Any) -> str:
    first, end = tracks.starts[track : track + 2]
    if first == end:
        return f"{tracks.where(track)}: the route has no points"
    row = first + int(usable[first:end].argmin())
    if np.isnan(tracks.values[row]).any():
        return tracks.about(row, "a coordinate is empty; give a number")
    if inside[row]:
        role = "start" if row == first else "goal"
        place = point(tracks, row)
        return tracks.about(row, f"the {role}, {place}, is impassable: it is on a barrier")
    return tracks.about(row, _off_map(tracks, map, row))


def _off_map(tracks: Tracks, map: Map, row: int) -> str:
    return f"{point(tracks, row)} is off the map, which {locator_for(map).extent(tracks)}"


def _asked_by_id(tracks: Tracks, network: Network) -> list[Trip]:
    if by_node := tracks.form == "nodes":
        ends = network.nodes[ids.nodes(tracks, network)].reshape(-1, 2).tolist()
    else:
        rows = np.array(ids.edges(tracks, network, whole=False))
        ends = (
            network.ids[rows].tolist() if tracks.spans is None else _spanned(tracks, network, rows)
        )
    return [
        Trip(network, *pair, nodes=by_node, name=tracks.where(k)) for k, pair in enumerate(ends)
    ]


def _spanned(tracks: Tracks, network: Network, ends: np.ndarray) -> list[Any]:
    """Return the positions at which routes enter their first edge and leave their last."""
    assert tracks.spans is not None
    if network.geometry is None:
        raise InputError(f"{tracks.path} has the columns enters and leaves; add the node table")
    snapper = Snapper(network)
    return snapper.spanned(ends, tracks.spans * snapper.streets.lengths[ends])


# Trips that were observed


def observe(tracks: Tracks, map: Any, rules: stage.Rules) -> Observed:
    """Pass tracks through the stage that cleans, cuts and matches them."""
    if tracks.form not in BY_ID:
        account = locator_for(map).account(tracks, rules._replace(already_cut=bool(tracks.sources)))
    elif tracks.spans is None:
        account = stage.of_routes(map, ids.edges(tracks, map, whole=True))
    else:
        routes = ids.edges(tracks, map, whole=True)
        ends = _spanned(tracks, map, np.array([route[[0, -1]] for route in routes]))
        account = Account(
            [Piece(k, ends[k][0], ends[k][1], route) for k, route in enumerate(routes)], Counter()
        )
    if not rules.skip_blocked:
        _refuse_blocked(tracks, map, account)

    counts, seen = Counter(piece.track for piece in account.pieces), Counter[int]()
    found = Observed([], [], [], account)
    for piece in account.pieces:
        seen[piece.track] += 1
        part = f" #{seen[piece.track]}" * (counts[piece.track] > 1)
        trip = Trip(map, piece.start, piece.goal, name=tracks.where(piece.track) + part)
        trip.track = f"{tracks.path} {(tracks.sources or tracks.ids)[piece.track]}"
        found.trips.append(trip)
        found.routes.append(map.named(piece.route))
        found.ids.append(tracks.ids[piece.track] + part)
    return found


def _refuse_blocked(tracks: Tracks, map: Map, account: Account) -> None:
    remedy = ". Leave out skip_blocked=False to drop such fixes"
    for row in np.flatnonzero(account.fates == Fate.OFF_THE_MAP)[:1].tolist():
        tracks.refuse(row, _off_map(tracks, map, row) + remedy)
    for row in np.flatnonzero(account.fates == Fate.ON_A_BARRIER)[:1].tolist():
        tracks.refuse(row, f"{point(tracks, row)} is on a barrier{remedy}")


def check_usable(tracks: Tracks, map: Map, account: Account) -> None:
    """Refuse a file that gave no trip, and warn of one that lost most of its fixes."""
    if not account.mostly_lost:
        return
    message = account.losses()
    if (account.fates == Fate.OFF_THE_MAP).any():
        message += f". The map {locator_for(map).extent(tracks)}"
    if (account.fates == Fate.IN_A_LONG_STOP).any():
        message += ". If the travellers are only slow, raise stop_seconds"
    if not account.pieces:
        raise InputError(f"{tracks.path} holds no usable trip: {message}")
    log.warning("most of %s is not used: %s", tracks.path, message)
