"""Tables of pairs: `[problem,] row, column, features..., chosen`. Other pairs are not allowed."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from margem import Data, InputError, Ints, limits
from margem.tables import Table
from margem_labels.columns.raw import Roles, Selection
from margem_labels.reading import candidates, roles
from margem_labels.reading.sheets import Layout

type Check = Callable[[np.ndarray, Ints | None, str], None]
"""Refuses a problem, given its allowed pairs, its chosen pairs and a name for it."""


class Source(NamedTuple):
    lines: candidates.Lines
    grids: list[Ints]
    """For each problem, the line of each pair, or -1."""


def find_keys(table: Table, free: list[str]) -> list[str]:
    """Take two key columns if they tell all lines apart, since the file is then one problem."""
    if len(free) < 3 or table.frame[free[:2]].n_unique() == len(table):
        return free[:2]
    measured = table.frame[free[2]].str.contains(r"^[-+]?\d*[.,]\d*[1-9]").any()
    return free[: 2 if measured else 3]


def read(
    opened: Sequence[Table], layout: Layout, settings: Roles, answers: bool, check: Check
) -> Data:
    if len(layout["keys"]) not in (2, 3):
        raise InputError("keys must name the columns of the problem (if any), row and column")
    lines = candidates.read(opened, layout, settings, answers)
    groups = lines.groups(keyed=len(lines.keys) == 3)
    grids, y = [_grid(lines, group) for group in groups], None
    if lines.chosen is not None:
        chosen = np.append(lines.chosen, False)
        y = [np.argwhere(chosen[grid]) for grid in grids]
    for number, (group, grid) in enumerate(zip(groups, grids, strict=True)):
        try:
            check(grid >= 0, y[number] if y else None, "the problem that starts here")
        except InputError as error:
            lines.refuse(group[0], str(error))
    X = [Selection(lines.features, grid) for grid in grids]
    notes = roles.notes(layout, answers)
    return Data(X, y, layout, Source(lines, grids), notes=notes)


def write(path: Path, source: Source, predictions: Any) -> None:
    picked = [grid[*pairs.T] for grid, pairs in zip(source.grids, predictions, strict=True)]
    source.lines.write(path, picked)


def _grid(lines: candidates.Lines, group: Ints) -> Ints:
    rows, columns = (np.unique(side[group], return_inverse=True)[1] for side in lines.keys[-2:])
    shape = int(rows.max()) + 1, int(columns.max()) + 1
    values = shape[0] * shape[1] * lines.features.shape[1]
    limits.check(values, limits.ARRAY_VALUES, "values in one problem", "Check the key columns.")
    grid = np.full(shape, -1)
    grid[rows, columns] = group
    if (repeated := grid[rows, columns] != group).any():
        lines.refuse(group[repeated.argmax()], "this pair is listed again later; keep one line")
    return grid
