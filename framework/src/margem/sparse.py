"""Compiled arithmetic on vectors given as index and value arrays."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from margem.arrays import Floats, Ints, Sparse
from margem.numeric.jit import compiled


class Rows(NamedTuple):
    """Vectors end to end, as in a CSR matrix: row r lies in `starts[r]:starts[r + 1]`."""

    starts: Ints
    indices: Ints
    values: Floats

    def row(self, number: int) -> Sparse:
        span = slice(self.starts[number], self.starts[number + 1])
        return self.indices[span], self.values[span]


class Packed:
    """Dense arrays end to end: a batch's scores in the form that one compiled call can take."""

    def __init__(self, starts: Ints, values: Floats) -> None:
        self.starts, self.values = starts, values
        self.arrays: tuple[Ints, Floats] = starts, values

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __iter__(self) -> Iterator[Floats]:
        return (self.values[begin:end] for begin, end in pairwise(self.starts.tolist()))

    @staticmethod
    def of(arrays: Sequence[Floats]) -> Packed:
        values = (
            np.asarray(arrays[0], float) if len(arrays) == 1 else np.concat(arrays, dtype=float)
        )
        return Packed(np.cumsum([0, *map(len, arrays)]), values)

    @staticmethod
    def blocks(arrays: Iterable[Floats], size: int) -> Iterator[Packed]:
        """Pack arrays as they come, in blocks of about `size` values, unless they are packed."""
        if isinstance(arrays, Packed):
            yield arrays
            return
        block, total = [], 0
        for array in arrays:
            block.append(array)
            if (total := total + len(array)) >= size or len(array) >= size // 16:
                yield Packed.of(block)
                block, total = [], 0
        if block:
            yield Packed.of(block)


def from_dense(vector: Floats) -> Sparse:
    """Keep the entries that are not zero."""
    (index,) = vector.nonzero()
    return index, np.asarray(vector[index], np.float64)


def to_dense(vector: Sparse, size: int) -> Floats:
    return np.bincount(vector[0], vector[1], size).astype(np.float64, copy=False)


def indicator(index: Ints | Sequence[int]) -> Sparse:
    """Return the vector that counts each index once per occurrence."""
    return np.ascontiguousarray(index, np.int64), np.ones(len(index))


def stack(vectors: Sequence[Sparse]) -> Rows:
    """Lay vectors end to end, each with its repeated indices summed and its zeros dropped."""
    starts = np.array([0, *accumulate(len(index) for index, _ in vectors)])
    index = np.concatenate([np.empty(0, np.int64), *(index for index, _ in vectors)])
    value = np.concatenate([np.empty(0), *(value for _, value in vectors)])
    return compacted(starts, index, value)


def compacted(starts: Ints, index: Ints, value: Floats) -> Rows:
    """Sum each row's repeated indices and drop its zeros, in place."""
    end = _compact_rows(starts, index, value)
    return Rows(starts, index[:end], value[:end])


def concatenate(blocks: Sequence[Rows]) -> Rows:
    """Put blocks of rows one under another."""
    if len(blocks) == 1:
        return blocks[0]
    lengths = np.concatenate([[0], *(np.diff(block.starts) for block in blocks)])
    return Rows(
        np.cumsum(lengths),
        np.concatenate([block.indices for block in blocks]),
        np.concatenate([block.values for block in blocks]),
    )


@compiled
def dot(weights: Floats, index: Ints, value: Floats) -> float:
    total = 0.0
    for k in range(len(index)):
        total += weights[index[k]] * value[k]
    return total


@compiled(reorder=True)
def dots(starts: Ints, index: Ints, value: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return each row's product with the weights, and the sum of its terms' sizes."""
    totals, sizes = np.zeros(len(starts) - 1), np.zeros(len(starts) - 1)
    for row in range(len(totals)):
        total = size = 0.0
        for k in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            term = weights[index[k]] * value[k]
            total, size = total + term, size + abs(term)
        totals[row], sizes[row] = total, size
    return totals, sizes


@compiled
def add(weights: Floats, index: Ints, value: Floats, scale: float) -> None:
    """Do `weights += scale * vector` in place."""
    for k in range(len(index)):
        weights[index[k]] += scale * value[k]


@compiled
def subtract(index: Ints, value: Floats, other_index: Ints, other_value: Floats) -> Sparse:
    """Return the first vector less the second, without the entries that cancel."""
    first = len(index)
    all_index = np.empty(first + len(other_index), np.int64)
    all_value = np.empty(len(all_index))
    for k in range(first):
        all_index[k], all_value[k] = index[k], value[k]
    for k in range(len(other_index)):
        all_index[first + k], all_value[first + k] = other_index[k], -other_value[k]
    end = _compact(all_index, all_value, 0, len(all_index), 0)
    return all_index[:end], all_value[:end]


def subtract_rows(first: Rows, second: Rows, scale: float) -> Rows:
    """Return `scale` times each row of the first less the same row of the second."""
    return compacted(first.starts + second.starts, *_interleave(*first, *second, scale))


@compiled
def _interleave(
    starts: Ints, index: Ints, value: Floats,
    other_starts: Ints, other_index: Ints, other_value: Floats, scale: float,
) -> Sparse:  # fmt: skip
    all_index = np.empty(starts[-1] + other_starts[-1], np.int64)
    all_value = np.empty(len(all_index))
    for row in range(len(starts) - 1):
        shift = other_starts[row]
        for k in range(starts[row], starts[row + 1]):
            all_index[k + shift], all_value[k + shift] = index[k], scale * value[k]
        shift = starts[row + 1]
        for k in range(other_starts[row], other_starts[row + 1]):
            all_index[k + shift], all_value[k + shift] = other_index[k], -scale * other_value[k]
    return all_index, all_value


def merged(index: Ints, value: Floats) -> Sparse:
    """Return a vector with its repeated indices summed and its zeros dropped."""
    return subtract(index, value, index[:0], value[:0])


@compiled
def _compact_rows(starts: Ints, index: Ints, value: Floats) -> int:
    begin = 0
    for row in range(len(starts) - 1):
        end = starts[row + 1]
        starts[row + 1] = _compact(index, value, begin, end, starts[row])
        begin = end
    return starts[len(starts) - 1]


@compiled
def _compact(index: Ints, value: Floats, begin: int, end: int, target: int) -> int:
    """Merge the entries in `begin:end` by hashing, move them down to `target`, return their end."""
    bits = 3
    while 1 << bits < 4 * (end - begin):
        bits += 1
    mask, shift = np.uint64((1 << bits) - 1), np.uint64(64 - bits)
    places = np.zeros(1 << bits, np.uint32)  # One past the entry's place after `target`, or 0.
    keys, sums, filled = index[target:], value[target:], 0
    for k in range(np.uint64(begin), np.uint64(end)):
        key, amount = index[k], value[k]
        slot = (np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)) >> shift
        while places[slot] and keys[places[slot] - np.uint64(1)] != key:
            slot = (slot + np.uint64(1)) & mask
        if places[slot]:
            sums[places[slot] - np.uint64(1)] += amount
        else:
            keys[np.uint64(filled)], sums[np.uint64(filled)] = key, amount
            filled += 1
            places[slot] = filled
    kept = np.uint64(0)
    for k in range(filled):
        keys[kept], sums[kept] = keys[k], sums[k]
        kept += np.uint64(sums[k] != 0.0)
    return target + np.int64(kept)  # type: ignore[return-value]
