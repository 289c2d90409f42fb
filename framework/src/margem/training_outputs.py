"""Rivals from the training outputs alone: the set Y_S of Coelho 2015, §4.1."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from margem import sparse
from margem.arrays import Floats
from margem.oracle import Oracle

if TYPE_CHECKING:
    from margem.problem import Problem


class TrainingOutputs(Oracle):
    """Searches the distinct training outputs that are valid for an input."""

    gives = {"exact", "k-best"}

    @classmethod
    def of(cls, problem: Problem) -> Self:
        oracle = cls()
        vars(oracle).update(task=problem.task, minimises=problem.oracle.minimises, known=[])
        for output in problem.outputs:
            if not any(problem.task.same(output, known) for known in oracle.known):
                oracle.known.append(output)
        return oracle

    if TYPE_CHECKING:
        task: Any = None
        known: Any = None

    def best(self, x: Any, scores: Floats) -> Any:
        return self.k_best(x, scores, 1)[0]

    def k_best(self, x: Any, scores: Floats, k: int) -> Sequence[Any]:
        valid = [output for output in self.known if self.task.admits(x, output)]
        return sorted(
            valid,
            key=lambda output: sparse.dot(scores, *self.task.parts(x, output)),
            reverse=not self.minimises,
        )[:k]
