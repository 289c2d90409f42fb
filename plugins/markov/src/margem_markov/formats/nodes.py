"""Number the nodes that two columns name, and find whether they are two sides."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from margem import InputError, Ints, tables
from margem.tables import Table
from margem_markov.graphs.graph import distinct

_NO_DOUBT = math.log(1e6)


class Ends(NamedTuple):
    """The names of the nodes, and the positions among them of each row's two ends."""

    names: list[str]
    sources: Ints
    targets: Ints
    first_side: int = 0
    """The number of nodes that are sources, if the graph is bipartite. They come first."""


def read(table: Table, source: str, target: str) -> Ends:
    """Number the nodes in sorted order."""
    ends = pl.DataFrame({"a": table.text(source), "b": table.text(target)})
    if found := _small_numbers(ends):
        return found
    seen = ends.select(pl.all().unique().implode())
    spelt = pl.concat([seen["a"][0], seen["b"][0]]).unique().sort()
    tidied = tidy(spelt)
    names = tidied.unique().sort()
    tables.warn_of_case(names, table.path)
    if names.str.contains(r"^[0-9]{1,18}$").all():
        names = names.gather(np.argsort(names.cast(pl.Int64).to_numpy(), kind="stable"))
    places: Any = tidied.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int32)
    a, b = ends.select(pl.all().cast(pl.Enum(spelt)).to_physical())
    return Ends(names.to_list(), places[a.to_numpy()], places[b.to_numpy()])


def tidy(names: pl.Series) -> pl.Series:
    """Remove the differences between names that cannot be seen, or that a data frame adds."""
    names = names.str.normalize().str.replace_all("\xa0", " ", literal=True)
    whole = names.str.contains(r"^[0-9]{1,18}(\.0)?$").all()
    return names.str.strip_suffix(".0") if whole else names


def are_apart(ends: Ends) -> bool:
    """Say whether no node stands in both columns."""
    is_source = np.zeros(len(ends.names), bool)
    for part in slice(1000), slice(None):  # The first rows nearly always settle it.
        is_source[ends.sources[part]] = True
        if is_source[ends.targets[part]].any():
            return False
    return True


def too_many_for_chance(ends: Ends) -> bool:
    """Say whether nodes that are apart have too many partners for one set of nodes to give that.

    Even if each row put its lower node first, a node with d partners would stay in one column
    with a chance of only 2 / (d + 1).
    """
    count = len(ends.names)
    pairs = distinct(ends.sources.astype(np.int64) * count + ends.targets)
    partners = np.bincount(np.concatenate(np.divmod(pairs, count)))
    return bool(np.log((partners + 1) / 2).sum() > _NO_DOUBT)


def in_two_sides(ends: Ends, titles: Sequence[str]) -> Ends:
    """Make each column a side. If they share names, each name gets its column's title first."""
    prefixes = ["", ""] if are_apart(ends) else [f"{title} " for title in titles]
    first, sources = np.unique(ends.sources, return_inverse=True)
    second, targets = np.unique(ends.targets, return_inverse=True)
    sides = zip(prefixes, (first.tolist(), second.tolist()), strict=True)
    names = [prefix + ends.names[node] for prefix, side in sides for node in side]
    return Ends(names, sources, targets + len(first), len(first))


def with_unseen(ends: Ends, listed: Sequence[str], groups: Mapping[str, str] | None) -> Ends:
    """Add the listed nodes that have no contact. Each joins the side that holds its group."""
    known = set(ends.names) if listed else set()
    unseen = [name for name in dict.fromkeys(listed) if name not in known]
    if not (unseen and ends.first_side):
        return ends._replace(names=ends.names + unseen)
    sides = [ends.names[: ends.first_side], ends.names[ends.first_side :]]
    group = (groups or {}).get
    held = [set(map(group, side)) for side in sides]
    for name in unseen:
        if (second := group(name) in held[1]) == (group(name) in held[0]):
            raise InputError(
                f"node {name!r} has no contact, so its side of the bipartite log is unknown; "
                "give it a group that is on one side only, or leave it out"
            )
        sides[second].append(name)
    added = len(sides[0]) - ends.first_side
    return Ends(sides[0] + sides[1], ends.sources, ends.targets + added, len(sides[0]))


def _small_numbers(ends: pl.DataFrame) -> Ends | None:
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
    return Ends(names.to_list(), sides[0], sides[1])
