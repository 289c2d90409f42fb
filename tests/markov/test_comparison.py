import itertools

import numpy as np
import pytest

from margem_markov import Dynamics, Graph, History, compare, random_graph, simulate


def observed(history, **options):
    found = compare(history, Dynamics.plain(history.pairs, 0.5, 0.99), **options)
    return found.summary()[0], found.notes


@pytest.mark.parametrize("directed", [False, True])
def test_the_figures_equal_those_of_dense_matrices(directed):
    run = list(simulate(random_graph(70, 0.02, directed=directed), 0.6, 0.98, 6))
    cube = np.array([graph.to_numpy() for graph in run])
    both = cube | cube.transpose(0, 2, 1)
    figures, _ = observed(History.from_snapshots(run), horizon=4)
    assert figures["distinct_pairs"] == cube.any(axis=0).sum() / (2 - directed)
    assert figures["triangles"] == np.trace(both @ both @ both, axis1=1, axis2=2).sum() / 6
    steps = np.eye(70) + cube
    reached = [np.linalg.multi_dot(steps[start : start + 4]) > 0 for start in range(3)]
    assert figures["reach"] == pytest.approx(np.mean(reached))
    gaps = [
        len(list(span))
        for states in cube.reshape(6, -1).T
        for state, span in itertools.groupby(np.trim_zeros(states))
        if not state
    ]
    assert figures["mean_gap"] == pytest.approx(np.mean(gaps))


def test_a_rare_triangle_is_counted_and_a_sample_is_named():
    path, triangle = (Graph.from_edges([(0, 1), (1, 2), (0, 2)][:n], 300) for n in (2, 3))
    history = History.from_snapshots([path] * 777 + [triangle] + [path] * 222)
    figures, notes = observed(history)
    assert (figures["triangles"], figures["clustering"]) == (1, 3 / 1002)
    assert "a sample of 256 nodes" in notes[0]
    assert "only the first 500 of 1,000 steps" in observed(history, steps=500)[1][0]
