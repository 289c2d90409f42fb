"""Check a matrix once, and hand out its rows."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from margem import Floats, InputError, Ints, Matrix, limits


class SparseRow(NamedTuple):
    columns: Ints
    values: Floats
    width: int


class MatrixRows(Sequence[Any]):
    """A checked matrix, as a sequence of flat arrays or of `SparseRow`."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return iter(self.matrix) if isinstance(self.matrix, np.ndarray) else super().__iter__()

    def __getitem__(self, number: Any) -> Any:
        matrix = self.matrix
        if isinstance(number, slice):
            return MatrixRows(matrix[number])
        if isinstance(matrix, np.ndarray):
            return matrix[number]
        number = range(len(self))[number]
        span = slice(matrix.indptr[number], matrix.indptr[number + 1])
        return SparseRow(matrix.indices[span].astype(np.int64), matrix.data[span], matrix.shape[1])


def stacked(rows: Sequence[Any]) -> Matrix:
    """Return the matrix behind `MatrixRows`, or behind a list of their items."""
    if isinstance(rows, MatrixRows):
        return rows.matrix
    if not (len(rows) and isinstance(rows[0], SparseRow)):
        return np.array(rows, float, ndmin=2)
    from scipy.sparse import csr_array

    columns, values, widths = zip(*rows, strict=True)
    arrays = np.concatenate(values), np.concatenate(columns), np.cumsum([0, *map(len, values)])
    return csr_array(arrays, shape=(len(rows), widths[0]))


def checked(given: Any, name: str = "X", finite: bool = True, fillable: bool = False) -> Matrix:
    """Return finite float64 rows, C-contiguous or canonical CSR; a copy only where needed."""
    if hasattr(given, "tocsr") and given.ndim == 2 and given.dtype.kind in "biuf":
        matrix = _canonical(given, name)
    elif (matrix := numbers(given)) is None or matrix.ndim != 2 or not matrix.size:
        matrix = _converted(given, name)
    if not min(matrix.shape):
        raise InputError(f"{name} has shape {matrix.shape}; give at least one row and one column")
    limits.check(matrix.shape[1], limits.FEATURES, f"columns in {name}", "Use fewer features.")
    if finite:
        check_finite(matrix, name, fillable=fillable)
    return matrix


def numbers(given: Any) -> Floats | None:
    """Return a contiguous float array, with NaN where masked, or None if it is not numbers."""
    if isinstance(given, np.ma.MaskedArray):
        given = np.ma.filled(given.astype(float), np.nan)
    try:
        array = np.asarray(given)
    except TypeError, ValueError:
        return None
    return np.asarray(array, np.float64, order="C") if array.dtype.kind in "biuf" else None


def check_finite(
    matrix: Matrix, name: str, columns: Sequence[str] | None = None, fillable: bool = False
) -> None:
    """Refuse NaN, infinity, and numbers whose squares overflow, in one quick pass."""
    dense = isinstance(matrix, np.ndarray)
    flat = matrix.reshape(-1) if dense else matrix.data
    if np.einsum("i,i", flat, flat) < np.inf:
        return
    worst = int(np.abs(flat).argmax())
    *rows, column = np.unravel_index(worst, matrix.shape) if dense else _place(matrix, worst)
    place = (
        f"{name}[{', '.join(map(str, rows))}, {repr(columns[int(column)]) if columns else column}]"
    )
    if not np.isnan(flat[worst]):
        raise InputError(f"{place} is {flat[worst]:g}; give a finite number of ordinary size")
    fill = ", or train with fill=True to use the column's mean" if fillable and dense else ""
    raise InputError(f"{place} is NaN; give a number{fill}")


def _place(matrix: Matrix, entry: int) -> tuple[int, int]:
    return int(np.searchsorted(matrix.indptr, entry, "right")) - 1, int(matrix.indices[entry])


def _canonical(given: Any, name: str) -> Matrix:
    from scipy.sparse import csr_array

    try:
        if given.format in ("csc", "bsr"):
            given.check_format()
        matrix = csr_array(given, dtype=np.float64)
        matrix.check_format()
    except ValueError as error:
        raise InputError(f"{name} is a damaged sparse matrix: {error}") from error
    arrays = matrix.data, matrix.indices, matrix.indptr
    if not (all(array.flags.c_contiguous for array in arrays) and matrix.has_canonical_format):
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _converted(given: Any, name: str) -> Matrix:
    """Leave the unusual to scikit-learn, which converts it or says what is wrong."""
    from sklearn.utils import check_array

    try:
        return check_array(given, dtype=np.float64, order="C", input_name=name)
    except ValueError as error:
        raise InputError(f"{name} must be rows of numbers. {error}") from error
