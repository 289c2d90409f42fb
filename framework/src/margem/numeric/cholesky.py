"""The pivoted Cholesky factorisation K ≈ LLᵀ, which reads only the columns that it pivots on."""

from collections.abc import Callable

import numpy as np

from margem.arrays import Floats


def pivoted_cholesky(
    diagonal: Floats,
    column: Callable[[int], Floats],
    max_rank: int,
    tolerance: float,
    random: np.random.Generator | None = None,
) -> tuple[Floats, list[int], Floats]:
    """Return L, its pivots, and the diagonal of K - LLᵀ, given K's diagonal and `column(i)`.

    It stops at `max_rank`, or when no entry of that residual exceeds `tolerance`. Each pivot is
    the largest entry (Fine and Scheinberg 2001) or, with `random`, is drawn in proportion to its
    entry (Chen and others 2022). A clearly negative residual shows that K is not semidefinite.
    """
    residual, pivots = np.array(diagonal, float), list[int]()
    columns = np.empty((min(max_rank, len(residual)), len(residual)))
    while (rank := len(pivots)) < len(columns) and residual.max() > max(tolerance, 0):
        pivot = int(residual.argmax())
        if random:
            odds = residual * (residual > tolerance)
            pivot = int(random.choice(len(odds), p=odds / odds.sum()))
        explained = columns[:rank, pivot] @ columns[:rank]
        columns[rank] = (column(pivot) - explained) / np.sqrt(residual[pivot])
        residual -= columns[rank] ** 2
        pivots.append(pivot)
    return np.ascontiguousarray(columns[: len(pivots)].T), pivots, residual
