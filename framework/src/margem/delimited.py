"""Find the table in a text file, and split it into cells. `margem.tables` is the interface."""

import csv
import functools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from margem import limits
from margem.arrays import Ints
from margem.errors import InputError

_SEPARATORS = (b"\t", b";", b",", b"|")
_SAMPLE_ROWS, _SAMPLE_BYTES = 200, 2**18
_BLOCK = 2**18
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_QUOTED = re.compile(rb'(?<![^\n\t;,| ])"(?:[^"]++|"")*+"')
_COMMENT = re.compile(rb"^(?:#+|%+)(?:[ \t].*)?$")


class Shape(NamedTuple):
    """Where a table's rows start, and how they are laid out."""

    separator: bytes
    start: int
    """The offset of the first row of data."""
    width: int
    names: list[str] | None


class _Row(NamedTuple):
    start: int
    text: bytes
    """The row, with every quoted cell masked."""


def find_shape(content: bytes, header: bool | None) -> Shape:
    """Judge from the first rows. Raises ValueError if there are none."""
    lines = _sample(content)
    rows = [row for row in lines if row.text.strip(b" \t,;|") and not _COMMENT.match(row.text)]
    if not rows:
        raise ValueError("no rows")
    separator = _separator(rows)
    first = _first_row(content, rows, separator)
    top, widths = rows[first], [_width(row, separator) for row in rows[first:]]
    names, width = _cells(content, top, separator), max(widths)
    if len(widths) >= 10 and widths.count(widths[0]) == len(widths) - 1 and separator != b" ":
        width = widths[0]  # Where one row alone has further cells, that row is at fault.
    if header is None:
        # A data frame without names saves 0, 1, 2 and so on.
        counting = len(names) > 2 and names == [str(n) for n in range(len(names))]
        fractions = any(b"." in row.text for row in rows[first:])
        header = not _has_number(names) or (counting and fractions)
        above = lines[max(lines.index(top) - 1, 0)]
        if not header and _COMMENT.match(above.text) and separator != b" ":  # As NumPy saves it.
            names = _cells(content, above, separator)
            if len(names) == width > 1 and not _has_number(names):
                return Shape(separator, top.start, width, _uncommented(names))
    if not header:
        return Shape(separator, top.start, width, None)
    return Shape(separator, top.start + len(top.text) + 1, width, _uncommented(names))


def check_comments(path: object, content: bytes, shape: Shape) -> None:
    """Refuse a comment among the rows that could as well be a row, such as `# 1,52.1,4.3`."""
    if shape.separator == b" " or not (b"\n# " in content or b"\n% " in content):
        return
    for found in re.compile(rb"(?m)^[#%] .*").finditer(_masked(content), shape.start):
        cells = [cell.strip() for cell in found[0].decode().split(shape.separator.decode())]
        if len(cells) == shape.width and _has_number(cells[1:]):
            line = content.count(b"\n", 0, found.start()) + 1
            raise InputError(
                f"{path}, line {line}: this could be a comment or a row. Start a comment "
                "with ##, or put a row's first cell in double quotes."
            )


def body_of(content: bytes, shape: Shape) -> tuple[bytes, int]:
    """Return the rows of data under a first row of full width, and that row's line.

    A file that starts with such a row is not copied. Any other gets one in place of its top.
    """
    above, top = content.count(b"\n", 0, shape.start), content[: content.find(b"\n") + 1]
    full = top.count(shape.separator) + 1 == shape.width and shape.separator != b" "
    if above <= 1 and full and top[:1].isalnum() and b'"' not in top:
        return _tidied(content, shape.separator), 1
    names = shape.separator.join([b"_"] * shape.width)
    body = b"".join([names, b"\n", memoryview(content)[shape.start :]])
    return _tidied(body, shape.separator), above


def split(path: object, body: bytes, top: int, shape: Shape) -> tuple[pl.DataFrame, Ints]:
    """Return the trimmed cells of every row that is not empty, and the line of each."""
    separator = shape.separator
    count = sum(int(np.count_nonzero(codes[:_BLOCK] == 10)) for codes in _blocks(body))
    count += not body.endswith(b"\n")
    limits.check(count * shape.width, limits.ARRAY_VALUES, f"cells in {path}", "Split the file.")
    frame = _parse(path, body, shape, top)
    frame.columns = [str(number + 1) for number in range(frame.width)]
    lines = np.arange(top, top + frame.height)
    if frame.height != count and b'"' in body:
        breaks = pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True).fill_null(0))
        lines[1:] += frame.select(breaks).to_series().to_numpy().cumsum(dtype=np.int64)[:-1]
    if shape.start or not top:
        frame, lines = frame[1:], lines[1:]
    if any(mark in body for mark in {b" ", b"\t", b'"', b"'"} - {separator}) or not body.isascii():
        cells = pl.all().str.strip_chars()
        if not body.isascii():  # A non-breaking space looks like any other.
            cells = cells.str.replace_all("[\u00a0\u2007\u202f]", " ")
        if b"'" in body:  # Undo the guard against formulas.
            cells = cells.str.replace(r"^'([=+\-@])", "$1")
        frame = frame.select(cells.replace("", None))
    if all(column.has_nulls() for column in frame):
        filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        frame, lines = frame.filter(filled), lines[filled.to_numpy()]
    return frame, lines


def _sample(content: bytes) -> list[_Row]:
    """Return the first lines: a few hundred past any comments, or fewer if they are long."""
    size = _SAMPLE_BYTES
    while True:
        lines = _masked(content[:size]).split(b"\n")
        rows, start, count = [], 0, 0
        for text in lines if size >= len(content) else lines[:-1]:
            rows.append(_Row(start, text))
            start += len(text) + 1
            count += bool(text.strip(b" \t,;|")) and not _COMMENT.match(text)
            if count == _SAMPLE_ROWS:
                break
        if count >= 10 or size >= len(content):
            return rows
        size *= 4


def _masked(content: bytes) -> bytes:
    """Overwrite quoted cells, so that each separator and line break left is a real one."""
    return _QUOTED.sub(lambda found: b"q" * len(found[0]), content)


def _width(row: _Row, separator: bytes) -> int:
    return len(row.text.split()) if separator == b" " else row.text.count(separator) + 1


def _separator(rows: Sequence[_Row]) -> bytes:
    """Choose the one that gives the most rows the same width. Spaces are the last resort."""
    for candidates in (_SEPARATORS, (b" ",)):
        agreeing = {}
        for separator in candidates:
            widths = [_width(row, separator) for row in rows]
            wide = Counter(width for width in widths if width > 1)
            if 2 * wide.total() >= len(rows) or (len(rows) < 8 and min(widths[-2:]) > 1):
                agreeing[separator] = max(wide.values())
        if agreeing:
            return max(agreeing, key=lambda separator: agreeing[separator])
    return b","


def _first_row(content: bytes, rows: Sequence[_Row], separator: bytes) -> int:
    """Skip titles: rows of one cell, and rows of another width that stand above a header."""
    trimmed = [_Row(row.start, row.text.rstrip(b" " + separator)) for row in rows]
    widths = [_width(row, separator) for row in trimmed]
    usual = Counter(reversed(widths)).most_common(1)[0][0]
    if usual == 1:
        several = _width(rows[-1], separator) > 1
        return next((n for n, width in enumerate(widths) if several and width > 1), 0)
    full = widths.index(usual)
    numeric = [_has_number(_cells(content, row, separator)) for row in rows[: full + 2]]
    for number, row in enumerate(rows[:full]):
        cells = [cell for cell in _cells(content, row, separator) if cell]
        if all(map(_NUMBER.fullmatch, cells)):
            title = _width(row, separator) == 1
        elif len(cells) == 1 or separator == b" ":
            title = True
        elif widths[number] < usual:
            title = not numeric[full] or (widths[full - 1] > usual and not numeric[full - 1])
        else:
            title = not numeric[full] and numeric[-1] and any(numeric[number:full])
        if not title:
            return number
    return full


def _cells(content: bytes, row: _Row, separator: bytes) -> list[str]:
    """Split one row, without the empty cells at its end."""
    text = content[row.start : row.start + len(row.text)].decode()
    text = " ".join(text.split() if separator == b" " else text.split("\n"))
    try:
        cells = next(csv.reader([text], delimiter=separator.decode(), skipinitialspace=True), [])
    except csv.Error:  # A cell too long to be a name or a number.
        cells = row.text.decode().split(separator.decode())
    cells = [cell.strip()[cell.startswith(("'=", "'+", "'-", "'@")) :] for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _has_number(cells: Sequence[str]) -> bool:
    return any(map(_NUMBER.fullmatch, cells))


def _uncommented(names: list[str]) -> list[str]:
    return [names[0].lstrip("#% ") or names[0], *names[1:]] if names else names


def _tidied(body: bytes, separator: bytes) -> bytes:
    """Blank the comments, and close the gaps that the parser would take for cells or text."""
    if any(mark in body and b"\n" + mark in body for mark in (b"#", b"%")):
        body = re.sub(b"(?m)(%s)|%s" % (_QUOTED.pattern, _COMMENT.pattern), rb"\1", body)
    if separator == b" ":
        body = body.replace(b"\t", b" ")
        if _has_gaps(body):
            while b"  " in body:
                body = body.replace(b"  ", b" ")
            body = body.replace(b"\n ", b"\n").replace(b" \n", b"\n").rstrip(b" ")
    elif b'"' in body and (separator + b" " in body or b" " + separator in body or b'" \n' in body):
        edge = b"[\n" + re.escape(separator) + b"]"
        cell = b'(?<=%s) *+("(?:[^"]++|"")*+") *(?=%s|$)' % (edge, edge)
        body = re.sub(cell, rb"\1", body) if b' "' in body or b'" ' in body else body
    return body


def _blocks(body: bytes) -> Iterator[np.ndarray]:
    """Yield blocks that overlap by a byte. NumPy scans them much sooner than a text search."""
    codes = np.frombuffer(body, np.uint8)
    return (codes[start : start + _BLOCK + 1] for start in range(0, len(body), _BLOCK))


def _has_gaps(body: bytes) -> bool:
    """Say whether two blanks meet."""
    blanks = (codes <= 32 for codes in _blocks(body))
    return body.endswith(b" ") or any((blank[1:] & blank[:-1]).any() for blank in blanks)


def _parse(path: object, body: bytes, shape: Shape, skipped: int) -> pl.DataFrame:
    """Parse quickly. Only if that fails is the text searched, for the line to blame."""
    separator = shape.separator.decode()
    read = functools.partial(pl.read_csv, separator=separator, has_header=False, infer_schema=False)
    try:
        return read(body)
    except pl.exceptions.PolarsError:
        masked = _masked(body)
    mark = re.escape(shape.separator)
    wide = b"(?m)^(?:[^%s\n]*+%s){%d}[ %s]*+[^\n]" % (mark, mark, shape.width, mark)
    # A quote mark inside a cell, as in 5", is plain text if no cell is quoted.
    literal = masked == body and not re.search(b'(?m)(?:^|%s)"' % mark, body)
    if not literal and (stray := masked.find(b'"')) >= 0:
        line = body.count(b"\n", 0, stray) + skipped
        raise InputError(f"{path}, line {line}: a quote mark is not closed or doubled; mend it")
    if found := re.search(wide, masked):
        line = body.count(b"\n", 0, found.start()) + skipped
        raise InputError(f"{path}, line {line}: {too_wide(separator)}")
    try:
        return read(body, truncate_ragged_lines=True, quote_char=None if literal else '"')
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path} has a quote mark inside a cell; double it") from error


def too_wide(separator: str) -> str:
    return f"the row has more cells than there are columns; quote any {separator!r}"
