"""Draw the trips that were cut from tracks, and the fixes that were dropped, on their map."""

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

import margem
from margem import Floats
from margem_planning.formats.reading import Batch
from margem_planning.formats.tracks.locating import locator_for
from margem_planning.maps.grid import Grid
from margem_planning.maps.network import Network
from margem_planning.maps.trip import Trip
from margem_planning.tracks.fixes import Fate
from margem_planning.tracks.streets import lines_in_metres

_MAPS, _TRIPS, _FIXES, _PIXELS = 4, 3000, 20_000, 1500
"""How much is drawn. Past these, an even sample stands for the whole."""
_TRIP = "#0072b2"
_DROPPED = {
    Fate.OFF_THE_MAP: "#555555",
    Fate.ON_NO_STREET: "#e69f00",
    Fate.ON_A_BARRIER: "#e69f00",
    Fate.IN_A_LONG_STOP: "#009e73",
    Fate.IN_TOO_SHORT_A_TRIP: "#cc79a7",
    Fate.MARKED_AS_AN_OUTLIER: "#000000",
    Fate.STRAY: "#d50000",
}


def draw_trips(figure: Figure, data: margem.Data) -> None:
    """Draw a panel for each of the first few maps."""
    maps = list(dict.fromkeys(batch.map for batch in data.source))[:_MAPS]
    figure.set_size_inches(11, 8 * len(maps))
    for axes, map in zip(figure.subplots(len(maps), squeeze=False)[:, 0], maps, strict=True):
        batches = [batch for batch in data.source if batch.map is map]
        routes = [pair for pair in zip(data.X, data.y, strict=True) if pair[0].map is map]
        view = _GridView(map) if map.kind == "grid" else _NetworkView(map)
        view.paint(axes)
        lines = [view.line(*pair) for pair in _sample(routes, _TRIPS)]
        style: dict[str, Any] = {"color": _TRIP, "linewidth": 1.4}
        axes.add_collection(
            LineCollection(lines, alpha=max(0.2, len(lines) ** -0.2), **style), False
        )
        axes.plot([], [], label=f"{len(routes):,} trips", **style)
        ends = np.array([line[[0, -1]] for line in lines]).reshape(-1, 2)
        axes.scatter(*ends.T, s=max(3, 200 / len(ends) ** 0.5), color=_TRIP, linewidths=0)
        _dropped(axes, view, [batch for batch in batches if len(batch.account.fates)])
        axes.set_title(f"Trips on {batches[0].map_name}", parse_math=False)
        axes.set(xticks=[], yticks=[])
        axes.legend(
            loc="upper center", bbox_to_anchor=(0.5, 0), ncols=4, frameon=False, markerscale=2
        )


def _dropped(axes: Any, view: _GridView | _NetworkView, batches: list[Batch]) -> None:
    if not batches:
        return
    points = np.concatenate([view.fixes(batch) for batch in batches])
    fates = np.concatenate([batch.account.fates for batch in batches if batch.account])
    for fate, colour in _DROPPED.items():
        if len(own := points[fates == fate]):
            label = f"{fate.label}: {len(own):,}"
            axes.scatter(
                *_sample(own, _FIXES).T, s=7, color=colour, linewidths=0, label=label, zorder=3
            )


def _sample(items: Any, most: int) -> Any:
    return items[:: len(items) // most + 1]


class _GridView:
    """Shows a grid's first layer in greys, with x as the column and y as the row."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid

    def paint(self, axes: Any) -> None:
        grid, step = self.grid, max(self.grid.shape) // _PIXELS + 1
        values = np.ma.array(grid.layers[::step, ::step, 0], mask=grid.blocked[::step, ::step])
        height, width = (np.mean(size) for size in grid.spacing)
        extent = (0, grid.shape[1], grid.shape[0], 0)
        axes.set_facecolor("#333333")
        axes.imshow(
            values, "Greys", vmax=2.5 * float(np.ptp(values)) + float(values.min()), extent=extent
        )
        axes.set(aspect=height / width, autoscale_on=False)

    def line(self, trip: Trip, route: Any) -> Floats:
        return route[:, ::-1] + 0.5

    def fixes(self, batch: Batch) -> Floats:
        return locator_for(self.grid).places(batch.tracks)[:, ::-1]


class _NetworkView:
    """Shows a network's streets in its own plane."""

    def __init__(self, network: Network) -> None:
        self.network = network

    def paint(self, axes: Any) -> None:
        lines = lines_in_metres(self.network)
        axes.plot(
            *np.insert(lines.points, lines.starts[1:], np.nan, axis=0).T,
            "#c8c8c8",
            lw=0.5,
            zorder=1,
        )
        axes.set_aspect("equal")
        axes.autoscale_view()
        axes.autoscale(False)

    def line(self, trip: Trip, route: Any) -> Floats:
        return self.network.plane.metres(
            locator_for(self.network).line(trip, route), self.network.crs
        )

    def fixes(self, batch: Batch) -> Floats:
        return locator_for(self.network).places(batch.tracks)
