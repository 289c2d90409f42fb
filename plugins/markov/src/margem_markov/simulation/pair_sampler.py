"""Draw the pairs that meet in one step, in time that follows their number.

Pair (i, j) is hit by a Poisson process of rate `groups[g(i), g(j)] · activity[i] · activity[j]`.
So the hits between two groups are a Poisson count, and the two ends of each hit are independent
draws by activity within their groups (Norros and Reittu 2006), here by Walker's alias method.
"""

import numpy as np

from margem import Floats, Ints, compiled, limits
from margem_markov.graphs.graph import distinct
from margem_markov.graphs.pairs import Groups, Pairs
from margem_markov.simulation.hazard import Hazard

_ALIAS = np.dtype([("keep", np.float64), ("node", np.int32), ("other", np.int32)])


class PairSampler:
    """The first meetings among the nodes marked in `present`, under a hazard's pair factors."""

    def __init__(self, pairs: Pairs, groups: Groups, hazard: Hazard, present: np.ndarray) -> None:
        self.pairs = pairs
        between = np.ones((1, 1)) if hazard.groups is None else hazard.groups
        of_node = groups.of_node * (hazard.groups is not None)
        weights = pairs.sides() * present * (1.0 if hazard.activity is None else hazard.activity)
        self.sources = _alias_tables(weights[0], of_node, len(between))
        self.targets = (
            _alias_tables(weights[1], of_node, len(between)) if pairs.ordered else self.sources
        )
        rates = between * np.outer(self.sources[2], self.targets[2])
        if not pairs.ordered:
            # Within a group a pair is hit in either order, so each order has half the rate. A
            # self-loop has one order only: with those, the rate is whole and one order is dropped.
            rates = np.triu(rates) - np.diag(rates.diagonal() / 2) * (not pairs.self_loops)
        self.cells = np.flatnonzero(rates)
        self.rates = rates.ravel()[self.cells]
        self.total = float(self.rates.sum())

    def sample(self, rate: float, random: np.random.Generator) -> Ints:
        """Return the sorted codes of the pairs that are hit at least once."""
        limits.check(rate * self.total, limits.EDGES, "births in one step", "Lower the rate.")
        counts = random.poisson(rate * self.rates)
        uniforms = random.random((int(counts.sum()), 2))
        codes = np.empty(len(uniforms), np.int64)
        kind = len(self.pairs.nodes), self.pairs.ordered, self.pairs.self_loops
        tables = *self.sources[:2], *self.targets[:2]
        return distinct(codes[: _hit_pairs(self.cells, counts, uniforms, *tables, *kind, codes)])


def _alias_tables(weights: Floats, of_node: Ints, groups: int) -> tuple[np.ndarray, Ints, Floats]:
    """Return one alias table for each group, end to end, with their bounds and total weights."""
    members = np.flatnonzero(weights)
    members = members[np.argsort(of_node[members], kind="stable")]
    group = of_node[members]
    sizes = np.bincount(group, minlength=groups)
    totals = np.bincount(group, weights[members], groups)
    table, bounds = np.empty(len(members), _ALIAS), np.append(0, np.cumsum(sizes))
    table["keep"] = weights[members] * sizes[group] / totals[group]
    table["node"] = table["other"] = members
    _pair_off(table, bounds)
    return table, bounds, totals


@compiled(borrows=True)
def _pair_off(table: np.ndarray, bounds: Ints) -> None:
    """Fill each entry that keeps less than 1 from one that keeps more, in one sweep a group."""
    for group in range(len(bounds) - 1):
        heavy, stop = bounds[group], bounds[group + 1]
        for scanned in range(bounds[group], stop):
            light = scanned
            while light <= scanned and table[light].keep < 1:
                while heavy < stop and table[heavy].keep < 1:
                    heavy += 1
                if heavy == stop:
                    break
                table[light].other = table[heavy].node
                table[heavy].keep -= 1 - table[light].keep
                light = heavy  # It may now be light itself, and already passed.


@compiled(inner=True, lean=True)
def _pick(table: np.ndarray, start: int, stop: int, uniform: float) -> int:
    place = uniform * (stop - start)
    entry = table[start + int(place)]
    return entry.other + (entry.node - entry.other) * (place - int(place) < entry.keep)


@compiled(borrows=True)
def _hit_pairs(
    cells: Ints,
    counts: Ints,
    uniforms: Floats,
    sources: np.ndarray,
    source_bounds: Ints,
    targets: np.ndarray,
    target_bounds: Ints,
    nodes: int,
    ordered: bool,
    self_loops: bool,
    codes: Ints,
) -> int:
    """Write the code of each hit on a possible pair, and return their number."""
    used = kept = 0
    for k in range(len(cells)):
        a, b = divmod(cells[k], len(source_bounds) - 1)
        a_start, a_stop = source_bounds[a], source_bounds[a + 1]
        b_start, b_stop = target_bounds[b], target_bounds[b + 1]
        one_order = self_loops and not ordered and a == b
        for hit in range(used, used + counts[k]):
            i = _pick(sources, a_start, a_stop, uniforms[hit, 0])
            j = _pick(targets, b_start, b_stop, uniforms[hit, 1])
            codes[kept] = i * nodes + j if ordered else min(i, j) * nodes + max(i, j)
            kept += (i <= j) if one_order else (self_loops | (i != j))
        used += counts[k]
    return kept
