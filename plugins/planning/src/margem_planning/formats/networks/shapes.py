"""The shapes of a network's edges, from WKT or from the coordinates of its nodes."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
import polars as pl

from margem import Floats, Ints
from margem.tables import Table
from margem_planning.maps.places import offsets

LONGITUDE, LATITUDE = ("lon", "longitude", "lng", "long"), ("lat", "latitude")
EAST, NORTH = ("x", "x coord", "easting"), ("y", "y coord", "northing")
NODE = ("node", "node id", "osmid", "id")


@attrs.frozen(eq=False)
class Polylines(Sequence[Floats]):
    """A line of at least two (x, y) points for each edge, all in one array."""

    points: Floats
    starts: Ints

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, edge: Any) -> Any:
        return self.points[self.starts[edge] : self.starts[edge + 1]]

    def reversed_where(self, edges: np.ndarray) -> Polylines:
        counts, order = np.diff(self.starts), np.arange(len(self.points))
        mirrored = np.repeat(self.starts[:-1] + self.starts[1:] - 1, counts) - order
        order = np.where(np.repeat(edges, counts), mirrored, order)
        return Polylines(self.points[order], self.starts)

    def lengths(self, crs: str | None) -> Floats:
        steps = np.append(np.hypot(*offsets(self.points[:-1], self.points[1:], crs).T), 0)
        steps[self.starts[1:] - 1] = 0
        return np.add.reduceat(steps, self.starts[:-1])

    def bearings(self, crs: str | None) -> Floats:
        """Return each line's heading at its start and at its end."""
        steps = np.column_stack([self.starts[:-1], self.starts[1:] - 2])
        east, north = np.moveaxis(offsets(self.points[steps], self.points[steps + 1], crs), 2, 0)
        return np.where((east == 0) & (north == 0), np.nan, np.degrees(np.arctan2(east, north)))


def tidy(ids: pl.Series) -> pl.Series:
    """Undo a data frame's habit of saving the id 7 as 7.0."""
    return ids.str.replace(r"^(-?\d+)\.0+$", "$1") if ids.str.ends_with(".0").any() else ids


def positions(ids: pl.Series, known: Any) -> Ints:
    """Return where each id, as text, stands among the distinct known ids, or -1."""
    names = known if isinstance(known, pl.Series) else pl.Series(known.tolist())
    numbers = pl.int_range(len(names), eager=True)
    found = tidy(ids).replace_strict(names.cast(pl.String), numbers, default=-1)
    return found.cast(pl.Int64).to_numpy()


def node_points(nodes: Table, edges: Table, ends: Sequence[str], prefer_xy: bool) -> Floats:
    """Return the coordinates of both ends of each edge, as edges x 2 x 2."""
    x, y = (*LONGITUDE, *EAST[::-1]), (*LATITUDE, *NORTH[::-1])
    columns = [nodes.need(*(names[::-1] if prefer_xy else names)) for names in (x, y)]
    points = np.column_stack([nodes.numbers(name) for name in columns])
    ids = tidy(nodes.text(nodes.need(*NODE)))
    if not (first := ids.is_first_distinct()).all():
        nodes.refuse(row := (~first).arg_true()[0], f"node {ids[row]} is listed twice; keep one")
    rows = np.column_stack([positions(edges.text(end), ids) for end in ends])
    for row, side in np.argwhere(rows < 0)[:1].tolist():
        edges.refuse(row, f"node {edges.frame[ends[side]][row]} is not in {nodes.path}; add it")
    return points[rows]


def polylines(edges: Table, column: str | None, ends: Floats | None) -> Polylines | None:
    """Read WKT lines. An edge without one runs straight between its `ends`."""
    if column is None:
        if ends is None:
            return None
        return Polylines(ends.reshape(-1, 2), np.arange(len(ends) + 1) * 2)
    text = edges.text(column, missing=ends is not None)
    if ends is not None:
        straight = pl.DataFrame(ends.reshape(-1, 4), list("abcd"), orient="row")
        text = text.fill_null(straight.select(pl.format("{} {},{} {}", *"abcd")).to_series())
    pairs = text.str.replace_all(r"^[^(]*\(|[()]", "").str.split(",")
    starts = np.append(0, pairs.list.len().to_numpy().cumsum(dtype=np.int64))
    parts = pairs.explode().str.extract_groups(r"^\s*(\S+)\s+(\S+)").struct.unnest()
    points = parts.cast(pl.Float64, strict=False).to_numpy().astype(float)
    bad = (np.diff(starts) < 2) | ~np.logical_and.reduceat(np.isfinite(points).all(1), starts[:-1])
    if bad.any():
        edges.refuse(int(bad.argmax()), f"{column} is not like LINESTRING (x y, x y); mend it")
    if ends is None:
        return Polylines(points, starts)
    # A two-way edge has one line, which may run against it.
    gaps = np.linalg.norm(ends - points[starts[:-1], None], axis=2)
    return Polylines(points, starts).reversed_where(gaps[:, 0] > gaps[:, 1])


def between(tails: Ints, heads: Ints, lengths: Floats, starts: Ints, ends: Ints) -> Ints:
    """Return the shortest of the edges from each start to its end, by node number, or -1."""
    pairs, wanted = (a.astype(np.int64) << 32 | b for a, b in ((tails, heads), (starts, ends)))
    order = np.lexsort([lengths, pairs])
    rows = order[np.searchsorted(pairs[order], wanted).clip(max=len(order) - 1)]
    return np.where(pairs[rows] == wanted, rows, -1)
