"""Smooth random fields on a grid."""

import numpy as np

import margem
from margem import Floats


def smooth_noise(shape: tuple[int, int], grain: float, random: np.random.Generator) -> Floats:
    """Return a standard normal value for each cell, alike in cells less than `grain` apart."""
    knots = random.standard_normal([int(side / grain) + 3 for side in shape])
    field = np.empty(shape)
    _interpolate(knots, 1 / grain, random.random(), random.random(), field)
    return field


@margem.compiled
def _interpolate(knots: Floats, step: float, top: float, left: float, field: Floats) -> None:
    """Blend the four knots around each cell, with weights whose squares add up to one."""
    rows, columns = field.shape
    bands = np.empty((len(knots), columns))
    for column in range(columns):
        knot, near, far = _blend(left + column * step)
        for band in range(len(knots)):
            bands[band, column] = near * knots[band, knot] + far * knots[band, knot + 1]
    for row in range(rows):
        knot, near, far = _blend(top + row * step)
        for column in range(columns):
            field[row, column] = near * bands[knot, column] + far * bands[knot + 1, column]


@margem.compiled(lean=True)
def _blend(place: float) -> tuple[int, float, float]:
    angle = (place - int(place)) * np.pi / 2
    return int(place), np.cos(angle), np.sin(angle)
