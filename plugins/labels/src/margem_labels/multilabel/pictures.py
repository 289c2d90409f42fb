"""Draw how well each label is found, and the links between labels."""

from typing import TYPE_CHECKING, Any

import numpy as np

from margem import Ints

if TYPE_CHECKING:
    from matplotlib.figure import FigureBase

_MOST_LABELS = 40


def draw(
    figure: FigureBase,
    labels: list[Any],
    truth: np.ndarray,
    found: np.ndarray,
    tree_order: Ints,
    links: list[dict[str, Any]],
    labelled: bool,
) -> None:
    """Draw bars from the true and the predicted 0/1 matrices, which are one unless `labelled`."""
    arcs, bars = figure.subplots(1, 2, sharey=True, width_ratios=(1, 4))
    common = set(np.argsort(-truth.sum(axis=0, dtype=int), kind="stable")[:_MOST_LABELS])
    order = [*tree_order, *range(len(tree_order), len(labels))]
    shown = [number for number in order if number in common]
    places = {labels[number]: place for place, number in enumerate(shown)}
    kinds = [("found" if labelled else "predicted", truth & found, "tab:blue")]
    if labelled:
        kinds += [("missed", truth > found, "silver"), ("wrongly given", truth < found, "tab:red")]
        exact = (truth == found).all(axis=1).mean()
        bars.set_title(f"{(truth == found).mean():.1%} of decisions right, {exact:.1%} of sets")
    left = np.zeros(len(shown))
    for name, table, colour in kinds:
        counts = table.sum(axis=0)[shown]
        bars.barh(range(len(shown)), counts, left=left, color=colour, label=name)
        left += counts
    bars.set_yticks(range(len(shown)), [str(label)[:30] for label in places])
    bars.tick_params(labelleft=True)
    bars.set(xlabel="rows", ylim=(len(shown) - 0.4, -0.6))
    links = [link for link in links if {link["label"], link["with"]} <= set(places)]
    angles, named = np.linspace(0, np.pi, 40), set()
    for link in links:
        top, bottom = places[link["label"]], places[link["with"]]
        radius, width = (bottom - top) / 2, abs(link["pull"]) / (abs(links[0]["pull"]) or 1)
        name, colour = ("go together", "tab:green") if link["pull"] > 0 else ("exclude", "purple")
        curve = -abs(radius) * np.sin(angles), top + radius * (1 - np.cos(angles))
        arcs.plot(*curve, color=colour, linewidth=0.5 + 3 * width, label=name * (name not in named))
        named.add(name)
    arcs.set_axis_off()
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
