"""Draw a classifier: its boundary if rows have two numbers, else its confusion matrix."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap

from margem import Data, Floats, Model
from margem_labels.columns import coding, labelling, matrices
from margem_labels.common import figures
from margem_labels.common.row_task import RowTask

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import FigureBase

_GRID = 240
_MOST_POINTS = 5000
_MOST_CLASSES = 30


def draw(task: RowTask, figure: FigureBase, model: Model, data: Data, predictions: Any) -> None:
    axes, inputs = figure.subplots(), task.inputs(data.X)
    flat = task.n_features_in_ == 2 and not (task.coding and task.coding["categories"])
    if flat and "precomputed" not in model.composition_.capabilities:
        labels = labelling.as_labels(predictions if data.y is None else data.y)
        points = coding.raw_rows(matrices.stacked(inputs), task.coding)
        _boundary(task, axes, model, _dense(points), labels)
    elif data.y is not None:
        _confusion(axes, *figures.confusion(data.y, predictions))
    else:
        names, counts = _commonest(*figures.confusion(predictions, predictions))
        axes.barh(range(len(names)), counts.diagonal(), tick_label=names)
        axes.set(xlabel="rows predicted")
    if data.y is not None:
        axes.set_title(f"accuracy {task.score(inputs, data.y, predictions):.1%}")


def _boundary(task: RowTask, axes: Axes, model: Model, points: Floats, labels: Any) -> None:
    count, classes = len(task.classes_), task.classes_
    colours = colormaps["tab10"](np.arange(count) % 10)
    pad = 0.06 * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1.0)
    low, high = points.min(axis=0) - pad, points.max(axis=0) + pad
    x, y = np.meshgrid(*np.linspace(low, high, _GRID).T)
    grid = np.column_stack([x.ravel(), y.ravel()])
    if count == 2:
        lead = model.decision_function(grid).reshape(x.shape)
        axes.contourf(x, y, lead, [-1e300, 0, 1e300], colors=colours, alpha=0.12)
        _level(axes, x, y, lead, [0.0], "solid", "boundary")
        if "certified" in model.composition_.capabilities:
            _level(axes, x, y, lead, [-1.0, 1.0], "dashed", "margins")
    else:
        regions = labelling.numbered(model.predict(grid), classes).reshape(x.shape)
        shades = ListedColormap(colours)
        axes.pcolormesh(x, y, regions, cmap=shades, clim=(0, count), alpha=0.15, rasterized=True)
    shown = slice(None, None, 1 + len(points) // _MOST_POINTS)
    points, numbers = points[shown], labelling.numbered(labels, classes)[shown]
    for number in np.unique(numbers):
        name = f"class {classes[number]}" if number >= 0 else "other classes"
        style: dict[str, Any] = {
            "color": colours[number] if number >= 0 else "grey",
            "label": name[:36],
        }
        own = points[numbers == number]
        axes.scatter(own[:, 0], own[:, 1], s=12, linewidths=0, **style)
    if (support := getattr(model, "support_vectors_", None)) is not None:
        rings = _dense(support[:_MOST_POINTS])
        style = {"facecolors": "none", "edgecolors": "black", "label": "support vectors"}
        axes.scatter(rings[:, 0], rings[:, 1], s=40, linewidths=0.6, **style)
    across, up = task.names or ("first column", "second column")
    axes.set(xlabel=across, ylabel=up, xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    if count <= 10:
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=3, frameon=False)


def _level(
    axes: Axes, x: Floats, y: Floats, lead: Floats, levels: list[float], style: str, name: str
) -> None:
    if levels := [level for level in levels if lead.min() < level < lead.max()]:
        axes.contour(x, y, lead, levels, colors="black", linestyles=style, linewidths=1.2)
        axes.plot([], [], color="black", linestyle=style, linewidth=1.2, label=name)


def _dense(rows: Any) -> Floats:
    return rows if isinstance(rows, np.ndarray) else rows.toarray()


def _commonest(labels: list[Any], counts: np.ndarray) -> tuple[list[str], np.ndarray]:
    kept = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:_MOST_CLASSES])
    return [str(labels[number])[:30] for number in kept], counts[np.ix_(kept, kept)]


def _confusion(axes: Axes, labels: list[Any], counts: np.ndarray) -> None:
    names, counts = _commonest(labels, counts)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for true, predicted in np.argwhere(counts):
        colour = "white" if shares[true, predicted] > 0.5 else "black"
        text, size = str(counts[true, predicted]), min(11, 150 / len(names))
        axes.text(predicted, true, text, ha="center", va="center", color=colour, size=size)
    axes.set_xticks(range(len(names)), names, rotation=90 * (max(map(len, names)) > 3))
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="predicted", ylabel="true")
