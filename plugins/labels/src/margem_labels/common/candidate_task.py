"""What choice and matching share: each part is a candidate with its own row of numbers."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from margem import Data, InputError, Matrix, Model, Stored, setting
from margem_labels.columns import coding, schema
from margem_labels.common.table_task import TableTask, weight_table

if TYPE_CHECKING:
    from margem.tables import Table


class CandidateTask(TableTask):
    """A task whose files are long tables, with a line for each candidate.

    `n_features_in_` counts the coded columns, which is what a plain array must have.
    """

    sense: str = setting(
        "reward", "Whether the highest score wins, or the lowest cost.", choices=("reward", "cost")
    )
    keys: Any = setting(None, "The columns of a table that name each line; the first, if None.")

    defaults = {"loss": "hamming", "learner": "cutting-plane"}
    packages = {"cutting-plane": "margem-svm"}

    @classmethod
    def upgrade(cls, stored: Stored) -> None:
        """Revision 1 kept the names and the coding in the layout."""
        super().upgrade(stored)
        if stored.layout:
            stored.learned["names"] = stored.layout["features"]
            stored.learned["coding"] = stored.layout.pop("coding", None)

    @property
    def minimises(self) -> bool:
        return self.sense == "cost"

    # Examples

    def tables_of(self, X: Any) -> Sequence[Any]:
        """Return the candidates of each example as a table, in a form that `Schema` takes."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, classes: Any = None) -> tuple[Sequence[Any], Sequence[Any]]:
        X = X if hasattr(X, "__getitem__") else list(X)
        self.fit_batches([Data(X)])
        inputs = self.inputs(X)
        return inputs, self.outputs(inputs, y)

    def fit_batches(self, batches: Iterable[Data], classes: Any = None) -> None:
        X = next(iter(batches)).X
        if not len(X):
            raise InputError("training needs at least one example; give some")
        found, _ = schema.first_look(self.tables_of([next(iter(X))])[0], self.roles, "X[0]")
        fitted = None
        if found.text or self.fill:
            columns = (found.joined(self.tables_of(data.X)) for data in batches)
            fitted = coding.learn(columns, False, self.fill, self.ignore_case)
        self.keep_columns(found.names, coding.coded_width(fitted, found.width), fitted)

    def needs_coding(self, X: Iterable[Any]) -> bool:
        """Say whether X has columns to match by name or cells to fill, or is plain numbers."""
        return (self.fill and not self.schema.text) or schema.any_names(X)

    def check_widths(self, tables: Sequence[Matrix]) -> None:
        for number, table in enumerate(tables):
            if table.shape[1] != (self.n_features_in_ or table.shape[1]):
                raise InputError(
                    f"X[{number}] has {table.shape[1]} features; give {self.n_features_in_}, "
                    "as in the first training example"
                )

    def describe(self, model: Model) -> dict[str, Any]:
        found: dict[str, Any] = {"best": "lowest cost" if self.minimises else "highest score"}
        if (weights := getattr(model, "coef_", None)) is not None:
            names = self.names and coding.coded_names(self.names, self.coding)
            found["weights"] = weight_table(names, weights)
        return found

    # Files

    def find_keys(self, table: Table, free: list[str]) -> list[str]:
        """Return the columns that name each line, where `keys` does not say."""
        raise NotImplementedError

    def open_file(self, path: Path) -> Table:
        from margem_labels.reading import sheets

        return sheets.open_table(path, self.header, self.names)

    def layout_of(self, opened: Iterable[Table], answers: bool) -> dict[str, Any]:
        from margem_labels.reading import roles

        def find_keys(table: Table, free: list[str]) -> list[str]:
            return roles.named(table, self.keys) or self.find_keys(table, free)

        fitted = self.schema if self.n_features_in_ else None
        layout = roles.plan(self.roles, opened, roles.last_column, fitted, answers, find_keys)
        if len(layout["labels"]) > 1:
            raise InputError(f"label must name one column, not {len(layout['labels'])}")
        return layout


def plain_layout(keys: list[str], features: list[str]) -> dict[str, Any]:
    """Return the layout of a table of keys, numbers and `chosen`, for a demo's model."""
    roles = {"keys": keys, "features": features, "labels": ["chosen"], "text": []}
    return roles | {"columns": [*keys, *features, "chosen"], "header": True}
