"""The nodes of a graph, and which pairs of them can hold an edge."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, Self

import attrs
import numpy as np

from margem import InputError, Ints, limits
from margem_markov.limits import GROUPS


@attrs.frozen(eq=False)
class Pairs:
    """Named nodes and their possible edges. The pair of positions (i, j) has the code i·n + j."""

    nodes: Sequence[Any]
    directed: bool = attrs.field(default=False, converter=bool)
    self_loops: bool = attrs.field(default=False, converter=bool)
    first_side: int = 0
    """In a bipartite graph, every edge leads from one of this many first nodes to a later one."""

    def __attrs_post_init__(self) -> None:
        limits.check(len(self.nodes), limits.NODES, "nodes", "Use a smaller graph.")

    @property
    def bipartite(self) -> bool:
        return self.first_side > 0

    @property
    def ordered(self) -> bool:
        """Whether the two ends of an edge play different parts, by direction or by side."""
        return self.directed or self.bipartite

    def count(self, among: Ints | None = None) -> int:
        """Return the number of possible edges, among all nodes or those at the sorted positions."""
        n = len(self.nodes if among is None else among)
        if self.bipartite:
            first = self.first_side if among is None else int(among.searchsorted(self.first_side))
            return first * (n - first)
        return n * (n - 1) // (1 if self.directed else 2) + n * self.self_loops

    def sides(self) -> np.ndarray:
        """Mark the nodes that can be a source (row 0), and those that can be a target (row 1)."""
        first = np.arange(len(self.nodes)) < self.first_side
        return np.array([first if self.bipartite else ~first, ~first])

    def positions(self, names: Iterable[Any]) -> Ints:
        """Return the position of each named node."""
        names = list(names)
        if isinstance(self.nodes, range):
            known: Any = {name: name for name in names if isinstance(name, Integral)}
            known = {name: at for name, at in known.items() if 0 <= at < len(self.nodes)}
        else:
            known = {name: at for at, name in enumerate(self.nodes)}
        if unknown := [name for name in names if name not in known]:
            some = ", ".join(map(repr, self.nodes[:3]))
            raise InputError(f"the graph has no node {unknown[0]!r}; its first nodes are {some}")
        return np.array([known[name] for name in names], np.int64)

    def codes(self, sources: Ints, targets: Ints) -> Ints:
        """Return the code of each pair of positions; undirected pairs have the lower first."""
        if not self.self_loops and (loops := np.flatnonzero(sources == targets)).size:
            raise InputError(
                f"node {self.nodes[sources[loops[0]]]!r} has an edge to itself; allow self-loops"
            )
        if not self.directed:
            sources, targets = np.minimum(sources, targets), np.maximum(sources, targets)
        side = self.first_side
        if side and (wrong := np.flatnonzero((sources >= side) | (targets < side))).size:
            source, target = (self.nodes[end[wrong[0]]] for end in (sources, targets))
            raise InputError(
                f"the edge from {source!r} to {target!r} does not lead from the first side of "
                "the bipartite graph to the second; remove it"
            )
        codes = np.multiply(sources, len(self.nodes), dtype=np.int64)
        return np.add(codes, targets, out=codes)

    def ends(self, codes: Ints) -> tuple[Ints, Ints]:
        """Return the positions of each coded pair's source and target."""
        return np.divmod(codes, max(1, len(self.nodes)))


@attrs.frozen(eq=False)
class Groups:
    """A division of the nodes into named groups."""

    names: Sequence[Any]
    of_node: Ints
    """Each node's group, as a position in `names`."""

    @classmethod
    def of(cls, pairs: Pairs, groups: Mapping[Any, Any] | None) -> Self:
        """Look up each node's group. Without a mapping, all the nodes form one group."""
        if groups is None:
            return cls(["all"], np.zeros(len(pairs.nodes), np.int16))
        if missing := [node for node in pairs.nodes if node not in groups]:
            raise InputError(f"node {missing[0]!r} has no group; give every node one")
        labels = [groups[node] for node in pairs.nodes]
        names = sorted(set(labels), key=str)
        limits.check(len(names), GROUPS, "groups", "Merge the smallest.")
        position = {name: at for at, name in enumerate(names)}
        return cls(names, np.array([position[label] for label in labels], np.int16))

    def __len__(self) -> int:
        return len(self.names)

    def possible_edges(self, pairs: Pairs) -> Ints:
        """Count the pairs from each group to each; without order, in the upper triangle alone."""
        sources, targets = (
            np.bincount(self.of_node[side], minlength=len(self)) for side in pairs.sides()
        )
        counts = np.outer(sources, targets)
        if not pairs.bipartite:
            within = sources * (sources - 1) // (1 if pairs.directed else 2)
            np.fill_diagonal(counts, within + sources * pairs.self_loops)
        return counts if pairs.ordered else np.triu(counts)

    def cells(self, pairs: Pairs, codes: Ints) -> Ints:
        """Return the place of each coded pair in the flattened table of `possible_edges`."""
        a, b = (self.of_node[end].astype(np.int32) for end in pairs.ends(codes))
        if not pairs.ordered:
            a, b = np.minimum(a, b), np.maximum(a, b)
        return a * len(self) + b
