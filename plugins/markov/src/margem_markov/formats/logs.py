"""Read edge lists and contact logs, from files or data frames."""

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import numpy as np
import polars as pl

from margem import Floats, InputError, Ints, Threads, limits
from margem.tables import Table
from margem_markov.formats import columns, group_tables, times
from margem_markov.formats import nodes as node_columns
from margem_markov.formats.nodes import Ends
from margem_markov.graphs.graph import Graph
from margem_markov.graphs.history import History
from margem_markov.graphs.pairs import Pairs
from margem_markov.limits import STEPS


def read_edges(
    path: Any, *, directed: bool = False, self_loops: bool | None = None, bipartite: bool = False
) -> Graph:
    """Read a file or data frame with two node names to a row. Further columns are ignored."""
    table = columns.read(path, 2)
    clocks = columns.named_times(table) if len(table.names) > 2 else []
    if any(table.frame[name].n_unique() > 1 for name in clocks):
        raise InputError(
            f"{table.path} is a contact log; give the edges of one moment, with no times"
        )
    last = table.frame.get_columns()[-len(table) :]
    if len(last) == len(table) > 2 and pl.concat(last).str.contains(r"^[01](\.0*(e\+00)?)?$").all():
        raise InputError(f"{table.path} is an adjacency matrix; give two node names to a row")
    titles = columns.nodes(table)
    ends = node_columns.read(table, *titles)
    ends = node_columns.in_two_sides(ends, titles) if bipartite else ends
    return Graph.from_positions(_pairs(ends, directed, self_loops), ends.sources, ends.targets)


def read_log(
    path: Any,
    window: float | str | None = None,
    *,
    start: Any = None,
    end: Any = None,
    time: str | int | None = None,
    time_format: str | None = None,
    directed: bool = False,
    self_loops: bool | None = None,
    bipartite: bool | None = None,
    nodes: Iterable[Any] = (),
    groups: Any = None,
    group_column: str | int | None = None,
) -> History:
    """Read timestamped contacts, from a file or a data frame, into windows, empty ones included.

    The windows run from `start` to the one that holds `end`; by default, from the first contact
    to the last. `time` names the time column, by name, number, "first" or "last". With a column
    called `end`, a contact lasts from its time up to, but not including, that one.

    `bipartite` says whether the two columns of nodes are two sides; by default they are where
    the log leaves no doubt. `nodes` adds nodes that have no contact. The nodes' groups come from
    two further columns, or from `groups`: a dict, or a file or data frame with a row for each
    node, whose column of groups `group_column` names.
    """
    table = columns.read(path, 3)
    clock = columns.time(table) if time is None else columns.chosen(table, time)
    until = columns.end(table)
    titles = columns.nodes(table, (clock, until))
    unused = [name for name in table.names if name not in (*titles, clock, until)]
    _refuse_removals(table, unused)
    jobs = (
        functools.partial(node_columns.read, table, *titles),
        functools.partial(times.windows, table, clock, until, window, start, end, time_format),
    )
    ends, cut = Threads().each(operator.call, jobs)
    limits.check(cut.final + 1, STEPS, f"time steps in {table.path}", "Use a longer window.")
    notes = {"time": f"column {clock}", "end": until and f"column {until}"}
    ends, sides = _sided(ends, titles, bipartite)
    notes["nodes"] = f"columns {titles[0]} and {titles[1]}{sides}"
    if groups is None:
        members, notes["groups"] = group_tables.from_columns(table, ends, unused)
    else:
        members, notes["groups"] = group_tables.read(groups, ends.names, group_column)
    listed = [*map(str, nodes), *(() if groups is None else members or ())]
    ends = node_columns.with_unseen(ends, listed, members)
    pairs = _pairs(ends, directed, self_loops)
    del table, jobs  # The text is most of the memory.
    codes = pairs.codes(ends.sources, ends.targets)
    codes, steps = _contacts(codes, cut.first, cut.last, cut.final)
    history = History.from_contacts(pairs, codes, steps, int(cut.final) + 1)
    said = {key: note for key, note in notes.items() if note}
    return attrs.evolve(history, groups=members, notes=said, **cut.timing)


def _sided(ends: Ends, titles: Sequence[str], bipartite: bool | None) -> tuple[Ends, str]:
    """Make the columns two sides if they are, and say what was done."""
    if bipartite is None and node_columns.are_apart(ends):
        bipartite = node_columns.too_many_for_chance(ends)
        if not bipartite:
            return ends, ", as one set; none is in both, so add --bipartite if they are two sides"
    if not bipartite:
        return ends, ""
    ends = node_columns.in_two_sides(ends, titles)
    return ends, f", as two sides of {ends.first_side} and {len(ends.names) - ends.first_side}"


def _pairs(ends: Ends, directed: bool, self_loops: bool | None) -> Pairs:
    loops = bool((ends.sources == ends.targets).any()) if self_loops is None else self_loops
    return Pairs(ends.names, directed, loops and not ends.first_side, ends.first_side)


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
