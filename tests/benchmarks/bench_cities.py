"""Learning route costs on whole cities: real ones, and generated ones of up to a million edges."""

import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import margem
from margem_planning import Network, Trip
from margem_planning.oracles import AStar
from tests.benchmarks.harness import DATA, MARGEM, Row, command, duration, timed

READY = DATA / "routes" / "ready"
BLOCK, REACH = 100, 20
"""The metres between junctions, and the most blocks that a trip runs each way."""


def job_shanghai():
    for routes, least, limit in [(100, 0.76, None), (1000, 0.82, 10), (10_000, 0.83, 20)]:
        files = ["edges.csv"], f"train_{routes}.csv", "test.csv"
        yield _real(f"Shanghai, {routes:,} routes", "shanghai", *files, least, limit)


def job_borlange():
    files = ["edges.csv.gz", "turns.csv.gz"], "train.csv.gz", "test.csv.gz"
    yield _real("Borlänge", "borlange", *files, 0.92, None)


def job_quebec():
    yield _real("Quebec", "quebec", ["edges.csv.gz"], "train.csv.gz", "test.csv.gz", 0.76, 15)


def job_growth():
    seconds = {}
    for edges in 10_000, 10_000, 1_000_000:  # The first run only loads the compiled code.
        table = _streets(edges)
        trips, routes = _drives(_network(table), 1000)
        fresh = _network(table)
        trips = [Trip(fresh, trip.start, trip.goal) for trip in trips]
        start = time.perf_counter()
        model = margem.compose("route").fit(trips, routes)
        seconds[edges] = time.perf_counter() - start
    ratio = seconds[1_000_000] / seconds[10_000]
    yield Row(
        "Training on 1,000 short trips, on 1,000,000 edges against 10,000",
        f"**{ratio:.2g} times as long**: {', '.join(map(duration, seconds.values()))}",
        "at most twice",
        ratio <= 2,
    )
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model"))
        loading, model = timed(lambda: margem.load(path))
        first, _ = timed(lambda: model.predict(trips[:1]), 1)
        one = np.median([timed(lambda t=trip: model.predict([t]))[0] for trip in trips[:100]])
        yield Row(
            "One short trip on 1,000,000 edges, model loaded",
            f"**{duration(one)}**; the first on that network takes {duration(first)}; the model is "
            f"{path.stat().st_size / 1e6:.1f} MB and loads in {duration(loading)}",
            "1 ms",
            one <= 1e-3,
        )


def slow_million():
    table = _streets(1_000_000)
    _, routes = _drives(_network(table), 100_000)
    numbers = np.repeat(np.arange(len(routes)), list(map(len, routes)))
    with tempfile.TemporaryDirectory() as folder:
        edges, trips, model = (Path(folder, name) for name in ("edges.csv", "trips.csv", "model"))
        table.write_csv(edges)
        pl.DataFrame({"route": numbers, "edge": np.concatenate(routes)}).write_csv(trips)
        run = command(MARGEM, "train", "route", edges, trips, "-o", model, "--json")
        f1, size = run.json["edge_f1"], model.stat().st_size / 1e6
    yield Row(
        "Training on 1,000,000 edges and 100,000 trips",
        f"**{duration(run.seconds)}**, {run.megabytes:,.0f} MB; held-out edge F1 "
        f"{f1['model']:.3f}, shortest route {f1['shortest_route']:.3f}; a model of {size:.1f} MB",
        "2 minutes, 3 GB",
        run.seconds <= 120 and run.megabytes <= 3072,
    )


def _real(job, city, maps, train, test, least, limit):
    maps, train, test = (
        [READY / city / name for name in maps],
        *(READY / city / f for f in (train, test)),
    )
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model")
        run = command(MARGEM, "train", "route", *maps, train, "-o", model, "--json")
        f1 = _scores(margem.load(model), maps, train, test)
    return Row(
        f"{job}: mean edge F1",
        f"**{f1['model']:.4f}**; turn counts {f1['turn_counts']:.4f}, shortest route "
        f"{f1['shortest_route']:.4f}; trained in {duration(run.seconds)}",
        f"{least:.2f}" + (f", {limit} s" if limit else ""),
        f1["model"] >= least and run.seconds < (limit or np.inf),
    )


def _scores(model, maps, train, test):
    """Score the test routes whole, as published figures do; `evaluate` would cut their circuits.

    Under turn counts, a turn costs -log of its share, with counts smoothed by 0.1.
    """
    network = model.read(*maps, test, answers=False).X[0].map
    counts, before = np.zeros(network.n_parts), network.turns.tails
    for route in _routes(train):
        np.add.at(counts, *network.parts(network.rows(route)))
    counts, costs = counts[-len(before) :] + 0.1, np.zeros(network.n_parts)
    costs[-len(before) :] = np.log(np.bincount(before, counts)[before] / counts)
    routes = _routes(test)
    trips, true = [Trip(network, r[0], r[-1]) for r in routes], list(map(network.rows, routes))
    planned = {
        "model": map(network.rows, model.predict(trips)),
        "turn_counts": AStar().plan(trips, costs),
        "shortest_route": AStar().plan(trips, network.plain_costs()),
    }
    return {
        name: np.mean(list(map(network.similarity, true, own, strict=True)))
        for name, own in planned.items()
    }


def _routes(path):
    table = pl.read_csv(path, infer_schema=False)
    if "edges" in table.columns:
        return [list(map(int, cell.split("_"))) for cell in table["edges"]]
    groups = table.group_by("route", maintain_order=True).agg(pl.col("edge").cast(int))
    return groups["edge"].to_list()


def _streets(edges):
    """Return a jittered lattice of two-way streets, every fifth a larger road."""
    side, random = round((edges / 4) ** 0.5) + 1, np.random.default_rng(0)
    nodes = np.arange(side * side).reshape(side, side)
    places = BLOCK * np.indices(nodes.shape).reshape(2, -1).T + random.uniform(
        -20, 20, (side**2, 2)
    )
    one, other = np.append(nodes[:, :-1], nodes[:-1]), np.append(nodes[:, 1:], nodes[1:])
    line = np.tile(np.where(other - one == 1, one // side, one % side), 2)
    u, v = np.append(one, other), np.append(other, one)
    highway = np.select([line % 10 == 0, line % 5 == 0], ["primary", "secondary"], "residential")
    length = np.hypot(*(places[u] - places[v]).T).round(1)
    return pl.DataFrame(
        {"edge": np.arange(len(u)), "u": u, "v": v, "length": length, "highway": highway}
    )


def _network(table):
    u, v, length, ids = (table[name].to_numpy() for name in ("u", "v", "length", "edge"))
    return Network(u, v, length, ids=ids, attributes={"highway": table["highway"].to_numpy()})


def _drives(network, count):
    """Trips of about 2 km, by drivers who share a liking for each street and also err."""
    random, side = np.random.default_rng(1), round(len(network.nodes) ** 0.5)
    starts = random.integers(REACH, side - REACH, size=(count, 2))
    ends = np.stack([starts, starts + random.integers(-REACH, REACH + 1, size=starts.shape)], 1)
    leaving = np.empty(side * side, int)
    leaving[network.u] = np.arange(network.n_sites)
    pairs = leaving[ends @ [side, 1]].tolist()
    trips = [Trip(network, start, goal) for start, goal in pairs if start != goal]
    kinds = network.attributes["highway"]
    costs = network.length * np.select([kinds == "primary", kinds == "secondary"], [1, 1.5], 2.5)
    costs *= np.exp(0.3 * random.standard_normal(len(costs)))
    routes = []
    for first in range(0, len(trips), step := -(-len(trips) // 20)):
        noisy = costs * np.exp(0.2 * random.standard_normal(len(costs)))
        routes += AStar().plan(trips[first : first + step], np.append(noisy, np.zeros(4)))
    return trips, routes
