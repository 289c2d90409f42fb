"""The matching task."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from margem import Data, Demo, Floats, InputError, Ints, Model, Sparse, setting, sparse
from margem_labels import matrices
from margem_labels.candidate_task import CandidateTask
from margem_labels.matching.oracle import Market

if TYPE_CHECKING:
    from matplotlib.figure import FigureBase


class Matching(CandidateTask):
    """Pair rows with columns, one to one or under quotas, as reviewers with papers."""

    per_column: int | None = setting(
        None, "Give each column (paper) exactly this many rows (reviewers).", low=1, kind=int
    )
    per_row: int | None = setting(
        None, "Give each row (reviewer) at most this many columns (papers).", low=1, kind=int
    )

    structure = "pairs"
    defaults = {**CandidateTask.defaults, "features": "pairs", "oracle": "assignment"}

    def inputs(self, X: Any) -> Sequence[Any]:
        markets = [self.market(x, f"X[{number}]") for number, x in enumerate(X)]
        self.check_widths([market.features for market in markets])
        return markets

    def outputs(self, inputs: Sequence[Any], y: Any) -> Sequence[Any]:
        if len(y := list(y)) != len(inputs):
            raise InputError(
                f"y has {len(y)} assignments for {len(inputs)} problems; give one each"
            )
        return [self.pairs(x, y[number], f"y[{number}]") for number, x in enumerate(inputs)]

    def market(self, x: Any, name: str) -> Market:
        """Check one problem. A pair whose features are all NaN is not allowed."""
        cube = matrices.numbers(x)
        if cube is None or cube.ndim != 3 or not cube.size:
            raise InputError(f"{name} must be an array of numbers, rows x columns x features")
        allowed: Any = ~np.isnan(cube[..., 0])
        if not allowed.all():
            allowed = ~np.isnan(cube).all(axis=2)
            cube = np.where(allowed[..., None], cube, 0.0)
        matrices.check_finite(cube, name)
        (rows, columns), features = allowed.shape, cube.reshape(allowed.size, -1)
        if self.per_column is None and self.per_row is None:
            return Market(features, allowed, rows <= columns, 1, 1)
        need, room = self.per_column or 1, min(self.per_row or columns, columns)
        if need * columns > room * rows:
            raise InputError(
                f"{name} has {rows} rows that take {room} columns each, too few to give its "
                f"{columns} columns {need} each; lower per_column or raise per_row"
            )
        return Market(features, allowed, False, need, room)

    def pairs(self, x: Market, given: Any, name: str) -> Ints:
        """Check one assignment, and sort it. A flat list gives each row's column, or -1."""
        pairs = matrices.numbers(list(given) if isinstance(given, set) else given)
        if pairs is not None and pairs.shape == x.allowed.shape[:1]:
            pairs = np.column_stack([np.arange(len(pairs)), pairs])[pairs != -1]
        if pairs is None or pairs.shape[1:] != (2,) or (pairs != pairs.round()).any():
            raise InputError(f"{name} must be (row, column) pairs of whole numbers")
        if ((pairs < 0) | (pairs >= x.allowed.shape)).any():
            raise InputError(f"{name} has a pair outside the shape {x.allowed.shape}; count from 0")
        chosen = np.zeros(x.allowed.shape, bool)
        chosen[*pairs.astype(np.int64).T] = True
        if fault := _fault(x, chosen):
            raise InputError(f"{name} {fault}")
        return np.argwhere(chosen)

    def parts(self, x: Market, output: Any) -> Sparse:
        return sparse.indicator(output[:, 0] * x.allowed.shape[1] + output[:, 1])

    def admits(self, x: Market, output: Any) -> bool:
        try:
            self.pairs(x, output, "")
        except InputError:
            return False
        return True

    def score(
        self, inputs: Sequence[Any], y: Any, predictions: Any, weights: Floats | None = None
    ) -> float:
        """Return the mean share of a problem's true pairs that are found."""
        return float(np.average(self._shares(inputs, y, predictions), weights=weights))

    def evaluate(self, model: Model, data: Data, predictions: Any) -> dict[str, Any]:
        inputs = self.inputs(data.X)
        shares = self._shares(inputs, data.y, predictions)
        chance = [
            len(pairs) / x.allowed.sum() for x, pairs in zip(inputs, predictions, strict=True)
        ]
        return {
            "problems": len(shares),
            "pairs_found": shares.mean(),
            "by_chance": np.mean(chance),
            "exact_match": (shares == 1).mean(),
        }

    def draw(self, figure: FigureBase, model: Model, data: Data, predictions: Any) -> None:
        from margem_labels.matching import pictures

        pictures.draw(self, figure, model, data, predictions)

    def demo(self) -> Demo:
        from margem_labels.matching.demo import reviewers

        return reviewers()

    def read(self, paths: Sequence[Path], layout: dict[str, Any] | None, answers: bool) -> Data:
        from margem_labels.matching import files

        return files.read(self, paths, layout, answers)

    def write(self, path: Path, data: Data, predictions: Any) -> None:
        from margem_labels.matching import files

        files.write(path, data.source, predictions)

    def _shares(self, inputs: Sequence[Any], y: Any, predictions: Any) -> Floats:
        examples = zip(inputs, self.outputs(inputs, y), predictions, strict=True)
        return np.array(
            [
                np.isin(self.parts(x, true)[0], self.parts(x, got)[0]).mean()
                for x, true, got in examples
            ]
        )


def _fault(x: Market, chosen: np.ndarray) -> str | None:
    """Say how a mask of pairs breaks the rules."""
    if (chosen & ~x.allowed).any():
        return f"has the pair {np.argwhere(chosen & ~x.allowed)[0].tolist()}, which is not allowed"
    taker, place = ("row", "column") if x.rows_take else ("column", "row")
    taken, held = x.by_taker(chosen).sum(axis=1), x.by_taker(chosen).sum(axis=0)
    remedy = "correct the pairs, or set the quotas per_column and per_row"
    if (wrong := np.flatnonzero(taken != x.need)).size:
        return f"has {taken[wrong[0]]} pairs in {taker} {wrong[0]}, not {x.need}; {remedy}"
    if held.max() > x.room:
        return f"has {held.max()} pairs in {place} {held.argmax()}, over {x.room}; {remedy}"
    return None
