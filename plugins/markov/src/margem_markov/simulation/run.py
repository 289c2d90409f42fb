"""Run a model whose chances vary, one step at a time.

Each edge is given its step of death when it is born. First meetings are drawn afresh at every
step. If the past matters to births, a pair that parts is given the step of its next meeting,
which waits in a calendar. A step thus draws only for the pairs that change, and copies the edges.
"""

import collections
import itertools
from collections.abc import Iterator

import numpy as np

from margem import Ints, compiled, prefetch
from margem_markov.graphs.graph import Graph
from margem_markov.graphs.pairs import Groups, Pairs
from margem_markov.simulation.hazard import Hazard
from margem_markov.simulation.pair_sampler import PairSampler
from margem_markov.simulation.schedule import FOREVER, Attendance, Period
from margem_markov.simulation.waits import Waits


class Run:
    """The state of one simulation."""

    def __init__(
        self,
        pairs: Pairs,
        groups: Groups,
        period: Period,
        attendance: Attendance | None,
        birth: Hazard,
        death: Hazard,
        random: np.random.Generator,
    ) -> None:
        self.pairs, self.groups, self.period, self.attendance = pairs, groups, period, attendance
        self.birth, self.random = birth, random
        self.lengths = Waits(pairs, groups, period, death)
        self.gaps = Waits(pairs, groups, period, birth)
        self.remembers = birth.memory is not None or birth.age is not None
        self.met = _CodeSet() if self.remembers or death.memory is not None else None
        self.calendar: dict[int, list[tuple[int, Ints]]] = collections.defaultdict(list)
        """For each coming step, the pairs due to meet again, with the step when they parted."""
        self.codes, self.deaths = np.empty(0, np.int64), np.empty(0, np.int32)
        """The edges, and the first step at which each will be gone."""
        stays = (attendance.arrivals, attendance.departures) if attendance else ()
        self.turnovers = {step for side in stays for step in np.unique(side).tolist()}
        self._take_attendance(0)

    def first_edges(self, count: int) -> Ints:
        """Draw so many edges, or as many as can be, each pair in proportion to its birth rate."""
        codes, hits = np.empty(0, np.int64), 1.1 * count + 10
        while len(codes) < count and self.meetings.total and hits < 100 * count + 1000:
            codes = self.meetings.sample(hits / self.meetings.total, self.random)
            hits *= 2
        spare = self.random.choice(len(codes), max(0, len(codes) - count), replace=False)
        return np.delete(codes, spare)

    def graphs(self, first: Ints, steps: int | None) -> Iterator[Graph]:
        """Yield the graph with the edges `first`, and then the graph after each step."""
        if self.met is not None:
            self.met.add(first)
        self.codes, self.deaths = first, self.lengths.sample(first, False, 0, 0, self.random)
        self.last_step = FOREVER - 1 if steps is None else steps
        yield Graph(self.pairs, first)
        for now in range(1, self.last_step + 1):
            self._step(now)
            yield Graph(self.pairs, self.codes)

    def _step(self, now: int) -> None:
        recorded = self._recorded(now)
        if recorded in self.turnovers or recorded != self._recorded(now - 1) + 1:
            self._take_attendance(recorded)
            self.deaths[~self._both_present(self.codes)] = now
        births, met = self._births(now)
        if self.remembers:
            self._book(self.codes[self.deaths == now], now, now)
        lasting = self.lengths.sample(births, met, now, now, self.random)
        size = np.count_nonzero(self.deaths > now) + len(births) + 1
        codes, deaths = np.empty(size, np.int64), np.empty(size, np.int32)
        count = _merge(self.codes, self.deaths, now, births, lasting, codes, deaths)
        self.codes, self.deaths = codes[:count], deaths[:count]

    def _births(self, now: int) -> tuple[Ints, bool | np.ndarray]:
        """Return the sorted pairs that meet unless they are edges, and which have met before."""
        if self.birth.lull and not len(self.codes) and self.random.random() < self.birth.lull:
            for parted, due in self.calendar.pop(now, ()):
                self._book(due, parted, now)
            return self.codes, False
        by_slot = self.birth.period
        factor = 1.0 if by_slot is None else float(by_slot[self.period.slot(now)])
        hits = self.meetings.sample(self.birth.rate * factor, self.random)
        if self.met is None:
            return hits, False
        new = self.met.add(hits)
        if not self.remembers:
            return hits, ~new
        first, again = hits[new], []
        for parted, due in self.calendar.pop(now, ()):
            if self.attendance and not (able := self._both_present(due)).all():
                self._book(due[~able], parted, now)
                due = due[able]
            again.append(due)
        if not again:
            return first, False
        # The lowest bit carries the mark through the sort.
        marked = np.sort(np.concatenate([2 * first, 2 * np.concatenate(again) + 1]))
        return marked >> 1, (marked & 1).astype(bool)

    def _book(self, codes: Ints, parted: int, now: int) -> None:
        """Enter in the calendar the next meeting of pairs that have been apart since a step."""
        if not len(codes):
            return
        steps = self.gaps.sample(codes, True, parted, now, self.random)
        keys = np.sort(
            steps.astype(np.int64) << 32 | np.arange(len(steps))
        )  # Quicker than argsort.
        steps, codes = keys >> 32, codes[keys & 2**32 - 1]
        cuts = [0, *((steps[1:] != steps[:-1]).nonzero()[0] + 1).tolist(), len(steps)]
        for start, stop in itertools.pairwise(cuts):
            if (step := int(steps[start])) > self.last_step:
                break
            self.calendar[step].append((parted, codes[start:stop].copy()))

    def _recorded(self, now: int) -> int:
        """Return the step whose attendance applies. Past their end, whole periods of it repeat."""
        if not self.attendance or now < (length := self.attendance.length):
            return now
        cycle = length - length % self.period.steps or length
        return length - cycle + (now - length) % cycle

    def _take_attendance(self, step: int) -> None:
        nodes = len(self.pairs.nodes)
        self.present = (
            self.attendance.present(step, nodes) if self.attendance else np.ones(nodes, bool)
        )
        self.meetings = PairSampler(self.pairs, self.groups, self.birth, self.present)

    def _both_present(self, codes: Ints) -> np.ndarray:
        sources, targets = self.pairs.ends(codes)
        return self.present[sources] & self.present[targets]


class _CodeSet:
    """A hash set of pair codes, which takes whole arrays and 16 to 64 bytes for each code."""

    def __init__(self) -> None:
        self.slots, self.size = np.full(16, -1), 0

    def add(self, codes: Ints) -> np.ndarray:
        """Add distinct codes, and mark those that are new."""
        if 2 * (self.size + len(codes)) > len(self.slots):
            old = self.slots[self.slots >= 0]
            self.slots = np.full(1 << (2 * (self.size + len(codes))).bit_length(), -1)
            _insert(self.slots, old, np.empty(len(old), bool))
        new = np.empty(len(codes), bool)
        self.size += _insert(self.slots, codes, new)
        return new


@compiled(inner=True, lean=True)
def _hash(code: int) -> int:
    return code * 0x2545F4914F6CDD1D >> 30


@compiled(borrows=True)
def _insert(slots: Ints, codes: Ints, new: np.ndarray) -> int:
    """Insert by multiplicative hashing and linear probing, and count the new codes."""
    count, mask = 0, len(slots) - 1
    for k in range(len(codes)):
        prefetch(slots, _hash(codes[min(k + 16, len(codes) - 1)]) & mask)
        slot = _hash(codes[k]) & mask
        while slots[slot] >= 0 and slots[slot] != codes[k]:
            slot = (slot + 1) & mask
        new[k] = slots[slot] < 0
        slots[slot] = codes[k]
        count += new[k]
    return count


@compiled(borrows=True)
def _merge(
    edges: Ints,
    deaths: np.ndarray,
    now: int,
    births: Ints,
    lasting: Ints,
    codes: Ints,
    ends: np.ndarray,
) -> int:
    """Merge the surviving edges with the births that did not fall on an edge, and count them.

    `deaths` and `lasting` are the steps of death of each, and `ends` takes those of `codes`.
    """
    edge = birth = count = 0
    while edge < len(edges) or birth < len(births):
        old = edges[edge] if edge < len(edges) else 2**62
        new = births[birth] if birth < len(births) else 2**62
        old_end = deaths[edge] if edge < len(edges) else 0
        new_end = lasting[birth] if birth < len(births) else 0
        end = old_end + (new_end - old_end) * (new < old)
        codes[count], ends[count] = min(old, new), end
        count += end > now
        edge += old <= new
        birth += new <= old
    return count
