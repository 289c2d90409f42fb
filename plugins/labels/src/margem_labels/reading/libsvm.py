"""Read LIBSVM files: `label index:value ...` on each line.

A compiled scan reads the indices and sets the labels and values apart, for polars to convert.
"""

import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
import polars as pl

from margem import Floats, InputError, Ints, Matrix, compiled, files, limits
from margem.tables import Table

log = logging.getLogger("margem")

_BLOCK = 2**24
_LINE = re.compile(
    rb"(?m)^[ \t]*([^\s:#]+[ \t]+)?(qid:\d+ +)?\d+:[^\s:,;]+([ \t]+\d+:|[ \t]*(#|$))"
)
_ARFF = re.compile(rb"(?i)(\s*+(%.*)?\n)*+\s*@relation\s")
_NEWLINE, _SPACE, _HASH, _COMMA, _COLON, _ZERO, _Q, _I, _D = b"\n #,:0qid"
_MALFORMED, _TOO_LARGE = 1, 2


class Entries(NamedTuple):
    """Rows as a file has them. `table` holds each row's label and line number."""

    table: Table
    counts: Ints
    indices: np.ndarray
    values: Floats

    def refuse(self, entry: int, message: str) -> NoReturn:
        self.table.refuse(int(np.searchsorted(self.counts.cumsum(), entry, "right")), message)


def content_of(path: Path) -> bytes | None:
    """Return a LIBSVM file's bytes, or None if the file is something else."""
    if files.suffix(path) in (".csv", ".tsv"):
        return None
    content = files.read_utf8(path)
    if _ARFF.match(content, 0, 2**16):
        raise InputError(
            f"{path} is an ARFF file, which margem does not read; save it as CSV with a header"
        )
    named = files.suffix(path) in (".svm", ".libsvm", ".svmlight")
    return content if named or _LINE.search(content, 0, 2**16) else None


def parse(path: Path, content: bytes) -> list[Entries]:
    """Return a file's rows in blocks, so that Ctrl-C never waits long."""
    blocks, start, line = [], 0, 1
    while start < len(content):
        end = content.find(b"\n", start + _BLOCK) + 1 or len(content)
        block, line = _block(path, np.frombuffer(content, np.uint8, end - start, start), line)
        blocks.append(block)
        start = end
    if not any(len(block.table) for block in blocks):
        raise InputError(f"{path} has no rows of data")
    return blocks


def measure(
    blocks: Iterable[Entries], first_index: int | None, precomputed: bool, width: int | None
) -> dict[str, Any]:
    """Return the layout of files: the first index, the width, and the storage.

    `width` is that of a fitted model. For a precomputed kernel LIBSVM starts row i with `0:i`,
    and the indices from 1 are the training rows.
    """
    lowest, highest, entries, rows, path = 1, 0, 0, 0, ""
    serials = []
    for block in blocks:
        lowest = min(lowest, int(block.indices.min(initial=1)))
        highest = max(highest, int(block.indices.max(initial=0)))
        entries, rows, path = entries + len(block.values), rows + len(block.table), block.table.path
        serials.append(block.values[block.indices == 0])
    if not entries:
        raise InputError(f"{path} has no features; give index:value pairs")
    numbers, wanted = np.concatenate(serials), np.arange(1, rows + 1)
    square = lowest == 0 and highest == (width or rows) and first_index is None
    if square and precomputed:
        if not (width or np.array_equal(numbers, wanted)):
            raise InputError(f"the rows of {path} must start with 0:1, 0:2 and so on; sort them")
        return {"first_index": 1, "width": highest, "dense": True, "serial_numbers": True}
    if square and np.array_equal(np.sort(numbers), wanted):
        raise InputError(
            f"{path} holds a precomputed kernel, since row i starts with 0:i; train with "
            "--kernel precomputed, or with --set first_index=0 if these are features"
        )
    first_index = lowest if first_index is None else first_index
    found = highest + 1 - first_index
    return {
        "first_index": first_index,
        "width": width or found,
        "dense": 3 * entries > rows * found,
    }


def assemble(blocks: Sequence[Entries], layout: dict[str, Any]) -> Matrix:
    """Return the rows as a matrix of the layout's width. Later columns were never learned."""
    from scipy.sparse import csr_array

    first, width = layout["first_index"], layout["width"]
    if layout.get("serial_numbers"):
        blocks = list(map(_without_serial_numbers, blocks))
    for block in blocks:
        if not (finite := np.isfinite(block.values)).all():
            index = block.indices[entry := int(finite.argmin())]
            block.refuse(entry, f"the value at index {index} is not a finite number; give one")
        if block.indices.min(initial=first) < first:
            remedy = "count from 1 here too, or train with first_index=0"
            block.refuse(int(block.indices.argmin()), f"index 0, but the first is 1; {remedy}")
    indices = np.concatenate([block.indices for block in blocks]) - np.int32(first)
    starts = np.concatenate([[0], *(block.counts for block in blocks)]).cumsum()
    starts = starts.astype(np.int32 if len(indices) < 2**31 else np.int64)
    shape = len(starts) - 1, max(width, int(indices.max(initial=0)) + 1)
    matrix = csr_array((np.concatenate([b.values for b in blocks]), indices, starts), shape=shape)
    if not matrix.has_canonical_format:
        _refuse_repeats(blocks)
        matrix.sort_indices()
    if shape[1] > width:
        log.warning("indices above %d were not in training, and are left out", width - 1 + first)
        matrix.resize(shape[0], width)
    if not layout["dense"]:
        return matrix
    limits.check(shape[0] * width, limits.ARRAY_VALUES, "values", "Split the file.")
    return matrix.toarray()


def _without_serial_numbers(block: Entries) -> Entries:
    kept, rows = block.indices > 0, np.arange(len(block.counts)).repeat(block.counts)
    counts = np.bincount(rows[kept], minlength=len(block.counts))
    return Entries(block.table, counts, block.indices[kept], block.values[kept])


def _refuse_repeats(blocks: Sequence[Entries]) -> None:
    for block in blocks:
        keys = np.sort((np.arange(len(block.counts)) << 32).repeat(block.counts) + block.indices)
        if (repeats := np.flatnonzero(keys[1:] == keys[:-1])).size:
            block.refuse(repeats[0], f"index {keys[repeats[0]] % 2**32} appears twice; keep one")


def _block(path: Path, text: np.ndarray, first_line: int) -> tuple[Entries, int]:
    """Parse whole lines, and return them with the number of the next."""
    breaks = int(np.count_nonzero(text == _NEWLINE))
    rows, indices = np.zeros((2, breaks + 1), np.int64), np.empty(len(text) // 3 + 1, np.int32)
    words = np.empty((2, len(text) + 2), np.uint8)
    fault, at, count, entries, *ends = _scan(text, limits.FEATURES, rows, indices, words)
    if fault:
        token = text[at : at + 40].tobytes().split()[0].decode(errors="replace")
        cause = f"has an index over the limit of {limits.FEATURES:,}; number the features from 1"
        raise InputError(
            f"{path}, line {first_line + np.count_nonzero(text[:at] == _NEWLINE)}: {token!r} "
            + (cause if fault == _TOO_LARGE else "is not index:value; write a pair such as 3:0.5")
        )
    labels = _column(words[0, : ends[0]], pl.String).alias("label").to_frame()
    table = Table(str(path), labels, rows[0, :count] + first_line, " ", False)
    values = _column(words[1, : ends[1]], pl.Float64).to_numpy()
    block = Entries(table, rows[1, :count], indices[:entries], values)
    return block, first_line + breaks


def _column(words: np.ndarray, kind: Any) -> pl.Series:
    """Convert a word on each line. One that is empty or does not convert is null."""
    options: dict[str, Any] = {"separator": " ", "quote_char": None, "ignore_errors": True}
    return pl.read_csv(b"word\n" + words.data, schema={"word": kind}, **options).to_series()


@compiled
def _scan(
    text: np.ndarray, limit: int, rows: Ints, indices: np.ndarray, words: np.ndarray
) -> tuple[int, int, int, int, int, int]:
    """Fill in each row's line and length, the indices, and the text of labels and of values.

    Return a fault and its place, the counts of rows and entries, and the ends of both texts.
    """
    size, labels, values = len(text), words[0], words[1]
    at = line = count = entries = label_end = value_end = 0
    in_row = False
    while at <= size:
        if at == size or text[at] == _NEWLINE:
            if in_row:
                labels[label_end], rows[0, count] = _NEWLINE, line
                label_end, count, in_row = label_end + 1, count + 1, False
            at, line = at + 1, line + 1
        elif text[at] <= _SPACE:
            at += 1
        elif text[at] == _HASH:
            while at < size and text[at] != _NEWLINE:
                at += 1
        else:
            start, index = at, 0
            while at < size and _ZERO <= text[at] < _COLON:
                index = min(10 * index + (text[at] - _ZERO), limit + 1)
                at += 1
            if start < at < size - 1 and text[at] == _COLON and _in_word(text[at + 1]):
                if index > limit:
                    return _TOO_LARGE, start, 0, 0, 0, 0
                at, value_end = _copy_word(text, at + 1, values, value_end)
                values[value_end], indices[entries] = _NEWLINE, index
                value_end, entries = value_end + 1, entries + 1
                rows[1, count] += 1
            elif _is_query(text, start):
                at, _ = _copy_word(text, start, values, value_end)
            else:
                follows = in_row and (label_end == 0 or labels[label_end - 1] != _COMMA)
                at, label_end = _copy_word(text, start, labels, label_end)
                for place in range(start, at):
                    if follows or rows[1, count] or text[place] == _COLON:
                        return _MALFORMED, start, 0, 0, 0, 0
            in_row = True
    return 0, 0, count, entries, label_end, value_end


@compiled(lean=True, inner=True)
def _in_word(byte: int) -> bool:
    return byte > _SPACE and byte != _HASH


@compiled
def _copy_word(text: np.ndarray, at: int, target: np.ndarray, end: int) -> tuple[int, int]:
    while at < len(text) and _in_word(text[at]):
        target[np.uint64(end)] = text[np.uint64(at)]
        at, end = at + 1, end + 1
    return at, end


@compiled
def _is_query(text: np.ndarray, at: int) -> bool:
    """Spot SVMlight's `qid:`, which is skipped."""
    return bool(
        at + 3 < len(text)
        and text[at] == _Q
        and text[at + 1] == _I
        and text[at + 2] == _D
        and text[at + 3] == _COLON
    )
