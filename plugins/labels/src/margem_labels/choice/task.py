"""The choice task."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from margem import Data, Demo, Floats, InputError, Model, Sparse
from margem_labels.columns import matrices
from margem_labels.columns.raw import Columns, Selection
from margem_labels.common.candidate_task import CandidateTask, plain_layout

if TYPE_CHECKING:
    from matplotlib.figure import FigureBase

    from margem.tables import Table


class Choice(CandidateTask):
    """Pick one of several candidates, each described by a row of numbers."""

    structure = "flat"
    defaults = {**CandidateTask.defaults, "features": "candidates", "oracle": "argmax"}

    def tables_of(self, X: Any) -> Sequence[Any]:
        return list(X)

    def inputs(self, X: Any) -> Sequence[Any]:
        """Keep one array of choices x candidates x features whole, so that batches are quick."""
        whole = isinstance(X, np.ndarray) and X.ndim == 3 and X.size and not self.fill
        if whole and (cube := matrices.numbers(X)) is not None:
            matrices.check_finite(cube, "X", fillable=True)
            self.check_widths([cube[0]])
            return cast(Sequence[Any], cube)
        if (X := list(X)) and self.needs_coding(X):
            return self.schema.encode_each(X)
        inputs = [matrices.checked(x, f"X[{n}]", fillable=True) for n, x in enumerate(X)]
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
        ahead, level = np.empty((2, len(chosen)))
        for number, pick in enumerate(chosen):
            scores = learner.scores(problem, number) * (-1 if self.minimises else 1)
            ahead[number] = (scores > scores[pick]).sum()
            level[number] = (scores == scores[pick]).sum() - 1
        ranks = 1 + ahead + level / 2
        return {
            "choices": len(chosen),
            "accuracy": (chosen == predictions).mean(),
            "tied": ((ahead == 0) & (level > 0)).mean(),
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
        names = ["fare", "minutes", "changes"]
        table = Columns(X[:train].reshape(-1, 3), names=names)
        trips = [Selection(table, rows) for rows in np.arange(len(table)).reshape(train, -1)]
        return Demo(
            "Generated travellers pick one of five trips; a minute is worth 0.1, and a change 0.8",
            Data(trips, y[:train], plain_layout(["traveller"], names)),
            Data(X[train:], y[train:]),
            {"default": {"sense": "cost"}},
        )

    def find_keys(self, table: Table, free: list[str]) -> list[str]:
        from margem_labels.choice import files

        return files.find_keys(table, free)

    def data_of(self, opened: Sequence[Table], layout: dict[str, Any], answers: bool) -> Data:
        from margem_labels.choice import files

        return files.read(opened, layout, self.roles, answers)

    def write(self, path: Path, data: Data, predictions: Any) -> None:
        from margem_labels.choice import files

        files.write(path, data.source, predictions)
