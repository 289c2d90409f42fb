"""`margem markov match`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import margem
from margem import cli
from margem_markov.commands import options


@click.command()
@click.argument("start", type=cli.PATH)
@click.option("--degree", type=float, help="The mean degree wanted. [default: the start's]")
@click.option("--clustering", type=float, help="The global clustering coefficient wanted.")
@click.option("-o", "--output", type=cli.PATH, help="The model file to write.")
@options.freeze
@options.directed
@options.self_loops
@cli.set_option
@cli.json_option
@click.pass_obj
def match(
    registry: margem.Registry,
    /,
    start: Path,
    degree: float | None,
    clustering: float | None,
    output: Path | None,
    freeze: Sequence[str],
    as_json: bool,
    **keywords: Any,
) -> None:
    """Find the p and q that take an edge list to a target in one step."""
    cli.check_outputs([output], [start])
    wanted = {"degree": degree, "clustering": clustering}
    if not (target := {name: value for name, value in wanted.items() if value is not None}):
        raise click.UsageError("give --degree, --clustering or both")
    model = cli.compose(
        registry, "markov", learner="zero-margin", frozen_nodes=list(freeze) or None, **keywords
    )
    graphs = model.read(start, answers=False).X
    with cli.progress("matching"):
        figures = model.fit(graphs, [target]).evaluate(graphs, [target])
    if output:
        model.save(output)
    outcome = {"converged": model.report_.converged, "reason": model.report_.reason}
    cli.show(outcome | model.describe() | figures | {"model": output}, as_json)
