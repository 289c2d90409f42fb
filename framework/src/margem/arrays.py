"""The array types that cross plugin boundaries."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]

type Sparse = tuple[Ints, Floats]
"""A vector as (index, value), both contiguous. Repeated indices add up."""

type Matrix = Any
"""A two-dimensional float array or a SciPy CSR matrix."""
