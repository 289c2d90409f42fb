"""Draw the scores of the candidates in the first few choices."""

from typing import TYPE_CHECKING, Any

import numpy as np

from margem import Data, Model, Task

if TYPE_CHECKING:
    from matplotlib.figure import FigureBase

_SHOWN = 40


def draw(task: Task, figure: FigureBase, model: Model, data: Data, predictions: Any) -> None:
    axes, inputs = figure.subplots(), task.inputs(data.X)
    scores = [model.part_scores(x) for x in inputs[:_SHOWN]]
    places = np.arange(1, len(scores) + 1)
    every = places.repeat([len(row) for row in scores]), np.concatenate(scores)
    axes.scatter(*every, s=14, color="silver", label="candidate")
    picked = [row[pick] for row, pick in zip(scores, predictions, strict=False)]
    axes.scatter(places, picked, s=24, color="tab:blue", label="predicted")
    if data.y is not None:
        true = [row[pick] for row, pick in zip(scores, task.outputs(inputs, data.y), strict=False)]
        axes.scatter(places, true, s=90, facecolors="none", edgecolors="black", label="chosen")
        axes.set_title(f"{task.score(inputs, data.y, predictions):.1%} of {len(inputs)} right")
    axes.set(xlabel="choice", ylabel="cost" if task.minimises else "score")
    axes.locator_params(axis="x", integer=True)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
