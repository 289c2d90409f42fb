"""A shuffle for compiled loops, where making a NumPy generator would cost more than the work."""

import numpy as np

from margem.arrays import Ints
from margem.numeric.jit import compiled


@compiled(borrows=True)
def shuffle(order: Ints, seed: int) -> int:
    """Permute `order` in place (Fisher and Yates, with SplitMix64), and return the next seed."""
    state = np.uint64(seed)
    for place in range(1, len(order)):
        state += np.uint64(0x9E3779B97F4A7C15)
        bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        other = int(np.int64(bits >> np.uint64(11)) * 2.0**-53 * (place + 1))
        order[place], order[other] = order[other], order[place]
    return np.int64(state)  # type: ignore[return-value]
