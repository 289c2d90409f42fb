"""Match GPS points to a network, by the hidden Markov model of Newson and Krumm (2009).

A state is a place on an edge near a point. It costs (distance / sigma)² / 2, and a move between
states costs the difference between the way by road and the way as the crow flies, over beta.
"""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from margem import Floats, InputError, Ints
from margem_planning.formats.networks.shapes import between
from margem_planning.formats.tracks.tables import Tracks
from margem_planning.maps.network import Network
from margem_planning.maps.places import DEGREES, offsets

_PIECES_TRIED, _STATES, _WINDOW = 48, 10, 32
_REACH = 3
"""How far a point may be from any edge, and a detour from its points, in usual edges."""


class _States(NamedTuple):
    """For each point and each of its states: the edge, how far along it, and how far off it."""

    edges: np.ndarray
    along: np.ndarray
    off: np.ndarray


class _Pieces:
    """A network's edges in the plane, cut into short straight pieces that a tree can find."""

    def __init__(self, lines: Any, crs: str | None) -> None:
        self.origin = origin = lines.points[0]
        self.scale = offsets(origin - 0.5, origin + 0.5, crs) if crs == DEGREES else 1
        corners = (lines.points - origin) * self.scale
        steps = np.diff(corners, axis=0, append=corners[-1:])
        steps[lines.starts[1:] - 1] = 0
        sizes = np.hypot(*steps.T)
        self.length = np.add.reduceat(sizes, lines.starts[:-1])
        self.usual = max(float(np.median(self.length)), float(self.length.mean()) / 2, 1e-9)
        counts = np.ceil(sizes * 3 / self.usual).astype(int)
        counts[lines.starts[:-1]] = np.maximum(counts[lines.starts[:-1]], 1)
        step = np.repeat(np.arange(len(steps)), counts)
        share = (np.arange(len(step)) - (np.cumsum(counts) - counts)[step]) / counts[step]
        self.edge = np.searchsorted(lines.starts, step, "right") - 1
        self.start = corners[step] + share[:, None] * steps[step]
        self.vector = steps[step] / counts[step, None]
        before = np.cumsum(sizes) - sizes
        self.along = before[step] - before[lines.starts[self.edge]] + share * sizes[step]
        self.tree = KDTree(self.start + self.vector / 2)

    def edges_near(self, points: Floats) -> Ints:
        margin = _REACH * self.usual + np.abs(np.diff(points, axis=0)).max()
        low, high = points.min(axis=0), points.max(axis=0)
        radius = (high - low).max() / 2 + margin
        return self.edge[self.tree.query_ball_point((low + high) / 2, radius, np.inf)]


_PIECES = WeakKeyDictionary[Network, _Pieces]()
"""Kept for the network's next file of tracks."""


class Matcher:
    """Matches the points of `tracks`, given in the network's own coordinates."""

    def __init__(self, network: Network, tracks: Tracks, points: Floats) -> None:
        if network.geometry is None:
            raise InputError(
                f"{tracks.path} holds points, but the network has no coordinates; "
                "give its node table too, or give the routes as edge ids"
            )
        self.network, self.tracks, crs = network, tracks, network.geo.crs
        if network not in _PIECES:
            _PIECES[network] = _Pieces(network.geometry, crs)
        self.pieces = pieces = _PIECES[network]
        self.length, self.points = pieces.length, (points - pieces.origin) * pieces.scale
        self.states = self._states()
        if not (near := self.states.off[:, 0] <= _REACH * pieces.usual).all():
            away = f"{self.states.off[near.argmin(), 0]:,.0f}{' m' * (crs == DEGREES)}"
            tracks.refuse(near.argmin(), f"the point is off the map: no edge is within {away}")
        self.sigma = max(1.5 * float(np.median(self.states.off[:, 0])), pieces.usual / 100)

    def nearest_nodes(self) -> Ints:
        """Return, for each point, the nearer end of the nearest edge."""
        edges, along = self.states.edges[:, 0], self.states.along[:, 0]
        past_half = 2 * along > self.length[edges]
        return np.where(past_half, self.network.heads[edges], self.network.tails[edges])

    def routes(self) -> list[Ints]:
        """Return the likeliest edges of each route."""
        return [self._route(rows) for rows in self.tracks.split(np.arange(len(self.points)))]

    def _states(self) -> _States:
        pieces, count = self.pieces, min(_PIECES_TRIED, len(self.pieces.edge))
        points = np.nan_to_num(self.points, nan=1e15).clip(-1e15, 1e15)
        found = []
        for block in np.array_split(points, len(points) // 8192 + 1):
            near = pieces.tree.query(block, list(range(1, count + 1)))[1]
            vector, away = pieces.vector[near], block[:, None] - pieces.start[near]
            size = np.maximum(np.hypot(vector[..., 0], vector[..., 1]), 1e-30)
            share = ((away * vector).sum(axis=2) / size**2).clip(0, 1)
            off = np.linalg.norm(away - share[..., None] * vector, axis=2)
            states = _States(pieces.edge[near], pieces.along[near] + share * size, off)
            states = _picked(states, np.lexsort([states.off, states.edges]))
            states.off[:, 1:][states.edges[:, 1:] == states.edges[:, :-1]] = np.inf
            found.append(_picked(states, np.argsort(states.off, kind="stable")[:, :_STATES]))
        return _States(*map(np.concatenate, zip(*found, strict=True)))

    def _route(self, rows: Ints) -> Ints:
        rows = self._thinned(rows)
        edges, along, off = (part[rows] for part in self.states)
        costs = (off / self.sigma) ** 2 / 2
        total, trail = costs[0], []
        for step in range(len(rows) - 1):
            if step % _WINDOW == 0:
                window = slice(step, step + _WINDOW + 1)
                ways = _Ways(self, self.points[rows[window]], edges[window])
            before, after = edges[step, :, None], edges[step + 1]
            ahead = along[step + 1] - along[step, :, None]
            road = self.length[before] + ways.distances(before, after) + ahead
            stays = (before == after) & (ahead > -4 * self.sigma)
            road[stays] = ahead[stays]
            crow = np.hypot(*(self.points[rows[step + 1]] - self.points[rows[step]]))
            moves = total[:, None] + abs(road - crow) / (self.sigma + crow / 10)
            moves += 4 * (self.network.tails[before] == self.network.heads[after]) * ~stays
            trail.append((moves.argmin(axis=0), stays, ways))
            total = moves.min(axis=0) + costs[step + 1]
            if np.isinf(total.min()):
                self.tracks.refuse(
                    rows[step + 1], "the route is broken: no way leads to this point"
                )
        state = last = int(total.argmin())
        route = [edges[-1, state]]
        for step, (best, stays, ways) in reversed(list(enumerate(trail))):
            if not stays[best[state], state]:
                before = edges[step, best[state]]
                route += [*ways.backwards(before, route[-1]), before]
            state = best[state]
        # An edge at either end counts only if the track covers half of it.
        if len(route) > 1 and 2 * along[0, state] > self.length[route[-1]]:
            route.pop()
        if len(route) > 1 and 2 * along[-1, last] < self.length[route[0]]:
            route.pop(0)
        return np.array(route[::-1], np.int64)

    def _thinned(self, rows: Ints) -> Ints:
        """Leave out points that have moved no more than the noise."""
        kept, points = [0], self.points[rows].view(complex).ravel().tolist()
        for place in range(1, len(points)):
            if abs(points[place] - points[kept[-1]]) > 4 * self.sigma or place == len(points) - 1:
                kept.append(place)
        return rows[kept]


class _Ways:
    """The shortest ways onward from some edges, within the part of a network near some points."""

    def __init__(self, matcher: Matcher, points: Floats, edges: Ints) -> None:
        network = matcher.network
        rows = np.union1d(matcher.pieces.edges_near(points), edges)
        self.network, self.nodes = network, np.union1d(network.tails[rows], network.heads[rows])
        tails, heads = (
            np.searchsorted(self.nodes, e[rows]) for e in (network.tails, network.heads)
        )
        self.local = tails, heads, matcher.length[rows]
        once = np.unique(between(*self.local, tails, heads))
        self.rows, self.sources = rows, np.unique(network.heads[edges])
        size = len(self.nodes)
        ends = tails[once].astype(np.int32), heads[once].astype(np.int32)
        graph = csr_array((matcher.length[rows[once]] + 1e-9, ends), shape=(size, size))
        starts = np.searchsorted(self.nodes, self.sources)
        self.lengths, self.previous = dijkstra(graph, indices=starts, return_predecessors=True)

    def _between(self, before: Any, after: Any) -> tuple[Any, Any]:
        source = np.searchsorted(self.sources, self.network.heads[before])
        return source, np.searchsorted(self.nodes, self.network.tails[after])

    def distances(self, before: Ints, after: Ints) -> Floats:
        """Return the length of road from the end of each edge `before` to the start of `after`."""
        return self.lengths[self._between(before, after)]

    def backwards(self, before: int, after: int) -> list[int]:
        """Return the edges between two edges, last first."""
        source, node = self._between(before, after)
        nodes = [node]
        while (node := self.previous[source, node]) >= 0:
            nodes.append(node)
        if len(nodes) == 1:
            return []
        return self.rows[between(*self.local, np.array(nodes[1:]), np.array(nodes[:-1]))].tolist()


def _picked(states: _States, order: Ints) -> _States:
    return _States(*(np.take_along_axis(part, order, axis=1) for part in states))
