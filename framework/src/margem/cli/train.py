"""The commands that train a model."""

import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from margem.cli import models, options, pictures
from margem.cli.display import progress, save_picture, show
from margem.errors import WorkersLost
from margem.registry import Registry

if TYPE_CHECKING:
    from margem.model.model import Model
    from margem.model.shards import Shards


@click.command()
@click.argument("task", default="route")
@click.option(
    "-o", "--output", "folder", type=options.PATH, default="margem-demo", show_default=True
)
@options.json_option
@click.pass_obj
def demo(registry: Registry, task: str, folder: Path, as_json: bool) -> None:
    """Train on built-in data, print the result and draw it."""
    example = models.ability(registry.get("task", task)(), "demo")()
    folder.mkdir(parents=True, exist_ok=True)
    result: dict[str, Any] = {"demo": example.title}
    panels = {}
    for caption, keywords in example.models.items():
        model = registry.compose(task, **keywords)
        models.fit(model, example.train)
        test = model.prepare(example.test)
        predictions = model.predict(test)
        figures = model._evaluate(test, predictions)
        figures |= model.describe()
        result |= figures if len(example.models) == 1 else {caption: figures}
        panels[caption] = model, predictions
    picture, model_path = folder / f"{task}.png", folder / f"{task}.margem"
    save_picture(picture, functools.partial(pictures.side_by_side, panels, test))
    model.save(model_path)
    show(result | {"picture": picture, "model": model_path}, as_json)


@click.command()
@click.argument("task")
@options.data_argument
@click.option("-o", "--output", required=True, type=options.PATH, help="The model file to write.")
@click.option("--learner", metavar="NAME", help="The training method.")
@click.option("--features", metavar="NAME", help="The feature map.")
@click.option("--loss", metavar="NAME", help="The loss.")
@click.option("--oracle", metavar="NAME", help="The inference method.")
@click.option("--kernel", metavar="NAME", help="A kernel, for nonlinear scores.")
@options.set_option
@click.option(
    "--validate",
    multiple=True,
    type=options.PATH,
    help="Stop early on this DATA; repeat for each file.",
)
@click.option("--time-limit", type=float, metavar="SECONDS", help="Stop after this long.")
@click.option("--checkpoint", type=options.PATH, help="Save progress here, and resume from it.")
@click.option(
    "--shard", type=click.IntRange(1), metavar="N", help="Let workers read DATA, N files at a time."
)
@click.option("--survey", type=click.IntRange(1), metavar="N", help="Settle features on N shards.")
@click.option("--curve", type=options.PICTURE, help="Draw the training curve to this file.")
@options.run_options
@click.pass_obj
def train(
    registry: Registry,
    /,
    task: str,
    paths: Sequence[Path],
    output: Path,
    validate: Sequence[Path],
    shard: int | None,
    survey: int | None,
    curve: Path | None,
    picture: Path | None,
    as_json: bool,
    **keywords: Any,
) -> None:
    """Learn a model from files. For routes, DATA is each map's files, then its route files."""
    options.check_outputs([output, curve, picture, keywords["checkpoint"]], [*paths, *validate])
    if survey and not shard:
        raise click.UsageError("--survey counts shards, so it needs --shard")
    model = models.compose(registry, task, **keywords)
    with progress("reading"):
        data = _shards(paths, shard, survey) if shard else model.read(*paths)
    try:
        models.fit(model, data, _shards(validate, len(validate), None) if validate else None)
    except KeyboardInterrupt, WorkersLost:
        if hasattr(model, "report_"):
            _save_interrupted(model, output)
        raise
    model.save(output)
    if curve:
        save_picture(curve, functools.partial(pictures.curve, model.report_))
    if picture:
        shown = model.prepare(model.read(*paths[:shard]) if shard else data)
        pictures.save_predictions(picture, model, shown, model.predict(shown))
    result = {"model": output, **model.composition_.names, **models.summary(model)}
    result |= models.findings(model)
    show(result, as_json, model.notes_)


def _shards(paths: Sequence[Path], size: int, survey: int | None) -> Shards:
    from margem.model.shards import Shards

    return Shards(itertools.batched(paths, size, strict=False), survey)


def _save_interrupted(model: Model, output: Path) -> None:
    """Keep the best model so far, but never in place of a finished one."""
    if output.exists():
        output = output.with_stem(f"{output.stem}-interrupted")
    model.save(output)
    click.echo(f"saved the model so far to {output}", err=True)
