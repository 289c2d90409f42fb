"""Tables of pairs: `[problem,] row, column, features..., chosen`. Other pairs are not allowed."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from margem import Data, InputError, Ints, limits
from margem.tables import Table
from margem_labels.reading import candidates

if TYPE_CHECKING:
    from margem_labels.matching.task import Matching


class Source(NamedTuple):
    lines: candidates.Lines
    grids: list[Ints]
    """For each problem, the line of each pair, or -1."""


def read(
    task: Matching, paths: Sequence[Path], layout: dict[str, Any] | None, answers: bool
) -> Data:
    lines = candidates.read(task, paths, layout, answers, _keys, inner=2)
    if lines.keys.width not in (2, 3):
        raise InputError("keys must name the columns of the problem (if any), row and column")
    sides = [candidates.numbered(column) for column in lines.keys.get_columns()[-2:]]
    grids = [_grid(lines, group, sides) for group in lines.groups]
    rows = lines.features if isinstance(lines.features, np.ndarray) else lines.features.toarray()
    rows = np.vstack([rows, np.full(rows.shape[1], np.nan)])
    X, y = [rows[grid] for grid in grids], None
    if lines.chosen is not None:
        chosen = np.append(lines.chosen, False)
        y = [np.argwhere(chosen[grid]) for grid in grids]
    for number, (group, x) in enumerate(zip(lines.groups, X, strict=True)):
        try:
            market = task.market(x, "the problem that starts here")
            if y:
                task.pairs(market, y[number], "the problem that starts here")
        except InputError as error:
            lines.refuse(group[0], str(error))
    return Data(X, y, lines.layout, Source(lines, grids))


def write(path: Path, source: Source, predictions: Any) -> None:
    picked = [grid[*pairs.T] for grid, pairs in zip(source.grids, predictions, strict=True)]
    source.lines.write(path, picked)


def _keys(table: Table) -> list[str]:
    """If the first two columns tell all lines apart, the file is one problem."""
    return table.names[: 2 if table.frame[:, :2].n_unique() == len(table) else 3]


def _grid(lines: candidates.Lines, group: Ints, sides: list[Ints]) -> Ints:
    rows, columns = (np.unique(side[group], return_inverse=True)[1] for side in sides)
    shape = int(rows.max()) + 1, int(columns.max()) + 1
    values = shape[0] * shape[1] * lines.features.shape[1]
    limits.check(values, limits.ARRAY_VALUES, "values in one problem", "Check the key columns.")
    grid = np.full(shape, -1)
    grid[rows, columns] = group
    if (repeated := grid[rows, columns] != group).any():
        lines.refuse(group[repeated.argmax()], "this pair is listed again later; keep one line")
    return grid
