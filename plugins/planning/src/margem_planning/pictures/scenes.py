"""Lay out the panels, routes and legends. A `Painter` draws each map itself."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from matplotlib import patheffects
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure, FigureBase
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

import margem
from margem_planning.explain.evaluation import shortest_routes
from margem_planning.maps.map import Map
from margem_planning.pictures import legends
from margem_planning.pictures.colours import BARRIER, COSTS, FACTORS, INK, Palette
from margem_planning.pictures.grids import GridPainter
from margem_planning.pictures.painters import Painter, painter_for
from margem_planning.surfaces import cost_surface, place_factors

_MAPS, _ROUTES = 6, 5
_STYLES: dict[str, dict[str, Any]] = {
    "shortest": {"color": INK, "linewidth": 1.1, "linestyle": (0, (3, 2.5)), "zorder": 4},
    "observed": {"color": "#27c4f4", "linewidth": 5.5, "alpha": 0.85, "zorder": 3},
    "planned": {"color": "#e0143c", "linewidth": 2, "zorder": 5},
}
_ENDS = {"start": ("o", "white"), "goal": ("s", INK)}


@attrs.define(eq=False)
class Scene:
    """One map, its cost for each cell or edge, and its routes, by the kinds in `_STYLES`."""

    map: Map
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
    draw_scenes(figure, scenes, model)


def draw_scenes(
    figure: FigureBase, scenes: Sequence[Scene], model: margem.Model | None = None
) -> None:
    """Draw each scene's costs; if a model learned them, beside the terrain that explains them."""
    learned = model is not None
    painters = [
        painter_for(scene.map, scene.costs, _of_kind(scene, "planned"), learned) for scene in scenes
    ]
    ratios = legends.class_ratios(model, painters[0]) if model else {}
    norm, unit, clipped = legends.cost_scale(painters, ratios, learned)
    labels = legends.commonest_labels(painters) if learned else []
    palette = Palette(labels)
    classes = legends.class_entries(labels, palette, ratios)
    if any(painter.has_barriers for painter in painters):
        classes.append((Patch(color=BARRIER), "barrier"))
    places = [place_factors(model, each.map) for each in scenes if model]
    has_places = any(factors is not None for factors in places)
    panels = _panels(figure, painters, 1 + learned + has_places, [text for _, text in classes])
    if has_places:
        _paint_places(figure, panels[:, 2], scenes, places)
        panels = panels[:, :2]
    for scene, painter, pair in zip(scenes, painters, panels, strict=False):
        painter.paint_costs(pair[-1], painter.costs / unit, norm)
        _routes(pair[-1], painter, scene, "observed", len(scenes) > 1)
        titles = ["Learned cost" if learned else "Cost"]
        if learned:
            painter.paint_terrain(pair[0], palette)
            _routes(pair[0], painter, scene, "shortest", len(scenes) > 1)
            titles.insert(0, painter.subject)
        titles[0] = ": ".join(filter(None, [titles[0] * (len(scenes) == 1), scene.title]))
        for axes, title in zip(pair, titles, strict=True):
            axes.set_title(title, loc="left", color=INK, fontsize=_title_size(scenes))
    label, ticks = ("relative cost per unit of length", "{x:g}×") if learned else ("cost", "{x:g}")
    legends.colour_bar(figure, panels, ScalarMappable(norm, COSTS), label, ticks, clipped)
    _add_legends(figure, scenes, classes)


def _paint_places(
    figure: FigureBase, panels: Any, scenes: Sequence[Scene], places: Sequence[Any]
) -> None:
    """Show on its own the part of each grid's costs that comes from places and not from layers."""
    most = np.exp(max(abs(np.log(factors)).max() for factors in places if factors is not None))
    norm = LogNorm(1 / most, most)
    for axes, scene, factors in zip(panels, scenes, places, strict=False):
        grid: Any = scene.map
        painter = GridPainter(grid, np.ones(grid.shape) if factors is None else factors)
        painter.paint_costs(axes, painter.costs, norm, FACTORS)
        axes.set_title("Of that, by place", loc="left", color=INK, fontsize=_title_size(scenes))
    legends.colour_bar(
        figure, panels, ScalarMappable(norm, FACTORS), "factor of the place", "{x:g}×"
    )


def _title_size(scenes: Sequence[Scene]) -> int:
    return 12 if len(scenes) == 1 else 8


def _of_kind(scene: Scene, kind: str) -> list[Any]:
    """Return a scene's routes of one kind, without those of trips that no route serves."""
    return [route for route in scene.routes.get(kind, ()) if len(route)]


def _panels(
    figure: FigureBase, painters: Sequence[Painter], sides: int, legend: Sequence[str]
) -> Any:
    """Size the figure for the maps and the legend of classes, and return each map's axes."""
    aspect = float(np.clip(max(painter.aspect for painter in painters), 0.35, 1.6))
    maps = min(len(painters), 1 if sides > 2 else 2 if aspect < 1.2 else 3)
    across, down = maps * sides, -(-len(painters) // maps)
    if len(painters) == 1 and aspect < 0.7:  # The panels of one wide map go above each other.
        across, down = 1, sides
    if isinstance(figure, Figure):
        width = min(11 if across == 1 else 5.6, 16 / across, 7.5 / aspect, 24 / (aspect * down))
        margin = 0.6 + 0.08 * max(map(len, legend)) if legend else 0
        height = max((width * aspect + 0.4) * down, 0.2 * len(legend) + 0.4)
        figure.set_size_inches(width * across + 1 + margin, height + 0.5)
    panels = figure.subplots(down, across, squeeze=False).reshape(-1, sides)
    for axes in panels.ravel():
        axes.set_axis_off()
    return panels


def _routes(axes: Any, painter: Painter, scene: Scene, rival: str, small: bool) -> None:
    size = 0.6 if small else 1
    for kind in (rival, "planned"):
        for route in _of_kind(scene, kind):
            line = painter.line(route)
            style = _STYLES[kind] | {"linewidth": _STYLES[kind]["linewidth"] * size}
            if kind == "planned":
                style["path_effects"] = [
                    patheffects.withStroke(linewidth=3.2 * size, foreground="w")
                ]
            axes.plot(*line.T, solid_capstyle="round", scalex=False, scaley=False, **style)
    for line in map(painter.line, _of_kind(scene, "planned")):
        for point, (marker, colour) in zip(line[[0, -1]], _ENDS.values(), strict=True):
            look = {"mfc": colour, "mec": INK if marker == "o" else "white", "ms": 6.5 * size}
            axes.plot(*point, marker, zorder=6, clip_on=False, scalex=False, scaley=False, **look)


def _add_legends(figure: FigureBase, scenes: Sequence[Scene], classes: Sequence[Any]) -> None:
    """List the kinds of route below the maps, and the classes beside them."""
    routes: list[tuple[Any, str]] = [
        (Line2D([], [], **style), f"{kind} route")
        for kind, style in reversed(_STYLES.items())
        if any(_of_kind(scene, kind) for scene in scenes)
    ]
    for end, (marker, colour) in _ENDS.items() if routes else ():
        routes.append((Line2D([], [], ls="", marker=marker, mfc=colour, mec=INK), end))
    for entries, place, columns in (routes, "lower", 5), (classes, "left", 1):
        if entries:
            handles, labels = zip(*entries, strict=True)
            options: Any = {"loc": f"outside {place} center", "frameon": False, "fontsize": 9}
            figure.legend(handles, labels, ncols=columns, **options)
