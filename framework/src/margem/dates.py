"""Read a column of dates as people spell them. Polars parses; this module chooses the format."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from margem.errors import InputError
from margem.tables import Table

SECOND = 1_000_000
"""Times are counted in microseconds."""

_ISO = r"\d{4}[-/.]\d\d?[-/.]\d\d?([ T]\d\d?:\d\d(:\d\d([.,]\d+)?)?)?"
_ZONE = r"(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)$"
_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y", "%d-%b-%Y"),
    *("%d %B %Y", "%B %d, %Y", "%B %d %Y", "%Y-%m"),
)
_CLOCKS = (" %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p")
_BASIC = ("%Y%m%dT%H%M%S%.f", "%Y%m%dT%H%M")


class DateError(InputError):
    """A cell that cannot be read as a date. `row` is its position in the column."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


class AmbiguousDateError(DateError):
    """The day and the month could be either way round. Give a format, or `day_first`."""


class Dates(NamedTuple):
    """A column of dates, in microseconds since 1970. An empty cell has the value 0."""

    local: np.ndarray
    """The times as a clock on the wall showed them."""
    offsets: np.ndarray | None
    """How far each is ahead of UTC, or None if the cells did not say."""
    missing: np.ndarray
    """A mask of the empty cells."""

    @property
    def elapsed(self) -> np.ndarray:
        """The times in UTC where offsets were given, so that they run on across a clock change."""
        return self.local if self.offsets is None else self.local - self.offsets


def is_date(cell: str | None) -> bool:
    """Say whether a cell is a date in a known spelling. A plain number is not."""
    if cell is None or not re.search(r"\d[-/., ].*\d|\dT\d", cell):
        return False
    return bool(_formats(_split_zones(pl.Series([cell]))[0][0]))


def read(
    table: Table,
    name: str,
    format: str | None = None,
    *,
    day_first: bool | None = None,
    missing: bool = False,
) -> Dates:
    """Parse a table's column, and name the file and line in any error."""
    try:
        return parse(table.text(name, missing=missing), format, day_first=day_first)
    except DateError as error:
        message = f"{table.path}, line {table.lines[error.row]}: {error}"
        raise type(error)(message, error.row) from None


def parse(cells: pl.Series, format: str | None = None, *, day_first: bool | None = None) -> Dates:
    """Parse text with a `strftime` format, or with the one known spelling that fits every cell.

    `day_first` settles dates such as 01/02/2024, which are otherwise refused.
    """
    missing = cells.is_null().to_numpy()
    if missing.all():
        return Dates(np.zeros(len(cells), np.int64), None, missing)
    first = int(missing.argmin())
    text, offsets = _split_zones(cells.fill_null(cells[first]))
    if format:
        formats: list[str | None] = [re.sub(r"\s*(%[#:]*z|%Z|Z|UTC)$", "", format)]
    else:
        unwanted = {True: "%m", False: "%d", None: "%%"}[day_first]
        formats = _formats(text[first])
        formats = [form for form in formats if form and form[:2] != unwanted] or formats
    readings = [_microseconds(text, form) for form in formats]
    if not (whole := [reading for reading in readings if not reading.has_nulls()]):
        best = min(readings, key=pl.Series.null_count, default=None)
        row = first if best is None or best[first] is None else best.is_null().arg_true()[0]
        remedy = f"in the format {format}" if format else "like the others; spell them all alike"
        if not readings:
            remedy = "in a known spelling; save dates as 2024-03-01 08:00"
        raise DateError(f"{cells[row]!r} is not a date {remedy}", row)
    if (differ := ((whole[0] != whole[-1]) & cells.is_not_null()).arg_true()).len():
        raise AmbiguousDateError(
            f"{cells[differ[0]]!r} may have the day or the month first; give the time format, "
            "such as %d/%m/%Y, or save dates as YYYY-MM-DD",
            differ[0],
        )
    filled = ~missing
    return Dates(
        whole[0].to_numpy() * filled, None if offsets is None else offsets * filled, missing
    )


def _split_zones(cells: pl.Series) -> tuple[pl.Series, np.ndarray | None]:
    """Take the offsets off the times. Polars would apply them, and lose the local time."""
    places = cells.str.find(_ZONE)
    zoned = (places > 10).fill_null(False)  # The -01 that ends a bare date is no offset.
    if not zoned.any():
        return cells, None
    if not zoned.all():
        row = (zoned != zoned[0]).arg_true()[0]
        raise DateError(
            f"of {cells[0]!r} and {cells[row]!r}, only one gives its offset from UTC; "
            "give it for every time or for none",
            row,
        )
    zones = cells.str.slice(places)
    offsets = {zone: _offset(zone) for zone in zones.unique()}
    text = cells.str.head(places).str.strip_chars_end()
    return text, zones.replace_strict(offsets, return_dtype=pl.Int64).to_numpy()


def _offset(zone: str) -> int:
    if zone[0] not in "+-":
        return 0
    minutes = 60 * int(zone[1:3]) + int(zone[3:].lstrip(":") or 0)
    return int(f"{zone[0]}{minutes}") * 60 * SECOND


def _formats(cell: str) -> list[str | None]:
    """List the formats that read a cell. None stands for the ISO family, which polars infers."""
    days = [day for day in _DAYS if ("%Y" in day) == bool(re.search(r"\d{4}", cell[:18]))]
    forms: list[str | None] = [day + clock for day in days for clock in _CLOCKS]
    if re.fullmatch(_ISO, cell):
        forms = [None]
    elif ":" not in cell:
        forms = [*days, *_BASIC]
    sample = pl.Series([cell])
    return [form for form in forms if not _microseconds(sample, form).has_nulls()]


def _microseconds(text: pl.Series, format: str | None) -> pl.Series:
    """Parse with one format. A cell that does not fit it gives null."""
    if format is None or format.endswith("%.f"):
        commas = "," not in (format or "") and text.str.contains(",", literal=True).any()
        text = text.str.replace(",", ".", literal=True) if commas else text
    elif "%d" not in format and format.endswith("%m"):
        text, format = text + " 1", format + " %d"
    try:
        return text.str.to_datetime(format, strict=False, time_unit="us").dt.epoch("us")
    except pl.exceptions.PolarsError as error:
        if format is None:
            return text.clear(len(text)).cast(pl.Int64)
        message = f"the time format {format!r} is not valid; try %d/%m/%Y %H:%M"
        raise InputError(message) from error
