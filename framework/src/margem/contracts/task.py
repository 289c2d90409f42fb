"""The contract of a task: what inputs and outputs are, and the parts of an output."""

from collections.abc import Mapping, Sequence, Set
from typing import Any, ClassVar

import numpy as np

from margem.arrays import Floats, Sparse
from margem.contracts.component import Component


class Task(Component):
    """A kind of output. Only `parts` is required.

    `X` and `y` are as users give them. `inputs` and `outputs` are their checked forms, which
    feature maps and oracles see; both are sequences with one item per example.
    """

    defaults: ClassVar[Mapping[str, str]] = {}
    """The default name for each of features, loss, oracle and learner."""
    specialists: ClassVar[Sequence[str]] = ()
    """Learners to prefer to the default, wherever one fits the other choices."""
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """Settings that suit this task, by the name of the component that they are for."""
    packages: ClassVar[Mapping[str, str]] = {}
    """The package to install for each default, or advised component, of another plugin."""
    composed_with: Set[str] = frozenset()
    """The capabilities of the whole composition, once it is checked."""

    @property
    def minimises(self) -> bool:
        """Whether scores are costs, so that the best output has the lowest."""
        return False

    def fit(self, X: Any, y: Any, classes: Any = None) -> tuple[Sequence[Any], Sequence[Any]]:
        """Learn what the task must know, such as the labels; return inputs and outputs.

        `classes` lists the labels when `partial_fit` is told them.
        """
        inputs = self.inputs(X)
        return inputs, self.outputs(inputs, y)

    def inputs(self, X: Any) -> Sequence[Any]:
        """Check X. Nothing reaches compiled code but through here and `outputs`."""
        return list(X)

    def outputs(self, inputs: Sequence[Any], y: Any) -> Sequence[Any]:
        """Check y, and put it in the form that oracles return."""
        return list(y)

    def answers(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
        """Turn oracles' outputs into the form of y."""
        return list(outputs)

    def parts(self, x: Any, output: Any) -> Sparse:
        """Return the parts that an output uses, and how much of each."""
        raise NotImplementedError

    def counted(self, x: Any, n_parts: int) -> int:
        """Return how many leading parts a loss counts. Links between parts come after them."""
        return n_parts

    def same(self, output: Any, other: Any) -> bool:
        """Say whether two outputs are equal."""
        return bool(np.array_equal(output, other))

    def score(
        self, inputs: Sequence[Any], y: Any, predictions: Any, weights: Floats | None = None
    ) -> float:
        """Rate predictions, given in the form of y. Higher is better."""
        hits = [self.same(a, b) for a, b in zip(y, predictions, strict=True)]
        return float(np.average(hits, weights=weights))
