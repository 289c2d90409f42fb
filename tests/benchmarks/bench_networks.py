"""Road networks: agreement with OSRM's profiles, and the speed of reading and drawing."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import osrm

from margem_planning.formats.networks.reading import read_network
from margem_planning.maps import places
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
            coordinates=[tuple(self.points[k] * (1 - t) + self.points[k + 1] * t) for k, t in spots],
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
        length = self.lengths[first] * 0.4 if first == second else self.lengths[[first, second]].sum() * 0.7
        same_nodes = [int(node) for node in leg["annotation"]["nodes"]] == wanted.tolist()
        return same_nodes or abs(leg["distance"] - length) < 0.3


def differences(path, mode):
    """Try every segment, and every turn between segments that OSRM has too."""
    network = read_network([path], {}, mode=mode)[0]
    starts, owners = network.geometry.starts, network.geometry.owners
    with tempfile.TemporaryDirectory() as folder:
        probe = Probe(network, path, mode, folder)
        segments = np.flatnonzero((owners[1:] == owners[:-1]) & (probe.lengths >= SHORTEST))
        closed = [k for k in segments if not probe.allows(k, k)]
        turns = np.column_stack([starts[network.turns.tails + 1] - 2, starts[network.turns.heads]])
        turns = turns[np.isin(turns, np.setdiff1d(segments, closed)).all(axis=1)]
        if mode != "car":  # Walkers and cyclists may turn back anywhere.
            turns = turns[probe.nodes[turns[:, 0]] != probe.nodes[turns[:, 1] + 1]]
        refused = [(a, b) for a, b in turns if not probe.allows(a, b)]
    return network, len(segments), closed, len(turns), refused
