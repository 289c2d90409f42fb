"""Lay out the panels, routes and legends. A `Painter` draws each map itself."""

from collections import Counter, defaultdict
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
from margem_planning.maps.map import Map
from margem_planning.pictures.colours import BARRIER, COSTS, INK, OTHER, Palette
from margem_planning.pictures.painters import Painter, painter_for
from margem_planning.surfaces import cost_surface

_MAPS, _ROUTES, _LONGEST_NAME = 6, 5, 40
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
    learned = bool(model)
    painters = [
        painter_for(scene.map, scene.costs, _of_kind(scene, "planned"), learned) for scene in scenes
    ]
    ratios = _ratios(model, painters[0]) if isinstance(model, margem.Model) else {}
    norm, unit, clipped = _scale(painters, ratios, learned)
    labels = _commonest_labels(painters) if learned else []
    palette = Palette(labels)
    classes = _class_entries(labels, palette, ratios)
    if any(painter.has_barriers for painter in painters):
        classes.append((Patch(color=BARRIER), "barrier"))
    panels = _panels(figure, painters, 1 + learned, [text for _, text in classes])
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
            axes.set_title(title, loc="left", color=INK, fontsize=12 if len(scenes) == 1 else 8)
    _colour_bar(figure, panels, norm, learned, clipped)
    _legends(figure, scenes, classes)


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


def _ratios(model: margem.Model, painter: Painter) -> dict[str, float]:
    """Return the relative cost of each class that the painter shows, as `inspect` gives it."""
    by_variable: dict[str, dict[str, float]] = defaultdict(dict)
    for row in model.describe().get("costs", ()):
        by_variable[row["of"]][row["value"]] = row["ratio"]
    if (variable := getattr(painter, "variable", None)) in by_variable:
        return by_variable[variable]
    # A map's only layer may have another name than it had in training.
    return max(by_variable.values(), key=lambda own: len(own.keys() & painter.labels), default={})


def _commonest_labels(painters: Sequence[Painter]) -> list[str]:
    counts = Counter[str]()
    for painter in painters:
        found = np.bincount(painter.classes[painter.classes >= 0], minlength=len(painter.labels))
        counts.update(dict(zip(painter.labels, found.tolist(), strict=False)))
    return [label for label, count in counts.most_common() if count]


def _scale(
    painters: Sequence[Painter], ratios: Mapping[str, float], learned: bool
) -> tuple[Normalize, float, str]:
    """Return the range of the colours, the cost that counts as 1, and the ends that are cut off.

    Learned costs are on the scale of the legend's ratios, or else relative to their median.
    """
    costs = np.concatenate([painter.costs.ravel() for painter in painters])
    expected = np.concatenate(
        [
            np.array([*(ratios.get(label, 1) for label in each.labels), 1])[each.classes].ravel()
            for each in painters
        ]
    )
    if not (known := np.isfinite(costs)).any():
        return Normalize(1, 2), 1.0, "neither"
    unit = float(np.median(costs[known] / expected[known]) or 1) if learned else 1.0
    costs = costs[known] / unit
    low, high = np.quantile(costs, [0.02, 0.95] if learned else [0, 1])
    low, high = (min(low, expected.min()), max(high, expected.max())) if learned else (low, high)
    below, above = bool(costs.min() < 0.99 * low), bool(costs.max() > 1.01 * high)
    clipped = ("neither", "min", "max", "both")[learned * (below + 2 * above)]
    if low > 0 and high > 4 * low:
        return LogNorm(low, high), unit, clipped
    return Normalize(low, max(high, low + 0.05 * abs(low), low + 1e-12)), unit, clipped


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


def _colour_bar(figure: FigureBase, panels: Any, norm: Any, learned: bool, clipped: str) -> None:
    colours = ScalarMappable(norm, COSTS)
    bar = figure.colorbar(colours, ax=panels, aspect=32, pad=0.015, shrink=0.9, extend=clipped)
    bar.set_label("relative cost per unit of length" if learned else "cost")
    bar.outline.set_visible(False)
    low, high = norm.vmin, norm.vmax
    if isinstance(norm, LogNorm):
        steps = (1, 1.5, 2, 3, 5, 7) if high < 20 * low else (1, 2, 5) if high < 200 * low else (1,)
        powers = range(int(np.log10(low)) - 1, int(np.log10(high)) + 1)
        ticks = [step * 10.0**power for power in powers for step in steps]
        bar.set_ticks([tick for tick in ticks if 0.999 * low <= tick <= high])
        bar.minorticks_off()
    bar.ax.yaxis.set_major_formatter("{x:g}" + "×" * learned)


def _class_entries(
    labels: Sequence[str], palette: Palette, ratios: Mapping[str, float]
) -> list[tuple[Any, str]]:
    """List the classes that have a colour of their own, cheapest first."""
    entries = []
    for label in sorted(palette, key=lambda label: (ratios.get(label, np.inf), label)):
        name = label if len(label) <= _LONGEST_NAME else label[: _LONGEST_NAME - 1] + "…"
        ratio = f": {float(f'{ratios[label]:.2g}'):g}×" if label in ratios else ""
        entries.append((Patch(facecolor=palette[label], edgecolor=INK, lw=0.3), name + ratio))
    if others := len(labels) - len(palette):
        entries.append((Patch(color=OTHER), f"{others} rarer class{'es' * (others > 1)}"))
    return entries


def _legends(figure: FigureBase, scenes: Sequence[Scene], classes: Sequence[Any]) -> None:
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
