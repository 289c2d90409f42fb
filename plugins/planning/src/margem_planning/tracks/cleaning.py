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
"""A stop stays this near its centre, for at least this many of the track's usual intervals."""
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
        for k in range(len(steps)):
            if np.isnan(intervals[k]):
                jumps = in_metres and steps[k] > _JUMP_METRES
            else:
                jumps = speeds[k] > _JUMP_FACTOR * top_speed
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


@margem.compiled(inner=True)
def _cut_at_stops(
    points: Floats, seconds: Floats, rows: Ints, radius: float, pause: float, fates: Any, cuts: Any
) -> None:
    """Drop the fixes between the first and the last of each long stay near one place."""
    first, x, y = 0, points[rows[0], 0], points[rows[0], 1]
    for k in range(1, len(rows) + 1):
        row = rows[min(k, len(rows) - 1)]
        east, north = points[row, 0] - x, points[row, 1] - y
        if k < len(rows) and np.hypot(east, north) <= radius:
            x, y = x + east / (k - first + 1), y + north / (k - first + 1)
            continue
        if seconds[rows[k - 1]] - seconds[rows[first]] > pause:
            for inside in range(first + 1, k - 1):
                fates[rows[inside]], cuts[rows[inside]] = Fate.IN_A_LONG_STOP, Cut.NONE
            cuts[rows[k - 1]] = Cut.LONG_STOPS
        first, x, y = k, points[row, 0], points[row, 1]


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
