"""Ways to plan without learning, as weights, for a learner to compare itself with."""

from collections import defaultdict
from typing import Any

import numpy as np

import margem
from margem import Floats, Ints
from margem_planning.costs import networks
from margem_planning.costs.layout import CostLayout
from margem_planning.costs.sites import CONSTANT
from margem_planning.maps.turns import TURNS

SHORTEST, FASTEST, COUNTS = "shortest_route", "fastest_route", "turn_counts"

_SMOOTHING = 0.1
"""Added to the count of every turn."""
_LENGTH_SHARE = 0.01
"""Under turn counts, length costs only enough to break ties."""


def plain(layout: CostLayout, size: int) -> dict[str, Floats]:
    """Return the weights of the shortest route and, where times are known, of the fastest."""
    found = {SHORTEST: np.array([1 / CONSTANT])}
    if layout.kind == "network" and (fastest := networks.fastest(layout)) is not None:
        found[FASTEST] = fastest
    weights = {name: np.zeros(size) for name in found}
    for name, shared in found.items():
        weights[name][: len(shared)] = shared
    return weights


def turn_counts(layout: CostLayout, problem: margem.Problem, numbers: Ints) -> Floats:
    """Let each turn cost -log of its share of the turns that some routes made from its edge."""
    weights, made = np.zeros(problem.size), defaultdict(list)
    for chunk in problem.map(_turns_made, numbers=numbers):
        for first, turns, weight in chunk:
            made[first].append((turns, np.full(len(turns), weight)))
    weights[0] = _LENGTH_SHARE / CONSTANT
    for known in layout.networks:
        if (first := known["first"] + len(known.get("keys", ()))) in made:
            turns, amounts = map(np.concatenate, zip(*made[first], strict=True))
            counts = np.bincount(turns, amounts, known["last"] - first) + _SMOOTHING
            before = np.repeat(np.arange(len(known["keys"])), known["turn_counts"])
            weights[first : known["last"]] = np.log(np.bincount(before, counts)[before] / counts)
    return weights


def _turns_made(problem: margem.Problem, chunk: Ints) -> list[tuple[int, Ints, float]]:
    """List where the own weights of each route's network's turns start, its turns and weight."""
    found = []
    for number in chunk.tolist():
        example = problem.examples[number]
        streets: Any = getattr(example.encoded, "encoded", example.encoded)
        if streets.own is not None and isinstance(streets.own.turns, slice):
            turns = example.parts[0] - (len(streets.rows) + len(TURNS))
            weight = problem.example_weights[number]
            found.append((streets.own.turns.start, turns[turns >= 0], weight))
    return found
