"""The cost of each step of a search, worked out only where the search goes.

A step follows a link into a node. On a road network the nodes are its edges and the links are its
turns, so a step costs the turn and the edge that it leads on to. On a plain graph only the links
have costs.

An edge's cost is either given, or learned: row · weights · exp(own weight) · noise.
"""

from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy import uint64

import margem
from margem import Floats
from margem_planning.maps.network import TURNS, Network
from margem_planning.search.queries import int64


def read_only(array: Any) -> Any:
    """Return a read-only view. Writable and read-only arrays would each be compiled for."""
    view = array.view()
    view.flags.writeable = False
    return view


_NO_COSTS, _NO_KINDS = read_only(np.empty(0)), read_only(np.empty(0, np.uint8))
_NO_ROWS = read_only(np.empty((0, 0), np.float32))

LAZY_COSTS = margem.Fact("lazy costs")
"""What an oracle gives if it takes `LazyCosts` in place of an array."""

NOISE_BITS = 10
"""A table of noise has two to this power of factors."""


class Prices(NamedTuple):
    """The arrays that steps are priced from. An empty array adds nothing."""

    edges: Floats
    kinds: Any
    """The kind of each turn."""
    kind_costs: Floats
    links: Floats
    """The cost of each single turn, or of each link of a plain graph."""
    rows: Any = _NO_ROWS
    """Features of each edge, in place of `edges`. They take the first of the `weights`."""
    link_rows: Any = _NO_ROWS
    """Features of each turn, which take the last of the `weights`."""
    weights: Floats = _NO_COSTS
    log_factors: Floats = _NO_COSTS
    """The logarithm of a factor on each edge's cost."""
    noise: Floats = _NO_COSTS
    """Random factors. A hash of the seed, the trip and the edge picks one."""
    seed: int = 0

    @staticmethod
    def of_parts(network: Network, costs: Floats) -> Prices:
        """View the cost of each edge, each kind of turn and, if they are given, each turn."""
        costs = read_only(np.ascontiguousarray(costs, float))
        edges, turns = network.n_sites, network.n_sites + len(TURNS)
        if costs.shape not in ((turns,), (network.n_parts,)):
            raise margem.InputError(f"{network!r} has {network.n_parts} parts, not {costs.shape}")
        kinds = read_only(network.turn_kinds)
        return Prices(costs[:edges], kinds, costs[edges:turns], costs[turns:])

    @staticmethod
    def of_links(costs: Floats) -> Prices:
        """View the cost of each link of a plain graph."""
        return Prices(_NO_COSTS, _NO_KINDS, _NO_COSTS, read_only(costs))

    @property
    def shared(self) -> bool:
        """Whether every trip has the same costs, as a contraction hierarchy needs."""
        return not len(self.noise)


@attrs.frozen(eq=False)
class LazyCosts:
    """The costs of a network's parts, all 0 or more, which `np.asarray` works out in full.

    With noise, each trip of a batch gets its own draw, and the array is the first trip's.
    """

    prices: Prices

    def __len__(self) -> int:
        return len(self.prices.rows) + len(self.prices.kind_costs) + len(self.prices.kinds)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        costs = np.empty(len(self))
        _fill_parts(self.prices, costs)
        return costs

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[index]


@margem.compiled(inner=True, lean=True)
def edge_price(prices: Prices, edge: int, trip: int) -> float:
    """Return the cost of a whole edge for a trip, which is numbered by its place in the batch."""
    at = uint64(edge)
    if not len(prices.rows):
        return prices.edges[at] if len(prices.edges) else 0.0
    price = _row_cost(prices.rows, at, prices.weights, int64(0))
    if len(prices.log_factors) and prices.log_factors[at] != 0:
        price *= np.exp(prices.log_factors[at])
    if len(prices.noise):
        # The multipliers and shift are those of the SplitMix64 generator.
        mixed = uint64(prices.seed + trip) * uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ at) * uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ (mixed >> uint64(27))) * uint64(0x94D049BB133111EB)
        price *= prices.noise[mixed >> uint64(64 - NOISE_BITS)]
    return price


@margem.compiled(inner=True, lean=True)
def link_price(prices: Prices, link: int, price: float) -> float:
    """Return the cost of the step along a link, given the `price` of the edge that it enters."""
    if len(prices.kinds):
        price += prices.kind_costs[prices.kinds[uint64(link)]]
    return price + _single_price(prices, link)


@margem.compiled(inner=True, lean=True)
def _single_price(prices: Prices, link: int) -> float:
    price = prices.links[uint64(link)] if len(prices.links) else 0.0
    if prices.link_rows.shape[1] > 0:
        first = len(prices.weights) - prices.link_rows.shape[1]
        price += _row_cost(prices.link_rows, uint64(link), prices.weights, first)
    return price


@margem.compiled(inner=True, lean=True, reorder=True)
def _row_cost(rows: Any, row: Any, weights: Floats, first: int) -> float:
    total = 0.0
    for column in range(rows.shape[1]):
        total += rows[row, column] * weights[uint64(first + column)]
    return total


@margem.compiled(borrows=True)
def _fill_parts(prices: Prices, costs: Floats) -> None:
    edges, kinds = len(prices.rows), len(prices.kind_costs)
    for edge in range(edges):
        costs[edge] = edge_price(prices, edge, int64(0))
    for kind in range(kinds):
        costs[edges + kind] = prices.kind_costs[kind]
    for link in range(len(prices.kinds)):
        costs[edges + kinds + link] = _single_price(prices, link)


@margem.compiled(borrows=True)
def fill_steps(prices: Prices, heads: Any, steps: Floats) -> None:
    """Fill in the cost of the step along every link."""
    for link in range(len(steps)):
        steps[link] = link_price(prices, link, edge_price(prices, heads[link], int64(0)))
