"""Draw the scores of the first few problems, with the predicted and the true pairs."""

from typing import TYPE_CHECKING, Any

import numpy as np

from margem import Data, Model, Task

if TYPE_CHECKING:
    from matplotlib.figure import FigureBase

_SHOWN = 4


def draw(task: Task, figure: FigureBase, model: Model, data: Data, predictions: Any) -> None:
    inputs = task.inputs(data.X)
    truth = None if data.y is None else task.outputs(inputs, data.y)
    count = min(len(inputs), _SHOWN)
    panels = figure.subplots(*((2, 2) if count == _SHOWN else (1, count)), squeeze=False).flat
    keys = (model.layout_ or {}).get("keys", ("row", "column"))
    for number, (axes, x) in enumerate(zip(panels, data.X, strict=False)):
        allowed = inputs[number].allowed
        scores = np.where(allowed, model.part_scores(x).reshape(allowed.shape), np.nan)
        image = axes.imshow(scores, cmap="YlGn_r" if task.minimises else "YlGn", aspect="auto")
        figure.colorbar(image, ax=axes, label="cost" if task.minimises else "score")
        size, title = min(130, (170 / max(allowed.shape)) ** 2 + 3), f"problem {number + 1}"
        axes.scatter(*predictions[number].T[::-1], s=size / 4, color="tab:red", label="predicted")
        if truth:
            ring: dict[str, Any] = {"facecolors": "none", "edgecolors": "black", "label": "chosen"}
            axes.scatter(*truth[number].T[::-1], s=size, **ring)
            share = task.score([inputs[number]], [truth[number]], [predictions[number]])
            title += f": {share:.0%} of pairs found"
        axes.set(title=title, xlabel=keys[-1], ylabel=keys[-2])
        axes.locator_params(integer=True)
    legend = axes.get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=2, frameon=False)
