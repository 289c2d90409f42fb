"""The choice task."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from margem import Data, Demo, Floats, InputError, Model, Sparse
from margem_labels import matrices
from margem_labels.candidate_task import CandidateTask, plain_layout

if TYPE_CHECKING:
    from matplotlib.figure import FigureBase


class Choice(CandidateTask):
    """Pick one of several candidates, each described by a row of numbers."""

    structure = "flat"
    defaults = {**CandidateTask.defaults, "features": "candidates", "oracle": "argmax"}

    def inputs(self, X: Any) -> Sequence[Any]:
        """Keep one array of choices x candidates x features whole, so that batches are quick."""
        cube = matrices.numbers(X) if isinstance(X, np.ndarray) and X.ndim == 3 and X.size else None
        if cube is not None:
            matrices.check_finite(cube, "X")
            self.check_widths([cube[0]])
            return cast(Sequence[Any], cube)
        inputs = [matrices.checked(x, f"X[{number}]") for number, x in enumerate(X)]
        self.check_widths(inputs)
        return inputs

    def outputs(self, inputs: Sequence[Any], y: Any) -> Any:
        chosen = matrices.numbers(y)
        if chosen is None or chosen.shape != (len(inputs),):
            raise InputError(f"y must be {len(inputs)} row numbers, one for each set of candidates")
        counts = np.array([x.shape[0] for x in inputs])
        if not (valid := (chosen >= 0) & (chosen < counts) & (chosen == chosen.round())).all():
            number = valid.argmin()
            raise InputError(
                f"y[{number}] is {chosen[number]:g}; give a row from 0 to {counts[number] - 1}"
            )
        return chosen.astype(np.int64)

    def answers(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> np.ndarray:
        return np.asarray(outputs, np.int64)

    def parts(self, x: Any, output: Any) -> Sparse:
        return np.array([output], np.int64), np.array([1.0])

    def same(self, output: Any, other: Any) -> bool:
        return bool(output == other)

    def admits(self, x: Any, output: Any) -> bool:
        return bool(output < x.shape[0])

    def score(
        self, inputs: Sequence[Any], y: Any, predictions: Any, weights: Floats | None = None
    ) -> float:
        """Return the share of right choices."""
        return float(np.average(self.outputs(inputs, y) == predictions, weights=weights))

    def evaluate(self, model: Model, data: Data, predictions: Any) -> dict[str, Any]:
        problem, learner = model.problem(data), model.composition_.learner
        chosen = self.outputs(problem.inputs, data.y)
        ranks = np.empty(len(chosen))
        for number, pick in enumerate(chosen):
            scores = problem.sign * learner.scores(problem, number)
            ranks[number] = (
                1 + (scores > scores[pick]).sum() + (scores[:pick] == scores[pick]).sum()
            )
        return {
            "choices": len(chosen),
            "accuracy": (chosen == predictions).mean(),
            "by_chance": np.mean([1 / x.shape[0] for x in problem.inputs]),
            "mean_rank": ranks.mean(),
            "mean_reciprocal_rank": (1 / ranks).mean(),
        }

    def draw(self, figure: FigureBase, model: Model, data: Data, predictions: Any) -> None:
        from margem_labels.choice import pictures

        pictures.draw(self, figure, model, data, predictions)

    def demo(self) -> Demo:
        random, train = np.random.default_rng(0), 200
        X = random.uniform([0.5, 5, 0], [4, 45, 3], (3 * train, 5, 3))
        X[..., 2] = np.floor(X[..., 2])
        y = (X @ [1.0, 0.1, 0.8] + random.normal(0, 0.2, X.shape[:2])).argmin(axis=1)
        return Demo(
            "Generated travellers pick one of five trips; a minute is worth 0.1, and a change 0.8",
            Data(X[:train], y[:train], plain_layout(["traveller"], ["fare", "minutes", "changes"])),
            Data(X[train:], y[train:]),
            {"default": {"sense": "cost"}},
        )

    def read(self, paths: Sequence[Path], layout: dict[str, Any] | None, answers: bool) -> Data:
        from margem_labels.choice import files

        return files.read(self, paths, layout, answers)

    def write(self, path: Path, data: Data, predictions: Any) -> None:
        groups = zip(data.source.groups, predictions, strict=True)
        data.source.write(path, [group[pick] for group, pick in groups])
