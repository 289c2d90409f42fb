"""Many routes on a real road graph against routingkit-cch, and short trips on large networks."""

import gzip
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from margem_planning import Network, Router, Trip, cost_matrix, shortest_paths
from margem_planning.oracles import AStar
from tests.benchmarks.bench_planners import streets
from tests.benchmarks.harness import DATA, Row, duration, timed, versus

ZONES = 3264


def columns(name, count):
    with gzip.open(DATA / "networks" / name, "rt") as file:
        rows = [line.split()[:count] for line in file]
    return np.array([row for row in rows if row and row[0].isdigit()], float).T


class Sydney:
    """Free-flow times in hundredths of a minute, since the peer takes only whole numbers."""

    def __init__(self):
        tails, heads, _, _, minutes = columns("Sydney_net.tntp.gz", 5)
        _, self.longitude, self.latitude = columns("Sydney_node.tntp.gz", 3)
        self.tails, self.heads = tails.astype(int) - 1, heads.astype(int) - 1
        self.costs, self.size = np.round(100 * minutes), len(self.latitude)
        self.matrix = sparse.coo_array((self.costs, (self.tails, self.heads)), (self.size,) * 2)
        self.lists = self.tails.tolist(), self.heads.tolist(), self.costs.astype(int).tolist()
        _, components = csgraph.connected_components(self.matrix, connection="strong")
        self.zones = np.flatnonzero(components[:ZONES] == np.bincount(components).argmax())

    def peer(self):
        import routingkit_cch as cch

        tails, heads, costs = self.lists
        places = self.latitude.tolist(), self.longitude.tolist()
        order = cch.compute_order_inertial(self.size, tails, heads, *places)
        self.hierarchy = cch.CCH(order, tails, heads, False)
        return cch.CCHMetric(self.hierarchy, costs)

    def by_scipy(self, starts):
        return csgraph.dijkstra(self.matrix, indices=starts)


def peer_routes(metric, starts, goals):
    import routingkit_cch as cch

    query = cch.CCHQuery(metric)
    return [query.run(start, goal).arc_path for start, goal in zip(starts, goals, strict=True)]


def job_sydney_routes():
    """Both sides prepare from scratch and list every route's edges."""
    city = Sydney()
    starts, goals = np.random.default_rng(0).choice(city.zones, size=(2, 50_000))
    expected = city.by_scipy(starts[:300])[range(300), goals[:300]]

    def edges(threads):
        return [path.edges for path in shortest_paths(city.matrix, starts, goals, threads=threads)]

    def by_peer(threads):
        shares = ([part.tolist() for part in np.split(ends, threads)] for ends in (starts, goals))
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(partial(peer_routes, city.peer()), *shares))

    edges(1)
    peer = np.inf
    for threads in (1, 2):
        peer = min(peer, timed(partial(by_peer, threads))[0])
        ours, routes = timed(partial(edges, threads))
        assert [city.costs[route].sum() for route in routes[:300]] == expected.tolist()
        job = f"Sydney, 50,000 routes with preparation, {threads} thread{'s' * (threads > 1)}"
        yield versus(job, ours, {"routingkit-cch": peer}, threads, "costs equal SciPy's")


def job_sydney_prepared():
    import routingkit_cch as cch

    city, random = Sydney(), np.random.default_rng(1)
    metric, router = city.peer(), Router(city.matrix)
    starts, goals = random.choice(city.zones, size=(2, 5000)).tolist()
    pairs = list(zip(starts, goals, strict=True))
    ours = timed(lambda: [router.path(start, goal).edges for start, goal in pairs], 5)[0]
    peer = timed(partial(peer_routes, metric, starts, goals), 5)[0]
    yield versus("Sydney, one query once prepared", ours / 5000, {"routingkit-cch": peer / 5000}, 1)

    starts, goals = (random.choice(city.zones, 1000, replace=False).tolist() for _ in range(2))

    def one_to_many(metric):
        return list(map(cch.CCHOneToMany(metric, goals).distances_from, starts))

    peer, expected = timed(partial(one_to_many, metric), 5)
    ours, costs = timed(partial(Router(city.matrix, threads=1).cost_matrix, starts, goals), 5)
    np.testing.assert_array_equal(costs, expected)
    job = "Sydney, 1,000 x 1,000 costs"
    yield versus(f"{job} once prepared, one thread", ours, {"routingkit-cch": peer}, 2)
    ours = timed(partial(cost_matrix, city.matrix, starts, goals))[0]
    peers = {"routingkit-cch": timed(lambda: one_to_many(city.peer()), 2)[0]}
    yield versus(f"{job} with preparation", ours, peers, 2)

    ours = timed(partial(router.with_costs, city.costs), 5)[0]
    peer = timed(partial(cch.CCHMetric, city.hierarchy, city.lists[2]), 5)[0]
    yield Row("Sydney, new costs", f"{duration(ours)}; routingkit-cch {duration(peer)}")


def job_sydney_turns():
    """The route task's oracle, with a cost for each turn."""
    city, random = Sydney(), np.random.default_rng(2)
    ends = random.integers(len(city.costs), size=(10_000, 2)).tolist()
    times = []
    for count in (10_000, 100, 10_000):
        network = Network(city.tails, city.heads, city.costs)
        costs = network.plain_costs() + random.uniform(0, 10, network.n_parts)
        trips = [Trip(network, *pair) for pair in ends[:count]]
        times.append(timed(partial(AStar().plan, trips, costs), 1)[0])
    again = timed(partial(AStar().plan, trips, costs + 1), 1)[0]
    measured = f"100 in {duration(times[1])}; 10,000 in {duration(times[2])}"
    yield Row("Sydney, trips with turn costs", f"{measured}, and {duration(again)} with new costs")


def job_short_trips():
    """Trips of 15 by 15 blocks, on meshes of streets with a cost for each turn."""
    random, seconds = np.random.default_rng(0), []
    for side in (50, 501):
        tails, heads, _ = streets(side)
        network = Network(tails, heads, random.uniform(80, 120, len(tails)))
        costs = network.plain_costs() + random.uniform(0, 10, network.n_parts)
        costs.flags.writeable = False
        corners = (random.integers(side - 15, size=(1000, 2)) @ [side, 1]).tolist()
        trips = [Trip(network, node, node + 15 * side + 15, nodes=True) for node in corners]
        seconds.append(timed(partial(AStar().plan, trips, costs))[0])
    growth = seconds[1] / seconds[0]
    measured = f"**{growth:.2f}x** as long: {duration(seconds[1])}; {duration(seconds[0])}"
    yield Row("1,000 short trips on 1,000,000 edges against 10,000", measured, "2x", growth <= 2)
    one = timed(lambda: [AStar().best(trip, costs) for trip in trips[:200]])[0] / 200
    yield Row("One of them alone, by the oracle", f"**{duration(one)}**", "1 ms", one <= 1e-3)
