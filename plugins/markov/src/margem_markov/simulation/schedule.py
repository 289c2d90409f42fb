"""What changes with time for all pairs alike: the part of the period, and who is present."""

from collections.abc import Sequence
from typing import Self

import attrs
import numpy as np
from numpy.typing import ArrayLike

from margem import Ints

FOREVER = 2**31 - 1
"""A step that no simulation reaches."""


@attrs.frozen
class Period:
    """A cycle of `steps` windows, such as a day, cut into slots that each have their own factor."""

    steps: int = 1

    @property
    def slots(self) -> int:
        """One for each step of a short period; else the hours of a week or of a day."""
        return self.steps if self.steps <= 168 else 168 if self.steps % 168 == 0 else 24

    def slot(self, steps: ArrayLike) -> Ints:
        return np.asarray(steps, np.int64) % self.steps * self.slots // self.steps

    def starts(self) -> Ints:
        """Return the first step of each slot."""
        return -(-np.arange(self.slots) * self.steps // self.slots)

    def slot_at(self, steps: Ints, clock_changes: Sequence[tuple[int, int]]) -> Ints:
        """Return the slot of each step of a history, by the clock on the wall."""
        at, shifts = np.array([(0, 0), *clock_changes]).T
        return self.slot(steps + shifts[at.searchsorted(steps, "right") - 1])


@attrs.frozen(eq=False)
class Attendance:
    """The stays of the nodes. A pair can hold an edge only while both of its nodes are present.

    Node `nodes[k]` is present from step `arrivals[k]` up to, but not including, `departures[k]`.
    The stays are sorted by node and then by time, and those of one node do not touch.
    """

    nodes: Ints
    arrivals: Ints
    departures: Ints
    length: int
    """The number of steps that the stays cover."""

    @classmethod
    def constant(cls, nodes: int, length: int) -> Self:
        """Return the attendance of nodes that never leave."""
        return cls(np.arange(nodes), np.zeros(nodes, np.int64), np.full(nodes, length), length)

    @property
    def changes(self) -> int:
        """The number of arrivals and departures after the first step."""
        return int((self.arrivals > 0).sum() + (self.departures < self.length).sum())

    def present(self, step: int, nodes: int) -> np.ndarray:
        """Mark the nodes that are present at a step."""
        marks = np.zeros(nodes, bool)
        marks[self.nodes[(self.arrivals <= step) & (step < self.departures)]] = True
        return marks

    def overlaps(self, nodes: Ints, starts: Ints, stops: Ints) -> tuple[Ints, Ints, Ints]:
        """Cut spans of time to the stays of their nodes: return each piece's span, start, stop."""
        own, asked = (self.length * side.astype(np.int64) for side in (self.nodes, nodes))
        first = np.searchsorted(own + self.departures, asked + starts, "right")
        counts = np.maximum(np.searchsorted(own + self.arrivals, asked + stops) - first, 0)
        spans = np.repeat(np.arange(len(nodes)), counts)
        stays = np.arange(len(spans)) + (first - np.cumsum(counts) + counts)[spans]
        starts = np.maximum(starts[spans], self.arrivals[stays])
        return spans, starts, np.minimum(stops[spans], self.departures[stays])
