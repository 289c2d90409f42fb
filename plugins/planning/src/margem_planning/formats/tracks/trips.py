"""Lay the routes of a file on their map: each becomes a trip, and the cells or edges taken."""

import logging
from typing import Any

import numpy as np
import polars as pl

from margem import Floats, InputError, Ints
from margem_planning.formats.networks.shapes import between, positions, tidy
from margem_planning.formats.tracks.tables import Tracks
from margem_planning.maps.grid import Grid
from margem_planning.maps.network import Network
from margem_planning.maps.places import DEGREES, convert
from margem_planning.maps.trip import Trip

_SKIP = ". If the track is only imprecise, set skip_blocked=True to leave such points out"
_DIRECTED = (
    ". An edge runs one way: list a two-way street both ways, or give the edges a column oneway "
    "and the routes as nodes"
)


def forms_for(map: Grid | Network) -> list[str]:
    """List the forms of route table that a map takes, in order of preference."""
    placed = ["degrees", "points"] if map.geo and map.geo.crs else ["points", "degrees"]
    return ["cells", *placed] if isinstance(map, Grid) else ["edges", "links", "nodes", *placed]


def lay(
    tracks: Tracks, map: Grid | Network, answers: bool, skip_blocked: bool = False
) -> tuple[list[Trip], list[Any]]:
    """Return the trips and the routes. Without `answers` only the ends are read and checked."""
    routes, by_node = places(tracks if answers else tracks.only_ends(), map, answers, skip_blocked)
    return [
        Trip(map, *route[[0, -1]].tolist(), nodes=by_node, name=tracks.where(number))
        for number, route in enumerate(routes)
    ], routes


def places(
    tracks: Tracks, map: Grid | Network, whole: bool, skip_blocked: bool = False
) -> tuple[list[Any], bool]:
    """Return each route's cells, edge ids or, unless it must be `whole`, nodes; and if nodes."""
    if isinstance(map, Grid):
        if skip_blocked and whole:
            return _passable(tracks, map), False
        return tracks.split(cells(tracks, map, whole)), False
    if whole or tracks.form in ("edges", "links"):
        return [map.ids[rows] for rows in _edges(tracks, map, whole)], False
    return tracks.split(map.nodes[nodes(tracks, map)]), True


def cells(tracks: Tracks, grid: Grid, observed: bool = False) -> Ints:
    """Return the cell of each point. Refuse one off the map or on a barrier."""
    (found, inside), ends = _located(tracks, grid), tracks.ends
    remedy = _SKIP * bool(observed and inside.any())
    for row in np.flatnonzero(~inside)[:1]:
        tracks.refuse(row, f"{_point(tracks, row)} is off the map, {_extent(tracks, grid)}{remedy}")
    for route, side in np.argwhere(grid.blocked[found[ends, 0], found[ends, 1]])[:1].tolist():
        role, point = ("start", "goal")[side], _point(tracks, ends[route, side])
        tracks.refuse(
            ends[route, side], f"the {role}, {point}, is impassable: it is on a barrier{remedy}"
        )
    for row in np.flatnonzero(grid.blocked[found[:, 0], found[:, 1]])[:1]:
        tracks.refuse(row, f"{_point(tracks, row)} is on a barrier{remedy}")
    return found


def _located(tracks: Tracks, grid: Grid) -> tuple[Ints, np.ndarray]:
    """Return the cell of each point, and a mask of those that are on the map."""
    if tracks.form == "cells":
        found = np.floor(tracks.values)
    elif grid.geo is None and tracks.crs is None:
        found = np.floor(tracks.values)[:, ::-1]
    else:
        points = coordinates(tracks, grid)
        found = grid.geo.cells(points)
    inside = ((found >= 0) & (found < grid.shape)).all(axis=1)
    return np.ascontiguousarray(np.where(inside[:, None], found, 0), np.int64), inside


def _passable(tracks: Tracks, grid: Grid) -> list[Ints]:
    """Return each route's cells, without the points off the map or on barriers."""
    found, kept = _located(tracks, grid)
    kept &= ~grid.blocked[found[:, 0], found[:, 1]]
    for row in tracks.starts[:-1][~np.logical_or.reduceat(kept, tracks.starts[:-1])][:1]:
        message = (
            f"no point is on a free cell of the map, {_extent(tracks, grid)}; remove the route"
        )
        tracks.refuse(row, message)
    if lost := np.count_nonzero(~kept):
        message = "%s: %d of %d points are off the map or on barriers, and are left out"
        logging.getLogger("margem").info(message, tracks.path, lost, len(kept))
    return [
        route[mask] for route, mask in zip(tracks.split(found), tracks.split(kept), strict=True)
    ]


def coordinates(tracks: Tracks, map: Grid | Network) -> Floats:
    """Return the points in the map's own system."""
    if tracks.crs is None:
        return tracks.values
    if map.geo is None or map.geo.crs is None:
        raise InputError(
            f"{tracks.path} holds GPS points, but its map has no coordinate system (CRS); give a "
            "GeoTIFF, GraphML or a node table in degrees, or routes in the map's own x and y"
        )
    bounds = (360, 90) if tracks.crs == DEGREES else np.finfo(float).max
    if not (valid := (np.abs(tracks.values) <= bounds).all(axis=1)).all():
        row = valid.argmin()
        tracks.refuse(row, f"{_point(tracks, row)} is not on the Earth; give decimal degrees")
    return convert(tracks.values, tracks.crs, map.geo.crs)


def nodes(tracks: Tracks, network: Network) -> Ints:
    """Return the number of each node named, or of the node nearest each point."""
    if tracks.form == "nodes":
        return _known(tracks, tracks.values.to_series(), network.nodes, "node")
    from margem_planning.tracks.matching import Matcher

    return Matcher(network, tracks, coordinates(tracks, network)).nearest_nodes()


def _point(tracks: Tracks, row: Any) -> str:
    named = zip(tracks.columns[1:], tracks.values[row], strict=True)
    return ", ".join(f"{name} {value:.10g}" for name, value in named)


def _extent(tracks: Tracks, grid: Grid) -> str:
    height, width = grid.shape
    if tracks.form == "cells" or grid.geo is None:
        return f"which has {width} columns (x) and {height} rows (y), counted from 0"
    corners = grid.geo.coordinates(np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * grid.shape - 0.5)
    corners = convert(corners, grid.geo.crs, tracks.crs)
    spans = zip(tracks.columns[1:], corners.min(axis=0), corners.max(axis=0), strict=True)
    text = "which spans " + " and ".join(f"{n} {low:.8g} to {high:.8g}" for n, low, high in spans)
    return text + "; name degrees lon and lat, and cells row and col" * (tracks.crs is None)


def _edges(tracks: Tracks, network: Network, whole: bool) -> list[Ints]:
    """Return the edge rows of each route. If `whole`, each must start where the last ended."""
    if tracks.form in ("degrees", "points"):
        from margem_planning.tracks.matching import Matcher

        return Matcher(network, tracks, coordinates(tracks, network)).routes()
    inner = np.ones(len(tracks.values), bool)
    inner[tracks.starts[:-1]] = False
    if tracks.form == "nodes":
        visited = nodes(tracks, network)
        rows = between(network.tails, network.heads, network.length, np.roll(visited, 1), visited)
        inner &= (rows >= 0) | (np.roll(visited, 1) != visited)
        for row in np.flatnonzero(inner & (rows < 0))[:1]:
            pair = " to ".join(map(str, network.nodes[visited[row - 1 : row + 1]]))
            advice = _against(network, *visited[row - 1 : row + 1])
            tracks.refuse(row, f"the route is broken: no edge leads from node {pair}{advice}")
        for route in np.flatnonzero(~np.logical_or.reduceat(inner, tracks.starts[:-1]))[:1]:
            tracks.refuse(tracks.starts[route], "the route has one node; give two or more")
        return [route[route >= 0] for route in tracks.split(np.where(inner, rows, -1))]
    if tracks.form == "edges":
        rows = _known(tracks, tracks.values.to_series(), network.ids, "edge")
    else:
        rows = _links(tracks, network)
    gaps = inner & (np.roll(network.heads[rows], 1) != network.tails[rows])
    for row in np.flatnonzero(gaps & (np.roll(rows, 1) != rows))[: int(whole)]:
        before, edge = rows[row - 1], rows[row]
        touch = {network.u[before], network.v[before]} & {network.u[edge], network.v[edge]}
        tracks.refuse(
            row,
            f"the route is broken: edge {network.ids[before]} ends at node {network.v[before]}, "
            f"but edge {network.ids[edge]} starts at node {network.u[edge]}"
            + _DIRECTED
            * bool(touch),
        )
    return tracks.split(rows)


def _known(tracks: Tracks, ids: pl.Series, known: np.ndarray, what: str) -> Ints:
    rows = positions(ids, known)
    if rows.min() < 0:
        row = int(rows.argmin())
        message = f"{what} {ids[row]} is not in the network, whose {what} ids are like {known[0]}"
        tracks.refuse(row, message)
    return rows


def _links(tracks: Tracks, network: Network) -> Ints:
    """Find edges given as u, v and perhaps key, which tells parallel edges apart."""
    u, v, *key = tracks.values.get_columns()
    tails, heads = (_known(tracks, end, network.nodes, "node") for end in (u, v))
    if key and (column := network.geo.table.find("key")):
        known = _triples(network.tails, network.heads, network.geo.table.frame[column])
        first = known.arg_unique()
        rows = np.append(first.to_numpy().astype(np.int64), -1)
        rows = rows[positions(_triples(tails, heads, key[0]), known[first])]
    else:
        rows = between(network.tails, network.heads, network.length, tails, heads)
    if rows.min() < 0:
        row = int(rows.argmin())
        edge, advice = ", ".join(tracks.values.row(row)), _against(network, tails[row], heads[row])
        tracks.refuse(row, f"edge {edge} is not in the network{advice}")
    return rows


def _against(network: Network, tail: int, head: int) -> str:
    """Return advice if an edge joins two nodes the other way."""
    return _DIRECTED * bool(((network.tails == head) & (network.heads == tail)).any())


def _triples(tails: Ints, heads: Ints, keys: pl.Series) -> pl.Series:
    frame = pl.DataFrame({"u": tails, "v": heads, "key": tidy(keys).fill_null("0")})
    return frame.select(pl.concat_str(pl.all(), separator=" ")).to_series()
