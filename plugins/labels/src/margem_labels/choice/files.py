"""Tables of choices: `group, [candidate,] features..., chosen`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from margem import Data, tables
from margem.tables import Table
from margem_labels.candidate_task import CandidateTask
from margem_labels.reading import candidates

_CANDIDATE_NAMES = {"candidate", "path", "route", "option", "alternative", "item", "name", "id"}


def read(
    task: CandidateTask, paths: Sequence[Path], layout: dict[str, Any] | None, answers: bool
) -> Data:
    lines = candidates.read(task, paths, layout, answers, _keys)
    X, y = [lines.features[group] for group in lines.groups], None
    if lines.chosen is not None:
        picks = [np.flatnonzero(lines.chosen[group]) for group in lines.groups]
        for group, pick in zip(lines.groups, picks, strict=True):
            if len(pick) != 1:
                name = f"{lines.keys.columns[0]} {lines.keys[int(group[0]), 0]}"
                lines.refuse(group[0], f"{name} has {len(pick)} chosen lines; mark one with 1")
        y = np.concatenate(picks)
    return Data(X, y, lines.layout, lines)


def _keys(table: Table) -> list[str]:
    """The second column is a key too if it is called like one, or counts each group's lines."""
    if len(table.names) < 3:
        return table.names[:1]
    group, second = table.names[:2]
    frame = table.frame.select(group=pl.nth(0), number=pl.nth(1).cast(pl.Int64, strict=False))
    shifts = frame.select(pl.col("number") - pl.int_range(pl.len()).over("group")).to_series()
    counts = shifts.unique().to_list() in ([0], [1]) and len(table.names) > 3
    name = tables.name_key(second)
    return [group, second] if counts or {name, name[:-2]} & _CANDIDATE_NAMES else [group]
