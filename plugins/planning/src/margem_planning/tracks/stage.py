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

_CIRCUITS, _BREAKS = "round trips and circuits", "missing or closed streets"
_FIXES_A_CHUNK = 20_000
_NOISE_METRES = 4.0, 50.0
"""The least noise to assume, since streets have width, and the most."""
_SHORTEST_TRIP, _SHORTEST_END = 5.0, 2.0
"""In units of the noise: a shorter trip, or way along a first or last edge, may be noise alone."""


class Rules(NamedTuple):
    """The route task's settings that the stage follows."""

    stop_seconds: float
    accuracy: float | None
    """How far a fix may lie from its street, if the user says so: two standard deviations."""
    skip_blocked: bool


def in_plane(grid: Grid, places: Floats) -> Floats:
    """Turn fractional (row, column) into places in a plane, in the grid's own unit of length."""
    some = np.nan_to_num(places[:: len(places) // 1000 + 1]).clip(0, np.subtract(grid.shape, 1))
    with np.errstate(invalid="ignore"):
        return places @ grid.metric.plane(some if len(some) else np.zeros((1, 2)))


def on_grid(grid: Grid, places: Floats, fixes: Fixes, rules: Rules) -> Account:
    """Cut tracks into trips on a grid. `places` holds the (row, column) of each fix."""
    cleaning.clean(fixes, rules.stop_seconds)
    places = np.floor(places)
    inside = ((places >= 0) & (places < grid.shape)).all(axis=1)
    cells = np.where(inside[:, None], places, 0).astype(np.int64)
    _drop_off_map(fixes, ~inside)
    fixes.drop(grid.blocked[*cells.T], Fate.ON_A_BARRIER)
    if grid.blocked.any():
        _cut_at_barriers(grid, cells, fixes)

    pieces, piece_of, cuts = list[Piece](), np.full(len(cells), -1, np.int32), Counter[str]()
    kept, starts, tracks = fixes.stretches()
    for track, (first, end) in zip(tracks.tolist(), itertools.pairwise(starts), strict=True):
        rows = kept[first:end]
        turns = circuits.split_on_grid(grid, cells[rows], fixes.points[rows])
        cuts[_CIRCUITS] += len(turns)
        for start, goal in itertools.pairwise([0, *turns, len(rows) - 1]):
            if (cells[rows[start]] != cells[rows[goal]]).any():
                own = rows[start : goal + 1]
                new = own[piece_of[own] < 0]  # A turning point ends one trip and starts the next.
                piece_of[new] = len(pieces)
                pieces.append(Piece(track, *cells[own[[0, -1]]].tolist(), cells[own], len(new)))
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
        for first, end in runs if len(runs) > 1 else ():
            if end - first <= cleaning.LONGEST_STRAY:
                fixes.drop(rows[first:end], Fate.STRAY)
        left = rows[fixes.fates[rows] == Fate.KEPT]
        fixes.cuts[left[1:][np.diff(regions[left]) != 0]] = Cut.BARRIERS


def of_routes(network: Network, routes: Sequence[Ints]) -> Account:
    """Split routes that are given as edge rows where they are round trips or circuits."""
    splitter, pieces = circuits.NetworkCircuits(network), []
    for track, route in enumerate(routes):
        for first, end in itertools.pairwise([0, *splitter.split(route), len(route)]):
            ends = network.ids.item(route[first]), network.ids.item(route[end - 1])
            pieces.append(Piece(track, *ends, route[first:end]))
    return Account(pieces, Counter({_CIRCUITS: len(pieces) - len(routes)}))


def on_network(network: Network, fixes: Fixes, rules: Rules) -> Account:
    """Cut tracks into trips on a network, and match each to its edges."""
    cleaning.clean(fixes, rules.stop_seconds)
    matcher = _Matcher(network)
    streets, reach = matcher.snapper.streets, matcher.snapper.reach
    low, high = streets.points.min(axis=0), streets.points.max(axis=0)
    _drop_off_map(fixes, ((fixes.points < low - reach) | (fixes.points > high + reach)).any(axis=1))
    kept, starts, tracks = fixes.stretches()
    points = fixes.points[kept]
    sigmas = (
        np.full(len(tracks), rules.accuracy / 2)
        if rules.accuracy
        else matcher.noise(points, starts)
    )
    done = []

    def match(chunk: tuple[int, int]) -> _Found:
        own, bounds = slice(*chunk), starts[chunk[0] : chunk[1] + 1]
        found = matcher.trips(
            points[bounds[0] : bounds[-1]], bounds - bounds[0], sigmas[own], tracks[own]
        )
        done.append(int(bounds[-1] - bounds[0]))
        margem.report_progress("matching fixes", sum(done), len(kept))
        return found

    firsts = np.unique(np.searchsorted(starts, np.arange(0, len(kept), _FIXES_A_CHUNK)))
    chunks = list(itertools.pairwise(np.union1d(firsts, len(tracks)).tolist()))
    pieces, piece_of, cuts = list[Piece](), np.full(len(fixes.points), -1, np.int32), Counter[str]()
    for (first, end), found in zip(chunks, margem.Threads().each(match, chunks), strict=True):
        rows = kept[starts[first] : starts[end]]
        piece_of[rows] = np.where(found.piece_of < 0, -1, found.piece_of + len(pieces))
        fixes.drop(rows[found.unmatched], Fate.ON_NO_STREET)
        pieces += found.pieces
        cuts += found.cuts
    outside = ((fixes.points < low) | (fixes.points > high)).any(axis=1)
    fixes.fates[outside & (fixes.fates == Fate.ON_NO_STREET)] = Fate.OFF_THE_MAP
    return Account.of(fixes, pieces, piece_of, cuts)


class _Found(NamedTuple):
    pieces: list[Piece]
    piece_of: Ints
    unmatched: NDArray[np.bool_]
    cuts: Counter[str]


class _Matcher:
    """What the chunks of tracks on one network share."""

    def __init__(self, network: Network) -> None:
        self.snapper, self.splitter = Snapper(network), circuits.NetworkCircuits(network)
        self.turns = matching.Turns(network.turns.starts, network.turns.heads, network.turn_kinds)

    def noise(self, points: Floats, starts: Ints) -> Floats:
        """Estimate each track's noise from its distance to the streets, within that of the file."""
        usual = self.snapper.usual_edge
        least, most = _NOISE_METRES if self.snapper.in_metres else (usual / 25, usual / 2)
        medians = matching.typical_distance(self.snapper.streets, points, starts, 3 * most)
        sigmas = np.clip(1.48 * medians, least, most)  # The median of |N(0, 1)| is 1 / 1.48.
        known = np.isfinite(sigmas)
        shared = np.median(sigmas[known]) if known.any() else least
        return np.clip(np.where(known, sigmas, shared), shared, 3 * shared)

    def trips(self, points: Floats, starts: Ints, sigmas: Floats, tracks: Ints) -> _Found:
        """Match some stretches of track, and split the walks into trips."""
        lengths = self.snapper.streets.lengths
        walks = matching.match(self.snapper.streets, self.turns, points, starts, sigmas)
        matched = np.flatnonzero(walks.slots >= 0)
        slots = walks.slots[matched]
        piece_of, found, cuts, latest = np.full(len(points), -1), [], Counter[str](), -1
        for begin, end in itertools.pairwise(walks.starts.tolist()):
            turns = [begin + cut for cut in self.splitter.split(walks.edges[begin:end])]
            bounds = np.searchsorted(slots, [begin, *turns, end]).tolist()
            stretch = int(np.searchsorted(starts, matched[bounds[0]], "right")) - 1
            cuts[_CIRCUITS] += len(turns)
            cuts[_BREAKS] += stretch == latest
            sigma, latest = sigmas[stretch], stretch
            for k, (first, last) in enumerate(itertools.pairwise([begin, *turns, end])):
                route, own = walks.edges[first:last], matched[bounds[k] : bounds[k + 1]]
                enters = walks.along[own[0]] if first == begin else 0.0
                leaves = walks.along[own[-1]] if last == end else lengths[route[-1]]
                if len(route) > 1 and lengths[route[0]] - enters < _SHORTEST_END * sigma:
                    route, enters = route[1:], 0.0
                if len(route) > 1 and leaves < _SHORTEST_END * sigma:
                    route, leaves = route[:-1], lengths[route[-2]]
                if (
                    len(own)
                    and lengths[route[:-1]].sum() - enters + leaves >= _SHORTEST_TRIP * sigma
                ):
                    piece_of[own] = len(found)
                    offset = float(walks.distances[own].mean())
                    found.append(
                        Piece(int(tracks[stretch]), enters, leaves, route, len(own), offset)
                    )
        return _Found(self._positioned(found), piece_of, walks.slots < 0, cuts)

    def _positioned(self, pieces: list[Piece]) -> list[Piece]:
        """Turn the pieces' ends from distances along their first and last edges into positions."""
        edges = np.array([piece.route[[0, -1]] for piece in pieces], np.int64).reshape(-1, 2)
        along = np.array([(piece.start, piece.goal) for piece in pieces], float).reshape(-1, 2)
        starts = self.snapper.positions(edges[:, 0].copy(), along[:, 0].copy(), True)
        goals = self.snapper.positions(edges[:, 1].copy(), along[:, 1].copy(), False)
        return [
            piece._replace(start=start, goal=goal)
            for piece, start, goal in zip(pieces, starts, goals, strict=True)
        ]
