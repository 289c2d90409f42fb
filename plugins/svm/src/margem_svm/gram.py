"""The kernel matrix of the training rows, held whole only if it is small."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from margem import Floats, InputError, Ints, Kernel, Matrix, Threads
from margem_svm import smo

_BAND = 256
_SMALL = 2400
_NARROW = 128


class Dot(Kernel):
    """What no kernel means. It lets the SVM run without the kernels plugin."""

    linear = True

    def matrix(self, left: Matrix, right: Matrix) -> Floats:
        products = left @ right.T
        return products if isinstance(products, np.ndarray) else products.toarray()

    def definite(self) -> bool:
        return True


class Chosen:
    """Some rows, fetched a slice at a time so that they are never all copied."""

    def __init__(self, fetch: Callable[[Ints], Any], numbers: Ints) -> None:
        self.fetch, self.numbers, self.shape = fetch, numbers, numbers.shape

    def __getitem__(self, span: slice) -> Any:
        return self.fetch(self.numbers[span])


class Gram:
    """Blocks and products of K. With `rough` they may be in single precision."""

    def __init__(self, kernel: Kernel, rows: Matrix, threads: Threads, pair: int) -> None:
        """`pair` is the most rows that one two-class problem has."""
        self.kernel, self.rows, self.threads = kernel, rows, threads
        (count, width), gamma = rows.shape, smo.LINEAR if kernel.linear else kernel.gaussian()
        held = count <= (_SMALL if pair < count or width > _NARROW else _SMALL // 3)
        # Rows on demand win while each is cheap, and BLAS on the whole matrix wins after that.
        narrow = width <= (
            _NARROW // 8 if held and (pair < count <= _SMALL // 3 or not kernel.linear) else _NARROW
        )
        self._gamma = gamma if narrow and pair <= _SMALL and count * width <= 2**24 else None
        self.small = held or self._gamma is not None
        """Whether SMO can take each problem whole, from `source`."""
        self._prepared: dict[bool, tuple[Any, Any]] = {}

    def block(self, numbers: Ints, rough: bool = False) -> Floats:
        """Return K[numbers, numbers]."""
        (left, right), block = self.sides(rough), np.empty((len(numbers), len(numbers)))
        matrix, half = self.kernel.against(right[numbers]), max(len(numbers) // 2, _BAND // 2)

        def fill(span: slice) -> None:
            block[span] = self.finite(matrix(left[numbers[span]]))

        self.threads.each(fill, [np.s_[:half], np.s_[half:]][: 1 + (half < len(numbers))])
        return block

    def source(self, numbers: Ints) -> smo.Source:
        return self._table, numbers, smo.STORED if self._gamma is None else self._gamma

    @cached_property
    def _table(self) -> Floats:
        """The features, or else all of K, which every pair of classes then shares."""
        if self._gamma is not None:
            return np.array(
                self.rows if isinstance(self.rows, np.ndarray) else self.rows.toarray(), order="C"
            )
        (left, right), count = self.sides(False), self.rows.shape[0]
        if count <= _BAND:
            return self.finite(np.ascontiguousarray(self.kernel.against(right)(left)))
        whole = np.empty((count, count))

        def fill(start: int) -> None:
            end = start + _BAND // 2
            tile = self.finite(self.kernel.against(right[:end])(left[start:end]))
            whole[start:end, :end], whole[:start, start:end] = tile, tile[:, :start].T

        starts = range(0, count, _BAND // 2)[::-1]
        self.threads.each(fill, starts) if count > 4 * _BAND else list(map(fill, starts))
        return whole

    def times(self, rows: Ints, columns: Ints, factors: Floats, rough: bool = False) -> Floats:
        """Return K[rows, columns] @ factors, skipping the factors that are zero."""
        used = np.flatnonzero(factors)
        left, right = self.sides(rough)
        sides = Chosen(left.__getitem__, rows), Chosen(right.__getitem__, columns[used])
        return self.finite(self.kernel.accumulate(*sides, factors[used], self.threads))

    def exactly(self, rows: Ints, columns: Ints, factors: Floats) -> Floats:
        """Do as `times` for a few rows, without a second copy of the data."""
        kernel, used = self.kernel, np.flatnonzero(factors)
        basis = Chosen(lambda some: kernel.prepare(kernel.basis(self.rows, some)), columns[used])
        return kernel.accumulate(
            kernel.prepare(self.rows[rows]), basis, factors[used], self.threads
        )

    @cached_property
    def may_be_rough(self) -> bool:
        """Whether single precision is worth trying. The solver still measures what it costs."""
        with np.errstate(over="ignore", invalid="ignore"):
            worth = 0 < self.kernel.rounding(self.sides(True)[0]) < 1e-3
        if not worth:
            self._prepared.pop(True, None)
        return worth

    def spread(self, numbers: Ints) -> float:
        """Estimate the mean squared distance of rows from their centre, in the kernel's space."""
        sample = numbers[:: 1 + len(numbers) // 128]
        block = self.kernel.matrix(self.rows[sample], self.kernel.basis(self.rows, sample))
        return float(abs(self.finite(block).diagonal().mean() - block.mean())) or 1.0

    def sides(self, rough: bool) -> tuple[Any, Any]:
        """Return all rows, prepared for the left and for the right of the kernel."""
        if rough not in self._prepared:
            left, basis = self.kernel.prepare(self.rows, rough), self.kernel.basis(self.rows)
            right = left if basis is self.rows else self.kernel.prepare(basis, rough)
            self._prepared[rough] = left, right
        return self._prepared[rough]

    @staticmethod
    def finite(values: np.ndarray) -> np.ndarray:
        if not abs(values.max(initial=0) - values.min(initial=0)) < np.inf:
            raise InputError(
                "the kernel gave NaN or infinity; scale the features down, or lower gamma or degree"
            )
        return values
