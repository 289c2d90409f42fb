"""The public planning functions on the inputs that break other tools."""

import math
import pickle

import numpy as np
import pytest
from scipy import sparse

import margem
from margem_planning import (
    CycleError,
    Edges,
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
from margem_planning.search import ranking

INF = math.inf
SIGNED = ["bellman-ford", "primal-lp", "dual-lp"]
CYCLIC = ["astar", "dijkstra", *SIGNED]
ALL = [*CYCLIC, "bellman"]


def matrix(*edges):
    tails, heads, costs = zip(*edges, strict=True)
    size = 1 + max(tails + heads)
    return sparse.coo_array((np.array(costs, float), (tails, heads)), (size, size))


@pytest.mark.parametrize("oracle", CYCLIC)
class TestGrids:
    def test_diagonals_cost_more_than_straight_steps(self, oracle):
        path = shortest_path(np.ones((3, 5)), (1, 0), (1, 4), 8, oracle)
        assert (path.cost, path.nodes.tolist()) == (4, [[1, column] for column in range(5)])

    def test_the_cost_is_the_same_both_ways(self, oracle):
        assert shortest_path([[1, 2, 9]], (0, 0), (0, 2), oracle=oracle).cost == 7
        assert shortest_path([[1, 2, 9]], (0, 2), (0, 0), oracle=oracle).cost == 7

    @pytest.mark.parametrize("barrier", [-9999, INF, math.nan])
    def test_an_end_on_a_barrier(self, oracle, barrier):
        with pytest.raises(margem.InputError, match=r"the start \(0, 0\) is impassable"):
            shortest_path([[barrier, 2, 2]], (0, 0), (0, 2), oracle=oracle)
        with pytest.raises(margem.InputError, match=r"the goal \(0, 0\) is impassable"):
            shortest_path([[barrier, 2, 2]], (0, 2), (0, 0), oracle=oracle)

    @pytest.mark.parametrize(
        ("costs", "goal", "moves"),
        [
            ([[1, INF], [INF, 1]], (1, 1), 8),
            ([[1, INF, 1], [1, INF, 1]], (1, 2), 16),
            ([[1, INF, 1]], (0, 2), 8),
        ],
    )
    def test_no_move_crosses_a_barrier(self, oracle, costs, goal, moves):
        with pytest.raises(NoPathError, match=r"no path from \(0, 0\)"):
            shortest_path(costs, (0, 0), goal, moves, oracle)
        with pytest.raises(NoPathError):
            k_shortest_paths(costs, (0, 0), goal, 2, moves, oracle)

    def test_equal_routes_give_the_same_one_each_time_and_no_gap(self, oracle):
        costs = [[1, 1, 1], [1, 9, 1], [1, 1, 1]]
        paths = [shortest_path(costs, (0, 1), (2, 1), 4, oracle) for _ in range(2)]
        assert paths[0].nodes.tolist() == paths[1].nodes.tolist()
        ranked = k_shortest_paths(costs, (0, 1), (2, 1), 2, 4, oracle)
        assert {(path.nodes[2, 1], path.cost) for path in ranked} == {(0, 4), (2, 4)}

    def test_a_trip_to_its_own_start(self, oracle):
        for costs in ([[3]], np.ones((2, 2))):
            (path,) = k_shortest_paths(costs, (0, 0), (0, 0), 3, oracle=oracle)
            assert (path.nodes.tolist(), path.cost) == ([[0, 0]], 0)


@pytest.mark.parametrize("oracle", ALL)
class TestGraphs:
    @pytest.mark.parametrize("form", ["coo", "csr", "csc"])
    def test_zero_and_tiny_costs_are_edges(self, oracle, form):
        tiny = matrix((0, 1, 1e-10), (1, 2, 1e-10), (0, 2, 1)).asformat(form)
        zero = matrix((0, 1, 0), (1, 2, 2), (0, 2, 5)).asformat(form)
        assert shortest_path(tiny, 0, 2, oracle=oracle).cost == 2e-10
        path = shortest_path(zero, 0, 2, oracle=oracle)
        assert (path.cost, zero.data[path.edges].tolist()) == (2, [0, 2])

    def test_the_path_names_the_cheaper_of_parallel_edges(self, oracle):
        path = shortest_path(matrix((0, 1, 7), (0, 1, 3)), 0, 1, oracle=oracle)
        assert (path.cost, path.edges.tolist()) == (3, [1])
        for kind in (Edges, Network):
            edges = kind(["a", "a"], ["b", "b"], [3, 7], ids=["lane", "road"])
            path = shortest_path(edges, "a", "b", oracle=oracle)
            assert (path.cost, list(path.nodes), list(path.edges)) == (3, ["a", "b"], ["lane"])

    def test_no_path(self, oracle):
        for graph in (matrix((1, 0, 1)), matrix((0, 1, INF)), sparse.csr_array((2, 2))):
            with pytest.raises(NoPathError, match="from 0 to 1"):
                shortest_path(graph, 0, 1, oracle=oracle)
            assert cost_to_go(graph, 1, oracle=oracle).tolist() == [INF, 0]

    def test_negative_edges_are_planned_or_refused(self, oracle):
        graph = matrix((0, 1, 2), (0, 2, 3), (2, 1, -2))
        if oracle in ("astar", "dijkstra"):
            with pytest.raises(margem.InputError, match=r"from 2 to 1 costs -2.*bellman-ford"):
                shortest_path(graph, 0, 1, oracle=oracle)
        else:
            assert shortest_path(graph, 0, 1, oracle=oracle).cost == 1


def test_the_recursion_on_a_grid():
    with pytest.raises(NoPathError):
        shortest_path([[1, INF, 1]], (0, 0), (0, 2), oracle="bellman")
    with pytest.raises(CycleError, match=r"\(0, 0\) -> \(0, 1\) -> \(0, 0\)"):
        shortest_path([[1, 1]], (0, 0), (0, 1), oracle="bellman")


@pytest.mark.parametrize("heuristic", [[0, 5, 0, 0], {"a": 5}, lambda node: 5 * (node == "a")])
def test_an_inconsistent_heuristic_reopens_nodes(heuristic):
    edges = Edges(list("sasb"), list("abbt"), [1, 1, 3, 4])
    path = shortest_path(edges, "s", "t", heuristic=heuristic)
    assert (path.cost, "".join(path.nodes)) == (6, "sabt")


@pytest.mark.parametrize("oracle", SIGNED)
def test_negative_cycles_have_the_users_names_and_rounding_makes_none(oracle):
    edges = Edges(list("sabb"), list("abat"), [1, 1, -2, 1], ids=list("wxyz"))
    with pytest.raises(NegativeCycleError, match="'a' -> 'b' -> 'a' costs -1") as caught:
        shortest_path(edges, "s", "t", oracle=oracle)
    assert list(pickle.loads(pickle.dumps(caught.value)).edges) == ["x", "y"]
    with pytest.raises(NegativeCycleError, match="1 -> 1"):
        shortest_path(matrix((0, 1, 1), (1, 1, -1e-9)), 0, 1, oracle=oracle)
    level = matrix((0, 1, 0.3), (1, 2, -0.1), (2, 0, -0.2))
    assert shortest_path(level, 0, 2, oracle=oracle).cost == pytest.approx(0.2)
    apart = matrix((0, 1, 1), (2, 3, -1), (3, 2, -1), (3, 1, 1))
    assert shortest_path(apart, 0, 1, oracle=oracle).cost == 1


def test_any_layout_of_an_array_gives_the_same_path():
    costs = np.random.default_rng(0).integers(1, 9, (20, 30))
    frozen = costs.astype(float)
    frozen.flags.writeable = False
    forms = [costs.astype(kind) for kind in ("u1", "f2", "f4", ">f8", object)]
    forms += [np.asfortranarray(costs), costs.repeat(2, 1)[:, ::2], costs.tolist(), frozen]
    expected = shortest_path(costs, (0, 0), (19, 29))
    for form in forms:
        path = shortest_path(form, np.array([0, 0]), [19.0, 29.0])
        assert (path.cost, path.nodes.tolist()) == (expected.cost, expected.nodes.tolist())


def test_masked_cells_are_barriers():
    with pytest.raises(NoPathError):
        shortest_path(np.ma.masked_equal([[1, -9999, 1]], -9999), (0, 0), (0, 2))


def damaged(**arrays):
    graph = matrix((0, 1, 1), (1, 2, 1)).tocsr()
    vars(graph).update({name: np.array(values, np.int32) for name, values in arrays.items()})
    return graph


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1, 1]], (0, 0), (0, 2)), r"the goal \(0, 2\) is off the map"),
        (([[1, 1]], (-1, 0), (0, 1)), "off the map"),
        (([[1, 1]], (0, 0.5), (0, 1)), "whole"),
        (([[1, 1]], 0, 1), r"\(row, column\)"),
        (([[1, 1]], (0, 0), (0, 1), 6), "4, 8 or 16"),
        (([[1, -3, 1]], (0, 0), (0, 2)), r"cell \(0, 1\) costs -3"),
        (([[1, math.nan, 1]], (0, 0), (0, 2)), r"cell \(0, 1\) costs nan"),
        (([[1, -INF, 1]], (0, 0), (0, 2), 8, "bellman-ford"), "costs -inf"),
        (([1, 1], (0, 0), (0, 1)), "rows x columns"),
        (([[1, 1], [1]], (0, 0), (0, 1)), "one length"),
        (([["a", "b"]], (0, 0), (0, 1)), "real numbers"),
        ((np.ones((2, 2), bool), (0, 0), (0, 1)), "not a mask"),
        ((Grid(np.ones((2, 2))), (0, 0), (0, 1)), "layers, not costs"),
        ((np.broadcast_to(1.0, (10**6, 10**6)), (0, 0), (0, 1)), "too many cells"),
        ((np.ones((200, 200)), (0, 0), (0, 1), 8, "dual-lp"), "too many edges for a linear"),
        ((sparse.coo_array((10**9, 10**9)), 0, 1), "too many nodes"),
        ((sparse.csr_array((2, 3)), 0, 1), "square"),
        ((matrix((0, 1, 1)), 0, 2), "from 0 to 1, not 2"),
        ((matrix((0, 1, math.nan)), 0, 1), "costs nan"),
        ((damaged(indices=[1, 3]), 0, 1), "damaged"),
        ((damaged(indices=[-1, 2]), 0, 1), "damaged"),
        ((damaged(indptr=[0, 9, 2, 2]), 0, 1), "damaged"),
        ((Edges(["a"], ["b"], [1]), "a", "c"), "the goal 'c' is not in the network"),
        (([[1, 1]], (0, 0), (0, 1), 8, "a-star"), "Choose from: astar"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message) as caught:
        shortest_path(*arguments)
    assert isinstance(caught.value, margem.MargemError)


def test_bad_options_are_named():
    graph = matrix((0, 1, 1))
    for heuristic, message in [([0], "each of the 2 nodes"), ([0, 1], "0 at the goal")]:
        with pytest.raises(margem.InputError, match=message):
            shortest_path(graph, 0, 1, heuristic=heuristic)
    with pytest.raises(margem.CompositionError, match="only the oracle astar"):
        shortest_path(graph, 0, 1, oracle="dijkstra", heuristic=[0, 0])
    with pytest.raises(margem.InputError, match="k must be"):
        k_shortest_paths(graph, 0, 1, 0)
    with pytest.raises(margem.InputError, match="spacing"):
        shortest_path([[1, 1]], (0, 0), (0, 1), spacing=(1, 0))


def test_oracles_check_their_costs_and_name_the_trip():
    trip = Trip(Grid(np.ones((1, 3))), (0, 0), (0, 2), name="walks.csv, route 7")
    with pytest.raises(margem.InputError, match="has 3 parts"):
        oracles.AStar().best(trip, np.ones(2))
    with pytest.raises(margem.InputError, match=r"cell \(0, 1\) costs -1"):
        oracles.AStar().best(trip, np.array([1.0, -1, 1]))
    with pytest.raises(NoPathError, match=r"^walks.csv, route 7: there is no path"):
        oracles.AStar().best(trip, np.array([1, INF, 1]))
    road = Trip(Network([0, 1], [1, 2], [1, 1], ids=["x", "y"]), "x", "y")
    with pytest.raises(margem.InputError, match=r"edge 'y' with its turn \(straight\) costs -1"):
        oracles.AStar().best(road, np.array([1.0, 1, -2, 0, 0, 0]))
    with pytest.raises(NoPathError, match="the start 'x' is impassable"):
        oracles.AStar().best(road, np.array([INF, 1, 0, 0, 0, 0]))


def test_a_long_program_runs_in_a_process_of_its_own(monkeypatch):
    monkeypatch.setattr("margem_planning.search.programs._QUICK_EDGES", 0)
    monkeypatch.setattr("scipy.optimize.linprog", None)
    assert shortest_path([[1, 2, 9]], (0, 0), (0, 2), oracle="dual-lp").cost == 7


@pytest.mark.parametrize("oracle", ["astar", "bellman-ford"])
def test_a_dead_end_with_one_route_does_not_try_the_whole_map(monkeypatch, oracle):
    costs, tried, completed = np.ones((60, 60)), [], ranking._completed
    costs[1, :3] = np.inf
    monkeypatch.setattr(ranking, "_completed", lambda *step: tried.append(1) or completed(*step))
    assert len(k_shortest_paths(costs, (0, 0), (0, 3), 3, oracle=oracle)) == 1
    assert len(tried) < 100
