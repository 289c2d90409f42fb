"""Paint a network, from a few streets to a whole city."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.patches import Rectangle
from matplotlib.path import Path

from margem import Floats, Ints
from margem_planning.maps.network import Network
from margem_planning.maps.polylines import Polylines
from margem_planning.pictures.colours import COSTS
from margem_planning.pictures.layout import node_places

_PLAIN, _NIGHT = "#b5b9c2", "#15171b"
_WIDTHS = {"motorway": 2.2, "trunk": 2.2, "primary": 2.0, "secondary": 1.7, "tertiary": 1.4}
"""How much wider than a side street each class of main road is drawn."""
_PANEL_POINTS = 420
"""About how wide a panel is, in the unit of line widths."""
_SHADES = 48
_EDGES_PER_PATH = 5000
_FEWEST_TO_CROP = 2000
"""A network of more edges is cropped to where its routes are, or to where its streets are."""


class NetworkPainter:
    """Draws main roads wider and on top, and each direction of a street on its own right."""

    has_barriers = False
    subject = "Network"

    def __init__(
        self, network: Network, costs: Floats, routes: Sequence[Any], per_length: bool
    ) -> None:
        self.network = network
        lengths = np.where(network.length, network.length, np.nan)
        self.costs = costs / lengths if per_length else costs
        shown = [network.rows(route) for route in routes if len(route)]
        if (lines := network.geometry_in_metres) is None:
            nodes = node_places(network, shown[0] if shown else None)
            ends = np.column_stack([network.tails, network.heads]).ravel()
            lines = Polylines(nodes[ends], np.arange(network.n_sites + 1) * 2)
        self.lines = lines
        self._frame(shown)

        texts = [name for name, values in network.attributes.items() if values.dtype != float]
        self.variable = "highway" if "highway" in texts else next(iter(texts), "")
        self.labels, self.classes = list[str](), np.zeros(network.n_sites, int)
        if self.variable:
            labels, self.classes = np.unique(network.attributes[self.variable], return_inverse=True)
            self.labels = [label or "(missing)" for label in labels.tolist()]
        ranks = np.array([_WIDTHS.get(label, 1.0) for label in self.labels] or [1.0])[self.classes]
        self.width = width = np.clip(55 / max(len(self._visible), 1) ** 0.5, 0.15, 2.2)
        self._widths = np.minimum(width * ranks, width + 0.6 * (ranks - 1) + 0.1)

    def _frame(self, routes: Sequence[Ints]) -> None:
        """Choose the region to show, and find the edges in it."""
        points = self.lines.points
        low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
        if len(self.lines) > _FEWEST_TO_CROP:
            if routes:
                taken = self.lines.take(np.concatenate(routes)).points
                first, last = np.nanmin(taken, axis=0), np.nanmax(taken, axis=0)
                margin = max(0.3 * (last - first).max(), 0.02 * (high - low).max())
            else:  # A ferry or a motorway may reach far beyond the town.
                first, last = np.nanquantile(points, [0.002, 0.998], axis=0)
                margin = 0.1 * (last - first).max()
            low, high = np.maximum(low, first - margin), np.minimum(high, last + margin)
        self._size = float((high - low).max()) or 1.0
        self._low, self._high = low - self._size / 30, high + self._size / 30
        width, height = self._high - self._low
        self.aspect = height / width
        reaches_low = np.maximum.reduceat(points, self.lines.starts[:-1]) >= self._low
        reaches_high = np.minimum.reduceat(points, self.lines.starts[:-1]) <= self._high
        self._visible = np.flatnonzero((reaches_low & reaches_high).all(axis=1))

    def line(self, route: Any) -> Floats:
        return self.lines.take(self.network.rows(route)).points

    def paint_terrain(self, axes: Any, palette: Mapping[str, str]) -> None:
        colours = to_rgba_array([palette[label] for label in self.labels] or [_PLAIN])
        self._paint(axes, self.lines, colours[self.classes], self._widths, self._widths)

    def paint_costs(self, axes: Any, costs: Floats, norm: Normalize) -> None:
        """Cheap edges are pale, so on a dark ground they stand out and dear ones recede."""
        shades = np.ma.round(norm(np.ma.masked_invalid(costs)) * _SHADES) / _SHADES
        axes.add_artist(
            Rectangle(tuple(self._low), *(self._high - self._low), color=_NIGHT, zorder=0)
        )
        self._paint(axes, self._to_the_right(), COSTS(shades), self._widths, self._widths)

    def paint_over(self, axes: Any, colours: Floats) -> None:
        """Draw an RGBA colour for each edge over the terrain, the most opaque on top."""
        colours = np.round(colours * _SHADES) / _SHADES
        widths = np.full(len(colours), max(2 * self.width, 1.2))
        self._paint(axes, self.lines, colours, widths, colours[:, 3])

    def _to_the_right(self) -> Polylines:
        """Move each line aside by half its width, so that both ways of a street show."""
        steps = np.diff(self.lines.points, axis=0)
        steps[self.lines.starts[1:-1] - 1] = 0
        steps /= np.maximum(np.hypot(*steps.T), 1e-300)[:, None]
        padded = np.pad(steps, ((1, 1), (0, 0)))
        east, north = (padded[:-1] + padded[1:]).T
        right = np.column_stack([north, -east]) / np.maximum(np.hypot(east, north), 1)[:, None]
        aside = self._widths[self.lines.owners, None] / 2 * self._size / _PANEL_POINTS
        return Polylines(self.lines.points + right * aside, self.lines.starts)

    def _paint(
        self, axes: Any, lines: Polylines, colours: Floats, widths: Floats, heights: Floats
    ) -> None:
        """Draw the edges that look alike as one path, which is far quicker than a path each."""
        edges = self._visible[colours[self._visible, 3] > 0]
        looks = np.column_stack([heights, widths, colours])[edges]
        order = np.lexsort(looks.T[::-1])
        edges, looks = edges[order], looks[order]
        begins = np.arange(len(edges)) % _EDGES_PER_PATH == 0
        begins[1:] |= (looks[1:] != looks[:-1]).any(axis=1)
        firsts, ordered = np.flatnonzero(begins), lines.take(edges)
        codes = np.full(len(ordered.points), Path.LINETO, np.uint8)
        codes[ordered.starts[:-1]] = Path.MOVETO
        cuts = ordered.starts[firsts[1:]]
        paths = PathCollection(
            list(map(Path, np.split(ordered.points, cuts), np.split(codes, cuts), strict=True)),
            facecolors="none",
            edgecolors=looks[firsts, 2:],
            linewidths=looks[firsts, 1],
            capstyle="round",
            joinstyle="round",
            snap=False,
            zorder=2,
            rasterized=len(edges) > 20_000,
        )
        axes.add_collection(paths, autolim=False)
        (left, bottom), (right, top) = self._low, self._high
        axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
