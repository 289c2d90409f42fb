"""Read when each fix was taken, in seconds."""

from typing import NamedTuple

import numpy as np
import polars as pl

from margem import Floats, InputError, dates
from margem.tables import Table

TIME = ("timestamp", "datetime", "time", "t", "time utc", "utc time", "gps time", "seconds")
DATE = ("date",)

_BARE_CLOCK = r"^([01]\d|2[0-3])([0-5]\d)([0-5]\d(?:\.\d+)?)$"
"""A time of day as NMEA spells it: 095958."""
_EPOCH_SECONDS = 1e8, 1e10
"""Numbers in this range (1973 to 2286) count from 1970; 1000 times as large, in milliseconds."""
_LONGEST_INTERVAL = 100
"""Smaller numbers count seconds, unless they usually step by more than this."""


class Times(NamedTuple):
    column: str
    seconds: Floats
    """NaN where a cell is empty."""
    dated: bool
    """Whether they count from 1970. Other numbers may not be times at all."""
    zoned: bool
    """Whether they are free of clock changes."""
    reading: str


def read_times(table: Table) -> Times | None:
    """Read the column of times, with that of dates if they stand apart. None if there is none."""
    name, date = table.find(*TIME, *DATE), table.find(*DATE)
    if name is None or not (cells := table.frame[name]).count():
        return None
    sample = cells.head(1000).drop_nulls()
    if not sample.str.contains(r"\d").any():
        return None
    if sample.str.contains(_BARE_CLOCK).all():
        cells = cells.str.replace(_BARE_CLOCK, "$1:$2:$3")
        sample = cells.head(1000).drop_nulls()
    if not sample.str.contains(
        r"[:/T]|\d-\d|\d\.\d+\.\d{2,4}\b|\d[ -][A-Za-z]{3}|[A-Za-z]{3} \d"
    ).any():
        return None if name == date else _counted(name, table.numbers(name, missing=True))
    if clock := sample.str.contains(r"^\d\d?:\d\d").all():
        cells = (table.frame[date] if date else "1970-01-01") + " " + cells
    found = _parsed(table, cells)
    seconds = np.where(found.missing, np.nan, found.elapsed / dates.SECOND)
    if clock and not date:  # A time of day alone starts again at midnight.
        seconds += np.cumsum(np.diff(seconds, prepend=0) < -43_200) * 86_400
    return Times(
        name, seconds, not clock or bool(date), found.offsets is not None, f"timed by {name}"
    )


def _parsed(table: Table, cells: pl.Series) -> dates.Dates:
    """Dates such as 01/02/2024 serve if it makes no difference which number is the month."""
    try:
        try:
            return dates.parse(cells)
        except dates.AmbiguousDateError:
            first, second = (dates.parse(cells, day_first=day) for day in (True, False))
            if np.ptp((first.local - second.local)[~first.missing]):
                raise
            return first
    except dates.AmbiguousDateError as error:
        message = f"{cells[error.row]!r} may have the day or the month first; save it as YYYY-MM-DD"
        table.refuse(error.row, message)
    except dates.DateError as error:
        table.refuse(error.row, str(error))


def _counted(name: str, numbers: Floats) -> Times | None:
    if not (known := numbers[~np.isnan(numbers)]).size:
        return None
    middle = np.median(known[:100_000])
    for unit in 1, 1e3, 1e6, 1e9:
        if _EPOCH_SECONDS[0] <= middle / unit < _EPOCH_SECONDS[1]:
            return Times(name, numbers / unit, True, True, f"timed by {name}, from 1970")
    steps = np.abs(np.diff(known[:100_000]))
    if steps.any() and (interval := np.median(steps[steps > 0])) > _LONGEST_INTERVAL:
        return Times(name, numbers / interval, False, False, f"in order of {name}, of unknown unit")
    return Times(name, numbers, False, False, f"timed by {name}, as seconds")


def iso_seconds(cells: pl.Series) -> Floats:
    """Read the times of a GPX file. They only help to cut its tracks, so bad ones count as none."""
    try:
        found = dates.parse(cells)
    except InputError:
        return np.full(len(cells), np.nan)
    return np.where(found.missing, np.nan, found.elapsed / dates.SECOND)
