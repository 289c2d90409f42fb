"""`margem markov simulate`."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

import margem
from margem import cli
from margem_markov.commands import options
from margem_markov.limits import STEPS

if TYPE_CHECKING:
    from margem_markov.graphs.graph import Graph
    from margem_markov.graphs.pairs import Pairs
    from margem_markov.simulation.dynamics import Dynamics

_PROBABILITY = click.FloatRange(0, 1)


class _Plan(NamedTuple):
    """The graphs of a run, what to print of its model, and its expected edge counts if known."""

    graphs: Iterator[Graph]
    facts: dict[str, Any]
    expected: Callable[[], Any] = lambda: None


@click.command()
@click.argument("start", type=cli.PATH, required=False)
@click.option("--model", "model_path", type=cli.PATH, help="Run a fitted model.")
@click.option("--nodes", type=click.IntRange(1), help="Start from a stationary graph of this size.")
@click.option("-p", type=_PROBABILITY, help="The chance that an edge stays.")
@click.option("-q", type=_PROBABILITY, help="The chance that a missing edge stays missing.")
@click.option("--degree", type=float, help="In place of -q: the mean degree in the long run.")
@click.option("--steps", type=click.IntRange(0, STEPS), default=100, show_default=True)
@options.seed
@click.option("-o", "--output", type=cli.PATH, help="The contact log to write.")
@options.freeze
@options.directed
@options.self_loops
@cli.picture_option
@cli.json_option
@click.pass_obj
def simulate(
    registry: margem.Registry,
    /,
    model_path: Path | None,
    output: Path | None,
    picture: Path | None,
    as_json: bool,
    **run: Any,
) -> None:
    """Run a model on its fitted nodes, from an edge list START, or from a random graph."""
    import numpy as np

    from margem_markov.formats.writing import write_log
    from margem_markov.reports import pictures

    cli.check_outputs([output, picture], [*filter(None, (run["start"], model_path))])
    if [run["q"], run["degree"], model_path].count(None) != 2 or (run["p"] is None) != bool(
        model_path
    ):
        raise click.UsageError("give -p with -q or --degree, or else give --model")
    plan = _from_model(registry, model_path, run) if model_path else _plain(**run)
    edges = np.zeros(run["steps"] + 1)

    def counted() -> Iterator[Graph]:
        with cli.progress("simulating", run["steps"]) as update:
            for step, graph in enumerate(plan.graphs):
                edges[step] = len(graph)
                update(step, "")
                yield graph

    if output:
        write_log(output, counted())
    else:
        sum(1 for _ in counted())
    if picture:
        cli.save_picture(picture, lambda figure: pictures.draw_run(figure, edges, plan.expected()))
    counts = {"first": int(edges[0]), "last": int(edges[-1]), "mean": edges.mean()}
    result = {"steps": run["steps"], "output": output, "picture": picture, "edges": counts}
    cli.show(plan.facts | result, as_json)


def _from_model(registry: margem.Registry, path: Path, run: dict[str, Any]) -> _Plan:
    """Run a model on its fitted nodes. One that is only p and q also runs on any others."""
    model = cli.open_model(registry, path)
    if not hasattr(model, "q_"):
        raise click.UsageError(f"{path} is not a model of the markov task")
    task: Any = model.composition_.task
    dynamics = getattr(model, "dynamics_", None)
    elsewhere = run["nodes"] or run["freeze"]
    if dynamics and (dynamics.effects or task.bipartite or not (elsewhere or run["start"])):
        if elsewhere:
            remedy = "" if task.bipartite else ", or fit with --effects none"
            raise click.UsageError(
                f"{path} describes its own nodes; leave out --nodes and --freeze{remedy}"
            )
        return _fitted(dynamics, run["start"], run["steps"], run["seed"])
    if task.bipartite and run["nodes"]:
        raise click.UsageError(f"{path} is bipartite, so give an edge list START, not --nodes")
    learned = {"p": model.p_, "q": model.q_, "bipartite": task.bipartite, **task.kind}
    frozen = {"frozen_nodes": task.frozen_nodes, "frozen_pairs": task.frozen_pairs}
    return _plain(**run | learned | frozen)


def _fitted(dynamics: Dynamics, start: Path | None, steps: int, seed: int) -> _Plan:
    from margem_markov.formats.logs import read_edges

    pairs, (window, unit, began) = dynamics.pairs, dynamics.timing
    first = read_edges(start, directed=pairs.directed) if start else None
    facts = {"nodes": len(pairs.nodes), "effects": dynamics.effects}
    facts |= {"window": window, "window_unit": unit or None, "step_0": began}
    return _Plan(dynamics.simulate(steps, start=first, seed=seed), facts)


def _plain(
    start: Path | None,
    nodes: int | None,
    p: float,
    q: float | None,
    degree: float,
    steps: int,
    seed: int,
    freeze: Sequence[str],
    frozen_nodes: Any = None,
    frozen_pairs: Any = None,
    bipartite: bool = False,
    **kind: Any,
) -> _Plan:
    from margem_markov.formats.logs import read_edges
    from margem_markov.graphs.pairs import Pairs
    from margem_markov.simulation import chain

    if (start is None) == (nodes is None):
        raise click.UsageError("give an edge list START or --nodes, and not both")
    given = read_edges(start, bipartite=bipartite, **kind) if start else None
    pairs = Pairs(range(nodes or 0), **kind) if given is None else given.pairs
    q = _q_for_degree(pairs, p, degree) if q is None else q
    if given is None and p == q == 1:
        raise click.UsageError("with p = q = 1 nothing changes, so give an edge list START")
    first = given
    if first is None:
        density = chain.stationary_density(p, q)
        first = chain.random_graph(len(pairs.nodes), density, seed=seed, **kind)
    names = [int(name) if nodes and name.isdecimal() else name for name in freeze]
    names.extend(() if frozen_nodes is None else frozen_nodes)
    frozen: dict[str, Any] = {"frozen_nodes": names, "frozen_pairs": frozen_pairs}
    return _Plan(
        itertools.chain([first], chain.simulate(first, p, q, steps, seed=seed, **frozen)),
        {"nodes": len(pairs.nodes), "p": p, "q": q, "birth_rate": 1 - q},
        lambda: chain.Chain.of(pairs, **frozen).expected_edges(first, p, q, steps),
    )


def _q_for_degree(pairs: Pairs, p: float, degree: float) -> float:
    """Return the q that holds a mean degree in the long run."""
    from margem_markov.graphs.measures import degree_per_edge

    most = pairs.count() * degree_per_edge(pairs)
    if not 0 <= degree <= most / (2 - p) or degree == most:
        raise click.UsageError(f"with this p the mean degree can be from 0 to {most / (2 - p):g}")
    return 1 - (1 - p) * degree / (most - degree)
