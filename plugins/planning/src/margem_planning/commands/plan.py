"""The options of `margem plan`. This loads no NumPy, since `margem --help` imports it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import margem
from margem import cli

_PATH = click.Path(path_type=Path)
_OUTPUTS = ("output", "surface", "cost_to_go", "potentials", "picture")


@click.command()
@click.argument("paths", metavar="MAP... [TRIPS]...", nargs=-1, required=True, type=_PATH)
@click.option("--from", "start", metavar="PLACE", help="ROW,COL; a node; lon=X,lat=Y; edge=ID.")
@click.option("--to", "goal", metavar="PLACE", help="The goal, written the same way.")
@click.option("--model", type=_PATH, help="Plan on this model's costs for MAP.")
@click.option(
    "--learn", multiple=True, type=_PATH, help="First learn the costs from these routes on MAP."
)
@cli.set_option
@click.option(
    "--cost", metavar="COLUMN", help="A column of edge costs; on an OSM file, time or length."
)
@click.option(
    "--oracle", metavar="NAME", help="astar, dijkstra, bellman-ford, bellman, primal-lp or dual-lp."
)
@click.option("--moves", type=click.Choice([4, 8, 16]), help="Moves on a grid. [default: 8]")
@click.option("-k", type=click.IntRange(1), default=1, help="Find the k cheapest loopless routes.")
@click.option("-o", "--output", type=_PATH, help="Write the routes: .csv, .geojson or .gpx.")
@click.option("--surface", type=_PATH, help="Write the costs: .tif, .npy, .png, .csv or .geojson.")
@click.option("--cost-to-go", type=_PATH, help="Write the cost from everywhere to the goal.")
@click.option("--potentials", type=_PATH, help="Write a linear program's node potentials.")
@click.option("--picture", type=_PATH, help="Draw the costs and routes: .png, .svg or .pdf.")
@cli.json_option
@click.pass_obj
def plan(registry: margem.Registry, /, paths: Sequence[Path], as_json: bool, **given: Any) -> None:
    """Plan routes on a cost file, or on a map's learned costs.

    MAP is a raster of costs, a network or a Moving AI map; with --model or --learn, it is a
    map as `margem train route` reads it. Trips come from --from and --to, or from route files.
    """
    _check(paths, given)
    from margem_planning import NegativeCycleError
    from margem_planning.commands.plan_request import Request, run

    try:
        result = run(registry, Request(paths, **given), brief=not as_json)
    except NegativeCycleError as error:
        if as_json:
            cycle = {"nodes": error.cycle, "edges": error.edges, "cost": error.cost}
            cli.show({"negative_cycle": cycle}, as_json)
        raise
    cli.show(result | {name: given[name] for name in _OUTPUTS if given[name]}, as_json)


def _check(paths: Sequence[Path], given: dict[str, Any]) -> None:
    learned = given["model"] or given["learn"]
    faults = {
        "give --model or --learn, not both": given["model"] and given["learn"],
        "a model keeps its own settings; leave out --set": given["assignments"] and given["model"],
        "--cost and --potentials are for cost files, not for learned costs": learned
        and (given["cost"] or given["potentials"]),
        "a model plans with the moves that it learned with": given["model"] and given["moves"],
        "--from needs --to": given["start"] and not given["goal"],
    }
    for message, found in faults.items():
        if found:
            raise click.UsageError(message)
    inputs = [*paths, *given["learn"], *filter(None, [given["model"]])]
    cli.check_outputs([given[name] for name in _OUTPUTS], inputs)
