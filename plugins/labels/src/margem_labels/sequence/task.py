"""The sequence task."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from margem import Floats, Ints, Sparse, Task, learned
from margem_labels.sequence.sentence import Sentence, used_parts


class Tagging(Task):
    """Give each token of a sentence a tag."""

    structure = "sequence"
    gives = {"labels"}
    defaults = {
        "features": "chain",
        "oracle": "viterbi",
        "loss": "hamming",
        "learner": "perceptron",
    }
    packages = {"perceptron": "margem-perceptron"}

    classes_: Any = learned()

    def fit(self, X: Any, y: Any, classes: Any = None) -> tuple[Sequence[Any], Sequence[Any]]:
        self.classes_ = np.unique(np.concatenate(list(y)))
        return super().fit(X, y)

    def inputs(self, X: Any) -> list[Sentence]:
        rows, barriers = (
            np.concatenate(list(X), dtype=float),
            np.zeros((len(self.classes_) + 1,) * 2),
        )
        firsts = np.cumsum([0, *map(len, X)]).tolist()
        return [Sentence(rows, first, len(x), barriers) for first, x in zip(firsts, X)]

    def outputs(self, inputs: Sequence[Sentence], y: Any) -> list[Ints]:
        return [np.searchsorted(self.classes_, tags) for tags in y]

    def answers(self, inputs: Sequence[Sentence], outputs: Sequence[Ints]) -> Any:
        return [self.classes_[tags].tolist() for tags in outputs]

    def parts(self, x: Sentence, output: Ints) -> Sparse:
        return used_parts(output, len(self.classes_))

    def counted(self, x: Sentence, n_parts: int) -> int:
        return x.length * len(self.classes_)

    def part_labels(self) -> list[Any]:
        return self.classes_.tolist()

    def same(self, output: Ints, other: Ints) -> bool:
        return output.tobytes() == other.tobytes()

    def admits(self, x: Sentence, output: Ints) -> bool:
        return len(output) == x.length

    def score(
        self, inputs: Sequence[Sentence], y: Any, predictions: Any, weights: Floats | None = None
    ) -> float:
        return float(np.mean(np.concatenate(list(y)) == np.concatenate(predictions)))
