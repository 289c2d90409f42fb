"""Decide which way each listed street may be travelled, and give each direction a row."""

import logging

import attrs
import numpy as np
import polars as pl

from margem.tables import Table
from margem_planning.formats.networks import columns
from margem_planning.formats.networks.quantities import items
from margem_planning.formats.networks.streets import Streets

BOTH, ALONG, AGAINST, CLOSED = range(4)

_CODES = {
    **dict.fromkeys(["no", "n", "false", "0", "b", "both", "alternating"], BOTH),
    **dict.fromkeys(["yes", "y", "true", "1", "f", "ft", "forward"], ALONG),
    **dict.fromkeys(["-1", "t", "tf", "reverse", "backward"], AGAINST),
    "reversible": CLOSED,
}
_UNSTATED = ("", "na", "n/a", "nan", "null", "none")


def stated_directions(streets: Streets, column: str) -> np.ndarray:
    """Read the one-way column. An empty cell means both ways, except on a roundabout."""
    table = streets.table
    cells = columns.tidy(table.frame[column].fill_null("")).str.to_lowercase()
    found = set(cells.unique())
    codes = _CODES | dict.fromkeys(_UNSTATED, BOTH)
    if found & {"ft", "tf"}:
        codes["n"] = CLOSED  # ArcGIS's "neither".
    if found & {"t", "f"} and not found & {"b", "both"}:
        if not _has_way_back(streets, by_length=False)[(cells == "f").to_numpy()].all():
            row = cells.is_in(["t", "f"]).arg_true()[0]
            table.refuse(
                row,
                f"{column} is {table.frame[column][row]!r}, and T and F may be true and false, or "
                "to and from; write yes, no, or -1 for one way against the row",
            )
        codes |= {"t": ALONG, "f": BOTH}
    for cell in sorted(found - codes.keys()):
        listed = {codes.get(item) for item in items(cell)}
        if not listed or not listed <= {BOTH, ALONG}:
            row = (cells == cell).arg_true()[0]
            table.refuse(
                row,
                f"{column} is {table.frame[column][row]!r}; "
                "write yes, no, or -1 for one way against the row",
            )
        codes[cell] = ALONG if ALONG in listed else BOTH  # OSMnx has merged several ways.
    directions = cells.replace_strict(codes).to_numpy(writable=True)
    directions[cells.is_in(_UNSTATED).to_numpy() & _implies_one_way(table)] = ALONG
    return directions


def first_release_directions(table: Table, column: str) -> np.ndarray:
    """Read the one-way column as release 0.1.0 did, for the models that it trained."""
    cells = table.frame[column].fill_null("").str.to_lowercase()
    is_two_way = cells.is_in(["no", "false", "0", "0.0"])
    if len(others := cells.filter(~is_two_way & ~cells.is_in(["yes", "true", "1", "1.0"]))):
        logging.getLogger("margem").warning(
            f"{table.path}: this model is from margem 0.1.0, which took the {column} code "
            f"{others[0]!r} for yes; train it again"
        )
    return np.where(is_two_way, BOTH, ALONG)


def _implies_one_way(table: Table) -> np.ndarray:
    implied = np.zeros(len(table), bool)
    for name, values in (("junction", ["roundabout", "circular"]), ("highway", ["motorway"])):
        if column := table.find(name):
            implied |= table.frame[column].is_in(values).fill_null(False).to_numpy()
    return implied


def share_with_way_back(streets: Streets, among: np.ndarray) -> float:
    """Return the share of some rows for which another row runs between their nodes in reverse."""
    among = among & (streets.tails != streets.heads).to_numpy()
    return float(_has_way_back(streets, by_length=False)[among].mean()) if among.any() else 0.0


def directed(streets: Streets, directions: np.ndarray, lacks_way_back: np.ndarray) -> Streets:
    """Turn round the rows that run against their traffic, and add the given ways back.

    The way back along the street `7` has the id `7 back`, and all of them follow the listed rows.
    """
    listed, added = np.flatnonzero(directions != CLOSED), np.flatnonzero(lacks_way_back)
    backwards = np.append(directions[listed] == AGAINST, np.ones(len(added), bool))
    edges = streets.take(np.append(listed, added), backwards)
    if streets.ids is None:
        return edges
    return attrs.evolve(edges, ids=pl.concat([streets.ids[listed], streets.ids[added] + " back"]))


def lacking_way_back(streets: Streets, directions: np.ndarray, by_length: bool) -> np.ndarray:
    """Mark the two-way rows whose way back is not listed.

    `by_length` tells the way back from another street between the same two nodes.
    """
    return (directions == BOTH) & ~_has_way_back(streets, by_length)


def _has_way_back(streets: Streets, by_length: bool) -> np.ndarray:
    rows = pl.DataFrame({"u": streets.tails, "v": streets.heads, "length": streets.lengths})
    rows = rows.with_row_index().with_columns(pl.col("length").round_sig_figs(6) * by_length)
    twins = rows.group_by(u="v", v="u", length="length").len()
    found = rows.join(twins, on=["u", "v", "length"], how="left", maintain_order="left")
    # A loop is its own reverse by its nodes, so its way back is a second such row.
    own = (pl.col("u") == pl.col("v")) & by_length
    return found.select(pl.col("len").fill_null(0) > own).to_series().to_numpy()
