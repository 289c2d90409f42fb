"""What the tasks that read tables of features share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from margem import Floats, Task, learned, setting
from margem_labels.columns import Coding, effects

_WEIGHTS_SHOWN = 20


class TableTask(Task):
    """The settings that say what a table's columns are for."""

    label: Any = setting(None, "The column with the answers; the last, if None.")
    ignore: Any = setting(None, "Columns to leave out, as a,b,c or first..last.")
    categorical: Any = setting(None, "Columns whose numbers are names of categories.")
    fill: bool = setting(False, "Fill an empty number with the column's mean in training.")
    header: bool | None = setting(
        None, "Whether a table's first row names its columns; judged from it if None.", kind=bool
    )

    n_features_in_: int = learned(0)


def listed(names: Any) -> list[str]:
    """Return the names in a setting, given as a list or as text with commas."""
    items = names.split(",") if isinstance(names, str) else names
    items = items if isinstance(items, list | tuple) else [] if items is None else [items]
    return [str(item).strip() for item in items if str(item).strip()]


def weight_table(
    names: Sequence[Any] | None, weights: Floats, coding: Coding | None = None
) -> list[dict[str, Any]]:
    """List the weights that count most, in column order."""
    largest = np.sort(np.argsort(-abs(effects(weights, coding)), kind="stable")[:_WEIGHTS_SHOWN])
    return [
        {"feature": names[j] if names else j, "weight": weights.item(j)} for j in largest.tolist()
    ]
