import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

import margem
from margem_markov import (
    Graph,
    as_graph,
    clustering,
    local_clustering,
    random_graph,
    simulate,
    stationary_density,
)

KINDS = [{"directed": d, "self_loops": s} for d in (False, True) for s in (False, True)]


@pytest.mark.parametrize("kind", KINDS)
def test_births_reach_exactly_the_possible_pairs(kind):
    (full,) = simulate(random_graph(5, 0, **kind), 1, 0, 1)
    expected = [
        (i, j)
        for i, j in itertools.product(range(5), repeat=2)
        if (kind["directed"] or i <= j) and (kind["self_loops"] or i != j)
    ]
    assert full.edges() == expected


@pytest.mark.parametrize("kind", KINDS)
def test_every_pair_follows_its_own_law(kind):
    start, draws = random_graph(6, 0.5, seed=1, **kind), 1500
    random = np.random.default_rng(0)
    seen = np.concatenate(
        [next(simulate(start, 0.7, 0.8, seed=random)).codes for _ in range(draws)]
    )
    codes, counts = np.unique(seen, return_counts=True)
    chance = np.where(np.isin(codes, start.codes), 0.7, 0.2)
    assert len(codes) == start.pairs.count()
    assert abs((counts - draws * chance) / np.sqrt(draws * chance * (1 - chance))).max() < 4


def test_the_edge_count_follows_the_exact_binomial_law():
    start, random = random_graph(8, 0.3, directed=True, self_loops=True), np.random.default_rng(0)
    counts = [len(next(simulate(start, 0.6, 0.9, seed=random))) for _ in range(3000)]
    stay, born = (
        stats.binom(n, p).pmf(range(n + 1)) for n, p in [(len(start), 0.6), (64 - len(start), 0.1)]
    )
    exact = np.cumsum(np.convolve(stay, born))
    assert abs(np.cumsum(np.bincount(counts, minlength=65)) / 3000 - exact).max() < 0.025


def test_a_long_run_settles_at_the_stationary_law():
    p, q = 0.6, 0.9
    counts = np.array([len(graph) for graph in simulate(random_graph(30, 0), p, q, 3000)])[50:]
    law = stats.binom(435, stationary_density(p, q))
    assert counts.mean() == pytest.approx(law.mean(), rel=0.01)
    assert counts.std() == pytest.approx(law.std(), rel=0.06)
    assert np.corrcoef(counts[1:], counts[:-1])[0, 1] == pytest.approx(p + q - 1, abs=0.05)


@given(st.sampled_from(KINDS), st.floats(0, 1), st.floats(0, 1), st.integers(0, 99))
def test_frozen_nodes_and_pairs_never_change(kind, p, q, seed):
    start = random_graph(7, 0.5, seed=seed, **kind)
    before = start.to_numpy()
    for graph in simulate(
        start, p, q, 3, seed=seed, frozen_nodes=[2], frozen_pairs=[(5, 0), (2, 3)]
    ):
        after = graph.to_numpy()
        assert (after[2] == before[2]).all()
        assert (after[:, 2] == before[:, 2]).all()
        assert after[5, 0] == before[5, 0]
        assert (np.diff(graph.codes) > 0).all()


def test_all_that_is_not_frozen_can_change():
    (graph,) = simulate(random_graph(4, 0), 1, 0, 1, frozen_nodes=[1], frozen_pairs=[(3, 0)])
    assert graph.edges() == [(0, 2), (2, 3)]


def test_a_seed_repeats_a_run():
    def run(seed):
        return [graph.edges() for graph in simulate(random_graph(20, 0.2), 0.5, 0.9, 5, seed=seed)]

    assert run(3) == run(3) != run(4)


def test_a_million_nodes_cost_only_their_edges():
    start = random_graph(1_000_000, 1e-8)
    assert len(next(simulate(start, 0.5, 1 - 5e-9))) == pytest.approx(5000, rel=0.1)
    with pytest.raises(margem.InputError, match="too many edges"):
        next(simulate(start, 0.5, 0.5))


def test_graphs_come_back_in_the_form_given():
    matrix = random_graph(6, 0.5, directed=True).to_numpy()
    assert (next(simulate(matrix, 1, 1)) == matrix).all()
    assert (next(simulate(sparse.coo_array(matrix), 1, 1)).toarray() == matrix).all()
    assert not as_graph(matrix + matrix.T).pairs.directed


def test_networkx_keeps_names_and_agrees_on_clustering():
    networkx = pytest.importorskip("networkx")
    original = networkx.les_miserables_graph()
    original.add_node("alone")
    same = next(simulate(original, 1, 1))
    assert list(same) == list(original)
    assert set(map(frozenset, same.edges)) == set(map(frozenset, original.edges))
    assert clustering(as_graph(original)) == pytest.approx(networkx.transitivity(original))
    assert local_clustering(as_graph(original)) == pytest.approx(
        networkx.average_clustering(original)
    )


@given(st.sampled_from(KINDS), st.floats(0, 1), st.integers(0, 99))
def test_clustering_equals_the_matrix_formula(kind, density, seed):
    graph = random_graph(9, density, seed=seed, **kind)
    matrix = (graph.to_numpy() | graph.to_numpy().T) * (1 - np.eye(9))
    paths = matrix @ matrix
    assert clustering(graph) == pytest.approx(
        np.trace(paths @ matrix) / max(1, paths.sum() - np.trace(paths))
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: simulate(np.eye(3), 1.5, 0.5), "p is a probability"),
        (lambda: simulate(np.ones((3, 2)), 1, 1), "must be square"),
        (lambda: simulate(np.full((2, 2), np.nan), 1, 1), "NaN"),
        (lambda: simulate(np.eye(3), 1, 1, self_loops=False), "edge to itself"),
        (lambda: simulate(np.eye(3), 1, 1, frozen_nodes=[-1]), "no node -1"),
        (lambda: Graph.from_edges([("a", "b")], ["a"]), "no node 'b'"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(margem.InputError, match=message):
        call()
