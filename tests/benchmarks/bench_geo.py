"""Routes from users' files: GeoTIFF and GPX, aerial photos, and the speed of reading."""

import json
import math
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import rasterio
from rasterio import warp
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

import margem
from margem import tables
from margem_planning import Trip
from margem_planning.landscape import Walker, landscape
from margem_planning.oracles import AStar
from tests.benchmarks.harness import DATA, MARGEM, Row, command, duration, timed

ROUTES = DATA / "routes"
SCENES = ["gates_2", "gates_4", "gates_5", "deathCircle_4", "hyang_7"]

EXPERTS = {
    "Tobler's hiking time": lambda grade, height: np.exp(3.5 * abs(grade + 0.05)),
    "dislikes climbs and altitude": lambda grade, height: (
        1 + 30 * np.maximum(grade, 0) ** 2 + 10 * np.minimum(grade, 0) ** 2 + height / 2000
    ),
}
"""The cost of a metre. Experts plan with SciPy, and share no code with margem."""


def steps(source, expert):
    """Return the expert's cost of each step between neighbouring cells."""
    heights = source.read(1, masked=True).astype(float).filled(np.nan)
    (rows, columns), padded, found = heights.shape, np.pad(heights, 1, constant_values=np.nan), []

    def shifted(down, right):
        return padded[1 + down : 1 + down + rows, 1 + right : 1 + right + columns].ravel()

    for down, right in np.argwhere([[1, 1, 1], [1, 0, 1], [1, 1, 1]]) - 1:
        here, there = heights.ravel(), shifted(down, right)
        length = np.hypot(down, right) * source.res[0]
        cost = length * expert((there - here) / length, (here + there) / 2)
        tails = np.flatnonzero(np.isfinite(cost + shifted(down, 0) + shifted(0, right)))
        found.append((cost[tails], tails, tails + down * columns + right))
    cost, tails, heads = map(np.concatenate, zip(*found, strict=True))
    return csr_array((cost, (tails, heads)), shape=(heights.size,) * 2)


def hikes(graph, width, count, seed):
    """Return the cells of the cheapest routes between places at least 40 cells apart."""
    random, free, routes = np.random.default_rng(seed), np.unique(graph.indices), []
    while len(routes) < count:
        start, goal = random.choice(free, 2)
        if np.hypot(*np.subtract(divmod(start, width), divmod(goal, width))) >= 40:
            before, route = dijkstra(graph, indices=start, return_predecessors=True)[1], [goal]
            while route[-1] != start:
                route.append(before[route[-1]])
            routes.append(np.array(route[::-1]))
    return routes


def save_gpx(path, source, routes):
    text = ['<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1">']
    for route in routes:
        places = warp.transform(source.crs, "EPSG:4326", *source.xy(*divmod(route, source.width)))
        points = (f'<trkpt lon="{x:.7f}" lat="{y:.7f}"/>' for x, y in zip(*places, strict=True))
        text += ["<trk><trkseg>", *points, "</trkseg></trk>"]
    path.write_text("\n".join([*text, "</gpx>"]))


def geojson_cells(path, source):
    for feature in json.loads(path.read_text())["features"]:
        places = warp.transform(
            "EPSG:4326", source.crs, *np.transpose(feature["geometry"]["coordinates"])
        )
        rows, columns = rasterio.transform.rowcol(source.transform, *places)
        yield np.asarray(rows) * source.width + columns


def true_cost(graph, route):
    costs = graph[route[:-1], route[1:]]
    return costs.sum() if costs.all() else np.inf


def job_vinschgau():
    dem = ROUTES / "geo" / "elev_vinschgau.tif"
    for name, expert in EXPERTS.items():
        with tempfile.TemporaryDirectory() as scratch, rasterio.open(dem) as source:
            seen, new, out, surface = (
                Path(scratch, file) for file in ("seen.gpx", "new.gpx", "out.geojson", "costs.tif")
            )
            graph = steps(source, expert)
            best = hikes(graph, source.width, 40, seed=1)
            save_gpx(seen, source, hikes(graph, source.width, 30, seed=0))
            save_gpx(new, source, [route[[0, -1]] for route in best])
            run = command(
                MARGEM, "plan", dem, new, "--learn", seen, "-o", out, "--surface", surface
            )
            pairs = list(zip(geojson_cells(out, source), best, strict=True))
            excess = np.mean([true_cost(graph, a) / true_cost(graph, b) - 1 for a, b in pairs])
            placed = all((a[[0, -1]] == b[[0, -1]]).all() for a, b in pairs)
            with rasterio.open(surface) as costs:
                placed &= (costs.crs, costs.transform) == (source.crs, source.transform)
                placed &= bool((costs.read_masks(1) == source.read_masks(1)).all())
        yield Row(
            f"Vinschgau, GeoTIFF and 30 GPX tracks, 40 new trips: {name}",
            f"**{excess:.2%}** excess true cost; outputs {'in' if placed else 'out of'} place; "
            f"one command, {duration(run.seconds)}",
            "at most 1%, in place",
            excess <= 0.01 and placed,
        )


def job_photos():
    """Train on four scenes' training tracks, and test on the test tracks of the fifth."""
    reader, data = margem.compose("route"), {}
    for scene in SCENES:
        photo, tracks = ROUTES / "sdd" / scene / "reference.jpg", ROUTES / "ready" / "campus"
        data[scene] = [
            reader.read(photo, tracks / f"{scene}_{part}.csv") for part in ("train", "test")
        ]
    totals, wins = np.zeros(3), 0
    for scene in SCENES:
        others = [data[other][0] for other in SCENES if other != scene]
        X, y = ([item for part in others for item in getattr(part, side)] for side in "Xy")
        figures = margem.compose("route").fit(X, y).evaluate(data[scene][1])
        ours, shortest = (figures["hausdorff_distance"][key] for key in ("model", "shortest_route"))
        totals += figures["routes"] * np.array([ours, shortest, 1])
        wins += ours < shortest
    ours, shortest, _ = totals / totals[2]
    yield Row(
        "Campus from the photos alone, each scene left out in turn",
        f"**{1 - ours / shortest:.1%}** under the shortest route: {ours:.1f} px against "
        f"{shortest:.1f}; better on {wins} of 5 scenes",
        "better than the shortest route",
        ours < shortest,
    )


def job_places():
    """Train on all five scenes, with and without costs for places, and plan their test tracks."""
    folder, reader = ROUTES / "ready" / "campus", margem.compose("route")
    train, test = (
        reader.read(*(folder / f"{s}{end}" for s in SCENES for end in (".png", f"_{part}.csv")))
        for part in ("train", "test")
    )
    ours, without = (
        margem.compose("route", places=places).fit(train).evaluate(test)["hausdorff_distance"]
        for places in (True, False)
    )
    yield Row(
        "Campus, test tracks on the training scenes: modified Hausdorff distance",
        f"**{ours['model']:.1f} px**; {without['model']:.1f} with `places=False`; shortest route "
        f"{ours['shortest_route']:.1f}",
        "33 px",
        ours["model"] <= 33,
    )


def job_blocks():
    """Error-free tracks with every tenth cell, on a map large enough for automatic blocks."""
    grid, random, walker = landscape(1200, 3), np.random.default_rng(0), Walker()
    ends = [pair for pair in random.integers(1200, size=(200, 2, 2)) if math.dist(*pair) > 600]
    trips, new = ([Trip(grid, *pair) for pair in part] for part in (ends[:40], ends[40:60]))
    routes = [AStar().best(trip, walker.surface(grid)) for trip in trips]
    tracks = [np.vstack([route[:-1:10], route[-1:]]) for route in routes]
    blocks, cells = (margem.compose("route", cell=cell).fit(trips, tracks) for cell in ("auto", 1))
    ours, exact = (walker.excess(new, model.predict(new)) for model in (blocks, cells))
    yield Row(
        "1,200² cells, 40 sparse tracks: excess true cost after training on automatic blocks",
        f"**{ours:.2%}** in {duration(blocks.report_.seconds)} with cell {blocks.cell_}; "
        f"{exact:.2%} in {duration(cells.report_.seconds)} on every cell",
        "within 1 point",
        ours <= exact + 0.01,
    )


def job_tables():
    random = np.random.default_rng(0)

    def ours(path):
        table = tables.read_table(path)
        return [table.numbers(name) for name in table.names]

    for shape in (10_000_000, 3), (1_000, 2_000):
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "table.csv")
            pl.DataFrame(random.integers(10**5, size=shape) / 100).write_csv(path)
            seconds = [timed(lambda: f(path), 2)[0] for f in (ours, pd.read_csv, pl.read_csv)]  # noqa: B023
            script = "import sys, margem.tables; margem.tables.read_table(sys.argv[1])"
            peak = command(sys.executable, "-c", script, path).megabytes
        times = "{}; pandas {}, polars alone {}".format(*map(duration, seconds))
        yield Row(
            f"A {shape[0]:,} x {shape[1]:,} table, to checked numbers", f"{times}; {peak:.0f} MB"
        )


def job_scaling():
    """Read layers and tracks in Python, then plan on a cost raster and write every output."""
    random = np.random.default_rng(0)
    for side, count in (100, 10), (1000, 100), (3162, 1000):
        with tempfile.TemporaryDirectory() as scratch:
            dem, cover, tracks = (Path(scratch, n) for n in ("dem.tif", "cover.tif", "tracks.gpx"))
            for path, size, dtype in (cover, side // 2, "uint8"), (dem, side, "float32"):
                place = rasterio.transform.from_bounds(5e5, 5e6, 5.1e5, 5.01e6, size, size)
                shape = {"width": size, "height": size, "count": 1, "dtype": dtype}
                with rasterio.open(path, "w", crs="EPSG:32632", transform=place, **shape) as target:
                    target.write(random.uniform(1, 9, (size, size)).astype(dtype), 1)
            with rasterio.open(dem) as source:
                save_gpx(tracks, source, random.integers(side**2, size=(count, 300)))
            seconds = timed(lambda: margem.compose("route").read(dem, cover, tracks), 2)[0]  # noqa: B023
            outputs = {"-o": "r.geojson", "--cost-to-go": "togo.tif", "--picture": "p.png"}
            options = [word for key, name in outputs.items() for word in (key, Path(scratch, name))]
            options += ["--set", "layers=numbers"]
            run = command(
                MARGEM, "plan", dem, "--from", "0,0", "--to", f"{side - 1},{side - 1}", *options
            )
        yield Row(
            f"{side}² cells: read 2 layers and {count * 300:,} GPX points; plan to 3 files",
            f"{duration(seconds)}; {duration(run.seconds)}, {run.megabytes:.0f} MB",
        )
