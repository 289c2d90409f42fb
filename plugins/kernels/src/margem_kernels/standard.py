"""The kernels of the monograph's table 4.1, with scikit-learn's settings and defaults."""

import math
from collections.abc import Callable, Set

import numpy as np

from margem import Floats, InputError, Matrix, RowKernel, learned, setting
from margem_kernels import entrywise, packing
from margem_kernels.packing import Packed


class _OfProducts(RowKernel):
    """A function of a·b, |a|² and |b|². All take the same settings, so one grid can search them."""

    gamma: float | str = setting(
        "scale",
        "The scale of any but the linear kernel: 'scale' is 1 / (features · variance of all "
        "entries), and 'auto' is 1 / features.",
        low=0,
        choices=("scale", "auto"),
        kind=float,
    )
    degree: int = setting(3, "The degree of the polynomial kernel.", low=0, high=1000)
    coef0: float = setting(0.0, "What the polynomial and sigmoid kernels add to gamma·a·b.")

    def _values(self, products: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Turn a tile of products, which may be overwritten, into kernel values."""
        raise NotImplementedError

    def _sensitivity(self, square: float) -> float:
        """Bound a value's change per relative change of its terms, where |a|², |b|² <= square."""
        raise NotImplementedError

    def matrix(self, left: Matrix, right: Matrix) -> Floats:
        return self.against(self.prepare(right))(self.prepare(left))

    def diagonal(self, rows: Matrix) -> Floats:
        squares = packing.squares(rows)
        return self._values(squares.copy(), squares, squares)

    def prepare(self, rows: Matrix, rough: bool = False) -> Packed:
        return packing.pack(rows, np.float32 if rough else np.float64)

    def rounding(self, rows: Packed) -> float:
        relative = float(np.finfo(rows.squares.dtype).eps) * (2 + math.sqrt(rows.shape[1]) / 2)
        square = np.float64(rows.squares.max(initial=0))
        # Outside this range, products overflow or vanish in single precision.
        return relative * self._sensitivity(square) if 1e-20 < square < 1e20 else math.inf

    def against(self, basis: Packed) -> Callable[[Packed], np.ndarray]:
        columns = packing.transposed(basis)
        return lambda rows: self._values(
            packing.products(rows, columns), rows.squares, basis.squares
        )


class Linear(_OfProducts):
    """The inner product a·b."""

    linear = True

    def definite(self) -> bool:
        return True

    def _values(self, products: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return products

    def _sensitivity(self, square: float) -> float:
        return square


class _Scaled(_OfProducts):
    fitted_gamma: float | None = learned()

    def given(self) -> Set[str]:
        return {"any units"} if self.gamma == "scale" else set()

    def fit(self, rows: Matrix, weights: Floats | None = None) -> None:
        if isinstance(self.gamma, str):
            variance = _variance(rows, weights) if self.gamma == "scale" else 1.0
            if not math.isfinite(variance):
                raise InputError("the features are too large to square; scale them down")
            self.fitted_gamma = 1 / (rows.shape[1] * variance) if variance > 1e-300 else 1.0

    def verify(self) -> None:
        if self.fitted_gamma is not None and not 0 <= self.fitted_gamma < math.inf:
            raise ValueError("the kernel's gamma is out of range")

    @property
    def _gamma(self) -> float:
        gamma = self.fitted_gamma if isinstance(self.gamma, str) else self.gamma
        if gamma is None:
            raise InputError(f"gamma={self.gamma!r} depends on the data; call fit first")
        return float(gamma)


class _Affine(_Scaled):
    def _argument(self, products: np.ndarray) -> np.ndarray:
        products *= self._gamma
        products += float(self.coef0)
        return products


class Polynomial(_Affine):
    """(gamma·a·b + coef0) to the power `degree`."""

    def definite(self) -> bool:
        return self.coef0 >= 0

    def _values(self, products: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return entrywise.power(self._argument(products), self.degree)

    def _sensitivity(self, square: float) -> float:
        return self.degree * (self._gamma * square + abs(self.coef0)) ** self.degree


class Sigmoid(_Affine):
    """tanh(gamma·a·b + coef0), which is not positive semidefinite in general."""

    def _values(self, products: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.tanh(self._argument(products), out=products)

    def _sensitivity(self, square: float) -> float:
        return self._gamma * square + abs(self.coef0)


class RBF(_Scaled):
    """The Gaussian, exp(-gamma·|a - b|²)."""

    centre: Floats | None = learned()
    """Taken from every row, so that a large offset in a feature costs no precision."""

    def fit(self, rows: Matrix, weights: Floats | None = None) -> None:
        super().fit(rows, weights)
        self.centre = None
        if isinstance(rows, np.ndarray) or 2 * rows.nnz > rows.shape[0] * rows.shape[1]:
            sample = rows[:: 1 + rows.shape[0] // 256]
            sample = sample if isinstance(sample, np.ndarray) else sample.toarray()
            # Columns that have zeros keep them, and are not far from the origin anyway.
            self.centre = sample.sum(axis=0, dtype=float) * sample.all(axis=0) / len(sample)

    def verify(self) -> None:
        super().verify()
        if self.centre is not None and not (
            self.centre.ndim == 1 and np.isfinite(self.centre).all()
        ):
            raise ValueError("the kernel's centre is not a finite vector")

    def definite(self) -> bool:
        return True

    def diagonal(self, rows: Matrix) -> Floats:
        return np.ones(rows.shape[0])

    def prepare(self, rows: Matrix, rough: bool = False) -> Packed:
        return packing.pack(rows, np.float32 if rough else np.float64, self.centre)

    def _values(self, products: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        entrywise.gaussian(products, left, right, self._gamma)
        return products

    def _sensitivity(self, square: float) -> float:
        return 1 + 2 * self._gamma * square


def _variance(rows: Matrix, weights: Floats | None) -> float:
    """Return the variance of all entries, where a row counts as often as its weight says."""
    count, width = rows.shape
    shares = np.full(count, 1 / count) if weights is None else weights / weights.sum()
    mean = float((shares @ rows).sum()) / width
    if not isinstance(rows, np.ndarray):
        return float(shares @ packing.squares(rows)) / width - mean**2
    step = 1 + 2**16 // width
    blocks = (slice(start, start + step) for start in range(0, count, step))
    variance = sum(float(shares[at] @ packing.squares(rows[at] - mean)) for at in blocks) / width
    return variance if variance > (1e-15 * mean) ** 2 else 0.0
