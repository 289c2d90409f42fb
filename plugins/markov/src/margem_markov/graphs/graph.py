"""A graph as a sorted array of pair codes, and its conversions to and from other libraries."""

import functools
from collections.abc import Iterable, Sequence, Sized
from typing import Any, Self

import attrs
import numpy as np

import margem
from margem import InputError, Ints, limits
from margem_markov.graphs.pairs import Pairs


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
        return cls.from_positions(pairs, *pairs.positions(ends).reshape(-1, 2).T)

    @classmethod
    def from_positions(cls, pairs: Pairs, sources: Ints, targets: Ints) -> Self:
        return cls(pairs, distinct(pairs.codes(sources, targets)))

    def __len__(self) -> int:
        return len(self.codes)

    def __repr__(self) -> str:
        kind = "directed" if self.pairs.directed else "undirected"
        kind += " bipartite" * self.pairs.bipartite
        return f"<{kind} Graph of {len(self.nodes)} nodes and {len(self)} edges>"

    @property
    def nodes(self) -> Sequence[Any]:
        return self.pairs.nodes

    def ends(self) -> tuple[Ints, Ints]:
        """Return the positions in `nodes` of each edge's source and target."""
        return self.pairs.ends(self.codes)

    def edges(self) -> list[tuple[Any, Any]]:
        """List the edges by their nodes' names."""
        ends = (side.tolist() for side in self.ends())
        return [(self.nodes[i], self.nodes[j]) for i, j in zip(*ends, strict=True)]

    def on(self, pairs: Pairs) -> Graph:
        """Return the same edges over another set of pairs, matching nodes by name."""
        sources, targets = self.ends()
        if not _same(pairs.nodes, self.nodes):
            places = pairs.positions(self.nodes)
            sources, targets = places[sources], places[targets]
        elif (
            attrs.astuple(pairs, recurse=False)[1:] == attrs.astuple(self.pairs, recurse=False)[1:]
        ):
            return Graph(pairs, self.codes)
        if pairs.directed and not (self.pairs.directed or pairs.bipartite):
            sources, targets = np.append(sources, targets), np.append(targets, sources)
        return Graph.from_positions(pairs, sources, targets)

    def to_scipy(self) -> Any:
        """Return the adjacency matrix as a CSR array, in the order of `nodes`."""
        from scipy.sparse import csr_array

        both_ways = self.on(attrs.evolve(self.pairs, directed=True, first_side=0))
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
    nodes, sides = graphs[0].nodes, {graph.pairs.first_side for graph in graphs}
    if not all(_same(graph.nodes, nodes) for graph in graphs):
        if not all(isinstance(item, Graph) or hasattr(item, "is_directed") for item in sources):
            sizes = sorted({len(graph.nodes) for graph in graphs})
            raise InputError(f"the matrices have {sizes} nodes; give each the same nodes in order")
        nodes, sides = list(dict.fromkeys(name for graph in graphs for name in graph.nodes)), {0}
    pairs = Pairs(
        nodes,
        any(graph.pairs.directed for graph in graphs) if directed is None else directed,
        any(graph.pairs.self_loops for graph in graphs) if self_loops is None else self_loops,
        sides.pop() if len(sides) == 1 else 0,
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
    arcs = Graph.from_positions(pairs(True), sources, targets)
    symmetric = np.array_equal(arcs.codes, Graph.from_positions(arcs.pairs, targets, sources).codes)
    return arcs.on(pairs(False)) if symmetric else arcs
