"""Solve a kernel problem as a linear one, where K = LLᵀ to rounding for a narrow L.

A smooth kernel on few features has such an L, and that is also when SMO is slowest at large C
(Fine and Scheinberg 2001).
"""

import numpy as np

from margem import Floats
from margem_svm import low_rank
from margem_svm.binary import Binary, Point
from margem_svm.gram import Dot, Gram

_RANK = 400
_VALUES = 3 * 10**7


def solve(binary: Binary, tol: float) -> Point | None:
    """Return the solution, with its residual under the true kernel; None if L is too wide."""
    if (factor := _cholesky(binary)) is None:
        return None
    gram = Gram(Dot(), factor, binary.gram.threads, len(binary))
    numbers = np.arange(len(binary))
    linear = Binary(gram, numbers, binary.signs, binary.costs, binary.hard, binary.check_time)
    return binary.evaluate(low_rank.solve(linear, tol).coefficients)


def _cholesky(binary: Binary) -> Floats | None:
    """Factor K a column at a time, always pivoting on the row that is least explained."""
    gram, members = binary.gram, binary.members
    unexplained = np.array(gram.kernel.diagonal(gram.rows), float)[members]
    negligible = 1e-13 * unexplained.max()
    columns = np.empty((min(_RANK, _VALUES // len(members), len(members) // 2), len(members)))
    for rank in range(len(columns)):
        binary.check_time()
        pivot = unexplained.argmax()
        if unexplained[pivot] <= negligible:
            return np.ascontiguousarray(columns[:rank].T) if rank else None
        column = gram.times(members, members[[pivot]], np.ones(1))
        columns[rank] = (column - columns[:rank, pivot] @ columns[:rank]) / unexplained[
            pivot
        ] ** 0.5
        unexplained -= columns[rank] ** 2
    return None
