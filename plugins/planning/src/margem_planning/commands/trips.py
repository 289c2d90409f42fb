"""`margem trips`. This loads no NumPy until it runs, since `margem --help` imports it."""

import functools
from collections.abc import Sequence
from pathlib import Path

import click

import margem
from margem import cli

_PATH = click.Path(path_type=Path)
_SETTINGS = (
    *("mode", "layer", "crossings", "attributes", "layers", "classes", "barriers", "moves"),
    *("track_layer", "stop_seconds", "accuracy", "skip_blocked"),
)


@click.command()
@click.argument("paths", metavar="MAP... TRACKS...", nargs=-1, required=True, type=_PATH)
@click.option(
    "-o", "--output", required=True, type=_PATH, help="The trips: .csv, .geojson or .gpx."
)
@click.option(
    "--fixes", type=_PATH, help="Write a table of each fix's trip, or why it was dropped."
)
@click.option("--picture", type=_PATH, help="Draw the trips and dropped fixes: .png, .svg or .pdf.")
@cli.set_option
@cli.json_option
@click.pass_obj
def trips(
    registry: margem.Registry,
    /,
    paths: Sequence[Path],
    output: Path,
    fixes: Path | None,
    picture: Path | None,
    assignments: Sequence[str],
    as_json: bool,
) -> None:
    """Clean GPS tracks, cut them into trips, and match them to a map.

    These are the trips that `margem train route` would learn from. Give it the output in place of
    the tracks, and it need not match them again.
    """
    written = {"output": output, "fixes": fixes, "picture": picture}
    cli.check_outputs(list(written.values()), paths)
    from margem_planning.commands.settings import route_task
    from margem_planning.formats import accounts

    with cli.progress("reading"):
        data = route_task(registry, assignments, _SETTINGS).read(paths, None, True)
    accounts.write_trips(output, data)
    if fixes:
        accounts.write_fixes(fixes, data)
    if picture:
        from margem_planning.pictures.trips import draw_trips

        cli.save_picture(picture, functools.partial(draw_trips, data=data))
    cli.show(
        {"trips": len(data.X)} | {key: at for key, at in written.items() if at}, as_json, data.notes
    )
