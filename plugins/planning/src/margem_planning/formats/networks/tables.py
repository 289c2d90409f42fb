"""Build a network from an edge table or a layer of lines, and from its table of turns."""

import logging
from typing import Any

import attrs
import numpy as np
import polars as pl

from margem import InputError
from margem.tables import Table
from margem_planning.formats.networks import attributes, columns, directions, listing
from margem_planning.formats.networks.streets import Streets
from margem_planning.formats.networks.turns import read_turns
from margem_planning.maps import places
from margem_planning.maps.edges import Edges
from margem_planning.maps.network import Network

log = logging.getLogger("margem")


@attrs.frozen(eq=False)
class Roads(places.Place):
    """The `geo` of a network: its coordinate system, and a table with a row for each edge."""

    table: Table = attrs.field(kw_only=True)


@attrs.frozen
class Options:
    """The settings that say how a network is read. `reading.read_network` explains them."""

    mode: str | None
    attributes: Any
    crossings: str | None
    measured: bool


def build(
    source: listing.Source, turns: Table | None, layout: dict[str, Any], options: Options
) -> tuple[Network, list[str]]:
    """Return the network and notes on it. The first that is read fills in `layout`."""
    # A model of release 0.1.0, whose layout has no "bearings", knows its edges by their order. So
    # its network is read with the edges and lengths that it was trained on.
    as_first_release = layout.keys() >= {"map", "attributes"} and "bearings" not in layout
    table, notes = source.table, list[str]()
    is_bare = listing.is_bare(source)
    if is_bare:
        if source.nodes is not None:
            raise InputError(f"{table.path} has no columns u and v; leave out {source.nodes.path}")
        streets, note = listing.bare_lines(source, options.crossings)
        notes.append(note)
    elif options.crossings is not None:
        raise InputError(f"crossings is for bare lines, but {table.path} names its nodes; unset it")
    else:
        streets = listing.with_nodes(source, options.measured, as_first_release)

    is_drawing = is_bare or source.geometry is not None
    edges, changes = _directed(streets, options, is_drawing, is_bare, as_first_release)
    if not len(edges.table):
        raise InputError(f"every street of {table.path} is closed in both directions")
    if "attributes" not in layout:
        layout["attributes"] = attributes.choose(edges.table, options.attributes, edges.used)
        layout["bearings"] = edges.bearings is not None
    if layout.get("bearings") and edges.bearings is None:
        raise InputError(
            f"{table.path} has neither bearings nor coordinates, which told left turns from right "
            "in training; add the column bearing, or a node table"
        )
    if "turn_attributes" in layout and turns is None:
        raise InputError(f"training used a table of turns; give it after {table.path}")

    names = columns.typed(pl.concat([edges.tails, edges.heads]))
    u, v = names.reshape(2, -1)
    ids = _made_up_ids(edges) if is_bare else edges.ids
    typed = None if ids is None else columns.typed(ids)
    notes = [_summary(edges, ids is not None), *notes, *filter(None, [changes])]
    if options.measured:
        notes.append(_learning(edges, layout["attributes"]))
    listed_turns: dict[str, Any] = {}
    if turns is not None:
        listed_turns, note = read_turns(turns, Edges(u, v, edges.lengths, typed), layout)
        notes.append(note)
    network = Network(
        u,
        v,
        edges.lengths,
        ids=typed,
        attributes=attributes.read(edges.table, layout["attributes"]),
        bearing=edges.bearings,
        geometry=edges.lines,
        geo=Roads(edges.crs, table=edges.table),
        **listed_turns,
    )
    return network, notes


def _directed(
    streets: Streets, options: Options, is_drawing: bool, is_bare: bool, as_first_release: bool
) -> tuple[Streets, str | None]:
    """Give each direction of travel a row, and say what was done to that end."""
    table, count = streets.table, len(streets.table)
    if column := table.find(*columns.ONE_WAY):
        if as_first_release:
            ways = directions.first_release_directions(table, column)
        else:
            ways = directions.stated_directions(streets, column)
            # However the column is spelled, the attribute is then the same.
            flags = pl.Series(column, np.where(ways == directions.BOTH, "no", "yes"))
            frame = table.frame.with_columns(flags)
            streets = attrs.evolve(streets, table=attrs.evolve(table, frame=frame))
        # A table that lists both ways may have lost a few at its border, and they stay lost.
        is_complete = directions.share_with_way_back(streets, ways == directions.BOTH) >= 0.5
    else:
        share = directions.share_with_way_back(streets, np.ones(count, bool))
        is_complete = not is_drawing or share >= 0.1
        ways = np.full(count, directions.BOTH)
        if not is_drawing and not share and count > 50 and options.measured:
            log.warning(
                "%s lists no street both ways; if some are, add a column oneway", table.path
            )
    if options.mode == "foot":
        ways, is_complete = np.full(count, directions.BOTH), False
    lacking = np.zeros(count, bool)
    if is_bare or not is_complete:
        lacking = directions.lacking_way_back(streets, ways, by_length=not as_first_release)
    changes = {
        "added the way back along {:,} two-way streets": lacking,
        "turned round {:,} one-way streets": ways == directions.AGAINST,
        "left out {:,} closed streets": ways == directions.CLOSED,
    }
    done = [text.format(rows.sum()) for text, rows in changes.items() if rows.any()]
    return (
        (directions.directed(streets, ways, lacking), ", ".join(done)) if done else (streets, None)
    )


def _made_up_ids(edges: Streets) -> pl.Series:
    """Name the pieces of bare lines by their ids, or else their nodes, whatever their order."""
    ids = edges.tails + ">" + edges.heads if edges.ids is None else edges.ids
    assert edges.bearings is not None
    frame = pl.DataFrame(
        {"id": ids, "length": edges.lengths, "bearing": edges.bearings[:, 0] % 360}
    )
    rank = pl.struct(pl.col("length").round(2), "bearing").rank("ordinal").over("id")
    named = pl.when(rank > 1).then(pl.format("{}#{}", "id", rank)).otherwise("id")
    return frame.select(named).to_series()


def _summary(edges: Streets, is_named: bool) -> str:
    where = "no coordinates" if edges.lines is None else "coordinates in no known system"
    if edges.crs is not None:
        where = f"coordinates in {places.title(edges.crs)}"
    return (
        f"{len(edges.table):,} edges{'' if is_named else ' numbered by row from 0'}, with {where}"
    )


def _learning(edges: Streets, chosen: dict[str, str]) -> str:
    taken = {*edges.used, *map(edges.table.find, chosen)}
    left = [name for name in edges.table.names if name not in taken]
    learned = ", ".join(["length", *(f"{name} ({kind})" for name, kind in chosen.items())])
    return f"learning from {learned}" + (f"; leaving out {', '.join(left)}" if left else "")
