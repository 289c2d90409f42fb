"""Raw GPS: the whole job on Porto's taxis, and the map matcher's accuracy and speed beside OSRM."""

import json
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import osrm
import polars as pl
import pyproj
import shapely

import margem
from margem.parallel.threads import default_count
from margem_planning.formats import reading
from margem_planning.formats.tracks import trips
from tests.benchmarks.bench_networks import extracted, osrm_tool
from tests.benchmarks.harness import DATA, MARGEM, Row, command, duration, timed, versus

ROADS, TRAIN, TEST = (
    DATA / "routes" / "porto" / name for name in ("roads.osm.pbf", "train.csv.gz", "test.csv.gz")
)
TO_METRES = pyproj.Transformer.from_crs(4326, 32629, always_xy=True)


def polylines(path):
    return [json.loads(cell) for cell in pl.read_csv(path)["POLYLINE"]]


def within_30_metres(lines):
    """Return the mean share of each test trip's fixes that lie within 30 m of its planned line."""
    shares = []
    for fixes, line in zip(polylines(TEST), lines, strict=True):
        fixes, line = (
            np.column_stack(TO_METRES.transform(*np.array(xy).T)) for xy in (fixes, line)
        )
        shares.append(
            np.mean(shapely.distance(shapely.points(fixes), shapely.LineString(line)) <= 30)
        )
    return np.mean(shares)


def planned(*arguments, folder):
    command(MARGEM, *arguments, "-o", output := Path(folder, "planned.geojson"))
    return [one["geometry"]["coordinates"] for one in json.loads(output.read_text())["features"]]


def engine(folder):
    osrm_tool("osrm-contract", prepared := extracted(ROADS, "car", folder))
    return osrm.OSRM(storage_config=str(prepared), use_shared_memory=False)


def job_porto():
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "taxis.margem")
        train = MARGEM, "train", "route", ROADS, TRAIN, "--set", "mode=car", "-o", model
        run = min((command(*train) for _ in range(2)), key=lambda run: run.seconds)
        ours = within_30_metres(planned("predict", model, ROADS, TEST, folder=folder))
        shortest = "plan", ROADS, TEST, "--set", "mode=car", "--cost", "length"
        plain = within_30_metres(planned(*shortest, folder=folder))
        router, lines = engine(folder), []
        for fixes in polylines(TEST):
            request = osrm.RouteParameters(
                coordinates=[tuple(fixes[0]), tuple(fixes[-1])],
                geometries="geojson",
                overview="full",
            )
            line = router.Route(request)["routes"][0]["geometry"]["coordinates"]
            lines.append([list(point) for point in line])
        peers = f"OSRM {within_30_metres(lines):.3f}, shortest route between nodes {plain:.3f}"
    yield Row(
        "Porto from the raw files: fixes within 30 m", f"{ours:.3f}; {peers}", "0.72", ours >= 0.72
    )
    measured = f"{duration(run.seconds)}, {run.megabytes:.0f} MB"
    yield Row("The whole training command", measured, "20 s", run.seconds <= 20)


def job_speed():
    task = margem.compose("route", mode="car").composition().task
    network, _ = reading.read_map(task, [ROADS], {})
    tracks = reading.read_tracks(reading.opened(TRAIN), network, "")
    lines = [[tuple(fix) for fix in line] for line in polylines(TRAIN) if len(line) > 1]
    requests = [
        osrm.MatchParameters(
            coordinates=line,
            timestamps=list(range(0, 15 * len(line), 15)),
            radiuses=[5.0] * len(line),
            overview="false",
            generate_hints=False,
        )
        for line in lines
    ]
    with tempfile.TemporaryDirectory() as folder:
        router = engine(folder)

        def match(request):
            try:
                return router.Match(request)
            except RuntimeError:
                return None

        for count in 1, 2:
            with ThreadPoolExecutor(count) as pool, default_count.set(count):
                theirs, _ = timed(lambda pool=pool: list(pool.map(match, requests)), budget=15)
                ours, _ = timed(lambda: trips.observe(tracks, network, task.rules), budget=30)
            rate = f"{len(tracks.values) / ours:,.0f} fixes a second, cleaning and cutting included"
            yield versus(
                f"Matching Porto's fixes, threads: {count}", ours, {"OSRM": theirs}, 2, rate
            )


def job_growth():
    """Repeat Porto's trips with a little noise, as a table with a row for each fix."""
    lines = [np.array(line) for line in polylines(TRAIN) if line]
    points, sizes = np.concatenate(lines), list(map(len, lines))
    trip, step = (
        np.repeat(np.arange(len(lines)), sizes),
        np.concatenate(list(map(np.arange, sizes))),
    )
    random, runs = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "fixes.csv")
        for count in 1_000_000, 10_000_000:
            copy, row = np.divmod(np.arange(count), len(points))
            lon, lat = (points[row] + random.normal(0, 1e-5, (count, 2))).round(6).T
            columns = {"trip": copy * len(lines) + trip[row], "lon": lon, "lat": lat}
            pl.DataFrame(columns | {"timestamp": 1_400_000_000 + 15 * step[row]}).write_csv(path)
            output = Path(folder, "trips.csv")
            runs.append(command(MARGEM, "trips", ROADS, path, "--set", "mode=car", "-o", output))
    small, large = runs
    growth = large.seconds / small.seconds
    measured = (
        f"{duration(large.seconds)}, {growth:.1f} times that of a tenth; {large.megabytes:,.0f} MB"
    )
    met = growth <= 12 and large.megabytes <= 2048
    yield Row("`margem trips` on 10,000,000 fixes", measured, "linear, 2 GB", met)


def job_kubicka():
    mismatches, refused = {1: [], 30: []}, 0
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(DATA / "routes" / "kubicka.tar.xz") as archive:
            archive.extractall(folder)
        edges, nodes, track = (Path(folder, f"{name}.csv") for name in ("edges", "nodes", "track"))
        for path in sorted(Path(folder).rglob("*.track")):
            arcs, true = (np.loadtxt(path.with_suffix(end), int) for end in (".arcs", ".route"))
            places, fixes = np.loadtxt(path.with_suffix(".nodes")), np.loadtxt(path)
            pl.DataFrame(arcs, ["u", "v"]).with_row_index("edge").write_csv(edges)
            pl.DataFrame(places, ["lon", "lat"]).with_row_index("node").write_csv(nodes)
            for interval, found in mismatches.items():
                rows = np.union1d(np.arange(0, len(fixes), interval), len(fixes) - 1)
                pl.DataFrame(fixes[rows], ["lon", "lat", "time"]).write_csv(track)
                try:
                    data = margem.compose("route").read(edges, nodes, track)
                except margem.InputError:
                    refused += 1
                    continue
                network = data.X[0].map
                wrong = np.setxor1d(np.concatenate(data.y), true)
                lengths = (
                    network.length[network.rows(ids)].sum() for ids in (wrong, np.unique(true))
                )
                found.append(100 * next(lengths) / next(lengths))
    for (interval, found), target in zip(mismatches.items(), (1.5, 2.5), strict=True):
        mean, unseen = np.mean(found), np.mean(found[1::2])
        measured = f"{mean:.2f}% of {len(found)} tracks; {unseen:.2f}% on every second one"
        met = mean <= target and not refused
        yield Row(f"Kubicka's tracks at {interval} s, mismatch", measured, f"{target}%", met)
