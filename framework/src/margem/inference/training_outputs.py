"""Rivals from the training outputs alone: the set Y_S of Coelho 2015, §4.1."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from margem import sparse
from margem.arrays import Floats
from margem.contracts.abilities import required
from margem.contracts.oracle import Oracle
from margem.contracts.task import Task


class TrainingOutputs:
    """Stands in for the oracle, and searches the distinct training outputs that fit an input."""

    def __init__(self, task: Task, outputs: Sequence[Any]) -> None:
        refusal = "this task cannot lay one example's output on another; use the oracle"
        self.task, self.minimises = task, task.minimises
        self.admits = required(task, "admits", refusal)
        self.known: list[Any] = []
        for output in outputs:
            if not any(task.same(output, known) for known in self.known):
                self.known.append(output)

    def best(self, x: Any, scores: Floats) -> Any:
        return self.k_best(x, scores, 1)[0]

    best_many = Oracle.best_many

    def k_best(self, x: Any, scores: Floats, k: int) -> Sequence[Any]:
        values = np.asarray(scores)
        return sorted(
            (output for output in self.known if self.admits(x, output)),
            key=lambda output: sparse.dot(values, *self.task.parts(x, output)),
            reverse=not self.minimises,
        )[:k]
