"""The margin problem of a structured task, from the rivals that its oracle has returned so far."""

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack

from margem import Constraints, Floats, Problem, sparse
from margem_perceptron import loops, outputs
from margem_perceptron.systems import System

_LEAST_KEPT = 4096
_KEPT_PER_EXAMPLE = 8


def merged(problem: Problem, cache: sparse.Rows, new: sparse.Rows, weights: Floats) -> sparse.Rows:
    """Add new differences, each once. When there are too many, drop those beaten most clearly."""
    both = sparse.concatenate([cache, new])
    matrix, keys = _matrix(both, problem.size), np.zeros(len(both.starts) - 1, np.uint64)
    loops.fingerprints(*loops.arrays(matrix), keys)
    kept = np.unique(keys, return_index=True)[1]
    kept = kept[np.diff(both.starts)[kept] > 0]
    if len(kept) > (most := max(_LEAST_KEPT, _KEPT_PER_EXAMPLE * len(problem))):
        kept = kept[outputs.leads(both, weights)[kept].argsort(kind="stable")[:most]]
    matrix = matrix[np.sort(kept)]
    return sparse.Rows(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data)


def system(problem: Problem, cache: sparse.Rows) -> System:
    """Put the constraints under the differences, and move the pinned weights' part into e."""
    rows, count = _matrix(cache, problem.size), len(cache.starts) - 1
    extras = np.zeros(count)
    if limits := problem.constraints:
        more, floors = _inequalities(limits)
        rows = vstack([rows, more], format="csr")
        extras = rows @ np.where(limits.pinned, limits.lower, 0.0) - np.append(extras, floors)
        rows.data = rows.data * ~limits.pinned[rows.indices]
    order = np.arange(rows.shape[0])
    return System(rows, order, 1.0, extras, order < count, biased=False)


def vector_of(problem: Problem, weights: Floats) -> Floats:
    limits = problem.constraints
    return np.append(weights * ~limits.pinned if limits else weights, 1.0)


def _inequalities(limits: Constraints) -> tuple[csr_array, Floats]:
    """Write all constraints but the pins as rows @ w ≥ floors."""
    unit = eye_array(len(limits.lower), format="csr")
    low, high = (np.isfinite(bound) & ~limits.pinned for bound in (limits.lower, limits.upper))
    general = csr_array(np.vstack([limits.rows, -limits.rows[limits.equal]]))
    floors = limits.lower[low], -limits.upper[high], limits.floors, -limits.floors[limits.equal]
    return vstack([unit[low], -unit[high], general], format="csr"), np.concatenate(floors)


def _matrix(rows: sparse.Rows, size: int) -> csr_array:
    return csr_array((rows.values, rows.indices, rows.starts), shape=(len(rows.starts) - 1, size))
