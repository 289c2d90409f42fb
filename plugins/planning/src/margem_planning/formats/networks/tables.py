"""Build a network from an edge table, with its node table if there is one, or from GraphML."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import polars as pl

from margem import Floats, InputError
from margem.tables import Table, name_key
from margem_planning.formats.networks import shapes
from margem_planning.maps.network import Network
from margem_planning.maps.places import DEGREES, Place, crs_named

_OF_NODE = ("", " node", " id", " node id")
TAIL = tuple(end + of for end in ("u", "source", "from", "src", "start", "tail") for of in _OF_NODE)
HEAD = tuple(end + of for end in ("v", "target", "to", "dst", "end", "head") for of in _OF_NODE)
EDGE = ("edge", "edge id", "n_id", "link", "link id")
LENGTH = tuple(
    n + unit for n in ("length", "distance", "len", "dist") for unit in ("", " m", " (m)")
)

# Names and ids say which edge it is, not what it is like; a count of trips gives the answer away.
_LABELS = re.compile(
    r"(?i:(.*[\W_])?(ids?|names?)([\W_].*)?|osmid.*|[fg]id|objectid|index|key|ref|reversed"
    r"|cnt|count|unnamed.*|[uv]_original|from|to|\d+)|.*[a-z](Id|ID)"
)
_OSM_NUMBERS = ("lanes", "maxspeed", "width", "estwidth")
_MOST_CLASSES = 64


@attrs.frozen(eq=False)
class Roads(Place):
    """The `geo` of a network: its coordinate system, and the table that it came from."""

    table: Table = attrs.field(kw_only=True)


def read_network(
    sources: Sequence[Path | Table], wishes: Any, layout: dict[str, Any], measured: bool = True
) -> Network:
    """Read a network. The first fills in `layout` with the attributes to learn from.

    Unless it must be `measured`, an edge with neither a length nor coordinates has length 1.
    """
    edges, nodes, crs = _tables(sources)
    pairs = (pair for pair in zip(TAIL, HEAD, strict=True) if all(map(edges.find, pair)))
    ends, listed = [edges.need(name) for name in next(pairs, "uv")], len(edges)
    edges = _both_ways(edges, ends[0], ends[1], measured)
    names = _ids(pl.concat([edges.text(end) for end in ends]))
    edge, bearing = edges.find(*EDGE, "id", "fid"), edges.find("bearing", "heading", "azimuth")
    wkt, length = edges.find("geometry", "wkt", "geom"), edges.find(*LENGTH)
    points = shapes.node_points(nodes, edges, ends, bool(wkt or crs)) if nodes else None
    lines = shapes.polylines(edges, wkt, points)
    if lines and wkt and points is None:
        lines = lines.reversed_where(np.arange(len(edges)) >= listed)
    lengths = None if lines else np.ones(len(edges))
    if measured and (length or not lines):
        lengths = _lengths(edges, length or edges.need("length"))
    elif length:
        lengths = np.abs(edges.numbers(length))
    if lines and crs is None and _in_degrees(lines, lengths):
        crs = DEGREES
    bearings = edges.numbers(bearing, missing=True) if bearing else None
    if bearings is not None:
        bearings[listed:] += 180
    if lines and (wkt or bearings is None or np.isnan(bearings).any()):
        bearings = lines.bearings(crs)
    if "attributes" not in layout:
        layout["attributes"] = _chosen(edges, wishes, {*ends, edge, bearing, wkt, length})
    return Network(
        names[: len(edges)],
        names[len(edges) :],
        lines.lengths(crs) if lines and lengths is None else lengths,
        ids=edge_ids(edges),
        attributes={n: _attribute(edges, n, kind) for n, kind in layout["attributes"].items()},
        bearing=bearings,
        geometry=lines,
        geo=Roads(crs, table=edges),
    )


def _both_ways(edges: Table, tail: str, head: str, streets: bool) -> Table:
    """Add the way back along each two-way street, if the table lists such streets once.

    In a table that lists both ways, a few may have been cut at the border, and stay so.
    """
    frame, log = edges.frame, logging.getLogger("margem")
    reverse: dict[str, Any] = {"left_on": [tail, head], "right_on": [head, tail]}
    if not (flag := edges.find("oneway", "directed")):
        if (
            streets
            and len(frame) > 50
            and frame.join(frame[:999], how="semi", **reverse).is_empty()
        ):
            log.warning(
                "%s lists no street both ways; if some are, add a column oneway", edges.path
            )
        return edges
    two_way = frame[flag].str.to_lowercase().is_in(["no", "false", "0", "0.0"])
    rows = frame.select(tail, head).with_row_index("@row").filter(two_way.fill_null(False))
    lone = rows.join(frame, how="anti", **reverse)["@row"].sort()
    if 2 * len(lone) <= len(rows):
        return edges
    back = frame[lone].with_columns(pl.col(head).alias(tail), pl.col(tail).alias(head))
    if name := edges.find(*EDGE, "id", "fid"):
        back = back.with_columns(shapes.tidy(back[name]) + " back")
    log.info("%s: added the way back along %d edges that are not %s", edges.path, len(lone), flag)
    lines = np.append(edges.lines, edges.lines[lone.to_numpy()])
    return attrs.evolve(edges, frame=pl.concat([frame, back]), lines=lines)


def edge_ids(edges: Table) -> np.ndarray | None:
    """Return the ids of the edges, or None if they go by row number."""
    if (name := edges.find(*EDGE, "id", "fid")) is None:
        return None
    ids = shapes.tidy(edges.text(name))
    if (first := ids.is_first_distinct()).all():
        return _ids(ids)
    if edges.find(*EDGE) is None:  # Such as the id of a street, shared by its two directions.
        return None
    edges.refuse(row := (~first).arg_true()[0], f"edge {ids[row]} is listed twice; rename one")


def _ids(text: pl.Series) -> np.ndarray:
    """Return ids as integers if nothing is lost by that, or else as text."""
    text = shapes.tidy(text)
    numbers = text.cast(pl.Int64, strict=False)
    return (numbers if numbers.cast(pl.String).equals(text) else text).to_numpy()


def _tables(sources: Sequence[Path | Table]) -> tuple[Table, Table | None, str | None]:
    tables = [source for source in sources if isinstance(source, Table)]
    if len(sources) == 1 and isinstance(path := sources[0], Path):
        from margem_planning.formats.networks.graphml import read_graphml

        edges, nodes, crs = read_graphml(path)
        return edges, nodes, crs and crs_named(crs, path)
    tables.sort(key=lambda table: table.find(*TAIL) is None)
    if len(tables) != len(sources) or len(tables) > 2 or (tables[1:] and tables[1].find(*TAIL)):
        listed = ", ".join(str(getattr(source, "path", source)) for source in sources)
        raise InputError(
            f"{listed} cannot be one map; a network is GraphML, or an edge table and perhaps "
            "a node table. Follow each map with its routes"
        )
    return tables[0], tables[1] if tables[1:] else None, None


def _lengths(edges: Table, name: str) -> Floats:
    lengths = edges.numbers(name)
    if lengths.min() < 0:
        edges.refuse(int(lengths.argmin()), f"{name} is {lengths.min():g}; give 0 or more")
    return lengths


def _in_degrees(lines: shapes.Polylines, lengths: Floats | None) -> bool:
    """Say whether coordinates are degrees: in their range, and far smaller than the lengths."""
    if (np.abs(lines.points) > (180, 90)).any():
        return False
    if lengths is None:
        return bool(np.median(lines.lengths(None)) < 0.05)
    return bool(lengths.sum() > 20 * lines.lengths(None).sum())


def _chosen(edges: Table, wishes: Any, structural: set[str | None]) -> dict[str, str]:
    """Choose the columns to learn from, and whether each holds numbers or classes."""
    if isinstance(wishes, Mapping):
        if not set(map(str, wishes.values())) <= {"numbers", "classes"}:
            raise InputError("attributes maps each column to 'numbers' or 'classes'")
        return {edges.need(str(name)): kind for name, kind in wishes.items()}
    if wishes is not None:
        names = wishes if isinstance(wishes, list | tuple) else str(wishes).split(",")
        return {name: _kind(edges, name) for name in (edges.need(str(n)) for n in names if n)}
    chosen, left = {}, []
    for name in (name for name in edges.names if name not in structural):
        kind, count = _kind(edges, name), edges.frame[name].n_unique()
        rare = kind == "classes" and count > max(_MOST_CLASSES, len(edges) / 20)
        if _LABELS.fullmatch(name) or rare or edges.frame[name].is_null().all():
            left.append(name)
        else:
            chosen[name] = kind
    if left:
        message = "%s: learning from %s, and leaving out %s"
        learned = ", ".join(["length", *chosen])
        logging.getLogger("margem").info(message, edges.path, learned, ", ".join(left))
    return chosen


def _kind(edges: Table, name: str) -> str:
    numeric = name_key(name) in _OSM_NUMBERS or edges.numeric_share(name) > 0.5
    return "numbers" if numeric else "classes"


def _attribute(edges: Table, name: str, kind: str) -> np.ndarray:
    """Read a column. Where OSMnx has merged ways it holds a list, in no fixed order."""
    name = edges.need(name)
    text = edges.text(name, missing=True)
    if kind == "classes":
        if (listed := text.str.starts_with("[")).any():
            first = text.str.extract_all(r"[^\[\]'\",\s][^\[\]'\",]*").list.sort().list.first()
            text = first.zip_with(listed.fill_null(False), text)
        return shapes.tidy(text).fill_null("").to_numpy().astype(np.dtypes.StringDType())
    if name_key(name) not in _OSM_NUMBERS or edges.numeric_share(name) == 1:
        return edges.numbers(name, missing=True)
    mean = text.str.extract_all(r"[0-9]+(\.[0-9]+)?").cast(pl.List(pl.Float64)).list.mean()
    miles = text.str.contains("mph").fill_null(False).to_numpy()
    return mean.fill_null(np.nan).to_numpy() * np.where(miles, 1.609344, 1)
