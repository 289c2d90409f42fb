"""What the tasks that read tables of features share."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from margem import Data, Floats, InputError, Stored, Task, learned, setting
from margem_labels.columns import coding
from margem_labels.columns.batches import Lazy
from margem_labels.columns.coding import Coding
from margem_labels.columns.raw import Roles
from margem_labels.columns.schema import Schema

_WEIGHTS_SHOWN = 20


class TableTask(Task):
    """A task on columns that it knows by name, from arrays, data frames or files."""

    revision = 2

    label: Any = setting(None, "The column with the answers; the last, if None.")
    ignore: Any = setting(None, "Columns to leave out, as a,b,c or first..last.")
    categorical: Any = setting(None, "Columns whose numbers are names of categories.")
    fill: bool = setting(False, "Fill an empty number with the column's mean in training.")
    header: bool | None = setting(
        None, "Whether a table's first row names its columns; judged from it if None.", kind=bool
    )
    ignore_case: bool | None = setting(
        None,
        "Whether words that differ only in case, or by a final full stop, are the same. If None, "
        "training asks where it meets two.",
        kind=bool,
    )

    n_features_in_: int = learned(0)
    names: list[str] | None = learned()
    """The names of the features, if the training data had any."""
    coding: Coding | None = learned()

    @classmethod
    def upgrade(cls, stored: Stored) -> None:
        stored.settings["ignore_case"] = False

    @property
    def feature_names_in_(self) -> np.ndarray | None:
        return None if self.names is None else np.array(self.names, object)

    @cached_property
    def roles(self) -> Roles:
        names = "label", "ignore", "categorical", "fill", "header", "ignore_case"
        return Roles(**{name: getattr(self, name) for name in names})

    def keep_columns(self, names: list[str] | None, width: int, fitted: Coding | None) -> None:
        self.names, self.n_features_in_, self.coding = names, width, fitted
        vars(self).pop("schema", None)

    @cached_property
    def schema(self) -> Schema:
        text = list(self.coding["categories"]) if self.coding else []
        width = len(self.names) if self.names else self.n_features_in_
        return Schema(width, self.names, text, self.coding, self.ignore_case)

    def verify(self) -> None:
        coding.verify(self.coding, self.schema.width)

    # Files

    def open_file(self, path: Path) -> Any:
        raise NotImplementedError

    def layout_of(self, opened: Iterable[Any], answers: bool) -> dict[str, Any]:
        """Settle how to read these open files, and later ones. It may pass over them twice."""
        raise NotImplementedError

    def data_of(self, opened: Sequence[Any], layout: dict[str, Any], answers: bool) -> Data:
        raise NotImplementedError

    def read(self, paths: Sequence[Path], layout: dict[str, Any] | None, answers: bool) -> Data:
        if not paths:
            raise InputError("there are no files to read; give at least one")
        opened = list(map(self.open_file, paths))
        return self.data_of(opened, layout or self.layout_of(opened, answers), answers)

    def plan_layout(self, groups: Sequence[Sequence[Path]]) -> dict[str, Any]:
        paths = [path for group in groups for path in group]
        return self.layout_of(Lazy(self.open_file, paths), True)


def weight_table(
    names: Sequence[Any] | None, weights: Floats, used: Coding | None = None
) -> list[dict[str, Any]]:
    """List the weights that count most, in column order."""
    order = np.argsort(-abs(coding.effects(weights, used)), kind="stable")
    return [
        {"feature": names[j] if names else j, "weight": weights.item(j)}
        for j in np.sort(order[:_WEIGHTS_SHOWN]).tolist()
    ]
