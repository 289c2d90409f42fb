"""Examples as a task reads them, and as the other components see them."""

from collections.abc import Mapping
from typing import Any

import attrs

from margem.arrays import Ints, Sparse


@attrs.define(eq=False)
class Data:
    """What a task read from files. A model's methods take it in place of X and y."""

    X: Any
    y: Any = None
    layout: dict[str, Any] | None = None
    """How the files were read, such as column names. The model stores it for later files."""
    source: Any = None
    """Whatever `Task.write` needs to answer in the format given."""
    notes: dict[str, Any] = attrs.field(factory=dict)
    """How each input was read and what was left out. Commands print it; no model stores it."""
    origins: Ints | None = None
    """Once a task has prepared the data, the number of the example that each one came from."""


@attrs.define(eq=False)
class Demo:
    """Built-in data, and the `compose` keywords of each model to show on it, by caption."""

    title: str
    train: Data
    test: Data
    models: Mapping[str, Mapping[str, Any]] = attrs.field(factory=lambda: {"default": {}})


@attrs.define(eq=False)
class Example:
    """One training example, in each form that the components use."""

    input: Any
    encoded: Any
    """The input as the feature map encoded it."""
    output: Any
    parts: Sparse
    feature_size: float = 0.0
    """The sum of its features' magnitudes, once a search has needed it."""
