"""Read measures as mappers write them: `50`, `30 mph`, `3,5`, `12'6"` or `['25 mph', '50']`."""

import math
import re
import statistics
from collections.abc import Mapping

KM_PER_HOUR = {"": 1, "km/h": 1, "kmh": 1, "kph": 1, "mph": 1.609344, "knots": 1.852}
METRES = {"": 1, "m": 1, "cm": 0.01, "km": 1000, "ft": 0.3048, "feet": 0.3048, "mi": 1609.344}
TONNES = {"": 1, "t": 1, "kg": 0.001, "st": 0.90718474, "lbs": 0.00045359237}
COUNT = {"": 1}

_NUMBER = r"(\d+(?:\.\d*|,\d\d?)?|\.\d+)"
_FEET_AND_INCHES = re.compile(rf"""{_NUMBER}\s*(?:'|′|ft)\s*(?:{_NUMBER}\s*(?:"|″|''|in)?)?""")
_MEASURE = re.compile(rf"{_NUMBER}(?:\s*-\s*{_NUMBER})?\s*([a-z/]*)")
_QUOTED = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|([^\s,\[\]]+)""")


def items(text: str) -> list[str]:
    """Return the items of the list that OSMnx writes for merged ways, or else the text alone."""
    if not (text.startswith("[") and text.endswith("]")):
        return [text]
    return ["".join(groups).replace("\\", "") for groups in _QUOTED.findall(text)]


def quantity(text: str | None, units: Mapping[str, float]) -> float:
    """Return a measure in the first of `units`: the mean if there are several, or NaN if none."""
    parts = [part for item in items(text or "") for part in re.split(r"[;|]", item)]
    values = [_measure(part.strip().lower(), units) for part in parts]
    known = [value for value in values if not math.isnan(value)]
    return statistics.fmean(known) if known else math.nan


def _measure(text: str, units: Mapping[str, float]) -> float:
    if "ft" in units and (found := _FEET_AND_INCHES.fullmatch(text)):
        return (_number(found[1]) + _number(found[2] or "0") / 12) * units["ft"]
    if (found := _MEASURE.fullmatch(text)) and found[3] in units:
        return (_number(found[1]) + _number(found[2] or found[1])) / 2 * units[found[3]]
    return math.nan


def _number(text: str) -> float:
    return float(text.replace(",", "."))
