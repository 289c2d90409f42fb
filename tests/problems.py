"""A small problem for each bundled task, made by a linear expert with a clear margin."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from margem_markov import random_graph, simulate
from margem_planning.landscape import walks


class Small(NamedTuple):
    X: Any
    y: Any
    good: float
    """A training score that shows learning: well above that of zero weights."""
    outputs: Callable | None = None
    """Lists every output of an input, in the oracle's form."""


def near(random, centres, labels):
    return centres[labels] + 0.15 * random.normal(size=(*np.shape(labels), centres.shape[1]))


def build():
    random, corners = np.random.default_rng(0), np.eye(3)
    labels = np.arange(24) % 3
    yield "classify", Small(near(random, corners, labels), labels, 0.95, lambda x: range(3))

    marks = np.array(list(itertools.product([0, 1], repeat=3)) * 3)
    every_set = [np.array(row) for row in marks[:8]]
    rows = marks + 0.1 * random.normal(size=marks.shape)
    yield "multilabel", Small(rows, marks, 0.95, lambda x: every_set)

    tags = random.integers(3, size=(12, 3))
    taggings = [np.array(row) for row in itertools.product(range(3), repeat=3)]
    yield (
        "sequence",
        Small(list(near(random, corners, tags)), tags.tolist(), 0.95, lambda x: taggings),
    )

    kinds = random.permuted(np.tile(np.arange(3), (12, 1)), axis=1)
    yield (
        "choice",
        Small(list(near(random, corners, kinds)), kinds.argmax(1), 0.95, lambda x: range(3)),
    )

    pairings = [np.column_stack([range(3), order]) for order in itertools.permutations(range(3))]
    chosen = [np.column_stack([range(3), order]) for order in kinds]
    cubes = near(random, corners, np.eye(3, dtype=int)[kinds])
    yield "matching", Small(list(cubes), chosen, 0.95, lambda x: pairings)

    routes = walks(3, 3, size=14)
    yield "route", Small(routes.X, routes.y, -0.4)

    graphs = list(simulate(random_graph(30, 0.3), 0.8, 0.9, 5))
    yield "markov", Small(graphs[:-1], graphs[1:], -0.15)


PROBLEMS = dict(build())
