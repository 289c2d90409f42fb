"""The one stage that turns tracks into trips: clean, cut, match, and split circuits."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import margem
from margem import Floats, Ints
from margem_planning.maps.grid import Grid
from margem_planning.maps.network import Network
from margem_planning.tracks import circuits, cleaning, joining, matching
from margem_planning.tracks.fixes import Account, Cut, Fate, Fixes, Piece
from margem_planning.tracks.snapping import Snapper

_CIRCUITS, _BREAKS = "round trips and circuits", "missing streets and forbidden moves"
_FIXES_A_CHUNK = 5000
_NOISE_METRES = 4.0, 50.0
"""The least noise to assume, since streets have width, and the most."""
_SHORTEST_TRIP, _SHORTEST_END = 5.0, 3.0
"""In units of the noise: a shorter trip, or way along a first or last edge, may be noise alone."""


class Rules(NamedTuple):
    """The route task's settings that the stage follows."""

    stop_seconds: float
    accuracy: float | None
    """How far a fix may lie from its street, if the user says so: two standard deviations."""
    skip_blocked: bool
    already_cut: bool = False
    """Whether the tracks are trips that the stage gave before."""


def in_plane(grid: Grid, places: Floats) -> Floats:
    """Turn fractional (row, column) into places in a plane, in the grid's own unit of length."""
    cells, _ = cells_of(
        grid, places[:: len(places) // 1000 + 1] if len(places) else np.zeros((1, 2))
    )
    with np.errstate(invalid="ignore"):
        return np.matmul(places, grid.metric.plane(cells))


def cells_of(grid: Grid, places: Floats) -> tuple[Ints, NDArray[np.bool_]]:
    """Return the cell of each place, and which are on the map. The others get the first cell."""
    inside = ((places >= 0) & (places < grid.shape)).all(axis=1)
    return np.where(inside[:, None], places, 0).astype(np.int64), inside


def on_grid(grid: Grid, places: Floats, fixes: Fixes, rules: Rules) -> Account:
    """Cut tracks into trips on a grid. `places` holds the (row, column) of each fix."""
    if not rules.already_cut:
        cleaning.clean(fixes, rules.stop_seconds)
    cells, inside = cells_of(grid, places)
    _drop_off_map(fixes, ~inside)
    fixes.drop(grid.blocked[*cells.T], Fate.ON_A_BARRIER)
    if grid.blocked.any():
        _cut_at_barriers(grid, cells, fixes)

    pieces, piece_of, cuts = list[Piece](), np.full(len(cells), -1, np.int32), Counter[str]()
    kept, starts, tracks = fixes.stretches()
    stretches = [kept[first:end] for first, end in itertools.pairwise(starts.tolist())]
    splitter = circuits.GridCircuits(grid, [cells[rows] for rows in stretches])
    for track, rows in zip(tracks.tolist(), stretches, strict=True):
        turns = [] if rules.already_cut else splitter.split(cells[rows])
        cuts[_CIRCUITS] += len(turns)
        for start, goal in itertools.pairwise([0, *turns, len(rows) - 1]):
            if (cells[rows[start]] != cells[rows[goal]]).any():
                own = rows[start : goal + 1]
                new = own[piece_of[own] < 0]  # A turning point ends one trip and starts the next.
                piece_of[new] = len(pieces)
                ends = cells[own[[0, -1]]].tolist()
                length = splitter.length(cells[own])
                pieces.append(Piece(track, ends[0], ends[1], cells[own], len(new), None, length))
    return Account.of(fixes, pieces, piece_of, cuts)


def _drop_off_map(fixes: Fixes, outside: NDArray[np.bool_]) -> None:
    """Drop fixes off the map, and cut where there are too many in a row to be strays."""
    kept, starts, _ = fixes.stretches()
    bounds = set(starts.tolist())
    for first, end in _runs(outside[kept], starts):
        leaves = outside[kept[first]] and end - first > cleaning.LONGEST_STRAY
        if leaves and first not in bounds and end not in bounds:
            fixes.cuts[kept[end]] = Cut.LEAVING_THE_MAP
    fixes.drop(outside, Fate.OFF_THE_MAP)


def _runs(values: np.ndarray, starts: Ints) -> list[tuple[int, int]]:
    """Return the runs of equal values, none of which crosses a start."""
    changes = np.union1d(np.flatnonzero(np.diff(values)) + 1, starts)
    return list(itertools.pairwise(changes.tolist()))


def _cut_at_barriers(grid: Grid, cells: Ints, fixes: Fixes) -> None:
    """Where no way joins two fixes, drop a few as strays, or else cut."""
    kept, starts, _ = fixes.stretches()
    regions = None
    for rows in np.split(kept, starts[1:-1]) if len(kept) else ():
        if joining.legal(grid, joining.line(cells[rows], grid.moves)):
            continue
        if regions is None:
            from scipy.ndimage import label

            regions = label(~grid.blocked)[0][*cells.T]
        runs = _runs(regions[rows], np.array([0, len(rows)]))
        short = [run for run in runs if run[1] - run[0] <= cleaning.LONGEST_STRAY]
        for first, end in short if len(short) < len(runs) else ():
            fixes.drop(rows[first:end], Fate.STRAY)
        left = rows[fixes.fates[rows] == Fate.KEPT]
        fixes.cuts[left[1:][np.diff(regions[left]) != 0]] = Cut.BARRIERS


def of_routes(network: Network, routes: Sequence[Ints]) -> Account:
    """Split routes that are given as edge rows where they are round trips or circuits."""
    splitter, pieces = circuits.NetworkCircuits(network, np.concatenate(routes)), []
    for track, route in enumerate(routes):
        for first, end in itertools.pairwise([0, *splitter.split(route), len(route)]):
            ends = network.ids.item(route[first]), network.ids.item(route[end - 1])
            pieces.append(Piece(track, *ends, route[first:end]))
    return Account(pieces, Counter({_CIRCUITS: len(pieces) - len(routes)}))


def on_network(network: Network, fixes: Fixes, rules: Rules) -> Account:
    """Cut tracks into trips on a network, and match each to its edges."""
    cleaning.clean(fixes, rules.stop_seconds)
    snapper = Snapper(network)
    _drop_off_map(fixes, _outside(fixes.points, snapper.streets.points, snapper.reach))
    kept, starts, tracks = fixes.stretches()
    fixes.drop(kept[starts[:-1][np.diff(starts) == 1]], Fate.IN_TOO_SHORT_A_TRIP)
    walks, sigmas = _matched(snapper, fixes.points[kept], starts, rules.accuracy)
    fixes.drop(kept[walks.slots < 0], Fate.ON_NO_STREET)
    outside = _outside(fixes.points, snapper.streets.points, 0)
    fixes.fates[outside & (fixes.fates == Fate.ON_NO_STREET)] = Fate.OFF_THE_MAP

    splitter, lengths = circuits.NetworkCircuits(network, walks.edges), snapper.streets.lengths
    matched = np.flatnonzero(walks.slots >= 0)
    slots = walks.slots[matched]
    firsts = np.searchsorted(slots, walks.starts.astype(slots.dtype))
    stretches = np.searchsorted(starts, matched[firsts[:-1]], "right") - 1
    pieces, piece_of = list[Piece](), np.full(len(fixes.points), -1, np.int32)
    cuts = Counter({_BREAKS: int((np.diff(stretches) == 0).sum())})
    for walk, stretch in enumerate(stretches.tolist()):
        rows, sigma = slice(firsts[walk], firsts[walk + 1]), sigmas[stretch]
        enters, leaves = walks.along[matched[rows][[0, -1]]].tolist()
        begin, end = walks.starts[walk : walk + 2].tolist()
        # Noise alone may have put the first or the last fix a little way along another edge.
        if end - begin > 1 and lengths[walks.edges[begin]] - enters < _SHORTEST_END * sigma:
            begin, enters = begin + 1, 0.0
        if end - begin > 1 and leaves < _SHORTEST_END * sigma:
            end, leaves = end - 1, lengths[walks.edges[end - 2]]
        turns = [begin + cut for cut in splitter.split(walks.edges[begin:end])]
        cuts[_CIRCUITS] += len(turns)
        shares = np.split(matched[rows], np.searchsorted(slots[rows], turns))
        for (first, last), own in zip(
            itertools.pairwise([begin, *turns, end]), shares, strict=True
        ):
            route = walks.edges[first:last]
            ends = enters * (first == begin), leaves if last == end else lengths[route[-1]]
            if len(own) and lengths[route[:-1]].sum() - ends[0] + ends[1] >= _SHORTEST_TRIP * sigma:
                piece_of[kept[own]] = len(pieces)
                offset = float(walks.distances[own].sum()) / len(own)
                pieces.append(Piece(int(tracks[stretch]), *ends, route, len(own), offset))
    return Account.of(fixes, _positioned(snapper, pieces), piece_of, cuts)


def _outside(points: Floats, map_points: Floats, margin: float) -> NDArray[np.bool_]:
    low, high = map_points.min(axis=0) - margin, map_points.max(axis=0) + margin
    return ((points < low) | (points > high)).any(axis=1)


def _matched(
    snapper: Snapper, points: Floats, starts: Ints, accuracy: float | None
) -> tuple[matching.Matches, Floats]:
    """Match stretches of track, in chunks on threads. Return the walks, and each one's noise."""
    network, done = snapper.network, []
    turns = matching.Turns(network.turns.starts, network.turns.heads, network.turn_kinds)
    sigmas = np.full(len(starts) - 1, accuracy / 2) if accuracy else _noise(snapper, points, starts)

    def match(chunk: tuple[int, int]) -> matching.Matches:
        bounds = starts[chunk[0] : chunk[1] + 1]
        own = points[bounds[0] : bounds[-1]]
        found = matching.match(
            snapper.streets, turns, own, bounds - bounds[0], sigmas[slice(*chunk)]
        )
        done.append(len(own))
        margem.report_progress("matching fixes", sum(done), len(points))
        return found

    firsts = np.searchsorted(starts, np.arange(0, len(points), _FIXES_A_CHUNK))
    chunks = itertools.pairwise(np.union1d(firsts, len(starts) - 1).tolist())
    return matching.Matches.joined(margem.Threads().each(match, chunks)), sigmas


def _noise(snapper: Snapper, points: Floats, starts: Ints) -> Floats:
    """Estimate each track's noise from its distance to the streets, within that of the file."""
    usual = snapper.usual_edge
    least, most = _NOISE_METRES if snapper.in_metres else (usual / 25, usual / 2)
    medians = matching.typical_distance(snapper.streets, points, starts, 3 * most)
    sigmas = np.clip(1.48 * medians, least, most)  # The median of |N(0, 1)| is 1 / 1.48.
    known = np.isfinite(sigmas)
    shared = np.median(sigmas[known]) if known.any() else least
    return np.clip(np.where(known, sigmas, shared), shared, 3 * shared)


def _positioned(snapper: Snapper, pieces: list[Piece]) -> list[Piece]:
    """Turn the pieces' ends from distances along their first and last edges into positions."""
    edges = np.array([(piece.route[0], piece.route[-1]) for piece in pieces], np.int64)
    along = np.array([(piece.start, piece.goal) for piece in pieces], float)
    ends = snapper.spanned(edges.reshape(-1, 2), along.reshape(-1, 2))
    return [
        piece._replace(start=start, goal=goal)
        for piece, (start, goal) in zip(pieces, ends, strict=True)
    ]
