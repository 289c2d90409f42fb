"""Lay out the panels, routes and legends. `grids` and `networks` paint the maps themselves."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from matplotlib import patheffects
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure, FigureBase
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

import margem
from margem_planning.explain.evaluation import shortest_routes
from margem_planning.maps.grid import Grid
from margem_planning.maps.network import Network
from margem_planning.pictures.colours import BARRIER, COSTS, INK, Palette
from margem_planning.pictures.grids import GridPainter
from margem_planning.pictures.networks import NetworkPainter
from margem_planning.surfaces import cost_surface

_MAPS, _ROUTES, _CLASSES = 6, 5, 12
_STYLES: dict[str, dict[str, Any]] = {
    "shortest": {"color": INK, "linewidth": 1.1, "linestyle": (0, (3, 2.5)), "zorder": 4},
    "observed": {"color": "#27c4f4", "linewidth": 5.5, "alpha": 0.85, "zorder": 3},
    "planned": {"color": "#e0143c", "linewidth": 2, "zorder": 5},
}
_ENDS = {"start": ("o", "white"), "goal": ("s", INK)}


@attrs.define(eq=False)
class Scene:
    """One map, its cost for each cell or edge, and its routes, by the kinds in `_STYLES`."""

    map: Grid | Network
    costs: np.ndarray
    routes: Mapping[str, Sequence[Any]]
    title: str = ""


def draw(figure: FigureBase, model: margem.Model, data: margem.Data, predictions: Any) -> None:
    """Draw the first few maps of some data, each with a few of its trips."""
    task, numbers = model.composition_.task, defaultdict(list)
    for number, trip in enumerate(data.X):
        numbers[trip.map].append(number)
    batches = data.source if isinstance(data.source, list) else []
    names, scenes = {batch.map: batch.map_name for batch in batches}, []
    for place, (map, own) in enumerate(list(numbers.items())[:_MAPS], 1):
        count = min(len(own), _ROUTES)
        shown = [own[k * len(own) // count] for k in range(count)]
        routes = {
            "observed": [] if data.y is None else [data.y[k] for k in shown],
            "shortest": shortest_routes(task, task.inputs([data.X[k] for k in shown])),
            "planned": [predictions[k] for k in shown],
        }
        notes = [names.get(map, f"map {place} of {len(numbers)}" * (len(numbers) > 1))]
        notes.append(f"{count} of {len(own):,} routes" * (count < len(own)))
        scenes.append(Scene(map, cost_surface(model, map), routes, ", ".join(filter(None, notes))))
    draw_scenes(figure, scenes)


def draw_scenes(figure: FigureBase, scenes: Sequence[Scene], learned: bool = True) -> None:
    """Draw each scene's costs; if they were `learned`, beside the terrain that explains them."""
    painters = [_painter(scene, learned) for scene in scenes]
    sides = 1 + learned
    across = min(len(scenes), 1 if len(scenes) < 2 else 2 if painters[0].aspect < 1.2 else 3)
    down = -(-len(scenes) // across)
    if isinstance(figure, Figure):
        aspect = float(np.clip(max(painter.aspect for painter in painters), 0.35, 1.6))
        width = min(5.6 if learned else 8, 16 / (across * sides), 7.5 / aspect)
        figure.set_size_inches(width * across * sides + 1, (width * aspect + 0.4) * down + 0.9)
    panels = figure.subplots(down, across * sides, squeeze=False).reshape(-1, sides)
    norm, unit = _scale(np.concatenate([painter.costs.ravel() for painter in painters]), learned)
    palette = Palette(label for painter in painters for label in painter.labels)
    for scene, painter, pair in zip(scenes, painters, panels, strict=False):
        painter.paint_costs(pair[-1], painter.costs / unit, norm)
        _routes(pair[-1], painter, scene.routes, "observed", len(scenes) > 1)
        titles = ["Learned cost" if learned else "Cost"]
        if learned:
            painter.paint_terrain(pair[0], palette)
            _routes(pair[0], painter, scene.routes, "shortest", len(scenes) > 1)
            titles.insert(0, painter.subject)
        titles[0] = (
            scene.title if len(scenes) > 1 else ": ".join(filter(None, [titles[0], scene.title]))
        )
        for axes, title in zip(pair, titles, strict=True):
            axes.set_title(title, loc="left", color=INK, fontsize=12 if len(scenes) == 1 else 8)
    for axes in panels.ravel():
        axes.set_axis_off()
    _colour_bar(figure, panels, norm, learned)
    _legend(figure, scenes, painters, palette if learned else None, unit)


def _painter(scene: Scene, learned: bool) -> Any:
    if isinstance(scene.map, Grid):
        return GridPainter(scene.map, scene.costs)
    return NetworkPainter(scene.map, scene.costs, scene.routes["planned"], per_length=learned)


def _scale(costs: np.ndarray, learned: bool) -> tuple[Normalize, float]:
    """Choose the range of the colours. Learned costs are shown as multiples of the cheapest."""
    costs = costs[np.isfinite(costs)]
    low, high = np.quantile(costs, [0.01, 0.97] if learned else [0, 1]) if costs.size else (1, 1)
    unit = low if learned and low > 0 else 1.0
    if low > 0 and high > 4 * low:
        return LogNorm(low / unit, high / unit), unit
    return Normalize(low / unit, max(high, low + 0.05 * abs(low), low + 1e-12) / unit), unit


def _routes(axes: Any, painter: Any, routes: Mapping[str, Any], rival: str, small: bool) -> None:
    size = 0.6 if small else 1
    for kind in (rival, "planned"):
        for route in routes.get(kind, ()):
            line = painter.line(route)
            style = _STYLES[kind] | {"linewidth": _STYLES[kind]["linewidth"] * size}
            if kind == "planned":
                style["path_effects"] = [
                    patheffects.withStroke(linewidth=3.2 * size, foreground="w")
                ]
            axes.plot(*line.T, solid_capstyle="round", scalex=False, scaley=False, **style)
    for line in map(painter.line, routes["planned"]):
        for point, (marker, colour) in zip(line[[0, -1]], _ENDS.values(), strict=True):
            look = {"mfc": colour, "mec": INK if marker == "o" else "white", "ms": 6.5 * size}
            axes.plot(*point, marker, zorder=6, clip_on=False, scalex=False, scaley=False, **look)


def _colour_bar(figure: FigureBase, panels: Any, norm: Any, learned: bool) -> None:
    bar = figure.colorbar(ScalarMappable(norm, COSTS), ax=panels, aspect=32, pad=0.015, shrink=0.9)
    bar.set_label("relative cost per unit of length" if learned else "cost")
    bar.outline.set_visible(False)
    low, high = norm.vmin, norm.vmax
    if isinstance(norm, LogNorm):
        steps = (1, 2, 3, 5) if high < 200 * low else (1,)
        powers = range(int(np.log10(low)) - 1, int(np.log10(high)) + 1)
        ticks = [step * 10.0**power for power in powers for step in steps]
        bar.set_ticks([tick for tick in ticks if 0.999 * low <= tick <= high])
        bar.minorticks_off()
    bar.ax.yaxis.set_major_formatter("{x:g}" + "×" * learned)


def _legend(
    figure: FigureBase,
    scenes: Sequence[Scene],
    painters: Sequence[Any],
    palette: Palette | None,
    unit: float,
) -> None:
    """List the kinds of route, then the classes with their usual cost, cheapest first."""
    entries: list[tuple[Any, str]] = [
        (Line2D([], [], **style), f"{kind} route")
        for kind, style in reversed(_STYLES.items())
        if any(len(scene.routes.get(kind, ())) for scene in scenes)
    ]
    for end, (marker, colour) in _ENDS.items() if entries else ():
        entries.append((Line2D([], [], ls="", marker=marker, mfc=colour, mec=INK), end))
    found = defaultdict(list)
    for painter in painters if palette else ():
        for number, label in enumerate(painter.labels):
            found[label].append(painter.costs[painter.classes == number])
    usual = {label: np.concatenate(costs) for label, costs in found.items()}
    usual = {label: costs[np.isfinite(costs)] for label, costs in usual.items()}
    common = sorted((label for label in usual if usual[label].size), key=lambda k: -usual[k].size)
    medians = sorted((np.median(usual[label]), label) for label in common[:_CLASSES])
    unit = medians[0][0] if medians and medians[0][0] > 0 else unit
    classes = [
        (Patch(color=palette[k]), f"{k[:24]}: {at / unit:.1f}×") for at, k in medians if palette
    ]
    if any(painter.has_barriers for painter in painters):
        classes.append((Patch(color=BARRIER), "barrier"))
    if entries := _by_rows(entries, classes):
        columns = max(5, min(len(classes), 7))
        handles, labels = zip(*entries, strict=True)
        figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)


def _by_rows(first: list[tuple[Any, str]], rest: list[tuple[Any, str]]) -> list[tuple[Any, str]]:
    """Order entries for a legend that fills by columns, so that `first` has a row of its own."""
    columns, blank = max(5, min(len(rest), 7)), (Patch(visible=False), "")
    rows = [row for row in (first, rest[:columns], rest[columns:]) if row]
    return [row[k] if k < len(row) else blank for k in range(columns) for row in rows]
