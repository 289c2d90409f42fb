"""The compiled loops over rows: dense, sparse, or those of a Gram matrix.

Rows come as `(values, starts, indices)`; a dense matrix has None for the last two. In the dual
form the "weights" are the rows' own scores, so a product is a look-up, and adding a row of the
Gram matrix updates them all. A vector of weights always ends in its bias.
"""

import math
from typing import Any

import numpy as np

from margem import Floats, Ints, Matrix, compiled, prefetch, shuffle

ACTIVATIONS = "linear", "step", "ramp", "sigmoid", "tanh"
LINEAR, STRICT_STEP, RAMP, SIGMOID, TANH, STEP = range(6)
_AHEAD = 4
_MIX = np.uint64(0x9E3779B97F4A7C15)


def arrays(rows: Matrix) -> tuple[Any, Any, Any]:
    """Give a checked matrix the few types that the loops are compiled for."""
    values = (rows if isinstance(rows, np.ndarray) else rows.data).view()
    values.flags.writeable = False
    if isinstance(rows, np.ndarray):
        return values, None, None
    indices = rows.indices.astype(np.int32, copy=False).view(np.uint32)
    indices.flags.writeable = False
    return values, rows.indptr.astype(np.int64), indices


@compiled(reorder=True, borrows=True)
def correct(
    values: Any, starts: Any, indices: Any, order: Ints, labels: Ints, shares: Floats,
    table: Floats, lag: Floats, now: float, steps: Floats, mistakes: Ints, live: Ints,
    rate: float, activation: int, joint: bool,
) -> None:  # fmt: skip
    """Do w ← w + η·(wanted - activation(w·x))·x for each row and each unit in `live`.

    A unit wants the rows that bear its number. If `joint`, a mistake instead raises the true unit
    and lowers the winner. The dual form gives `steps`, to be filled in; the primal gives `lag` if
    it averages. `order` may hold several passes, and `mistakes` counts updates by pass and unit.
    """
    dual, bias = len(steps) > 0, table.shape[1] - 1
    # Rows are slow to arrive from memory if they outgrow the caches, and sooner if shuffled.
    near = min(order.size - 1, _AHEAD)
    fetching = (not dual) & (values.size > (2**20 if order[near] - order[0] == near else 2**16))
    for place in range(len(order)):
        if fetching:
            _fetch(values, starts, indices, order, place, labels, shares)
        i, own, best, rival = order[place], 0.0, -np.inf, 0
        for unit in live:
            score = table[unit, i] if dual else _dot(values, starts, indices, i, table, unit)
            score += table[unit, bias]
            error = 0.0 if joint else _error(score, labels[i] == unit, activation, 1e-9 * rate)
            if joint:
                if unit == labels[i]:
                    own = score
                elif score > best:
                    best, rival = score, unit
            elif error != 0.0:
                step = rate * shares[i] * error
                _update(values, starts, indices, i, unit, step, table, lag, now, steps, place)
                mistakes[place * len(mistakes) // len(order), unit] += 1
        if best > own or (best == own and (rival < labels[i] or activation == STRICT_STEP)):
            mistakes[place * len(mistakes) // len(order), rival] += 1
            for unit, step in ((labels[i], rate * shares[i]), (rival, -rate * shares[i])):
                _update(values, starts, indices, i, unit, step, table, lag, now, steps, place)


@compiled(reorder=True, borrows=True)
def keep_margin(
    values: Any, starts: Any, indices: Any, dual: bool, order: Ints, terms: Floats,
    table: Floats, steps: Floats, square: float, margin: float, rate: float, reach: float,
    sweeps: int,
) -> tuple[int, bool, float]:  # fmt: skip
    """The fixed-margin rule (Coelho 2015, eq. 1.11 and 4.27), until a sweep corrects nothing.

    Where w·d + s·e ≤ γ‖w‖ for a row d, do w ← (1 - ηγ/‖w‖)·w + η·d and s ← s + η·reach·e.
    `terms` has each row's sign, e, share of γ and squared length; `square` is ‖w‖², and s ends
    the table's one row. Return the updates, whether a sweep was clean, and the factor by which
    the first w has shrunk; `steps` gains the multiple of each row that was added.
    """
    last, scale, updates, clean = table.shape[1] - 1, 1.0, 0, False
    length = math.sqrt(square)
    for _ in range(sweeps):
        before = updates
        for i in order:
            sign, extra, share = terms[i, 0], terms[i, 1], terms[i, 2]
            product = table[0, i] if dual else _dot(values, starts, indices, i, table, 0)
            product *= sign * scale
            if product + table[0, last] * extra <= margin * share * length:
                shrink = max(1 - rate * margin * share / length, 0.01) if length else 1.0
                square = shrink**2 * square + 2 * shrink * rate * product + rate**2 * terms[i, 3]
                length, scale = math.sqrt(max(square, 0.0)), scale * shrink
                step = rate * sign / scale
                _add(values, starts, indices, i, table, 0, step, rate * reach * extra)
                steps[i] += step
                updates += 1
                if scale < 1e-100:
                    return updates, False, scale
        clean = updates == before
        if clean:
            break
    return updates, clean, scale


@compiled(reorder=True, borrows=True)
def relax(
    values: Any, starts: Any, indices: Any, dual: bool, order: Ints, terms: Floats,
    table: Floats, multipliers: Floats, reach: float,
) -> None:  # fmt: skip
    """Hildreth's rule: correct each row just enough, or take back what it no longer needs."""
    for i in order:
        sign, extra, share = terms[i, 0], terms[i, 1], terms[i, 2]
        product = table[0, i] if dual else _dot(values, starts, indices, i, table, 0)
        short = share - sign * product - table[0, table.shape[1] - 1] * extra
        step = max(-multipliers[i], short / (terms[i, 3] + reach * extra**2 + 1e-300))
        if step != 0.0:
            multipliers[i] += step
            _add(values, starts, indices, i, table, 0, step * sign, step * reach * extra)


@compiled(borrows=True)
def fingerprints(values: Any, starts: Any, indices: Any, keys: Any) -> None:
    """Add a hash of each row to its key. It is the same for a dense row and a sparse one."""
    for i in range(len(keys)):
        key = keys[i] * _MIX
        if values.ndim == 2:
            for j in range(values.shape[1]):
                key += _hash(values[i, j], np.uint64(j))
        else:
            for k in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                key += _hash(values[k], np.uint64(indices[k]))
        keys[i] = key


@compiled(borrows=True)
def shuffle_passes(orders: Ints, seed: int) -> None:
    """Shuffle each row, seeded by its time, so that the grouping of passes changes nothing."""
    for number in range(len(orders)):
        shuffle(orders[number], _stir(np.uint64(seed + number * orders.shape[1])))


@compiled(reorder=True, lean=True, inner=True)
def _update(
    values: Any, starts: Any, indices: Any, i: int, unit: int, step: float,
    table: Floats, lag: Floats, now: float, steps: Floats, place: int,
) -> None:  # fmt: skip
    _add(values, starts, indices, i, table, unit, step, step)
    if len(steps):
        steps[unit, place] = step
    elif len(lag):
        _add(values, starts, indices, i, lag, unit, step * (now + place), step * (now + place))


@compiled(lean=True, inner=True)
def _error(score: float, wanted: bool, activation: int, tie: float) -> float:
    """Return wanted - activation(score). The strict step errs on a score within `tie` of 0."""
    if activation == STEP:
        return 1.0 * wanted - 1.0 * (score > 0)
    if activation == STRICT_STEP:
        return 1.0 * (wanted and score <= tie) - 1.0 * (not wanted and score >= -tie)
    if activation == RAMP:
        score = min(max(score, -1.0), 1.0)
    elif activation == SIGMOID:
        return 1.0 * wanted - 1 / (1 + math.exp(-score))
    elif activation == TANH:
        score = math.tanh(score)
    return 2.0 * wanted - 1 - score


@compiled(reorder=True, lean=True, inner=True)
def _dot(values: Any, starts: Any, indices: Any, i: int, table: Floats, unit: int) -> float:
    total = 0.0
    if values.ndim == 2:
        for j in range(values.shape[1]):
            total += values[i, j] * table[unit, j]
    else:
        total = _sparse_dot(values, indices, starts[i], starts[i + 1], table[unit])
    return total


@compiled(lean=True, inner=True)
def _sparse_dot(values: Any, indices: Any, start: int, end: int, weights: Floats) -> float:
    """Four plain sums are quicker than the vector gathers that reordering would bring."""
    a = b = c = d = 0.0
    rest = end - ((end - start) & 3)
    for k in range(start, rest, 4):
        a += values[np.uint64(k)] * weights[indices[np.uint64(k)]]
        b += values[np.uint64(k + 1)] * weights[indices[np.uint64(k + 1)]]
        c += values[np.uint64(k + 2)] * weights[indices[np.uint64(k + 2)]]
        d += values[np.uint64(k + 3)] * weights[indices[np.uint64(k + 3)]]
    for k in range(rest, end):
        a += values[np.uint64(k)] * weights[indices[np.uint64(k)]]
    return (a + b) + (c + d)


@compiled(reorder=True, lean=True, inner=True)
def _add(
    values: Any, starts: Any, indices: Any, i: int, table: Floats, unit: int, step: float,
    bias_step: float,
) -> None:  # fmt: skip
    if values.ndim == 2:
        for j in range(values.shape[1]):
            table[unit, j] += step * values[i, j]
    else:
        for k in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            table[unit, indices[k]] += step * values[k]
    table[unit, table.shape[1] - 1] += bias_step


@compiled(lean=True, inner=True)
def _fetch(
    values: Any, starts: Any, indices: Any, order: Ints, place: int, labels: Ints, shares: Floats
) -> None:
    """Prefetch a row that comes soon."""
    i = order[min(place + _AHEAD, len(order) - 1)]
    prefetch(labels, i)
    prefetch(shares, i)
    if values.ndim == 2:
        for j in range(0, min(values.shape[1], 128) + 7, 8):
            prefetch(values, i * values.shape[1] + j)
    else:
        prefetch(starts, order[min(place + 2 * _AHEAD, len(order) - 1)])
        for k in range(starts[i], min(starts[i + 1], starts[i] + 128) + 8, 16):
            prefetch(values, k)
            prefetch(values, k + 8)
            prefetch(indices, k)


@compiled(lean=True, inner=True)
def _hash(value: float, column: Any) -> Any:
    bits = np.float64(value).view(np.uint64)
    return _stir(bits + column * _MIX) if value != 0.0 else np.uint64(0)


@compiled(lean=True, inner=True)
def _stir(bits: Any) -> Any:
    """The finaliser of SplitMix64."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
