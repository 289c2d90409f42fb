"""Find the columns whose units or offsets would stall a perceptron.

The mistake bound (R/γ)² grows with the largest column and with the rows' distance from the
origin. A few hundred rows are enough to see both, and columns of ordinary size are left alone.
"""

import numpy as np

from margem import Floats, Ints, Matrix, Moments, Scaling

SAMPLE = 512
SMALL, LARGE = 0.1, 8.0
"""An ordinary standard deviation is at least this share of the largest, and at most this."""
FAR = 3.0
"""An ordinary mean lies within this many deviations of zero."""


def sample(order: Ints, count: int = SAMPLE) -> Ints:
    """Take up to `count` evenly spaced items."""
    return order[:: -(-len(order) // count)]


def needed(rows: Matrix, weights: Floats, centred: bool = True) -> Scaling | None:
    """Return the scaling that a sample of weighted rows calls for, if any.

    Only columns that are mostly filled are centred or enlarged, so sparse rows stay sparse and
    rare features stay as light as they were given.
    """
    count, filled, mean, squares = Moments.of(rows, weights)
    used = np.flatnonzero(filled)
    count, filled, mean, squares = count[used], filled[used], mean[used], squares[used]
    full = filled > count / 2
    centre = mean * (full & centred)
    variance = (squares + count * (mean - centre) ** 2) / np.where(full, count, filled)
    varies = variance > 1e-14 * centre**2
    size, sizes = np.sqrt(np.where(varies, variance, 1.0)), np.sqrt(variance[varies])
    # A column is small beside the largest, or beside the bias if the whole row is.
    least = SMALL * sizes.max() if sizes @ sizes > SMALL**2 else np.inf
    small, far = full & varies & (size < least), np.abs(centre) > FAR * np.maximum(size, 0.5)
    if not (small | far | (size > LARGE)).any():
        return None
    scaling = Scaling(np.zeros(rows.shape[1]), np.ones(rows.shape[1]))
    scaling.centre[used], scaling.unit[used] = centre, np.where(full | (size > LARGE), size, 1.0)
    return scaling
