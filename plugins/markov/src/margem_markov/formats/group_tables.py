"""Read the group of each node, from a table of its own or from a log's further columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from margem import InputError, tables
from margem.tables import Table
from margem_markov.formats import columns, frames, nodes
from margem_markov.limits import GROUPS


def read(source: Any, known: Sequence[str], column: str | int | None) -> tuple[dict[str, str], str]:
    """Return the groups in a dict, file or data frame, and a note of where they were found.

    Every one of the `known` nodes must have one.
    """
    if frames.is_frame(source) or not hasattr(source, "items"):
        table, node, group = _table(source, known, column)
        found, place = _by_node(table, node, group), table.path
        note = f"column {group} of {place}"
    else:
        found, place = {str(node): group for node, group in source.items()}, "the groups given"
        note = place
    if missing := [name for name in known if name not in found]:
        others = f", nor for {len(missing) - 1:,} more" * (len(missing) > 1)
        raise InputError(
            f"{place}: there is no group for node {missing[0]!r}{others}; give every node one"
        )
    return found, note


def from_columns(
    table: Table, ends: nodes.Ends, unused: Sequence[str]
) -> tuple[dict[str, str] | None, str | None]:
    """Return the groups in a log's two further columns, if they give each node just one."""
    if len(unused) != 2:
        return None, None
    where = f"columns {unused[0]} and {unused[1]}"
    labels = nodes.tidy(pl.concat([table.frame[name] for name in unused]))
    names = labels.unique().drop_nulls()
    if labels.has_nulls() or len(names) > min(GROUPS, len(ends.names) - 1):
        return None, f"none; {where} have empty cells or too many values"
    given = labels.cast(pl.Enum(names)).to_physical().to_numpy()
    rows, of_node = np.append(ends.sources, ends.targets), np.zeros(len(ends.names), given.dtype)
    of_node[rows] = given
    if (clashes := np.flatnonzero(of_node[rows] != given)).size:
        return None, f"none; {where} give node {ends.names[rows[clashes[0]]]!r} two values"
    return dict(zip(ends.names, names.gather(of_node), strict=True)), where


def _table(source: Any, known: Sequence[str], column: str | int | None) -> tuple[Table, str, str]:
    """Return the table with its columns of nodes, which the log's names show, and of groups."""
    is_frame = frames.is_frame(source)
    table = frames.as_table(source) if is_frame else tables.read_table(source, header=False)
    if len(table.names) < 2:
        raise InputError(f"{table.path} needs two columns: a node and its group")
    shared = [
        nodes.tidy(cells[1:].drop_nulls().unique()).is_in(list(known)).sum()
        for cells in table.frame
    ]
    at = int(np.argmax(shared))
    if not is_frame and _has_header(table, at, known):
        table = columns.headed(table)
    node = table.names[at]
    others = [name for name in table.names if name != node]
    if column is not None:
        return table, node, columns.chosen(table, column)
    if not (group := others[0] if len(others) == 1 else table.find("group")):
        raise InputError(
            f"{table.path}: it is unclear which of the columns {', '.join(others[:20])} holds "
            "the groups; name it with --group-column"
        )
    return table, node, group


def _has_header(table: Table, node: int, known: Sequence[str]) -> bool:
    """The first row is a header if its node is not in the log and no cell of it comes again."""
    top = table.frame.row(0)
    if nodes.tidy(pl.Series([top[node]], dtype=pl.String))[0] in known:
        return False
    return not any((cells[1:] == cells[0]).any() for cells in table.frame if cells[0] is not None)


def _by_node(table: Table, node: str, group: str) -> dict[str, str]:
    found: dict[str, str] = {}
    names, labels = nodes.tidy(table.text(node)), nodes.tidy(table.text(group))
    tables.warn_of_case(labels.unique(), table.path)
    for row, (name, label) in enumerate(zip(names.to_list(), labels.to_list(), strict=True)):
        if found.setdefault(name, label) != label:
            table.refuse(row, f"node {name!r} is in the group {found[name]!r} already; keep one")
    return found
