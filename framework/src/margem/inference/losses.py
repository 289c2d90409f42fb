"""Losses that act on parts alone, and so serve every task."""

from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np

from margem import sparse
from margem.arrays import Floats, Ints
from margem.contracts.data import Example
from margem.contracts.fields import setting
from margem.contracts.loss import Loss
from margem.contracts.task import Task
from margem.errors import CompositionError
from margem.inference.decoder import Decoder
from margem.numeric.jit import compiled
from margem.sparse import Packed


class Hamming(Loss):
    """Count the wrong parts of an output, or the true parts that it misses.

    The two agree when all outputs have equally many parts. Counting misses only raises the
    cost of the true parts, so planners that need positive costs stay exact.
    """

    count: str = setting("wrong", "Which parts to count.", choices=("wrong", "missed"))
    penalty: float = setting(1.0, "The loss of one part.", above=0)

    def given(self) -> Set[str]:
        return {"discounts"} if self.count == "wrong" else set()

    def penalties(self, task: Task, example: Example, count: int) -> Floats:
        penalties, wrong = np.empty(count), float(self.penalty) if self.count == "wrong" else 0.0
        _mark(penalties, example.parts[0], wrong, wrong - self.penalty)
        return penalties

    def penalties_many(self, task: Task, examples: Sequence[Example], counts: list[int]) -> Packed:
        true, starts = [example.parts[0] for example in examples], np.cumsum([0, *counts])
        penalties, wrong = np.empty(starts[-1]), float(self.penalty) * (self.count == "wrong")
        firsts = np.cumsum([0, *map(len, true)])
        _mark_rows(starts, penalties, firsts, np.concatenate(true), wrong, wrong - self.penalty)
        return Packed(starts, penalties)


class WeightedHamming(Loss):
    """Count the true parts that an output misses, each by the weight of its label."""

    label_weights: Mapping[Any, float] | None = setting(
        None, "The loss of missing each label, as {label: weight}; 1 for those left out."
    )

    needs = {"labels"}

    def penalties(self, task: Any, example: Example, count: int) -> Floats:
        labels, weights = task.part_labels(), self.label_weights or {}
        if unknown := [label for label in weights if label not in labels]:
            raise CompositionError(f"label_weights names {unknown[0]!r}, which is not a label")
        costs = np.array([weights.get(label, 1.0) for label in labels], float)
        true = example.parts[0][example.parts[0] < count]
        penalties = np.zeros(count)
        penalties[true] = -costs[true % len(labels)]
        return penalties


class Length(Loss):
    """How much longer an output is than the true one, in parts (Coelho 2015, eq. 4.29).

    As in the thesis, the difference is added to a rival's cost, so a shorter rival must be beaten
    by more, and a longer one by less.
    """

    penalty: float = setting(1.0, "The cost of one unit of length.", above=0)

    def penalties(self, task: Task, example: Example, count: int) -> Floats:
        return np.full(count, -float(self.penalty))


class ZeroOne(Loss):
    """One for any wrong output, found as the oracle's runner-up."""

    needs = {"k-best"}

    def value(self, task: Task, example: Example, output: Any, n_parts: int) -> float:
        return float(not task.same(output, example.output))

    def search(self, decoder: Decoder, example: Example, scores: Floats) -> tuple[Any, float]:
        for output in decoder.oracle.k_best(example.input, scores, 2):
            if not decoder.task.same(output, example.output):
                lead = sparse.dot(scores, *decoder.difference(example, output))
                if (-lead if decoder.negates else lead) < 1:
                    return output, 1.0
                break
        return example.output, 0.0


@compiled(borrows=True)
def _mark(penalties: Floats, true_parts: Ints, wrong: float, right: float) -> None:
    for part in range(len(penalties)):
        penalties[part] = wrong
    for part in true_parts:
        if part < len(penalties):
            penalties[part] = right


@compiled(borrows=True)
def _mark_rows(
    starts: Ints, penalties: Floats, firsts: Ints, true_parts: Ints, wrong: float, right: float
) -> None:
    for n in range(len(starts) - 1):
        own = true_parts[firsts[n] : firsts[n + 1]]
        _mark(penalties[starts[n] : starts[n + 1]], own, wrong, right)
