"""What is known of a map's cells or edges, and how each value becomes columns that are ≥ 0."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

import margem
from margem import Floats, Ints

_MOST_CLASSES = 64


@attrs.frozen
class Numbers:
    """A numeric layer or attribute. Its two columns are max(x - low, 0) and max(high - x, 0).

    With weights >= 0 they make any line that is >= 0 over the range, and stay >= 0 past it.
    """

    name: str
    low: float
    high: float
    mean: float
    """What stands in for a missing value."""
    scale: float

    width = 2

    @classmethod
    def fit(cls, name: str, values: Sequence[np.ndarray]) -> Numbers:
        known = np.concatenate(values, dtype=float)
        known = known[np.isfinite(known)]
        if not known.size or known.min() == known.max():
            return cls(name, 0.0, 0.0, 0.0, 0.0)
        low, high = float(known.min()), float(known.max())
        spread = min(1.0, 4 * ((known - low) / (high - low)).std()) * (high - low)
        return cls(name, low, high, float(known.mean()), float(1 / spread))

    def columns(self, values: Floats) -> Floats:
        values = np.where(np.isfinite(values), values, self.mean)
        return np.maximum(np.stack([values - self.low, self.high - values], -1), 0) * self.scale


@attrs.frozen
class Classes:
    """A categorical layer or attribute, with a column for each class that routes came near.

    Any other class is an even mix of those, and so has their mean cost.
    """

    name: str
    labels: list[str]
    codes: list[list[Any]]
    """Pairs of a value on the training maps and its label, for every class on them."""
    absent: list[str]
    """The classes that a legend names, but no training map has."""

    @property
    def width(self) -> int:
        return len(self.labels)

    @classmethod
    def fit(cls, name: str, maps: Sequence[tuple[np.ndarray, np.ndarray, Mapping]]) -> Classes:
        """Learn from the values, those of them near routes, and the legend of each map."""
        legend = {code: str(label) for _, _, own in maps for code, label in own.items()}
        codes: dict[Any, str] = {}
        near = Counter[str]()
        for values, nearby, own in maps:
            present = {
                code: str(own.get(code, legend.get(code, _spelled(code))))
                for code in np.unique(values).tolist()
            }
            codes |= present
            found, counts = np.unique(nearby, return_counts=True)
            for code, count in zip(found.tolist(), counts.tolist(), strict=True):
                near[present[code]] += count
        labels = sorted(label for label, _ in near.most_common(_MOST_CLASSES))
        absent = sorted(set(legend.values()) - set(codes.values()))
        return cls(name, labels, [list(pair) for pair in codes.items()], absent)

    def lookup(self, legend: Mapping[Any, str]) -> dict[Any, int]:
        """Return the column of each code on a map, or -1. Its own legend goes before ours."""
        columns = {label: column for column, label in enumerate(self.labels)}
        known = {label for _, label in self.codes} | columns.keys()
        labels = dict(map(tuple, self.codes))
        for code, label in legend.items():
            if str(label) in known:
                labels[code] = str(label)
            elif labels.get(code) != _spelled(code):
                labels.pop(code, None)
        return {code: columns.get(label, -1) for code, label in labels.items()}

    def numbered(self, values: np.ndarray) -> Ints:
        """Return the column of each text, or -1."""
        lookup = self.lookup({})
        found = np.unique(values)
        for unseen in [value for value in found.tolist() if value not in lookup][:1]:
            self.warn(unseen, {})
        return np.array([lookup.get(value, -1) for value in found.tolist()])[
            found.searchsorted(values)
        ]

    def columns(self, values: np.ndarray) -> np.ndarray:
        mixes = np.vstack([np.eye(self.width), np.full(self.width, 1 / self.width)])
        return mixes.astype(np.float32).take(self.numbered(values), axis=0)

    def warn(self, code: Any, legend: Mapping[Any, str]) -> None:
        warnings.warn(
            f"{self.name} has a class unseen in training, {legend.get(code, _spelled(code))!r}; "
            "any such class gets the mean cost of the known ones",
            stacklevel=2,
        )


Variable = Numbers | Classes


def restored(record: Mapping[str, Any]) -> Variable:
    """Rebuild a variable from its fields, as a model file holds them."""
    return Classes(**record) if "labels" in record else Numbers(**record)


def check_kind(variable: Variable, categorical: bool, what: str) -> None:
    if categorical != isinstance(variable, Classes):
        kinds = ("numbers", "classes") if categorical else ("classes", "numbers")
        raise margem.InputError(
            f"the {what} {variable.name!r} held {kinds[0]} in training, but holds {kinds[1]} here"
        )


def _spelled(code: Any) -> str:
    return (code or "(missing)") if isinstance(code, str) else f"class {code:.15g}"
