"""The features of a set of labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from margem import Floats, Ints, Task
from margem_labels.common.row_features import RowFeatures
from margem_labels.multilabel.tree import PER_LABEL, LinkedRows


class LabelFeatures(RowFeatures):
    """A weight vector and a bias for each label that is on, and four weights for each link."""

    structure = "label-tree"
    gives = {"linear", PER_LABEL}

    def fit(self, task: Task, inputs: Sequence[Any], outputs: Sequence[Any]) -> Sequence[Any]:
        rows, parents = self.encode(inputs), inputs[0].tree.parents
        self.lay_out(rows, len(parents))
        self.size += 4 * len(parents) * bool((parents >= 0).any())
        return rows

    def encode(self, inputs: Sequence[Any]) -> Sequence[Any]:
        return inputs.rows if isinstance(inputs, LinkedRows) else [x.row for x in inputs]

    @property
    def blank(self) -> int:
        return self.channels

    def link_weights(self, weights: Floats) -> Floats:
        """Return a row for each label: its link's weights for 00, 01, 10 and 11, parent first."""
        return weights[(self.width + 1) * self.channels : self.size].reshape(-1, 4)

    def scores_many(self, encoded: Sequence[Any], chunk: Ints, weights: Floats) -> Any:
        table = np.zeros((len(chunk), self.size - (self.width - 1) * self.channels))
        table[:, : self.channels] = super().scores_many(encoded, chunk, weights)
        table[:, 2 * self.channels :] = self.link_weights(weights).ravel()
        return table
