"""Read tables of tracks: a row for each fix or edge, or a whole track in one cell."""

import logging
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import attrs
import numpy as np
import polars as pl

import margem.limits
from margem import Floats, InputError
from margem.tables import Table
from margem_planning import limits
from margem_planning.formats.networks.columns import (
    EAST,
    EDGE,
    HEAD,
    LATITUDE,
    LONGITUDE,
    NORTH,
    TAIL,
    positions,
)
from margem_planning.formats.tracks.grouping import ROUTE, grouped
from margem_planning.formats.tracks.records import BY_ID, Tracks, distinct_ids
from margem_planning.maps.places import DEGREES

log = logging.getLogger("margem")


def _prefixed(names: Sequence[str]) -> tuple[str, ...]:
    prefixes = ("", "location ", "gps ", "position ", "decimal ")
    units = ("", " (°)", " (deg)", " deg")
    return tuple(prefix + name + unit for unit in units for prefix in prefixes for name in names)


FORMS = {
    "edges": (EDGE,),
    "links": (TAIL, HEAD),
    "nodes": (("node", "node id", "osmid"),),
    "cells": (("row",), ("col", "column")),
    "degrees": (_prefixed(LONGITUDE), _prefixed(LATITUDE)),
    "points": (EAST, NORTH),
}
"""The ways to give a route, each with the names that its columns may have."""


def form_of(table: Table, forms: Sequence[str]) -> str | None:
    """Return the first of the forms whose columns the table has."""
    return next((f for f in forms if all(table.find(*names) for names in FORMS[f])), None)


def row_names(table: Table, taken: str | None = None) -> tuple[str, list[str]]:
    """Return the column that names the routes of a table with a row for each, and their ids."""
    found = (table.find(alias) for alias in (*ROUTE, "name", "id"))
    column = next((name for name in found if name not in (None, taken)), None)
    return column or "route", distinct_ids(
        table.frame[column].to_list() if column else [None] * len(table)
    )


def listed_tracks(table: Table, network: Any) -> Tracks | None:
    """Read a table with a row for each route, if it is one: a cell lists the edges or nodes."""
    if network.kind != "network":
        return None
    if form_of(table, ["edges", "nodes"]) or not (name := table.find("edges", "nodes", "path")):
        return None
    text = table.text(name)
    inner = text.str.strip_chars("[]() ").str.replace_all(r"['\"]", "")
    joiners = (", ", ",", "; ", ";", "|", " ", "_")
    if not (joiner := next((j for j in joiners if inner.str.contains(j, literal=True).any()), "")):
        return None
    lists = inner.str.split(joiner)
    counts, ids = lists.list.len().to_numpy().astype(int), lists.explode().str.strip_chars()
    if name == table.find("path"):
        edges, nodes = ((positions(ids, at) >= 0).mean() for at in (network.ids, network.nodes))
        if edges == nodes:
            if form_of(table, list(FORMS)):
                return None
            raise InputError(f"{name} in {table.path} may list edges or nodes; name it for which")
        form = "edges" if edges > nodes else "nodes"
    else:
        form = "edges" if name == table.find("edges") else "nodes"
    route, names = row_names(table, name)
    before, after = (text.str.extract(mark)[0] for mark in (r"^([\[('\"]*)", r"([\])'\"]*)$"))
    quote = before.lstrip("[(")
    return Tracks(
        table.path,
        form,
        names,
        np.append(0, counts.cumsum()),
        ids.to_frame(),
        np.repeat(table.lines, counts),
        columns=[route, name],
        separator=table.separator,
        listing=(before, quote + joiner + quote, after),
        reading=f"a route in each row, as {form} in {name}",
        **trip_columns(table, slice(None), slice(None)),
    )


def table_tracks(table: Table, forms: Sequence[str], map_name: str) -> Tracks:
    """Read a table with a row for each fix or edge. Without a route column it is one track."""
    if (form := form_of(table, forms)) is None:
        wanted = "; or ".join(", ".join(names[0] for names in FORMS[form]) for form in forms)
        found = ", ".join(table.names[:12]) if table.has_header else "no header"
        raise InputError(
            f"{table.path} does not hold routes on {map_name}: it has {found}. "
            f"Name the columns route, and then {wanted}"
        )
    columns = [table.need(*names) for names in FORMS[form]]
    columns += [key] if form == "links" and (key := table.find("key")) else []
    if form in BY_ID:
        values: Any = pl.DataFrame([table.text(name) for name in columns])
    else:
        values = np.column_stack([table.numbers(name, missing=True) for name in columns])
    return placed_tracks(table, form, columns, values, DEGREES if form == "degrees" else None)


def placed_tracks(
    table: Table, form: str, columns: Sequence[str], values: Any, crs: str | None
) -> Tracks:
    """Gather the rows of a table into tracks, given the place of each row."""
    check_fixes(len(table), table.path)
    places = [table.find(*names) for form in FORMS.values() for names in form]
    groups = grouped(table, [*columns, *places], None if form in BY_ID else values)
    ends, visible = np.array([groups.starts[:-1], groups.starts[1:] - 1]), table.find("visible")
    hidden = table.frame[visible].str.to_lowercase().eq_missing("false") if visible else None
    return Tracks(
        table.path,
        form,
        groups.ids,
        groups.starts,
        values[groups.order],
        table.lines[groups.order],
        crs,
        [groups.column or "route", *columns],
        table.separator,
        table.names,
        seconds=groups.seconds,
        rejected=None if hidden is None else hidden.to_numpy()[groups.order],
        reading=f"{' and '.join(columns)} as {form}, {groups.reading}",
        **trip_columns(table, *(ends if isinstance(groups.order, slice) else groups.order[ends])),
    )


def check_fixes(count: int, path: object) -> None:
    margem.limits.check(count, limits.FIXES, f"fixes in {path}", "Split the file, and use --shard.")


def trip_columns(table: Table, firsts: Any, lasts: Any) -> dict[str, Any]:
    """Read what `margem trips` adds: a trip's source, and how much of its end edges it uses."""
    known: dict[str, Any] = {}
    if table.find("route") and table.find("trip length") and (track := table.find("track")):
        known["sources"] = table.frame[track].fill_null("")[firsts].to_list()
    if (enters := table.find("enters")) and (leaves := table.find("leaves")):
        spans = _fractions(table, enters)[firsts], _fractions(table, leaves)[lasts]
        known["spans"] = np.column_stack(spans)
    return known


def _fractions(table: Table, name: str) -> Floats:
    values = table.numbers(name)
    for row in np.flatnonzero((values < 0) | (values > 1))[:1].tolist():
        table.refuse(row, f"{name} is {values[row]:g}; give a share of the edge, from 0 to 1")
    return values


def of_map(table: Table, map_name: str) -> Table:
    """Keep one map's rows of a table that holds several maps' routes, as we write them."""
    if (kept := rows_of_map(table, map_name)).all():
        return table
    return attrs.evolve(table, frame=table.frame.filter(kept), lines=table.lines[kept])


def rows_of_map(table: Table, map_name: str) -> np.ndarray:
    if (column := table.find("map")) is None or table.frame[column].n_unique() == 1:
        return np.ones(len(table), bool)
    path = PurePath(map_name)
    if not (kept := table.text(column).is_in([map_name, path.name, path.stem])).any():
        raise InputError(f"the {column} column of {table.path} never says {map_name}; mend it")
    log.info("%s: only the rows whose %s is %s are used on it", table.path, column, map_name)
    return kept.to_numpy()
