"""Read what an edge table or a layer lists: each row's nodes, line, length and id."""

import attrs
import numpy as np
import polars as pl

import margem
from margem import Floats, InputError, Ints
from margem.tables import Table
from margem_planning.formats.networks import columns, shapes
from margem_planning.formats.networks.quantities import METRES
from margem_planning.formats.networks.streets import Streets, table_rows
from margem_planning.maps.places import DEGREES
from margem_planning.maps.polylines import Polylines

_SHARED_OUT = ("cost", "weight", "travel time")
"""Like lengths, these columns are totals for a line, which its pieces share by their length."""
_SAMPLE = 1000
_LEVELS = ("bridge", "tunnel", "layer", "level")


@attrs.frozen(eq=False)
class Source:
    """An edge table, and what its file or files say besides."""

    table: Table
    nodes: Table | None = None
    crs: str | None = None
    geometry: np.ndarray | None = None
    """Shapely lines, if the table is that of a layer."""


def is_bare(source: Source) -> bool:
    """Say whether rows are lines that name no nodes.

    A layer's fields `start` and `end` may be years, and `from` and `to` the names of streets.
    They are no nodes if over a tenth of the lines that share one do not come near each other.
    """
    table, pairs = source.table, columns.end_columns(source.table)
    if source.geometry is None:
        return not pairs and table.find(*columns.GEOMETRY) is not None
    if not pairs or table.frame[pairs[0][0]].is_null().all():
        return True
    shapely = margem.require("shapely", "geo")
    ends = pl.concat([table.frame[name] for name in pairs[0]]).alias("node")
    rows = pl.DataFrame({"node": ends, "row": np.tile(np.arange(len(table)), 2)}).drop_nulls()
    rows = rows.select("row", other=pl.col("row").shift().over("node")).drop_nulls()
    first, second = source.geometry[rows.head(_SAMPLE).to_numpy().T]
    reach = np.minimum(shapely.length(first), shapely.length(second)) / 4
    return bool(10 * (shapely.distance(first, second) > reach).sum() > len(first))


def with_nodes(source: Source, measured: bool, as_first_release: bool) -> Streets:
    """Read rows that name their two nodes.

    Unless it must be `measured`, an edge with neither a length nor coordinates has length 1. A
    model of release 0.1.0 knows its edges as that release read them: by `n_id` too, and with
    lengths in the unit of their projection.
    """
    table, geometry, crs = source.table, source.geometry, source.crs
    names = _end_names(table, trust_from_and_to=not as_first_release)
    ends = [columns.tidy(table.text(name)) for name in names]
    wkt = table.find(*columns.GEOMETRY) if geometry is None else None
    if wkt:
        geometry, srid = shapes.from_wkt(table, wkt, may_be_empty=source.nodes is not None)
        crs = crs or srid
    points = lines = None
    if source.nodes is not None:
        prefer_xy = geometry is not None or crs is not None
        points, in_degrees = shapes.node_points(source.nodes, table, ends, prefer_xy)
        if in_degrees and geometry is None and not as_first_release:
            crs = DEGREES
        lines = Polylines(points.reshape(-1, 2), np.arange(len(points) + 1) * 2)
    if geometry is not None:
        lines = shapes.oriented(shapes.whole_lines(geometry, table, points), ends, points)

    length, lengths = _given_lengths(table, measured, any_unit=not as_first_release)
    if measured and lengths is None and lines is None:
        table.need("length")
    bearing, bearings = table.find(*columns.BEARING), None
    if bearing:
        bearings = np.repeat(table.numbers(bearing, missing=True)[:, None], 2, axis=1)
    if lines is not None:
        declared = source.crs is not None and not as_first_release
        crs = _system(lines, crs, lengths, table, np.arange(len(table)))
        drawn, headings = lines.measure(None if as_first_release and crs != DEGREES else crs)
        lengths = drawn if lengths is None else _in_metres(lengths, drawn) if declared else lengths
        if geometry is not None or bearings is None or np.isnan(bearings).any():
            bearings = headings
    edge, ids = _ids(table, (*columns.EDGE, "n_id") if as_first_release else columns.EDGE)
    used = {*names, *columns.end_columns(table)[0], edge, bearing, wkt, length}
    lengths = np.ones(len(table)) if lengths is None else lengths
    return Streets(table, ends[0], ends[1], ids, lines, crs, lengths, bearings, frozenset(used))


def bare_lines(source: Source, crossings: str | None) -> tuple[Streets, str]:
    """Read lines that name no nodes, cut at their junctions. Return a note on those too."""
    from margem_planning.formats.networks.junctions import cut_at_junctions

    table, geometry, crs = source.table, source.geometry, source.crs
    wkt = table.need(*columns.GEOMETRY) if geometry is None else None
    if geometry is None:
        geometry, crs = shapes.from_wkt(table, str(wkt), may_be_empty=False)
    lines, rows = shapes.parts_of(geometry, table)
    length, given = _given_lengths(table, measured=True, any_unit=True)
    crs = _system(lines, crs, given, table, rows)
    pieces = cut_at_junctions(lines, crs, join_crossings=crossings == "junctions")
    if pieces is None:
        raise InputError(f"{table.path} has no line of any length")
    if crossings is None and 4 * pieces.crossings > pieces.junctions and not table.find(*_LEVELS):
        raise InputError(
            f"the lines of {table.path} meet at {pieces.junctions:,} junctions, and cross at "
            f"{pieces.crossings:,} more places with no vertex in common; say what those are with "
            "--set crossings=junctions or --set crossings=bridges"
        )

    rows, (drawn, bearings) = rows[pieces.sources], pieces.lines.measure(crs)
    whole = np.bincount(rows, drawn, len(table))
    shares = drawn / np.where(whole, whole, 1)[rows]
    if given is not None:
        drawn = shares * (_in_metres(given, whole) if source.crs else given)[rows]
    edge, ids = _ids(table, columns.EDGE)
    if ids is not None:
        ids = ids[rows].zip_with(
            pl.Series(rows).is_first_distinct(), ids[rows] + "@" + pieces.tails
        )
    used = frozenset({edge, wkt, length, table.find(*columns.BEARING)})
    table = _shared_out(table_rows(table, rows), shares, length)
    streets = Streets(
        table, pieces.tails, pieces.heads, ids, pieces.lines, crs, drawn, bearings, used
    )
    note = f"junctions found: {pieces.junctions:,}"
    if pieces.crossings:
        note += f"; crossings with no vertex in common, taken for bridges: {pieces.crossings:,}"
    return streets, note


def _end_names(table: Table, trust_from_and_to: bool) -> tuple[str, str]:
    """Return the columns of each edge's tail and head.

    OSMnx's undirected graphs have `u` and `v` in any order, and the true one in `from` and `to`.
    """
    first, *_ = pairs = columns.end_columns(table) or [(table.need("u"), table.need("v"))]
    other = table.find("from") or "", table.find("to") or ""
    if trust_from_and_to and other in pairs[1:]:
        u, v, tail, head = (columns.tidy(table.frame[name]) for name in (*first, *other))
        if (((u == tail) & (v == head)) | ((u == head) & (v == tail))).fill_null(False).all():
            return other
    return first


def _given_lengths(
    table: Table, measured: bool, any_unit: bool
) -> tuple[str | None, Floats | None]:
    """Return the column of lengths and its values, in metres if its name gives another unit."""
    for unit in ("", "m", "km", "ft", "mi") if any_unit else ("", "m"):
        if name := table.find(*columns.lengths_in(unit)):
            lengths = table.numbers(name)
            if measured and lengths.min() < 0:
                table.refuse(int(lengths.argmin()), f"{name} is {lengths.min():g}; give 0 or more")
            return name, np.abs(lengths) * METRES[unit]
    return None, None


def _in_metres(given: Floats, drawn: Floats) -> Floats:
    """Rescale lengths that are plainly those of the lines in another unit, or as projected."""
    if not len(ratios := given[drawn > 0] / drawn[drawn > 0]):
        return given
    low, middle, high = np.quantile(ratios, [0.25, 0.5, 0.75])
    return given / middle if high - low < 0.02 * middle and abs(middle - 1) > 0.01 else given


def _system(
    lines: Polylines, crs: str | None, lengths: Floats | None, table: Table, rows: Ints
) -> str | None:
    """Return the declared coordinate system, or degrees if the values can be nothing else."""
    if crs is None and shapes.look_like_degrees(lines, lengths):
        crs = DEGREES
    shapes.check_on_earth(lines, crs, table, rows)
    return crs


def _ids(table: Table, names: tuple[str, ...]) -> tuple[str | None, pl.Series | None]:
    """Return the column of ids, and the ids unless the edges have none of their own."""
    if (name := table.find(*names, "id", "fid")) is None:
        return None, None
    is_explicit = table.find(*names) is not None
    ids = columns.tidy(table.text(name, missing=not is_explicit))
    if (first := ids.is_first_distinct()).all() and not ids.has_nulls():
        return name, ids
    if not is_explicit:  # Such as the id of a street, shared by its two directions.
        return name, None
    table.refuse(row := (~first).arg_true()[0], f"edge {ids[row]} is listed twice; rename one")


def _shared_out(table: Table, shares: Floats, length: str | None) -> Table:
    totals = [
        pl.Series(name, table.numbers(name, missing=True) * shares, nan_to_null=True).cast(
            pl.String
        )
        for name in (length, *map(table.find, _SHARED_OUT))
        if name and table.numeric_share(name) == 1
    ]
    return attrs.evolve(table, frame=table.frame.with_columns(totals)) if totals else table
