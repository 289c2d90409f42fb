"""Write what the track stage found: the trips with their quality, and the fate of every fix."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import polars as pl

from margem import Data, InputError, files, tables
from margem_planning.formats import writing
from margem_planning.formats.reading import Batch
from margem_planning.formats.tracks.records import BY_ID
from margem_planning.maps.trip import Trip
from margem_planning.tracks.fixes import Fate, Piece


def write_trips(path: Path, data: Data) -> None:
    """Write each trip's edges or cells, in a form that is read back without matching."""
    first, trips = data.source[0], iter(data.X)
    facts = [
        _facts(batch, piece, trip)
        for batch in data.source
        for piece, trip in zip(batch.account.pieces, trips, strict=False)
    ]
    if first.map.kind == "network":
        form, columns = "edges", ["edge"]
    else:
        form = first.tracks.form
        columns = {"cells": ["row", "col"], "points": ["x", "y"], "degrees": ["lon", "lat"]}[form]
    like = attrs.evolve(
        first.tracks,
        form=form,
        columns=["route", *columns],
        header=["route", "track", *columns],
        separator=",",
        listing=None,
    )
    if first.map.kind == "network" and files.suffix(path) in (".geojson", ".json"):
        for known, route in zip(facts, data.y, strict=True):
            known["edges"] = "|".join(map(str, route.tolist()))
    writing.write(path, data, data.y, facts, like)


def _facts(batch: Batch, piece: Piece, trip: Trip) -> dict[str, Any]:
    facts: dict[str, Any] = {"track": (batch.tracks.sources or batch.tracks.ids)[piece.track]}
    if batch.map.kind == "network":
        enters, leaves = trip.span(piece.route)
        lengths = batch.map.length[piece.route]
        length = lengths.sum() - enters * lengths[0] - (1 - leaves) * lengths[-1]
        if trip.departures is not None:
            facts |= {"enters": round(enters, 6), "leaves": round(leaves, 6)}
    else:
        length = piece.length
    facts["trip_length"] = round(float(length), 1)
    if piece.fixes:
        facts["fixes"] = piece.fixes
    if piece.offset is not None:
        facts["mean_offset"] = round(piece.offset, 1)
    return facts


def write_fixes(path: Path, data: Data) -> None:
    """Write a row for each fix, with its trip or the reason that it was dropped."""
    if not any(batch.tracks.form not in BY_ID for batch in data.source):
        raise InputError(f"there are no fixes for {path}: the routes are given as edges or nodes")
    pairs = zip(data.source, writing.route_ids(data.source), strict=True)
    blocks = (_fixes(batch, ids) for batch, ids in pairs if batch.tracks.form not in BY_ID)
    tables.write_blocks(path, itertools.chain.from_iterable(blocks))


def _fixes(batch: Batch, ids: list[str]) -> Iterator[pl.DataFrame]:
    tracks, account = batch.tracks, batch.account
    assert account is not None
    names = pl.Series(tracks.files or [tracks.path] * len(tracks.ids)), pl.Series(tracks.ids)
    routes, fates = pl.Series([*ids, None]), pl.Series([fate.label for fate in Fate])
    for top in range(0, len(tracks.values), 2**20):
        rows = np.arange(top, min(top + 2**20, len(tracks.values)))
        track = np.searchsorted(tracks.starts, rows, "right") - 1
        x, y = tracks.values[rows].T[:: -1 if tracks.form == "cells" else 1]
        yield pl.DataFrame(
            {
                "file": names[0][track],
                "track": names[1][track],
                "fix": rows - tracks.starts[track] + 1,
                "line": None if tracks.lines is None else tracks.lines[rows],
                "x": pl.Series(x, nan_to_null=True),
                "y": pl.Series(y, nan_to_null=True),
                "route": routes[account.piece_of[rows] % len(routes)],
                "fate": fates[account.fates[rows]],
            }
        )
