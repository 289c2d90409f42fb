"""Standardise the columns of dense or sparse rows, and carry weights between the two units."""

from typing import NamedTuple, Self

import numpy as np

from margem.arrays import Floats, Matrix


class Moments(NamedTuple):
    """Weighted statistics of each column. NaN in dense rows counts as missing."""

    count: Floats  # type: ignore[assignment]
    filled: Floats
    """The part of the count that is not zero."""
    mean: Floats
    squares: Floats
    """The sum of squared deviations from the mean."""

    @classmethod
    def of(cls, rows: Matrix, weights: Floats | None = None) -> Self:
        weights = np.ones(rows.shape[0]) if weights is None else weights
        count = np.full(width := rows.shape[1], weights.sum(), float)
        if isinstance(rows, np.ndarray):
            if (missing := np.isnan(rows)).any():
                rows, count = np.where(missing, 0.0, rows), weights @ ~missing
            deviations = rows - (mean := weights @ rows / np.maximum(count, 1e-300))
            deviations[missing] = 0
            return cls(count, weights @ (rows != 0), mean, weights @ np.square(deviations))
        each = weights.repeat(np.diff(rows.indptr)) * (rows.data != 0)
        filled, total = (np.bincount(rows.indices, each * v, width) for v in (1, rows.data))
        mean, zeros = total / count, np.where(filled < (1 - 1e-9) * count, count - filled, 0.0)
        squares = np.bincount(rows.indices, each * np.square(rows.data - mean[rows.indices]), width)
        return cls(count, filled, mean, squares + zeros * mean**2)

    def merged(self, other: Self) -> Self:
        """Return the moments of both sets of rows (Chan, Golub and LeVeque 1979)."""
        count, gap = self.count + other.count, other.mean - self.mean
        share = other.count / np.maximum(count, 1e-300)
        squares = self.squares + other.squares + gap**2 * self.count * share
        return type(self)(count, self.filled + other.filled, self.mean + gap * share, squares)


class Scaling(NamedTuple):
    """The map `(x - centre) / unit`. It is a tuple of arrays, so a `learned` field can hold it."""

    centre: Floats
    unit: Floats

    def apply(self, rows: Matrix) -> Matrix:
        """Return a scaled copy of the rows."""
        if isinstance(rows, np.ndarray):
            scaled = rows - self.centre
            return np.divide(scaled, self.unit, out=scaled)
        from scipy.sparse import csr_array

        scaled = rows - csr_array(np.ones((rows.shape[0], 1))) @ csr_array(self.centre[None])
        scaled.data /= self.unit[scaled.indices]
        return scaled

    def to_raw(self, weights: Floats, bias: Floats) -> tuple[Floats, Floats]:
        """Turn rows of weights and their biases, learned on scaled rows, into the raw rows'."""
        raw = weights / self.unit
        return raw, bias - raw @ self.centre

    def from_raw(self, weights: Floats, bias: Floats) -> tuple[Floats, Floats]:
        """Undo `to_raw`."""
        return weights * self.unit, bias + weights @ self.centre
