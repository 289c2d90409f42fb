"""A small town of square blocks, written as files, and cars that drive through it."""

import itertools
import math
from pathlib import Path

import numpy as np

import margem

BLOCK = 100


def degrees(points):
    """Turn metres east and north of a fixed origin into longitude and latitude."""
    return (np.asarray(points, float) / (78_847, 111_132) + (5, 45)).round(8)


def metres(points):
    return (np.asarray(points, float) - (5, 45)) * (78_847, 111_132)


def table(name, header, rows):
    Path(name).write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")
    return name


class Town:
    """Node `3x2` lies three blocks east and two north. Edge `a>b` leads from node a to node b."""

    def __init__(self, columns=12, rows=6):
        spots = itertools.product(range(columns), range(rows))
        self.nodes = {f"{i}x{j}": (i * BLOCK, j * BLOCK) for i, j in spots}
        pairs = itertools.permutations(self.nodes, 2)
        self.kinds = {pair: "street" for pair in pairs if self.length(*pair) == BLOCK}

    def length(self, a, b):
        return math.dist(self.nodes[a], self.nodes[b])

    def files(self):
        edges = [(f"{a}>{b}", a, b, self.length(a, b), kind) for (a, b), kind in self.kinds.items()]
        places = [(name, *degrees(at)) for name, at in self.nodes.items()]
        return table("edges.csv", "edge,u,v,length,kind", edges), table(
            "nodes.csv", "node,lon,lat", places
        )

    def drive(self, way, step=15, noise=3, seed=0):
        """Return a fix every `step` metres, leaving out the first and last 30 m."""
        corners = np.array([self.nodes[name] for name in way], float)
        along = np.append(0, np.hypot(*np.diff(corners, axis=0).T).cumsum())
        wanted = np.append(np.arange(30, along[-1] - 30, step), along[-1] - 30)
        line = np.column_stack([np.interp(wanted, along, axis) for axis in corners.T])
        return line + np.random.default_rng(seed).normal(0, noise, line.shape)

    def read(self, *tracks, times=None, answers=True, **settings):
        rows = [
            (number, 1_700_000_000 + (k if times is None else times[k]), *degrees(point))
            for number, track in enumerate(tracks, 1)
            for k, point in enumerate(track)
        ]
        path = table("tracks.csv", "route,timestamp,lon,lat", rows)
        return margem.compose("route", **settings).read(*self.files(), path, answers=answers)


def way(*corners):
    """List the nodes along straight streets between corners, given as (east, north) in blocks."""
    nodes = [corners[0]]
    for corner in corners[1:]:
        while nodes[-1] != corner:
            nodes.append(tuple((nodes[-1] + np.sign(np.subtract(corner, nodes[-1]))).tolist()))
    return [f"{i}x{j}" for i, j in nodes]


def edges_of(nodes):
    return [f"{a}>{b}" for a, b in itertools.pairwise(nodes)]


def routes(data):
    return [route.tolist() for route in data.y]
