"""Generated photographs, whose tags depend on each other."""

import numpy as np
import polars as pl

from margem import Data, Demo

_TAGS = {  # Each tag's parent, and its chance when the parent is off and when it is on.
    "outdoor": (None, 0.55, 0.55),
    "sky": ("outdoor", 0.04, 0.9),
    "cloud": ("sky", 0.02, 0.75),
    "water": ("outdoor", 0.04, 0.6),
    "boat": ("water", 0.01, 0.7),
    "room": ("outdoor", 0.92, 0.02),
    "table": ("room", 0.04, 0.8),
    "food": ("table", 0.04, 0.7),
}


def photographs() -> Demo:
    """Each tag has one noisy detector, and its features are the detectors' outputs."""
    random, count, train = np.random.default_rng(0), 1400, 400
    tags: dict[str | None, np.ndarray] = {None: np.ones(count, bool)}
    for tag, (parent, unless, given) in _TAGS.items():
        tags[tag] = random.random(count) < np.where(tags[parent], given, unless)
    y = pl.DataFrame({tag: tags[tag] for tag in _TAGS})
    X = 1.5 * (y.to_numpy() - 0.5) + random.normal(size=y.shape)
    return Demo(
        "Tags of generated photographs: 400 to train and 1,000 to test",
        Data(X[:train], y[:train]),
        Data(X[train:], y[train:]),
        {"independent": {"links": "none"}, "linked": {"links": "tree"}},
    )
