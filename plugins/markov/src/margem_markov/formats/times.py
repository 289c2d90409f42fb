"""Read a log's times, as numbers or dates, and cut them into windows."""

import datetime
import re
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from margem import Floats, InputError, dates
from margem.tables import Table
from margem_markov.formats import lengths
from margem_markov.formats.lengths import DAY, LATEST_SECONDS

_DIGITS = {6: "%Y%m", 8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_EXACT_AS_FLOAT = 2**50


class Windows(NamedTuple):
    """The first and last window of each contact, and the last one observed, counted from 0."""

    first: Floats
    last: Floats
    final: float
    timing: dict[str, Any]
    """The fields of a `History` that say when its steps are."""


class _Times(NamedTuple):
    """A log's times on one scale. `start` and `end` are single times, in arrays of one."""

    begins: np.ndarray
    stops: np.ndarray
    """Empty if the contacts have no end."""
    start: np.ndarray
    end: np.ndarray
    """Empty, like `start`, if it was not given."""

    def origin(self) -> Any:
        return self.start[0] if len(self.start) else self.begins.min()

    def divisor(self) -> float:
        """Return the longest window that puts every time at the start of one."""
        divisor, origin = 0, self.origin()
        for moments in self.begins, self.stops:
            for first in range(0, len(moments), 2**16):
                offsets = moments[first : first + 2**16] - origin
                if not ((np.rint(offsets) == offsets).all() and abs(offsets).max() < 2**62):
                    raise InputError(
                        "the times have fractions, so the step is unknown; give a window"
                    )
                if divisor != 1:
                    divisor = np.gcd.reduce(offsets.astype(np.int64), initial=divisor)
        return float(divisor)


def windows(
    table: Table, clock: str, until: str | None, window: Any, start: Any, end: Any, format: Any
) -> Windows:
    """Cut the times in the column `clock`, and any ends in the column `until`, into windows."""
    format = format or _digits_format(table.text(clock))
    width, unit = (0.0, "") if window is None else lengths.parse(window, "window")
    if format or dates.is_date(table.text(clock)[0]):
        columns = [dates.read(table, name, format) for name in (clock, until) if name]
        return _dated_windows(table, columns, start, end, width, unit)
    begins = _numbers(table, clock)
    stops = _numbers(table, until) if until else begins[:0]
    _check_order(table, begins, stops)
    times = _Times(begins, stops, _number(start, "start"), _number(end, "end"))
    if unit and max(-begins.min(), begins.max()) > LATEST_SECONDS:
        raise InputError(
            f"{table.path}: the times are too large to be seconds; "
            "give the window as a plain number, in their own unit"
        )
    width = width or times.divisor() or 1.0
    timing = {"window": width, "unit": unit, "start": float(times.origin())}
    if unit == "months":
        times = _in_months(_Times(*(part * dates.SECOND for part in times)))
    return Windows(*_cut(table, times, width), timing)


def is_time(cell: str | None) -> bool:
    """Say whether a cell is a number or a date."""
    return cell is not None and (lengths.number(cell) is not None or dates.is_date(cell))


def _dated_windows(
    table: Table, columns: list[dates.Dates], start: Any, end: Any, width: float, unit: str
) -> Windows:
    """Cut days and months by the local calendar, and shorter windows by the time elapsed."""
    begins = columns[0]
    nothing = dates.Dates(begins.local[:0], None, begins.missing[:0])
    parts = [begins, *(columns[1:] or [nothing])]
    parts += [
        nothing if value is None else _in_zone(_date(value, what), begins)
        for value, what in ((start, "start"), (end, "end"))
    ]
    local, elapsed = _Times(*(p.local for p in parts)), _Times(*(p.elapsed for p in parts))
    _check_order(table, elapsed.begins, elapsed.stops)
    if not width:
        width = local.divisor() / dates.SECOND
        if _is_monthly(local.begins, width):
            months = _Times(*(np.floor(part) for part in _in_months(local)))
            width, unit = months.divisor(), "months"
        elif width % DAY or not width:
            width = elapsed.divisor() / dates.SECOND or 1.0
            if width % 1:
                raise InputError("the times have fractions, so the step is unknown; give a window")
    origin = int(local.start[0] if len(local.start) else local.begins[elapsed.begins.argmin()])
    timing: dict[str, Any] = {"window": width, "unit": unit or "seconds"}
    timing["start"] = datetime.datetime(1970, 1, 1) + datetime.timedelta(microseconds=origin)
    if unit == "months":
        return Windows(*_cut(table, _in_months(local), width), timing)
    if width % DAY == 0:
        return Windows(*_cut(table, local, width * dates.SECOND), timing)
    first, last, final = _cut(table, elapsed, width * dates.SECOND)
    if begins.offsets is not None:
        gained = (begins.offsets - (origin - elapsed.origin())) / (width * dates.SECOND)
        timing["clock_changes"] = _clock_changes(first, np.rint(gained), final * width)
    return Windows(first, last, final, timing)


def _cut(table: Table, times: _Times, width: float) -> tuple[Floats, Floats, float]:
    origin, slack = times.origin(), 0.0
    if times.begins.dtype == float:
        # A decimal time is held a little off, and more so the larger it is: 0.3 / 0.1 is under 3.
        slack = 1e-9 + 2 * np.spacing(max(-times.begins.min(), times.begins.max())) / width

    def floor(offsets: np.ndarray) -> Floats:
        windows = offsets / width
        windows += slack
        return np.floor(windows, out=windows)

    first = last = floor(times.begins - origin)
    if len(times.stops):
        last = np.maximum(first, -floor(origin - times.stops) - 1)
    final = floor(times.end - origin)[0] if len(times.end) else last.max()
    if final < 0:
        raise InputError(f"{table.path}: the end comes before the start; change one")
    return first, last, final


def _check_order(table: Table, begins: np.ndarray, stops: np.ndarray) -> None:
    if len(stops) and (stops < begins).any():
        table.refuse(int((stops < begins).argmax()), "the contact ends before it starts")


def _numbers(table: Table, name: str) -> np.ndarray:
    """Read floats, or integers where floats would round them, as they would nanoseconds."""
    values = table.numbers(name)
    if values.max() < _EXACT_AS_FLOAT:
        return values
    whole = table.text(name).cast(pl.Int64, strict=False)
    return values if whole.has_nulls() else whole.to_numpy()


def _number(value: Any, what: str) -> np.ndarray:
    """Read the start or end of a log of numbers. A date stands for its Unix time."""
    if value is None:
        return np.empty(0)
    text = str(value)
    if (found := lengths.number(text)) is not None:
        return np.array([int(text) if re.fullmatch(r"\d{1,18}|1\d{18}", text) else found])
    return _date(text, what, "a number, or a date").elapsed / dates.SECOND


def _date(value: Any, what: str, kind: str = "a date") -> dates.Dates:
    cells = pl.Series([str(value)])
    try:
        return dates.parse(cells, _digits_format(cells))
    except dates.DateError:
        raise InputError(
            f"the {what} is {cells[0]!r}; give {kind} such as 2024-03-01 08:00"
        ) from None


def _in_zone(moment: dates.Dates, log: dates.Dates) -> dates.Dates:
    """Give a typed date the offset of the nearest contact. Without its own, it is local time."""
    if log.offsets is None:
        return moment._replace(local=moment.elapsed, offsets=None)
    offset = log.offsets[[abs(log.local - moment.local).argmin()]]
    local = moment.local if moment.offsets is None else moment.elapsed + offset
    return moment._replace(local=local, offsets=offset)


def _clock_changes(steps: Floats, gained: Floats, seconds: float) -> list[tuple[int, int]]:
    """List the changes of offset, unless they are too many to be those of one place."""
    order = np.argsort(steps, kind="stable")
    changes = order[np.flatnonzero(np.diff(gained[order], prepend=0))]
    if len(changes) > 2 + seconds / (90 * DAY):
        return []
    return [(max(0, int(steps[row])), int(gained[row])) for row in changes]


def _is_monthly(moments: np.ndarray, divisor: float) -> bool:
    """Say whether dates are a month or more apart, which no fixed length of time fits."""
    if not 3600 <= divisor < 28 * DAY:
        return False
    gaps = np.diff(np.unique(moments))
    return len(gaps) > 0 and gaps.min() >= (28 * DAY - 3600) * dates.SECOND


def _in_months(times: _Times) -> _Times:
    """Turn microseconds into calendar months and their fractions, from the start of a month."""

    def months(moments: np.ndarray) -> Floats:
        exact = np.clip(moments, -1e18, 1e18).astype(np.int64).astype("datetime64[us]")
        whole = exact.astype("datetime64[M]")
        return whole.astype(np.int64) + (exact - whole) / np.timedelta64(32, "D")

    converted = _Times(*map(months, times))
    return converted._replace(start=np.floor([converted.origin()]))


def _digits_format(column: pl.Series) -> str | None:
    """Return the format of dates written as digits alone, like 20240301, if all are."""
    format = _DIGITS.get(len(column[0])) if re.fullmatch(r"(19|20)\d+", column[0]) else None
    if not format or column.str.len_bytes().n_unique() > 1:
        return None
    try:
        dates.parse(column, format)
    except dates.DateError:
        return None
    return format
