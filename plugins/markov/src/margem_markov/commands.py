"""`margem markov`: fit a contact log, match a target, and simulate."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import margem
from margem import cli, limits

if TYPE_CHECKING:
    from margem_markov.graphs.graph import Graph

_PROBABILITY = click.FloatRange(0, 1)
_directed = click.option("--directed", is_flag=True, help="Edges have a direction.")
_self_loops = click.option(
    "--self-loops", is_flag=True, default=None, help="Allow self-loops. [default: if any is seen]"
)
_freeze = click.option("--freeze", multiple=True, metavar="NODE", help="Keep this node's edges.")


@click.group()
def markov() -> None:
    """Simulate evolving networks, and fit their dynamics."""


@markov.command()
@click.argument("log", type=cli.PATH)
@click.option("--window", help="One step: 20, 5min, 1d, 1mo. [default: the times' common divisor]")
@click.option("--start", help="When observation began. [default: the first contact]")
@click.option("--end", help="The last moment observed. [default: the last contact]")
@click.option("--time", metavar="COLUMN", help="The time column: a name, a number, first or last.")
@click.option("--time-format", help="How dates are spelt, such as %d/%m/%Y.")
@click.option("--groups", type=cli.PATH, help="A table of each node and its group.")
@click.option("--confidence", type=float, default=0.95, show_default=True)
@_directed
@_self_loops
@cli.picture_option
@cli.json_option
def fit(log: Path, confidence: float, picture: Path | None, as_json: bool, **reading: Any) -> None:
    """Estimate p and q from a contact log, and show how well they fit it."""
    from margem_markov.comparison import comparison, pictures
    from margem_markov.fitting import estimation
    from margem_markov.formats import logs

    cli.check_outputs([picture], [log])
    with cli.progress("fitting"):
        history = logs.read_log(log, **reading)
        found = estimation.estimate(history, confidence=confidence)
        result: dict[str, Any] = {
            "nodes": len(history.pairs.nodes),
            "directed": history.pairs.directed,
            "steps": len(history),
            "window": history.window,
            "window_unit": history.unit or None,
        }
        result |= found.summary()
        if picture or found.p + found.q >= 0:
            both = comparison.compare(history, found.p, found.q)
            result["fit"] = both.summary()
    if picture:
        cli.save_picture(picture, lambda figure: pictures.draw_histories(figure, both.histories()))
    cli.show(result, as_json)


@markov.command()
@click.argument("start", type=cli.PATH)
@click.option("--degree", type=float, help="The mean degree wanted. [default: the start's]")
@click.option("--clustering", type=float, help="The global clustering coefficient wanted.")
@click.option("-o", "--output", type=cli.PATH, help="The model file to write.")
@_freeze
@_directed
@_self_loops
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


@markov.command()
@click.argument("start", type=cli.PATH, required=False)
@click.option("--nodes", type=click.IntRange(1), help="Start from a stationary graph of this size.")
@click.option("-p", type=_PROBABILITY, help="The chance that an edge stays.")
@click.option("-q", type=_PROBABILITY, help="The chance that a missing edge stays missing.")
@click.option("--degree", type=float, help="In place of -q: the mean degree in the long run.")
@click.option("--model", "model_path", type=cli.PATH, help="Take p and q from a trained model.")
@click.option("--steps", type=click.IntRange(0, limits.STEPS), default=100, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("-o", "--output", type=cli.PATH, help="The contact log to write.")
@_freeze
@_directed
@_self_loops
@cli.picture_option
@cli.json_option
@click.pass_obj
def simulate(
    registry: margem.Registry,
    /,
    steps: int,
    seed: int,
    output: Path | None,
    picture: Path | None,
    as_json: bool,
    **model: Any,
) -> None:
    """Run the model from an edge list START, or from a random graph."""
    import numpy as np

    from margem_markov.comparison import pictures
    from margem_markov.formats import logs
    from margem_markov.simulation import chain as simulation

    cli.check_outputs([output, picture], [*filter(None, (model["start"], model["model_path"]))])
    first, p, q, frozen = _setting_out(registry, seed, **model)
    edges = np.zeros(steps + 1)

    def counted() -> Iterator[Graph]:
        run = simulation.simulate(first, p, q, steps, seed=seed, **frozen)
        with cli.progress("simulating", steps) as update:
            for step, graph in enumerate(itertools.chain([first], run)):
                edges[step] = len(graph)
                update(step, "")
                yield graph

    if output:
        logs.write_log(output, counted())
    else:
        sum(1 for _ in counted())
    if picture:
        expected = simulation.Chain.of(first.pairs, **frozen).expected_edges(first, p, q, steps)
        cli.save_picture(
            picture, functools.partial(pictures.draw_run, edges=edges, expected=expected)
        )
    counts = {"first": int(edges[0]), "last": int(edges[-1]), "mean": edges.mean()}
    result = {"nodes": len(first.nodes), "p": p, "q": q, "birth_rate": 1 - q, "steps": steps}
    cli.show(result | {"output": output, "picture": picture, "edges": counts}, as_json)


def _setting_out(
    registry: margem.Registry,
    seed: int,
    /,
    start: Path | None,
    nodes: int | None,
    p: float | None,
    q: float | None,
    degree: float | None,
    model_path: Path | None,
    freeze: Sequence[str],
    **kind: Any,
) -> tuple[Graph, float, float, dict[str, Any]]:
    """Return the first graph, p, q and what is frozen, from the options given."""
    from margem_markov.formats import logs
    from margem_markov.graphs import graph, measures
    from margem_markov.simulation import chain as simulation

    if (start is None) == (nodes is None):
        raise click.UsageError("give an edge list START or --nodes, and not both")
    if [q, degree, model_path].count(None) != 2 or (p is None) == (model_path is None):
        raise click.UsageError("give -p with -q or --degree, or else give --model")
    names = [int(name) if nodes and name.isdecimal() else name for name in freeze]
    frozen: dict[str, Any] = {"frozen_nodes": names, "frozen_pairs": None}
    if model_path:
        model = cli.open_model(registry, model_path)
        if not hasattr(model, "q_"):
            raise click.UsageError(f"{model_path} is not a model of the markov task")
        p, q, task = model.p_, model.q_, vars(model.composition_.task)
        kind, frozen["frozen_pairs"] = task["kind"], task["frozen_pairs"]
        names.extend(() if task["frozen_nodes"] is None else task["frozen_nodes"])
    first = logs.read_edges(start, **kind) if start else None
    kind = {name: bool(value) for name, value in kind.items()}
    pairs = first.pairs if first is not None else graph.Pairs(range(nodes or 0), **kind)
    assert p is not None
    if q is None:
        assert degree is not None
        most = pairs.count() * measures.degree_per_edge(pairs)
        if not 0 <= degree <= most / (2 - p) or degree == most:
            raise click.UsageError(
                f"with this p the mean degree can be from 0 to {most / (2 - p):g}"
            )
        q = 1 - (1 - p) * degree / (most - degree)
    if first is None:
        if p == q == 1:
            raise click.UsageError("with p = q = 1 nothing changes, so give an edge list START")
        density = simulation.stationary_density(p, q)
        first = simulation.random_graph(len(pairs.nodes), density, seed=seed, **kind)
    return first, p, q, frozen
