"""The usual names of a network's columns, and how ids in its tables are compared."""

from typing import Any

import numpy as np
import polars as pl

from margem import Ints
from margem.tables import Table

_OF_NODE = ("", " node", " id", " node id")
TAIL = tuple(end + of for end in ("u", "source", "from", "src", "start", "tail") for of in _OF_NODE)
HEAD = tuple(end + of for end in ("v", "target", "to", "dst", "end", "head") for of in _OF_NODE)
EDGE = ("edge", "edge id", "link", "link id")
NODE = ("node", "node id", "osmid", "id")
LONGITUDE, LATITUDE = ("lon", "longitude", "lng", "long"), ("lat", "latitude")
EAST, NORTH = ("x", "x coord", "easting"), ("y", "y coord", "northing")
GEOMETRY = ("geometry", "wkt", "geom")
BEARING = ("bearing", "heading", "azimuth")
ONE_WAY = ("oneway", "directed")


def lengths_in(unit: str) -> tuple[str, ...]:
    """Return the names of a column of lengths that states this unit, or that states none."""
    forms = (f" {unit}", f" ({unit})", f" [{unit}]") if unit else ("",)
    return tuple(name + form for name in ("length", "distance", "len", "dist") for form in forms)


LENGTH = (*lengths_in(""), *lengths_in("m"))


def end_columns(table: Table) -> list[tuple[str, str]]:
    """Return each pair of columns that could name an edge's two nodes, the likeliest first."""
    pairs = ((table.find(tail), table.find(head)) for tail, head in zip(TAIL, HEAD, strict=True))
    return [(tail, head) for tail, head in pairs if tail and head]


def tidy(ids: pl.Series) -> pl.Series:
    """Undo what saving does to ids: 7 written as 7.0, odd spaces, and accents set apart."""
    if ids.str.contains(r"[^\x00-\x7f]").any():
        ids = ids.str.replace_all("[\xa0\u2007\u202f]", " ").str.replace_all("[\u200b\ufeff]", "")
        ids = ids.str.strip_chars().str.normalize("NFC")
    return (
        ids.str.replace(r"^(-?\d+)\.0+$", "$1")
        if ids.str.contains(".0", literal=True).any()
        else ids
    )


def typed(ids: pl.Series) -> np.ndarray:
    """Return ids as integers if nothing is lost by that, or else as text."""
    numbers = ids.cast(pl.Int64, strict=False)
    return (numbers if numbers.cast(pl.String).equals(ids) else ids).to_numpy()


def positions(ids: pl.Series, known: Any) -> Ints:
    """Return where each id, as text, stands among the distinct known ids, or -1."""
    names = known if isinstance(known, pl.Series) else pl.Series(known.tolist())
    numbers = pl.int_range(len(names), eager=True)
    found = tidy(ids).replace_strict(names.cast(pl.String), numbers, default=-1)
    return found.cast(pl.Int64).to_numpy()


def between(tails: Ints, heads: Ints, lengths: np.ndarray, starts: Ints, ends: Ints) -> Ints:
    """Return the shortest of the edges from each start to its end, by node number, or -1."""
    pairs, wanted = (a.astype(np.int64) << 32 | b for a, b in ((tails, heads), (starts, ends)))
    order = np.lexsort([lengths, pairs])
    rows = order[np.searchsorted(pairs[order], wanted).clip(max=len(order) - 1)]
    return np.where(pairs[rows] == wanted, rows, -1)
