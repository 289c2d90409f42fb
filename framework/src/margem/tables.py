"""Read delimited tables as people and spreadsheets save them, and write them back."""

import csv
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import attrs
import numpy as np
import polars as pl

from margem import files
from margem.arrays import Floats, Ints
from margem.errors import InputError

_SEPARATORS = ("\t", ";", ",", "|", " ")
_SAMPLE_LINES = 200
_MISSING = ["na", "n/a", "#n/a", "nan", "null", "none", "?"]
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


@attrs.frozen(eq=False)
class Table:
    """A table's cells as trimmed text; an empty cell is null. Methods convert and check them."""

    path: str
    frame: pl.DataFrame
    lines: Ints
    """The line of the file on which each row stands."""
    separator: str
    has_header: bool
    """Without one, the columns are named 1, 2 and so on."""

    def __len__(self) -> int:
        return self.frame.height

    @property
    def names(self) -> list[str]:
        return self.frame.columns

    def find(self, *aliases: str) -> str | None:
        """Return the column called by the first alias that matches, in any case or spacing."""
        known = {name_key(name): name for name in self.names}
        return next((known[key] for key in map(name_key, aliases) if key in known), None)

    def need(self, *aliases: str) -> str:
        """Do as `find`, but refuse a table without the column."""
        if (name := self.find(*aliases)) is None:
            found = f"its columns are {', '.join(self.names[:20])}"
            raise InputError(
                f"{self.path} has no column named {' or '.join(aliases)}; "
                + (found if self.has_header else "add a header row")
            )
        return name

    def refuse(self, row: int, message: str) -> NoReturn:
        """Raise an error that names the file and a row's line."""
        raise InputError(f"{self.path}, line {self.lines[row]}: {message}")

    def text(self, name: str, *, missing: bool = False) -> pl.Series:
        """Return a column as text. An empty cell is refused, or is null if `missing`."""
        column = self.frame[name]
        if not missing and column.has_nulls():
            self.refuse(column.is_null().arg_true()[0], f"{name} is empty; fill it in")
        return column

    def numeric_share(self, name: str) -> float:
        """Return the share of a column's filled cells that are numbers."""
        filled = int((~_is_missing(self.frame[name])).sum())
        return int(self._parse(name).is_not_nan().sum()) / filled if filled else 0.0

    def numbers(self, name: str, *, missing: bool = False) -> Floats:
        """Return a column as finite floats. An empty or NA cell is refused, or NaN if `missing`."""
        parsed = self._parse(name)
        values = parsed.fill_null(np.nan).to_numpy(writable=True)
        bad = ~np.isfinite(values)
        if missing and bad.any():
            bad &= ~_is_missing(self.frame[name]).to_numpy()
        if bad.any():
            cell = self.frame[name][row := int(bad.argmax())]
            self.refuse(
                row, f"{name} is {'empty' if cell is None else repr(cell[:40])}; give a number"
            )
        return values

    def _parse(self, name: str) -> pl.Series:
        """Read numbers with a decimal point, or with a decimal comma where that is plain."""
        column = self.frame[name]
        parsed = column.cast(pl.Float64, strict=False)
        if parsed.null_count() == column.null_count():
            return parsed
        commas = column.str.contains(r"^[-+]?\d*,\d+([eE][-+]?\d+)?$").fill_null(False)
        if commas.any():
            grouped = column.filter(commas).str.contains(r"^[-+]?[1-9]\d{0,2},\d{3}$").all()
            points = column.str.contains(".", literal=True).any()
            if points or (grouped and self.separator != ";"):
                row = commas.arg_true()[0]
                self.refuse(
                    row,
                    f"the comma in {name} {column[row]!r} may mark decimals or thousands; "
                    "save the numbers with a decimal point and no grouping",
                )
        return column.str.replace(",", ".").str.replace("−", "-").cast(pl.Float64, strict=False)


def name_key(name: str) -> str:
    """Reduce a column's name to what matters: no case, spaces, hyphens or underscores."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def read_table(path: files.PathLike, *, header: bool | None = None) -> Table:
    """Read a table, whatever its separator, skipping titles, comments and empty rows.

    Unless `header` says, the first row is a header if none of its cells is a number.
    """
    text = files.read_text(path)
    head = text[: 2**22].split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    try:
        separator, first, width = _shape(head)
        names = _split(head[first], separator)
    except (csv.Error, ValueError) as error:
        raise InputError(f"{path} holds no table; give rows of separated values") from error
    if header is None:
        header = not any(_NUMBER.fullmatch(cell) for cell in names)
    start = first + header
    frame = _cells(path, text[sum(len(line) + 1 for line in head[:start]) :], separator, width)
    lines = np.arange(frame.height) + start + 1
    filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    if not filled.all():
        frame, lines = frame.filter(filled), lines[filled.to_numpy()]
    if not frame.height:
        raise InputError(f"{path} has no rows of data")
    table = Table(str(path), frame, lines, separator, header)
    return attrs.evolve(table, frame=_named(table, names if header else None))


def write_table(
    path: files.PathLike, columns: Mapping[str, Any] | pl.DataFrame, separator: str = ","
) -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    frame = columns if isinstance(columns, pl.DataFrame) else pl.DataFrame(dict(columns))
    frame = pl.DataFrame([_inert(column) for column in frame])
    frame.columns = _inert(pl.Series(frame.columns)).to_list()
    files.write_text(path, frame.write_csv(separator=separator))


def _inert(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column
    risky = column.str.contains(r"^[=+\-@\t\r].") & column.cast(pl.Float64, strict=False).is_null()
    return ("'" + column).zip_with(risky.fill_null(False), column).alias(column.name)


def _is_missing(column: pl.Series) -> pl.Series:
    return column.str.to_lowercase().is_in(_MISSING).fill_null(True)


def _split(line: str, separator: str) -> list[str]:
    """Split one line, without the empty cells at its end."""
    line = " ".join(line.split()) if separator == " " else line
    row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _shape(head: Sequence[str]) -> tuple[str, int, int]:
    """Return the separator, the number of the table's first line, and its widest row."""
    rows = {n: line for n, line in enumerate(head) if line.strip(" \t,;|") and line[0] != "#"}
    if not rows:
        raise ValueError("no rows")
    for separator in _SEPARATORS:
        widths = {n: len(_split(line, separator)) for n, line in rows.items()}
        wide = [width for width in widths.values() if width > 1]
        if 2 * len(wide) >= len(rows) or widths[max(rows)] > 1 == widths[min(rows)] < len(wide):
            usual = Counter(wide).most_common(1)[0][0]
            first = next(n for n, width in widths.items() if width >= usual)
            return separator, first, max(wide)
    return ",", min(rows), 1


def _cells(path: files.PathLike, body: str, separator: str, width: int) -> pl.DataFrame:
    """Parse rows as text, with a spare column that catches cells past the expected width."""
    content = body.encode()
    if separator == " " and any(gap in content for gap in (b"  ", b"\n ", b"\t")):
        content = re.sub(rb"(?m)^ ", b"", re.sub(rb"[ \t]+", b" ", content))
    if separator != " " and b' "' in content:
        content = re.sub(
            re.escape(separator.encode()) + rb' +"', separator.encode() + b'"', content
        )
    names = [str(number + 1) for number in range(width + 1)]
    try:
        frame = pl.read_csv(
            separator.join(names).encode() + b"\n" + content.lstrip(b" "),
            separator=separator,
            infer_schema=False,
            truncate_ragged_lines=True,
        )
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"{path} has a quote mark that is not closed or doubled; fix it"
        ) from error
    cells = pl.all().str.strip_chars()
    if b"'" in content:
        cells = cells.str.replace(r"^'([=+\-@])", "$1")
    return frame.select(cells.replace("", None))


def _named(table: Table, header: Sequence[str] | None) -> pl.DataFrame:
    """Name the columns, and drop those with neither a name nor a value."""
    named: dict[str, pl.Series] = {}
    seen = set()
    for number, column in enumerate(table.frame):
        name = header[number] if header and number < len(header) else ""
        if not name and column.null_count() == len(column):
            continue
        if number >= (len(header) if header else table.frame.width - 1):
            table.refuse(
                column.is_not_null().arg_true()[0],
                f"the row has more cells than there are columns; quote any {table.separator!r}",
            )
        name = name or column.name
        if name_key(name) in seen:
            raise InputError(f"{table.path} has two columns named {name!r}; rename one")
        seen.add(name_key(name))
        named[name] = column
    return pl.DataFrame(named)
