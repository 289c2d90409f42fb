"""Trips on networks against brute force: ends in mid-edge, forbidden turns and batches."""

import numpy as np
import pytest

import margem
from margem_planning import Network, NoPathError, Trip, oracles
from margem_planning.maps.trip import Position
from margem_planning.search import batches
from margem_planning.search.prices import Prices
from margem_planning.search.trips import TripEnds, best_routes, candidates

PLANNERS = [oracles.AStar, oracles.Dijkstra, oracles.BellmanFord]
PLANNERS += [oracles.PrimalProgram, oracles.DualProgram]


@pytest.fixture
def always_hierarchy(monkeypatch):
    monkeypatch.setattr(batches.PricedGraph, "_least_work", lambda *_: 0)
    monkeypatch.setattr(batches.PricedGraph, "repays_hierarchy", lambda *_: True)


def tangle(random, nodes=5, edges=10):
    """Make a network with loops, parallel edges and forbidden turns."""
    u, v = random.integers(nodes, size=(2, edges))
    turns = np.argwhere((v[:, None] == u) & (random.random((edges, edges)) < 0.85))
    return Network(u, v, np.ones(edges), bearing=random.uniform(0, 360, edges), turns=turns)


def part_costs(random, network):
    """Draw costs with zeros, barred parts, and single turns that are discounts."""
    costs = random.choice([0, 1, np.inf], network.n_parts, p=[0.15, 0.8, 0.05])
    costs *= random.uniform(0.1, 2, network.n_parts)
    costs[network.n_sites : network.n_sites + 4] = random.uniform(0, 1, 4)
    entered = np.minimum(costs[network.turns.heads], 5)
    costs[network.n_sites + 4 :] -= 0.9 * entered * (random.random(len(entered)) < 0.3)
    return costs


def any_trip(random, network):
    def position():
        edges = random.choice(network.n_sites, random.integers(1, 4), replace=False)
        return Position(edges, random.choice([0, 0.25, 0.6, 0.9, 1], len(edges)))

    start, kind = position(), random.integers(5)
    if kind == 0:
        return Trip(network, *random.integers(network.n_sites, size=2))
    if kind == 1:
        return Trip(network, *random.choice(network.nodes, 2, replace=False), nodes=True)
    return Trip(
        network, start, start._replace(fractions=start.fractions**2) if kind == 2 else position()
    )


def cost_of(trip, costs, route):
    index, amount = trip.parts(np.asarray(route))
    return np.inf if np.isinf(costs[index]).any() else costs[index] @ amount


def every_route(trip):
    """List the routes that repeat no edge, but for a first one with the goal behind the start."""
    turns, found = trip.map.turns, []
    departures, arrivals = (dict(zip(*side, strict=True)) for side in candidates(trip))

    def extend(route, used):
        if trip.connects(np.array(route)):
            found.append(route)
        for edge in turns.heads[turns.starts[route[-1]] : turns.starts[route[-1] + 1]].tolist():
            if edge not in used:
                extend([*route, edge], used | {edge})

    for edge, share in departures.items():
        extend([edge], set() if arrivals.get(edge, 1) < share else {edge})
    return found


@pytest.mark.parametrize("planner", PLANNERS)
def test_every_planner_equals_brute_force(planner):
    for seed in range(25 if planner.potentials else 150):
        random = np.random.default_rng(seed)
        network = tangle(random, edges=8)
        costs, trip = part_costs(random, network), any_trip(random, network)
        expected = sorted(cost_of(trip, costs, route) for route in every_route(trip))
        expected = [cost for cost in expected if cost < np.inf]
        if not expected:
            with pytest.raises(NoPathError):
                planner().best(trip, costs)
            with pytest.raises(NoPathError):
                planner().k_best(trip, costs, 2)
            continue
        found = [planner().best(trip, costs), *planner().k_best(trip, costs, 5)]
        assert all(trip.connects(route) for route in found)
        own = [cost_of(trip, costs, route) for route in found]
        assert own == pytest.approx(expected[:1] + expected[:5], abs=1e-12)


@pytest.mark.parametrize("planner", [*PLANNERS, oracles.Bellman])
def test_a_goal_ahead_on_the_same_edge_needs_one_edge(planner):
    street = Network(["a", "b"], ["b", "c"], [10, 1])
    here, there = (Position(np.array([0]), np.array([share])) for share in (0.2, 0.7))
    assert planner().best(Trip(street, here, there), street.plain_costs()).tolist() == [0]
    with pytest.raises(NoPathError):
        planner().best(Trip(street, there, here), street.plain_costs())


@pytest.mark.parametrize("planner", PLANNERS)
def test_a_goal_behind_needs_a_way_round(planner):
    ring = Network(list("abc"), list("bca"), [10, 1, 1])
    here, there = (Position(np.array([0]), np.array([share])) for share in (0.7, 0.2))
    assert planner().best(Trip(ring, here, there), ring.plain_costs()).tolist() == [0, 1, 2, 0]


@pytest.mark.parametrize("engine", ["dijkstra", "hierarchy"])
def test_a_batch_equals_bellman_ford(engine, request):
    if engine == "hierarchy":
        request.getfixturevalue("always_hierarchy")
    for seed in range(12):
        random = np.random.default_rng(seed)
        network = tangle(random, 5 + 6 * seed, 10 + 14 * seed)
        costs, trips = part_costs(random, network), [any_trip(random, network) for _ in range(40)]
        prices, ends = Prices.of_parts(network, costs), TripEnds.of(trips)
        found = best_routes(network, prices, ends, margem.Threads(2))
        expected = oracles.BellmanFord().plan(trips, costs)
        for number, (trip, route) in enumerate(zip(trips, found.split(), strict=True)):
            if not len(expected[number]):
                assert (len(route), found.costs[number]) == (0, np.inf)
                continue
            best = pytest.approx(cost_of(trip, costs, expected[number]), abs=1e-12)
            assert trip.connects(route)
            assert (cost_of(trip, costs, route), found.costs[number]) == (best, best)
            own = slice(*found.starts[number : number + 2])
            np.testing.assert_allclose(
                found.shares[own], trip.parts(route)[1][: len(route)], atol=1e-15
            )
            assert network.turns.tails[found.turns[own][1:]].tolist() == route[:-1].tolist()
        some = np.array([7, 3, 3, 39])
        again = best_routes(network, prices, ends.take(some))
        np.testing.assert_allclose(again.costs, found.costs[some], atol=1e-12)


@pytest.mark.parametrize("planner", [oracles.AStar, oracles.BellmanFord])
def test_a_trip_with_no_route_does_not_lose_the_others(planner):
    street = Network(list("ab"), list("bc"), [1, 1])
    trips, costs = (
        [Trip(street, 0, 1), Trip(street, 1, 0), Trip(street, 1, 1)],
        street.plain_costs(),
    )
    routes = planner().plan(trips, costs)
    assert [route.tolist() for route in routes] == [[0, 1], [], [1]]


def test_costs_are_checked_again_unless_they_cannot_have_changed():
    street = Network(list("abc"), list("bcd"), [1, 1, 1])
    costs, trip = street.plain_costs(), Trip(street, 0, 1)
    view = costs[:]
    view.flags.writeable = False
    oracles.AStar().best(trip, view)
    costs[2] = -5
    with pytest.raises(margem.InputError, match="edge 2 costs -5"):
        oracles.AStar().best(trip, view)
    costs[:3] = 1, -5, 1
    with pytest.raises(margem.InputError, match="less than 0"):
        best_routes(street, Prices.of_parts(street, costs), TripEnds.of([Trip(street, 0, 2)]))


@pytest.mark.parametrize("oracle", ["astar", "bellman-ford"])
def test_predict_keeps_the_place_of_a_trip_with_no_route(oracle):
    roads = Network(list("sabscz"), list("abtcty"), [1, 1, 1, 2, 2, 1], ids=list("ABCDEF"))
    there, nowhere = Trip(roads, "s", "t", nodes=True), Trip(roads, "s", "y", nodes=True)
    model = margem.compose("route", oracle=oracle).fit([there], [list("ABC")])
    routes = model.predict([nowhere] * 70 + [there])
    assert [route.tolist() for route in routes] == [[]] * 70 + [list("ABC")]
    with pytest.raises(NoPathError, match="from 's' to 'y'"):
        model.predict([nowhere])


def test_trips_that_are_not_on_the_costs_map_are_refused():
    short, long = Network(list("a"), list("b"), [1]), Network(list("ab"), list("bc"), [1, 1])
    assert oracles.AStar().plan([], short.plain_costs()) == []
    with pytest.raises(margem.InputError, match="lie on several"):
        oracles.AStar().plan([Trip(short, 0, 0), Trip(long, 0, 1)], short.plain_costs())
    for edges, fractions in [([0, 7], [0.5, 0.5]), ([0], [1.5]), ([0], [np.nan])]:
        place = Position(np.array(edges), np.array(fractions))
        with pytest.raises(margem.InputError, match="not on the network"):
            oracles.AStar().best(Trip(long, place, place), long.plain_costs())
