"""The contract of labelled rows, which the SVM and the perceptrons learn without a decoder."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from margem.arrays import Floats, Ints, Matrix
from margem.contracts.kernel import Kernel
from margem.parallel.threads import Threads

# A tile of this many entries stays in a core's cache. Each thread holds one at a time.
_TILE = 2**18
_TILE_WIDTH = 256
_TILES_PER_BAND = 4


class Samples(NamedTuple):
    """Labelled rows, for learners that classify them directly."""

    rows: Matrix
    labels: Ints
    """Class numbers from 0."""
    n_classes: int
    weights: Floats


class RowKernel(Kernel):
    """A kernel with the calls that solvers make on many rows; every default rests on `matrix`.

    A fast one overrides `prepare` and `against`, so that what depends on one row alone is
    computed once.
    """

    @staticmethod
    def of(kernel: Kernel) -> RowKernel:
        """Give any kernel these calls."""
        if isinstance(kernel, RowKernel):
            return kernel
        adapter = RowKernel()
        for name in "linear", *(n for n in dir(RowKernel) if callable(getattr(kernel, n, None))):
            if not name.startswith("_"):
                setattr(adapter, name, getattr(kernel, name))
        return adapter

    def basis(self, rows: Matrix, numbers: Ints | None = None) -> Matrix:
        """Return some training rows, or all, as the right side of `matrix` takes them.

        Only a precomputed kernel changes them: it knows a training row by its number.
        """
        return rows if numbers is None else rows[numbers]

    def definite(self) -> bool:
        """Say whether the kernel is known to be positive semidefinite. If not, learners test it."""
        return False

    def expand(self, rows: Matrix, basis: Matrix, coefficients: Floats, threads: Threads) -> Floats:
        """Return `matrix(rows, basis) @ coefficients` without holding the whole matrix."""
        return self.accumulate(self.prepare(rows), self.prepare(basis), coefficients, threads)

    def prepare(self, rows: Matrix, rough: bool = False) -> Any:
        """Return rows in any form that has `shape` and can be indexed by a slice or by numbers.

        With `rough`, the kernel may work in single precision, and says how well in `rounding`.
        """
        return rows

    def rounding(self, rows: Any) -> float:
        """Bound the error of one value between prepared rows that are no larger than these."""
        return 0.0

    def against(self, basis: Any) -> Callable[[Any], np.ndarray]:
        """Return the function from prepared rows to their matrix against a prepared basis."""
        return lambda rows: np.asarray(self.matrix(rows, basis), float)

    def accumulate(self, rows: Any, basis: Any, coefficients: Floats, threads: Threads) -> Floats:
        """Do as `expand` on prepared rows: tile by tile, in an order that threads do not change."""
        count, size = rows.shape[0], basis.shape[0]
        total = np.zeros((count, *coefficients.shape[1:]))
        width = max(_TILE_WIDTH, _TILE // max(count, 1))
        height = _TILE // max(min(width, size), 64)
        bands = -(-count // (height * _TILES_PER_BAND))
        bands += bands % 2 * (count > 2 * height)

        def add(band: int) -> None:
            end = count * (band + 1) // bands
            for first in range(0, size, width):
                matrix = self.against(basis[first : first + width])
                factors = coefficients[first : first + width]
                for start in range(count * band // bands, end, height):
                    span = slice(start, min(start + height, end))
                    tile = matrix(rows[span])
                    total[span] += tile @ factors.astype(tile.dtype, copy=False)

        with threads if count * size > _TILE // 16 else contextlib.nullcontext():
            threads.each(add, range(bands))
        return total
