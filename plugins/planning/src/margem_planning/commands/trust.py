"""`margem trust`: corridors, and intervals on the learned costs."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import margem
from margem import cli, files

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("model_path", metavar="MODEL", type=_PATH)
@click.argument("paths", metavar="MAP ROUTES...", nargs=-1, required=True, type=_PATH)
@click.option("--corridor", "output", type=_PATH, help="Write how often each cell or edge is used.")
@click.option("--picture", type=_PATH, help="Draw that corridor: .png, .svg or .pdf.")
@click.option("--draws", type=click.IntRange(1), default=200, show_default=True)
@click.option("--sigma", type=click.FloatRange(0, 5), help="The noise. [default: the learned one]")
@click.option("--resamples", type=click.IntRange(5), default=30, show_default=True)
@click.option("--confidence", type=float, default=0.9, show_default=True)
@cli.json_option
@click.pass_obj
def trust(
    registry: margem.Registry,
    /,
    model_path: Path,
    paths: tuple[Path, ...],
    output: Path | None,
    picture: Path | None,
    draws: int,
    sigma: float | None,
    as_json: bool,
    **bootstrap: Any,
) -> None:
    """Show how sure a route model is.

    Given its training files, put intervals on its costs. With --corridor or --picture, map where
    the trips of ROUTES may run instead.
    """
    from margem_planning.explain.uncertainty import corridor, cost_intervals
    from margem_planning.formats.map_values import check_surface, write_surface

    for path in filter(None, (output, picture)):
        files.check_output(path, model_path, *paths)
    model = cli.open_model(registry, model_path)
    if model.composition_.task.structure != "route":
        raise click.UsageError(f"{model_path} is not a model of routes")
    data = model.read(*paths, answers=not (output or picture))
    if not (output or picture):
        with cli.progress("resampling", bootstrap["resamples"]) as update:
            rows = cost_intervals(model, data, progress=lambda done: update(done, ""), **bootstrap)
        unknown = model.describe()["not_determined"]
        cli.show(bootstrap | {"costs": rows, "not_determined": unknown}, as_json)
        return
    area = data.X[0].map
    if output:
        check_surface(output, area)
    with cli.progress("planning"):
        uses = corridor(model, data.X, draws, sigma)
    if output:
        write_surface(output, area, uses, "uses")
    if picture:
        cli.save_picture(picture, lambda figure: _draw(figure, area, uses))
    cli.show(
        {"trips": len(data.X), "draws": draws, "corridor": output, "picture": picture}, as_json
    )


def _draw(figure: Figure, area: Any, uses: Any) -> None:
    from margem_planning.pictures.corridors import draw_corridor

    draw_corridor(figure, area, uses)
