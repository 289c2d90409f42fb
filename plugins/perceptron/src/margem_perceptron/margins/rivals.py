"""The margin problem of a structured task, from the rivals that its oracle has returned so far."""

import numpy as np
import scipy

from margem import Floats, Matrix, Problem, sparse, stack_rows
from margem_perceptron.forms import loops, structured
from margem_perceptron.margins.systems import System


def add(
    problem: Problem, known: Matrix, new: sparse.Rows, weights: Floats
) -> tuple[Matrix, Floats]:
    """Return the differences, each once, with their leads. Of too many, keep the tightest."""
    shape = len(new.starts) - 1, problem.size
    rows = scipy.sparse.csr_array((new.values, new.indices, new.starts), shape=shape)
    rows = rows if known is None else stack_rows([known, rows])
    loops.fingerprints(*loops.arrays(rows), keys := np.zeros(rows.shape[0], np.uint64))
    leads = structured.leads(sparse.Rows(rows.indptr, rows.indices, rows.data), weights)
    kept = np.unique(keys, return_index=True)[1]
    kept = kept[leads[kept].argsort(kind="stable")[: max(4096, 8 * len(problem))]]
    return rows[np.sort(kept[leads[kept] < np.inf])], leads


def system(problem: Problem, known: Matrix) -> System:
    """Put the constraints under the differences, and move the pinned weights' part into e."""
    rows = scipy.sparse.csr_array((0, problem.size)) if known is None else known
    count, extras = rows.shape[0], np.zeros(rows.shape[0])
    if limits := problem.constraints:
        unit, equal = scipy.sparse.eye_array(problem.size, format="csr"), limits.equal
        low, high = (np.isfinite(bound) & ~limits.pinned for bound in (limits.lower, limits.upper))
        general = np.vstack([limits.rows, -limits.rows[equal]])
        rows = stack_rows([rows, unit[low], -unit[high], general])
        floors = (
            extras,
            limits.lower[low],
            -limits.upper[high],
            limits.floors,
            -limits.floors[equal],
        )
        extras = rows @ np.where(limits.pinned, limits.lower, 0.0) - np.concatenate(floors)
        rows.data = rows.data * ~limits.pinned[rows.indices]
    order = np.arange(rows.shape[0])
    return System(rows, order, 1.0, extras, order < count, biased=False)
