"""The colours of costs and of classes."""

import itertools
import re
from collections.abc import Iterable

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, to_hex, to_rgb

INK, BARRIER = "#23262b", "#4a4e56"
COSTS = LinearSegmentedColormap.from_list(
    "cost", ["#fffbe9", "#fbe3a6", "#eeb27e", "#b97f86", "#62507f"]
).with_extremes(bad=BARRIER)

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
    "motorway|trunk|primary": "#e08a3c",
    "secondary": "#e3c04a",
    "tertiary": "#7fb77e",
    "residential": "#b5b9c2",
}
_OTHERS = "#e9dfc4 #a9c6d9 #c9a9a0 #bcd6a0 #7fa88a #c7b7dc #e6c48a #9a9fb5 #dcaec6 #8fc7c0"


class Palette(dict[str, str]):
    """A colour for each class: its own, paler than the routes, or one that its name suggests."""

    def __init__(self, labels: Iterable[str]) -> None:
        natural, others = dict(_NATURAL), itertools.cycle(_OTHERS.split())
        for label in sorted(set(labels)):
            words = next((w for w in natural if re.search(rf"\b({w})", label.lower())), None)
            if re.fullmatch("#[0-9a-f]{6}", label):
                self[label] = to_hex(0.3 + 0.7 * np.array(to_rgb(label)))
            else:
                self[label] = natural.pop(words) if words else next(others)
