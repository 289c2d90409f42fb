"""The tracks of one file as it gives them, before they meet a map."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any, NoReturn

import attrs
import numpy as np

from margem import Floats, InputError, Ints

BY_ID = ("edges", "links", "nodes")
"""The forms that name a network's edges or nodes. The others: "cells", "points", "degrees"."""


@attrs.frozen(eq=False)
class Tracks:
    """Tracks end to end: track i is `values[starts[i]:starts[i + 1]]`, in travel order."""

    path: str
    """The file, or the options of the command line that stand for one."""
    form: str
    ids: list[str]
    starts: Ints
    values: Any
    """An n x 2 array of coordinates, NaN where there are none, or a data frame of ids as text."""
    lines: Ints | None = None
    """The line on which each value stands."""
    crs: str | None = None
    """The system of the coordinates; None for the map's own."""
    columns: Sequence[str] = ("route", "lon", "lat")
    separator: str = ","
    header: Sequence[str] = ()
    """The table's own order of columns."""
    listing: tuple[str, str, str] | None = None
    """If one cell lists a whole route: the text before, between and after its ids or points."""
    seconds: Floats | None = None
    rejected: np.ndarray | None = None
    """The fixes that the file itself marks as outliers."""
    spans: Floats | None = None
    """For routes of edges: the fractions at which each enters its first and leaves its last."""
    sources: list[str] | None = None
    """For trips that were cut from longer tracks: the id of each one's track."""
    files: list[str] | None = None
    """The file of each track, where several were read as one."""
    reading: str = ""
    """How the file was read, in a few words."""

    def where(self, route: int, row: int | None = None) -> str:
        """Name a route, at one of its values or else its first."""
        if self.path.startswith("--"):
            return self.path
        path = self.files[route] if self.files else self.path
        first, end = self.starts[route : route + 2].tolist()
        row = first if row is None else row
        if self.lines is None or first == end:
            return f"{path}, route {self.ids[route]}" + f", point {row - first + 1}" * (row > first)
        return f"{path}, line {self.lines[row]}, route {self.ids[route]}"

    def about(self, row: Any, message: str) -> str:
        """Put the place of one value before a message."""
        route = int(np.searchsorted(self.starts, row, "right")) - 1
        return f"{self.where(route, int(row))}: {message}"

    def refuse(self, row: Any, message: str) -> NoReturn:
        raise InputError(self.about(row, message))

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """Cut an array with an item for each value into tracks."""
        return [values[start:end] for start, end in itertools.pairwise(self.starts.tolist())]

    def only_ends(self) -> Tracks:
        """Keep the first and the last value of each track, none of which is empty."""
        rows = np.column_stack([self.starts[:-1], self.starts[1:] - 1]).ravel()
        lines = None if self.lines is None else self.lines[rows]
        starts = np.arange(len(self.starts)) * 2
        return attrs.evolve(self, starts=starts, values=self.values[rows], lines=lines)


def distinct_ids(names: Sequence[str | None]) -> list[str]:
    """Give a track without a name its number, and count off those that share one."""
    given = [name or str(number) for number, name in enumerate(names, 1)]
    totals, seen, ids = Counter(given), Counter[str](), []
    for name in given:
        seen[name] += 1
        ids.append(f"{name} ({seen[name]})" if totals[name] > 1 else name)
    return ids
