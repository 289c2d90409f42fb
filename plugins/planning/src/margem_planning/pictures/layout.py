"""Lay out a network that has no coordinates, from its lengths and any bearings."""

from typing import Any

import numpy as np
from scipy.sparse import csgraph, csr_array
from scipy.sparse.linalg import lsqr

from margem import Floats, Ints
from margem_planning.maps.network import Network

_PIVOTS = 24


def node_places(network: Network, edge: Ints | None) -> Floats:
    """Place the connected piece that holds `edge`, or else the largest. Other nodes are NaN."""
    count, ends = len(network.nodes), np.stack([network.tails, network.heads]).astype(np.int32)
    once = np.unique(ends, axis=1, return_index=True)[1]
    graph = csr_array((network.length[once] + 1e-9, tuple(ends[:, once])), shape=(count, count))
    pieces = csgraph.connected_components(graph, directed=False)[1]
    inside = pieces == (np.bincount(pieces).argmax() if edge is None else pieces[ends[0, edge[0]]])
    places = np.full((count, 2), np.nan)
    if network.bearing is not None and np.isfinite(network.bearing).mean() > 0.9:
        places[inside] = _by_bearings(network)[inside]
    else:
        places[inside] = _by_distances(graph[inside][:, inside])
    return places


def _by_bearings(network: Network) -> Floats:
    """Find the places whose differences best match the edges, by least squares."""
    assert network.bearing is not None
    known = np.flatnonzero(np.isfinite(network.bearing).all(axis=1))
    headings = np.exp(1j * np.radians(network.bearing[known])).mean(axis=1)
    steps, rows = headings * network.length[known], np.tile(np.arange(len(known)), 2)
    signs, nodes = np.repeat([1.0, -1.0], len(known)), [network.heads[known], network.tails[known]]
    incidence = csr_array((signs, (rows, np.concatenate(nodes))), (len(known), len(network.nodes)))
    return np.column_stack(
        [lsqr(incidence, at, iter_lim=2000)[0] for at in (steps.imag, steps.real)]
    )


def _by_distances(graph: Any) -> Floats:
    """Scale the distances from a few far-apart nodes into the plane (pivot MDS)."""
    distances = [csgraph.dijkstra(graph, directed=False, indices=0)]
    for _ in range(_PIVOTS):
        farthest = np.min(distances, axis=0).argmax()
        distances.append(csgraph.dijkstra(graph, directed=False, indices=farthest))
    squares = np.square(distances).T
    squares -= squares.mean(axis=0) + squares.mean(axis=1, keepdims=True) - squares.mean()
    vectors, values, _ = np.linalg.svd(squares, full_matrices=False)
    return (vectors * np.sqrt(values))[:, [0, min(1, len(values) - 1)]]
