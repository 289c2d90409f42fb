"""The contract of a loss: how wrong an output is, and the search for the worst offender."""

from collections.abc import Set
from typing import TYPE_CHECKING, Any

import numpy as np

from margem.arrays import Floats, Ints
from margem.component import Component
from margem.numeric.jit import compiled
from margem.task import Example, Task

if TYPE_CHECKING:
    from margem.problem import Problem


class Loss(Component):
    """A loss that adds up over parts needs only `penalties`; any other, the other two methods.

    The loss of an output is the total penalty of its parts less that of the true output's.
    """

    def given(self) -> Set[str]:
        return {*self.gives, *(["additive"] if type(self).search is Loss.search else [])}

    def penalties(self, task: Task, example: Example, count: int) -> Floats:
        """Return the penalty for using each of the first `count` parts."""
        raise NotImplementedError

    def value(self, task: Task, example: Example, output: Any, n_parts: int) -> float:
        """Return the loss of an output."""
        penalties = self.penalties(task, example, task.counted(example.input, n_parts))
        return _excess(penalties, *task.parts(example.input, output), *example.parts)

    def search(self, problem: Problem, example: Example, scores: Floats) -> tuple[Any, float]:
        """Return the output with the best score plus loss (or cost less loss), and its loss.

        `scores` are in the oracle's sense.
        """
        task, oracle, x = problem.task, problem.searcher, example.input
        penalties = self.penalties(task, example, task.counted(x, len(scores)))
        shifted = np.empty(len(scores))
        _shift(scores, penalties, -1.0 if oracle.minimises else 1.0, shifted)
        output = oracle.best(x, shifted)
        if task.same(output, example.output):
            return output, 0.0
        return output, _excess(penalties, *task.parts(x, output), *example.parts)


@compiled(borrows=True)
def _shift(scores: Floats, penalties: Floats, sign: float, shifted: Floats) -> None:
    counted = min(len(penalties), len(scores))
    for part in range(counted):
        shifted[part] = scores[part] + sign * penalties[part]
    for rest in range(np.uint64(counted), np.uint64(len(scores))):
        shifted[rest] = scores[rest]


@compiled(borrows=True)
def _excess(
    penalties: Floats, parts: Ints, amounts: Floats, true_parts: Ints, true_amounts: Floats
) -> float:
    total = 0.0
    for k in range(len(parts)):
        if parts[k] < len(penalties):
            total += penalties[parts[k]] * amounts[k]
    for k in range(len(true_parts)):
        if true_parts[k] < len(penalties):
            total -= penalties[true_parts[k]] * true_amounts[k]
    return total
