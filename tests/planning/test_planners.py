"""The planners against each other, SciPy and brute force."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import csgraph

from margem_planning import (
    CycleError,
    Grid,
    NegativeCycleError,
    Network,
    NoPathError,
    Trip,
    cost_to_go,
    k_shortest_paths,
    oracles,
    shortest_path,
)
from margem_planning.search import frontier

SIGNED = ["bellman-ford", "primal-lp", "dual-lp"]
CYCLIC = ["astar", "dijkstra", *SIGNED]


def crossed(down, across):
    """Sample a step's segment for the share of it in each cell, and the cells that it touches."""
    along = (np.arange(8) + 0.5) / 8
    cells = [(round(t * down), round(t * across)) for t in along]
    corners = [(down, 0), (0, across)] if abs(down) == abs(across) else []
    return cells, corners


def grid_matrix(costs, moves, spacing=(1, 1), elevation=None, slopes=None):
    """Build the graph of a grid from the definition of a step's cost."""
    (rows, columns), entries = costs.shape, []
    padded = np.pad(costs.astype(float), 2, constant_values=np.inf)
    widths = np.pad(np.broadcast_to(spacing[1], rows), 2, "edge")
    for down, across in itertools.product(range(-2, 3), repeat=2):
        if down**2 + across**2 not in {4: [1], 8: [1, 2], 16: [1, 2, 5]}[moves]:
            continue
        shares, corners = (
            [padded[2 + r : 2 + r + rows, 2 + c : 2 + c + columns] for r, c in cells]
            for cells in crossed(down, across)
        )
        row, column = np.nonzero(np.isfinite(shares + corners).all(axis=0))
        width = (widths[row + 2] + widths[row + 2 + down]) / 2
        length = np.hypot(down * spacing[0], across * width)
        cost = length * np.mean(shares, axis=0)[row, column]
        if elevation is not None:
            grade = (elevation[row + down, column + across] - elevation[row, column]) / length
            cost += length * (slopes[0] * abs(grade) + np.where(grade > 0, *slopes[1:]) * grade**2)
        entries.append((cost, row * columns + column, (row + down) * columns + column + across))
    cost, tails, heads = map(np.concatenate, zip(*entries, strict=True))
    return sparse.csr_array((cost, (tails, heads)), (costs.size, costs.size))


def terrain(kind, random, shape):
    costs = {
        "even": lambda: np.ones(shape),
        "random": lambda: random.uniform(1, 10, shape),
        "wide": lambda: 10 ** random.uniform(-9, 9, shape),
        "zeros": lambda: random.integers(0, 2, shape).astype(float),
        "cheap roads": lambda: random.random(shape) * np.where(random.random(shape) < 0.3, 1e-6, 1),
    }[kind]()
    costs[random.random(shape) < random.choice([0, 0.15])] = np.inf
    return costs


def ends(random, costs):
    costs.flat[picked := random.integers(costs.size, size=2)] = 1
    return [divmod(int(cell), costs.shape[1]) for cell in picked], picked


def random_graph(random, size, count, signed=False):
    """Make a multigraph with loops and zeros. Signed costs have no negative cycle."""
    tails, heads = random.integers(size, size=(2, count))
    costs = random.integers(0, 4, count) / 10 if random.random() < 0.5 else random.random(count)
    shift = random.random(size) * 5 * signed
    return sparse.coo_array((costs + (shift[tails] - shift[heads]), (tails, heads)), (size, size))


def simple_paths(matrix, node, goal, seen=()):
    """Yield the edges of every loopless route."""
    if node == goal:
        yield ()
        return
    for edge in np.flatnonzero(matrix.row == node).tolist():
        if matrix.col[edge] not in (*seen, node):
            for rest in simple_paths(matrix, matrix.col[edge], goal, (*seen, node)):
                yield (edge, *rest)


def brute_costs(matrix, start, goal):
    return sorted(matrix.data[list(edges)].sum() for edges in simple_paths(matrix, start, goal))


def check_walk(matrix, path, start, goal):
    assert (path.nodes[0], path.nodes[-1]) == (start, goal)
    assert matrix.row[path.edges].tolist() == path.nodes[:-1].tolist()
    assert matrix.col[path.edges].tolist() == path.nodes[1:].tolist()
    assert matrix.data[path.edges].sum() == pytest.approx(path.cost)


def part_cost(map, costs, output):
    index, amount = map.parts(output)
    return costs[index] @ amount


@pytest.mark.parametrize("moves", [4, 8, 16])
@pytest.mark.parametrize("kind", ["even", "random", "wide", "zeros", "cheap roads"])
def test_grid_searches_equal_scipy(kind, moves):
    for seed in range(6):
        random = np.random.default_rng(seed)
        costs = terrain(kind, random, random.integers(1, 40, 2))
        spacing = [(1, 1), (2, 0.3), (1, np.linspace(0.2, 2, len(costs)))][seed % 3]
        (start, goal), (source, target) = ends(random, costs)
        expected = csgraph.dijkstra(grid_matrix(costs, moves, spacing), indices=target)
        surface = cost_to_go(costs, goal, moves, spacing=spacing)
        np.testing.assert_allclose(surface.ravel(), expected, rtol=1e-10)
        grid = Grid(costs, moves, spacing=spacing)
        for oracle in ["astar", "dijkstra", "bellman-ford"]:
            if expected[source] == np.inf:
                with pytest.raises(NoPathError):
                    shortest_path(costs, start, goal, moves, oracle, spacing=spacing)
                continue
            path = shortest_path(costs, start, goal, moves, oracle, spacing=spacing)
            assert path.nodes[[0, -1]].tolist() == [list(start), list(goal)]
            assert path.cost == pytest.approx(expected[source], rel=1e-10)
            assert part_cost(grid, costs.ravel(), path.nodes) == pytest.approx(path.cost, rel=1e-9)


@pytest.mark.parametrize("kind", ["even", "random", "wide"])
def test_a_search_that_outgrows_its_rows_and_buffers_stays_exact(kind, monkeypatch):
    monkeypatch.setattr(frontier, "_spare", type(frontier._spare)())
    random = np.random.default_rng(1)
    costs = terrain(kind, random, (60, 1500))
    costs[3:-3, 748:750] = np.inf
    costs[30, 740] = costs[31, 760] = 1
    expected = csgraph.dijkstra(grid_matrix(costs, 16), indices=30 * 1500 + 740)
    for oracle in ["astar", "dijkstra"]:
        path = shortest_path(costs, (30, 740), (31, 760), 16, oracle)
        assert path.cost == pytest.approx(expected[31 * 1500 + 760], rel=1e-10)
    np.testing.assert_allclose(cost_to_go(costs, (30, 740), 16).ravel(), expected, rtol=1e-10)


def test_costs_far_below_the_sampled_ones_are_not_expanded_over_and_over(monkeypatch):
    costs = np.random.default_rng(0).random((150, 150)) ** 4
    monkeypatch.setattr("margem_planning.search.lattice.typical", lambda costs: 1e6)
    surface = cost_to_go(costs, (0, 0))
    np.testing.assert_allclose(surface.ravel(), csgraph.dijkstra(grid_matrix(costs, 8), indices=0))
    assert frontier._spare.frontier.state[frontier.WORK] < 1.6 * costs.size


def test_a_route_longer_than_the_buffers():
    path = shortest_path(np.ones((1, 200_000), np.uint8), (0, 0), (0, 199_999))
    assert path.cost == len(path.nodes) - 1 == 199_999


def test_a_dense_random_graph_equals_scipy(monkeypatch):
    monkeypatch.setattr(frontier, "_spare", type(frontier._spare)())
    matrix = random_graph(np.random.default_rng(0), 30_000, 240_000).tocsr()
    expected = csgraph.dijkstra(matrix.T.tocsr(), indices=0)
    for oracle in ["dijkstra", "bellman-ford"]:
        np.testing.assert_allclose(cost_to_go(matrix, 0, oracle=oracle), expected)


@pytest.mark.parametrize("oracle", CYCLIC)
def test_graph_planners_equal_brute_force(oracle):
    for seed in range(15 if "lp" in oracle else 80):
        matrix = random_graph(np.random.default_rng(seed), 7, 20, signed=oracle in SIGNED)
        expected = brute_costs(matrix, 0, 6)
        if not expected:
            with pytest.raises(NoPathError):
                shortest_path(matrix, 0, 6, oracle=oracle)
            continue
        best = shortest_path(matrix, 0, 6, oracle=oracle)
        paths = k_shortest_paths(matrix, 0, 6, 40, oracle=oracle)
        assert [best.cost] + [path.cost for path in paths] == pytest.approx(
            expected[:1] + expected[:40]
        )
        assert len({tuple(path.edges) for path in paths}) == len(paths)
        assert cost_to_go(matrix, 6, oracle=oracle)[0] == pytest.approx(expected[0])
        for path in [best, *paths]:
            check_walk(matrix, path, 0, 6)
            assert len(set(path.nodes)) == len(path.nodes)


@pytest.mark.parametrize("kind", ["even", "random", "zeros"])
@pytest.mark.parametrize(("moves", "shape"), [(4, (4, 4)), (8, (3, 3)), (16, (2, 3))])
def test_k_shortest_on_a_grid_equals_brute_force(kind, moves, shape):
    for seed in range(5):
        random = np.random.default_rng(seed)
        costs = terrain(kind, random, shape)
        (start, goal), (source, target) = ends(random, costs)
        if expected := brute_costs(grid_matrix(costs, moves).tocoo(), source, target):
            paths = k_shortest_paths(costs, start, goal, 60, moves)
            assert [path.cost for path in paths] == pytest.approx(expected[:60])
            assert len({path.nodes.tobytes() for path in paths}) == len(paths)
            for path in paths:
                own = part_cost(Grid(costs, moves), costs.ravel(), path.nodes)
                assert own == pytest.approx(path.cost)


@pytest.mark.parametrize("moves", [4, 8])
def test_k_shortest_equals_scipy_where_the_search_stops_early(moves):
    costs = np.random.default_rng(moves).uniform(1, 10, (25, 25))
    matrix = grid_matrix(costs, moves)
    matrix.indices, matrix.indptr = matrix.indices.astype("i4"), matrix.indptr.astype("i4")
    expected = csgraph.yen(matrix, 10 * 25 + 9, 14 * 25 + 15, 30)
    for paths in (
        k_shortest_paths(costs, (10, 9), (14, 15), 30, moves),
        k_shortest_paths(matrix, 10 * 25 + 9, 14 * 25 + 15, 30),
    ):
        assert [path.cost for path in paths] == pytest.approx(expected)


def test_astar_is_exact_with_any_admissible_heuristic():
    for seed in range(30):
        random = np.random.default_rng(seed)
        matrix = random_graph(random, 60, 300)
        exact = cost_to_go(matrix, 1)
        if exact[0] < np.inf:
            path = shortest_path(matrix, 0, 1, heuristic=exact * random.choice([1e-9, 1], 60))
            assert path.cost == pytest.approx(exact[0])


@pytest.mark.parametrize("oracle", SIGNED)
def test_a_negative_cycle_is_returned_exactly_when_there_is_one(oracle):
    found = 0
    for seed in range(12 if "lp" in oracle else 150):
        random = np.random.default_rng(seed)
        dense = np.where(random.random((8, 8)) < 0.3, random.uniform(-1, 3, (8, 8)), 0)
        np.fill_diagonal(dense, 0)
        dense[0, 7] = 9
        matrix = sparse.coo_array(dense)
        try:
            expected = csgraph.bellman_ford(dense, indices=0)[7]
        except csgraph.NegativeCycleError:
            with pytest.raises(NegativeCycleError) as caught:
                shortest_path(matrix, 0, 7, oracle=oracle)
            error, found = caught.value, found + 1
            assert error.cycle[0] == error.cycle[-1]
            assert matrix.row[error.edges].tolist() == error.cycle[:-1].tolist()
            assert dense[error.cycle[:-1], error.cycle[1:]].sum() == pytest.approx(error.cost)
            assert error.cost < 0
        else:
            assert shortest_path(matrix, 0, 7, oracle=oracle).cost == pytest.approx(expected)
    assert found


def test_the_recursion_solves_acyclic_graphs_and_names_a_cycle():
    for seed in range(20):
        random = np.random.default_rng(seed)
        dense = np.triu(random.normal(size=(9, 9)) * (random.random((9, 9)) < 0.6), 1)
        dense[0, 8] = 1
        order = random.permutation(9)
        matrix = sparse.coo_array(dense[np.ix_(order, order)])
        start, goal = np.argsort(order)[[0, 8]]
        paths = k_shortest_paths(matrix, start, goal, 5, oracle="bellman")
        assert [path.cost for path in paths] == pytest.approx(brute_costs(matrix, start, goal)[:5])
        check_walk(matrix, paths[0], start, goal)
    ring = sparse.coo_array(([1, 1, 1, 1], ([0, 1, 2, 3], [1, 2, 3, 1])), (4, 4))
    with pytest.raises(CycleError, match="1 -> 2 -> 3 -> 1"):
        shortest_path(ring, 0, 3, oracle="bellman")
    with pytest.raises(CycleError, match="3 -> 1 -> 2 -> 3"):
        cost_to_go(ring, 3, oracle="bellman")


@pytest.mark.parametrize("oracle", ["primal-lp", "dual-lp"])
@pytest.mark.parametrize("kind", ["random", "wide", "zeros"])
def test_potentials_certify_the_linear_programs(oracle, kind):
    costs = terrain(kind, np.random.default_rng(2), (8, 9))
    costs[0, :] = 1
    path = shortest_path(costs, (0, 0), (0, 8), oracle=oracle)
    expected = csgraph.dijkstra(grid_matrix(costs, 8), indices=0)
    np.testing.assert_allclose(path.potentials.ravel(), expected, rtol=1e-9)
    assert path.potentials[0, 8] == path.cost


@pytest.mark.parametrize("planner", [oracles.AStar, oracles.Dijkstra, oracles.BellmanFord])
@pytest.mark.parametrize("moves", [4, 8, 16])
def test_oracles_price_slopes_and_ignore_the_costs_of_barriers(planner, moves):
    random = np.random.default_rng(moves)
    cells, heights = random.uniform(1, 3, (12, 14)), random.normal(0, 2, (12, 14))
    cells[3:9, 6] = np.inf
    grid = Grid(np.where(cells < np.inf, 0, np.nan), moves, elevation=heights, spacing=(2, 3))
    expected = csgraph.dijkstra(grid_matrix(cells, moves, (2, 3), heights, (0.5, 4, 1)), indices=0)
    for junk in (np.nan, -5.0, 0.1):
        costs = np.append(np.where(grid.blocked, junk, cells), [0.5, 4, 1])
        first, second = planner().k_best(Trip(grid, (0, 0), (11, 13)), costs, 2)
        assert part_cost(grid, costs, first) == pytest.approx(expected[-1])
        assert part_cost(grid, costs, second) > expected[-1]


def edge_routes(network, route, last):
    """Yield every route to one of the `last` edges that repeats no edge."""
    if route[-1] in last:
        yield route
    for edge in np.flatnonzero(network.tails == network.heads[route[-1]]).tolist():
        if edge not in route:
            yield from edge_routes(network, [*route, edge], last)


@pytest.mark.parametrize("nodes", [False, True])
@pytest.mark.parametrize("planner", [oracles.AStar, oracles.BellmanFord, oracles.PrimalProgram])
def test_network_oracles_equal_brute_force_with_turn_costs(planner, nodes):
    for seed in range(8):
        random = np.random.default_rng(seed)
        u, v = np.append([[0, 3], [2, 1]], random.integers(5, size=(2, 9)), axis=1)
        network = Network(u, v, np.ones(11), bearing=random.uniform(0, 360, 11))
        costs, trip = random.uniform(0, 2, network.n_parts), Trip(network, 0, 1, nodes=nodes)
        first, last = (np.flatnonzero(u == 0), np.flatnonzero(v == 1)) if nodes else ([0], [1])
        routes = [route for edge in first for route in edge_routes(network, [edge], last)]
        expected = sorted(part_cost(network, costs, route) for route in routes)
        if not expected:
            with pytest.raises(NoPathError):
                planner().best(trip, costs)
            continue
        found = [planner().best(trip, costs), *planner().k_best(trip, costs, 6)]
        own = [part_cost(network, costs, route) for route in found]
        assert own == pytest.approx(expected[:1] + expected[:6])


def test_trips_from_one_origin_share_a_search_and_get_the_same_routes():
    class Counting(oracles.AStar):
        def tree(self, *arguments):
            searches.append(arguments)
            return super().tree(*arguments)

    random, searches = np.random.default_rng(0), []
    grid = Grid(np.zeros((30, 30)))
    trips = [Trip(grid, (n % 2, 5), random.integers(30, size=2)) for n in range(12)]
    one, other = random.integers(1, 4, (2, 900)).astype(float)
    one[0] = other[0] = 0.5
    scores = [one] * 8 + [other] * 4
    together = Counting().best_many(trips, np.arange(12), iter(scores))
    assert len(searches) == 4
    for trip, costs, output in zip(trips, scores, together, strict=True):
        np.testing.assert_array_equal(output, oracles.AStar().best(trip, costs))


@pytest.mark.parametrize("moves", [4, 8, 16])
def test_among_equal_routes_the_straightest_is_returned(moves):
    for oracle in ["astar", "dijkstra"]:
        nodes = shortest_path(np.ones((40, 90)), (0, 0), (23, 80), moves, oracle).nodes
        assert abs(nodes @ [80, -23]).max() / math.hypot(80, 23) < 1


def test_threads_do_not_disturb_each_other():
    maps = np.random.default_rng(0).uniform(1, 9, (24, 80, 80))

    def plan(costs):
        return shortest_path(costs, (0, 0), (79, 70)).nodes.tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(plan, maps)) == [plan(costs) for costs in maps]


def test_large_buffers_are_not_kept(monkeypatch):
    monkeypatch.setattr(frontier, "_KEPT_BYTES", 10**6)
    shortest_path(np.ones((300, 300)), (0, 0), (1, 1))
    assert not vars(frontier._spare)
