"""The oracle of tasks whose output is a single part."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from margem import Floats, Ints, Oracle


class Argmax(Oracle):
    """Pick the class or candidate with the best score; the first, in a tie."""

    structure = "flat"
    gives = {"exact"}

    def best(self, x: Any, scores: Floats) -> int:
        return int(scores.argmax())

    def best_many(self, inputs: Sequence[Any], chunk: Ints, scores: Iterable[Floats]) -> Any:
        if isinstance(scores, np.ndarray):
            return scores.argmax(axis=1)
        return np.array([row.argmax() for row in scores], np.int64)

    def k_best(self, x: Any, scores: Floats, k: int) -> Sequence[int]:
        return list((-scores).argsort(kind="stable")[:k].tolist())
