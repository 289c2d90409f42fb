"""The routes of one file, as it gives them, and the reader of route tables."""

import contextlib
import itertools
import logging
import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any, NoReturn

import attrs
import numpy as np
import polars as pl

from margem import InputError, Ints
from margem.tables import Table
from margem_planning.formats.networks.shapes import (
    EAST,
    LATITUDE,
    LONGITUDE,
    NORTH,
    positions,
    tidy,
)
from margem_planning.formats.networks.tables import EDGE, HEAD, TAIL
from margem_planning.maps.network import Network
from margem_planning.maps.places import DEGREES

_KINDS = ("route", "track", "trip", "trajectory", "traj", "path")
ROUTE = tuple(f"{kind}{suffix}" for kind in _KINDS for suffix in ("", " id", " fid"))
_ORDER = ("order", "seq", "sequence", "step", "frame", "timestamp", "datetime", "time")
_TRAVELLER = re.compile(r"(?i).*(id|name)|agent|user|person|pedestrian|vehicle")
_OWNERS = ("user", "person", "participant", "agent", "driver", "vehicle", "taxi", "device")
_ISO_TIME = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d"

FORMS = {
    "edges": (EDGE,),
    "links": (TAIL, HEAD),
    "nodes": (("node", "node id", "osmid"),),
    "cells": (("row",), ("col", "column")),
    "degrees": (LONGITUDE, LATITUDE),
    "points": (EAST, NORTH),
}
"""The ways to give a route, each with the names that its columns may have."""
BY_ID = ("edges", "links", "nodes")


@attrs.frozen(eq=False)
class Tracks:
    """Routes end to end: route i is `values[starts[i]:starts[i + 1]]`."""

    path: str
    """The file, or the options of the command line that stand for one."""
    form: str
    ids: list[str]
    starts: Ints
    values: Any
    """An n x 2 array of coordinates, or a data frame of ids as text."""
    lines: Ints | None = None
    """The line on which each value stands."""
    crs: str | None = None
    """The system of the coordinates; None for the map's own."""
    columns: Sequence[str] = ("route", "lon", "lat")
    separator: str = ","
    header: Sequence[str] = ()
    """The table's own order of columns."""
    listing: tuple[str, str, str] | None = None
    """If one cell lists a whole route: the text before, between and after its ids."""

    def where(self, route: int, row: int | None = None) -> str:
        """Name a route, at one of its values or else its first."""
        row = self.starts[route] if row is None else row
        if self.path.startswith("--"):
            return self.path
        if self.lines is None:
            point = f", point {row - self.starts[route] + 1}" * bool(row > self.starts[route])
            return f"{self.path}, route {self.ids[route]}{point}"
        return f"{self.path}, line {self.lines[row]}, route {self.ids[route]}"

    def refuse(self, row: Any, message: str) -> NoReturn:
        route = int(np.searchsorted(self.starts, row, "right")) - 1
        raise InputError(f"{self.where(route, row)}: {message}")

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """Cut an array with an item for each value into routes."""
        bounds = self.starts.tolist()
        return [values[start:end] for start, end in itertools.pairwise(bounds)]

    @property
    def ends(self) -> Ints:
        """The first and the last row of each route."""
        return np.column_stack([self.starts[:-1], self.starts[1:] - 1])

    def only_ends(self) -> Tracks:
        rows = self.ends.ravel()
        lines = None if self.lines is None else self.lines[rows]
        starts = np.arange(len(self.starts)) * 2
        return attrs.evolve(self, starts=starts, values=self.values[rows], lines=lines)


def form_of(table: Table, forms: Sequence[str]) -> str | None:
    """Return the first of the forms whose columns the table has."""
    return next((f for f in forms if all(table.find(*names) for names in FORMS[f])), None)


def listed_tracks(table: Table, network: Network, map_name: str) -> Tracks | None:
    """Read a table with a row for each route, if it is one: a cell lists the edges or nodes."""
    if form_of(table, ["edges", "nodes"]) or not (name := table.find("edges", "nodes", "path")):
        return None
    table = _of_map(table, map_name)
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
    route = table.find(*(alias for alias in (*ROUTE, "id") if alias != "path"))
    names = table.text(route) if route else pl.int_range(1, len(table) + 1, eager=True)
    before, after = (text.str.extract(mark)[0] for mark in (r"^([\[('\"]*)", r"([\])'\"]*)$"))
    quote = before.lstrip("[(")
    return Tracks(
        table.path,
        form,
        names.cast(pl.String).to_list(),
        np.append(0, counts.cumsum()),
        ids.to_frame(),
        np.repeat(table.lines, counts),
        columns=[route or "route", name],
        separator=table.separator,
        listing=(before, quote + joiner + quote, after),
    )


def table_tracks(table: Table, forms: Sequence[str], map_name: str) -> Tracks:
    """Read a table with a row for each point or edge. Without a route column it is one route."""
    if (form := form_of(table, forms)) is None:
        wanted = "; or ".join(", ".join(names[0] for names in FORMS[form]) for form in forms)
        found = ", ".join(table.names[:12]) if table.has_header else "no header"
        raise InputError(
            f"{table.path} does not hold routes on {map_name}: it has {found}. "
            f"Name the columns route, and then {wanted}"
        )
    columns = [table.need(*names) for names in FORMS[form]]
    columns += [key] if form == "links" and (key := table.find("key")) else []
    table = _of_map(table, map_name)
    route = table.find(*ROUTE) or _traveller(table, columns)
    ids = tidy(table.text(route)) if route else pl.repeat("1", len(table), eager=True)
    ids = _with_owners(table, ids)
    order, names, starts = _grouped(ids, _times(table, form, ids))
    if form in BY_ID:
        values: Any = pl.DataFrame([table.text(name) for name in columns])
    else:
        values = np.column_stack([table.numbers(name) for name in columns])
    if order is not None:
        values = values[order]
    return Tracks(
        table.path,
        form,
        names,
        starts,
        values,
        table.lines if order is None else table.lines[order],
        DEGREES if form == "degrees" else None,
        [route or "route", *columns],
        table.separator,
        table.names,
    )


def _traveller(table: Table, used: Sequence[str]) -> str | None:
    """Find the column that tells routes apart under another name; else the table is one route.

    A column that differs in every row names the points instead.
    """
    known = {table.find(*names) for form in FORMS.values() for names in form}
    others = [name for name in table.names if name not in {*used, *known, table.find(*_ORDER)}]
    counts = {name: table.frame[name].n_unique() for name in others}
    repeated = [name for name in others if counts[name] < len(table)]
    varied = [name for name in repeated if counts[name] > 1]
    named = [name for name in varied or repeated if _TRAVELLER.fullmatch(name)]
    if len(named) == 1:
        logging.getLogger("margem").info("%s: each %s is a route", table.path, named[0])
        return named[0]
    for name in varied:
        if name in named or len(table.frame[name].rle()) == counts[name] <= len(table) / 2:
            raise InputError(
                f"{table.path} has no column route, and its column {name} may tell routes apart; "
                "rename that column, or add one named route"
            )
    return None


def _with_owners(table: Table, ids: pl.Series) -> pl.Series:
    """Where each traveller's routes are numbered afresh, name a route by both."""
    if owner := table.find(*(kind + suffix for kind in _OWNERS for suffix in (" id", ""))):
        both = tidy(table.frame[owner].forward_fill().fill_null("")) + " " + ids
        if ids.n_unique() < both.n_unique() <= len(table) / 2:
            return both
    return ids


def _of_map(table: Table, map_name: str) -> Table:
    """Keep one map's rows of a table that holds several maps' routes, as we write them."""
    if (column := table.find("map")) is None or table.frame[column].n_unique() == 1:
        return table
    path = PurePath(map_name)
    if not (kept := table.text(column).is_in([map_name, path.name, path.stem])).any():
        raise InputError(f"the {column} column of {table.path} never says {map_name}; mend it")
    return attrs.evolve(table, frame=table.frame.filter(kept), lines=table.lines[kept.to_numpy()])


def _grouped(ids: pl.Series, times: np.ndarray | None) -> tuple[Ints | None, list[str], Ints]:
    """Return the order that gathers each route's rows (None if they are so), ids and starts."""
    runs = ids.rle().struct.unnest()
    names, counts = runs["value"].unique(maintain_order=True), runs["len"].to_numpy().astype(int)
    if len(names) == len(runs) and times is None:
        return None, names.to_list(), np.append(0, np.cumsum(counts))
    numbers = runs["value"].replace_strict(names, pl.int_range(len(names), eager=True))
    routes = np.repeat(numbers.cast(pl.Int64).to_numpy(), counts)
    order = np.lexsort([routes] if times is None else [times, routes])
    return order, names.to_list(), np.append(0, np.cumsum(np.bincount(routes)))


def _times(table: Table, form: str, ids: pl.Series) -> np.ndarray | None:
    """Return the travel order, where a column gives it as numbers or as ISO times."""
    if (name := table.find(*_ORDER)) is None or not (text := table.frame[name]).count():
        return None
    times = text.cast(pl.Float64, strict=False)
    if times.count() and form in BY_ID and name == table.find("time"):
        return None  # It may be the time on each edge.
    if not times.count() and text.str.contains(_ISO_TIME).any():
        with contextlib.suppress(pl.exceptions.PolarsError):
            times = text.str.to_datetime(strict=False, time_zone="UTC").dt.epoch("us")
    if not times.has_nulls():
        return times.to_numpy()
    known = pl.DataFrame({"route": ids, "time": times}).drop_nulls()
    if known.select((pl.col("time").diff().over("route") < 0).any()).item():
        table.refuse(
            times.is_null().arg_true()[0],
            f"the rows are not in order of {name}, and this one's is not a time; mend or remove it",
        )
    if known.is_empty():
        message = "%s: %s holds neither numbers nor ISO times, so the rows are taken in their order"
        logging.getLogger("margem").warning(message, table.path, name)
    return None
