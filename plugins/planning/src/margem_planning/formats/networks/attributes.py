"""Choose the columns of a table that costs are learned from, and read them."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import polars as pl

from margem import InputError
from margem.tables import Table, name_key, warn_of_case
from margem_planning.formats.networks import quantities
from margem_planning.formats.networks.columns import tidy

# These say which edge it is or how it was drawn, and not what it is like.
_LABELS = re.compile(
    r"(?i:(.*[\W_])?(ids?|names?)([\W_].*)?|osmid.*|[fg]id|objectid|index|key|ref|reversed"
    r"|unnamed.*|shape_+len.*|[uv]_original|from|to|\d+)|.*[a-z](Id|ID)"
)
_UNITS: dict[str, Mapping[str, float]] = {
    "lanes": quantities.COUNT,
    "maxspeed": quantities.KM_PER_HOUR,
    "maxweight": quantities.TONNES,
    **dict.fromkeys(["width", "estwidth", "maxwidth", "maxheight"], quantities.METRES),
}
"""The OpenStreetMap tags whose values may carry a unit."""
_MOST_CLASSES = 64


def wished_names(wishes: Any) -> list[str]:
    """Return the names in the setting `attributes`: a mapping, a list, or text with commas."""
    names = wishes if isinstance(wishes, Mapping | list | tuple) else str(wishes).split(",")
    return [str(name) for name in names if name]


def choose(table: Table, wishes: Any, used: Collection[str | None]) -> dict[str, str]:
    """Return the columns to learn from, and whether each holds "numbers" or "classes"."""
    if isinstance(wishes, Mapping):
        if not set(map(str, wishes.values())) <= {"numbers", "classes"}:
            raise InputError("attributes maps each column to 'numbers' or 'classes'")
        return {table.need(str(name)): kind for name, kind in wishes.items()}
    if wishes is not None:
        return {name: _kind(table, name) for name in map(table.need, wished_names(wishes))}
    chosen = {}
    for name in table.names:
        if name in used or _LABELS.fullmatch(name) or table.frame[name].is_null().all():
            continue
        kind, most = _kind(table, name), max(_MOST_CLASSES, len(table) / 20)
        if kind == "numbers" or table.frame[name].n_unique() <= most:
            chosen[name] = kind
    return chosen


def _kind(table: Table, name: str) -> str:
    numeric = name_key(name) in _UNITS or table.numeric_share(name) > 0.5
    return "numbers" if numeric else "classes"


def read(table: Table, kinds: Mapping[str, str]) -> dict[str, np.ndarray]:
    """Return the chosen columns, found by name. A table that lacks one is refused."""
    readers = {"numbers": _numbers, "classes": _classes}
    return {name: readers[kind](table, table.need(name)) for name, kind in kinds.items()}


def _classes(table: Table, name: str) -> np.ndarray:
    """Of a list, which OSMnx writes in no fixed order, take the alphabetically first class."""
    cells = tidy(table.frame[name].fill_null(""))
    lists = cells.filter(cells.str.starts_with("[")).unique()
    cells = cells.replace({cell: min(quantities.items(cell), default="") for cell in lists})
    warn_of_case(cells.unique(), f"{name} in {table.path}")
    return cells.to_numpy().astype(np.dtypes.StringDType())


def _numbers(table: Table, name: str) -> np.ndarray:
    units = _UNITS.get(name_key(name))
    if units is None:
        return table.numbers(name, missing=True)
    cells = table.frame[name].fill_null("")
    values = {cell: quantities.quantity(cell, units) for cell in cells.unique()}
    return cells.replace_strict(values, return_dtype=pl.Float64).to_numpy()
