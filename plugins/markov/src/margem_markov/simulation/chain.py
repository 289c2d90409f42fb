"""The edge-Markov step: an edge stays with probability p, and a missing one with probability q.

Deaths and births are Bernoulli trials, over the edges and over all pairs. Only the successes
are drawn, by their geometric gaps, so a step takes time in proportion to edges and changes.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from numbers import Real
from typing import Any

import attrs
import numpy as np

import margem
from margem import InputError, Ints, limits
from margem_markov.graphs.graph import Graph, as_graph, distinct
from margem_markov.graphs.pairs import Pairs


@attrs.frozen(eq=False)
class Chain:
    """The pairs that may change: those between free nodes, less the frozen pairs."""

    pairs: Pairs
    free: np.ndarray
    """A mask of the nodes, or empty if none is frozen."""
    members: Ints
    """The positions of the free nodes."""
    frozen: Ints
    """The codes of the frozen pairs between free nodes."""

    @classmethod
    def of(
        cls,
        pairs: Pairs,
        frozen_nodes: Iterable[Any] | None = None,
        frozen_pairs: Iterable[Sequence[Any]] | None = None,
    ) -> Chain:
        free = np.ones(len(pairs.nodes), bool)
        if frozen_nodes is not None:
            free[pairs.positions(frozen_nodes)] = False
        frozen = np.empty(0, np.int64)
        if frozen_pairs is not None:
            ends = pairs.positions(end for pair in frozen_pairs for end in pair).reshape(-1, 2)
            frozen = distinct(pairs.codes(*ends[free[ends].all(axis=1)].T))
        return cls(pairs, free[:0] if free.all() else free, np.flatnonzero(free), frozen)

    @property
    def size(self) -> int:
        """The number of pairs that may change."""
        return self.pairs.count(self.members) - len(self.frozen)

    def movable(self, codes: Ints) -> Ints:
        """Keep the codes of the pairs that may change."""
        return codes[self._may_change(codes)]

    def step(self, graph: Graph, p: float, q: float, random: np.random.Generator) -> Graph:
        pairs, codes = self.pairs, graph.codes
        candidates = pairs.count(self.members)
        expected = p * len(codes) + (1 - q) * candidates
        limits.check(expected, limits.EDGES, "edges in the next graph", "Raise q.")
        deaths = _successes(len(codes), 1 - p, random)
        births = _successes(candidates, 1 - q, random)
        if pairs.bipartite:
            sources, targets = np.split(self.members, [self.members.searchsorted(pairs.first_side)])
            rows, columns = np.divmod(births, len(targets))
            births = pairs.codes(sources[rows], targets[columns])
        else:
            _encode(births, self.members, len(pairs.nodes), pairs.directed, pairs.self_loops)
        if len(self.free) or len(self.frozen):
            deaths, births = deaths[self._may_change(codes[deaths])], self.movable(births)
        following = np.empty(len(codes) - len(deaths) + len(births) + 1, np.int64)
        alive = np.ones(len(codes), bool)
        alive[deaths] = False
        return Graph(pairs, following[: _merge(codes, alive, births, following)])

    def expected_edges(self, graph: Graph, p: float, q: float, steps: int) -> margem.Floats:
        """Return the exact mean edge count from step 0 to `steps`."""
        present = len(self.movable(graph.codes))
        settled = self.size * stationary_density(p, q) if p + q < 2 else present
        decay = (p + q - 1) ** np.arange(steps + 1)
        return len(graph) - present + settled + (present - settled) * decay

    def _may_change(self, codes: Ints) -> np.ndarray:
        mask = ~np.isin(codes, self.frozen)
        if len(self.free):
            sources, targets = np.divmod(codes, len(self.free))
            mask &= self.free[sources] & self.free[targets]
        return mask


def simulate(
    graph: Any,
    p: float,
    q: float,
    steps: int | None = None,
    *,
    seed: Any = 0,
    frozen_nodes: Iterable[Any] | None = None,
    frozen_pairs: Iterable[Sequence[Any]] | None = None,
    directed: bool | None = None,
    self_loops: bool | None = None,
) -> Iterator[Any]:
    """Yield the graphs that follow `graph`, in its form, one at a time; without end if no `steps`.

    Every pair that touches a frozen node keeps its state, as does every frozen pair.
    """
    check_probabilities(p=p, q=q)
    if steps is not None and steps < 0:
        raise InputError(f"steps must not be negative, and is {steps}")
    start = as_graph(graph, directed=directed, self_loops=self_loops)
    chain, random = Chain.of(start.pairs, frozen_nodes, frozen_pairs), np.random.default_rng(seed)

    def run(current: Graph) -> Iterator[Any]:
        for _ in itertools.count() if steps is None else range(steps):
            current = chain.step(current, p, q, random)
            yield current.like(graph)

    return run(start)


def random_graph(
    nodes: int, density: float, *, directed: bool = False, self_loops: bool = False, seed: Any = 0
) -> Graph:
    """Draw a graph in which each possible edge is present with probability `density`."""
    check_probabilities(density=density)
    empty = Graph(Pairs(range(nodes), directed, self_loops), np.empty(0, np.int64))
    # A stream of its own, so that a simulation with the same seed does not repeat these draws.
    return next(simulate(empty, 0, 1 - density, seed=np.random.default_rng(seed).spawn(1)[0]))


def stationary_density(p: float, q: float) -> float:
    """Return the share of pairs that hold an edge in the long run."""
    return (1 - q) / (2 - p - q) if p + q < 2 else math.nan


def check_probabilities(**values: Any) -> None:
    for name, value in values.items():
        if not (isinstance(value, Real) and 0 <= float(value) <= 1):
            raise InputError(f"{name} is a probability, from 0 to 1, not {value!r}")


def _successes(trials: int, chance: float, random: np.random.Generator) -> Ints:
    """Return, in order, which of so many Bernoulli trials succeed."""
    if chance >= 1 or chance <= 0 or not trials:
        return np.arange(trials if chance >= 1 else 0)
    blocks, last = [], -1
    while last < trials:
        expected = (trials - last) * chance
        waits = random.standard_exponential(int(expected + 4 * math.sqrt(expected)) + 8)
        found = waits.view(np.int64)
        count = _accumulate(waits, -1 / math.log1p(-chance), last, trials, found)
        blocks.append(found[:count])
        last = int(found[-1]) if count == len(found) else trials
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)


@margem.compiled
def _accumulate(waits: margem.Floats, scale: float, last: int, trials: int, found: Ints) -> int:
    """Turn exponential waits into the positions of successes, and count those under `trials`."""
    for k in range(len(waits)):
        last += 1 + int(min(waits[k] * scale, trials))
        if last >= trials:
            return k
        found[k] = last
    return len(waits)


@margem.compiled
def _encode(ranks: Ints, members: Ints, nodes: int, directed: bool, self_loops: bool) -> None:
    """Replace sorted ranks among the members' pairs, counted row by row, with their codes."""
    row, first = 0, 0
    skipped = 0 if self_loops else 1
    width = len(members) - skipped
    for k in range(len(ranks)):
        while ranks[k] >= first + width:
            row, first = row + 1, first + width
            width -= 0 if directed else 1
        column = ranks[k] - first + (0 if directed else row)
        column += skipped if column >= row else 0
        ranks[k] = members[row] * nodes + members[column]


@margem.compiled
def _merge(edges: Ints, alive: np.ndarray, births: Ints, following: Ints) -> int:
    """Merge the survivors with the births, without those that fell on an edge; count them."""
    edge = birth = count = 0
    while edge < len(edges) and birth < len(births):
        old, new = edges[edge], births[birth]
        following[count] = min(old, new)
        count += (new < old) | alive[edge]
        edge += old <= new
        birth += new <= old
    for k in range(edge, len(edges)):
        following[count] = edges[k]
        count += alive[k]
    for k in range(birth, len(births)):
        following[count] = births[k]
        count += 1
    return count
