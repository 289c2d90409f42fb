"""The contract of a kernel: inner products between rows."""

from typing import ClassVar

import numpy as np

from margem.arrays import Floats, Matrix
from margem.contracts.component import Component


class Kernel(Component):
    """A kernel needs only `matrix`. Rows come as float arrays or CSR matrices."""

    linear: ClassVar[bool] = False
    """Whether this is the plain inner product, which a learner may fold into its weights."""

    def fit(self, rows: Matrix, weights: Floats | None = None) -> None:
        """Settle any setting that depends on the training rows, such as an automatic width."""

    def matrix(self, left: Matrix, right: Matrix) -> Floats:
        """Return k(a, b) for each row a of `left` and b of `right`, as a dense array."""
        raise NotImplementedError

    def diagonal(self, rows: Matrix) -> Floats:
        """Return k(a, a) for each row."""
        blocks = (rows[start : start + 64] for start in range(0, rows.shape[0], 64))
        return np.concatenate([np.diagonal(self.matrix(block, block)) for block in blocks])
