"""Drop stray fixes, and cut tracks at long stops, gaps and jumps. No map is needed for that.

Each rule measures a track against its own usual step, interval and speed, so it holds alike for
a fix a second from a car and four a day from a deer.
"""

from typing import Any

import numpy as np

import margem
from margem import Floats, Ints
from margem_planning.tracks.fixes import Cut, Fate, Fixes

LONGEST_STRAY = 3
"""Up to this many fixes in a row may be strays. More are a place where the traveller went."""
_STRAY_STEPS = 3.0
"""Strays lie more than this many ordinary steps from the fixes on both sides of them."""
_STOP_METRES, _STOP_INTERVALS = 20.0, 5
"""A stop makes less progress than this, in at least this many of the track's usual intervals."""
_GAP_STOPS = 4
"""After this many times a stop's duration without a fix, the way taken is unknown."""
_JUMP_FACTOR, _JUMP_METRES = 5.0, 2000.0
"""A jump is this many times a long step, and as many times too fast or, untimed, this far."""


def clean(fixes: Fixes, stop: float) -> None:
    """Mark strays and stops as dropped, and mark the cuts. A long stop lasts `stop` seconds."""
    seconds = np.empty(0) if fixes.seconds is None else fixes.seconds
    _clean(fixes.points, seconds, fixes.starts, fixes.in_metres, stop, fixes.fates, fixes.cuts)


@margem.compiled
def _clean(
    points: Floats,
    seconds: Floats,
    starts: Ints,
    in_metres: bool,
    stop: float,
    fates: Any,
    cuts: Any,
) -> None:
    for track in range(len(starts) - 1):
        rows = _kept(fates, starts[track], starts[track + 1])
        if len(rows) < 3:
            continue
        _drop_strays(points, rows, fates)
        rows = _kept(fates, starts[track], starts[track + 1])
        steps = _steps(points, rows)
        intervals, speeds = _timed(points, seconds, rows, 1)
        long_step, top_speed = quantile(steps, 0.9), quantile(speeds, 0.9)
        pace = quantile(_timed(points, seconds, rows, min(len(rows) // 8 + 1, 20))[1], 0.9)
        pause = max(_STOP_INTERVALS * quantile(intervals, 0.5), stop)
        frozen = 0.0  # A receiver without a signal may repeat its last place, and then catch up.
        for k in range(len(steps)):
            if np.isnan(intervals[k]):
                jumps = in_metres and steps[k] > _JUMP_METRES
            else:
                jumps = steps[k] > _JUMP_FACTOR * top_speed * (intervals[k] + frozen)
                frozen = frozen + intervals[k] if steps[k] == 0 else 0.0
            if jumps and steps[k] > _JUMP_FACTOR * long_step:
                cuts[rows[k + 1]] = Cut.JUMPS
            # In a tunnel the traveller keeps going, so little of the interval is time lost.
            elif intervals[k] - 2 * steps[k] / pace > pause or intervals[k] > _GAP_STOPS * pause:
                cuts[rows[k + 1]] = Cut.GAPS if steps[k] > 2 * long_step else Cut.LONG_STOPS
        if len(seconds):
            radius = _STOP_METRES if in_metres else long_step
            _cut_at_stops(points, seconds, rows, radius, pause, fates, cuts)


@margem.compiled
def _timed(points: Floats, seconds: Floats, rows: Ints, lag: int) -> tuple[Floats, Floats]:
    """Return the time and the speed from each fix to a later one. Noise adds less at a long lag."""
    intervals, speeds = np.empty(len(rows) - lag), np.empty(len(rows) - lag)
    for k in range(len(intervals)):
        intervals[k] = seconds[rows[k + lag]] - seconds[rows[k]] if len(seconds) else np.nan
        speeds[k] = _distance(points, rows[k], rows[k + lag]) / intervals[k]
    return intervals, speeds


@margem.compiled
def _drop_strays(points: Floats, rows: Ints, fates: Any) -> None:
    """Drop the short runs of fixes that jump away from a track and then back to it."""
    steps = _steps(points, rows)
    usual, before, first = quantile(steps, 0.5), np.inf, 1
    while first < len(steps):
        for last in range(first, min(first + LONGEST_STRAY, len(steps))):
            direct = _distance(points, rows[first - 1], rows[last + 1]) / (last - first + 2)
            beside = min(before, steps[last + 1] if last + 1 < len(steps) else np.inf)
            if min(steps[first - 1], steps[last]) > _STRAY_STEPS * max(usual, direct, beside):
                for k in range(first, last + 1):
                    fates[rows[k]] = Fate.STRAY
                first, steps[last] = last + 1, direct
                break
        before, first = steps[first - 1], first + 1


@margem.compiled
def _cut_at_stops(
    points: Floats, seconds: Floats, rows: Ints, radius: float, pause: float, fates: Any, cuts: Any
) -> None:
    """Find the spans of `pause` seconds in which a track neither gets on nor spreads out.

    Means are compared, since single fixes stray far from a receiver that lies still.
    """
    sums = np.zeros((len(rows) + 1, 3))
    for k, row in enumerate(rows):
        x, y = points[row, 0] - points[rows[0], 0], points[row, 1] - points[rows[0], 1]
        sums[k + 1, 0], sums[k + 1, 1] = sums[k, 0] + x, sums[k, 1] + y
        sums[k + 1, 2] = sums[k, 2] + x * x + y * y
    first, begun, ended = 0, -1, -1
    for end in range(2, len(rows) + 1):
        while first + 2 < end and seconds[rows[end - 1]] - seconds[rows[first + 1]] > pause:
            first += 1
        if not seconds[rows[end - 1]] - seconds[rows[first]] > pause:
            continue
        middle, progress = (first + end) // 2, 0.0
        spread = (sums[end, 2] - sums[first, 2]) / (end - first)
        for axis in range(2):
            early = (sums[middle, axis] - sums[first, axis]) / (middle - first)
            progress += ((sums[end, axis] - sums[middle, axis]) / (end - middle) - early) ** 2
            spread -= ((sums[end, axis] - sums[first, axis]) / (end - first)) ** 2
        if progress <= radius**2 and spread <= (1.5 * radius) ** 2:
            if first >= ended > 0:
                _drop_stop(points, seconds, rows[begun:ended], radius, pause, fates, cuts)
            begun, ended = first if first >= ended else begun, end
    if ended > 0:
        _drop_stop(points, seconds, rows[begun:ended], radius, pause, fates, cuts)


@margem.compiled
def _drop_stop(
    points: Floats, seconds: Floats, rows: Ints, radius: float, pause: float, fates: Any, cuts: Any
) -> None:
    """Drop the fixes between the arrival at a stop's centre and the departure, if it is long."""
    x, y, distances = 0.0, 0.0, np.empty(len(rows))
    for row in rows:
        x, y = x + points[row, 0] / len(rows), y + points[row, 1] / len(rows)
    for k, row in enumerate(rows):
        distances[k] = np.hypot(points[row, 0] - x, points[row, 1] - y) + 1e-300
    near, first, last = max(radius, quantile(distances, 0.5)), 0, len(rows) - 1
    while distances[first] > near:
        first += 1
    while distances[last] > near:
        last -= 1
    if seconds[rows[last]] - seconds[rows[first]] > pause:
        for row in rows[first + 1 : last]:
            fates[row], cuts[row] = Fate.IN_A_LONG_STOP, Cut.NONE
        cuts[rows[last]] = Cut.LONG_STOPS


@margem.compiled
def _kept(fates: Any, first: int, end: int) -> Ints:
    rows, count = np.empty(end - first, np.int64), 0
    for row in range(first, end):
        rows[count] = row
        count += fates[row] == Fate.KEPT
    return rows[:count]


@margem.compiled
def _steps(points: Floats, rows: Ints) -> Floats:
    steps = np.empty(len(rows) - 1)
    for k in range(len(steps)):
        steps[k] = _distance(points, rows[k], rows[k + 1])
    return steps


@margem.compiled(inner=True)
def _distance(points: Floats, first: int, second: int) -> float:
    return np.hypot(points[first, 0] - points[second, 0], points[first, 1] - points[second, 1])


@margem.compiled
def quantile(values: Floats, share: float) -> float:
    """Return a quantile of the positive, finite values, or NaN if there are none.

    This is Hoare's selection, since NumPy's takes seconds to compile.
    """
    usable, high = np.empty(len(values)), -1
    for value in values:
        if 0 < value < np.inf:
            high += 1
            usable[high] = value
    if high < 0:
        return np.nan
    low, rank = 0, int(share * high + 0.5)
    while low < high:
        pivot, left, right = usable[rank], low, high
        while left <= right:
            while usable[left] < pivot:
                left += 1
            while usable[right] > pivot:
                right -= 1
            if left <= right:
                usable[left], usable[right] = usable[right], usable[left]
                left, right = left + 1, right - 1
        low, high = left if right < rank else low, right if rank < left else high
    return usable[rank]


@margem.compiled
def thinned(points: Floats, spacing: float) -> tuple[Ints, float]:
    """Return the fixes that have moved by `spacing`, with the last, and their mean distance."""
    fixes, count, total = np.empty(len(points), np.int64), 1, 0.0
    fixes[0] = 0
    for fix in range(1, len(points)):
        last = fixes[count - 1]
        step = np.hypot(points[fix, 0] - points[last, 0], points[fix, 1] - points[last, 1])
        if step >= spacing or fix == len(points) - 1:
            fixes[count], count, total = fix, count + 1, total + step
    return fixes[:count], total / max(count - 1, 1)
