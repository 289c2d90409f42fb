"""The matching task."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from margem import (
    Data,
    Demo,
    Floats,
    InputError,
    Ints,
    Matrix,
    Model,
    Sparse,
    limits,
    setting,
    sparse,
)
from margem_labels.columns import matrices
from margem_labels.columns.raw import Columns, Selection
from margem_labels.common.candidate_task import CandidateTask
from margem_labels.matching.oracle import Market

if TYPE_CHECKING:
    from matplotlib.figure import FigureBase

    from margem.tables import Table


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

    def tables_of(self, X: Any) -> Sequence[Selection]:
        return [x if isinstance(x, Selection) else _listed(x, f"X[{n}]") for n, x in enumerate(X)]

    def inputs(self, X: Any) -> Sequence[Any]:
        if (X := list(X)) and self.needs_coding(X):
            tables = self.tables_of(X)
            X = list(map(_cube, tables, self.schema.encode_each(tables), strict=True))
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
        cube, allowed = _allowed(x, name)
        if not allowed.all():
            cube = np.where(allowed[..., None], cube, 0.0)
        matrices.check_finite(cube, name, fillable=True)
        return self._with_quotas(cube.reshape(allowed.size, -1), allowed, name)

    def _with_quotas(self, features: Floats, allowed: np.ndarray, name: str) -> Market:
        rows, columns = allowed.shape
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

    def find_keys(self, table: Table, free: list[str]) -> list[str]:
        from margem_labels.matching import files

        return files.find_keys(table, free)

    def data_of(self, opened: Sequence[Table], layout: dict[str, Any], answers: bool) -> Data:
        from margem_labels.matching import files

        def check(allowed: np.ndarray, pairs: Ints | None, name: str) -> None:
            market = self._with_quotas(np.empty((allowed.size, 0)), allowed, name)
            if pairs is not None:
                self.pairs(market, pairs, name)

        return files.read(opened, layout, self.roles, answers, check)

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


def _allowed(x: Any, name: str) -> tuple[Floats, np.ndarray]:
    """Return a problem as an array, and a mask of the pairs that are not all NaN."""
    cube = matrices.numbers(x)
    if cube is None or cube.ndim != 3 or not cube.size:
        raise InputError(f"{name} must be an array of numbers, rows x columns x features")
    allowed: Any = ~np.isnan(cube[..., 0])
    return cube, allowed if allowed.all() else ~np.isnan(cube).all(axis=2)


def _listed(x: Any, name: str) -> Selection:
    """Return the allowed pairs of an array as a long table."""
    cube, allowed = _allowed(x, name)
    rows = np.where(allowed, allowed.cumsum().reshape(allowed.shape) - 1, -1)
    return Selection(Columns(cube[allowed]), rows)


def _cube(x: Selection, rows: Matrix) -> Floats:
    """Lay the coded rows of a long table out as rows x columns x features."""
    limits.check(
        x.rows.size * rows.shape[1],
        limits.ARRAY_VALUES,
        "values in one problem",
        "Use fewer categories.",
    )
    cube = np.full((*x.rows.shape, rows.shape[1]), np.nan)
    cube[x.rows >= 0] = rows if isinstance(rows, np.ndarray) else rows.toarray()
    return cube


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
