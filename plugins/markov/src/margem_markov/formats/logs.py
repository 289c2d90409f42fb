"""Read edge lists and contact logs, and write them."""

import functools
import logging
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np
import polars as pl

from margem import Floats, InputError, Ints, Threads, files, limits, tables
from margem.tables import Table
from margem_markov.formats import columns, times
from margem_markov.graphs.graph import Graph, Pairs
from margem_markov.graphs.history import History

log = logging.getLogger("margem")


def read_edges(
    path: files.PathLike, *, directed: bool = False, self_loops: bool | None = None
) -> Graph:
    """Read a list of edges, two node names to a row. Further columns are ignored."""
    table = columns.read(path, 2)
    clocks = columns.named_times(table) if len(table.names) > 2 else []
    if any(table.frame[name].n_unique() > 1 for name in clocks):
        raise InputError(f"{path} is a contact log; give the edges of one moment, with no times")
    last = table.frame.get_columns()[-len(table) :]
    if len(last) == len(table) > 2 and pl.concat(last).str.contains(r"^[01](\.0*(e\+00)?)?$").all():
        raise InputError(f"{path} is an adjacency matrix; give two node names to a row")
    names, sources, targets = _nodes(table, *columns.nodes(table))
    pairs = _pairs(names, sources, targets, directed, self_loops)
    return Graph.from_numbers(pairs, sources, targets)


def read_log(
    path: files.PathLike,
    window: float | str | None = None,
    *,
    start: float | str | None = None,
    end: float | str | None = None,
    time: str | int | None = None,
    time_format: str | None = None,
    directed: bool = False,
    self_loops: bool | None = None,
    nodes: Iterable[Any] = (),
    groups: files.PathLike | None = None,
) -> History:
    """Read timestamped contacts into windows, empty ones included.

    The windows run from `start` to the one that holds `end`; by default, from the first contact
    to the last. `time` names the time column, by name, number, "first" or "last". With a column
    called `end`, a contact lasts from its time up to, but not including, that one. `nodes` adds
    nodes that have no contact. The nodes' groups come from two further columns, or from the file
    `groups`, with a node and its group to a row.
    """
    table = columns.read(path, 3)
    clock = columns.time(table) if time is None else columns.chosen(table, time)
    until = columns.end(table)
    ends = columns.nodes(table, (clock, until))
    unused = [name for name in table.names if name not in (*ends, clock, until)]
    _refuse_removals(table, unused)
    jobs = (
        functools.partial(_nodes, table, *ends),
        functools.partial(times.windows, table, clock, until, window, start, end, time_format),
    )
    (names, sources, targets), cut = Threads().each(operator.call, jobs)
    members = _read_groups(groups, names) if groups else _roles(table, ends, unused)
    names = list(dict.fromkeys([*names, *map(str, nodes), *(members or ())]))
    pairs = _pairs(names, sources, targets, directed, self_loops)
    if unused or not table.has_header:
        log.info("%s: the time is column %s, and the nodes are %s and %s", path, clock, *ends)
    del table, jobs  # The text is most of the memory.
    limits.check(cut.final + 1, limits.STEPS, f"time steps in {path}", "Use a longer window.")
    codes, steps = _contacts(pairs.codes(sources, targets), cut.first, cut.last, cut.final)
    history = History.from_contacts(pairs, codes, steps, int(cut.final) + 1)
    return attrs.evolve(history, window=cut.width, unit=cut.unit, groups=members)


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


def _nodes(table: Table, source: str, target: str) -> tuple[list[str], Ints, Ints]:
    """Number the nodes in sorted order, and return their names and each row's two numbers."""
    ends = pl.DataFrame({"a": table.text(source), "b": table.text(target)})
    if found := _counted_nodes(ends):
        return found
    seen = ends.select(pl.all().unique().implode())
    spelt = pl.concat([seen["a"][0], seen["b"][0]]).unique().sort()
    tidy = spelt.str.normalize().str.replace_all("\xa0", " ", literal=True)
    if whole := tidy.str.contains(r"^[0-9]{1,18}(\.0)?$").all():
        tidy = tidy.str.strip_suffix(".0")  # A data frame may save whole numbers so.
    names = tidy.unique().sort()
    tables.warn_of_case(names, table.path)
    if whole:
        names = names.gather(np.argsort(names.cast(pl.Int64).to_numpy(), kind="stable"))
    places: Any = tidy.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int32)
    a, b = ends.select(pl.all().cast(pl.Enum(spelt)).to_physical())
    return names.to_list(), places[a.to_numpy()], places[b.to_numpy()]


def _counted_nodes(ends: pl.DataFrame) -> tuple[list[str], Ints, Ints] | None:
    """Where the names are small whole numbers, spelt plainly, they need no hashing."""
    if not all(cell.isdecimal() for cell in ends.row(0)):
        return None
    whole = ends.select(pl.all().cast(pl.UInt32, strict=False))
    if any(side.has_nulls() for side in whole):
        return None
    sides: list[Any] = [side.to_numpy() for side in whole]
    if (size := int(max(side.max() for side in sides)) + 1) > 4 * len(ends):
        return None
    counts = np.zeros(size, np.int64)
    for side in sides:
        for first in range(0, len(side), block := max(size, 2**16)):
            counts += np.bincount(side[first : first + block], minlength=size)
    used = np.flatnonzero(counts)
    names = pl.Series(used).cast(pl.String)
    written = sum(ends.select(pl.all().str.len_bytes().sum()).row(0))
    if written != counts[used] @ names.str.len_bytes().to_numpy():
        return None  # 007 is not 7.
    if len(used) < size:
        places = np.cumsum(counts > 0, dtype=np.int32) - 1
        sides = [places[side] for side in sides]
    return names.to_list(), sides[0], sides[1]


def _pairs(
    names: Sequence[str], sources: Ints, targets: Ints, directed: bool, self_loops: bool | None
) -> Pairs:
    loops = bool((sources == targets).any()) if self_loops is None else self_loops
    return Pairs(names, directed, loops)


def _contacts(codes: Ints, first: Floats, last: Floats, final: float) -> tuple[Ints, Ints]:
    """Return a pair and a step for each window, from 0 to `final`, that each contact touches."""
    if last is first and first.min() >= 0 and first.max() <= final:
        return codes, first.astype(np.int64)
    first = np.clip(first, 0, final + 1).astype(np.int64)
    counts = np.maximum(np.clip(last, -1, final).astype(np.int64) - first + 1, 0)
    limits.check(counts.sum(), limits.EDGES, "contacts over all windows", "Use a longer window.")
    steps = np.arange(counts.sum()) + np.repeat(first - np.cumsum(counts) + counts, counts)
    return np.repeat(codes, counts), steps


def _refuse_removals(table: Table, unused: Sequence[str]) -> None:
    """Some logs list changes, with -1 for an edge that goes; each would be taken as a contact."""
    for name in unused:
        marks = table.frame[name]
        if marks.is_in(["1", "+1", "-1"]).all() and (minus := (marks == "-1").arg_true()).len():
            table.refuse(
                minus[0],
                f"-1 in column {name} may remove an edge; give each contact a start and an end, "
                "or drop the column if it is only a sign",
            )


def _roles(table: Table, ends: Sequence[str], unused: Sequence[str]) -> dict[str, str] | None:
    """Return the groups that two further columns give, if they give each node just one."""
    try:
        return _groups(table, list(zip(ends, unused, strict=True))) if len(unused) == 2 else None
    except InputError:
        return None


def _read_groups(path: files.PathLike, known: Sequence[str]) -> dict[str, str]:
    """The first row is a header if its node is not in the log and its group has no other."""
    table = tables.read_table(path, header=False)
    if len(table.names) < 2:
        raise InputError(f"{path} needs two columns: a node and its group")
    node, group = table.frame.row(0)[:2]
    if node not in known and group not in table.frame[1:, 1].to_list():
        table = columns.headed(table)
    return _groups(table, [(table.names[0], table.names[1])])


def _groups(table: Table, sides: Sequence[tuple[str, str]]) -> dict[str, str]:
    found: dict[str, str] = {}
    for node, group in sides:
        rows = pl.DataFrame([table.text(node), table.text(group)]).unique(maintain_order=True)
        for name, value in rows.iter_rows():
            if found.setdefault(name, value) != value:
                raise InputError(f"{table.path} puts node {name!r} in two groups; keep one")
    return found
