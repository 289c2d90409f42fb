"""The contract of a feature map: from weights and an input to a score per part."""

from collections.abc import Iterable, Sequence, Set
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from margem import sparse
from margem.arrays import Floats, Ints, Matrix, Sparse
from margem.component import Component, learned

if TYPE_CHECKING:
    from margem.constraints import Constraints
    from margem.problem import Problem
    from margem.task import Task


class FeatureMap(Component):
    """The matrix F of an input, with a column of features for each part.

    `scores` is Fᵀw and `features` is F·μ, so that a set of parts μ scores w·F·μ either way.
    Both are called from several threads at once.

    A map that gives "sites" also serves kernels and boosting. Its input has a row of d numbers
    for each site (a token, a cell, a candidate), and each site has `channels` parts (one for
    each tag, or just one). Part `site * channels + channel` scores `row @ W[:, channel]`, where
    W is the first `d * channels` weights. Further parts and weights, such as tag pairs, follow.
    With "positive-costs", a row's first number is the site's size, such as an edge's length.
    """

    gives: ClassVar[Set[str]] = {"linear"}

    size: int = learned(0)
    """The number of weights."""

    channels: int = learned(1)
    """The parts of each site. With "samples", the number of classes."""

    def fit(self, task: Task, inputs: Sequence[Any], outputs: Sequence[Any]) -> Sequence[Any]:
        """Set `size`, learn any vocabulary or scaling, and return the inputs encoded."""
        raise NotImplementedError

    def encode(self, inputs: Sequence[Any]) -> Sequence[Any]:
        """Return each input in the form that the methods below take as `x`."""
        return inputs

    def scores(self, x: Any, weights: Floats) -> Floats:
        """Return a flat array with a score for each part. Callers do not write to it."""
        raise NotImplementedError

    def scores_many(self, encoded: Sequence[Any], chunk: Ints, weights: Floats) -> Iterable[Floats]:
        """Score the inputs numbered in `chunk`. Inputs on one map may share one array."""
        return (self.scores(encoded[i], weights) for i in chunk.tolist())

    def features(self, x: Any, parts: Sparse) -> Sparse:
        """Sum the features of parts, whose amounts may be negative. Indices may repeat."""
        raise NotImplementedError

    def difference(self, task: Task, example: Any, output: Any, sign: float) -> Sparse:
        """Return `sign` times the features of the example's own output less those of `output`.

        Override it only for features that are not sums over parts.
        """
        parts = task.parts(example.input, output)
        first, second = (example.parts, parts) if sign > 0 else (parts, example.parts)
        return self.features(example.encoded, sparse.subtract(*first, *second))

    def sites(self, x: Any) -> Matrix:
        """Return a row for each site. Required of a map that gives "sites"."""
        raise NotImplementedError

    def constraints(self, problem: Problem) -> Constraints | None:
        """Return what the weights must satisfy. A map that does so gives "constraints"."""
        return None

    def natural_start(self, problem: Problem) -> Floats | None:
        """Return weights to start from where zero would be a poor start."""
        return None

    def natural_rate(self, problem: Problem) -> float:
        """Return a step size that suits the units of the features."""
        return 1.0

    def natural_slack_cost(self, problem: Problem) -> float:
        """Return a C that suits the units and the number of the features."""
        return 1.0

    def settle(self, weights: Floats) -> None:
        """Take note of the final weights, to keep whatever makes them quick to apply."""

    def attributes(self, weights: Floats) -> dict[str, Any]:
        """Lay the weights out as the model's `coef_`, `intercept_` and the like."""
        return {"coef_": weights}


class LinearFeatures(FeatureMap):
    """Each input is a dense or CSR matrix with a row for each part, scored as `rows @ weights`.

    Override `encode` to make those matrices from other inputs.
    """

    gives = {"linear", "sites"}

    def fit(self, task: Task, inputs: Sequence[Any], outputs: Sequence[Any]) -> Sequence[Any]:
        encoded = self.encode(inputs)
        self.size = encoded[0].shape[1]
        return encoded

    def scores(self, x: Matrix, weights: Floats) -> Floats:
        return np.asarray(x @ weights)

    def scores_many(self, encoded: Sequence[Any], chunk: Ints, weights: Floats) -> Iterable[Floats]:
        if isinstance(encoded, np.ndarray):
            return encoded[chunk] @ weights
        return super().scores_many(encoded, chunk, weights)

    def features(self, x: Matrix, parts: Sparse) -> Sparse:
        index, amounts = parts
        if isinstance(x, np.ndarray):
            return sparse.from_dense(amounts @ x[index])
        rows = x[index]
        return rows.indices.astype(np.int64), rows.data * amounts.repeat(np.diff(rows.indptr))

    def sites(self, x: Matrix) -> Matrix:
        return x
