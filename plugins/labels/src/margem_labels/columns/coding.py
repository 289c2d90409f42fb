"""Code raw columns as a matrix: fill and scale the numbers, and give each category a 0/1 column."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TypedDict

import numpy as np

from margem import Floats, InputError, Ints, Matrix, Scaling
from margem_labels.columns import matrices, words
from margem_labels.columns.raw import Columns
from margem_labels.columns.statistics import Statistics

log = logging.getLogger("margem")

_FEW_CATEGORIES = 32


class Coding(TypedDict):
    """A number x becomes (x - offset) / unit. The 0/1 columns of the categories come after."""

    categories: dict[str, list[str]]
    fill: Floats | None
    offset: Floats | None
    unit: Floats | None


def learn(
    batches: Iterable[Columns], scale: bool | str, fill: bool, ignore_case: bool | None = None
) -> Coding | None:
    """Find the categories, the means that fill empty cells, and the scaling.

    With `scale="auto"`, columns that are all near unit size stay as they are. The result is None
    if nothing needs to change.
    """
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    statistics, dense, width = None, True, 0
    for batch in batches:
        dense, width = isinstance(batch.numbers, np.ndarray), batch.numbers.shape[1]
        for name, column in batch.texts.items():
            counts[name].update(column.counts())
        if width and (scale or fill):
            own = Statistics.of(batch.numbers)
            statistics = statistics.merged(own) if statistics else own
    categories = {name: _categories(own, name, ignore_case) for name, own in counts.items()}
    if not (width or any(categories.values())):
        raise InputError("no column can be learned from; give numbers, or text that repeats")
    means = statistics.moments.mean if statistics and fill else None
    offset = unit = None
    if statistics and scale:
        find = _standard_scaling if dense else _sparse_scaling
        offset, unit = find(statistics, scale != "auto")
    if not categories and means is None and unit is None:
        return None
    return Coding(categories=categories, fill=means, offset=offset, unit=unit)


def coded(
    columns: Columns,
    coding: Coding | None,
    ignore_case: bool | None = None,
    what: str = "X",
    fillable: bool = True,
) -> Matrix:
    """Return the checked matrix. A category that training did not see counts as none."""
    numbers = columns.numbers
    if coding and coding["offset"] is not None and not isinstance(numbers, np.ndarray):
        numbers = numbers.toarray()
    means = coding["fill"] if coding else None
    if means is not None and isinstance(numbers, np.ndarray):
        numbers = np.where(np.isnan(numbers), means, numbers)
    matrices.check_finite(numbers, what, columns.number_names, fillable=fillable)
    if not coding:
        return numbers
    if coding["unit"] is not None:
        numbers = scaling(coding, numbers.shape[1]).apply(numbers)
        matrices.check_finite(numbers, what, columns.number_names)
    if categories := coding["categories"]:
        codes = {name: _codes(columns, name, own, ignore_case) for name, own in categories.items()}
        return _with_indicators(numbers, codes, categories)
    return numbers


def warn_if_lopsided(numbers: Matrix) -> None:
    """Warn where a kernel would see little of the columns with the narrowest ranges."""
    if isinstance(numbers, np.ndarray):
        ranges = np.ptp(numbers, axis=0)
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


def coded_width(coding: Coding | None, width: int) -> int:
    """Return the columns of the matrix that `width` raw columns become."""
    return width + sum(len(own) - 1 for own in coding["categories"].values()) if coding else width


def coded_names(names: Sequence[str], coding: Coding | None) -> list[str]:
    """Name each column of the coded matrix."""
    categories = coding["categories"] if coding else {}
    indicators = [f"{name}={word}" for name, own in categories.items() for word in own]
    return [name for name in names if name not in categories] + indicators


def raw_rows(rows: Matrix, coding: Coding | None) -> Matrix:
    """Return coded rows with their numbers as they were given."""
    if not coding or coding["unit"] is None:
        return rows
    offset, unit = scaling(coding, rows.shape[1])
    if isinstance(rows, np.ndarray) or offset.any():
        return (rows if isinstance(rows, np.ndarray) else rows.toarray()) * unit + offset
    return rows.multiply(unit).tocsr()


def effects(weights: Floats, coding: Coding | None) -> Floats:
    """Return raw weights per scaled unit, in which they can be compared."""
    return weights * scaling(coding, weights.shape[-1]).unit if coding else weights


def scaling(coding: Coding, width: int) -> Scaling:
    """Return the scaling of the first `width` coded columns. It leaves the categories alone."""
    offset, unit = np.zeros(width), np.ones(width)
    for whole, part in (offset, coding["offset"]), (unit, coding["unit"]):
        if part is not None:
            whole[: len(part)] = part
    return Scaling(offset, unit)


def _standard_scaling(found: Statistics, always: bool) -> tuple[Floats | None, Floats | None]:
    """Give mean 0 and variance 1 to all but 0/1 columns, unless all are near unit size already."""
    varies = found.high > found.low
    narrow = (found.high - found.low < 0.1)[varies].any()
    if not (always or found.magnitude.max() > 10 or narrow):
        return None, None
    deviation = found.deviation
    unit = np.where(varies & ~found.binary & (deviation > 0), deviation, 1.0)
    return np.where(found.binary, 0.0, found.moments.mean), unit


def _sparse_scaling(found: Statistics, always: bool) -> tuple[None, Floats | None]:
    """Divide each column by its largest magnitude, which keeps zeros zero."""
    largest = found.magnitude
    if not always and 0.1 <= largest.max() <= 10:
        return None, None
    return None, np.where(largest > 0, largest, largest.max() or 1.0)


def _categories(counts: Counter[str], name: str, ignore_case: bool | None) -> list[str]:
    """List a column's words; of many, such as people's names, only those that repeat."""
    if len(counts) > _FEW_CATEGORIES:
        counts = Counter({word: count for word, count in counts.items() if count > 1})
    return words.vocabulary(counts, ignore_case, f"the column {name!r}")


def _codes(columns: Columns, name: str, known: list[str], ignore_case: bool | None) -> Ints:
    """Return the category of each cell in a column, or -1."""
    column = columns.texts[name]
    used, places = np.flatnonzero(np.bincount(column.codes)), np.empty(len(column.spellings), int)
    spellings = [column.spellings[place] for place in used.tolist()]
    places[used] = words.places_in(known, spellings, ignore_case)
    codes = places[column.codes]
    new = np.flatnonzero(codes < 0)
    if len(new) and len(known) > 1 and (len(known) <= _FEW_CATEGORIES or len(new) == len(codes)):
        example = column.spellings[column.codes[new[0]]]
        log.warning("%s has %d values not seen in training, such as %r", name, len(new), example)
    return codes


def _with_indicators(
    numbers: Floats, codes: dict[str, Ints], categories: dict[str, list[str]]
) -> Matrix:
    """Append the 0/1 columns. The result is sparse where they would be mostly zeros."""
    from scipy.sparse import csr_array

    count, width = numbers.shape
    places, values = [np.broadcast_to(np.arange(width), numbers.shape)], [numbers]
    for name, known in categories.items():
        if known:
            places.append(width + np.maximum(codes[name], 0))
            values.append(np.where(codes[name] >= 0, 1.0, 0.0))
            width += len(known)
    index, value = np.column_stack(places), np.column_stack(values)
    starts = np.arange(count + 1) * index.shape[1]
    matrix = csr_array((value.ravel(), index.ravel(), starts), shape=(count, width))
    return matrix.toarray() if width <= 4 * index.shape[1] + _FEW_CATEGORIES else matrix
