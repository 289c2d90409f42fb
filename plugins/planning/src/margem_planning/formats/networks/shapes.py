"""The lines of a network's edges: from its nodes' coordinates, from WKT, or from a layer."""

from collections.abc import Sequence

import numpy as np
import polars as pl

import margem
from margem import Floats, Ints, limits
from margem.tables import Table
from margem_planning.formats.networks import columns
from margem_planning.maps import places
from margem_planning.maps.polylines import Polylines, starts_of

_MOST_PARTS = 1000


def node_points(
    nodes: Table, edges: Table, ends: Sequence[pl.Series], prefer_xy: bool
) -> tuple[Floats, bool]:
    """Return where each edge's nodes are, as edges x 2 x 2, and whether that is lon and lat."""
    degrees, plane = (columns.LONGITUDE, columns.LATITUDE), (columns.EAST, columns.NORTH)
    forms = (plane, degrees) if prefer_xy else (degrees, plane)
    form = max(forms, key=lambda axes: sum(nodes.find(*names) is not None for names in axes))
    points = np.column_stack([nodes.numbers(nodes.need(*names)) for names in form])
    ids = columns.tidy(nodes.text(nodes.need(*columns.NODE)))
    if not (first := ids.is_first_distinct()).all():
        nodes.refuse(row := (~first).arg_true()[0], f"node {ids[row]} is listed twice; keep one")
    rows = np.column_stack([columns.positions(end, ids) for end in ends])
    for row, side in np.argwhere(rows < 0)[:1].tolist():
        edges.refuse(row, f"node {ends[side][row]} is not in {nodes.path}; add it")
    return points[rows], form is degrees


def from_wkt(edges: Table, column: str, may_be_empty: bool) -> tuple[np.ndarray, str | None]:
    """Return a column's shapely lines, and the system that PostGIS's `SRID=4326;` names."""
    shapely = margem.require("shapely", "geo")
    text = edges.text(column, missing=may_be_empty)
    codes = text.str.extract(r"^SRID=(\d+);").drop_nulls()
    if len(others := codes.unique(maintain_order=True)) > 1:
        row = text.str.starts_with(f"SRID={others[1]};").arg_true()[0]
        edges.refuse(row, f"{column} changes its SRID; save all lines in one coordinate system")
    # Only lines reach the parser, so it never descends into collections within collections.
    text = text.str.replace(r"^SRID=\d+;\s*", "")
    candidates = text.str.extract(r"(?is)^(multi)?linestring.*", 0).to_numpy()
    with np.errstate(all="ignore"):
        lines = shapely.from_wkt(candidates, on_invalid="ignore")
    bad = shapely.is_missing(lines) & text.is_not_null().to_numpy()
    lines[empty := shapely.is_empty(lines)] = None
    for row in np.flatnonzero(bad | (empty & (not may_be_empty)))[:1].tolist():
        edges.refuse(row, f"{column} is not like LINESTRING (x y, x y); mend it")
    return lines, f"EPSG:{codes[0]}" if len(codes) and int(codes[0]) else None


def parts_of(geometry: np.ndarray, table: Table) -> tuple[Polylines, Ints]:
    """Return every part of some shapely lines, and the row that each belongs to."""
    shapely = margem.require("shapely", "geo")
    parts, rows = shapely.get_parts(geometry, return_index=True)
    counts = shapely.get_num_coordinates(parts)
    lines = Polylines(shapely.get_coordinates(parts), starts_of(counts[counts > 0]))
    rows = rows[counts > 0]
    for point in np.flatnonzero(~np.isfinite(lines.points).all(axis=1))[:1]:
        table.refuse(rows[lines.owners[point]], "a coordinate of the line is not a number; mend it")
    return lines, rows


def whole_lines(geometry: np.ndarray, table: Table, ends: Floats | None) -> Polylines:
    """Return one line for each row. A row without any runs straight between its `ends`."""
    shapely = margem.require("shapely", "geo")
    geometry = geometry.copy()
    if ends is not None and (missing := shapely.is_missing(geometry)).any():
        geometry[missing] = shapely.linestrings(ends[missing])
    for row in np.flatnonzero(shapely.get_num_geometries(geometry) > 1):
        parts = parts_of(geometry[[row]], table)[0]
        what = f"parts in one line of {table.path}"
        limits.check(len(parts), _MOST_PARTS, what, "Give each street a row of its own.")
        geometry[row] = shapely.linestrings(_chained(parts))
    return parts_of(geometry, table)[0]


def _chained(parts: Polylines) -> Floats:
    """Join parts in any order into one line, by adding the nearest at either end of the first."""
    chain, ends = [parts[0]], parts.ends
    ends[0] = np.inf
    for _ in range(len(parts) - 1):
        tips = np.array([chain[-1][-1], chain[0][0]])
        gaps = np.linalg.norm(ends - tips[:, None, None], axis=-1)
        at_front, part, side = np.unravel_index(gaps.argmin(), gaps.shape)
        chain.insert(0 if at_front else len(chain), parts[part][:: 1 if side == at_front else -1])
        ends[part] = np.inf
    return np.concatenate(chain)


def oriented(lines: Polylines, ends: Sequence[pl.Series], points: Floats | None) -> Polylines:
    """Reverse each line that was drawn from its edge's head to its tail.

    Without the nodes' `points`, a node is taken to be where most of its lines end.
    """
    tips = lines.ends
    if points is not None:
        fit = -np.linalg.norm(points[:, :, None] - tips[:, None], axis=-1).transpose(1, 2, 0)
    else:
        pairs = pl.concat(
            pl.DataFrame({"node": nodes, "x": tips[:, tip, 0], "y": tips[:, tip, 1]})
            for nodes in ends
            for tip in (0, 1)
        )
        fit = pairs.select(pl.len().over("node", "x", "y")).to_numpy().reshape(2, 2, -1)
    return lines.take(np.arange(len(lines)), fit[0, 1] + fit[1, 0] > fit[0, 0] + fit[1, 1])


def look_like_degrees(lines: Polylines, lengths: Floats | None) -> bool:
    """Say whether coordinates are in the range of degrees, and far too close to be metres."""
    if (np.abs(lines.points) > (180, 90)).any():
        return False
    flat = lines.measure(None)[0]
    return bool(np.median(flat) < 0.05 if lengths is None else lengths.sum() > 20 * flat.sum())


def check_on_earth(lines: Polylines, crs: str | None, table: Table, rows: Ints) -> None:
    """Refuse coordinates that cannot be in the system `crs`. Line i is from the row `rows[i]`."""
    if crs is None:
        return
    inside = np.abs(places.convert(lines.points, crs, places.DEGREES)) <= (360, 90)
    for point in np.flatnonzero(~inside.all(axis=1))[:1]:
        x, y = lines.points[point]
        table.refuse(
            rows[lines.owners[point]],
            f"({x:g}, {y:g}) is not a place in {places.title(crs)}; give longitude before "
            "latitude, or save the file with its true coordinate system",
        )
