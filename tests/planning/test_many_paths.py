"""Many routes at once, on Dijkstra's algorithm and on the hierarchy, against SciPy."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import csgraph

import margem
from margem_planning import (
    Edges,
    Network,
    NoPathError,
    Router,
    cost_matrix,
    cost_to_go,
    k_shortest_paths,
    shortest_path,
    shortest_paths,
)
from margem_planning.search import batches
from margem_planning.search.hierarchy import contraction

COSTS = {
    "even": lambda random, count: np.ones(count),
    "random": lambda random, count: random.uniform(1, 10, count),
    "wide": lambda random, count: np.exp(random.normal(0, 12, count)),
    "zeros": lambda random, count: random.choice([0, 0, 0.1, 0.2, 0.3, np.inf], count),
}


def town(random, side, kind="random"):
    """Make a mesh with gaps, one-way streets, parallel edges, loops and islands."""
    cells = np.arange(side * side).reshape(side, side)
    one = np.append(cells[:, :-1], cells[:-1])
    other = np.append(cells[:, 1:], cells[1:])
    pairs = np.array([np.append(one, other), np.append(other, one)])
    pairs = pairs[:, random.random(pairs.shape[1]) < 0.75]
    loops = random.integers(side * side, size=side)
    pairs = np.hstack([pairs, pairs[:, :side], [loops, loops]])
    pairs = random.permutation(side * side + 3)[pairs]
    return sparse.coo_array((COSTS[kind](random, pairs.shape[1]), pairs), (side * side + 3,) * 2)


def by_scipy(matrix):
    dense = np.full(matrix.shape, np.inf)
    np.minimum.at(dense, (matrix.row, matrix.col), matrix.data)
    return csgraph.dijkstra(csgraph.csgraph_from_dense(dense, null_value=np.inf))


def check(matrix, paths, starts, goals):
    expected = by_scipy(matrix)[starts, goals]
    np.testing.assert_allclose(paths.costs, expected, rtol=1e-12)
    for path, start, goal, cost in zip(paths, starts, goals, expected, strict=True):
        if cost == np.inf:
            assert (path.cost, len(path.nodes), len(path.edges)) == (np.inf, 0, 0)
            continue
        assert [*matrix.row[path.edges], goal] == path.nodes.tolist()
        assert [start, *matrix.col[path.edges]] == path.nodes.tolist()
        assert len(set(path.nodes.tolist())) == len(path.nodes)
        assert matrix.data[path.edges].sum() == pytest.approx(cost, rel=1e-12)


@pytest.mark.parametrize("kind", COSTS)
@pytest.mark.parametrize("side", [1, 2, 5, 24])
def test_both_searches_equal_scipy(kind, side):
    for seed in range(3):
        random = np.random.default_rng(seed)
        matrix = town(random, side, kind)
        starts, goals = random.integers(matrix.shape[0], size=(2, 150))
        router = Router(matrix)
        check(matrix, shortest_paths(matrix, starts, goals), starts, goals)
        check(matrix, router.paths(starts, goals), starts, goals)
        expected = by_scipy(matrix)
        for rows, columns in [(starts[:9], goals), (starts, goals[:9])]:
            for costs in (cost_matrix(matrix, rows, columns), router.cost_matrix(rows, columns)):
                np.testing.assert_allclose(costs, expected[np.ix_(rows, columns)], rtol=1e-12)


def test_the_hierarchy_is_exact_on_graphs_unlike_roads():
    for seed in range(20):
        random = np.random.default_rng(seed)
        pairs = random.integers(40, size=(2, 30 * seed))
        matrix = sparse.coo_array((random.integers(4, size=30 * seed), pairs), (40, 40))
        starts, goals = random.integers(40, size=(2, 60))
        check(matrix, Router(matrix).paths(starts, goals), starts, goals)


def test_a_graph_with_no_small_cuts_is_searched_without_a_hierarchy(monkeypatch):
    monkeypatch.setattr(contraction, "WIDEST_CUT", 3)
    random = np.random.default_rng(0)
    matrix, (starts, goals) = town(random, 20), random.integers(400, size=(2, 50))
    router = Router(matrix)
    assert not router._graph.prepared
    check(matrix, router.paths(starts, goals), starts, goals)
    np.testing.assert_allclose(router.cost_matrix([0], goals)[0], by_scipy(matrix)[0, goals])


def test_only_a_large_job_prepares_a_hierarchy_and_threads_change_nothing(monkeypatch):
    monkeypatch.setattr(batches, "_LEAST_WORK", 1_000_000)
    prepared, original = [], contraction.Hierarchy.of
    monkeypatch.setattr(
        batches.Hierarchy, "of", lambda links: prepared.append(links) or original(links)
    )
    random = np.random.default_rng(0)
    matrix = town(random, 30, "even")
    roads = Edges(matrix.row, matrix.col, matrix.data)
    starts, goals = random.choice(roads.nodes, (2, 20_000))
    shortest_paths(roads, starts[:50], goals[:50])
    shortest_paths(roads, starts[:1].repeat(2000), goals[:2000])
    assert not prepared
    one, two = (shortest_paths(roads, starts, goals, threads=count) for count in (1, 2))
    assert len(prepared) == 1
    np.testing.assert_array_equal(one.costs, by_scipy(matrix)[starts, goals])
    assert all(np.array_equal(one[k].edges, two[k].edges) for k in range(0, 20_000, 37))


def test_a_router_takes_new_costs_and_keeps_its_own():
    random = np.random.default_rng(1)
    matrix, (starts, goals) = town(random, 12), random.integers(144, size=(2, 80))
    before, router = matrix.copy(), Router(matrix)
    matrix.data[:] = random.uniform(0, 5, matrix.nnz)
    check(matrix, router.with_costs(matrix.data).paths(starts, goals), starts, goals)
    check(before, router.paths(starts, goals), starts, goals)
    with pytest.raises(margem.InputError, match="take no negative cost"):
        router.with_costs(-matrix.data)
    with pytest.raises(margem.InputError, match=f"has {matrix.nnz} edges"):
        router.with_costs([1, 2])


def test_threads_share_a_router():
    random = np.random.default_rng(2)
    matrix = town(random, 20)
    router, expected = Router(matrix), by_scipy(matrix)
    starts, goals = np.argwhere(expected < np.inf)[::97].T
    with ThreadPoolExecutor(4) as pool:
        found = [path.cost for path in pool.map(router.path, starts, goals)]
    np.testing.assert_allclose(found, expected[starts, goals])


def test_named_nodes_and_edges():
    roads = Edges(list("sasbz"), list("abbtz"), [1, 1, 3, 4, 0], ids=list("VWXYZ"))
    paths = shortest_paths(roads, list("stb"), list("tsb"))
    assert [path.edges.tolist() for path in paths] == [list("VWY"), [], []]
    assert [path.nodes.tolist() for path in paths[-2:]] == [[], ["b"]]
    assert [path.cost for path in pickle.loads(pickle.dumps(paths))] == [6, np.inf, 0]
    assert Router(roads).path("s", "t").nodes.tolist() == list("sabt")
    with pytest.raises(NoPathError, match="from 't' to 's'"):
        Router(roads).path("t", "s")
    assert len(shortest_paths(roads, [], [])) == 0
    assert cost_matrix(roads, ["s"], []).shape == Router(roads).cost_matrix(["s"], []).shape


@pytest.mark.parametrize("oracle", ["astar", "bellman-ford"])
def test_grids_equal_one_query_at_a_time(oracle):
    random = np.random.default_rng(0)
    costs = random.uniform(1, 5, (12, 15))
    costs[:, 7] = np.inf
    starts, goals = [(0, 0), (0, 0), (5, 9), (3, 3)], [(11, 6), (2, 12), (0, 14), (3, 3)]
    paths = shortest_paths(costs, starts, goals, oracle=oracle)
    assert (paths[1].cost, paths[1].nodes.shape) == (np.inf, (0, 2))
    for number in (0, 2, 3):
        alone = shortest_path(costs, starts[number], goals[number], oracle=oracle)
        np.testing.assert_array_equal(paths[number].nodes, alone.nodes)
    expected = [[cost_to_go(costs, goal)[start] for goal in goals[:3]] for start in starts]
    np.testing.assert_allclose(cost_matrix(costs, starts, goals[:3], oracle=oracle), expected)


def test_every_function_keeps_to_forbidden_turns():
    """The left turn at x is forbidden, so the way to w is round the block."""
    allowed = [(0, 2), (2, 3), (3, 4), (4, 5), (5, 1), (5, 2)]
    block = Network(list("sxxabc"), list("xwabcx"), np.ones(6), turns=allowed)
    router, round_the_block = Router(block), [0, 2, 3, 4, 5, 1]
    found = [shortest_paths(block, ["s"], ["w"])[0], router.path("s", "w")]
    found += k_shortest_paths(block, "s", "w", 3)
    found += [shortest_path(block, "s", "w", heuristic={"a": 4})]
    found += [shortest_path(block, "s", "w", oracle=name) for name in ("bellman-ford", "dual-lp")]
    for path in found:
        assert (path.cost, path.edges.tolist()) == (6, round_the_block)
        assert "".join(path.nodes) == "sxabcxw"
    to_go = {"s": 6, "x": 1, "a": 4, "b": 3, "c": 2, "w": 0}
    assert dict(zip(block.nodes, cost_to_go(block, "w"), strict=True)) == to_go
    assert dict(zip(block.nodes, found[-1].potentials, strict=True))["w"] == 6
    for costs in (cost_matrix(block, [*to_go], ["w"]), router.cost_matrix([*to_go], ["w"])):
        assert costs.ravel().tolist() == [*to_go.values()]
    assert router.with_costs(np.arange(6)).path("s", "w").cost == 15
    assert shortest_path(block, "x", "x").nodes.tolist() == ["x"]


@pytest.mark.parametrize(
    ("starts", "goals", "message"),
    [
        ([0, 1], [1], "2 starts but 1 goals"),
        (0, 1, "starts must be a list"),
        (np.array([0, 9]), [1, 1], "the start must be a node from 0 to 2, not 9"),
        ([0], np.array([-1]), "the goal must be a node from 0 to 2, not -1"),
        ([0], np.array([0.5]), "the goal must be a node"),
    ],
)
def test_bad_ends_are_refused(starts, goals, message):
    with pytest.raises(margem.InputError, match=message):
        shortest_paths(sparse.eye_array(3, k=1), starts, goals)
