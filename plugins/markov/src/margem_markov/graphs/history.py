"""The states of a graph over equal time steps, stored as its contacts alone."""

import datetime
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import attrs
import numpy as np
import polars as pl

from margem import Ints, compiled, limits
from margem_markov.graphs.graph import Graph, aligned
from margem_markov.graphs.pairs import Pairs
from margem_markov.limits import STEPS


class Spells(NamedTuple):
    """Pair `codes[k]` is an edge from `starts[k]` up to `stops[k]`; sorted by pair, then time."""

    codes: Ints
    starts: Ints
    stops: Ints

    def repeats(self) -> np.ndarray:
        """Mark the spells whose pair has had an earlier one."""
        return np.diff(self.codes, prepend=-1) == 0


@attrs.frozen(eq=False)
class History:
    """A sequence of graphs. Pair `codes[k]` is an edge at `steps[k]`; sorted by pair, then step."""

    pairs: Pairs
    codes: Ints
    steps: Ints
    length: int
    """The number of snapshots, empty ones included."""
    groups: dict[Any, Any] | None = None
    """Each node's group, where the log gave them."""
    window: float | None = None
    """The time that one step covers, in `unit`."""
    unit: str = ""
    """Seconds or months; empty for the log's own units."""
    start: datetime.datetime | float | None = None
    """When the first step begins: a number, or a local date and time."""
    clock_changes: Sequence[tuple[int, int]] = ()
    """Each step at which the clocks changed, with the steps that they have gained since `start`."""
    notes: dict[str, str] = attrs.field(factory=dict)
    """How the log was read."""

    @classmethod
    def from_contacts(cls, pairs: Pairs, codes: Ints, steps: Ints, length: int) -> Self:
        """Sort contacts, and drop repeats. It works in the two arrays given, to save memory."""
        limits.check(length, STEPS, "time steps", "Use a longer window.")
        known = None
        bits = (length - 1).bit_length()
        if len(pairs.nodes) ** 2 << bits >= 2**63:
            known, codes = np.unique(codes, return_inverse=True)
        codes <<= bits
        keys = pl.Series(np.bitwise_or(codes, steps, out=codes)).sort().to_numpy()
        count = _unpack(keys, bits, codes, steps)
        codes, steps = codes[:count], steps[:count]
        return cls(pairs, codes if known is None else known[codes], steps, length)

    @classmethod
    def from_snapshots(
        cls, graphs: Iterable[Any], *, directed: bool | None = None, self_loops: bool | None = None
    ) -> Self:
        snapshots = aligned(graphs, directed=directed, self_loops=self_loops)
        steps = np.repeat(np.arange(len(snapshots)), [len(graph) for graph in snapshots])
        codes = np.concatenate([graph.codes for graph in snapshots])
        return cls.from_contacts(snapshots[0].pairs, codes, steps, len(snapshots))

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Graph]:
        return self.snapshots(np.arange(self.length))

    def __getitem__(self, step: int | slice) -> Any:
        """Return one graph, or a list of them for a slice."""
        if isinstance(step, slice):
            return list(self.snapshots(np.arange(*step.indices(self.length))))
        return Graph(self.pairs, self.codes[self.steps == range(self.length)[step]])

    def snapshots(self, steps: Ints) -> Iterator[Graph]:
        """Yield the graphs at some steps, in one pass over the contacts."""
        wanted = np.flatnonzero(np.isin(self.steps, steps, kind="table"))
        wanted = wanted[np.argsort(self.steps[wanted], kind="stable")]
        times, codes = self.steps[wanted], self.codes[wanted]
        for step in steps:
            yield Graph(self.pairs, codes[slice(*np.searchsorted(times, [step, step + 1]))])

    def head(self, length: int) -> Self:
        """Return the first steps as a history of their own."""
        if length >= self.length:
            return self
        early = self.steps < length
        return attrs.evolve(self, codes=self.codes[early], steps=self.steps[early], length=length)

    def spells(self) -> Spells:
        """Return each unbroken run of an edge, as far as it was seen."""
        last = np.flatnonzero(~self.survivals())
        stops = self.steps[last] + 1
        return Spells(self.codes[last], stops - np.diff(last, prepend=-1), stops)

    def survivals(self) -> np.ndarray:
        """Mark the contacts whose edge is still there one step later."""
        marks = np.zeros(len(self.codes), bool)
        _mark_survivals(self.codes, self.steps, marks)
        return marks


@compiled(borrows=True)
def _unpack(keys: Ints, bits: int, codes: Ints, steps: Ints) -> int:
    """Split each distinct one of the sorted keys into its pair and step, and count them."""
    count, latest = 0, -1
    for key in keys:
        if key != latest:
            codes[count], steps[count], latest = key >> bits, key & ((1 << bits) - 1), key
            count += 1
    return count


@compiled(borrows=True)
def _mark_survivals(codes: Ints, steps: Ints, marks: np.ndarray) -> None:
    for k in range(min(len(codes), len(steps)) - 1):
        marks[k] = (codes[k + 1] == codes[k]) & (steps[k + 1] == steps[k] + 1)
