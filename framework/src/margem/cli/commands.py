"""The commands that serve every task."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from margem import files
from margem.cli import catalogue, models, pictures
from margem.cli.display import json_option, progress, save_picture, show
from margem.registry import Registry

if TYPE_CHECKING:
    from margem.model import Model
    from margem.shards import Shards
    from margem.task import Data

_PATH = click.Path(path_type=Path)
_model = click.argument("model_path", metavar="MODEL", type=_PATH)
_data = click.argument("paths", metavar="DATA...", nargs=-1, required=True, type=_PATH)
_picture = click.option("--picture", type=_PATH, help="Draw the result to a PNG, SVG or PDF file.")
_threads = click.option("--threads", type=int, help="Threads to use. [default: all processors]")
_scheduler = click.option(
    "--scheduler", "cluster", metavar="ADDRESS", help="Run oracle calls on a Dask cluster."
)


@click.command()
@click.argument("task", default="route")
@click.option("-o", "--output", "folder", type=_PATH, default="margem-demo", show_default=True)
@json_option
@click.pass_obj
def demo(registry: Registry, task: str, folder: Path, as_json: bool) -> None:
    """Train on built-in data, print the result and draw it."""
    example = registry.get("task", task)().demo()
    folder.mkdir(parents=True, exist_ok=True)
    result: dict[str, Any] = {"demo": example.title}
    panels = {}
    for caption, keywords in example.models.items():
        model = registry.compose(task, **keywords)
        models.fit(model, example.train)
        predictions = model.predict(example.test)
        figures = model.composition_.task.evaluate(model, example.test, predictions)
        figures |= model.describe()
        result |= figures if len(example.models) == 1 else {caption: figures}
        panels[caption] = model, predictions
    picture, model_path = folder / f"{task}.png", folder / f"{task}.margem"
    save_picture(picture, functools.partial(pictures.side_by_side, panels, example.test))
    model.save(model_path)
    show(result | {"picture": picture, "model": model_path}, as_json)


@click.command()
@click.argument("task")
@_data
@click.option("-o", "--output", required=True, type=_PATH, help="The model file to write.")
@click.option("--learner", metavar="NAME", help="The training method.")
@click.option("--features", metavar="NAME", help="The feature map.")
@click.option("--loss", metavar="NAME", help="The loss.")
@click.option("--oracle", metavar="NAME", help="The inference method.")
@click.option("--kernel", metavar="NAME", help="A kernel, for nonlinear scores.")
@models.set_option
@click.option(
    "--validate", multiple=True, type=_PATH, help="Stop early on this DATA; repeat for each file."
)
@click.option("--time-limit", type=float, metavar="SECONDS", help="Stop after this long.")
@click.option("--checkpoint", type=_PATH, help="Save progress here, and resume from it.")
@click.option(
    "--shard", type=click.IntRange(1), metavar="N", help="Let workers read DATA, N files at a time."
)
@click.option("--curve", type=_PATH, help="Draw the training curve to this file.")
@_picture
@_threads
@_scheduler
@json_option
@click.pass_obj
def train(
    registry: Registry,
    /,
    task: str,
    paths: Sequence[Path],
    output: Path,
    validate: Sequence[Path],
    shard: int | None,
    curve: Path | None,
    picture: Path | None,
    as_json: bool,
    **keywords: Any,
) -> None:
    """Learn a model from files. For routes, DATA is each map's files, then its route files."""
    _check_outputs([output, curve, picture, keywords["checkpoint"]], [*paths, *validate])
    model = models.compose(registry, task, **keywords)
    with progress("reading"):
        data = model.read(*paths[:shard])
        held_out = model.composition().task.read(validate, data.layout, True) if validate else None
    try:
        models.fit(model, _shards(paths, shard) if shard else data, held_out)
    except KeyboardInterrupt:
        if hasattr(model, "report_"):
            _save_interrupted(model, output)
        raise
    model.save(output)
    if curve:
        save_picture(curve, functools.partial(pictures.curve, model.report_))
    if picture:
        _draw(picture, model, data, model.predict(data))
    show({"model": output, **model.composition_.names, **models.summary(model)}, as_json)


@click.command()
@_model
@_data
@click.option("-o", "--output", required=True, type=_PATH, help="The file to write.")
@_picture
@_threads
@_scheduler
@json_option
@click.pass_obj
def predict(
    registry: Registry,
    /,
    model_path: Path,
    paths: Sequence[Path],
    output: Path,
    picture: Path | None,
    as_json: bool,
    **run_options: Any,
) -> None:
    """Apply a model to files, and write its answers in the format given."""
    _check_outputs([output, picture], [model_path, *paths])
    model = models.open_model(registry, model_path, **run_options)
    with progress("predicting"):
        data = model.read(*paths, answers=False)
        predictions = model.predict(data)
    model.composition_.task.write(output, data, predictions)
    if picture:
        _draw(picture, model, data, predictions)
    show({"predictions": len(predictions), "output": output, "picture": picture}, as_json)


@click.command()
@_model
@_data
@_picture
@_threads
@_scheduler
@json_option
@click.pass_obj
def evaluate(
    registry: Registry,
    /,
    model_path: Path,
    paths: Sequence[Path],
    picture: Path | None,
    as_json: bool,
    **run_options: Any,
) -> None:
    """Measure a model on files that hold the true answers."""
    _check_outputs([picture], [model_path, *paths])
    model = models.open_model(registry, model_path, **run_options)
    with progress("evaluating"):
        data = model.read(*paths)
        predictions = model.predict(data)
        figures = model.composition_.task.evaluate(model, data, predictions)
    if picture:
        _draw(picture, model, data, predictions)
    show(figures, as_json)


@click.command()
@_model
@json_option
@click.pass_obj
def inspect(registry: Registry, model_path: Path, as_json: bool) -> None:
    """Show what a model learned, and how it was trained."""
    model = models.open_model(registry, model_path)
    made = {"training": models.summary(model), "settings": catalogue.changed(model.composition_)}
    show(model.composition_.names | model.describe() | made, as_json)


@click.command()
@click.argument("name", required=False)
@json_option
@click.pass_obj
def plugins(registry: Registry, name: str | None, as_json: bool) -> None:
    """List the plugins and their components, or the settings of the one called NAME."""
    show(catalogue.details(registry, name) if name else catalogue.overview(registry), as_json)


def _check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path]) -> None:
    named = [path for path in outputs if path]
    if len({path.resolve() for path in named}) < len(named):
        raise click.UsageError("two outputs have the same name; give each its own")
    for path in named:
        files.check_output(path, *inputs)


def _shards(paths: Sequence[Path], size: int) -> "Shards":
    from margem.shards import Shards

    return Shards(paths[first : first + size] for first in range(0, len(paths), size))


def _save_interrupted(model: "Model", output: Path) -> None:
    """Keep the best model so far, but never in place of a finished one."""
    if output.exists():
        output = output.with_stem(f"{output.stem}-interrupted")
    model.save(output)
    click.echo(f"saved the model so far to {output}", err=True)


def _draw(path: Path, model: "Model", data: "Data", predictions: Any) -> None:
    task = model.composition_.task
    save_picture(path, lambda figure: task.draw(figure, model, data, predictions))


ALL = [demo, train, predict, evaluate, inspect, plugins]
