"""Look up routes that are given by the ids of a network's edges or nodes."""

import numpy as np
import polars as pl

from margem import Ints
from margem_planning.formats.networks.columns import between, positions, tidy
from margem_planning.formats.tracks.records import Tracks
from margem_planning.maps.network import Network

_DIRECTED = (
    ". An edge runs one way: list a two-way street both ways, or give the edges a column oneway "
    "and the routes as nodes"
)


def nodes(tracks: Tracks, network: Network) -> Ints:
    """Return the number of each node named."""
    return _known(tracks, tracks.values.to_series(), network.nodes, "node")


def edges(tracks: Tracks, network: Network, whole: bool) -> list[Ints]:
    """Return the edge rows of each route. If `whole`, each must start where the last ended."""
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
    if not whole:
        return tracks.split(rows)
    rows = np.where(inner & (np.roll(rows, 1) == rows), -1, rows)  # An edge may have several rows.
    return [route[route >= 0] for route in tracks.split(rows)]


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
    if key and (keys := edge_keys(network)) is not None:
        known = _triples(network.tails, network.heads, keys)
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


def edge_keys(network: Network) -> pl.Series | None:
    """Return the column `key` of the network's edge table, if it has one."""
    table = getattr(network.geo, "table", None)
    return table.frame[column] if table and (column := table.find("key")) else None


def _against(network: Network, tail: int, head: int) -> str:
    """Return advice if an edge joins two nodes the other way."""
    return _DIRECTED * bool(((network.tails == head) & (network.heads == tail)).any())


def _triples(tails: Ints, heads: Ints, keys: pl.Series) -> pl.Series:
    frame = pl.DataFrame({"u": tails, "v": heads, "key": tidy(keys).fill_null("0")})
    return frame.select(pl.concat_str(pl.all(), separator=" ")).to_series()
