"""Read delimited tables as people and spreadsheets save them, and write them back."""

import functools
import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

import attrs
import numpy as np
import polars as pl

from margem import delimited, files
from margem.arrays import Floats, Ints
from margem.errors import InputError

log = logging.getLogger("margem")

type Columns = Mapping[str, Any] | pl.DataFrame

_MISSING = ["na", "n/a", "#n/a", "nan", "null", "none", "?", "-"]
_DECIMAL_COMMA = r"^[-+]?\d*,\d+([eE][-+]?\d+)?$"
_COMMA_GROUPS = r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"
_POINT_GROUPS = r"^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$"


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
        return next((self._keys[key] for key in map(name_key, aliases) if key in self._keys), None)

    @functools.cached_property
    def _keys(self) -> dict[str, str]:
        return {name_key(name): name for name in self.names}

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
        numeric = self._parse(name).is_not_nan().fill_null(False)
        if not (count := int(numeric.sum())):
            return 0.0
        return count / (count + int((~_is_missing(self.frame[name].filter(~numeric))).sum()))

    def numbers(self, name: str, *, missing: bool = False) -> Floats:
        """Return a column as finite floats. An empty or NA cell is refused, or NaN if `missing`."""
        values = self._parse(name).to_numpy(writable=True)
        bad = ~np.isfinite(values)
        if missing and bad.any():
            bad[bad] = ~_is_missing(self.frame[name].filter(bad)).to_numpy()
        if bad.any():
            cell = self.frame[name][row := int(bad.argmax())]
            self.refuse(
                row, f"{name} is {'empty' if cell is None else repr(cell[:40])}; give a number"
            )
        return values

    @functools.cached_property
    def _has_decimal_commas(self) -> bool:
        """Whether the first rows show that the file marks decimals with commas alone."""
        if self.separator != ";":
            return False
        cells = pl.concat(self.frame.head(200).get_columns())
        decimals = cells.filter(cells.str.contains(r"^[-+]?[\d.,]+$"))
        return decimals.str.contains(",", literal=True).any() and _points_group(decimals)

    def _parse(self, name: str) -> pl.Series:
        """Read numbers with a decimal point or comma, and with grouping where that is plain."""
        column = self.frame[name]
        if self._has_decimal_commas and _points_group(column):
            column = column.str.replace_all(".", "", literal=True)
        parsed = column.cast(pl.Float64, strict=False)
        if parsed.null_count() == column.null_count():
            return parsed
        if not column.filter(parsed.is_null()).str.contains(r"^−|^[-+]?[\d.,][\d\s.,'’]").any():
            return parsed
        column = column.str.replace("−", "-", literal=True)
        spaced = column.str.contains(r"^[-+]?\d{1,3}([\s'’]\d{3})+([.,]\d*)?$").fill_null(False)
        column = column.str.replace_all(r"[\s'’]", "").zip_with(spaced, column)
        numbers = column.filter(column.str.contains(r"^[-+]?[\d.,]+([eE][-+]?\d+)?$"))
        commas, points = (numbers.filter(numbers.str.contains(mark)) for mark in (",", r"\."))
        if points.str.contains(r"\..*[.,]").any() and _points_group(points):
            column = column.str.replace_all(".", "", literal=True)
        elif commas.str.contains(r",.*[.,]").any() and commas.str.contains(_COMMA_GROUPS).all():
            column = column.str.replace_all(",", "", literal=True)
        elif commas.str.contains(_DECIMAL_COMMA).any():
            grouped = commas.str.contains(_COMMA_GROUPS).all()
            if len(points) or (grouped and self.separator != ";"):
                row = column.str.contains(_DECIMAL_COMMA).arg_true()[0]
                self.refuse(
                    row,
                    f"the comma in {name} {column[row]!r} may mark decimals or thousands; "
                    "save the numbers with a decimal point and no grouping",
                )
        return column.str.replace(",", ".").cast(pl.Float64, strict=False)


def name_key(name: str) -> str:
    """Reduce a column's name to what matters: no case, spaces, hyphens or underscores."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def warn_of_case(distinct: pl.Series, source: str) -> None:
    """Say so if two names differ only in case, since they may or may not mean one thing."""
    folded = distinct.str.to_lowercase()
    if (twins := folded.filter(folded.is_duplicated())).len():
        pair = distinct.filter(folded == twins.min()).sort()
        log.warning("%s has both %r and %r, which count as different", source, *pair[:2])


def read_table(path: files.PathLike, *, header: bool | None = None) -> Table:
    """Read a table, whatever its separator, skipping titles, comments and empty rows.

    Unless `header` says, the first row is a header if none of its cells is a number.
    """
    content = files.read_utf8(path)
    try:
        shape = delimited.find_shape(content, header)
    except ValueError as error:
        raise InputError(f"{path} holds no table; give rows of separated values") from error
    delimited.check_comments(path, content, shape)
    content, top = delimited.body_of(content, shape)  # Rebinding frees the first copy.
    frame, lines = delimited.split(path, content, top, shape)
    if not frame.height:
        raise InputError(f"{path} has no rows of data")
    table = Table(str(path), frame, lines, shape.separator.decode(), shape.names is not None)
    return attrs.evolve(table, frame=_named(table, shape.names))


def write_table(path: files.PathLike, columns: Columns, separator: str = ",") -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    write_blocks(path, [columns], separator)


def write_blocks(path: files.PathLike, blocks: Iterable[Columns], separator: str = ",") -> None:
    """Write one table from blocks of rows, each as it comes. The first names the columns."""
    with files.writing(path) as stream:
        for number, block in enumerate(blocks):
            frame = block if isinstance(block, pl.DataFrame) else pl.DataFrame(dict(block))
            frame = pl.DataFrame([_inert(column) for column in frame])
            frame.columns = _inert(pl.Series(frame.columns, dtype=pl.String)).to_list()
            firsts = pl.Series(frame.columns[:1])  # Quotes keep these from reading as comments.
            if frame.dtypes[0] == pl.String:
                firsts = firsts.append(frame.to_series())
            style: Any = "non_numeric" if firsts.str.contains("^[#%]").any() else "necessary"
            for start in range(0, max(frame.height, 1), 2**20):
                rows, top = frame.slice(start, 2**20), not number and not start
                text = rows.write_csv(separator=separator, include_header=top, quote_style=style)
                stream.write(text.encode())


def _inert(column: pl.Series) -> pl.Series:
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    column = column.cast(pl.String)
    if not (risky := column.str.contains(r"(?s)^[=+\-@\t\r].")).any():
        return column
    risky &= column.cast(pl.Float64, strict=False).is_null()
    return ("'" + column).zip_with(risky.fill_null(False), column).alias(column.name)


def _points_group(column: pl.Series) -> bool:
    """Say whether every point in a column could part thousands."""
    return column.filter(column.str.contains(".", literal=True)).str.contains(_POINT_GROUPS).all()


def _is_missing(column: pl.Series) -> pl.Series:
    return column.str.to_lowercase().is_in(_MISSING).fill_null(True)


def _named(table: Table, header: Sequence[str] | None) -> pl.DataFrame:
    """Name the columns, and drop those with neither a name nor a value."""
    named: dict[str, pl.Series] = {}
    seen = set()
    for number, column in enumerate(table.frame):
        name = header[number] if header and number < len(header) else ""
        if not name and column.null_count() == len(column):
            continue
        if header and number >= len(header):
            table.refuse(column.is_not_null().arg_true()[0], delimited.too_wide(table.separator))
        name = name or column.name
        if (key := name_key(name)) in seen:
            raise InputError(f"{table.path} has two columns named {name!r}; rename one")
        seen.add(key)
        named[name] = column
    return pl.DataFrame(named)
