"""What filling and scaling need to know of each column, gathered one batch at a time."""

from typing import Self

import attrs
import numpy as np

from margem import Floats, Matrix, Moments


@attrs.frozen(eq=False)
class Statistics:
    """The moments and the range of each column. NaN counts as missing."""

    moments: Moments
    rows: int
    low: Floats
    high: Floats
    binary: np.ndarray
    """Whether a dense column holds only 0 and 1."""

    @classmethod
    @np.errstate(all="ignore")  # Numbers that are too large are refused when they are coded.
    def of(cls, rows: Matrix) -> Self:
        if isinstance(rows, np.ndarray):
            low, high = np.fmin.reduce(rows), np.fmax.reduce(rows)
            binary = (low >= 0) & (high <= 1) | np.isnan(low)
            binary[binary] = ~(rows[:, binary] % 1 > 0).any(axis=0)
            return cls(Moments.of(rows), len(rows), low, high, binary)
        low, high = np.zeros((2, rows.shape[1]))
        np.fmin.at(low, rows.indices, rows.data)
        np.fmax.at(high, rows.indices, rows.data)
        return cls(Moments.of(rows), rows.shape[0], low, high, np.zeros(len(low), bool))

    @np.errstate(all="ignore")
    def merged(self, other: Statistics) -> Statistics:
        low, high = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        moments, rows = self.moments.merged(other.moments), self.rows + other.rows
        return Statistics(moments, rows, low, high, self.binary & other.binary)

    @property
    def deviation(self) -> Floats:
        """The standard deviation, once empty cells are filled with the mean."""
        return np.sqrt(self.moments.squares / self.rows)

    @property
    def magnitude(self) -> Floats:
        return np.nan_to_num(np.maximum(self.high, -self.low))
