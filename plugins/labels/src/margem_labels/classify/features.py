"""Classification as a structured problem (Crammer and Singer 2001)."""

from collections.abc import Sequence
from typing import Any

from margem import Floats
from margem_labels.common.row_features import RowFeatures


class ClassFeatures(RowFeatures):
    """A weight vector and a bias for each class."""

    structure = "flat"
    needs = {"samples"}

    def fit(self, task: Any, inputs: Sequence[Any], outputs: Sequence[Any]) -> Sequence[Any]:
        self.lay_out(inputs, len(task.part_labels()))
        return inputs

    def attributes(self, weights: Floats) -> dict[str, Any]:
        """With two classes, give the second's lead, as scikit-learn does."""
        found = super().attributes(weights)
        return {k: at[1:] - at[:1] for k, at in found.items()} if self.channels == 2 else found
