"""Lengths of time as users type them: 20, 5min, 1d, 1mo."""

import math
import re

from margem import InputError
from margem_markov.graphs.history import History

DAY = 86400
LATEST_SECONDS = 1e11
"""A larger Unix time is in milliseconds, or a smaller unit still."""

_SECONDS = {"s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_SECONDS |= {"d": DAY, "day": DAY, "w": 7 * DAY, "week": 7 * DAY}
_MONTHS = {"mo": 1, "month": 1, "y": 12, "year": 12}


def number(text: str) -> float | None:
    """Return the number that a text spells plainly, if it does."""
    plain = re.fullmatch(r"[-+]?\d*[.,]?\d+(e[-+]?\d\d?)?", text.lower())
    return float(text.replace(",", ".")) if plain else None


def parse(length: float | str, what: str) -> tuple[float, str]:
    """Return a length's size and its unit: "seconds", "months", or "" for the log's own."""
    typed = re.fullmatch(r"(.*?)\s*([a-z]*)", str(length).strip().lower(), re.DOTALL)
    assert typed is not None
    count, word = number(typed[1] or "1"), typed[2].removesuffix("s") or typed[2]
    for unit, sizes in ("", {"": 1}), ("seconds", _SECONDS), ("months", _MONTHS):
        if count and count > 0 and word in sizes and typed[0]:
            return count * sizes[word], unit
    raise InputError(
        f"the {what} is {length!r}; give a positive length such as 20, 5min, 1h, 1d, 1w or 1mo"
    )


def in_steps(length: float | str, what: str, history: History) -> int:
    """Return a length as a whole number of a history's windows."""
    size, unit = parse(length, what)
    window = history.window or 1
    finer = isinstance(history.start, float) and history.start > LATEST_SECONDS
    if unit and (history.window is None or finer):
        raise InputError(
            f"the times are not in seconds, so give the {what} as a plain number in their own "
            f"unit, not as {length!r}"
        )
    steps = size / window
    same_unit = not unit or (unit == "months") == (history.unit == "months")
    if not (same_unit and math.isclose(steps, round(steps))):
        raise InputError(
            f"the {what} {length} is not a whole number of windows of "
            f"{f'{window:g} {history.unit}'.strip()}; change one, as in --window 1h --{what} 1d"
        )
    return round(steps)
