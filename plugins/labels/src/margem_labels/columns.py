"""Raw columns of numbers and text, and their coding as a matrix that a learner can use."""

import logging
from collections.abc import Collection, Sequence
from typing import Any, TypedDict

import attrs
import numpy as np

from margem import Floats, InputError, Matrix
from margem_labels import matrices
from margem_labels.labelling import is_missing

log = logging.getLogger("margem")

_FEW_CATEGORIES = 32


@attrs.frozen(eq=False)
class Columns:
    """The features of a file, or of a data frame that has text."""

    numbers: Matrix
    """The columns that are not text, in order. NaN is an empty cell."""
    texts: dict[str, Any] = attrs.field(factory=dict)
    """A polars series for each text column."""
    names: list[str] | None = None

    def __len__(self) -> int:
        return int(self.numbers.shape[0])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.numbers.shape[1] + len(self.texts)


class Coding(TypedDict):
    """A number x becomes (x - offset) / unit. After the numbers comes a 0/1 for each category."""

    categories: dict[str, list[str]]
    fill: Floats | None
    offset: Floats | None
    unit: Floats | None


def from_frame(frame: Any, names: Sequence[str], text: Collection[str], guess: bool) -> Columns:
    """Split a pandas or polars frame. With `guess`, any column that is not numbers is text."""
    import polars as pl

    numbers, texts = [], {}
    for name in names:
        cells = np.asarray(frame[name])
        if name not in text and (column := _floats(cells)) is not None:
            numbers.append(column)
        elif name in text or guess:
            words = ["" if is_missing(cell) else str(cell) for cell in cells.tolist()]
            texts[name] = pl.Series(words, dtype=pl.String)
        else:
            raise InputError(f"the column {name!r} held numbers in training; give numbers")
    table = np.column_stack(numbers) if numbers else np.empty((len(frame), 0))
    return Columns(table, texts, list(names))


def learn_coding(columns: Columns, scale: bool | str, fill: bool) -> Coding:
    """Find the categories, the means that fill empty cells, and the scaling."""
    numbers, means = columns.numbers, None
    if fill and isinstance(numbers, np.ndarray):
        means = np.nansum(numbers, axis=0) / np.maximum((~np.isnan(numbers)).sum(axis=0), 1)
    numbers = _filled(numbers, means)
    offset = unit = None
    if scale and numbers.shape[1]:
        scaling = _standard_scaling if isinstance(numbers, np.ndarray) else _sparse_scaling
        offset, unit = scaling(numbers, scale != "auto")
    categories = {name: _categories(cells) for name, cells in columns.texts.items()}
    if not (numbers.shape[1] or any(categories.values())):
        raise InputError("no column can be learned from; give numbers, or text that repeats")
    return Coding(categories=categories, fill=means, offset=offset, unit=unit)


def coded(columns: Columns, coding: Coding) -> Matrix:
    """Return the checked matrix. A category that training did not see counts as none."""
    numbers, offset, unit = columns.numbers, coding["offset"], coding["unit"]
    if not isinstance(numbers, np.ndarray) and offset is not None:
        numbers = numbers.toarray()
    numbers = _filled(numbers, coding["fill"])
    if unit is not None and isinstance(numbers, np.ndarray):
        numbers = (numbers - (0.0 if offset is None else offset)) / unit
    elif unit is not None:
        numbers = numbers.copy()
        numbers.data /= unit[numbers.indices]
    return _with_indicators(numbers, columns, coding) if coding["categories"] else numbers


def warn_if_lopsided(columns: Columns) -> None:
    if isinstance(columns.numbers, np.ndarray):
        ranges = np.ptp(columns.numbers, axis=0)
        if (ranges := ranges[ranges > 0]).size and ranges.max() > 100 * ranges.min():
            log.warning(
                "columns range over %.3g to %.3g, so the kernel barely sees the narrow ones; "
                "--set scale=true evens them",
                ranges.min(),
                ranges.max(),
            )


def verify(coding: Coding | None, width: int) -> None:
    """Check a coding from a model file against the count of raw columns."""
    if coding:
        shape = (width - len(coding["categories"]),)
        for array in coding["fill"], coding["offset"], coding["unit"]:
            if array is not None and (array.shape, array.dtype) != (shape, float):
                raise ValueError("the scaling does not fit the columns")


def raw_rows(rows: Matrix, coding: Coding | None) -> Matrix:
    """Return coded rows with their numbers as they were given."""
    if not coding or coding["unit"] is None:
        return rows
    offset, unit = _padded(coding, rows.shape[1])
    if isinstance(rows, np.ndarray) or offset.any():
        return (rows if isinstance(rows, np.ndarray) else rows.toarray()) * unit + offset
    return rows.multiply(unit).tocsr()


def raw_weights(weights: Floats, coding: Coding) -> tuple[Floats, Floats]:
    """Return rows of weights for the numbers as they were given, and what each bias loses."""
    offset, unit = _padded(coding, weights.shape[1])
    return weights / unit, weights @ (offset / unit)


def effects(weights: Floats, coding: Coding | None) -> Floats:
    """Return raw weights per scaled unit, in which they can be compared."""
    return weights * _padded(coding, weights.shape[-1])[1] if coding else weights


def _padded(coding: Coding, width: int) -> tuple[Floats, Floats]:
    offset, unit = np.zeros(width), np.ones(width)
    for whole, part in (offset, coding["offset"]), (unit, coding["unit"]):
        if part is not None:
            whole[: len(part)] = part
    return offset, unit


def coded_names(names: Sequence[str], coding: Coding | None) -> list[str]:
    """Name each column of the coded matrix."""
    categories = coding["categories"] if coding else {}
    indicators = [f"{name}={word}" for name, words in categories.items() for word in words]
    return [name for name in names if name not in categories] + indicators


def _floats(cells: np.ndarray) -> Floats | None:
    try:
        return cells.astype(float)
    except TypeError, ValueError:
        return None


def _filled(numbers: Matrix, means: Floats | None) -> Matrix:
    if means is not None and isinstance(numbers, np.ndarray):
        numbers = np.where(np.isnan(numbers), means, numbers)
    matrices.check_finite(numbers, "X")
    return numbers


def _standard_scaling(numbers: Floats, always: bool) -> tuple[Floats | None, Floats | None]:
    """Give mean 0 and variance 1 to all but 0/1 columns, unless all are near unit size already."""
    low, high = numbers.min(axis=0), numbers.max(axis=0)
    varies = high > low
    if not (always or max(high.max(), -low.min()) > 10 or (high - low < 0.1)[varies].any()):
        return None, None
    flags = ((numbers == 0) | (numbers == 1)).all(axis=0)
    deviation = numbers.std(axis=0)
    unit = np.where(varies & ~flags & (deviation > 0), deviation, 1.0)
    return np.where(flags, 0.0, numbers.mean(axis=0)), unit


def _sparse_scaling(numbers: Matrix, always: bool) -> tuple[None, Floats | None]:
    """Divide each column by its largest magnitude, which keeps zeros zero."""
    sizes = np.abs(numbers.data)
    if not always and 0.1 <= sizes.max(initial=0.0) <= 10:
        return None, None
    largest = np.zeros(numbers.shape[1])
    np.maximum.at(largest, numbers.indices, sizes)
    return None, np.where(largest > 0, largest, sizes.max(initial=0.0) or 1.0)


def _categories(cells: Any) -> list[str]:
    """List a column's words; of many, such as people's names, only those that repeat."""
    words = cells.unique()
    if len(words) > _FEW_CATEGORIES:
        words = cells.filter(cells.is_duplicated()).unique()
    return sorted(words.to_list())


def _with_indicators(numbers: Floats, columns: Columns, coding: Coding) -> Matrix:
    """Append the 0/1 columns. The result is sparse where they would be mostly zeros."""
    import polars as pl
    from scipy.sparse import csr_array

    count, width = numbers.shape
    places, values = [np.broadcast_to(np.arange(width), numbers.shape)], [numbers]
    for name, words in coding["categories"].items():
        codes = columns.texts[name].cast(pl.Enum(words), strict=False)
        if codes.has_nulls() and 1 < len(words) <= _FEW_CATEGORIES:
            new = columns.texts[name].filter(codes.is_null())
            log.warning("%s has %d values not seen in training, such as %r", name, len(new), new[0])
        if words:
            places.append(width + codes.to_physical().fill_null(0).to_numpy().astype(np.int64))
            values.append(codes.is_not_null().to_numpy())
            width += len(words)
    index, value = np.column_stack(places), np.column_stack(values)
    starts = np.arange(count + 1) * index.shape[1]
    matrix = csr_array((value.ravel(), index.ravel(), starts), shape=(count, width))
    return matrix.toarray() if width <= 4 * index.shape[1] + _FEW_CATEGORIES else matrix
