"""How near one route is to another."""

import numpy as np

import margem
from margem import Floats, Ints

_SAMPLES = 128


def edge_f1(rows: Ints, other: Ints) -> float:
    """Return the F1 of two routes as sets of edges."""
    first, second = set(rows.tolist()), set(other.tolist())
    return 2 * len(first & second) / (len(first) + len(second))


def hausdorff(first: Floats, second: Floats) -> float:
    """Return the modified Hausdorff distance of two polylines.

    It is the larger of the two mean distances from one line to the other (Dubuisson and Jain).
    The means are by length, so they do not depend on where or how often a track was sampled.
    """
    return max(
        _mean_distance(evenly(first, _SAMPLES), second),
        _mean_distance(evenly(second, _SAMPLES), first),
    )


def travelled(points: np.ndarray) -> Floats:
    """Return the distance along a polyline to each of its points."""
    return np.append(0, np.hypot(*(points[1:] - points[:-1]).T).cumsum())


def evenly(points: np.ndarray, count: int) -> Floats:
    """Return the middles of `count` stretches of equal length along a polyline."""
    along = travelled(points)
    places = (np.arange(count) + 0.5) * (along[-1] / count)
    return np.column_stack([np.interp(places, along, axis) for axis in points.T])


@margem.compiled
def _mean_distance(points: Floats, line: Floats) -> float:
    total = 0.0
    for k in range(len(points)):
        least = np.inf
        for end in range(len(line)):
            start = max(end - 1, 0)
            down, across = line[end, 0] - line[start, 0], line[end, 1] - line[start, 1]
            row, column = points[k, 0] - line[start, 0], points[k, 1] - line[start, 1]
            along = (row * down + column * across) / max(down * down + across * across, 1e-300)
            along = min(max(along, 0.0), 1.0)
            least = min(least, (row - along * down) ** 2 + (column - along * across) ** 2)
        total += np.sqrt(least)
    return total / len(points)
