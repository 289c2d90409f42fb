"""An orthonormal basis for the span of some rows in a kernel's feature space.

It is the Cholesky factor K = LLᵀ of the kernel matrix of the basis rows B, grown a block at a time.
A row's coordinates are φ(r) = L⁻¹ k(B, r). Rows that the basis already spans are left out, so a
kernel of low rank stays cheap.
"""

from typing import NamedTuple

import numpy as np

from margem.arrays import Floats, Matrix
from margem.contracts.kernel import Kernel
from margem.errors import InputError
from margem.parallel.threads import Threads

_BAND = 200

INDEFINITE = (
    "the kernel is zero or not positive semidefinite on this data, so it has no feature space; "
    "choose another, such as rbf or polynomial"
)


class Block(NamedTuple):
    """Some basis rows, with their band of L: the part left of the diagonal, and its own."""

    rows: Matrix
    left: Floats
    inverse: Floats
    """Of the triangle on the diagonal."""

    @property
    def span(self) -> slice:
        return slice(self.left.shape[1], sum(self.left.shape))


class Factor:
    """The factor L, as a list of blocks."""

    def __init__(self, kernel: Kernel, threads: Threads) -> None:
        self.kernel, self.threads = kernel, threads
        self.blocks: list[Block] = []

    @property
    def rank(self) -> int:
        return self.blocks[-1].span.stop if self.blocks else 0

    def coordinates(self, rows: Matrix, spare: int = 0) -> Floats:
        """Return φ of each row, by forward substitution, and some spare columns of zeros."""
        table = np.zeros((rows.shape[0], self.rank + spare))

        def solve(start: int) -> None:
            own, band = rows[start : start + _BAND], table[start : start + _BAND]
            for block in self.blocks:
                explained = band[:, : block.span.start] @ block.left.T
                similar = self.kernel.matrix(own, block.rows)
                band[:, block.span] = (similar - explained) @ block.inverse.T

        self.threads.each(solve, range(0, len(table), _BAND))
        return table

    def multipliers(self, weights: Floats) -> Floats:
        """Return α = L⁻ᵀv, so that k(r, B)·α = φ(r)·v."""
        alpha = np.array(weights)
        for block in reversed(self.blocks):
            alpha[block.span] = block.inverse.T @ alpha[block.span]
            alpha[: block.span.start] -= block.left.T @ alpha[block.span]
        return alpha

    def extend(self, rows: Matrix, most: int) -> Floats:
        """Add what `rows` span, up to a rank of `most`, and return their coordinates.

        Their coordinates along any later block are zero.
        """
        from scipy.linalg.lapack import dpstrf

        known, room = self.rank, min(most - self.rank, rows.shape[0])
        with self.threads:
            table = self.coordinates(rows, room)
            if not room:
                return table
            gram, left = self.kernel.matrix(rows, rows), table[:, :known]
            scale, residual = abs(gram).max(), gram - left @ left.T
            noise = (1e-8 if self.blocks else 1e-13 * len(gram)) * scale
            packed, order, found, _ = dpstrf(residual, tol=noise, lower=True)
            found *= residual.diagonal().max() > noise
            own = np.tril(packed)[:, :found][np.argsort(order)]
            if not abs(residual.diagonal() - np.square(own).sum(axis=1)).max() <= 1e-3 * scale:
                raise InputError(INDEFINITE)
            chosen, own = order[: min(found, room)] - 1, own[:, :room]
            if len(chosen):
                self._append(rows[chosen], left[chosen], own[chosen])
        table[:, known : self.rank] = own
        return np.ascontiguousarray(table[:, : self.rank])

    def restore(self, rows: Matrix) -> None:
        """Add rows that `extend` once chose, in that order."""
        table = self.coordinates(rows)
        residual = self.kernel.matrix(rows, rows) - table @ table.T
        self._append(rows, table, np.asarray(np.linalg.cholesky(residual), float))

    def _append(self, rows: Matrix, left: Floats, triangle: Floats) -> None:
        from scipy.linalg.lapack import dtrtri

        self.blocks.append(Block(rows, left, np.ascontiguousarray(dtrtri(triangle, lower=True)[0])))
