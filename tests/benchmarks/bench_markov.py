"""Edge-Markov graphs: one step, learning, and fitting a log."""

import tempfile
from pathlib import Path

import numpy as np

import margem
from margem import tables
from margem_markov import (
    Graph,
    clustering,
    degree,
    estimate,
    random_graph,
    read_log,
    simulate,
    write_log,
)
from tests.benchmarks.harness import MARGEM, Row, command, duration, timed, versus


def stationary(nodes, mean_degree, p):
    """Return a graph, and the q that keeps its density."""
    density = mean_degree / (nodes - 1)
    return random_graph(nodes, density), 1 - (1 - p) * density / (1 - density)


def step_time(graph, p, q, repeats):
    return timed(lambda: next(simulate(graph, p, q)), repeats)[0]


def job_dense_step():
    graph, q = stationary(10_000, 10, 0.5)
    matrix, random = graph.to_scipy().astype(bool).toarray(), np.random.default_rng(0)

    def dense():
        draws = random.random(matrix.shape, np.float32)
        return np.where(matrix, draws < 0.5, draws >= q)

    peers = {"dense NumPy": timed(dense)[0]}
    yield versus(
        "One step, 10,000 nodes, degree 10, p = 0.5", step_time(graph, 0.5, q, 20), peers, 100
    )


def job_large_step():
    import igraph

    peer = {"igraph": timed(lambda: igraph.Graph.Erdos_Renyi(1_000_000, p=20 / 999_999), 2)[0]}
    for p in 0.9, 0.5:
        graph, q = stationary(1_000_000, 20, p)
        job = f"One step, 1,000,000 nodes, 10,000,000 edges, p = {p}"
        yield versus(job, step_time(graph, p, q, 3), peer, 2)
    run = command(
        MARGEM, "markov", "simulate", "--nodes=1000000", "-p0.5", "--degree=20", "--steps=3"
    )
    yield Row(
        "The same, three steps from the CLI",
        f"{run.megabytes:.0f} MB",
        "under 1 GB",
        run.megabytes < 1024,
    )


def job_match():
    start = Graph.from_edges([(i, (i + k + 1) % 1000) for i in range(1000) for k in range(5)], 1000)
    model = margem.compose("markov", learner="zero-margin")
    seconds, _ = timed(lambda: model.fit([start], [{"degree": 14, "clustering": 0.25}]), 2)
    got = np.mean([[degree(g), clustering(g)] for g in model.predict([start] * 100)], axis=0)
    error = abs(got / [14, 0.25] - 1).max()
    measured = f"{got[0]:.2f} and {got[1]:.4f}, in {duration(seconds)}"
    yield Row("Degree 14 and clustering 0.25 on 1,000 nodes", measured, "within 2%", error < 0.02)


def job_fit():
    import pandas as pd

    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.csv")
        graph, q = stationary(10_000, 2, 0.7)
        write_log(log, simulate(graph, 0.7, q, 1000))
        ours, found = timed(lambda: estimate(read_log(log)), 2, 15)
        reading = {
            "margem's table reader": timed(lambda: tables.read_table(log), 2)[0],
            "pandas.read_csv": timed(lambda: pd.read_csv(log), 2)[0],
        }
        shown = ", ".join(f"{ours / s:.2f}x {name} ({duration(s)})" for name, s in reading.items())
        measured = f"{duration(ours)}, reading included: {shown}; p = {found.p:.4f} for 0.7"
        yield Row(
            "Fit from 10,000,000 contacts",
            measured,
            "at most 3x reading",
            ours <= 3 * min(reading.values()),
        )
        run = command(MARGEM, "markov", "fit", log)
        yield Row(
            "The same from the CLI, with the simulated comparison",
            f"{duration(run.seconds)}, {run.megabytes:.0f} MB",
        )


def job_scaling():
    with tempfile.TemporaryDirectory() as folder:
        for nodes in 100, 2_000, 20_000:
            log = Path(folder, f"{nodes}.csv")
            made = command(
                MARGEM, "markov", "simulate", f"--nodes={nodes}", "-p0.8", "--degree=4", "-o", log
            )
            fitted = command(MARGEM, "markov", "fit", log)
            measured = "; ".join(
                f"{duration(run.seconds)}, {run.megabytes:.0f} MB" for run in (made, fitted)
            )
            yield Row(f"CLI simulate; fit: {nodes:,} nodes, 100 steps", measured)
