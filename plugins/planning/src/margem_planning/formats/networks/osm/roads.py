"""Cut the ways of an extract into directed edges between junctions, and find the legal turns."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import polars as pl

from margem import InputError, Ints
from margem_planning.formats.networks.osm import restrictions
from margem_planning.formats.networks.osm.extract import Extract, read_extract
from margem_planning.formats.networks.osm.profiles import PROFILES, Profile
from margem_planning.maps.network import Network, OsmIds
from margem_planning.maps.places import DEGREES, Place
from margem_planning.maps.polylines import Polylines, spans
from margem_planning.maps.turns import possible_turns


@attrs.frozen(eq=False)
class _Edges:
    """Each edge runs along one way, from the vertex `first` of the extract to the vertex `last`."""

    way: Ints
    """The way's place in the extract."""
    first: Ints
    last: Ints
    reverse: Ints
    """The row of the edge that runs the other way along the same stretch, or -1."""


def read_osm(paths: Sequence[Path], mode: str | None) -> tuple[Network, list[str]]:
    """Return the network of one `mode`, and notes on how it was read."""
    name = ", ".join(map(str, paths))
    if mode not in PROFILES:
        raise InputError(
            f"{name} is an OpenStreetMap extract, so say who travels on it: "
            "--set mode=car, --set mode=bike or --set mode=foot"
        )
    profile = PROFILES[mode]
    extract = _without_repeats(read_extract(paths, profile))
    edges = _cut(extract)
    if not len(edges.way):
        cause = "lacks the nodes of its ways" if len(extract.ways) else f"has no way open to {mode}"
        raise InputError(f"{name} {cause}; give an extract with the area's roads and their nodes")

    tails, heads = extract.nodes[edges.first], extract.nodes[edges.last]
    streets = restrictions.Streets(extract.ways[edges.way], tails, heads, edges.reverse)
    banned = [restrictions.forbidden_walks(rule, streets) for rule in extract.restrictions]
    forbidden = set[restrictions.Walk]().union(*banned)
    barriers = np.isin(heads, extract.marks.get("barrier", []))
    turns = _open_turns(streets, barriers, profile)
    copies = restrictions.apply(forbidden, turns, len(tails))
    network = _network(extract, edges, copies)

    notes = [
        f"{len(network.ids):,} edges for {mode}, along {len(np.unique(edges.way)):,} ways",
        f"turn restrictions: {sum(map(bool, banned)):,}; "
        f"barriers: {len(np.unique(heads[barriers])):,}",
    ]
    if missing := len(np.unique(extract.nodes[np.isnan(extract.points[:, 0])])):
        notes.append(f"ways are cut at {missing:,} nodes that the extract lacks")
    return network, notes


def _without_repeats(extract: Extract) -> Extract:
    """Drop each vertex that repeats the node before it on its way."""
    kept = np.append(True, np.diff(extract.nodes) != 0)[: len(extract.nodes)]
    kept[extract.starts[:-1][np.diff(extract.starts) > 0]] = True
    starts = np.append(0, np.cumsum(kept))[extract.starts]
    return attrs.evolve(
        extract, starts=starts, nodes=extract.nodes[kept], points=extract.points[kept]
    )


def _cut(extract: Extract) -> _Edges:
    """Cut ways where they meet, at barriers, at restrictions, and where nodes are missing."""
    way = np.repeat(np.arange(len(extract.ways)), np.diff(extract.starts))
    placed = np.isfinite(extract.points).all(axis=1)
    joined = (way[1:] == way[:-1]) & placed[1:] & placed[:-1]
    leaves, arrives = np.append(joined, False)[: len(way)], np.append(False, joined)[: len(way)]
    _, node, visits = np.unique(extract.nodes, return_inverse=True, return_counts=True)
    via = [node for rule in extract.restrictions for node in rule.via_nodes]
    cuts = (visits[node] > 1) | np.isin(extract.nodes, extract.marks.get("barrier", []) + via)
    first = np.flatnonzero(leaves & (cuts | ~arrives))
    last = np.flatnonzero(arrives & (cuts | ~leaves))

    # Each stretch gives two edges. Sorting them by id makes the file's own order irrelevant.
    count, way = len(first), np.tile(way[first], 2)
    first, last, second = (
        np.append(first, last),
        np.append(last, first),
        np.append(first + 1, last - 1),
    )
    is_open = np.flatnonzero(extract.styles[way, np.repeat([0, 1], count)] >= 0)
    ids = {"way": extract.ways[way], "first": extract.nodes[first], "next": extract.nodes[second]}
    frame = pl.DataFrame(ids).with_row_index()[is_open]
    rows = frame.unique(list(ids), keep="first").sort(list(ids))["index"].to_numpy().astype(int)
    places = np.full(2 * count, -1)
    places[rows] = np.arange(len(rows))
    return _Edges(way[rows], first[rows], last[rows], np.roll(places, count)[rows])


def _open_turns(streets: restrictions.Streets, barriers: np.ndarray, profile: Profile) -> Ints:
    """Return the turns that pass no barrier, and that turn back only where the mode may."""
    nodes, ends = np.unique(np.append(streets.tails, streets.heads), return_inverse=True)
    tails, heads = ends.reshape(2, -1)
    links = possible_turns(tails, heads, len(nodes))
    before, after = links.tails.astype(np.int64), links.heads
    back = streets.reverse[before] == after
    allowed = back | ~barriers[before]
    if not profile.turns_back_anywhere:
        is_dead_end = np.bincount(before[allowed & ~back], minlength=len(tails)) == 0
        allowed &= ~back | is_dead_end[before]
    return np.column_stack([before, after])[allowed]


def _network(extract: Extract, edges: _Edges, copies: restrictions.Copies) -> Network:
    rows = np.append(np.arange(len(edges.way)), [walk[-1] for walk in copies.walks]).astype(int)
    way, first, last = edges.way[rows], edges.first[rows], edges.last[rows]
    vertices, starts = spans(first, last)
    nodes, lines = extract.nodes[vertices], Polylines(extract.points[vertices], starts)
    length, bearing = lines.measure(DEGREES)
    backward = last < first

    styles = extract.styles[way, backward.astype(int)]
    attributes: dict[str, Any] = {
        name: np.array([style[name] for style in extract.attributes])[styles]
        for name in extract.attributes[0]
    }
    for name in ("signals", "stops"):
        both, ahead, behind = (
            np.isin(nodes, extract.marks.get(name + facing, []))
            for facing in ("", " forward", " backward")
        )
        met = both | np.where(backward[lines.owners], behind, ahead)
        met[starts[:-1]] = False
        attributes[name] = np.logical_or.reduceat(met, starts[:-1])
    attributes["junction"] = _ends_at_junction(extract, edges)[rows]

    parts = pl.DataFrame([extract.ways[way], nodes[starts[:-1]], nodes[starts[:-1] + 1]])
    ids = parts.select(pl.concat_str(pl.all(), separator=":")).to_series().to_numpy(writable=True)
    ids[len(edges.way) :] = ["@".join(ids[list(reversed(walk))]) for walk in copies.walks]
    return Network(
        extract.nodes[first],
        extract.nodes[last],
        length,
        ids=ids,
        attributes=attributes,
        bearing=bearing,
        geometry=lines,
        geo=Place(DEGREES),
        turns=copies.turns,
        travel_time=length * attributes["pace"] / 1000,
        osm=OsmIds(extract.ways[way], nodes),
    )


def _ends_at_junction(extract: Extract, edges: _Edges) -> np.ndarray:
    """Mark the edges at whose end three or more stretches meet; elsewhere a way just changes."""
    once = edges.reverse < np.arange(len(edges.way))
    ends = extract.nodes[np.append(edges.first[once], edges.last[once])]
    nodes, stretches = np.unique(ends, return_counts=True)
    return stretches[nodes.searchsorted(extract.nodes[edges.last])] > 2
