"""Find where bare lines meet, and cut them there.

Lines meet where they share a vertex, and where one ends on another or just short of it. Lines
that cross with no vertex in common are a bridge, unless they are said to be a junction.
"""

from functools import cached_property
from typing import Any, NamedTuple

import attrs
import numpy as np
import polars as pl
from scipy.sparse import coo_array, csgraph

import margem
from margem import Floats, Ints, limits
from margem_planning.maps import places
from margem_planning.maps.polylines import Polylines, spans, starts_of

_TOUCHING = 0.02
"""Metres within which the end of a line lies on another."""
_DANGLING = 0.5
"""Metres by which a dead end may miss a line that it was meant to reach."""
_DECIMALS = 7
"""The decimals of a degree that tell two vertices apart: about a centimetre."""
_MOST_PAIRS = 100_000_000


class Pieces(NamedTuple):
    """The lines between junctions. A node is named after its coordinates."""

    lines: Polylines
    sources: Ints
    """The given line that each piece is cut from."""
    tails: pl.Series
    heads: pl.Series
    junctions: int
    """How many nodes join three or more pieces."""
    crossings: int
    """At how many places pieces cross and are not joined."""


@attrs.frozen(eq=False, slots=False)
class _Web:
    """Lines in metres, and a node for each vertex. Vertices that are joined share their node."""

    lines: Polylines
    points: Floats
    """The vertices as the file gives them."""
    nodes: Ints
    sources: Ints

    @cached_property
    def shapes(self) -> np.ndarray:
        shapely = margem.require("shapely", "geo")
        return shapely.linestrings(self.lines.points, indices=self.lines.owners)

    @cached_property
    def degrees(self) -> Ints:
        """The distinct neighbours of each node, so a street drawn twice counts once."""
        steps = np.delete(np.column_stack([self.nodes[:-1], self.nodes[1:]]), self._gaps, axis=0)
        low, high = np.sort(steps[steps[:, 0] != steps[:, 1]]).T
        distinct = np.unique(low << 32 | high)
        ends = np.append(distinct >> 32, distinct & 0xFFFFFFFF)
        return np.bincount(ends, minlength=self.nodes.max() + 1)

    @cached_property
    def along(self) -> Floats:
        """The distance of each vertex along all the lines, laid a unit apart end to end."""
        steps = np.hypot(*np.diff(self.lines.points, axis=0).T)
        steps[self._gaps] = 1
        return np.append(0, steps.cumsum())

    @property
    def tips(self) -> Ints:
        """The first vertex of each line, and then the last of each."""
        return np.append(self.lines.starts[:-1], self.lines.starts[1:] - 1)

    @property
    def _gaps(self) -> Ints:
        return self.lines.starts[1:-1] - 1


class _Contacts(NamedTuple):
    """Pairs of lines to be joined, each at its point nearest to a spot."""

    first: Ints
    second: Ints
    spots: np.ndarray
    reach: Floats
    """How near to the spot a vertex must be, to serve in place of a new one."""


def cut_at_junctions(lines: Polylines, crs: str | None, join_crossings: bool) -> Pieces | None:
    """Return the pieces of the lines, or None if none has any length."""
    plane = places.Plane.around(lines.points, crs)
    # Where the unit is unknown, only what rounding could have parted is joined.
    metre = 1.0 if crs else 1e-6 * np.ptp(lines.points, axis=0).max()
    metres = Polylines(plane.metres(lines.points, crs), lines.starts)
    nodes = _places(lines.points, crs).to_struct().rank("dense").to_numpy().astype(np.int64)
    web = _Web(metres, lines.points, nodes, np.arange(len(lines)))
    cut = _cut(_joined(web, _touches(web, metre), plane, crs), metre)
    if cut is None:
        return None
    crossings = _crossings(cut, metre)
    if join_crossings and (cut := _cut(_joined(cut, crossings, plane, crs), metre)) is None:
        return None
    names, shapely = _names(cut, crs), margem.require("shapely", "geo")
    spots = np.unique(shapely.get_coordinates(crossings.spots).round(6), axis=0)
    return Pieces(
        Polylines(cut.points, cut.lines.starts),
        cut.sources,
        names[: len(cut.lines)],
        names[len(cut.lines) :],
        int((cut.degrees > 2).sum()),
        0 if join_crossings else len(spots),
    )


def _places(points: Floats, crs: str | None) -> pl.DataFrame:
    """Return coordinates that are equal for one place, in whatever system it was given."""
    if crs is not None:
        points = places.convert(points, crs, places.DEGREES).round(_DECIMALS)
        points[:, 0] = ((points[:, 0] + 180) % 360 - 180).round(_DECIMALS)
    return pl.DataFrame(points + 0.0, ["x", "y"], orient="row")


def _names(web: _Web, crs: str | None) -> pl.Series:
    """Name the node at each of `web.tips` after the least of the coordinates joined in it."""
    frame = _places(web.points[web.tips], crs).with_columns(node=web.nodes[web.tips])
    x, y = (pl.col(axis).sort_by("x", "y").first().over("node") for axis in "xy")
    if crs is None:
        return frame.select(pl.format("x{}y{}", x, y)).to_series()
    north, east = (
        pl.format(
            "{}{}",
            degrees.abs().cast(pl.Decimal(10, _DECIMALS)),
            pl.when(degrees < 0).then(pl.lit(sides[0])).otherwise(pl.lit(sides[1])),
        )
        for degrees, sides in ((y, "SN"), (x, "WE"))
    )
    return frame.select(north + east).to_series()


def _touches(web: _Web, metre: float) -> _Contacts:
    """Find the ends of lines that lie on another line, or dangle just short of or past it."""
    shapely = margem.require("shapely", "geo")
    tips = web.tips[np.unique(web.nodes[web.tips], return_index=True)[1]]
    spots, owners = shapely.points(web.lines.points[tips]), web.lines.owners
    reach = metre * np.where(web.degrees[web.nodes[tips]] == 1, _DANGLING, _TOUCHING)
    tip, line = shapely.STRtree(web.shapes).query(spots, "dwithin", distance=reach)
    apart = ~np.isin(web.nodes[tips[tip]] << 32 | line, web.nodes << 32 | owners)
    tip, line = tip[apart], line[apart]
    gaps, least = shapely.distance(spots[tip], web.shapes[line]), np.full(len(tips), np.inf)
    np.minimum.at(least, tip, gaps)
    nearest = gaps <= least[tip] + metre * _TOUCHING
    tip, line = tip[nearest], line[nearest]
    return _Contacts(owners[tips[tip]], line, spots[tip], reach[tip])


def _crossings(web: _Web, metre: float) -> _Contacts:
    """Find where lines cross, away from the nodes at their ends."""
    shapely = margem.require("shapely", "geo")
    first, second = shapely.STRtree(web.shapes).query(web.shapes)
    limits.check(len(first), _MOST_PAIRS, "pairs of overlapping lines", "Add columns u and v.")
    first, second = first[first < second], second[first < second]
    crossed = shapely.crosses(web.shapes[first], web.shapes[second])
    first, second = first[crossed], second[crossed]
    shared = shapely.intersection(web.shapes[first], web.shapes[second])
    points, pair = shapely.get_coordinates(shared, return_index=True)
    first, second = first[pair], second[pair]
    ends = np.concatenate([web.lines.ends[first], web.lines.ends[second]], axis=1)
    clear = np.linalg.norm(ends - points[:, None], axis=-1).min(axis=1) > metre * _DANGLING
    reach = np.full(clear.sum(), metre * _TOUCHING)
    return _Contacts(first[clear], second[clear], shapely.points(points[clear]), reach)


def _joined(web: _Web, contacts: _Contacts, plane: places.Plane, crs: str | None) -> _Web:
    """Give both lines of each contact a vertex there, and make the two vertices one node."""
    if not len(contacts.first):
        return web
    shapely = margem.require("shapely", "geo")
    lines, reach = np.append(contacts.first, contacts.second), np.tile(contacts.reach, 2)
    located = shapely.line_locate_point(web.shapes[lines], np.tile(contacts.spots, 2))
    first, last = web.lines.starts[lines], web.lines.starts[lines + 1] - 1
    wanted = web.along[first] + located
    after = web.along.searchsorted(wanted).clip(first + 1, last)
    nearest = after - (wanted - web.along[after - 1] < web.along[after] - wanted)
    is_new = np.abs(web.along[nearest] - wanted) > reach

    added = np.column_stack([np.interp(wanted[is_new], web.along, a) for a in web.lines.points.T])
    nodes = np.append(web.nodes, web.nodes.max() + 1 + np.arange(len(added)))
    vertices = np.where(is_new, len(web.nodes) + is_new.cumsum() - 1, nearest)
    links = coo_array(
        (np.ones(len(lines) // 2), nodes[vertices].reshape(2, -1)), (nodes.max() + 1,) * 2
    )
    merged = csgraph.connected_components(links, directed=False)[1].astype(np.int64)
    order = np.argsort(np.append(web.along, wanted[is_new]), kind="stable")
    starts = starts_of(np.bincount(np.append(web.lines.owners, lines[is_new])))
    return _Web(
        Polylines(np.vstack([web.lines.points, added])[order], starts),
        np.vstack([web.points, plane.coordinates(added, crs)])[order],
        merged[nodes][order],
        web.sources,
    )


def _cut(web: _Web, metre: float) -> _Web | None:
    """Cut the lines at every node where a line ends or branches, and drop loops of no length."""
    is_cut: Any = web.degrees != 2
    is_cut[web.nodes[web.tips]] = True
    cuts, owners = np.flatnonzero(is_cut[web.nodes]), web.lines.owners
    first, last = cuts[:-1], cuts[1:]
    is_short = web.along[last] - web.along[first] <= 2 * metre * _DANGLING
    kept = (owners[first] == owners[last]) & ~(is_short & (web.nodes[first] == web.nodes[last]))
    if not kept.any():
        return None
    vertices, starts = spans(first[kept], last[kept])
    lines = Polylines(web.lines.points[vertices], starts)
    return _Web(lines, web.points[vertices], web.nodes[vertices], web.sources[owners[first[kept]]])
