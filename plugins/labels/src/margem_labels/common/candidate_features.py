"""Each candidate's own row as its features."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from margem import Floats, LinearFeatures, Matrix, Problem, Task, learned, stack_rows
from margem_labels.columns import coding
from margem_labels.columns.coding import Coding
from margem_labels.columns.raw import Columns

_BLOCK = 512


class CandidateFeatures(LinearFeatures):
    """One weight for each column. A bias would raise all candidates alike, so there is none."""

    structure = "flat"
    refuses = {"samples"}

    coding: Coding | None = learned()
    """The scaling of the rows that a kernel sees, if the kernel chooses its own gamma."""
    ranges: Floats | None = learned()
    """The most that each column varied among the candidates of one training example."""

    def fit(self, task: Task, inputs: Sequence[Any], outputs: Sequence[Any]) -> Sequence[Any]:
        self.fit_batches(task, [(inputs, outputs)])
        return self.encode(inputs)

    def fit_batches(self, task: Task, batches: Iterable[tuple[Any, Any]]) -> None:
        dense, found = True, []
        for inputs, _ in batches:
            encoded = self.encode(inputs)
            dense &= isinstance(encoded[0], np.ndarray)
            blocks = (encoded[at : at + _BLOCK] for at in range(0, len(encoded), _BLOCK))
            found.append(functools.reduce(np.maximum, map(_ranges, blocks)))
        self.ranges = functools.reduce(np.maximum, found)
        self.size = len(self.ranges)
        if "any units" in task.composed_with and dense:
            tables = (Columns(stack_rows(self.encode(inputs))) for inputs, _ in batches)
            self.coding = coding.learn(tables, "auto", False)

    def sites(self, x: Matrix) -> Matrix:
        return coding.coded(Columns(x), self.coding) if self.coding else x

    def verify(self) -> None:
        coding.verify(self.coding, self.size)

    def natural_slack_cost(self, problem: Problem) -> float:
        """Return 1, or the power of ten at which a column in small units can still count.

        For differences of d in a column to move scores by s, its weight costs about (s/d)², and
        the slack that it saves C·s. Scores differ by 1, or by what a pinned weight adds.
        """
        if problem.kernel:
            return 1.0
        ranges = _ranges(problem.encoded) if self.ranges is None else self.ranges
        score = 1.0
        if limits := problem.constraints:
            score = (abs(limits.lower[limits.pinned]) * ranges[limits.pinned]).max(initial=1.0)
            ranges = ranges[~limits.pinned]
        wanted = score / (ranges[ranges > 0].min(initial=np.inf) / 5) ** 2
        return float(10 ** np.floor(np.log10(min(wanted, 1e12)))) if wanted > 300 else 1.0


def _ranges(examples: Sequence[Matrix]) -> Floats:
    """Return the most that each column varies within one example.

    Rounding error counts as no variation. Nor does a sparse column count in an example where
    some candidate lacks it, since rare small entries say nothing of its units.
    """
    if isinstance(examples, np.ndarray):
        low, high = examples.min(axis=1), examples.max(axis=1)
    elif isinstance(examples[0], np.ndarray) and isinstance(
        rows := stack_rows(examples), np.ndarray
    ):
        starts = np.cumsum([0, *map(len, examples[:-1])])
        low, high = np.minimum.reduceat(rows, starts), np.maximum.reduceat(rows, starts)
    else:
        return _sparse_ranges(examples)
    return _spread(low, high).max(axis=0)


def _sparse_ranges(examples: Sequence[Matrix]) -> Floats:
    from scipy.sparse import csr_array

    rows = stack_rows([csr_array(examples[0]), *examples[1:]]).tocsc()
    sizes = np.array([x.shape[0] for x in examples])
    owners = np.arange(len(sizes)).repeat(sizes)[rows.indices]
    columns = np.arange(rows.shape[1]).repeat(np.diff(rows.indptr))
    starts = np.flatnonzero(np.diff(columns * len(sizes) + owners, prepend=-1))
    low, high = np.minimum.reduceat(rows.data, starts), np.maximum.reduceat(rows.data, starts)
    full = np.diff(starts, append=len(owners)) == sizes[owners[starts]]
    ranges = np.zeros(rows.shape[1])
    np.maximum.at(ranges, columns[starts], _spread(low, high) * full)
    return ranges


def _spread(low: Floats, high: Floats) -> Floats:
    return np.where(high - low > 1e-12 * np.maximum(high, -low), high - low, 0.0)
