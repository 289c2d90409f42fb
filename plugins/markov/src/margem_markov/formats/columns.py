"""Tell which columns of a table hold the nodes and the times, or refuse to guess."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import attrs
import polars as pl

from margem import InputError, dates, files, tables
from margem.tables import Table
from margem_markov.formats import frames, lengths, times

_SOURCE = ("source", "from", "u", "i", "src", "sender", "origin", "caller", "ego", "fromnodeid")
_TARGET = (
    *("target", "to", "v", "j", "dst", "receiver", "recipient", "destination", "dest", "callee"),
    *("alter", "tonodeid"),
)
_FIRST_OF_TWO = r"(node|id|person|user|actor|vertex|name|author|individual|animal)(id)?[1a]"
_TIME = ("time", "t", "timestamp", "date", "datetime", "step", "start", "starttime", "onset")
_COARSE_TIME = ("begin", "day", "week", "month", "year")
_END = ("end", "endtime", "until", "stop", "terminus")
_UNIX_TIME = 1e8


def read(source: Any, width: int) -> Table:
    """Read a data frame, or a file with or without a header, of at least so many columns."""
    if is_frame := frames.is_frame(source):
        table = frames.as_table(source)
    elif files.suffix(source) == ".mtx":
        raise InputError(f"{source} is a matrix; load it with scipy.io.mmread, or save its edges")
    else:
        table = tables.read_table(source, header=False)
    path = table.path
    if len(table.names) < width:
        wanted = "two nodes" + " and a time" * (width > 2)
        raise InputError(f"{path} has {len(table.names)} columns; each row needs {wanted}")
    table = _with_clocks_joined(headed(table) if not is_frame and _has_header(table) else table)
    if len(table.names) < width:
        raise InputError(f"{path} needs two columns of nodes beside its times")
    return table


def headed(table: Table) -> Table:
    """Take the first row as the columns' names."""
    names = [cell or name for cell, name in zip(table.frame.row(0), table.names, strict=True)]
    if len({tables.name_key(name) for name in names}) < len(names):
        raise InputError(f"{table.path} has two columns with one name; rename one")
    if len(table) < 2:
        raise InputError(f"{table.path} has no rows of data")
    frame = table.frame[1:].rename(dict(zip(table.names, names, strict=True)))
    return attrs.evolve(table, frame=frame, lines=table.lines[1:], has_header=True)


def chosen(table: Table, column: str | int) -> str:
    """Return the column that a user gave by name, by number, or as "first" or "last"."""
    names = table.names
    places = {"first": names[0], "last": names[-1]} | {str(n): c for n, c in enumerate(names, 1)}
    return table.find(str(column)) or places.get(str(column)) or table.need(str(column))


def named_times(table: Table) -> list[str]:
    found = [name for alias in _TIME if (name := table.find(alias))]
    return found or [name for alias in _COARSE_TIME if (name := table.find(alias))]


def end(table: Table) -> str | None:
    return table.find(*_END)


def time(table: Table) -> str:
    """Find the time by its header, else by its kind of value, else by how unlike a node it is."""
    names, top = table.names, table.frame.row(0, named=True)
    timed = named_times(table)
    if not timed:
        timed = [name for name in (names[0], *names[2:4]) if times.is_time(top[name])]
        timed = [name for name in timed if dates.is_date(top[name])] or timed
        if len(timed) > 1:
            timed = [name for name in timed if (table.frame[name] != top[name]).any()]
        large = [name for name in names if (lengths.number(top[name] or "") or 0) >= _UNIX_TIME]
        if len(large) == 1 and large[0] in timed:
            return large[0]
        if timed == [names[0], names[2]]:
            timed = _unlike_nodes(table, timed)
        elif len(timed) == 1 and not dates.is_date(top[timed[0]]):
            # The true times may be unreadable, which leaves only numbered nodes.
            rival = names[2] if timed[0] == names[0] else names[0]
            if _shared(table, timed[0], names[1]) > _shared(table, rival, names[1]):
                timed = []
    if len(timed) != 1:
        raise InputError(
            f"{table.path}: it is unclear which column is the time; name it (--time first, --time "
            "last), or add the header time,source,target"
        )
    return timed[0]


def nodes(table: Table, taken: Sequence[str | None] = ()) -> tuple[str, str]:
    """Find the two ends by their headers, else as the first columns left, if they look it."""
    others = [name for name in table.names if name not in taken]
    if named := _named_ends(others):
        return named
    if len(others) < 2:
        raise InputError(f"{table.path} needs two columns of nodes beside its times")
    if len(others) > 2:
        first, second, *later = (_shared(table, *pair) for pair in pairwise(others[:4]))
        if second > max(0.5, 1.3 * first) or (first < 0.1 and max(later, default=0) > 0.5):
            raise InputError(
                f"{table.path}: it is unclear which columns are the nodes; "
                "add a header that calls them source and target"
            )
    return others[0], others[1]


def _named_ends(names: Sequence[str]) -> tuple[str, str] | None:
    keys = {tables.name_key(name): name for name in names}
    pairs = [(source, target) for source in _SOURCE for target in _TARGET]
    twins = (key for key in keys if re.fullmatch(_FIRST_OF_TWO, key))
    pairs += [(key, key[:-1] + chr(ord(key[-1]) + 1)) for key in twins]
    return next(((keys[a], keys[b]) for a, b in pairs if a in keys and b in keys), None)


def _has_header(table: Table) -> bool:
    """A header names the two ends or stands over numbers, and its cells are no node's names."""
    top, rest = table.frame.row(0), table.frame[1:20_000]
    cells = [cell for cell in top if cell]
    if any(map(times.is_time, cells)):
        return False
    rest = rest.filter(pl.nth(0).ne_missing(top[0]) | pl.nth(1).ne_missing(top[1]))
    if any(column.is_in(cells).any() for column in rest.get_columns()[:3]):
        return False
    return bool(_named_ends(cells) or (len(rest) and any(map(times.is_time, rest.row(0)))))


def _with_clocks_joined(table: Table) -> Table:
    """Make one column of a date and the time of day that stands after it."""
    frame, top = table.frame, table.frame.row(0, named=True)
    for left, right in reversed(list(pairwise(table.names))):
        before, cell = top[left] or "", top[right] or ""
        clock = re.match(r"\d\d?:\d\d", cell) and ":" not in before and dates.is_date(before)
        if clock or (re.fullmatch(r"[AaPp][Mm]|[-+]\d\d:?00", cell) and ":" in before):
            frame = frame.with_columns(pl.col(left) + " " + pl.col(right)).drop(right)
    return attrs.evolve(table, frame=frame)


def _unlike_nodes(table: Table, sides: Sequence[str]) -> list[str]:
    """Of the columns beside the second, which holds nodes, return the one that clearly does not."""
    shared = {name: _shared(table, name, table.names[1]) for name in sides}
    clock, node = sorted(sides, key=shared.__getitem__)
    in_order, rival_in_order = (
        table.frame[name].cast(pl.Float64, strict=False).is_sorted() for name in (clock, node)
    )
    clear = shared[node] > max(0.1, 3 * shared[clock]) and (in_order or not rival_in_order)
    likely = shared[node] > max(0.8, 1.3 * shared[clock]) and in_order and not rival_in_order
    return [clock] if clear or likely else []


def _shared(table: Table, *names: str) -> float:
    """Return the share of two columns' distinct values that both hold."""
    values = pl.concat([table.frame[name].unique() for name in names])
    return len(values) / values.n_unique() - 1
