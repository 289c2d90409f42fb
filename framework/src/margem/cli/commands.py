"""The commands that use a saved model, and the one that lists plugins."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from margem.cli import catalogue, models, options, pictures
from margem.cli.display import progress, show
from margem.registry import Registry


@click.command()
@options.model_argument
@options.data_argument
@click.option("-o", "--output", required=True, type=options.PATH, help="The file to write.")
@options.run_options
@click.pass_obj
def predict(
    registry: Registry,
    /,
    model_path: Path,
    paths: Sequence[Path],
    output: Path,
    picture: Path | None,
    as_json: bool,
    **run: Any,
) -> None:
    """Write a model's answers for files, in their own format."""
    options.check_outputs([output, picture], [model_path, *paths])
    model = models.open_model(registry, model_path, **run)
    with progress("predicting"):
        data = model.read(*paths, answers=False)
        predictions = model.predict(data)
    models.ability(model.composition_.task, "write")(output, data, predictions)
    if picture:
        pictures.save_predictions(picture, model, data, predictions)
    result = {"predictions": len(predictions), "output": output, "picture": picture}
    show(result, as_json, data.notes)


@click.command()
@options.model_argument
@options.data_argument
@options.run_options
@click.pass_obj
def evaluate(
    registry: Registry,
    /,
    model_path: Path,
    paths: Sequence[Path],
    picture: Path | None,
    as_json: bool,
    **run: Any,
) -> None:
    """Measure a model on files that hold the true answers."""
    options.check_outputs([picture], [model_path, *paths])
    model = models.open_model(registry, model_path, **run)
    with progress("evaluating"):
        data = model.prepare(model.read(*paths))
        predictions = model.predict(data)
        figures = model._evaluate(data, predictions)
    if picture:
        pictures.save_predictions(picture, model, data, predictions)
    show(figures, as_json, data.notes)


@click.command()
@options.model_argument
@options.json_option
@click.pass_obj
def inspect(registry: Registry, model_path: Path, as_json: bool) -> None:
    """Show what a model learned, and how it was trained."""
    model = models.open_model(registry, model_path)
    made = {"training": models.summary(model), "settings": model.settings}
    show(model.composition_.names | model.describe() | models.findings(model) | made, as_json)


@click.command()
@click.argument("name", required=False)
@options.json_option
@click.pass_obj
def plugins(registry: Registry, name: str | None, as_json: bool) -> None:
    """List the components, or the settings of the one called NAME."""
    show(catalogue.details(registry, name) if name else catalogue.overview(registry), as_json)


ALL = [predict, evaluate, inspect, plugins]
