"""The best routes of a batch of trips on a road network.

A trip may start and end part of the way along an edge, and on any of several edges. Its route
e₁ … eₙ, entered at the fraction f of the first edge and left at g of the last, costs

    (1 - f)·c(e₁) + Σ c(eᵢ) for 1 < i < n + g·c(eₙ) + the turns,    or (g - f)·c(e₁) if n = 1.

The search runs from the ends of the departure edges to the ends of the edges that lead into an
arrival edge. So it finds the best route of two edges or more, which may come back to its first
edge. A route of one edge is then compared with it.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

import margem
from margem import Floats, Ints
from margem_planning.maps.network import Network
from margem_planning.maps.trip import Trip
from margem_planning.search import bidirectional
from margem_planning.search.batches import PricedGraph
from margem_planning.search.prices import Prices, edge_price, link_price
from margem_planning.search.queries import Answers, Queries, Workspace, int64, offsets, spans


class TripEnds(NamedTuple):
    """The edges on which each trip may start and end, with the fraction along each.

    Trip t has the departures `starts[2t]` up to `starts[2t + 1]`, and from there the arrivals up
    to `starts[2t + 2]`.
    """

    starts: Ints
    edges: Ints
    fractions: Floats

    @staticmethod
    def of(trips: Sequence[Trip]) -> TripEnds:
        """Gather the ends of trips on one network."""
        starts, edges, fractions = [0], list[int](), list[float]()
        for trip in trips:
            for rows, along in candidates(trip):
                edges += rows
                fractions += along
                starts.append(len(edges))
        return TripEnds(np.array(starts), np.array(edges, np.int64), np.array(fractions, float))

    def take(self, numbers: Ints) -> TripEnds:
        """Return the ends of some of the trips."""
        sides = np.column_stack([2 * numbers, 2 * numbers + 1]).ravel()
        first = self.starts[sides]
        counts = self.starts[sides + 1] - first
        places = spans(first, counts)
        return TripEnds(offsets(counts), self.edges[places], self.fractions[places])


class Routes(NamedTuple):
    """Routes end to end: route t is `edges[starts[t] : starts[t + 1]]`."""

    starts: Ints
    edges: Ints
    turns: Ints
    """The place in `Network.turns` of the turn into each edge; -1 for a route's first."""
    shares: Floats
    """The share of each edge that is travelled."""
    costs: Floats
    """The cost of each route. A trip that has no route gets inf, and no edges."""

    def split(self) -> list[Ints]:
        """Return each route's edges."""
        starts = self.starts.tolist()
        return [self.edges[first:last] for first, last in pairwise(starts)]


def candidates(trip: Trip) -> list[tuple[list[int], list[float]]]:
    """Return the edges and fractions of a trip's departures, and then of its arrivals."""
    if trip.departures is not None and trip.arrivals is not None:
        ends = (trip.departures, trip.arrivals)
        sides = [(end.edges.tolist(), end.fractions.tolist()) for end in ends]
        for rows, along in sides:
            for row, fraction in zip(rows, along, strict=True):
                if not (0 <= row < trip.map.n_sites and 0 <= fraction <= 1):
                    fault = f"{fraction:g} of the way along row {row} is not on the network"
                    raise margem.InputError(trip.about(fault))
        return sides
    if not trip.nodes:
        return [([trip.source], [0.0]), ([trip.target], [1.0])]
    network = trip.map
    (links, rows), start, goal = network.links, network.node(trip.start), network.node(trip.goal)
    back, order = links.reverse
    leaving = rows[links.starts[start] : links.starts[start + 1]].tolist()
    entering = rows[order[back.starts[goal] : back.starts[goal + 1]]].tolist()
    return [(leaving, [0.0] * len(leaving)), (entering, [1.0] * len(entering))]


def best_routes(
    network: Network,
    prices: Prices,
    ends: TripEnds,
    threads: margem.Threads | None = None,
    repeats: float = 1,
) -> Routes:
    """Return the cheapest route of each trip. Only the costs that the searches reach are read.

    `repeats` is the number of batches like this one that the caller expects to ask for.
    """
    return routes_on(PricedGraph(network.turns, prices), ends, threads, repeats)


def routes_on(
    graph: PricedGraph, ends: TripEnds, threads: margem.Threads | None = None, repeats: float = 1
) -> Routes:
    """Do the same on a network's priced turns, whose customized hierarchy may be used again."""
    back, turn_of = graph.links.reverse
    queries, origins, singles = _queries(back.starts, back.heads, turn_of, graph.prices, *ends)
    answers, turns = graph.solve(Queries(*queries), threads, repeats)
    routes = Routes(*_routes(graph.links.heads, ends, origins, singles, answers, turns))
    if np.isnan(routes.costs).any():
        raise margem.InputError("a turn and the edge after it cost less than 0 together, or NaN")
    return routes


def route_on(graph: PricedGraph, trip: Trip) -> Ints:
    """Return one trip's route, with little overhead. The graph's costs must have been checked."""
    space = graph.borrow()
    route = _route(graph.arrays, graph.prices, *TripEnds.of([trip]), space.memory)
    graph.give_back(space)
    return route


@margem.compiled
def _route(
    graph: Any, prices: Prices, starts: Ints, edges: Ints, fractions: Floats, space: Workspace
) -> Ints:
    _, heads, entering, tails, turn_of, _ = graph
    queries, origins, singles = _queries(entering, tails, turn_of, prices, starts, edges, fractions)
    lengths, work = np.empty(1, np.int64), np.empty(1, np.int64)
    answers = Answers(np.empty(1), lengths, np.empty((1, 2), np.int64), work)
    bidirectional.search(graph, prices, Queries(*queries), int64(0), int64(1), space, answers)
    ends = TripEnds(starts, edges, fractions)
    return _routes(heads, ends, origins, singles, answers, space.links[: lengths[0]])[1]


@margem.compiled
def _queries(
    entering: Any,
    tails: Any,
    turn_of: Any,
    prices: Prices,
    starts: Ints,
    edges: Ints,
    fractions: Floats,
) -> tuple[Any, Ints, Floats]:
    """Turn trips into queries on the graph of turns.

    Return the fields of `Queries`; for each terminal, its place in `edges` and the turn from it
    into the arrival; and for each trip, the cost, share and edge of its best one-edge route and
    what was taken from its targets' costs to keep them from being negative.
    """
    trips, size = len(starts) // 2, 0
    for trip in range(trips):
        size += starts[2 * trip + 1] - starts[2 * trip]
        for k in range(starts[2 * trip + 1], starts[2 * trip + 2]):
            size += entering[edges[k] + 1] - entering[edges[k]]
    firsts, nodes, costs = np.empty(len(starts), np.int64), np.empty(size, np.int64), np.empty(size)
    origins, singles = np.empty((size, 2), np.int64), np.empty((trips, 4))
    firsts[0] = size = 0
    for trip in range(trips):
        departures = range(starts[2 * trip], starts[2 * trip + 1])
        for k in departures:
            nodes[size], origins[size, 0] = edges[k], k
            costs[size] = (1 - fractions[k]) * edge_price(prices, edges[k], trip)
            size += 1
        firsts[2 * trip + 1], singles[trip, 0], lowest = size, np.inf, 0.0
        for k in range(starts[2 * trip + 1], starts[2 * trip + 2]):
            price = edge_price(prices, edges[k], trip)
            for link in range(entering[edges[k]], entering[edges[k] + 1]):
                turn = int64(turn_of[link])
                nodes[size], origins[size, 0], origins[size, 1] = tails[link], k, turn
                costs[size] = link_price(prices, turn, price) - (1 - fractions[k]) * price
                lowest = costs[size] if costs[size] < lowest else lowest
                size += 1
            for j in departures:
                share = fractions[k] - fractions[j]
                if edges[j] == edges[k] and share >= 0 and share * price < singles[trip, 0]:
                    singles[trip, 0], singles[trip, 1] = share * price, share
                    singles[trip, 2] = edges[k]
        firsts[2 * trip + 2], singles[trip, 3] = size, lowest
        for k in range(firsts[2 * trip + 1], size):
            costs[k] -= lowest
    return (firsts, nodes, costs), origins, singles


@margem.compiled
def _routes(
    heads: Any, ends: TripEnds, origins: Ints, singles: Floats, answers: Answers, links: Any
) -> tuple[Ints, Ints, Ints, Floats, Floats]:
    """Put each path between its first and last edge, unless one edge alone is as cheap."""
    trips, room = len(singles), len(links) + 2 * len(singles)
    starts, costs = np.empty(trips + 1, np.int64), np.empty(trips)
    edges, turns, shares = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room)
    starts[0] = size = read = 0
    for trip in range(trips):
        costs[trip], length = answers.costs[trip] + singles[trip, 3], answers.lengths[trip]
        if singles[trip, 0] <= costs[trip] and singles[trip, 0] < np.inf:
            costs[trip] = singles[trip, 0]
            edges[size], turns[size], shares[size] = singles[trip, 2], -1, singles[trip, 1]
            size += 1
        elif costs[trip] < np.inf:
            source, target = answers.terminals[trip, 0], answers.terminals[trip, 1]
            first, last = origins[source, 0], origins[target, 0]
            edges[size], turns[size] = ends.edges[first], -1
            shares[size] = 1 - ends.fractions[first]
            for k in range(length + 1):
                turn = links[read + k] if k < length else origins[target, 1]
                edges[size + 1 + k], turns[size + 1 + k] = heads[turn], turn
                shares[size + 1 + k] = 1.0 if k < length else ends.fractions[last]
            size += length + 2
        starts[trip + 1], read = size, read + length
    return starts, edges[:size], turns[:size], shares[:size], costs
