"""The open list of A* and Dijkstra's algorithm: a ring of buckets, backed by a binary heap.

Nodes whose keys fall in the lowest bucket are expanded together, in no order, and a node whose
label improves later is opened again. A search ends when the floor of the lowest bucket passes
the goal's label, so it is exact at any bucket width and for any admissible heuristic. The width
only sets the speed: too wide and nodes are expanded many times, too narrow and they wait in the
heap. These are Dial's buckets, emptied in rounds as in Δ-stepping.
"""

import bisect
import math
import threading
from typing import Any, Protocol

import numpy as np
from numpy import uint64

import margem
from margem import Floats, Ints

BUCKETS = 64

# A node's mark is odd while it is open. On a grid, the other bits hold the move that reached it.
OPEN = 1

# The places in a frontier's `state`. The lowest bucket is number LEVEL, and starts at FLOOR,
# which is BASE + LEVEL·WIDTH. PENDING nodes are found but not filed. REACHED targets are final.
WIDTH, BASE, LEVEL, FLOOR, IN_RING, IN_HEAP, PENDING, REACHED, WORK = range(9)

# Why a compiled search returned, or that it may go on.
GOING, DONE, PAUSED, FULL, WASTEFUL, UNLOADED = range(6)

TIE = 1e-12
"""Costs within this share of each other differ only by rounding."""

WORK_PER_CALL = 1_000_000
"""The expansions between two chances to press Ctrl-C."""

_NARROWEST = 1e-300
_FROM_HEAP = 256
_KEPT_BYTES = 128 * 2**20
_spare = threading.local()


class Search(Protocol):
    def begin(self) -> None:
        """Clear the labels and marks, and label the source."""

    def advance(self) -> int:
        """Run the compiled loop, and return why it stopped."""


class Frontier:
    """The memory of one search. Fresh pages cost as much as searching them, so it is reused.

    No result depends on what it held before, or on how far it had grown.
    """

    def __init__(self) -> None:
        self.state, self.sizes = np.zeros(9), np.zeros(BUCKETS, np.int64)
        self.ring, self.heap = np.empty((BUCKETS, 1000), np.uint32), np.empty((1000, 2))
        self.batch = np.empty(self.ring.shape[1] + _FROM_HEAP, np.int64)
        self.labels, self.marks = np.empty(0), np.empty(0, np.uint8)
        self.found, self.keys, self.flags = np.empty(0, np.int64), np.empty(0), self.marks

    @classmethod
    def borrow(cls, nodes: int, moves: int = 0) -> Frontier:
        """Return one with a mark and two numbers for each node, and room for `moves` finds."""
        frontier = vars(_spare).pop("frontier", None) or cls()
        if len(frontier.marks) < nodes:
            frontier.labels, frontier.marks = np.empty(2 * nodes), np.empty(nodes, np.uint8)
            frontier._reserve(moves)
        elif len(frontier.found) < moves:
            frontier._reserve(moves)
        return frontier

    def release(self) -> None:
        """Keep this for the thread's next search, unless it is large."""
        size = 17 * (len(self.marks) + len(self.found)) + self.ring.nbytes + self.heap.nbytes
        if size < _KEPT_BYTES:
            _spare.frontier = self

    def run(self, search: Search, source: int, step: float) -> float:
        """Run a search to its end, and return the key below which every label is final.

        Buckets start at a share of a typical `step`. A wasteful search starts again with narrower
        ones, and at last on the heap alone.
        """
        state, step = self.state, min(step, 1 / _NARROWEST)
        for share in (3 / 4, 1 / 40, 0):
            search.begin()
            state.fill(0)
            self.sizes.fill(0)
            state[WIDTH], state[PENDING] = max(step * share, _NARROWEST), 1
            self.found[0], self.keys[0], self.marks[source] = source, 0.0, OPEN
            while (status := search.advance()) not in (DONE, WASTEFUL):
                if status == FULL:
                    self._grow()
            if status == DONE:
                break
        return state.item(FLOOR)

    def _grow(self) -> None:
        room = self.ring.shape[1]
        if self.sizes.max() < room:
            self.heap = np.resize(self.heap, (4 * len(self.heap), 2))
        else:
            old, self.ring = self.ring, np.empty((BUCKETS, 3 * room), np.uint32)
            self.ring[:, :room] = old
            self.batch = np.empty(3 * room + _FROM_HEAP, np.int64)
        self._reserve(0)

    def _reserve(self, moves: int) -> None:
        """Make room for what a batch may find, and gather `arrays` for the compiled loops."""
        if len(self.found) < (count := max(moves, 16 * len(self.batch))):
            pending, found, keys = int(self.state[PENDING]), self.found, self.keys
            self.found, self.keys = np.empty(count, np.int64), np.empty(count)
            self.found[:pending], self.keys[:pending] = found[:pending], keys[:pending]
            self.flags = np.empty(count, np.uint8)
        queue = (self.state, self.sizes, self.ring, self.heap)
        self.arrays = (*queue, self.marks, self.batch, self.found, self.keys, self.flags)


def typical(costs: Any) -> float:
    """Return a lowish positive cost from a sample, to set the width of the buckets by."""
    sample = sorted([cost for cost in costs.flat[:: costs.size // 15 | 1].tolist() if cost > 0])
    finite = bisect.bisect_left(sample, math.inf)
    return float(sample[finite // 3]) if finite else 1.0


@margem.compiled(inner=True)
def refill(arrays: Any, limit: float, nodes: int) -> tuple[int, int]:
    """File the pending nodes, and make a batch of the open ones in the lowest bucket.

    Return a status and the batch's size. The floor becomes infinite when no node is left. A search
    is wasteful once it has done more than it takes to expand all its `nodes`.
    """
    state, sizes, ring, heap, marks, batch, found, keys, flags = arrays
    if state[WORK] > limit:
        return PAUSED, 0
    if state[WORK] > 1.5 * nodes + 1000 and state[WIDTH] > _NARROWEST:
        return WASTEFUL, 0
    _put(state, sizes, ring, heap, found, keys, flags)
    if state[PENDING]:
        return FULL, 0
    size, count = _take(state, sizes, ring, heap, batch), 0
    for k in range(size):  # No branches: whether a node is still open is a coin toss.
        node = uint64(batch[k])
        mark = marks[node]
        flags[k], marks[node] = mark & OPEN, mark & ~OPEN
    for k in range(size):
        batch[uint64(count)] = batch[k]
        count += flags[k]
    state[WORK] += count
    return GOING if state[FLOOR] < np.inf else DONE, count


@margem.compiled(inner=True)
def settled(state: Floats, labels: Floats, places: Ints, slack: float) -> bool:
    """Say whether the floor has passed the label in each of these places by `slack`."""
    reached = int(state[REACHED])
    while reached < len(places) and labels[places[reached]] * (1 + 9 * TIE) + slack <= state[FLOOR]:
        reached += 1
    state[REACHED] = reached
    return reached == len(places)


@margem.compiled(inner=True)
def _put(
    state: Floats, sizes: Ints, ring: Any, heap: Floats, nodes: Ints, keys: Floats, aheads: Any
) -> None:
    """File pending nodes by their keys, until none is left or one has no room."""
    level, floor, scale = int(state[LEVEL]), state[FLOOR], 1 / state[WIDTH]
    pending, in_heap = int(state[PENDING]), int(state[IN_HEAP])
    for k in range(pending):
        aheads[k] = np.int32(min(max((keys[k] - floor) * scale, 0.0), float(BUCKETS)))
    while pending:
        last = uint64(pending - 1)
        if aheads[last] < BUCKETS:
            bucket = uint64((level + np.int64(aheads[last])) & (BUCKETS - 1))
            size = sizes[bucket]
            if size == ring.shape[1]:
                break
            sizes[bucket], ring[bucket, uint64(size)] = size + 1, nodes[last]
        elif in_heap == len(heap):
            break
        else:
            _sift_up(heap, in_heap, keys[last], float(nodes[last]))
            in_heap += 1
        pending -= 1
    state[IN_RING] += (state[PENDING] - pending) - (in_heap - state[IN_HEAP])
    state[IN_HEAP], state[PENDING] = in_heap, pending


@margem.compiled(inner=True)
def _take(state: Floats, sizes: Ints, ring: Any, heap: Floats, batch: Ints) -> int:
    """Rise to the lowest bucket that has nodes, in the ring or the heap, and empty it."""
    level, width, in_heap = int(state[LEVEL]), state[WIDTH], int(state[IN_HEAP])
    waiting = heap[0, 0] if in_heap else np.inf
    if not state[IN_RING]:
        state[BASE], level = waiting, 0
    due = (waiting - state[BASE]) / width
    while not sizes[level & (BUCKETS - 1)] and level + 1 <= due:
        level += 1
    bucket = level & (BUCKETS - 1)
    size = sizes[bucket]
    for k in range(size):
        batch[k] = ring[bucket, k]
    sizes[bucket], state[LEVEL], state[FLOOR] = 0, level, state[BASE] + level * width
    state[IN_RING] -= size
    for _ in range(min(in_heap, _FROM_HEAP)):
        if not (heap[0, 0] - state[BASE]) / width < level + 1:
            break
        batch[size] = heap[0, 1]
        size, in_heap, place = size + 1, in_heap - 1, 0
        while 2 * place + 2 < in_heap:  # The hole sinks to a leaf, and the last entry fills it.
            left = uint64(2 * place + 1)
            child = 2 * place + 1 + (heap[left + uint64(1), 0] < heap[left, 0])
            heap[place, 0], heap[place, 1] = heap[uint64(child), 0], heap[uint64(child), 1]
            place = child
        if 2 * place + 1 < in_heap:
            heap[place, 0], heap[place, 1] = heap[in_heap - 1, 0], heap[in_heap - 1, 1]
            place = in_heap - 1
        _sift_up(heap, place, heap[in_heap, 0], heap[in_heap, 1])
    state[IN_HEAP] = in_heap
    return size


@margem.compiled(inner=True)
def _sift_up(heap: Floats, place: int, key: float, node: float) -> None:
    while place and heap[uint64((place - 1) >> 1), 0] > key:
        parent = (place - 1) >> 1
        heap[place, 0], heap[place, 1] = heap[uint64(parent), 0], heap[uint64(parent), 1]
        place = parent
    heap[place, 0], heap[place, 1] = key, node
