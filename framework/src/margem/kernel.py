"""The contract of a kernel: inner products between rows, in blocks that fit in memory."""

import numpy as np

from margem.arrays import Floats, Matrix
from margem.component import Component
from margem.executors import Threads

_BLOCK = 512


class Kernel(Component):
    """A kernel needs only `matrix`. Rows come as float arrays or CSR matrices."""

    def fit(self, rows: Matrix, weights: Floats | None = None) -> None:
        """Settle any setting that depends on the training rows, such as an automatic width."""

    def matrix(self, left: Matrix, right: Matrix) -> Floats:
        """Return k(a, b) for each row a of `left` and b of `right`, as a dense array."""
        raise NotImplementedError

    def diagonal(self, rows: Matrix) -> Floats:
        """Return k(a, a) for each row."""
        blocks = (rows[start : start + 64] for start in range(0, rows.shape[0], 64))
        return np.concatenate([np.diagonal(self.matrix(block, block)) for block in blocks])

    def expand(self, rows: Matrix, basis: Matrix, coefficients: Floats, threads: Threads) -> Floats:
        """Return `matrix(rows, basis) @ coefficients` without holding the whole matrix."""

        def band(start: int) -> Floats:
            block = rows[start : start + _BLOCK]
            total = np.zeros((block.shape[0], *coefficients.shape[1:]))
            for first in range(0, basis.shape[0], _BLOCK):
                span = slice(first, first + _BLOCK)
                total += self.matrix(block, basis[span]) @ coefficients[span]
            return total

        return np.concatenate(threads.each(band, range(0, rows.shape[0], _BLOCK)))
