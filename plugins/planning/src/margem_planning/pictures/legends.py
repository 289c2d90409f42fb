"""The keys to a picture: its classes with their costs, and its colour scales."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import FigureBase
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, MaxNLocator

import margem
from margem_planning.pictures.colours import INK, OTHER, Palette
from margem_planning.pictures.painters import Painter

_LONGEST_NAME = 40


def class_ratios(model: margem.Model, painter: Painter) -> dict[str, float]:
    """Return the relative cost of each class that the painter shows, as `inspect` gives it."""
    by_variable: dict[str, dict[str, float]] = defaultdict(dict)
    for row in model.describe().get("costs", ()):
        by_variable[row["of"]][row["value"]] = row["ratio"]
    if painter.variable in by_variable:
        return by_variable[painter.variable]
    # A map's only layer may have another name than it had in training.
    return max(by_variable.values(), key=lambda own: len(own.keys() & painter.labels), default={})


def commonest_labels(painters: Sequence[Painter]) -> list[str]:
    counts = Counter[str]()
    for painter in painters:
        found = np.bincount(painter.classes[painter.classes >= 0], minlength=len(painter.labels))
        counts.update(dict(zip(painter.labels, found.tolist(), strict=False)))
    return [label for label, count in counts.most_common() if count]


def cost_scale(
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


def class_entries(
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


def colour_bar(
    figure: FigureBase, panels: Any, colours: Any, label: str, ticks: str, clipped: str = "neither"
) -> None:
    """Add a colour bar beside some panels, with an arrow at each end that is `clipped`."""
    bar = figure.colorbar(colours, ax=panels, aspect=32, pad=0.015, shrink=0.9, extend=clipped)
    bar.set_label(label)
    bar.outline.set_visible(False)
    low, high = colours.norm.vmin, colours.norm.vmax
    if high < 3 * low:
        bar.ax.yaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10]))
    elif isinstance(colours.norm, LogNorm):
        steps = (1, 1.5, 2, 3, 5, 7) if high < 20 * low else (1, 2, 5) if high < 200 * low else (1,)
        bar.ax.yaxis.set_major_locator(LogLocator(subs=steps, numticks=20))
    bar.minorticks_off()
    bar.ax.yaxis.set_major_formatter(ticks)
