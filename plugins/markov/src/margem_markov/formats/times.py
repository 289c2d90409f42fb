"""Read times as numbers or dates, and cut them into windows."""

import re
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from margem import Floats, InputError
from margem.tables import Table

_DAY = 86400
_SECONDS = {"s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_SECONDS |= {"d": _DAY, "day": _DAY, "w": 7 * _DAY, "week": 7 * _DAY}
_MONTHS = {"mo": 1, "month": 1, "y": 12, "year": 12}
_LATEST_SECONDS = 1e11
_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y", "%d-%b-%Y"),
    *("%d %B %Y", "%B %d, %Y", "%B %d %Y", "%Y-%m"),
)
_CLOCKS = (
    *("", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p"),
    *(" %H:%M:%S%.f%#z", " %H:%M%#z", " %H:%M:%S%.f UTC"),
)
_DIGITS = {6: "%Y%m", 8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


class Windows(NamedTuple):
    """The first and last window of each contact, and the last one observed, counted from 0."""

    first: Floats
    last: Floats
    final: float
    width: float
    unit: str


def windows(
    table: Table, clock: str, until: str | None, window: Any, start: Any, end: Any, spelling: Any
) -> Windows:
    """Cut a log's times into windows, from `start` or its first time to `end` or its last."""
    spelling = spelling or _digits_format(table.text(clock))
    dated = bool(spelling) or is_date(table.text(clock)[0])
    begins = _read(table, clock, spelling)
    stops = _read(table, until, spelling) if until else begins[:0]
    if until and (stops < begins).any():
        table.refuse(int((stops < begins).argmax()), "the contact ends before it starts")
    origin = begins.min() if start is None else _moment(start, "the start", dated)
    close = origin if end is None else _moment(end, "the end", dated)
    if window is None:
        width = _divisor(np.append(begins, stops) if until else begins, origin)
        unit = "months" if dated and _is_monthly(begins, width) else ""
    else:
        width, unit = _length(window)
    if unit and max(-begins.min(), begins.max()) > _LATEST_SECONDS:
        raise InputError(
            f"{table.path}: the times are too large to be seconds; "
            "give the window as a plain number, in their own unit"
        )
    if unit == "months":
        begins, stops, close = _in_months(begins), _in_months(stops), _in_months(close)
        origin = np.floor(_in_months(origin))
        width = width if window else _divisor(np.floor(np.append(begins, stops)), origin)
    first = _floor(np.subtract(begins, origin, out=begins), width)
    last = np.maximum(first, -_floor(origin - stops, width) - 1) if until else first
    final = last.max() if end is None else _floor(np.array([close - origin]), width)[0]
    if final < 0:
        raise InputError(f"{table.path}: the end comes before the start; change one")
    return Windows(first, last, final, width, unit or "seconds" * dated)


def number(text: str) -> float | None:
    plain = re.fullmatch(r"[-+]?\d*[.,]?\d+(e[-+]?\d\d?)?", text.lower())
    return float(text.replace(",", ".")) if plain else None


def is_time(cell: str | None) -> bool:
    """Say whether a cell is a number or a date."""
    return cell is not None and (number(cell) is not None or bool(_formats(cell)))


def is_date(cell: str | None) -> bool:
    return cell is not None and number(cell) is None and is_time(cell)


def _read(table: Table, name: str, spelling: str | None) -> Floats:
    """Return a column of numbers as it is, and one of dates as seconds since 1970."""
    column = table.text(name)
    if not (spelling or is_date(column[0])):
        return table.numbers(name)
    readings = [_dates(column, form) for form in ([spelling] if spelling else _formats(column[0]))]
    whole = [reading for reading in readings if not reading.has_nulls()]
    if not whole:
        row = min(readings, key=pl.Series.null_count).is_null().arg_true()[0]
        table.refuse(row, f"{column[row]!r} is not a date like the others; spell them all alike")
    if (differ := (whole[0] != whole[-1]).arg_true()).len():
        table.refuse(
            differ[0],
            f"{column[differ[0]]!r} may have the day or the month first; give the time format, "
            "such as %d/%m/%Y, or save dates as YYYY-MM-DD",
        )
    return whole[0].to_numpy() / 1e6


def _moment(value: float | str, what: str, dated: bool) -> float:
    """Read one time that a user typed."""
    text = str(value)
    digits = _digits_format(pl.Series([text])) if dated else None
    if not dated and (found := number(text)) is not None:
        return found
    readings = {_dates(pl.Series([text]), f)[0] for f in ([digits] if digits else _formats(text))}
    if len(readings) != 1:
        kind = "a date" if dated else "a number, or a date"
        raise InputError(f"{what} is {text!r}; give {kind} such as 2024-03-01 08:00")
    return readings.pop() / 1e6


def _length(window: float | str) -> tuple[float, str]:
    """Read a window such as 20, "5min" or "1mo": in the log's units, seconds or months."""
    typed = re.fullmatch(r"(.*?)\s*([a-z]*)", str(window).strip().lower(), re.DOTALL)
    assert typed is not None
    count, word = number(typed[1]), typed[2].removesuffix("s") or typed[2]
    for unit, sizes in ("", {"": 1}), ("seconds", _SECONDS), ("months", _MONTHS):
        if count and count > 0 and word in sizes:
            return count * sizes[word], unit
    raise InputError(
        f"the window is {window!r}; give a positive length such as 20, 5min, 1h, 1d, 1w or 1mo"
    )


def _divisor(moments: Floats, origin: float) -> float:
    """Return the longest window that puts every time at the start of one."""
    divisor = 0
    for first in range(0, len(moments), 2**16):
        offsets = moments[first : first + 2**16] - origin
        if not (np.array_equal(np.rint(offsets), offsets) and abs(offsets).max() < 2**62):
            raise InputError("the times have fractions, so the step is unknown; give a window")
        if divisor != 1:
            divisor = np.gcd.reduce(offsets.astype(np.int64), initial=divisor)
    return float(divisor or 1)


def _is_monthly(seconds: Floats, divisor: float) -> bool:
    """Say whether dates are a month or more apart, which no fixed length of time fits."""
    shortest = 28 * _DAY - 3600
    return 3600 <= divisor < shortest <= np.diff(np.unique(seconds)).min(initial=np.inf) < np.inf


def _in_months(seconds: Any) -> Any:
    moments = np.clip(seconds, -1e15, 1e15).astype(np.int64).astype("datetime64[s]")
    months = moments.astype("datetime64[M]")
    return months.astype(np.int64) + (moments - months) / np.timedelta64(32, "D")


def _floor(offsets: Floats, width: float) -> Floats:
    """Replace offsets with their windows, in place; 0.3 / 0.1 is in window 3."""
    offsets /= width
    offsets += 1e-7
    return np.floor(offsets, out=offsets)


def _digits_format(column: pl.Series) -> str | None:
    """Return the spelling of dates written as digits alone, like 20240301, if all are."""
    form = _DIGITS.get(len(column[0])) if re.fullmatch(r"(19|20)\d+", column[0]) else None
    alike = form and column.str.len_bytes().n_unique() == 1
    return form if form and alike and not _dates(column, form).has_nulls() else None


def _formats(cell: str) -> list[str]:
    """List the spellings that read a cell as a date."""
    if not re.search(r"\d[-/., ].*\d", cell):
        return []
    sample = pl.Series([cell])
    days = [day for day in _DAYS if ("%Y" in day) == bool(re.search(r"\d{4}", cell[:18]))]
    forms = [day + clock for day in days for clock in _CLOCKS if (":" in cell) == bool(clock)]
    return [form for form in forms if not _dates(sample, form).has_nulls()]


def _dates(column: pl.Series, spelling: str) -> pl.Series:
    if not re.search(r"T(?!C)", spelling):
        column = column.str.replace(r"(\d)T(\d)", "$1 $2")
    if spelling in ("%Y-%m", "%Y%m"):
        column, spelling = column + " 1", spelling + " %d"
    try:
        return column.str.to_datetime(spelling, strict=False, time_unit="us").dt.epoch("us")
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"the time format {spelling!r} is not valid; try %d/%m/%Y %H:%M"
        ) from error
