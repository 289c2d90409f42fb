"""The colours of costs and of classes."""

import itertools
import re
from collections.abc import Iterable

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, to_hex, to_rgb

INK, BARRIER, OTHER = "#23262b", "#4a4e56", "#e4e4e4"
COSTS = LinearSegmentedColormap.from_list(
    "cost", ["#fffbe9", "#fbe3a6", "#eeb27e", "#b97f86", "#62507f"]
).with_extremes(bad=BARRIER)
FACTORS = LinearSegmentedColormap.from_list(
    "factor", ["#1b7f6b", "#8fd0bf", "#f7f7f4", "#dfb27c", "#8c510a"]
).with_extremes(bad=BARRIER)
"""For factors below and above 1."""

MOST_COLOURS = 20

_NATURAL = {
    "water|lake|river|sea": "#8dbfe0",
    "forest|tree|wood": "#6c9f6b",
    "grass|meadow|field|veget|lawn|pasture": "#cfe3ab",
    "rock|scree|stone": "#aaa39b",
    "sand|soil|bare|dirt": "#dcbc8e",
    "snow|ice|glacier": "#eef5fa",
    "shad": "#7d8391",
    "build|struct|roof|urban": "#c79a8c",
    "road|trail|path|track|pave": "#fff6dc",
    "road|asphalt": "#c4c4c8",
    "motorway": "#a8402e",
    "trunk": "#d4664a",
    "primary": "#e08a3c",
    "secondary": "#e3c04a",
    "tertiary": "#7fb77e",
    "residential": "#b5b9c2",
}
_SPARE = "#d9c98f #a9c6d9 #c9a9a0 #bcd6a0 #7fa88a #c7b7dc #e6c48a #9a9fb5 #dcaec6 #8fc7c0"
_TOLD_APART = 0.1
"""The least distance between two classes' colours, with red, green and blue from 0 to 1."""


class Palette(dict[str, str]):
    """A different colour for each of the first `MOST_COLOURS` classes, and `OTHER` for the rest.

    A class keeps its own colour, made paler than the routes, or takes one that its name suggests.
    """

    def __init__(self, labels: Iterable[str]) -> None:
        shown = sorted(list(dict.fromkeys(labels))[:MOST_COLOURS])
        for label in shown:
            self._choose(label, _suggested(label))
        mixes = itertools.product(np.linspace(0.4, 0.9, 5).tolist(), repeat=3)
        spare = [to_hex((red, green, blue)) for red, green, blue in mixes]
        for label in shown:
            self._choose(label, [*_SPARE.split(), max(spare, key=self._distance)])

    def __missing__(self, label: str) -> str:
        return OTHER

    def _choose(self, label: str, colours: Iterable[str]) -> None:
        for colour in colours:
            if label not in self and self._distance(colour) >= _TOLD_APART:
                self[label] = colour

    def _distance(self, colour: str) -> float:
        taken = np.array([to_rgb(other) for other in (OTHER, BARRIER, *self.values())])
        return float(np.linalg.norm(taken - to_rgb(colour), axis=1).min())


def _suggested(label: str) -> list[str]:
    if re.fullmatch("#[0-9a-f]{6}", label):
        return [to_hex(0.3 + 0.7 * np.array(to_rgb(label))), label]
    return [colour for words, colour in _NATURAL.items() if re.search(rf"(?i)\b({words})", label)]
