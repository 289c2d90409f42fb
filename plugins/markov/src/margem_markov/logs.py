"""Read edge lists and contact logs, and write contact logs."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np
import polars as pl

from margem import Floats, InputError, Ints, files, limits, tables
from margem.tables import Table
from margem_markov import times
from margem_markov.graph import Graph, Pairs
from margem_markov.history import History

_SOURCE = ("source", "from", "u", "i", "src", "sender", "node1", "id1")
_TARGET = ("target", "to", "v", "j", "dst", "receiver", "recipient", "node2", "id2")
_TIME = ("time", "t", "timestamp", "date", "datetime", "step", "day", "start", "begin", "onset")
_GROUP_HEADERS = ("node", "id", "name", "person", "group", "role", "class", "type")
_END = ("end", "until", "stop", "terminus")


def read_edges(
    path: files.PathLike, *, directed: bool = False, self_loops: bool | None = None
) -> Graph:
    """Read a list of edges, two node names to a row. Further columns are ignored."""
    table = _table(path, 2)
    names, sources, targets = _nodes(table, *_ends(table, ()))
    return Graph.from_numbers(
        _pairs(names, sources, targets, directed, self_loops), sources, targets
    )


def read_groups(path: files.PathLike) -> dict[str, str]:
    """Read a table of a node and its group to a row."""
    table = tables.read_table(path, header=False)
    if len(table.names) < 2:
        raise InputError(f"{path} needs two columns: a node and its group")
    top = table.frame.row(0)
    if {tables.name_key(cell or "") for cell in top[:2]} & {*_GROUP_HEADERS}:
        table = _headed(table, top)
    return _groups(table, [(table.names[0], table.names[1])])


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
) -> History:
    """Read timestamped contacts into windows, empty ones included.

    The windows run from `start` to the one that holds `end`; by default, from the first contact
    to the last. `time` names the time column, by name, number, "first" or "last". With a column
    called `end`, a contact lasts from its time up to, but not including, that one. `nodes` adds
    nodes that have no contact. Two text columns after the first three give the nodes' groups.
    """
    table = _table(path, 3)
    clock, until = _time_column(table, time), table.find(*_END)
    ends = _ends(table, (clock, until))
    names, sources, targets = _nodes(table, *ends)
    names = list(dict.fromkeys([*names, *map(str, nodes)]))
    pairs = _pairs(names, sources, targets, directed, self_loops)
    begins = times.read_times(table, clock, time_format)
    stops = times.read_times(table, until, time_format) if until else None
    origin = begins.min() if start is None else times.moment(start, "the start")
    begins -= origin
    stops = None if stops is None else stops - origin
    width = times.window_length(window, begins if stops is None else np.append(begins, stops))
    first = _window_of(begins, width)
    last = first if stops is None else np.maximum(first, -_window_of(-stops, width) - 1)
    if stops is not None and (stops < begins).any():
        table.refuse(int((stops < begins).argmax()), "the contact ends before it starts")
    final = last.max() if end is None else _window_of(times.moment(end, "the end") - origin, width)
    if final < 0:
        raise InputError(f"{path}: the end comes before the start; change one")
    limits.check(final + 1, limits.STEPS, f"time steps in {path}", "Use a longer window.")
    codes, steps = _contacts(pairs.codes(sources, targets), first, last, final)
    history = History.from_contacts(pairs, codes, steps, int(final) + 1)
    return attrs.evolve(history, window=width, groups=_roles(table, ends, (clock, until)))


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


def _table(path: files.PathLike, width: int) -> Table:
    """Read a table whose first row is a header only if it names columns or is unlike the next."""
    table = tables.read_table(path, header=False)
    if len(table.names) < width:
        wanted = "two nodes" + " and a time" * (width > 2)
        raise InputError(f"{path} has {len(table.names)} columns; each row needs {wanted}")
    top, following = table.frame.row(0), table.frame.row(min(1, len(table) - 1))
    keys = {tables.name_key(cell or "") for cell in top}
    numbered = any(map(times.is_time, following)) and not any(map(times.is_time, top))
    named = any({source, target} <= keys for source in _SOURCE for target in _TARGET)
    return _headed(table, top) if numbered or named else table


def _headed(table: Table, header: Sequence[str | None]) -> Table:
    names = [cell or name for cell, name in zip(header, table.names, strict=True)]
    if len({tables.name_key(name) for name in names}) < len(names):
        raise InputError(f"{table.path} has two columns with one name; rename one")
    if len(table) < 2:
        raise InputError(f"{table.path} has no rows of data")
    frame = table.frame[1:].rename(dict(zip(table.names, names, strict=True)))
    return attrs.evolve(table, frame=frame, lines=table.lines[1:], has_header=True)


def _time_column(table: Table, chosen: str | int | None) -> str:
    names = table.names
    if chosen is not None:
        places = {"first": names[0], "last": names[-1]} | {
            str(n): c for n, c in enumerate(names, 1)
        }
        return places.get(str(chosen)) or table.need(str(chosen))
    if found := table.find(*_TIME):
        return found
    sample = table.frame.gather_every(len(table) // 20_000 + 1)
    candidates = [names[0], *names[2:4]]
    for test in times.is_date, times.is_time:
        if len(timed := [name for name in candidates if test(sample[name][0])]) == 1:
            return timed[0]
    # The second column holds nodes; so does the one of its neighbours that shares its values.
    known = set(sample[names[1]])
    shared = {n: len(known & set(sample[n])) / len(known | set(sample[n])) for n in timed}
    if timed == [names[0], names[2]]:
        clock, node = sorted(timed, key=shared.__getitem__)
        if shared[node] > max(0.1, 3 * shared[clock]):
            return clock
    raise InputError(
        f"{table.path}: it is unclear which column is the time; name it (--time first, --time "
        "last), or add the header time,source,target"
    )


def _ends(table: Table, taken: Sequence[str | None]) -> tuple[str, str]:
    source, target = table.find(*_SOURCE), table.find(*_TARGET)
    others = [name for name in table.names if name not in taken]
    if len(others) < 2:
        raise InputError(f"{table.path} needs two columns of nodes beside its times")
    return (source, target) if source and target else (others[0], others[1])


def _nodes(table: Table, source: str, target: str) -> tuple[list[str], Ints, Ints]:
    """Number the nodes in sorted order, and return their names and each row's two numbers."""
    columns = table.text(source), table.text(target)
    ends = pl.DataFrame(dict(zip("ab", columns, strict=True)))
    seen = ends.select(pl.all().unique().implode())
    names = pl.concat([seen["a"][0], seen["b"][0]]).unique().sort()
    numbered = ends.select(pl.all().cast(pl.Enum(names)).to_physical().cast(pl.Int64))
    return names.to_list(), numbered["a"].to_numpy(), numbered["b"].to_numpy()


def _pairs(
    names: Sequence[str], sources: Ints, targets: Ints, directed: bool, self_loops: bool | None
) -> Pairs:
    loops = bool((sources == targets).any()) if self_loops is None else self_loops
    return Pairs(names, directed, loops)


def _window_of(offsets: Any, width: float) -> Any:
    """Floor, but with 0.3 / 0.1 in window 3."""
    return np.floor(offsets / width + 1e-7)


def _contacts(codes: Ints, first: Floats, last: Floats, final: float) -> tuple[Ints, Ints]:
    """Return a pair and a step for each window, from 0 to `final`, that each contact touches."""
    if last is first and first.min() >= 0 and first.max() <= final:
        return codes, first.astype(np.int64)
    first = np.clip(first, 0, final + 1).astype(np.int64)
    counts = np.maximum(np.clip(last, -1, final).astype(np.int64) - first + 1, 0)
    limits.check(counts.sum(), limits.EDGES, "contacts over all windows", "Use a longer window.")
    steps = np.arange(counts.sum()) + np.repeat(first - np.cumsum(counts) + counts, counts)
    return np.repeat(codes, counts), steps


def _roles(table: Table, ends: Sequence[str], taken: Sequence[str | None]) -> dict[str, str] | None:
    """Return the groups that two further columns give, if they give each node just one."""
    others = [name for name in table.names if name not in (*ends, *taken)]
    if len(others) != 2:
        return None
    try:
        return _groups(table, list(zip(ends, others, strict=True)))
    except InputError:
        return None


def _groups(table: Table, columns: Sequence[tuple[str, str]]) -> dict[str, str]:
    found: dict[str, str] = {}
    for node, group in columns:
        for name, value in pl.DataFrame([table.text(node), table.text(group)]).unique().iter_rows():
            if found.setdefault(name, value) != value:
                raise InputError(f"{table.path} puts node {name!r} in two groups; keep one")
    return found
