"""Each candidate's own row as its features."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from margem import FeatureMap, Floats, Ints, Matrix, Sparse, Task, sparse


class CandidateFeatures(FeatureMap):
    """One weight for each column. A bias would raise all candidates alike, so there is none."""

    structure = "flat"
    gives = {"linear", "sites"}
    refuses = {"samples"}

    def fit(self, task: Task, inputs: Sequence[Any], outputs: Sequence[Any]) -> Sequence[Any]:
        encoded = self.encode(inputs)
        self.size = encoded[0].shape[1]
        return encoded

    def scores(self, x: Matrix, weights: Floats) -> Floats:
        return np.asarray(x @ weights)

    def scores_many(self, encoded: Sequence[Any], chunk: Ints, weights: Floats) -> Any:
        if isinstance(encoded, np.ndarray):
            return encoded[chunk] @ weights
        return super().scores_many(encoded, chunk, weights)

    def features(self, x: Matrix, parts: Sparse) -> Sparse:
        chosen, amounts = parts
        if isinstance(x, np.ndarray):
            return sparse.from_dense(amounts @ x[chosen])
        block = x[chosen]
        return block.indices.astype(np.int64), block.data * amounts.repeat(np.diff(block.indptr))

    def sites(self, x: Matrix) -> Matrix:
        return x
