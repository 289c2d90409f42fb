"""Each candidate's own row as its features."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from margem import FeatureMap, Floats, Ints, Matrix, Problem, Sparse, Task, learned, sparse
from margem_labels import columns
from margem_labels.columns import Coding, Columns

_SAMPLE = 128


class CandidateFeatures(FeatureMap):
    """One weight for each column. A bias would raise all candidates alike, so there is none."""

    structure = "flat"
    gives = {"linear", "sites"}
    refuses = {"samples"}

    coding: Coding | None = learned()
    """The scaling of the rows that a kernel sees, if it chooses its own gamma."""

    def fit(self, task: Task, inputs: Sequence[Any], outputs: Sequence[Any]) -> Sequence[Any]:
        encoded = self.encode(inputs)
        self.size = encoded[0].shape[1]
        if "any units" in task.composed_with and all(isinstance(x, np.ndarray) for x in encoded):
            self.coding = columns.learn_coding(Columns(np.concatenate(encoded)), "auto", False)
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
        return columns.coded(Columns(x), self.coding) if self.coding else x

    def verify(self) -> None:
        columns.verify(self.coding, self.size)

    def natural_slack_cost(self, problem: Problem) -> float:
        if "_cost" not in vars(self):
            self._cost = 1.0 if problem.kernel else _slack_cost(problem)
        return self._cost


def _slack_cost(problem: Problem) -> float:
    """Return 1, or the power of ten at which a column in small units can still count.

    For differences of d in a column to move scores by s, its weight costs about (s/d)², and the
    slack that it saves C·s. Scores differ by 1, or by as much as a pinned weight makes them.
    """
    sample = problem.encoded[:: 1 + len(problem) // _SAMPLE]
    ranges, score = functools.reduce(np.maximum, map(_ranges, sample)), 1.0
    if limits := problem.constraints:
        score = (abs(limits.lower[limits.pinned]) * ranges[limits.pinned]).max(initial=1.0)
        ranges = ranges[~limits.pinned]
    wanted = score / (ranges[ranges > 0].min(initial=np.inf) / 5) ** 2
    return float(10 ** np.floor(np.log10(min(wanted, 1e12)))) if wanted > 300 else 1.0


def _ranges(x: Matrix) -> Floats:
    """Return how far each column varies among candidates; zero for rounding and rare entries."""
    if not isinstance(x, np.ndarray):
        ranges, full = np.zeros(x.shape[1]), np.bincount(x.indices, None, x.shape[1]) == x.shape[0]
        ranges[full] = _ranges(x[:, full].toarray())
        return ranges
    ranges = np.ptp(x, axis=0)
    return np.where(ranges > 1e-12 * abs(x).max(axis=0), ranges, 0.0)
