"""The array types that cross plugin boundaries."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]

Sparse: TypeAlias = tuple[Ints, Floats]
"""A vector as (index, value), both contiguous. Repeated indices add up."""

Matrix: TypeAlias = Any
"""A two-dimensional float array or a SciPy CSR matrix."""
