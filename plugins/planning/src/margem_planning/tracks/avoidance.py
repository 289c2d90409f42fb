"""Rough costs that need no training: how strongly a set of routes avoids each kind of ground.

A kind of ground is a class, or a range of a number. It costs its share of the map over its share of
the routes (the inverse of Manly's selection ratio), and at least 1. Ground that no route uses, such
as a river, is all but impassable.
"""

import copy
from typing import Any, Self

import numpy as np

from margem import Floats

_RANGES, _UNUSED = 8, 1e4


class Avoidance:
    """The costs of one layer or attribute, from its values across the map and along the routes."""

    def __init__(self, categorical: bool, available: Any, sizes: Floats) -> None:
        finite = available if categorical else available[np.isfinite(available)].astype(float)
        self.scale = None if categorical or not finite.size else (finite.min(), np.ptp(finite) or 1)
        self.used, self.ratios = np.empty(0), np.empty(0)
        self.offered = _shares(self.kinds(available), sizes)

    def kinds(self, values: Any) -> Any:
        if self.scale is None:
            return values
        ranges = (values - self.scale[0]) * (_RANGES / self.scale[1] * (1 - 1e-9))
        return np.nan_to_num(np.floor(ranges), nan=-1)

    def observed(self, kinds: Any, lengths: Floats) -> Self:
        """Return a copy that knows which kinds of ground the routes used, and how far."""
        known = copy.copy(self)
        known.used, shares = _shares(kinds, lengths)
        known.ratios = _looked_up(*self.offered, known.used, 0.0) / shares
        return known

    def ratios_of(self, values: Any) -> Floats:
        return _looked_up(self.used, self.ratios, self.kinds(values), _UNUSED)


def _shares(kinds: Any, amounts: Floats) -> tuple[Any, Floats]:
    distinct, numbers = np.unique(kinds[amounts > 0], return_inverse=True)
    return distinct, np.bincount(numbers, amounts[amounts > 0]) / amounts.sum()


def _looked_up(keys: Any, values: Floats, wanted: Any, default: float) -> Floats:
    if not len(keys):
        return np.full(np.shape(wanted), default)
    places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[places] == wanted, values[places], default)
