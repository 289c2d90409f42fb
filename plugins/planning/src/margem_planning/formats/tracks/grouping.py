"""Sort the rows of a table of fixes into tracks, each in travel order."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from margem import Floats, InputError, Ints
from margem.tables import Table
from margem_planning.formats.networks.columns import tidy
from margem_planning.formats.tracks.times import DATE, TIME, Times, read_times


def _with_id(*kinds: str) -> tuple[str, ...]:
    return tuple(kind + suffix for kind in kinds for suffix in ("", " id", " fid"))


ROUTE = _with_id("trip", "route", "track", "trajectory", "traj", "path")
"""In order of preference: beside a trip, a route is the line that a bus serves."""
_BURST = _with_id("burst")
_OWNER = (
    "individual local identifier",
    "tag local identifier",
    *_with_id("user", "person", "participant", "agent", "driver", "vehicle", "taxi", "device"),
    *_with_id("individual", "animal"),
)
_ORDER = ("order", "seq", "sequence", "step", "frame")
_LIKE_A_NAME = re.compile(r"(?i).*(id|name)|pedestrian")


class Grouping(NamedTuple):
    column: str | None
    """The column that names the tracks."""
    ids: list[str]
    starts: Ints
    order: Ints | slice
    """The rows of the table, track by track."""
    seconds: Floats | None
    reading: str


def grouped(table: Table, used: Sequence[str | None], points: Floats | None) -> Grouping:
    """Find each row's track and place in it. `used` are the columns that hold places."""
    times, counter = read_times(table), table.find(*_ORDER)
    if times and points is None and not times.dated:
        times = None  # Beside edges or nodes, a small number may be the time spent on each.
    others = [name for name in table.names if name not in {*used, counter, table.find(*TIME)}]
    column = _route_column(table) or _owner(table) or _unusual_name(table, others, points)
    ids = tidy(table.text(column)) if column else pl.repeat("1", len(table), eager=True)
    if column:
        ids = _told_apart(table, ids, times, [] if times or counter else others)
    names, tracks = _numbered(ids)
    order = _sorted(tracks, None)
    reading = f"a track for each {column}" if column else "one track"
    steps = table.numbers(counter, missing=True) if counter else None
    if steps is not None and counter == table.find("step") and (steps % 1 > 0).any():
        counter = None  # These are the lengths of the steps.
    if counter and steps is not None:
        order = _sorted(tracks, _known(table, counter, steps, tracks))
        reading += f", in order of {counter}"
    if times and (not counter or (times.dated and counter == table.find("step"))):
        order, times = _in_time(table, times, tracks, _sorted(tracks, None), points)
    reading += f", {times.reading}" if times else ", in the order of the rows" * (not counter)
    starts = np.append(0, np.bincount(tracks).cumsum())
    return Grouping(column, names, starts, order, times.seconds[order] if times else None, reading)


def _route_column(table: Table) -> str | None:
    names = filter(None, map(table.find, (*ROUTE, *_BURST)))
    return next((name for name in names if not _is_heading(table, name)), None)


def _is_heading(table: Table, name: str) -> bool:
    """A `track` is a direction if it holds fractions, or keeps changing back for one traveller."""
    if name != table.find("track") or table.numeric_share(name) < 1:
        return False
    values = table.numbers(name, missing=True)
    if (fractions := bool((values % 1 > 0).any())) or not (owner := _owner(table)):
        return fractions
    pairs = pl.DataFrame({"owner": table.frame[owner], "id": values})
    runs = pairs.sort("owner", maintain_order=True).to_struct().rle()
    return len(runs) > 2 * pairs.n_unique()


def _owner(table: Table) -> str | None:
    return next(
        (name for name in map(table.find, _OWNER) if name and table.frame[name].count()), None
    )


def _unusual_name(table: Table, others: Sequence[str], points: Floats | None) -> str | None:
    """Find a column like `ped_id` whose values repeat. Without one, the table is one track."""
    counts = {name: table.frame[name].n_unique() for name in others if name != table.find(*DATE)}
    repeated = [name for name, count in counts.items() if count < len(table)]
    varied = [name for name in repeated if counts[name] > 1]
    named = [name for name in varied or repeated if _LIKE_A_NAME.fullmatch(name)]
    if len(named) == 1:
        return named[0]
    for name in varied:
        few = counts[name] <= len(table) / 2
        in_blocks = len(table.frame[name].rle()) == counts[name]
        if name in named or (few and (in_blocks or _untangles(table.frame[name], points))):
            raise InputError(
                f"{table.path} has no column route, and its column {name} may tell routes apart; "
                "rename that column, or add one named route"
            )
    return None


def _untangles(column: pl.Series, points: Floats | None) -> bool:
    """Say whether the rows make far shorter steps when they are grouped by a column."""
    if points is None:
        return False
    groups = _numbered(column.head(10_000).fill_null(""))[1]
    points, order = points[: len(groups)], _sorted(groups, None)
    own = _length(points[order], groups[order]) / max(len(groups) - int(groups.max()) - 1, 1)
    return 3 * own < _length(points, np.zeros(len(groups))) / len(groups)


def _told_apart(
    table: Table, ids: pl.Series, times: Times | None, others: Sequence[str]
) -> pl.Series:
    """Where numbering starts afresh for each traveller or day, name a track by both."""

    def joined(key: pl.Series) -> pl.Series | None:
        both = tidy(key.forward_fill().fill_null("")) + " " + ids
        return both if ids.n_unique() < both.n_unique() <= len(table) / 2 else None

    line = table.find("route", "route id")
    keys = [table.frame[name] for name in (_owner(table), table.find("id"), line) if name]
    if times and times.dated:
        keys += [] if (days := _days(times, ids)) is None else [days]
    elif date := table.find(*DATE, "day"):
        keys.append(table.frame[date])
    for key in keys:
        ids = both if (both := joined(key)) is not None else ids
    if (runs := len(ids.rle())) > ids.n_unique():
        for name in others:
            both = joined(table.frame[name])
            if both is not None and both.n_unique() == len(both.rle()) == runs:
                raise InputError(
                    f"{table.path} uses a route's id again under another {name}; "
                    f"give each route an id of its own, or remove the column {name} if they are one"
                )
    return ids


def _days(times: Times, ids: pl.Series) -> pl.Series | None:
    """Return the day that may tell each row's track from another of the same id.

    With a time of day, that is the day on which each block of rows starts, since a trip may pass
    midnight. Rows that are not in blocks, as when several animals are listed by time, have none.
    """
    seconds = times.seconds
    if (seconds % 86_400 > 0).any():
        sizes = ids.rle().struct.field("len").to_numpy().astype(int)
        if len(sizes) == ids.n_unique() or sizes.min() < 2:
            return None
        seconds = np.repeat(seconds[sizes.cumsum() - sizes], sizes)
    return pl.Series(seconds // 86_400).cast(pl.Int32, strict=False).cast(pl.Date).cast(pl.String)


def _numbered(ids: pl.Series) -> tuple[list[str], Ints]:
    """Return the distinct ids in order of appearance, and each row's number among them."""
    runs = ids.rle().struct.unnest()
    names = runs["value"].unique(maintain_order=True)
    numbers = runs["value"].replace_strict(names, pl.int_range(len(names), eager=True))
    return names.to_list(), np.repeat(numbers.cast(pl.Int32).to_numpy(), runs["len"].to_numpy())


def _sorted(tracks: Ints, key: Floats | None) -> Ints | slice:
    """Return the stable order by track and key; a plain slice if the rows are in it already."""
    steps = np.diff(tracks)
    if (steps >= 0).all() and (key is None or not (np.diff(key)[steps == 0] < 0).any()):
        return slice(None)
    return np.lexsort([tracks] if key is None else [key, tracks])


def _known(table: Table, name: str, key: Floats, tracks: Ints) -> Floats | None:
    """Return a key to sort by. One with empty cells serves only if the rows are in order anyway."""
    if not (missing := np.isnan(key)).any():
        return key
    rows = np.flatnonzero(~missing)
    rows = rows[_sorted(tracks[rows], None)]
    if not isinstance(_sorted(tracks[rows], key[rows]), slice):
        message = f"the rows are not in order of {name}, and this one has none; mend or remove it"
        table.refuse(int(missing.argmax()), message)
    return None


def _in_time(
    table: Table, times: Times, tracks: Ints, listed: Ints | slice, points: Floats | None
) -> tuple[Ints | slice, Times | None]:
    """Sort by time, unless the times can be read another way under which the line is shorter.

    Small numbers may be durations and not times. A local time that steps back by under an hour
    may be the night on which the clocks change.
    """
    if not times.zoned and points is not None:
        rows = np.arange(len(tracks))[listed]
        steps = np.where(np.diff(tracks[rows]) == 0, np.diff(times.seconds[rows]), 0)
        if not times.dated and (steps < 0).any():
            by_time = _sorted(tracks, times.seconds)
            if _length(points[rows], tracks[rows]) < _length(points[by_time], tracks[by_time]):
                return listed, None
        elif times.dated:
            _mend_clock_changes(times.seconds, rows, tracks[rows], steps, points)
    return _sorted(tracks, _known(table, times.column, times.seconds, tracks)), times


def _mend_clock_changes(
    seconds: Floats, rows: Ints, tracks: Ints, steps: Floats, points: Floats
) -> None:
    back = np.flatnonzero(steps < 0)
    in_the_night = (seconds[rows[back]] + 3600) % 86_400 < 5 * 3600
    for place in back[in_the_night & (steps[back] >= -3600)].tolist():
        first, end = np.searchsorted(tracks, [tracks[place], tracks[place] + 1])
        near = rows[max(first, place - 3600) : min(end, place + 3600)]
        by_time = near[np.argsort(seconds[near], kind="stable")]
        if _length(points[near], np.zeros(len(near))) < _length(
            points[by_time], np.zeros(len(near))
        ):
            seconds[rows[place + 1 : end]] += 3600


def _length(points: Floats, tracks: np.ndarray) -> float:
    return float(np.nansum(np.hypot(*np.diff(points, axis=0).T)[np.diff(tracks) == 0]))
