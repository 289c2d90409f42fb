"""Find the values that stand for "no data" in a layer that does not flag them."""

import numpy as np

_HUGE = 1e20
_USUAL = frozenset(
    [sign * (10**digits - 1) for digits in range(3, 10) for sign in (-1, 1)]
    + [-(2**15), 1 - 2**15, 2**15 - 1, 2**16 - 1, -(2**31), 1 - 2**31, 2**31 - 1, 2**32 - 1]
)


def fill_values(values: np.ndarray) -> list[float]:
    """Return the usual fill values, such as -9999 and -3.4e38, that lie far from all the rest.

    A value must be further from the rest than the rest is wide, so a sea floor that reaches
    -9999 m keeps that depth.
    """
    found, rest = list[float](), values
    for _ in range(4):
        low, high = np.fmin.reduce(rest, axis=None), np.fmax.reduce(rest, axis=None)
        if not (usual := [end for end in (low, high) if abs(end.item()) >= _HUGE or end in _USUAL]):
            break
        if not (rest := rest[~np.isin(rest, usual) & np.isfinite(rest)]).size:
            # The layer has two values. A negative one is then the fill, if the other is real.
            return [low.item()] if low in usual and low < 0 <= high else found
        found += [end.item() for end in usual if np.isfinite(end)]
    if not found:
        return []
    low, high = float(rest.min()), float(rest.max())
    return [value for value in found if max(low - value, value - high) > high - low]


def surely_missing(value: float) -> bool:
    """Say whether a fill value leaves no doubt. 9999 may also mean "very far" or "very dear"."""
    return not 0 <= value < _HUGE
