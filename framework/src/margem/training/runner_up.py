"""Find the best output whose features differ from the true one's, which sets the margin."""

from typing import Any

import numpy as np

from margem import sparse
from margem.arrays import Floats, Sparse
from margem.contracts.data import Example

_ROUNDING = 1e-12
_LEAST_LISTED, _EFFORT = 32, 2**17


def search(
    problem: Any, example: Example, scores: Floats
) -> tuple[tuple[Any, Sparse] | None, bool]:
    """Return that output and its feature difference, if found, and whether the search was whole.

    No weights can tell outputs with the true features from the true one, so they are passed over.
    There may be exponentially many, as among routes on even ground, so the search can give up.
    """
    most = max(_LEAST_LISTED, _EFFORT // max(len(example.parts[0]), 1) ** 2)
    seen, k = 0, 2
    while k <= most:
        outputs = problem.decoder.ranked(example.input, scores, k)
        for output in outputs[seen:]:
            if not problem.task.same(output, example.output):
                difference = problem.difference(example, output)
                if _exceeds_rounding(problem, example, sparse.merged(*difference)):
                    return (output, difference), True
        if (seen := len(outputs)) < k:
            return None, True
        k *= 4
    return None, False


def _exceeds_rounding(problem: Any, example: Example, difference: Sparse) -> bool:
    """Compare each entry of a difference with the true feature that it came from."""
    index, value = difference
    if not len(index) or "linear" not in problem.capabilities:
        return len(index) > 0
    if 0 < _ROUNDING * example.feature_size < abs(value[0]):
        return True
    true_index, true_value = problem.features.features(example.encoded, example.parts)
    example.feature_size = float(abs(true_value).sum())
    bounds = _ROUNDING * abs(true_value)
    kept = np.isin(true_index, index)
    return bool((sparse.subtract(index, abs(value), true_index[kept], bounds[kept])[1] > 0).any())
