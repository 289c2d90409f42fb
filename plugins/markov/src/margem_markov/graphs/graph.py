"""A graph as a sorted array of pair codes, and its conversions to and from other libraries."""

import functools
from collections.abc import Iterable, Sequence, Sized
from numbers import Integral
from typing import Any, Self

import attrs
import numpy as np

import margem
from margem import InputError, Ints, limits


@attrs.frozen(eq=False)
class Pairs:
    """Named nodes, and which pairs of them can hold an edge. Pair (i, j) has the code i·n + j."""

    nodes: Sequence[Any]
    directed: bool = attrs.field(default=False, converter=bool)
    self_loops: bool = attrs.field(default=False, converter=bool)

    def __attrs_post_init__(self) -> None:
        limits.check(len(self.nodes), limits.NODES, "nodes", "Use a smaller graph.")

    def count(self, nodes: int | None = None) -> int:
        """Return the number of possible edges, among all nodes or among so many."""
        n = len(self.nodes) if nodes is None else int(nodes)
        return n * (n - 1) // (1 if self.directed else 2) + n * self.self_loops

    def numbers(self, names: Iterable[Any]) -> Ints:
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
        codes = np.multiply(sources, len(self.nodes), dtype=np.int64)
        return np.add(codes, targets, out=codes)


@attrs.frozen(eq=False, repr=False)
class Graph:
    """An immutable graph. Build one with `as_graph`, `from_edges` or `random_graph`."""

    pairs: Pairs
    codes: Ints
    """The edges' codes, sorted and distinct."""

    @classmethod
    def from_edges(
        cls,
        edges: Iterable[Sequence[Any]],
        nodes: Iterable[Any] | int | None = None,
        *,
        directed: bool = False,
        self_loops: bool | None = None,
    ) -> Self:
        """Build from pairs of names. `nodes`, names or a count, adds those with no edge."""
        rows = edges.tolist() if isinstance(edges, np.ndarray) else list(edges)
        if any(isinstance(row, str) or not isinstance(row, Sized) or len(row) != 2 for row in rows):
            raise InputError("each edge must be a pair of nodes")
        ends = [end for source, target in rows for end in (source, target)]
        if self_loops is None:
            self_loops = any(source == target for source, target in rows)
        given = ends if nodes is None else nodes
        names = range(given) if isinstance(given, int | np.integer) else list(dict.fromkeys(given))
        pairs = Pairs(names, directed, self_loops)
        return cls.from_numbers(pairs, *pairs.numbers(ends).reshape(-1, 2).T)

    @classmethod
    def from_numbers(cls, pairs: Pairs, sources: Ints, targets: Ints) -> Self:
        return cls(pairs, distinct(pairs.codes(sources, targets)))

    def __len__(self) -> int:
        return len(self.codes)

    def __repr__(self) -> str:
        kind = "directed" if self.pairs.directed else "undirected"
        return f"<{kind} Graph of {len(self.nodes)} nodes and {len(self)} edges>"

    @property
    def nodes(self) -> Sequence[Any]:
        return self.pairs.nodes

    def ends(self) -> tuple[Ints, Ints]:
        """Return the positions in `nodes` of each edge's source and target."""
        return np.divmod(self.codes, max(1, len(self.nodes)))

    def edges(self) -> list[tuple[Any, Any]]:
        """List the edges by their nodes' names."""
        ends = (side.tolist() for side in self.ends())
        return [(self.nodes[i], self.nodes[j]) for i, j in zip(*ends, strict=True)]

    def on(self, pairs: Pairs) -> Graph:
        """Return the same edges over another set of pairs, matching nodes by name."""
        sources, targets = self.ends()
        if not _same(pairs.nodes, self.nodes):
            places = pairs.numbers(self.nodes)
            sources, targets = places[sources], places[targets]
        elif (pairs.directed, pairs.self_loops) == (self.pairs.directed, self.pairs.self_loops):
            return Graph(pairs, self.codes)
        if pairs.directed and not self.pairs.directed:
            sources, targets = np.append(sources, targets), np.append(targets, sources)
        return Graph.from_numbers(pairs, sources, targets)

    def to_scipy(self) -> Any:
        """Return the adjacency matrix as a CSR array, in the order of `nodes`."""
        from scipy.sparse import csr_array

        both_ways = self.on(attrs.evolve(self.pairs, directed=True))
        ones = np.ones(len(both_ways), np.int64)
        return csr_array((ones, both_ways.ends()), shape=(len(self.nodes),) * 2)

    def to_numpy(self) -> np.ndarray:
        limits.check(len(self.nodes) ** 2, limits.ARRAY_VALUES, "matrix entries", "Use to_scipy.")
        return self.to_scipy().toarray()

    def to_networkx(self) -> Any:
        networkx = margem.require("networkx", "networkx")
        graph = networkx.DiGraph() if self.pairs.directed else networkx.Graph()
        graph.add_nodes_from(self.nodes)
        graph.add_edges_from(self.edges())
        return graph

    def like(self, model: Any) -> Any:
        """Return this graph in the form that `model` has."""
        if isinstance(model, Graph):
            return self
        if hasattr(model, "is_directed"):
            return self.to_networkx()
        return self.to_scipy() if hasattr(model, "tocoo") else self.to_numpy()


def as_graph(source: Any, *, directed: bool | None = None, self_loops: bool | None = None) -> Graph:
    """Convert a NetworkX graph, or a NumPy or SciPy adjacency matrix.

    Unless told, a matrix is directed if it is not symmetric, and self-loops are possible if
    there is one.
    """
    return aligned([source], directed=directed, self_loops=self_loops)[0]


def aligned(
    sources: Iterable[Any], *, directed: bool | None = None, self_loops: bool | None = None
) -> list[Graph]:
    """Convert graphs, and lay them all over the same nodes and pairs."""
    sources = list(sources)
    graphs = [_convert(source) for source in sources]
    if not graphs:
        raise InputError("there is no graph; give at least one")
    nodes = graphs[0].nodes
    if not all(_same(graph.nodes, nodes) for graph in graphs):
        if not all(isinstance(item, Graph) or hasattr(item, "is_directed") for item in sources):
            sizes = sorted({len(graph.nodes) for graph in graphs})
            raise InputError(f"the matrices have {sizes} nodes; give each the same nodes in order")
        nodes = list(dict.fromkeys(name for graph in graphs for name in graph.nodes))
    pairs = Pairs(
        nodes,
        any(graph.pairs.directed for graph in graphs) if directed is None else directed,
        any(graph.pairs.self_loops for graph in graphs) if self_loops is None else self_loops,
    )
    return [graph.on(pairs) for graph in graphs]


def distinct(codes: Ints) -> Ints:
    """Sort an array in place, and return its distinct values."""
    codes.sort()
    new = codes[1:] != codes[:-1]
    return codes if new.all() else codes[np.append(True, new)]


def _same(nodes: Sequence[Any], others: Sequence[Any]) -> bool:
    return nodes is others or nodes == others  # The graphs of a long run share one list.


def _convert(source: Any) -> Graph:
    if isinstance(source, Graph):
        return source
    if hasattr(source, "is_directed"):
        return Graph.from_edges(source.edges(), source.nodes, directed=source.is_directed())
    try:
        matrix = source if hasattr(source, "tocoo") else np.asarray(source, float)
    except (TypeError, ValueError) as error:
        raise InputError("a graph must be a Graph, a NetworkX graph or a matrix") from error
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(
            f"an adjacency matrix must be square, not {matrix.shape}; for a list of edges use "
            "Graph.from_edges, and put a single graph in a list"
        )
    if np.isnan(matrix.sum()):
        raise InputError("the adjacency matrix holds NaN; use 0 for a missing edge")
    sources, targets = matrix.nonzero()
    pairs = functools.partial(
        Pairs, range(matrix.shape[0]), self_loops=bool((sources == targets).any())
    )
    arcs = Graph.from_numbers(pairs(True), sources, targets)
    symmetric = np.array_equal(arcs.codes, Graph.from_numbers(arcs.pairs, targets, sources).codes)
    return arcs.on(pairs(False)) if symmetric else arcs
