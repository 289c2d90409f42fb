"""What choice and matching share: each part is a candidate with its own row of numbers."""

from collections.abc import Sequence
from typing import Any

from margem import InputError, Matrix, Model, setting
from margem_labels import columns
from margem_labels.table_task import TableTask, weight_table


class CandidateTask(TableTask):
    """A task whose files are long tables, with a line for each candidate."""

    sense: str = setting(
        "reward", "Whether the highest score wins, or the lowest cost.", choices=("reward", "cost")
    )
    keys: Any = setting(None, "The columns of a table that name each line; the first, if None.")

    defaults = {"loss": "hamming", "learner": "cutting-plane"}
    packages = {"cutting-plane": "margem-svm"}

    @property
    def minimises(self) -> bool:
        return self.sense == "cost"

    def check_widths(self, tables: Sequence[Matrix]) -> None:
        """Hold every example to the features of the first in training."""
        for number, table in enumerate(tables):
            self.n_features_in_ = self.n_features_in_ or table.shape[1]
            if table.shape[1] != self.n_features_in_:
                raise InputError(
                    f"X[{number}] has {table.shape[1]} features; give {self.n_features_in_}, "
                    "as in the first training example"
                )

    def describe(self, model: Model) -> dict[str, Any]:
        found: dict[str, Any] = {"best": "lowest cost" if self.minimises else "highest score"}
        if (weights := getattr(model, "coef_", None)) is not None:
            layout = model.layout_
            names = (
                columns.coded_names(layout["features"], layout.get("coding")) if layout else None
            )
            found["weights"] = weight_table(names, weights)
        return found


def plain_layout(keys: list[str], features: list[str]) -> dict[str, Any]:
    """Return the layout of a table of keys, numbers and `chosen`, for a demo's model."""
    roles = {"keys": keys, "features": features, "labels": ["chosen"], "text": []}
    return roles | {"columns": [*keys, *features, "chosen"], "header": True}
