"""Tables of choices: `group, [candidate,] features..., chosen`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from margem import Data, InputError, Ints
from margem.tables import Table, name_key
from margem_labels.columns.raw import Roles, Selection
from margem_labels.reading import candidates, roles
from margem_labels.reading.sheets import Layout

_CANDIDATE_NAME = re.compile(
    r"(candidate|path|route|option|alt|alternative|item|name|id)(id|no|nr|number|name)?"
)


class Source(NamedTuple):
    lines: candidates.Lines
    groups: list[Ints]
    """The lines of each choice."""


def find_keys(table: Table, free: list[str]) -> list[str]:
    """Take the first column for the choice, and the second for the candidate if it is so named."""
    if len(free) < 2:
        return free
    group, second = free[:2]
    if _CANDIDATE_NAME.fullmatch(name_key(second)):
        return [group, second]
    if len(table.names) > 3 and _numbers_each_group(table, group, second):
        raise InputError(
            f"the column {second!r} of {table.path} numbers the lines of each {group}; give "
            f"--set keys={group},{second} if it names the candidates, or keys={group} if it is "
            "a feature"
        )
    return [group]


def read(opened: Sequence[Table], layout: Layout, settings: Roles, answers: bool) -> Data:
    lines = candidates.read(opened, layout, settings, answers)
    groups, y = lines.groups(keyed=True), None
    if lines.chosen is not None:
        counts = np.bincount(lines.keys[0], lines.chosen)
        if (counts != 1).any():
            number, key = int((counts != 1).argmax()), layout["keys"][0]
            table, row = lines.locate(groups[number][0])
            name = f"{key} {table.frame[key][row]}"
            table.refuse(row, f"{name} has {counts[number]:.0f} chosen lines; mark one with 1")
        y = np.array([lines.chosen[group].argmax() for group in groups])
    X = [Selection(lines.features, group) for group in groups]
    notes = roles.notes(layout, answers)
    return Data(X, y, layout, Source(lines, groups), notes=notes)


def write(path: Path, source: Source, predictions: Any) -> None:
    picks = zip(source.groups, predictions, strict=True)
    source.lines.write(path, [group[pick] for group, pick in picks])


def _numbers_each_group(table: Table, group: str, column: str) -> bool:
    """Say whether each group's lines hold 0, 1, 2... or 1, 2, 3..., in any order."""
    numbers = table.frame[column].cast(pl.Int64, strict=False)
    if numbers.has_nulls():
        return False
    frame = pl.DataFrame({"group": table.frame[group], "number": numbers})
    shifts = frame.select(pl.col("number") - pl.col("number").rank("ordinal").over("group"))
    return shifts.to_series().unique().to_list() in ([-1], [0])
