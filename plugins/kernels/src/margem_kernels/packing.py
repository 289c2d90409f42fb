"""Rows in the layout that makes their inner products fastest.

Dense rows go to BLAS. Narrow rows that are mostly zero skip their zeros in a compiled loop,
whether they came as an array or as a sparse matrix. Wide sparse rows stay with SciPy.
"""

from typing import Any, NamedTuple

import numpy as np

from margem import Floats, InputError, Ints, Matrix, compiled

_NARROW = 2048
_MOSTLY_ZERO = 0.2
_WORTH_COMPRESSING = 2**15


class Compressed(NamedTuple):
    """Row r lies in `spans[r, 0]:spans[r, 1]`, so choosing rows copies no values."""

    spans: Ints
    indices: Ints
    values: np.ndarray


class Packed:
    """Rows as an array, `Compressed` or a CSR matrix, with their squared lengths."""

    __slots__ = ("rows", "shape", "squares")

    def __init__(self, rows: Any, squares: np.ndarray, width: int) -> None:
        self.rows, self.squares, self.shape = rows, squares, (len(squares), width)

    def __getitem__(self, which: Any) -> Packed:
        rows = self.rows
        if isinstance(rows, Compressed):
            rows = Compressed(_take(rows.spans, which), rows.indices, rows.values)
        else:
            rows = _take(rows, which)
        return Packed(rows, self.squares[which], self.shape[1])


def _take(rows: Matrix, which: Any) -> Matrix:
    """Index rows; `take` does it several times faster than brackets."""
    quick = isinstance(rows, np.ndarray) and not isinstance(which, slice)
    return rows.take(which, axis=0) if quick else rows[which]


def squares(rows: Matrix) -> Floats:
    """Return the squared length of each row."""
    if isinstance(rows, np.ndarray):
        return np.einsum("ij,ij->i", rows, rows, dtype=float)
    return np.asarray(rows.multiply(rows).sum(axis=1), float).ravel()


def pack(rows: Matrix, dtype: type, centre: Floats | None = None) -> Packed:
    """Lay out `rows - centre` in the given precision."""
    count, width = rows.shape
    narrow, large = width <= _NARROW, count * width >= _WORTH_COMPRESSING
    if not isinstance(rows, np.ndarray):
        if centre is None and large and rows.nnz <= _MOSTLY_ZERO * count * width:
            return _pack_sparse(rows.tocsr(), dtype)
        rows = rows.toarray()
    if centre is None:
        rows = np.ascontiguousarray(rows, dtype)
    else:
        rows = np.subtract(rows, centre, out=np.empty(rows.shape, dtype))
    lengths: np.ndarray = squares(rows).astype(dtype, copy=False)
    if narrow and large and _share(rows) <= _MOSTLY_ZERO:
        places = np.flatnonzero(rows != 0)
        starts = np.searchsorted(places, np.arange(count + 1) * width)
        return Packed(_compressed(starts, places % width, rows.ravel()[places]), lengths, width)
    return Packed(rows, lengths, width)


def _share(rows: np.ndarray) -> float:
    """Estimate the share of entries that are not zero."""
    return float(np.mean(rows[:: 1 + len(rows) // 256] != 0))


def _pack_sparse(rows: Matrix, dtype: type) -> Packed:
    width, lengths = rows.shape[1], np.asarray(squares(rows), np.dtype(dtype))
    if width > _NARROW:
        return Packed(rows.astype(dtype, copy=False), lengths, width)
    return Packed(_compressed(rows.indptr, rows.indices, rows.data.astype(dtype)), lengths, width)


def _compressed(starts: np.ndarray, indices: np.ndarray, values: np.ndarray) -> Compressed:
    spans = np.column_stack([starts[:-1], starts[1:]]).astype(np.int64)
    return Compressed(spans, indices.astype(np.int64), values)


def transposed(basis: Packed) -> Matrix:
    """Return a matrix with a column for each row of the basis."""
    if isinstance(basis.rows, np.ndarray):
        return basis.rows.T
    if not isinstance(basis.rows, Compressed):
        return basis.rows.T.tocsr()
    columns = np.zeros(basis.shape[::-1], basis.squares.dtype)
    _scatter(*basis.rows, columns)
    return columns


def products(left: Packed, columns: Matrix) -> np.ndarray:
    """Return `left @ columns` as a new array in row order."""
    if left.shape[1] != columns.shape[0]:
        raise InputError(
            f"a kernel cannot compare rows of {left.shape[1]} and of {columns.shape[0]} features"
        )
    if not isinstance(left.rows, Compressed):
        tile = left.rows @ columns
        return np.ascontiguousarray(tile) if isinstance(tile, np.ndarray) else tile.toarray()
    tile = np.empty((left.shape[0], columns.shape[1]), columns.dtype)
    _combine(*left.rows, np.ascontiguousarray(columns), tile)
    return tile


@compiled
def _scatter(spans: Ints, indices: Ints, values: np.ndarray, columns: np.ndarray) -> None:
    for row in range(len(spans)):
        for k in range(spans[row, 0], spans[row, 1]):
            columns[indices[k], row] += values[k]


@compiled(reorder=True)
def _combine(
    spans: Ints, indices: Ints, values: np.ndarray, columns: np.ndarray, tile: np.ndarray
) -> None:
    """Add up the rows of `columns` that each sparse row names, four at a time."""
    for row in range(len(spans)):
        out, k, end = tile[row], spans[row, 0], spans[row, 1]
        for j in range(len(out)):
            out[j] = 0
        while k + 4 <= end:
            a, b = columns[indices[k]], columns[indices[k + 1]]
            c, d = columns[indices[k + 2]], columns[indices[k + 3]]
            p, q, r, s = values[k], values[k + 1], values[k + 2], values[k + 3]
            for j in range(len(out)):
                out[j] += p * a[j] + q * b[j] + r * c[j] + s * d[j]
            k += 4
        for rest in range(k, end):
            a, p = columns[indices[rest]], values[rest]
            for j in range(len(out)):
                out[j] += p * a[j]
