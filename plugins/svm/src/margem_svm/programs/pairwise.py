"""Pairwise ascent on the dual of `cuts`: SMO for structured outputs (Coelho 2015, appendix G).

An example's budget is shared among its cached rivals and its true output, whose row is zero. A
step moves some of it from the output with the smallest shortfall to that with the largest:

    step = min(what the giver holds, (shortfall[taker] - shortfall[giver]) / ‖taker - giver‖²)

Bounds on the weights only flatten the dual, so the same step still ascends under them.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from margem import Floats, Ints, compiled
from margem_svm.programs.cuts import Box, Cuts


class Block(NamedTuple):
    """Cuts as plain arrays, with the products of each owner's rows as squares end to end."""

    pointers: Ints
    indices: Any
    values: Floats
    floors: Floats
    budgets: Floats
    equal: np.ndarray
    multipliers: Floats
    starts: Ints
    corners: Ints
    products: Floats

    @classmethod
    def of(cls, cuts: Cuts, box: Box, scratch: Floats) -> Self:
        """Share the cuts' multipliers. `scratch` is a zero for each weight, and is left so."""
        rows, starts = cuts.rows, cuts.starts
        corners = np.cumsum(np.append(0, np.diff(starts) ** 2))
        indices = rows.indices.astype(np.int32, copy=False).view(np.uint32)
        arrays = rows.indptr.astype(np.int64), indices, rows.data, cuts.floors, cuts.budgets
        block = cls(*arrays, cuts.equal, cuts.multipliers, starts, corners, np.empty(corners[-1]))
        _multiply(block, box, scratch)
        return block


@compiled
def sweep(
    block: Block, order: Ints, box: Box, raw: Floats, weights: Floats, sweeps: int, enough: float
) -> float:
    """Visit the owners up to `sweeps` times, until the gaps met in one sweep sum to `enough`.

    `raw` is v and `weights` is clip(v), the same array if there are no bounds. Owners with a
    small share of the gap are passed over in between whole sweeps. Returns the last whole sum.
    """
    widest = 0
    for owner in range(len(order)):
        widest = max(widest, block.starts[owner + 1] - block.starts[owner])
    shortfalls, held = np.empty(widest + 1), np.empty(widest + 1)
    gaps, total, state = np.empty(len(order)), 0.0, 1
    for number in range(sweeps):
        whole = number % 5 == 0
        for place in range(len(order)):
            owner = order[place]
            if whole or gaps[owner] * len(order) > 0.3 * total:
                gaps[owner] = _visit(block, owner, box, raw, weights, shortfalls, held)
            state = (state * 48271) % 2147483647  # Shuffle for the next sweep.
            other = state % (place + 1)
            order[place], order[other] = order[other], owner
        if whole:
            total = 0.0
            for gap in gaps:
                total += gap
            if total <= enough:
                break
    return total


@compiled(reorder=True, lean=True)
def _visit(
    block: Block, owner: int, box: Box, raw: Floats, weights: Floats, short: Floats, held: Floats
) -> float:
    """Improve one owner's multipliers, and return its share of the gap beforehand."""
    first, count = block.starts[owner], block.starts[owner + 1] - block.starts[owner]
    budget, gap, slack = block.budgets[first], 0.0, 0.0
    short[count], held[count] = 0.0, budget
    for row in range(count):
        lead = 0.0
        for k in range(
            np.uint64(block.pointers[first + row]), np.uint64(block.pointers[first + row + 1])
        ):
            lead += block.values[k] * weights[block.indices[k]]
        short[row], held[row] = block.floors[first + row] - lead, block.multipliers[first + row]
        held[count] -= held[row]
        gap -= held[row] * short[row]
        slack = max(slack, short[row])
    products = block.products[block.corners[owner] :]
    if budget < np.inf:
        gap += budget * slack
    else:
        gap = abs(gap) + slack * slack / products[0]
    _pairwise_steps(products, count, block.equal[first], short, held)
    for row in range(count):
        change = held[row] - block.multipliers[first + row]
        if change != 0.0:
            block.multipliers[first + row] = held[row]
            begin, end = block.pointers[first + row], block.pointers[first + row + 1]
            for k in range(np.uint64(begin), np.uint64(end)):
                raw[block.indices[k]] += change * block.values[k]
            for k in range(begin, end if len(box.lower) else begin):
                j = block.indices[k]
                weights[j] = min(max(raw[j], box.lower[j]), box.upper[j])
    return gap


@compiled(lean=True)
def _pairwise_steps(products: Floats, count: int, equal: bool, short: Floats, held: Floats) -> None:
    """Make pairwise steps among an owner's rows; number `count` is the true output."""
    for _ in range(2 * count - 1):
        taker, giver = count, -1
        for row in range(count + 1):
            if short[row] > short[taker]:
                taker = row
            if (held[row] > 0.0 or equal) and (giver < 0 or short[row] < short[giver]):
                giver = row
        if giver < 0 or short[taker] <= short[giver]:
            return
        curvature = _product(products, count, taker, taker) + _product(
            products, count, giver, giver
        )
        curvature -= 2 * _product(products, count, taker, giver)
        step = (short[taker] - short[giver]) / max(curvature, 1e-300)
        step = step if equal else min(step, held[giver])
        held[taker] += step
        held[giver] -= step
        for row in range(count):
            pull = _product(products, count, taker, row) - _product(products, count, giver, row)
            short[row] -= step * pull


@compiled(lean=True)
def _product(products: Floats, count: int, row: int, other: int) -> float:
    return products[row * count + other] if row < count and other < count else 0.0


@compiled(borrows=True)
def approach(mean: Floats, target: Floats, share: float) -> None:
    """Move a running mean, in place, a share of the way to a target."""
    for j in range(len(mean)):
        mean[j] += share * (target[j] - mean[j])


@compiled(reorder=True)
def _multiply(block: Block, box: Box, scratch: Floats) -> None:
    """Fill in the products of each owner's rows, over the weights that are not pinned."""
    for owner in range(len(block.starts) - 1):
        first, count = block.starts[owner], block.starts[owner + 1] - block.starts[owner]
        products, pointers = block.products[block.corners[owner] :], block.pointers[first:]
        for row in range(count):
            for k in range(pointers[row], pointers[row + 1]):
                j = block.indices[k]
                if not len(box.lower) or box.lower[j] < box.upper[j]:
                    scratch[j] = block.values[k]
            for other in range(row + 1):
                total = 0.0
                for k in range(np.uint64(pointers[other]), np.uint64(pointers[other + 1])):
                    total += block.values[k] * scratch[block.indices[k]]
                products[row * count + other] = products[other * count + row] = total
            for k in range(pointers[row], pointers[row + 1]):
                scratch[block.indices[k]] = 0.0
