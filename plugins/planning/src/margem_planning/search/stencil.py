"""The compiled loops of a search on a grid.

`cells` holds a cost and a label for each cell, side by side. Two columns of barriers separate
its rows, and two rows lie above and below, so no move needs a bounds check. `terrain` is
(cells, heights, lengths, slopes, stride, by_cell), where `heights` is laid out alike or is empty.

The loops are split into passes that neither branch on a cost nor store to an address that
depends on one. That more than doubles their speed.
"""

from typing import Any

import numpy as np
from numpy import uint64

import margem
from margem import Floats, Ints, prefetch
from margem_planning.maps.moves import MOVES
from margem_planning.search import frontier
from margem_planning.search.frontier import OPEN, TIE

_CACHED_COLUMNS = 300
"""On a map up to this wide, the frontier stays in the processor's cache."""


@margem.compiled(borrows=True)
def load(costs: Floats, blocked: Any, cells: Floats, marks: Any, first: int, stride: int) -> None:
    """Copy in rows of costs from cell number `first`, with no labels and no marks."""
    for row in range(len(costs)):
        start = first + row * stride
        for column in range(stride):
            marks[uint64(start + column)] = 0
        for column in range(stride - 2):
            barred = len(blocked) and blocked[row, column]
            cells[uint64(2 * (start + column))] = np.inf if barred else costs[row, column]
            cells[uint64(2 * (start + column) + 1)] = np.inf
        for place in range(2 * (start + stride - 2), 2 * (start + stride)):
            cells[place] = np.inf


@margem.compiled
def advance(
    terrain: Any, arrays: Any, places: Ints, slack: float, guide: Any, first: int, last: int
) -> int:
    """Search until the labels in `places` are final, or a cell outside `first:last` is found.

    `guide` is the lowest cost, or 0 for no heuristic, and the facets of the distance.
    """
    cells, _, lengths, _, stride, _ = terrain
    state, _, _, _, marks, batch, found, keys, flags = arrays
    limit, moves = state[frontier.WORK] + frontier.WORK_PER_CALL, lengths.shape[1]
    shift = 2 if moves == 4 else 3 if moves == 8 else 4
    box, offsets = _box(places, stride), np.empty(moves, np.int64)
    for move in range(moves):
        offsets[move] = _offset(move, 0, stride)
    while True:
        status, count = frontier.refill(arrays, limit, last - first)
        if status != frontier.GOING:
            return status
        if frontier.settled(state, cells, places, slack):
            return frontier.DONE
        _expand(terrain, batch, count, flags)
        size: Any = np.int64(0)  # A plain 0 would compile `_estimate` twice.
        for k in range(count * moves):
            found[uint64(size)] = k
            size += flags[k]
        for k in range(size):
            move = found[k] & (moves - 1)
            cell = batch[uint64(found[k] >> shift)] + offsets[uint64(move)]
            found[k], keys[k] = cell, cells[uint64(2 * cell + 1)]
            marks[uint64(cell)] = 2 * move + OPEN
        outside: Any = False
        for k in range(size):
            outside |= uint64(found[k] - first) >= uint64(last - first)
        if guide[0]:
            _estimate(found, keys, size, stride, guide, box)
        state[frontier.PENDING] = size
        if outside:
            return frontier.UNLOADED


@margem.compiled(inner=True)
def _expand(terrain: Any, batch: Ints, count: int, lowered: Any) -> None:
    """Relax every move from a batch of cells, and flag those that lowered a label."""
    cells, heights, lengths, slopes, stride, by_cell = terrain
    moves = lengths.shape[1]
    for k in range(count):
        if stride > _CACHED_COLUMNS:
            ahead = 2 * batch[uint64(min(k + 6, count - 1))]
            for line in range(-1, 2):
                prefetch(cells, ahead + 2 * line * stride - 2)
                prefetch(cells, ahead + 2 * line * stride + 3)
        cell, row = batch[k], _row(lengths, batch[k], stride, by_cell)
        label, cost = cells[uint64(2 * cell + 1)], cells[uint64(2 * cell)]
        origin, place = (cells, cell, cost, stride), k * moves
        if len(heights):
            for move in range(moves):
                rise = heights[uint64(cell + _offset(move, 0, stride))] - heights[uint64(cell)]
                climbed = label + _climb(rise, lengths[row, move], slopes)
                new = climbed + _step(origin, move, lengths[row, move])
                lowered[uint64(place + move)] = _relax(origin, move, new)
            continue
        # Fixed bounds let the compiler unroll each kind of move. Pricing the straight and diagonal
        # ones before any label is stored lets them share the costs that they load.
        straight = _four_steps(origin, 0, lengths, row)
        if moves > 4:
            diagonal = _four_steps(origin, 4, lengths, row)
            for move in range(4):
                lowered[uint64(place + 4 + move)] = _relax(origin, 4 + move, label + diagonal[move])
        for move in range(4):
            lowered[uint64(place + move)] = _relax(origin, move, label + straight[move])
        if moves > 8:
            for move in range(8, 16):
                new = label + _step(origin, move, lengths[row, move])
                lowered[uint64(place + move)] = _relax(origin, move, new)


@margem.compiled(inner=True, lean=True)
def _four_steps(origin: Any, first: int, lengths: Floats, row: int) -> tuple[float, ...]:
    return (
        _step(origin, first, lengths[row, first]),
        _step(origin, first + 1, lengths[row, first + 1]),
        _step(origin, first + 2, lengths[row, first + 2]),
        _step(origin, first + 3, lengths[row, first + 3]),
    )


@margem.compiled(inner=True)
def _relax(origin: Any, move: int, new: float) -> bool:
    cells, cell, _, stride = origin
    place = uint64(2 * (cell + _offset(move, 0, stride)) + 1)
    old = cells[place]
    cells[place] = new if new < old else old
    return new < old


@margem.compiled(inner=True)
def _box(places: Ints, stride: int) -> tuple[float, float, float, float]:
    top, bottom, left, right = np.inf, 0.0, np.inf, 0.0
    for place in places:
        row, column = divmod(place // 2 - 2, stride)
        top, bottom = min(top, row), max(bottom, row)
        left, right = min(left, column), max(right, column)
    return top, bottom, left, right


@margem.compiled(inner=True)
def _estimate(found: Ints, keys: Floats, size: int, stride: int, guide: Any, box: Any) -> None:
    """Add A*'s heuristic: the lowest cost times the distance to a box round the targets."""
    (lowest, (a, b, c, d, e, f, g, h)), (top, bottom, left, right) = guide, box
    inverse = 1 / stride
    for k in range(size):
        cell = float(np.int32(found[k] - 2))
        row = np.floor((cell + 0.5) * inverse)
        column = cell - row * stride
        down = max(max(top - row, row - bottom), 0.0)
        across = max(max(left - column, column - right), 0.0)
        flat = max(a * down + b * across, c * down + d * across)
        steep = max(e * down + f * across, g * down + h * across)
        keys[k] += lowest * max(flat, steep)


@margem.compiled(borrows=True)
def trace(terrain: Any, marks: Any, source: int, cell: int, route: Ints) -> int:
    """List the route from a cell back to the source, unpadded. Return its size, or 0 if too long.

    Among equally cheap routes it keeps nearest to the straight line, so the answer does not
    depend on the order in which cells were expanded.
    """
    cells, _, lengths, _, stride, _ = terrain
    top, left = divmod(source - 2, stride)
    row, column = divmod(cell - 2, stride)
    down, across = row - top, column - left
    for size in range(len(route)):
        route[size] = (row - 2) * (stride - 2) + column
        if cell == source:
            return size + 1
        label, nearest, move = cells[2 * cell + 1], np.inf, marks[cell] // 2
        back_down, back_across = -MOVES[move, 0], -MOVES[move, 1]
        for move in range(lengths.shape[1]):
            before = cells[uint64(2 * (cell + _offset(move, 0, stride)) + 1)]
            if before < label and before + _entry(terrain, cell, move) <= label * (1 + TIE):
                rows, columns = row + MOVES[move, 0] - top, column + MOVES[move, 1] - left
                if abs(rows * across - columns * down) < nearest:
                    nearest = abs(rows * across - columns * down)
                    back_down, back_across = MOVES[move, 0], MOVES[move, 1]
        row, column = row + back_down, column + back_across
        cell += back_down * stride + back_across
    return 0


@margem.compiled(borrows=True)
def split(nodes: Ints, columns: int, cells: Ints) -> None:
    """Turn unpadded cell numbers into rows and columns."""
    for k in range(len(nodes)):
        cells[k, 0], cells[k, 1] = divmod(nodes[k], columns)


@margem.compiled(borrows=True)
def entries(terrain: Any, nodes: Ints, tails: Ints, costs: Floats, reduced: bool) -> None:
    """For each unpadded cell and each move, give the neighbour and the cost of coming from it.

    A `reduced` cost is what the step adds to the best route to the cell.
    """
    cells, _, lengths, _, stride, _ = terrain
    for k in range(len(nodes)):
        cell = nodes[k] + 2 * (nodes[k] // (stride - 2)) + 2 * stride + 2
        for move in range(lengths.shape[1]):
            tails[k, move] = nodes[k] + _offset(move, 0, stride - 2)
            costs[k, move] = _entry(terrain, cell, move)
            if reduced:
                costs[k, move] += cells[2 * (cell + _offset(move, 0, stride)) + 1]
                costs[k, move] -= cells[2 * cell + 1]


@margem.compiled(inner=True)
def _entry(terrain: Any, cell: int, move: int) -> float:
    """Return the cost of a move made backwards, into the cell."""
    cells, heights, lengths, slopes, stride, by_cell = terrain
    length = lengths[_row(lengths, cell, stride, by_cell), move]
    cost = _step((cells, cell, cells[uint64(2 * cell)], stride), move, length)
    if len(heights):
        cost += _climb(heights[cell] - heights[cell + _offset(move, 0, stride)], length, slopes)
    return cost


@margem.compiled(inner=True)
def _step(origin: Any, move: int, length: float) -> float:
    """Return the cost of a move on level ground: inf or NaN if a barrier is in its way."""
    cells, cell, cost, stride = origin
    ends = cost + cells[uint64(2 * (cell + _offset(move, 0, stride)))]
    if move < 4:
        return ends * (length * 0.5)
    sides = cells[uint64(2 * (cell + _offset(move, 2, stride)))]
    sides += cells[uint64(2 * (cell + _offset(move, 4, stride)))]
    return ends * (length * 0.5) + sides * 0.0 if move < 8 else (ends + sides) * (length * 0.25)


@margem.compiled(inner=True)
def _climb(rise: float, length: float, slopes: Any) -> float:
    return slopes[0] * abs(rise) + (slopes[1] if rise > 0 else slopes[2]) * rise * rise / length


@margem.compiled(inner=True)
def _offset(move: int, column: int, stride: int) -> int:
    return MOVES[uint64(move), column] * stride + MOVES[uint64(move), column + 1]


@margem.compiled(inner=True)
def _row(lengths: Floats, cell: int, stride: int, by_cell: bool) -> Any:
    """Return the row of `lengths` for the moves from a cell."""
    if len(lengths) == 1:
        return uint64(0)
    row = (cell - 2) // stride - 2
    return uint64(cell - 2 - 2 * stride - 2 * row if by_cell else row)
