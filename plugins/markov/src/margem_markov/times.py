"""Read times as numbers or dates, and cut them into windows."""

import re

import numpy as np
import polars as pl

from margem import Floats, InputError
from margem.tables import Table

_UNITS = {"s": 1, "min": 60, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y", "%d-%b-%Y"),
    *("%d %B %Y", "%B %d, %Y", "%B %d %Y"),
)
_CLOCKS = (
    "",
    " %H:%M",
    " %H:%M:%S%.f",
    " %I:%M %p",
    " %I:%M:%S %p",
    " %H:%M:%S%.f%#z",
    " %H:%M%#z",
)


def is_time(cell: str | None) -> bool:
    """Say whether a cell is a number or a date."""
    return cell is not None and (_number(cell) is not None or bool(_formats(cell)))


def is_date(cell: str | None) -> bool:
    return cell is not None and _number(cell) is None and is_time(cell)


def read_times(table: Table, name: str, spelling: str | None = None) -> Floats:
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


def moment(value: float | str, what: str) -> float:
    """Read one time that a user typed."""
    text = str(value)
    if (number := _number(text)) is not None:
        return number
    readings = {_dates(pl.Series([text]), form)[0] for form in _formats(text)}
    if len(readings) != 1:
        raise InputError(f"{what} is {text!r}; give a number or a date such as 2024-03-01 08:00")
    return readings.pop() / 1e6


def window_length(window: float | str | None, offsets: Floats) -> float:
    """Read a window such as 20, "5min" or "1d"; None is the largest that divides every offset."""
    if window is None:
        whole = np.rint(offsets)
        if not (np.array_equal(whole, offsets) and abs(whole).max() < 2**62):
            raise InputError("the times have fractions, so the step is unknown; give a window")
        steps = whole.astype(np.int64)
        guess = np.gcd.reduce(steps[:1000])
        return float(guess if guess == 1 else np.gcd.reduce(steps) or 1)
    typed = re.fullmatch(r"(.*?)\s*([a-z]*)", str(window).strip().lower())
    number = _number(typed[1]) if typed else None
    if not typed or number is None or number <= 0 or (typed[2] or "s") not in _UNITS:
        raise InputError(f"the window is {window!r}; give a positive length such as 20, 5min or 1d")
    return number * _UNITS[typed[2] or "s"]


def _number(text: str) -> float | None:
    return (
        float(text.replace(",", "."))
        if re.fullmatch(r"[-+]?\d*[.,]?\d+(e[-+]?\d\d?)?", text.lower())
        else None
    )


def _formats(cell: str) -> list[str]:
    """List the spellings that read a cell as a date."""
    if not re.search(r"\d[-/., ].*\d", cell):
        return []
    sample = pl.Series([cell])
    days = [day for day in _DAYS if ("%Y" in day) == bool(re.search(r"\d{4}", cell[:18]))]
    forms = [day + clock for day in days for clock in _CLOCKS if (":" in cell) == bool(clock)]
    return [form for form in forms if not _dates(sample, form).has_nulls()]


def _dates(column: pl.Series, spelling: str) -> pl.Series:
    if "T" not in spelling:
        column = column.str.replace(r"(\d)T(\d)", "$1 $2")
    try:
        return column.str.to_datetime(spelling, strict=False, time_unit="us").dt.epoch("us")
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"the time format {spelling!r} is not valid; try %d/%m/%Y %H:%M"
        ) from error
