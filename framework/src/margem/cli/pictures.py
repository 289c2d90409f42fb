"""The pictures that belong to no task."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from margem.cli.display import save_picture
from margem.cli.models import ability

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from margem.contracts.data import Data
    from margem.model.model import Model
    from margem.training.learner import Report


def save_predictions(path: Path, model: Model, data: Data, predictions: Any) -> None:
    task = model.composition_.task
    save_picture(path, lambda figure: ability(task, "draw")(figure, model, data, predictions))


def side_by_side(panels: Mapping[str, tuple[Model, Any]], data: Data, figure: Figure) -> None:
    """Draw each model's predictions under its caption."""
    places: Any = [figure]
    if len(panels) > 1:
        figure.set_size_inches(6 * len(panels), 5.5)
        places = figure.subfigures(1, len(panels))
    for place, (caption, (model, predictions)) in zip(places, panels.items(), strict=True):
        ability(model.composition_.task, "draw")(place, model, data, predictions)
        if len(panels) > 1:
            place.suptitle(caption)


def curve(report: Report, figure: Figure) -> None:
    """Draw each figure that the learner reported against the passes."""
    names = dict.fromkeys(name for point in report.curve for name in point)
    shown = [name for name in names if name not in ("passes", "seconds")] or ["seconds"]
    figure.set_size_inches(4.5 * len(shown), 3.5)
    for axes, name in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
        points = [point for point in report.curve if name in point]
        axes.plot([p["passes"] for p in points], [p[name] for p in points], marker=".")
        axes.set(xlabel="pass", title=name)
        if name == "gap" and all(point[name] > 0 for point in points):
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter("")
