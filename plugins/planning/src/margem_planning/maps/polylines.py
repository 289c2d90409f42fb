"""Many polylines in two flat arrays, which compiled code can walk."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import attrs
import numpy as np
from numpy.typing import NDArray

from margem import Floats, InputError, Ints
from margem_planning.maps import places

_HEADING_METRES = 1e-3
"""A step shorter than this is a repeated vertex, and has no heading."""


@attrs.frozen(eq=False)
class Polylines(Sequence[Floats]):
    """Line i has the (x, y) points `points[starts[i]:starts[i + 1]]`, at least two of them."""

    points: Floats
    starts: Ints

    @classmethod
    def of(cls, lines: Iterable[Any]) -> Self:
        """Gather lines that are each an array of points. Heights are dropped."""
        try:
            arrays = [np.asarray(getattr(line, "coords", line), float)[:, :2] for line in lines]
            points = np.concatenate(arrays).reshape(sum(map(len, arrays)), 2)
        except (IndexError, TypeError, ValueError) as error:
            raise InputError("geometry must hold a list of (x, y) points for each edge") from error
        if (counts := np.array([len(array) for array in arrays])).min() < 2:
            raise InputError(f"the geometry of the edge in row {counts.argmin()} needs two points")
        return cls(points, starts_of(counts))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, line: Any) -> Any:
        if isinstance(line, slice):
            return self.take(np.arange(len(self))[line])
        line = range(len(self))[line]
        return self.points[self.starts[line] : self.starts[line + 1]]

    @property
    def ends(self) -> Floats:
        """The first and the last point of each line, as lines x 2 x 2."""
        return self.points[np.column_stack([self.starts[:-1], self.starts[1:] - 1])]

    @property
    def owners(self) -> Ints:
        """The line that each point belongs to."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def take(self, lines: Ints, backwards: NDArray[np.bool_] | bool = False) -> Polylines:
        """Return the given lines, reversing those marked `backwards`."""
        first, last = self.starts[lines], self.starts[lines + 1] - 1
        rows, starts = spans(np.where(backwards, last, first), np.where(backwards, first, last))
        return Polylines(self.points[rows], starts)

    def measure(self, crs: str | None) -> tuple[Floats, Floats]:
        """Return each line's length in true metres, and its bearings at its start and its end.

        Without a `crs`, lengths are in the points' own unit. A line of no length has NaN bearings.
        """
        bearings, steps = places.steps(self.points, crs)
        steps[self.starts[1:-1] - 1] = 0
        moves = np.flatnonzero(steps > (_HEADING_METRES if crs else 0))
        before = np.searchsorted(moves, self.starts)
        headed = before[1:] > before[:-1]
        ends = np.full((len(self), 2), np.nan)
        ends[headed] = bearings[moves[np.column_stack([before[:-1], before[1:] - 1])[headed]]]
        return np.add.reduceat(steps, self.starts[:-1]), ends


def starts_of(counts: Any) -> Ints:
    """Return where each of some runs starts in a flat array, and where the last one ends."""
    return np.append(0, np.cumsum(counts, dtype=np.int64))


def spans(first: Ints, last: Ints) -> tuple[Ints, Ints]:
    """Count from each `first` to its `last`, up or down. Return the numbers, and their starts."""
    counts = np.abs(last - first) + 1
    starts = starts_of(counts)
    along = np.arange(starts[-1]) - np.repeat(starts[:-1], counts)
    return np.repeat(first, counts) + along * np.repeat(np.sign(last - first), counts), starts
