"""Write edge lists and contact logs."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from margem import Ints, files, tables
from margem_markov.graphs.graph import Graph


def write_edges(path: files.PathLike, graph: Graph) -> None:
    """Write a graph as rows of source and target."""
    rows = _rows(graph.nodes, [graph.codes], 0)
    tables.write_table(path, {name: rows[name] for name in ("source", "target")})


def write_log(path: files.PathLike, graphs: Iterable[Graph]) -> None:
    """Write graphs of the same nodes as rows of time, source and target, as they come."""

    def blocks() -> Iterator[dict[str, Any]]:
        held: list[Ints] = []
        first = size = 0
        for graph in graphs:
            held.append(graph.codes)
            if (size := size + len(graph) + 10) > 2**20:
                yield _rows(graph.nodes, held, first)
                held, first, size = [], first + len(held), 0
        if held:
            yield _rows(graph.nodes, held, first)

    tables.write_blocks(path, blocks())


def _rows(nodes: Sequence[Any], snapshots: Sequence[Ints], first: int) -> dict[str, Any]:
    steps = np.repeat(np.arange(first, first + len(snapshots)), [len(c) for c in snapshots])
    ends: Any = np.divmod(np.concatenate(snapshots), len(nodes))
    if not isinstance(nodes, range):
        names = pl.Series([str(node) for node in nodes])
        ends = [names.gather(side) for side in ends]
    return {"time": steps, "source": ends[0], "target": ends[1]}
