"""Road networks: agreement with OSRM's profiles, and the speed of reading and drawing."""

import io
import itertools
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import osmium
import osrm
import polars as pl
from matplotlib.figure import Figure

from margem_planning.formats.networks.reading import read_network
from margem_planning.maps import places
from margem_planning.pictures import scenes
from tests.benchmarks.harness import DATA, Row, command, duration, timed, versus

EXTRACTS = {
    "Helsinki": DATA / "networks" / "Helsinki.osm.pbf",
    "Liechtenstein": DATA / "networks" / "liechtenstein-latest.osm.pbf",
}
PORTO = DATA / "routes" / "porto" / "roads.osm.pbf"
PROFILES = {"car": "car.lua", "bike": "bicycle.lua", "foot": "foot.lua"}
OSRM = Path(osrm.__file__).parent
SHORTEST = 2.0
"""OSRM keeps coordinates to 0.1 m, so a probe cannot be aimed at a segment of fewer metres."""


def osrm_tool(name, *arguments):
    subprocess.run([OSRM / "bin" / name, "-t1", *arguments], check=True, capture_output=True)


def extracted(path, mode, folder):
    copy = shutil.copyfile(path, Path(folder, "map.osm.pbf"))
    osrm_tool("osrm-extract", "-p", OSRM / "share" / "profiles" / PROFILES[mode], copy)
    return Path(folder, "map.osrm")


class Probe:
    """Asks OSRM, in this process, whether it would go from one segment straight to another."""

    def __init__(self, network, path, mode, folder):
        osrm_tool("osrm-contract", prepared := extracted(path, mode, folder))
        self.engine = osrm.OSRM(storage_config=str(prepared), use_shared_memory=False)
        self.points, self.nodes = network.geometry.points, network.osm.nodes
        self.bearings, self.lengths = places.steps(self.points, places.DEGREES)

    def allows(self, first, second):
        """Each segment is given by its first vertex. The two may be the same."""
        spots = [(first, 0.3), (second, 0.7)]
        request = osrm.RouteParameters(
            coordinates=[
                tuple(self.points[k] * (1 - t) + self.points[k + 1] * t) for k, t in spots
            ],
            bearings=[(round(self.bearings[k]) % 360, 10) for k, _ in spots],
            radiuses=[1.0, 1.0],
            annotations=["nodes"],
            snapping="any",
        )
        try:
            leg = self.engine.Route(request)["routes"][0]["legs"][0]
        except RuntimeError:
            return False
        wanted = self.nodes[[first, first + 1] if first == second else [first, second, second + 1]]
        # Where two ways lie on one another, OSRM may answer along the other, at the same length.
        length = (
            self.lengths[first] * 0.4
            if first == second
            else self.lengths[[first, second]].sum() * 0.7
        )
        same_nodes = [int(node) for node in leg["annotation"]["nodes"]] == wanted.tolist()
        return same_nodes or abs(leg["distance"] - length) < 0.3


class Comparison(NamedTuple):
    """How many moves were tried, and the OSM nodes of those that OSRM did not make."""

    segments: int
    turns: int
    other_segments: list
    other_turns: list


def compare(path, mode):
    """Try every segment, and every turn between two of them except turning back."""
    network = read_network([path], {}, mode=mode)[0]
    starts, owners, nodes = network.geometry.starts, network.geometry.owners, network.osm.nodes
    with tempfile.TemporaryDirectory() as folder:
        probe = Probe(network, path, mode, folder)
        segments = np.flatnonzero((owners[1:] == owners[:-1]) & (probe.lengths >= SHORTEST))
        closed = [k for k in segments if not probe.allows(k, k)]
        turns = np.column_stack([starts[network.turns.tails + 1] - 2, starts[network.turns.heads]])
        turns = turns[np.isin(turns, np.setdiff1d(segments, closed)).all(axis=1)]
        turns = turns[nodes[turns[:, 0]] != nodes[turns[:, 1] + 1]]
        refused = [nodes[[a, b, b + 1]].tolist() for a, b in turns if not probe.allows(a, b)]
    return Comparison(
        len(segments), len(turns), [nodes[k : k + 2].tolist() for k in closed], refused
    )


def job_osrm():
    for name, path in EXTRACTS.items():
        for mode in PROFILES:
            found = compare(path, mode)
            yield Row(
                f"{name} by {mode}: moves that OSRM does not make",
                f"{len(found.other_segments)} of {found.segments:,} segments, "
                f"{len(found.other_turns)} of {found.turns:,} turns",
                "none, or explained",
            )


def read_with_turns(path, mode="car"):
    network = read_network([path], {}, mode=mode)[0]
    return network, network.turn_kinds


def job_reading():
    """Both sides go from the extract to a graph of edges and allowed turns."""
    for name, path in {"Porto": PORTO, **EXTRACTS}.items():
        ours = timed(lambda: read_with_turns(path))[0]  # noqa: B023
        with tempfile.TemporaryDirectory() as folder:
            peer = timed(lambda: extracted(path, "car", folder))[0]  # noqa: B023
        yield versus(f"Read {name} for cars", ours, {"osrm-extract": peer}, 2)


def save_town(path, side):
    """Write a square town whose streets bend twice between junctions, in ways of five blocks."""
    size = 3 * side - 2
    with osmium.SimpleWriter(path) as writer:
        for row, column in itertools.product(range(size), repeat=2):
            if row % 3 == 0 or column % 3 == 0:
                place = (column * 3e-4, row * 3e-4)
                writer.add_node(osmium.osm.mutable.Node(id=row * size + column + 1, location=place))
        nodes = np.arange(size * size).reshape(size, size) + 1
        streets, numbers = [*nodes[::3], *nodes.T[::3]], itertools.count(1)
        for street, first in itertools.product(streets, range(0, size - 1, 15)):
            refs, tags = street[first : first + 16].tolist(), {"highway": "residential"}
            writer.add_way(osmium.osm.mutable.Way(id=next(numbers), nodes=refs, tags=tags))


def job_scaling():
    script = (
        "import sys, pathlib; from margem_planning.formats.networks.reading import read_network\n"
        "print(read_network([pathlib.Path(sys.argv[1])], {}, mode='car')[0].n_sites)"
    )
    for side in 160, 500:
        with tempfile.TemporaryDirectory() as folder:
            save_town(path := Path(folder, "town.osm.pbf"), side)
            run = command(sys.executable, "-c", script, path)
        job = f"Read an extract of {int(run.out):,} edges, whole process"
        yield Row(job, f"{duration(run.seconds)}, {run.megabytes:.0f} MB")


def job_bare_lines():
    """Liège names its nodes, so its lines alone should give the same network."""
    path = DATA / "networks" / "liege.parquet"
    named = read_network([path], {})[0]
    with tempfile.TemporaryDirectory() as folder:
        geo, bare = {"geo": pl.read_parquet_metadata(path)["geo"]}, Path(folder, "bare.parquet")
        pl.read_parquet(path).drop("u", "v", "key").write_parquet(bare, metadata=geo)
        seconds, (found, _) = timed(lambda: read_network([bare], {}))
    yield Row(
        f"Find the junctions of Liège's {named.n_sites // 2:,} lines",
        f"{duration(seconds)}; {len(found.nodes):,} nodes; the file names {len(named.nodes):,}",
    )


def job_drawing():
    network = read_network([DATA / "networks" / "liege.parquet"], {})[0]
    costs = network.length * np.random.default_rng(0).uniform(1, 3, network.n_sites)

    def draw():
        figure = Figure(layout="constrained")
        scenes.draw_scenes(figure, [scenes.Scene(network, costs, {"planned": []})])
        figure.savefig(io.BytesIO(), format="png")

    yield Row(f"Draw {network.n_sites:,} edges in two panels", duration(timed(draw)[0]))
