"""A kernel matrix that the user has computed."""

import numpy as np

from margem import Floats, InputError, Ints, Kernel, Matrix


class Precomputed(Kernel):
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
        if right.shape[1] != 1 or not np.all((right >= 0) & (right < left.shape[1])):
            raise InputError("the right side of a precomputed kernel must come from its basis()")
        block = left[:, right[:, 0].astype(np.int64)]
        return np.ascontiguousarray(block if isinstance(block, np.ndarray) else block.toarray())

    def diagonal(self, rows: Matrix) -> Floats:
        return np.array(rows.diagonal())
