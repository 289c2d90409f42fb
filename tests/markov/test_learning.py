import numpy as np
import pytest
from scipy import stats

import margem
from margem_markov import Graph, clustering, degree, random_graph, simulate

needs_zero_margin = pytest.mark.skipif(
    "zero-margin" not in margem.Registry.discover().names("learner"),
    reason="needs the perceptron plugin",
)


def matrix(edges, seed=0, nodes=8):
    return (np.random.default_rng(seed).permutation(nodes**2) < edges).reshape(nodes, nodes) * 1


def thesis(**settings):
    settings = {"initial": 0.5, "rate": 0.2 / 64, "self_loops": True} | settings
    return margem.compose("markov", learner="zero-margin", **settings)


def ring(nodes=1000, reach=5):
    return Graph.from_edges(
        [(i, (i + k + 1) % nodes) for i in range(nodes) for k in range(reach)], nodes
    )


def test_the_default_learner_recovers_p_and_q():
    run = list(simulate(random_graph(100, 0.1), 0.8, 0.97, 30, frozen_nodes=range(20)))
    model = margem.compose("markov", frozen_nodes=list(range(20))).fit(run[:-1], run[1:])
    assert model.coef_ == pytest.approx([0.8, 0.97], abs=0.01)
    assert model.estimate_.p_interval[0] < model.p_ < model.estimate_.p_interval[1]
    assert model.score(run[:-1], run[1:]) > -0.05
    with pytest.raises(margem.InputError, match="zero-margin"):
        model.fit(run[:1], [{"degree": 3}])


def test_a_following_graph_may_bring_new_nodes():
    X, y = [Graph.from_edges([("b", "c")])], [Graph.from_edges([("b", "c"), ("c", "d")])]
    model = margem.compose("markov").fit(X, y)
    assert model.coef_.tolist() == [1, 0.5]
    assert model.evaluate(X, y)["statistics"][0]["mean"] == pytest.approx(2, abs=0.2)
    assert model.score(X, y) == -0.5


@needs_zero_margin
@pytest.mark.parametrize(
    ("start", "goal", "p"), [(10, 50, 0.780), (50, 10, 0.157), (30, 30, 0.469)]
)
def test_the_thesis_scenarios(start, goal, p):
    models = [thesis(seed=seed).fit([matrix(start)], [matrix(goal, 1)]) for seed in range(5)]
    assert np.mean([model.p_ for model in models]) == pytest.approx(p, abs=0.005)
    assert all(model.report_.converged for model in models)
    assert models[0].p_ + models[0].q_ == pytest.approx(1)
    assert "cannot tell p from q" in models[0].describe()["notes"][0]


@needs_zero_margin
def test_draws_per_hit_follow_the_binomial_law():
    X, y = [matrix(10)] * 2000, [50] * 2000
    figures = thesis().fit(X[:1], y[:1]).evaluate(X, y)
    assert 1 / stats.binom(64, 50 / 64).pmf(50) == pytest.approx(8.34, abs=0.01)
    assert figures["draws_per_exact_hit"] == pytest.approx(8.34, rel=0.15)


@needs_zero_margin
def test_a_frozen_topology():
    start, rows = matrix(35), [(i, j) for i in range(3) for j in range(8)]
    model = thesis(frozen_pairs=rows).fit([start], [45])
    assert model.p_ == pytest.approx((45 - start[:3].sum()) / 40, abs=0.02)
    assert (model.predict([start])[0][:3] == start[:3]).all()
    with pytest.raises(margem.InputError, match=f"reachable range is {start[:3].sum()} to"):
        model.fit([start], [64])


@needs_zero_margin
def test_a_hundred_nodes_with_tolerant_hits():
    model = thesis(rate=None, tolerance=0.01).fit([matrix(2182, nodes=100)], [7818])
    assert model.p_ == pytest.approx(0.7818, abs=0.005)


@needs_zero_margin
def test_several_starting_graphs():
    model = thesis().fit([matrix(32), matrix(26), matrix(10)], [10, 10, 10])
    assert model.p_ == pytest.approx(10 / 64, abs=0.015)


@needs_zero_margin
@pytest.mark.parametrize("target", [(12, 0.2), (8, 0.4), (20, 0.05)])
def test_degree_and_clustering_land_within_two_percent(target):
    start, wanted = ring(), dict(zip(("degree", "clustering"), target, strict=True))
    model = margem.compose("markov", learner="zero-margin").fit([start], [wanted])
    graphs = model.predict([start] * 30)
    assert np.mean([[degree(g), clustering(g)] for g in graphs], 0) == pytest.approx(
        target, rel=0.02
    )


@needs_zero_margin
@pytest.mark.parametrize("seed", range(3))
def test_the_degree_holds_where_clustering_hardly_depends_on_p(seed):
    start = random_graph(150, 0.04, seed=seed)
    model = margem.compose("markov", learner="zero-margin", initial=[1, 0.96], max_passes=300)
    model.fit([start], [{"degree": 12, "clustering": 12 / 149}])
    assert model.report_.converged
    assert model.report_.details["all_draws"]["high"][1] < 0.97


@needs_zero_margin
def test_a_target_out_of_reach_is_refused_with_the_range():
    with pytest.raises(margem.InputError, match=r"reachable range is 0\.0\d+ to 0\.66"):
        margem.compose("markov", learner="zero-margin").fit([ring(200)], [{"clustering": 0.9}])


@needs_zero_margin
def test_any_function_can_be_the_second_statistic():
    def short_edges(graph):
        return sum(abs(a - b) <= 5 for a, b in graph.edges())

    model = margem.compose("markov", learner="zero-margin", match=short_edges)
    model.fit([ring(200)], [{"degree": 10, "short_edges": 500}])
    assert model.p_ == pytest.approx(0.5, abs=0.03)
