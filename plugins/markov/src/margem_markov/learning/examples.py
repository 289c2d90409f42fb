"""The forms that the markov task's inputs and outputs take."""

from collections.abc import Mapping
from typing import Any

import attrs

from margem_markov.graphs import measures
from margem_markov.graphs.graph import Graph
from margem_markov.graphs.history import History
from margem_markov.simulation.chain import Chain

type Target = Graph | History | Mapping[str, float]
"""The graph that followed, the whole history from the start on, or the statistics wanted."""


@attrs.frozen(eq=False)
class Start:
    """A starting graph, with the pairs that may change and the object that the user gave."""

    graph: Graph
    chain: Chain
    given: Any


def following(target: Graph | History) -> Graph:
    """Return the graph one step after the start."""
    return target[1] if isinstance(target, History) else target


def edges_wanted(x: Start, target: Target) -> int:
    """Return a target's edge count. With neither edges nor degree given, the start's is kept."""
    if not isinstance(target, Mapping):
        return len(following(target))
    if "degree" in target:
        return round(target["degree"] / measures.degree_per_edge(x.graph.pairs))
    return round(target.get("edges", len(x.graph)))
