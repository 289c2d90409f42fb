"""A map with a checked cost for each of its parts, as the route oracles search it."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

import margem
from margem import Floats, Ints
from margem_planning.maps.grid import Grid
from margem_planning.maps.links import Links
from margem_planning.maps.network import Network
from margem_planning.maps.trip import Trip
from margem_planning.maps.turns import TURNS
from margem_planning.search import spaces
from margem_planning.search.batches import PricedGraph
from margem_planning.search.graph import Graph
from margem_planning.search.lattice import Lattice
from margem_planning.search.prices import LazyCosts, Prices
from margem_planning.search.spaces import Space
from margem_planning.search.trips import candidates


class PricedMap(Protocol):
    one_space: bool
    """Whether all trips are searched in the same space."""

    def space(self, trip: Trip) -> tuple[Space, int, int]:
        """Return what to search for a trip, with the nodes to search from and to."""

    def route(self, trip: Trip, nodes: Ints) -> Ints:
        """Turn the nodes of a path into a route on the map. With no nodes, it is empty."""


def priced(map: Any, costs: Floats, signed: bool) -> PricedMap:
    """Check a cost for each part of a map. `signed` allows negative costs."""
    kinds: dict[str, Any] = {"grid": PricedGrid, "network": PricedNetwork}
    return kinds[map.kind](map, np.asarray(costs), signed)


class PricedGrid:
    one_space = True

    def __init__(self, grid: Grid, costs: Floats, signed: bool) -> None:
        costs = np.ascontiguousarray(costs, float)
        if costs.shape != (grid.n_parts,):
            raise margem.InputError(f"{grid!r} has {grid.n_parts} parts, not {costs.shape}")
        cells, slopes = costs[: grid.n_sites].reshape(grid.shape), costs[grid.n_sites :].tolist()
        if not (lowest := spaces.least(cells)) > 0:
            lowest = spaces.lowest_cell(np.where(grid.blocked, np.inf, cells), signed)
        if not all(math.isfinite(slope) and (signed or slope >= 0) for slope in slopes):
            raise margem.InputError(
                f"the costs of slopes must be finite and 0 or more, not {slopes}"
            )
        climbing = (grid.elevation, tuple(slopes or [0.0] * 3))
        self.lattice = Lattice(cells, grid.steps, lowest, grid.blocked, *climbing)

    def space(self, trip: Trip) -> tuple[Space, int, int]:
        return self.lattice, trip.source, trip.target

    def route(self, trip: Trip, nodes: Ints) -> Ints:
        return self.lattice.show(nodes)


class _Checked(NamedTuple):
    """The last read-only costs of a network, which need no second check or customization.

    The network holds them as it does its other caches. They are left out when it is pickled.
    """

    costs: Floats
    turns: PricedGraph

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return tuple, ()


class PricedNetwork:
    """The nodes to search are the network's edges, and the links are its turns."""

    one_space = False
    turns: PricedGraph

    def __init__(self, network: Network, costs: Floats, signed: bool) -> None:
        self.network = network
        if isinstance(costs, LazyCosts):
            self.turns = PricedGraph(network.turns, costs.prices)
            return
        if (latest := vars(network).get("_checked_costs")) and latest.costs is costs:
            self.turns = latest.turns
            return
        self.turns = PricedGraph(network.turns, Prices.of_parts(network, costs))
        if not spaces.least(np.asarray(costs)) >= 0:
            spaces.lowest(self.turns.prices.edges, signed, lambda row: f"edge {network.name(row)}")
            spaces.lowest(self.turns.steps, signed, self._turn_name)
        if not signed and isinstance(costs, np.ndarray) and _is_frozen(costs):
            vars(network)["_checked_costs"] = _Checked(costs, self.turns)

    def _turn_name(self, turn: int) -> str:
        network = self.network
        kind = TURNS[network.turn_kinds[turn]]
        return f"edge {network.name(network.turns.heads[turn])} with its turn ({kind})"

    def space(self, trip: Trip) -> tuple[Space, int, int]:
        """Add a source that leads to the departures, and a target that the arrivals lead to.

        The link to the target gives back the share of the arrival edge that is not travelled, and
        a constant keeps that from being negative. A departure with the goal behind it gets a node
        of its own, so that the route must leave the edge and come back.
        """
        links, steps, prices = self.turns.links, self.turns.steps, self.turns.prices.edges
        departures, arrivals = self._usable(trip)
        if len(departures) == len(arrivals) == 1 and departures.keys() != arrivals.keys():
            (source,), (target,) = departures, arrivals  # There is no end to choose.
            return self._graph(links, steps), source, target
        source, target = links.size, links.size + 1
        refunds = {edge: (1 - share) * prices[edge] for edge, share in arrivals.items()}
        added = [(edge, target, max(refunds.values()) - own) for edge, own in refunds.items()]
        for number, (edge, share) in enumerate(departures.items()):
            node = target + 1 + number if arrivals.get(edge, 1) < share else edge
            added.append((source, node, (1 - share) * prices[edge]))
            if node != edge:
                turns = range(links.starts[edge], links.starts[edge + 1])
                added += [(node, links.heads[turn], steps[turn]) for turn in turns]
        columns = np.array(added).reshape(-1, 3).T
        tails, heads = (
            np.concatenate([old, new.astype(np.int32)])
            for old, new in zip((links.tails, links.heads), columns, strict=False)
        )
        joined, order = Links.of_pairs(tails, heads, target + 1 + len(departures))
        return self._graph(joined, np.concatenate([steps, columns[2]]).take(order)), source, target

    def route(self, trip: Trip, nodes: Ints) -> Ints:
        size = self.turns.links.size
        if not len(nodes) or nodes[0] < size:
            return nodes
        if nodes[1] < size:
            return nodes[1:-1]
        return np.append(list(self._usable(trip)[0])[nodes[1] - size - 2], nodes[2:-1])

    def _usable(self, trip: Trip) -> list[dict[int, float]]:
        """Return the fraction along each departure edge that is not barred, and each arrival."""
        prices = self.turns.prices.edges
        return [
            {edge: share for edge, share in zip(*side, strict=True) if prices[edge] < math.inf}
            for side in candidates(trip)
        ]

    def _graph(self, links: Links, costs: Floats) -> Graph:
        return Graph(links, costs, self.network.ids.take, lambda links: None)


def _is_frozen(array: Any) -> bool:
    """Say whether neither an array nor any that it is a view of can be written to."""
    return array is None or (
        isinstance(array, np.ndarray) and not array.flags.writeable and _is_frozen(array.base)
    )
