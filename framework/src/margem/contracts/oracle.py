"""The contract of an oracle: from a score per part to the best output."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from margem.arrays import Floats, Ints
from margem.contracts.component import Component


class Oracle(Component):
    """Inference. It sees the task's input and a flat array of scores, which it must not change.

    It is called from several threads at once, and breaks ties the same way on every run. Nothing
    is certified unless it declares `gives = {"exact"}`.
    """

    minimises: ClassVar[bool] = False
    """Whether it takes costs. The decoder negates the scores where the task differs."""

    def best(self, x: Any, scores: Floats) -> Any:
        """Return the output whose parts have the best total."""
        raise NotImplementedError

    def best_many(
        self, inputs: Sequence[Any], chunk: Ints, scores: Iterable[Floats]
    ) -> Sequence[Any]:
        """Return the best output of each input numbered in `chunk`."""
        return [self.best(inputs[i], row) for i, row in zip(chunk.tolist(), scores, strict=True)]
