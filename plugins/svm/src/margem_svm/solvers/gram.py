"""The kernel matrix K of the training rows, computed in blocks and held whole only if small."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from margem import Floats, InputError, Ints, Matrix, RowKernel, Threads

_BAND = 128
_MOST_HELD = 2400
_FEW_FEATURES = 128


class Dot(RowKernel):
    """The inner product, which lets a linear SVM run without the kernels plugin."""

    linear = True

    def matrix(self, left: Matrix, right: Matrix) -> Floats:
        return dense(left @ right.T)

    def definite(self) -> bool:
        return True


class _LazyRows:
    """A selection of rows that is fetched a slice at a time, so it is never copied whole."""

    def __init__(self, fetch: Callable[[Ints], Any], numbers: Ints) -> None:
        self.fetch, self.numbers, self.shape = fetch, numbers, numbers.shape

    def __getitem__(self, span: slice) -> Any:
        return self.fetch(self.numbers[span])


class Gram:
    """Blocks and products of K. With `single`, they may be computed in single precision."""

    def __init__(self, kernel: RowKernel, rows: Matrix, threads: Threads, shared: bool) -> None:
        """`shared` says that several two-class problems will read the same rows."""
        self.kernel, self.rows, self.threads = kernel, rows, threads
        worth_holding = shared or rows.shape[1] > _FEW_FEATURES
        self.held = rows.shape[0] <= (_MOST_HELD if worth_holding else _MOST_HELD // 3)
        """Whether computing `whole` is quicker than computing columns as a solver needs them."""
        self._prepared: dict[bool, tuple[Any, Any]] = {}

    def block(self, numbers: Ints, single: bool = False) -> Floats:
        """Return K[numbers, numbers]."""
        (left, right), block = self.sides(single), np.empty((len(numbers), len(numbers)))
        matrix, half = self.kernel.against(right[numbers]), max(len(numbers) // 2, _BAND)

        def fill(span: slice) -> None:
            block[span] = finite(matrix(left[numbers[span]]))

        self.threads.each(fill, [np.s_[:half], np.s_[half:]][: 1 + (half < len(numbers))])
        return block

    @cached_property
    def whole(self) -> Floats:
        """All of K, of which only the lower triangle is computed."""
        (left, right), count = self.sides(False), self.rows.shape[0]
        if count <= 2 * _BAND:
            return finite(np.ascontiguousarray(self.kernel.against(right)(left)))
        whole = np.empty((count, count))

        def fill(start: int) -> None:
            end = start + _BAND
            tile = finite(self.kernel.against(right[:end])(left[start:end]))
            whole[start:end, :end], whole[:start, start:end] = tile, tile[:, :start].T

        starts = range(0, count, _BAND)[::-1]
        self.threads.each(fill, starts) if count > 8 * _BAND else list(map(fill, starts))
        return whole

    def times(self, rows: Ints, columns: Ints, factors: Floats, single: bool = False) -> Floats:
        """Return K[rows, columns] @ factors, skipping the factors that are zero."""
        used, (left, right) = np.flatnonzero(factors), self.sides(single)
        sides = _LazyRows(left.__getitem__, rows), _LazyRows(right.__getitem__, columns[used])
        return finite(self.kernel.accumulate(*sides, factors[used], self.threads))

    def spot_check(self, rows: Ints, columns: Ints, factors: Floats) -> Floats:
        """Do as `times` in double precision for a few rows, without preparing all the others."""
        kernel, used = self.kernel, np.flatnonzero(factors)
        basis = _LazyRows(lambda some: kernel.prepare(kernel.basis(self.rows, some)), columns[used])
        left = kernel.prepare(self.rows[rows])
        return kernel.accumulate(left, basis, factors[used], self.threads)

    @cached_property
    def allows_single(self) -> bool:
        """Whether single precision is worth trying. The solver still measures its error."""
        with np.errstate(over="ignore", invalid="ignore"):
            worth = 0 < self.kernel.rounding(self.sides(True)[0]) < 1e-3
        if not worth:
            self._prepared.pop(True, None)
        return worth

    def sides(self, single: bool) -> tuple[Any, Any]:
        """Return all rows, prepared for the left and for the right side of the kernel."""
        if single not in self._prepared:
            left, basis = self.kernel.prepare(self.rows, single), self.kernel.basis(self.rows)
            right = left if basis is self.rows else self.kernel.prepare(basis, single)
            self._prepared[single] = left, right
        return self._prepared[single]


def finite(values: np.ndarray) -> np.ndarray:
    """Return kernel values, or refuse them if they overflowed."""
    if not abs(values.max(initial=0) - values.min(initial=0)) < np.inf:
        raise InputError(
            "the kernel gave NaN or infinity; scale the features down, or lower gamma or degree"
        )
    return values


def indefinite(block: Floats) -> bool:
    """Say whether a block of K has negative curvature along Σ c = 0, beyond rounding error."""
    means = block.mean(axis=0)
    centred = block - means - (means - means.mean())[:, None]
    centred.flat[:: len(block) + 1] += 1e-6 * np.linalg.norm(centred) + 1e-300
    try:
        np.linalg.cholesky(centred)
    except np.linalg.LinAlgError:
        return True
    return False


def dense(rows: Matrix) -> Floats:
    return rows if isinstance(rows, np.ndarray) else rows.toarray()


def compressed(rows: Matrix) -> Matrix:
    """Return rows as a CSR matrix; from an array, several times faster than SciPy does."""
    from scipy.sparse import csr_array

    if not isinstance(rows, np.ndarray):
        return rows
    (count, width), places = rows.shape, np.flatnonzero(rows != 0)
    starts = np.searchsorted(places, np.arange(count + 1) * width)
    kind = np.int32 if max(len(places), width) < 2**31 - count else np.int64
    arrays = rows.ravel()[places], (places % width).astype(kind), starts.astype(kind)
    return csr_array(arrays, shape=rows.shape)
