"""Learning route costs, with default settings, on real tracks and generated terrain."""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.signal import lfilter

import margem
from margem_planning import Grid, Network, Trip
from margem_planning.landscape import walks
from margem_planning.maps.metrics import evenly
from margem_planning.maps.noise import smooth_noise
from margem_planning.oracles import AStar
from margem_planning.tracks.joining import line
from tests.benchmarks.harness import DATA, MARGEM, Row, command, duration, timed

READY = DATA / "routes" / "ready"
SCENES = ("gates_2", "gates_4", "gates_5", "deathCircle_4", "hyang_7")


def job_terrain():
    new = walks(12, 4, seed=99)
    for noise, target in [(0, 0.1), (0.15, None), (0.3, 0.6)]:
        models = [margem.compose("route").fit(walks(noise=noise, seed=seed)) for seed in range(3)]
        figures = [model.evaluate(new)["excess_true_cost_percent"] for model in models]
        excess = np.mean([figure["model"] for figure in figures])
        yield Row(
            f"Generated terrain, 24 routes, {noise:.0%} cost noise: excess true cost on new maps",
            f"**{excess:.2f}%**, the mean of 3 training sets; shortest route "
            f"{figures[0]['shortest_route']:.0f}%; {duration(models[-1].report_.seconds)}",
            f"{target}%" if target else "",
            excess <= target if target else None,
        )


def job_gps():
    """Exact walkers on one-cell trails, logged every third of a cell with an error that drifts."""
    random, ground = np.random.default_rng(21), np.zeros((150, 150), np.uint8)
    for ends in random.integers(150, size=(16, 2, 2)):
        ground[*line(ends, 8).T] = 1
    grid, costs = Grid(ground, names=["way"], categories={"way": {}}), 3.0 - 2 * ground.ravel()
    trips = [Trip(grid, (a, 5), (b, 144)) for a, b in random.integers(150, size=(60, 2)).tolist()]
    best = [AStar().best(trip, costs) for trip in trips]

    def total(routes):
        return sum(margem.sparse.dot(costs, *grid.parts(route)) for route in routes)

    for error in 0.5, 1.5:
        tracks = []
        for fixes in (evenly(route, 3 * len(route)) for route in best[:30]):
            drift = lfilter([0.436], [1, -0.9], random.normal(0, error, fixes.shape), axis=0)
            tracks.append(np.clip(fixes + drift, 0, 149))
        models = (margem.compose("route", accuracy=accuracy) for accuracy in ("auto", 0))
        ours, literal = (
            total(model.fit(trips[:30], tracks).predict(trips[30:])) / total(best[30:]) - 1
            for model in models
        )
        yield Row(
            f"Trails one cell wide, GPS error of {error} cells: excess true cost",
            f"**{ours:z.2%}**; {literal:.1%} with `accuracy=0`",
        )


def job_campus():
    seconds, distances = _campus(SCENES, SCENES, "--set", "cell=8")
    yield _gain("Campus, five scenes, cell=8", [distances], 0.1, seconds)
    folds = [_campus([other for other in SCENES if other != scene], [scene]) for scene in SCENES]
    seconds, distances = zip(*folds, strict=True)
    yield _gain("Campus, each scene left out in turn", distances, 0.25, np.mean(seconds))


def job_start():
    with tempfile.TemporaryDirectory() as folder:
        cache = {"NUMBA_CACHE_DIR": f"{folder}/cache"}
        cold, warm = (command(MARGEM, "demo", "-o", folder, env=cache).seconds for _ in range(2))
        measured = f"**{duration(cold - warm)}**: {duration(cold)}, then {duration(warm)}"
        yield Row("Compiling in a first `margem demo`", measured, "20 s", cold - warm < 20)
        files, model = _write(walks(1, 4), folder), f"{folder}/model"
        command(MARGEM, "train", "route", *files, "-o", model)
        arguments = MARGEM, "predict", model, *files, "-o", f"{folder}/planned.csv"
        seconds = min(command(*arguments).seconds for _ in range(3))
        yield Row("A small `margem predict`, warm", duration(seconds), "1.5 s", seconds <= 1.5)


def job_large():
    yield _large_row("sparse tracks", "tracks")


def slow_exact():
    yield _large_row("routes given cell by cell", "cells")


def job_threads():
    for size, form, passes in [(1200, "tracks", 40), (5000, "tracks", 40), (1200, "cells", 8)]:
        data = _large(size, 24, form)[0]
        caption = "sparse tracks" if form == "tracks" else "routes given cell by cell"
        models = (margem.compose("route", max_passes=passes, threads=count) for count in (1, 2))
        one, two = (timed(lambda m=model, d=data: m.fit(d), 2, 2)[0] for model in models)
        measured = f"**{one / two:.2f}x**: {duration(one)}, {duration(two)}"
        job = f"Two threads over one, training on {size:,}² cells, {caption}"
        yield Row(job, measured, "1.7x", one / two >= 1.7)


def job_scaling():
    for size, routes in [(32, 6), (100, 24), (320, 240)]:
        data = walks(1, routes, size=size, noise=0.15, seed=7)
        seconds, model = timed(lambda data=data: margem.compose("route").fit(data), 1)
        predicting, _ = timed(lambda model=model, data=data: model.predict(data))
        with tempfile.TemporaryDirectory() as folder:
            run = command(MARGEM, "train", "route", *_write(data, folder), "-o", f"{folder}/model")
        yield Row(
            f"Grid of {size}², {routes} routes",
            f"fit {duration(seconds)}, predict {duration(predicting)}; "
            f"`margem train` {duration(run.seconds)}, {run.megabytes:.0f} MB",
        )
    for side, routes in [(10, 50), (20, 300), (63, 3000)]:
        data = _city(side, routes)
        seconds, model = timed(lambda data=data: margem.compose("route").fit(data), 1)
        edges, f1 = data.X[0].map.n_sites, model.score(data)
        yield Row(
            f"Network of {edges:,} edges, {routes:,} routes",
            f"fit {duration(seconds)}; F1 {f1:.2f}",
        )


def _campus(trained, tested, *options):
    def files(scenes, part):
        return [READY / "campus" / f"{s}{end}" for s in scenes for end in (".png", f"_{part}.csv")]

    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model")
        run = command(MARGEM, "train", "route", *files(trained, "train"), "-o", model, *options)
        return run.seconds, command(
            MARGEM, "evaluate", model, *files(tested, "test"), "--json"
        ).json


def _gain(job, results, target, seconds):
    ours, shortest = (
        np.average(
            [result["hausdorff_distance"][name] for result in results],
            weights=[result["routes"] for result in results],
        )
        for name in ("model", "shortest_route")
    )
    gain = 1 - ours / shortest
    measured = f"**{gain:.1%}** under: {ours:.1f} px; shortest route {shortest:.1f} px"
    return Row(
        f"{job}: modified Hausdorff distance",
        f"{measured}; trained in {duration(seconds)}",
        f"{target:.0%} under",
        gain >= target,
    )


def _write(data, folder):
    """Save the one map of some walks, and their routes."""
    image, table = Path(folder, "map.png"), Path(folder, "routes.csv")
    Image.fromarray(data.X[0].map.layers[:, :, 0]).save(image)
    rows = [f"{n},{x},{y}" for n, route in enumerate(data.y) for y, x in route.tolist()]
    table.write_text("\n".join(["route,x,y", *rows]))
    return image, table


def _city(side, routes):
    """A lattice of streets of three kinds, and noisy drivers."""
    random, nodes = np.random.default_rng(0), np.arange(side * side).reshape(side, side)
    one, other = np.append(nodes[:-1], nodes[:, :-1]), np.append(nodes[1:], nodes[:, 1:])
    u, v = np.append(one, other), np.append(other, one)
    length, kind = random.uniform(50, 150, len(u)), random.integers(3, size=len(u))
    network = Network(u, v, length, attributes={"kind": np.array(["main", "side", "lane"])[kind]})
    trips = [Trip(network, *random.integers(len(u), size=2).tolist()) for _ in range(routes)]
    costs = np.append(length * (1 + kind / 2), np.zeros(4))
    noisy = (costs * np.exp(0.3 * random.standard_normal(len(costs))) for _ in trips)
    return margem.Data(trips, list(map(AStar().best, trips, noisy, strict=True)))


def _large(size, routes, form):
    """Eight smooth layers, and routes as exact cells or as a noisy point every tenth cell."""
    random, layers = np.random.default_rng(0), np.empty((size, size, 8), np.float32)
    for layer in range(8):
        layers[:, :, layer] = (
            0.5 + np.tanh(smooth_noise((size, size), size / (8 + 4 * layer), random)) / 2
        )
    true = 1 + layers @ np.array([3, 0, 1.5, 0, 2, 0.5, 0, 1], np.float32)
    step = 1 if form == "cells" else 10
    costs = true[::step, ::step].astype(float)
    searched, grid = Grid(np.zeros(costs.shape, np.uint8)), Grid(layers)
    ends = random.integers(len(costs), size=(routes, 2, 2))
    tracks = [AStar().best(Trip(searched, *pair), costs.ravel()) * step for pair in ends]
    if step > 1:
        tracks = [np.clip(t + random.integers(-2, 3, t.shape), 0, size - 1) for t in tracks]
    return margem.Data([Trip(grid, track[0], track[-1]) for track in tracks], tracks), true


def _large_row(caption, form):
    run = command(sys.executable, "-m", "tests.benchmarks.bench_routes", form)
    seconds, cell, excess = run.json
    return Row(
        f"5,000² cells, 8 layers, 200 {caption}",
        f"**{duration(seconds)}**, {run.megabytes:.0f} MB with the map; cell {cell}; "
        f"{excess:.2%} excess true cost on new trips",
        "2 minutes, 4 GB",
        seconds <= 120 and run.megabytes <= 4096,
    )


def _train_large(form):
    data, true = _large(5000, 203, form)
    start = time.perf_counter()
    model = margem.compose("route").fit(data.X[:200], data.y[:200])
    seconds = time.perf_counter() - start
    trips, costs = data.X[200:], true.ravel().astype(float)
    ours, best = (
        sum(margem.sparse.dot(costs, *trips[0].map.parts(route)) for route in routes)
        for routes in (model.predict(trips), [AStar().best(trip, costs) for trip in trips])
    )
    return seconds, model.cell_, ours / best - 1


if __name__ == "__main__":
    print(json.dumps(_train_large(sys.argv[1])))
