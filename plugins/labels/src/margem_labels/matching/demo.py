"""The reviewer assignment of Coelho 2015, §2.1.1, on generated conferences."""

import numpy as np

from margem import Data, Demo
from margem_labels.columns.raw import Columns, Selection
from margem_labels.common.candidate_task import plain_layout
from margem_labels.matching.oracle import Assignment, Market

_WORTH = {
    "kernel": 3,
    "planning": 3,
    "markov": 2,
    "graph": 2,
    "margin": 1,
    "model": 0.5,
    "novel": 0,
}
_REVIEWERS, _PAPERS, _REVIEWS, _LOAD = 9, 12, 2, 3


def reviewers() -> Demo:
    """A pair's features are the words that the reviewer's page shares with the paper's abstract."""
    random, train = np.random.default_rng(0), 30
    X, y = [], []
    for _ in range(2 * train):
        pages, abstracts = (random.random((n, len(_WORTH))) ** 2 for n in (_REVIEWERS, _PAPERS))
        X.append(np.minimum(pages[:, None], abstracts))
        allowed = np.ones((_REVIEWERS, _PAPERS), bool)
        market = Market(X[-1].reshape(allowed.size, -1), allowed, False, _REVIEWS, _LOAD)
        worth = market.features @ list(_WORTH.values()) + random.normal(0, 0.1, allowed.size)
        y.append(Assignment().best(market, worth))
    layout = plain_layout(["conference", "reviewer", "paper"], list(_WORTH))
    table = Columns(np.reshape(X[:train], (-1, len(_WORTH))), names=list(_WORTH))
    grids = np.arange(len(table)).reshape(train, _REVIEWERS, _PAPERS)
    return Demo(
        "Two reviewers for each paper, and at most three papers each, at generated conferences",
        Data([Selection(table, grid) for grid in grids], y[:train], layout),
        Data(X[train:], y[train:]),
        {"default": {"per_column": _REVIEWS, "per_row": _LOAD}},
    )
