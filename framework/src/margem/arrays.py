"""The array types that cross plugin boundaries."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]

type Sparse = tuple[Ints, Floats]
"""A vector as (index, value), both contiguous. Repeated indices add up."""

type Matrix = Any
"""A two-dimensional float array or a SciPy CSR matrix."""


def stack_rows(blocks: Sequence[Matrix]) -> Matrix:
    """Put matrices one under another; the result is sparse if any of them is."""
    if all(isinstance(block, np.ndarray) for block in blocks):
        return np.concatenate(blocks, dtype=float)
    from scipy.sparse import csr_array, vstack

    return vstack([csr_array(block) for block in blocks], "csr", float)
