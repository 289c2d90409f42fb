"""Find the columns whose units or offsets would stall a perceptron.

The mistake bound (R/γ)² grows with the largest column and with the rows' distance from the
origin. A few hundred rows are enough to see both, and columns of ordinary size are left alone.
"""

from typing import Any, NamedTuple

import numpy as np

from margem import Floats, Ints, Matrix

SAMPLE = 512
SMALL, LARGE = 0.1, 8.0
"""The least share of the largest standard deviation, and the most of any, that is ordinary."""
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


def needed(rows: Matrix, shares: Floats, centred: bool = True) -> Scaling | None:
    """Return the scaling that a sample of weighted rows calls for, if any.

    Only columns that are mostly filled are centred or enlarged, so sparse rows stay sparse and
    rare features stay as light as they were given.
    """
    columns, (filled, total, squares) = _moments(rows, shares / shares.sum())
    full = filled > 0.5
    centre = total * (full & centred)
    variance = squares / np.where(full | (filled == 0), 1.0, filled) - centre**2
    varies = variance > 1e-14 * centre**2
    size, sizes = np.sqrt(np.where(varies, variance, 1.0)), np.sqrt(variance[varies])
    # A column is small beside the largest, or beside the bias if the whole row is.
    least = SMALL * sizes.max() if sizes @ sizes > SMALL**2 else np.inf
    small, far = full & varies & (size < least), np.abs(centre) > FAR * np.maximum(size, 0.5)
    if not (small | far | (size > LARGE)).any():
        return None
    scaling = Scaling(np.zeros(rows.shape[1]), np.ones(rows.shape[1]))
    scaling.centre[columns] = centre
    scaling.gain[columns] = np.where(full | (size > LARGE), 1 / size, 1.0)
    return scaling


def _moments(rows: Matrix, shares: Floats) -> tuple[Any, list[Any]]:
    """Return the columns in use, with each one's filled share, mean and mean square."""
    if isinstance(rows, np.ndarray):
        return slice(None), [shares @ (rows != 0), shares @ rows, shares @ (rows * rows)]
    columns, places = np.unique(rows.indices, return_inverse=True)
    share = shares.repeat(np.diff(rows.indptr)) * (rows.data != 0)
    return columns, [np.bincount(places, share * rows.data**power) for power in range(3)]
