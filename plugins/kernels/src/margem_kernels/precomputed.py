"""A kernel matrix that the user has computed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from margem import Floats, InputError, Ints, Matrix, RowKernel


class _Choice:
    """Rows of a matrix by number, since copying them would cost a value for every training row."""

    def __init__(self, matrix: Matrix, numbers: Ints) -> None:
        self.matrix, self.numbers, self.shape = matrix, numbers, numbers.shape

    def __getitem__(self, which: Any) -> _Choice:
        return _Choice(self.matrix, self.numbers[which])


class Precomputed(RowKernel):
    """Each row holds its kernel values against every training row."""

    gives = {"precomputed"}
    needs = {"dual", "samples"}

    def fit(self, rows: Matrix, weights: Floats | None = None) -> None:
        if rows.shape[0] != rows.shape[1]:
            raise InputError(
                "a precomputed kernel must be a square matrix in training, one row and one column "
                f"for each example, but this is {rows.shape[0]} x {rows.shape[1]}"
            )
        sample = np.arange(0, rows.shape[0], 1 + rows.shape[0] // 256)
        block = self.matrix(rows[sample], self.basis(rows, sample))
        if abs(block - block.T).max() > 1e-4 * abs(block).max():
            raise InputError("a precomputed kernel must be symmetric; pass (K + K.T) / 2")

    def basis(self, rows: Matrix, numbers: Ints | None = None) -> Matrix:
        return (np.arange(rows.shape[0]) if numbers is None else numbers)[:, None].astype(float)

    def matrix(self, left: Matrix, right: Matrix) -> Floats:
        return self.against(self.prepare(right))(self.prepare(left))

    def prepare(self, rows: Matrix, rough: bool = False) -> _Choice:
        return _Choice(rows, np.arange(rows.shape[0]))

    def against(self, basis: _Choice) -> Callable[[_Choice], np.ndarray]:
        right = basis.matrix[basis.numbers]

        def read(rows: _Choice) -> np.ndarray:
            if right.shape[1] != 1 or not np.all((right >= 0) & (right < rows.matrix.shape[1])):
                raise InputError("the right side of a precomputed kernel must come from basis()")
            columns = right[:, 0].astype(np.int64)
            if isinstance(rows.matrix, np.ndarray):
                return np.asarray(rows.matrix[rows.numbers[:, None], columns], float)
            return rows.matrix[rows.numbers][:, columns].toarray()

        return read

    def diagonal(self, rows: Matrix) -> Floats:
        return np.array(rows.diagonal())
