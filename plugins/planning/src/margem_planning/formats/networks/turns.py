"""Read a table of turns: which are allowed, and what each is like."""

from typing import Any

import numpy as np
import polars as pl

from margem import InputError, Ints
from margem.tables import Table
from margem_planning.formats.networks import attributes, columns
from margem_planning.maps.edges import Edges
from margem_planning.maps.turns import possible_turns

FROM = ("from edge", "from edge id", "from link", "from link id", "in edge", "ib link id")
TO = ("to edge", "to edge id", "to link", "to link id", "out edge", "ob link id")
_FORBIDDEN, _ALLOWED = ("forbidden", "banned", "prohibited"), ("allowed",)
_TRUTHS = {
    **dict.fromkeys(["yes", "y", "true", "t", "1"], True),
    **dict.fromkeys(["no", "n", "false", "f", "0"], False),
}


def read_turns(table: Table, edges: Edges, layout: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """Return the arguments that give a `Network` these turns, and a note on them.

    With a column `forbidden` or `allowed`, the turns that the table leaves out are allowed.
    Without one, the table lists all that are.
    """
    ends = table.need(*FROM), table.need(*TO)
    possible = possible_turns(edges.tails, edges.heads, len(edges.nodes))
    pairs = np.column_stack([possible.tails, possible.heads]).astype(np.int64)
    listed = _listed(table, ends, edges, pairs)
    rows = np.full(len(pairs), -1)
    rows[listed] = np.arange(len(table))

    if flag := table.find(*_FORBIDDEN, *_ALLOWED):
        allowed = np.ones(len(pairs), bool)
        allowed[listed] = _is_allowed(table, flag)
    else:
        allowed = rows >= 0
        onward = edges.heads[pairs[:, 1]] != edges.tails[pairs[:, 0]]
        if 2 * (allowed & onward).sum() < onward.sum():
            raise InputError(
                f"{table.path} lists only {len(table):,} of the {len(pairs):,} possible turns, so "
                "it is unclear whether they are the allowed ones; add a column forbidden, with "
                "yes or no, and the turns that it leaves out will be allowed"
            )

    def spread(values: np.ndarray) -> np.ndarray:
        """Give each allowed turn its row's value, or a missing one."""
        return np.append(values, np.nan if values.dtype == float else "")[rows[allowed]]

    angle = table.find("angle")
    if "turn_attributes" not in layout:
        open_rows = rows[allowed & (rows >= 0)]
        used = {*ends, flag, angle}
        layout["turn_attributes"] = attributes.choose(table, None, used) if len(open_rows) else {}
    values = attributes.read(table, layout["turn_attributes"])
    arguments = {
        "turns": pairs[allowed],
        "turn_attributes": {name: spread(column) for name, column in values.items()},
        "turn_angles": spread(table.numbers(angle, missing=True)) if angle else None,
    }
    note = f"{allowed.sum():,} turns allowed and {(~allowed).sum():,} forbidden"
    return arguments, note + (f"; learning from {', '.join(values)}" if values else "")


def _listed(table: Table, ends: tuple[str, str], edges: Edges, pairs: Ints) -> Ints:
    """Return the place of each row's turn among the sorted `pairs` of edges that meet."""
    before, after = (columns.positions(table.text(end), edges.ids) for end in ends)
    for end, found in zip(ends, (before, after), strict=True):
        for row in np.flatnonzero(found < 0)[:1].tolist():
            table.refuse(
                row,
                f"edge {table.frame[end][row]} is not in the network, "
                f"whose edge ids are like {edges.ids[0]}",
            )
    places = (pairs[:, 0] << 32 | pairs[:, 1]).searchsorted(before << 32 | after)
    faults = {
        "joins edges that do not meet; mend it": edges.heads[before] != edges.tails[after],
        "is listed twice; keep one": ~pl.Series(places).is_first_distinct().to_numpy(),
    }
    for fault, found in faults.items():
        for row in np.flatnonzero(found)[:1].tolist():
            first, second = edges.ids[before[row]], edges.ids[after[row]]
            table.refuse(row, f"the turn from edge {first} to edge {second} {fault}")
    return places


def _is_allowed(table: Table, flag: str) -> np.ndarray:
    """Read the column `forbidden` or `allowed`. An empty cell under `forbidden` means no."""
    forbids = table.find(*_FORBIDDEN) == flag
    cells = columns.tidy(table.text(flag, missing=forbids).fill_null("no")).str.to_lowercase()
    truths = cells.replace_strict(_TRUTHS, default=None)
    if truths.has_nulls():
        row = truths.is_null().arg_true()[0]
        table.refuse(row, f"{flag} is {table.frame[flag][row]!r}; write yes or no")
    return truths.to_numpy() != forbids
