"""Read GraphML, as OSMnx and NetworkX save it, into an edge table and a node table."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from margem import InputError
from margem.tables import Table, name_key
from margem_planning.formats.markup import walk
from margem_planning.formats.networks import columns
from margem_planning.formats.networks.listing import Source
from margem_planning.maps.places import crs_named


def read_graphml(path: Path, nodes: Table | None = None) -> Source:
    """Return the edges, with the coordinates of the given `nodes` or else of the file's own."""
    keys: dict[str, str] = {}
    items: dict[str, list[dict[str, Any]]] = {"graph": [], "node": [], "edge": []}
    defaults: dict[str, dict[str, str]] = {tag: {} for tag in items}
    inside: list[dict[str, Any]] = [{}]
    last: dict[str, str] = {}

    def opened(tag: str, given: dict[str, str], line: int) -> None:
        nonlocal last
        if tag in items:
            inside.append(defaults[tag] | {f"@{name}": at for name, at in given.items()})
            inside[-1]["@line"] = line
            items[tag].append(inside[-1])
        elif tag in ("key", "data"):
            last = given
            if tag == "key" and "attr.name" in given:
                keys[given.get("id", "")] = given["attr.name"].lstrip("@")

    def closed(tag: str, text: str) -> None:
        if tag in items:
            inside.pop()
        elif tag == "data" and last.get("key") in keys:
            inside[-1][keys[last["key"]]] = text
        elif tag == "default" and last.get("id") in keys:
            for scope in (scope for scope in items if last.get("for", "all") in (scope, "all")):
                defaults[scope][keys[last["id"]]] = text

    walk(path, opened, closed)
    if not items["edge"] or not items["graph"]:
        raise InputError(f"{path} has no edges; save the network as GraphML again")
    graph, edges = items["graph"][0], items["edge"]
    usual = "false" if graph.get("@edgedefault") == "undirected" else "true"
    # Where edges say whether they are one-way, that decides, even in an undirected graph.
    if not any(name_key(name) == "oneway" for name in keys.values()):
        edges += [_reversed(edge) for edge in edges if edge.get("@directed", usual) == "false"]
    own = _table(path, items["node"], {"@id": "node"})
    if nodes is None and own.find(*columns.EAST, *columns.LONGITUDE):
        nodes = own
    table = _table(path, edges, {"@source": "u", "@target": "v", "@id": "key"})
    return Source(table, nodes, crs_named(graph["crs"], path) if graph.get("crs") else None)


def _reversed(edge: dict[str, Any]) -> dict[str, Any]:
    return edge | {"@source": edge.get("@target"), "@target": edge.get("@source"), "bearing": None}


def _table(path: Path, rows: list[dict[str, Any]], renamed: dict[str, str]) -> Table:
    found = dict.fromkeys(name for row in rows for name in row)
    names = {name: name for name in found if name and name[0] != "@"}
    names |= {new: old for old, new in renamed.items()}
    cells = {new: [row.get(old) or None for row in rows] for new, old in names.items()}
    frame = pl.DataFrame(cells, schema=dict.fromkeys(cells, pl.String))
    return Table(str(path), frame, np.array([row["@line"] for row in rows]), ",", True)
