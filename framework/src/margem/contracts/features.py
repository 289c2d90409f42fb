"""The contract of a feature map: from weights and an input to a score per part."""

from collections.abc import Iterable, Sequence, Set
from typing import Any, ClassVar

import attrs
import numpy as np

from margem import sparse
from margem.arrays import Floats, Ints, Matrix, Sparse
from margem.contracts.component import Component
from margem.contracts.fields import learned
from margem.contracts.task import Task


class FeatureMap(Component):
    """The matrix F of an input, with a column of features for each part.

    `scores` is Fᵀw and `features` is F·μ, so that a set of parts μ scores w·F·μ either way.
    Both are called from several threads at once.

    A map with `sites` also serves kernels and boosting. Its input has a row of d numbers
    for each site (a token, a cell, a candidate), and each site has `channels` parts (one for
    each tag, or just one). Part `site * channels + channel` scores `row @ W[:, channel]`, where
    W is the first `d * channels` weights. Further parts and weights, such as tag pairs, follow.
    With "samples", one bias for each class follows W.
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
        """Score the inputs numbered in `chunk`. They may share an array, or be `sparse.Packed`."""
        return (self.scores(encoded[i], weights) for i in chunk.tolist())

    def features(self, x: Any, parts: Sparse) -> Sparse:
        """Sum the features of parts, whose amounts may be negative. Indices may repeat."""
        raise NotImplementedError

    def attributes(self, weights: Floats) -> dict[str, Any]:
        """Lay the weights out as the model's `coef_`, `intercept_` and the like."""
        return {"coef_": weights}


class LinearFeatures(FeatureMap):
    """Each input is a dense or CSR matrix with a row for each part, scored as `rows @ weights`.

    Override `encode` to make those matrices from other inputs.
    """

    def fit(self, task: Task, inputs: Sequence[Any], outputs: Sequence[Any]) -> Sequence[Any]:
        encoded = self.encode(inputs)
        self.size = encoded[0].shape[1]
        return encoded

    def scores(self, x: Matrix, weights: Floats) -> Floats:
        return np.asarray(x @ weights)

    def scores_many(self, encoded: Sequence[Any], chunk: Ints, weights: Floats) -> Iterable[Floats]:
        if isinstance(encoded, np.ndarray) and type(self).scores is LinearFeatures.scores:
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


@attrs.define(eq=False)
class Wrapped:
    """An input as a base map encoded it, with whatever its wrapper has worked out from that."""

    encoded: Any
    cached: Any = None


class FeatureWrapper(FeatureMap):
    """A feature map built on another, as kernels and boosting are. Its inputs are `Wrapped`."""

    base: Any = None

    def encode(self, inputs: Sequence[Any]) -> Sequence[Any]:
        return self.wrap(self.base.encode(inputs))

    @staticmethod
    def wrap(encoded: Sequence[Any]) -> list[Wrapped]:
        """Wrap the base map's inputs. Those that were one object stay one."""
        known: dict[int, Wrapped] = {}
        items = map(encoded.__getitem__, range(len(encoded)))
        return [known.setdefault(id(x), Wrapped(x)) for x in items]
