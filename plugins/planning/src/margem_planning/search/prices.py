"""The cost of each step of a search, worked out only where the search goes.

A step follows a link into a node. On a road network the nodes are its edges and the links are its
turns, so a step costs the turn and the edge that it leads on to. On a plain graph only the links
have costs.
"""

from typing import Any, NamedTuple

import numpy as np

import margem
from margem import Floats
from margem_planning.maps.network import TURNS, Network


def _read_only(array: Any) -> Any:
    """Return a read-only view. Writable and read-only arrays would each be compiled for."""
    view = array.view()
    view.flags.writeable = False
    return view


_NO_COSTS, _NO_KINDS = _read_only(np.empty(0)), _read_only(np.empty(0, np.uint8))


class Prices(NamedTuple):
    """The arrays that steps are priced from. An empty array adds nothing."""

    edges: Floats
    kinds: Any
    """The kind of each turn."""
    kind_costs: Floats
    links: Floats
    """The cost of each single turn, or of each link of a plain graph."""

    @staticmethod
    def of_parts(network: Network, costs: Floats) -> Prices:
        """View the cost of each edge, each kind of turn and, if they are given, each turn."""
        costs = _read_only(np.ascontiguousarray(costs, float))
        edges, turns = network.n_sites, network.n_sites + len(TURNS)
        if costs.shape not in ((turns,), (network.n_parts,)):
            raise margem.InputError(f"{network!r} has {network.n_parts} parts, not {costs.shape}")
        kinds = _read_only(network.turn_kinds)
        return Prices(costs[:edges], kinds, costs[edges:turns], costs[turns:])

    @staticmethod
    def of_links(costs: Floats) -> Prices:
        """View the cost of each link of a plain graph."""
        return Prices(_NO_COSTS, _NO_KINDS, _NO_COSTS, _read_only(costs))

    @property
    def shared(self) -> bool:
        """Whether every trip has the same costs, as a contraction hierarchy needs."""
        return True


@margem.compiled(inner=True, lean=True)
def edge_price(prices: Prices, edge: int, trip: int) -> float:
    """Return the cost of a whole edge for a trip, which is numbered by its place in the batch."""
    return prices.edges[np.uint64(edge)] if len(prices.edges) else 0.0


@margem.compiled(inner=True, lean=True)
def link_price(prices: Prices, link: int, price: float) -> float:
    """Return the cost of the step along a link, given the `price` of the edge that it enters."""
    if len(prices.kinds):
        price += prices.kind_costs[prices.kinds[np.uint64(link)]]
    return price + prices.links[np.uint64(link)] if len(prices.links) else price


@margem.compiled(borrows=True)
def fill_steps(prices: Prices, heads: Any, steps: Floats) -> None:
    """Fill in the cost of the step along every link."""
    for link in range(len(steps)):
        steps[link] = link_price(prices, link, edge_price(prices, heads[link], np.int64(0)))
