"""The contract of a loss: how wrong an output is."""

from typing import Any

from margem import sparse
from margem.contracts.component import Component
from margem.contracts.data import Example
from margem.contracts.task import Task


class Loss(Component):
    """A loss that adds up over parts defines `penalties`; any other, `value` and `search`."""

    def value(self, task: Task, example: Example, output: Any, n_parts: int) -> float:
        """Return an output's loss: the total penalty of its parts, less that of the true one's."""
        count = task.counted(example.input, n_parts)
        penalties = self.penalties(task, example, count)  # type: ignore[attr-defined]
        parts, amounts = sparse.subtract(*task.parts(example.input, output), *example.parts)
        return float(penalties[parts[parts < count]] @ amounts[parts < count])
