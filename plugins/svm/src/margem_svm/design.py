"""The matrix of a linear problem, in standard units: row i is yᵢ·((xᵢ - centre) / scale, 1)."""

from typing import NamedTuple

import numpy as np

from margem import Floats, InputError, Ints, Matrix, Threads, compiled

_MOSTLY_ZERO = 0.2
_BAND = 2**18


class Design(NamedTuple):
    matrix: Matrix
    centre: Floats
    scale: Floats

    @classmethod
    def of(cls, rows: Matrix, signs: Floats) -> Design:
        count, width = rows.shape
        dense = isinstance(rows, np.ndarray)
        share = np.mean(rows[:: 1 + count // 256] != 0) if dense else rows.nnz / count / width
        if share <= _MOSTLY_ZERO and count > 1000:
            return cls._sparse(rows, signs)
        matrix = np.empty((count, width + 1))
        rows = rows if dense else rows.toarray()
        centre = rows.mean(axis=0)
        features = np.subtract(rows, centre, out=matrix[:, :-1])
        scale = _scale(np.einsum("ij,ij->j", features, features) / count, centre)
        matrix[:, -1] = 1
        features /= scale
        matrix *= signs[:, None]
        return cls(matrix, centre, scale)

    @classmethod
    def _sparse(cls, rows: Matrix, signs: Floats) -> Design:
        from scipy import sparse

        count, width = rows.shape
        matrix = sparse.hstack([compressed(rows), compressed(np.ones((count, 1)))], format="csr")
        matrix.sum_duplicates()
        filled = np.maximum(np.bincount(matrix.indices, minlength=width + 1), 1)
        scale = _scale(np.bincount(matrix.indices, matrix.data**2, width + 1) / filled, 0.0)
        matrix.data *= np.repeat(signs, np.diff(matrix.indptr)) / scale[matrix.indices]
        return cls(matrix, np.zeros(width), scale[:-1])


def compressed(rows: Matrix) -> Matrix:
    """Return rows as a CSR matrix; from an array, several times faster than SciPy does."""
    from scipy.sparse import csr_array

    if not isinstance(rows, np.ndarray):
        return rows
    (count, width), places = rows.shape, np.flatnonzero(rows != 0)
    starts = np.searchsorted(places, np.arange(count + 1) * width)
    kind = np.int32 if max(len(places), width) < 2**31 - count else np.int64
    arrays = rows.ravel()[places], (places % width).astype(kind), starts.astype(kind)
    return csr_array(arrays, shape=rows.shape)


def _scale(squares: Floats, centre: Floats | float) -> Floats:
    if not np.isfinite(squares).all():
        raise InputError("the features are too large to square; scale them down")
    scale = np.sqrt(squares)
    return np.where(scale > 1e-13 * np.abs(centre) + 1e-100, scale, 1 + np.abs(centre))


def weighted_square(matrix: Matrix, weights: Floats, threads: Threads) -> Floats:
    """Return Mᵀ·diag(weights)·M, for weights that are not negative."""
    width, used = matrix.shape[1], np.flatnonzero(weights != 0)
    if not isinstance(matrix, np.ndarray):
        triangle = np.zeros((width, width))
        arrays = matrix.indptr, matrix.indices, matrix.data
        for start in range(0, len(used), 4096):
            _add_outer(*arrays, used[start : start + 4096], weights, triangle)
        return triangle + np.tril(triangle, -1).T
    step = max(_BAND // width, 256)

    def part(numbers: Ints) -> Floats:
        total = np.zeros((width, width))
        for start in range(0, len(numbers), step):
            band = matrix[numbers[start : start + step]]
            band *= np.sqrt(weights[numbers[start : start + step], None])
            total += band.T @ band
        return total

    return np.sum(threads.each(part, np.array_split(used, min(1 + len(used) // step, 8))), axis=0)


@compiled
def _add_outer(
    starts: Ints, indices: Ints, values: Floats, used: Ints, weights: Floats, triangle: Floats
) -> None:
    for row in used:
        for k in range(starts[row], starts[row + 1]):
            line, factor = triangle[indices[k]], weights[row] * values[k]
            for other in range(starts[row], k + 1):
                line[np.uint64(indices[other])] += factor * values[np.uint64(other)]
