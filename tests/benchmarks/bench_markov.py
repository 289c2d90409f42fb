"""Edge-Markov graphs: one step, learning, and fitting a log."""

import tempfile
from pathlib import Path

import attrs
import numpy as np

import margem
from margem import tables
from margem_markov import (
    Dynamics,
    Graph,
    Groups,
    Hazard,
    Pairs,
    Period,
    clustering,
    compare,
    degree,
    estimate,
    fit_history,
    random_graph,
    read_log,
    simulate,
    write_log,
)
from tests.benchmarks.harness import DATA, MARGEM, Row, command, duration, timed, versus
from tests.markov.dense import Dense, covered, planted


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


def job_step_with_effects():
    nodes, random = 1_000_000, np.random.default_rng(0)
    groups = Groups(range(10), random.integers(10, size=nodes).astype(np.int16))
    activity = np.exp(random.normal(-0.125, 0.5, nodes))
    for p in 0.9, 0.5:
        graph, q = stationary(nodes, 20, p)
        plain = step_time(graph, p, q, 4)
        birth = Hazard(1 - q, groups=0.25 + 7.5 * np.eye(10))
        death = Hazard(-np.log(p), groups=1.2 - 0.25 * np.eye(10))
        varied = attrs.evolve(birth, activity=activity, period=[0.9, 1.1])
        cases = {
            "10 groups": birth,
            "10 groups, activity and a period": varied,
            "those and memory": attrs.evolve(varied, rate=birth.rate * 0.8, memory=1000.0),
        }
        for name, hazard in cases.items():
            model = Dynamics(
                pairs=graph.pairs, groups=groups, period=Period(2), birth=hazard, death=death
            )
            run = model.simulate(start=graph)
            next(run), next(run)
            seconds = timed(lambda run=run: next(run), 4)[0]
            measured = (
                f"{duration(seconds)}; {seconds / plain:.2f}x plain p and q ({duration(plain)})"
            )
            job = f"One step, 1,000,000 nodes, p = {p}: {name}"
            target = () if hazard.memory else ("at most 2x", seconds <= 2 * plain)
            yield Row(job, measured, *target)


def job_recovery():
    marks = {}
    for seed in range(30):
        truth = planted(
            seed, Pairs(range(36), directed=seed % 3 == 1, first_side=15 * (seed % 3 == 2))
        )
        history = Dense(truth).simulate(600, seed)
        fitted = fit_history(history, period=12, effects=truth.effects).dynamics_
        for name, hits in covered(truth, fitted).items():
            marks.setdefault(name.split()[1], []).extend(hits)
    shares = {name: np.mean(hits) for name, hits in marks.items()}
    measured = ", ".join(f"{name} {share:.0%}" for name, share in shares.items())
    job = "True factors within their 95% intervals, on 30 generated logs"
    yield Row(job, measured, "about 95%", min(shares.values()) > 0.88)


def job_resemblance():
    names = "contacts", "distinct_pairs", "share_within_groups", "empty_windows", "reach"
    for title, file, window, directed, target in [
        ("Hospital", "detailed_list_of_contacts_Hospital.dat.gz", "5min", False, "within 15%"),
        ("CollegeMsg", "CollegeMsg.txt.gz", "1h", True, ""),
    ]:
        history = read_log(DATA / "temporal" / file, window, directed=directed)
        for effects in "auto", "none":
            seconds, model = timed(
                lambda h=history, e=effects: fit_history(h, period="1d", effects=e), 2
            )
            fitted = model.dynamics_
            runs = [
                compare(history, fitted, seed=seed).summary() for seed in range(20 if target else 3)
            ]
            ratios = {
                name: np.array([simulated[name] / real[name] for real, simulated in runs])
                for name in (*names, "triangles")
                if name in runs[0][0]
            }
            measured = ", ".join(
                f"{name.replace('_', ' ')} {each.mean():.2f} ± {each.std():.2f}"
                for name, each in ratios.items()
            )
            job = f"{title}, {window} windows, effects {effects}: simulated over real"
            if effects == "none" or not target:
                yield Row(job, measured)
            else:
                yield Row(
                    job, measured, target, all(abs(ratios[n].mean() - 1) <= 0.15 for n in names)
                )
            if scores := fitted.held_out:
                ours, plain = scores["log_likelihood"], scores["plain_log_likelihood"]
                measured = f"{ours:,.0f}; plain {plain:,.0f}; fitted in {duration(seconds)}"
                yield Row(
                    f"{title}: held-out log-likelihood", measured, "above plain", ours > plain
                )


def job_forecast():
    """Fit the hospital's first three days and score the fourth, by the dense formula."""
    history = read_log(DATA / "temporal" / "detailed_list_of_contacts_Hospital.dat.gz", "5min")
    scores = []
    for effects in "groups,activity,period,memory,age,lull", "none":
        fitted = fit_history(history.head(864), period="1d", effects=effects).dynamics_
        scores.append(Dense(fitted).log_likelihoods(history)[863:].sum())
    measured = "{:,.0f}; plain {:,.0f}".format(*scores)
    job = "Hospital: log-likelihood of the last day from the first three, without attendance"
    yield Row(job, measured, "above plain", scores[0] > scores[1])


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
        for effects in "none", "auto":
            run = command(MARGEM, "markov", "fit", log, "--effects", effects)
            yield Row(
                f"The same from the CLI, with the comparison and --effects {effects}",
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
