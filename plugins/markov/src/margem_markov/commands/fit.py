"""`margem markov fit`."""

import math
from pathlib import Path
from typing import Any

import click

import margem
from margem import cli
from margem_markov.commands import options


@click.command()
@click.argument("log", type=cli.PATH)
@click.option("-o", "--output", type=cli.PATH, help="The model file to write.")
@click.option("--window", help="One step: 20, 5min, 1d, 1mo. [default: the times' common divisor]")
@click.option("--period", metavar="LENGTH", help="The cycle that activity follows: 1d, 1w.")
@click.option("--groups", type=cli.PATH, help="A table of each node and its group.")
@click.option("--group-column", metavar="COLUMN", help="Its column of groups: a name or a number.")
@click.option(
    "--effects",
    default="auto",
    show_default=True,
    help="auto keeps those that help on held-out time; none is plain p and q; or list some of "
    "groups, activity, period, memory, age, lull and attendance, with commas.",
)
@click.option("--start", help="When observation began. [default: the first contact]")
@click.option("--end", help="The last moment observed. [default: the last contact]")
@click.option("--time", metavar="COLUMN", help="The time column: a name, a number, first or last.")
@click.option("--time-format", help="How dates are spelt, such as %d/%m/%Y.")
@click.option(
    "--bipartite/--no-bipartite",
    default=None,
    help="The two columns of nodes are two sides. [default: if the log leaves no doubt]",
)
@options.directed
@options.self_loops
@click.option("--confidence", type=float, default=0.95, show_default=True)
@click.option(
    "--compare-steps",
    type=click.IntRange(1),
    help="How many steps to compare with a simulation. [default: up to 20,000]",
)
@options.seed
@cli.picture_option
@cli.json_option
@click.pass_obj
def fit(
    registry: margem.Registry,
    /,
    log: Path,
    output: Path | None,
    period: str | None,
    effects: str,
    confidence: float,
    compare_steps: int | None,
    seed: int,
    picture: Path | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Fit a contact log, and show how closely a simulation resembles it."""
    from margem_markov.fitting.estimation import estimate
    from margem_markov.formats.logs import read_log
    from margem_markov.learning.histories import fit_history
    from margem_markov.reports import comparison, pictures
    from margem_markov.reports import effects as tables

    cli.check_outputs([output, picture], [*filter(None, (log, reading["groups"]))])
    with cli.progress("fitting"):
        history = read_log(log, **reading)
        plain = estimate(history, confidence=confidence)
        result: dict[str, Any] = {
            "nodes": len(history.pairs.nodes),
            "directed": history.pairs.directed,
            "steps": len(history),
            "window": history.window,
            "window_unit": history.unit or None,
        }
        result |= plain.summary()
        if plain.are_instants and reading["window"] is None and effects == "auto":
            # Such a log has millions of empty windows, and nothing to learn from at that scale.
            effects = "none"
            result["notes"].append("No effects were fitted. Choose a --window to have them.")
        # Where the log does not determine p or q, there is an estimate to print but no model.
        if output or picture or not math.isnan(plain.p + plain.q):
            settings = {"period": period, "effects": effects, "confidence": confidence}
            model = fit_history(history, registry=registry, **settings)
            if output:
                model.save(output)
            both = comparison.compare(history, model.dynamics_, steps=compare_steps, seed=seed)
            result |= tables.summary(model.dynamics_)
            result["fit"] = both.summary() if as_json else both.table()
            result["notes"] = result.pop("notes") + both.notes
    if picture:
        cli.save_picture(picture, lambda figure: pictures.draw_comparison(figure, both))
    cli.show(result | {"model": output}, as_json, history.notes)
