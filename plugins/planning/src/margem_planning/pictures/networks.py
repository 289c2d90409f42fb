"""Paint a network. One without coordinates is laid out from its lengths and bearings."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from scipy.sparse import csgraph, csr_array
from scipy.sparse.linalg import lsqr

from margem import Floats, Ints
from margem_planning.maps.network import Network
from margem_planning.maps.places import DEGREES
from margem_planning.pictures.colours import COSTS

_PIVOTS = 24


class NetworkPainter:
    """Draws each edge a little to its right, so that both ways of a street show."""

    has_barriers = False

    def __init__(
        self, network: Network, costs: Floats, routes: Sequence[Any], per_length: bool
    ) -> None:
        self.network, self.subject = network, "Network"
        self.costs = (
            costs / np.where(network.length, network.length, np.nan) if per_length else costs
        )
        if network.geometry is None:
            places = _places(network, network.rows(routes[0][:1]) if len(routes) else None)
            lines: Any = np.stack([places[network.tails], places[network.heads]], axis=1)
        else:
            lines = [np.asarray(line, float)[:, :2] for line in network.geometry]
        points = np.concatenate(lines)
        in_degrees = getattr(network.geo, "crs", None) == DEGREES
        squeeze = [np.cos(np.radians(np.nanmean(points[:, 1]))) if in_degrees else 1, 1]
        self.lines = [line * squeeze for line in lines]
        self.low, self.high = (end(points * squeeze, axis=0) for end in (np.nanmin, np.nanmax))
        self.size = float((self.high - self.low).max()) or 1.0
        width, height = self.high - self.low + self.size / 15
        self.aspect, self.width = height / width, float(np.clip(60 / len(lines) ** 0.5, 0.3, 2.2))
        texts = {n: at for n, at in network.attributes.items() if at.dtype.kind != "f"}
        kinds = texts.get("highway", next(iter(texts.values()), None))
        self.labels, self.classes = list[str](), np.zeros(len(lines), int)
        if kinds is not None:
            labels, self.classes = np.unique(kinds, return_inverse=True)
            self.labels = [label or "(missing)" for label in labels.tolist()]

    def line(self, route: Any) -> Floats:
        return np.concatenate([self.lines[row] for row in self.network.rows(route)])

    def paint_terrain(self, axes: Any, palette: Mapping[str, str]) -> None:
        colours = np.array([palette[label] for label in self.labels] or ["#b5b9c2"])
        self._show(axes, LineCollection(self.lines, colors=colours[self.classes]), self.width)

    def paint_costs(self, axes: Any, costs: Floats, norm: Normalize) -> None:
        shifted = []
        for line in self.lines:
            east, north = line[-1] - line[0]
            right = np.array([north, -east]) / (np.hypot(east, north) or 1)
            shifted.append(line + right * self.size * self.width / 700)
        self._show(axes, LineCollection(shifted, colors="#b9b4a8"), self.width + 0.7)
        colours = COSTS(norm(np.ma.masked_invalid(costs)))
        self._show(axes, LineCollection(shifted, colors=colours), self.width)

    def _show(self, axes: Any, lines: LineCollection, width: float) -> None:
        lines.set(linewidth=width, capstyle="round", rasterized=len(self.lines) > 20_000)
        axes.add_collection(lines, autolim=False)
        (left, bottom), (right, top) = self.low - self.size / 30, self.high + self.size / 30
        axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")


def _places(network: Network, edge: Ints | None) -> Floats:
    """Place the nodes that are joined to an edge, or else the most; the rest are NaN."""
    count, ends = len(network.nodes), np.stack([network.tails, network.heads]).astype(np.int32)
    once = np.unique(ends, axis=1, return_index=True)[1]
    graph = csr_array((network.length[once] + 1e-9, tuple(ends[:, once])), shape=(count, count))
    pieces = csgraph.connected_components(graph, directed=False)[1]
    inside = pieces == (np.bincount(pieces).argmax() if edge is None else pieces[ends[0, edge[0]]])
    places = np.full((count, 2), np.nan)
    if network.bearing is not None and np.isfinite(network.bearing).mean() > 0.9:
        places[inside] = _by_bearings(network)[inside]
    else:
        places[inside] = _by_distances(graph[inside][:, inside])
    return places


def _by_bearings(network: Network) -> Floats:
    """Find the places whose differences best match the edges, by least squares."""
    assert network.bearing is not None
    known = np.flatnonzero(np.isfinite(network.bearing).all(axis=1))
    headings = np.exp(1j * np.radians(network.bearing[known])).mean(axis=1)
    steps, rows = headings * network.length[known], np.tile(np.arange(len(known)), 2)
    signs, nodes = np.repeat([1.0, -1.0], len(known)), [network.heads[known], network.tails[known]]
    incidence = csr_array((signs, (rows, np.concatenate(nodes))), (len(known), len(network.nodes)))
    return np.column_stack(
        [lsqr(incidence, at, iter_lim=2000)[0] for at in (steps.imag, steps.real)]
    )


def _by_distances(graph: Any) -> Floats:
    """Scale the distances from a few far-apart nodes into the plane (pivot MDS)."""
    distances = [csgraph.dijkstra(graph, directed=False, indices=0)]
    for _ in range(_PIVOTS):
        farthest = np.min(distances, axis=0).argmax()
        distances.append(csgraph.dijkstra(graph, directed=False, indices=farthest))
    squares = np.square(distances).T
    squares -= squares.mean(axis=0) + squares.mean(axis=1, keepdims=True) - squares.mean()
    vectors, values, _ = np.linalg.svd(squares, full_matrices=False)
    return (vectors * np.sqrt(values))[:, [0, min(1, len(values) - 1)]]
