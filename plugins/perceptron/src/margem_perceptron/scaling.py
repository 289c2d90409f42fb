"""Find the columns whose units or offsets would stall a perceptron.

The mistake bound (R/γ)² grows with the largest column and with the rows' distance from the
origin. A few hundred rows are enough to see both, and columns of ordinary size are left alone.
"""

from typing import NamedTuple

import numpy as np

from margem import Floats, Ints, Matrix

SAMPLE = 512
SMALL, LARGE = 0.1, 4.0
"""The range of an ordinary column's standard deviation."""
FAR = 3.0
"""An ordinary mean lies within this many deviations of zero."""


class Scaling(NamedTuple):
    """Training sees `(x - centre) * gain`."""

    centre: Floats
    gain: Floats

    def apply(self, rows: Matrix) -> Matrix:
        if isinstance(rows, np.ndarray):
            scaled = rows - self.centre
            scaled *= self.gain
            return scaled
        from scipy.sparse import csr_array

        scaled = rows - csr_array(np.ones((rows.shape[0], 1))) @ csr_array(self.centre[None])
        scaled.data *= self.gain[scaled.indices]
        return scaled

    def to_raw(self, table: Floats) -> Floats:
        """Turn rows of weights, each ending in its bias, into those for unscaled columns."""
        weights = table[:, :-1] * self.gain
        return np.column_stack([weights, table[:, -1] - weights @ self.centre])

    def from_raw(self, table: Floats) -> Floats:
        weights = table[:, :-1]
        return np.column_stack([weights / self.gain, table[:, -1] + weights @ self.centre])


def sample(order: Ints, count: int = SAMPLE) -> Ints:
    """Take up to `count` evenly spaced items."""
    return order[:: -(-len(order) // count)]


def moments(rows: Matrix, shares: Floats) -> Floats:
    """Return each column's weighted count of non-zeros, sum and sum of squares, and the total.

    The moments of batches add up.
    """
    table = np.empty((4, rows.shape[1]))
    table[3] = shares.sum()
    if isinstance(rows, np.ndarray):
        table[:3] = shares @ (rows != 0), shares @ rows, shares @ (rows * rows)
    else:
        share = shares.repeat(np.diff(rows.indptr)) * (rows.data != 0)
        for power in range(3):
            table[power] = np.bincount(rows.indices, share * rows.data**power, rows.shape[1])
    return table


def needed(table: Floats, centred: bool = True) -> Scaling | None:
    """Return the scaling that columns with these moments need, if any.

    Only columns that are mostly filled are centred or enlarged, so sparse rows stay sparse and
    rare features stay as light as they were given.
    """
    filled, total, squares, count = table
    full = 2 * filled > count
    centre = np.where(full & centred, total / count, 0.0)
    variance = squares / np.maximum(np.where(full, count, filled), 1e-300) - centre**2
    varies = variance > 1e-14 * centre**2
    size = np.sqrt(np.where(varies, variance, 1.0))
    small, far = full & (size < SMALL), np.abs(centre) > FAR * np.maximum(size, 0.5)
    if not (small | far | (size > LARGE)).any():
        return None
    return Scaling(centre, np.where(full | (size > LARGE), 1 / size, 1.0))
