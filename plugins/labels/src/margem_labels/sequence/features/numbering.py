"""Number 64-bit keys in the order first seen, through an open-addressed hash table.

In that order the weights of common features lie together, and so do the rare features of one
sentence, which spares the cache.
"""

import numpy as np

from margem import Ints, compiled, limits, prefetch

_AHEAD = 16


class Numbering:
    """Distinct keys, each with its number. Finding is safe from several threads at once."""

    count: int

    def __init__(self, keys: Ints) -> None:
        self._fill(keys, 0)

    @property
    def keys(self) -> Ints:
        return self._keys[: self.count]

    def add(self, keys: Ints) -> np.ndarray:
        """Return the number of each key, giving new keys the next numbers."""
        if self.count + len(keys) > len(self._keys):
            limits.check(self.count, limits.FEATURES, "features", "Use fewer templates or names.")
            self._fill(self.keys, self.count + len(keys))
        numbers = np.empty(len(keys), np.int32)
        self.count = _number(self._slots, self._keys, self.count, keys, numbers, True)
        return numbers

    def find(self, keys: Ints) -> np.ndarray:
        """Return the number of each key, or -1."""
        numbers = np.empty(len(keys), np.int32)
        _number(self._slots, self._keys, self.count, keys, numbers, False)
        return numbers

    def _fill(self, keys: Ints, spare: int) -> None:
        """Start again from `keys`, in a table that stays at most half full."""
        room = 2 ** (len(keys) + spare).bit_length()
        self._keys, self._slots = np.empty(room, np.int64), np.full(2 * room, -1, np.int32)
        self.count = 0
        self.add(keys)


@compiled(borrows=True)
def _number(
    slots: np.ndarray, known: Ints, count: int, keys: Ints, numbers: np.ndarray, grow: bool
) -> int:
    mask = len(slots) - 1
    for k in range(len(keys)):
        if k + 2 * _AHEAD < len(keys):
            prefetch(slots, _scattered(keys[k + 2 * _AHEAD]) & mask)
            prefetch(known, slots[_scattered(keys[k + _AHEAD]) & mask])
        key = keys[k]
        slot = _scattered(key) & mask
        while slots[slot] >= 0 and known[slots[slot]] != key:
            slot = (slot + 1) & mask
        if grow and slots[slot] < 0:
            slots[slot], known[count] = count, key
            count += 1
        numbers[k] = slots[slot]
    return count


@compiled(inner=True)
def _scattered(key: int) -> int:
    product = np.uint64(key ^ (key >> 29)) * np.uint64(0x5851F42D4C957F2D)
    return np.int64(product >> np.uint64(32))  # type: ignore[return-value]
