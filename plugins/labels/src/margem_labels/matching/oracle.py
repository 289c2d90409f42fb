"""The best assignment under quotas (Coelho 2015, eq. 2.3).

    max Σ s[j, k]·y[j, k]   where each column k has exactly R rows, each row j has at most
                            A columns, and y is 0 or 1

This is a minimum-cost flow, solved by successive shortest paths with node potentials. With
R = A = 1 it is the Hungarian method. The side whose quota is exact holds the "takers", and the
other the "places".
"""

import heapq
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from margem import Floats, InputError, Ints, Oracle, compiled

_STEPS_PER_CALL = 200_000_000


class Market(NamedTuple):
    """The input of one example."""

    features: Floats
    """A row for each pair, row by row."""
    allowed: np.ndarray
    """A mask with the shape rows x columns."""
    rows_take: bool
    """Whether the takers are the rows."""
    need: int
    room: int

    def by_taker(self, table: np.ndarray) -> np.ndarray:
        """Turn a table of rows x columns into takers x places, or back."""
        return table if self.rows_take else table.T


class Assignment(Oracle):
    """Find the best one-to-one matching, or the best assignment under quotas, exactly."""

    structure = "pairs"
    gives = {"exact"}

    def best(self, x: Market, scores: Floats) -> Ints:
        if (chosen := _solve(*_problem(x, scores))) is None:
            raise InputError(
                "no assignment of the allowed pairs meets the quotas; allow more, or raise per_row"
            )
        return _pairs(x, chosen)

    def k_best(self, x: Market, scores: Floats, k: int) -> Sequence[Ints]:
        return [_pairs(x, chosen) for chosen in itertools.islice(_ranked(*_problem(x, scores)), k)]


def _problem(x: Market, scores: Floats) -> tuple[Floats, Ints, Ints]:
    costs = x.by_taker(np.where(x.allowed, -scores.reshape(x.allowed.shape), np.inf))
    return np.ascontiguousarray(costs), np.full(len(costs), x.need), np.full(costs.shape[1], x.room)


def _pairs(x: Market, chosen: np.ndarray) -> Ints:
    return np.array(x.by_taker(chosen).nonzero()).T


def _ranked(costs: Floats, need: Ints, room: Ints) -> Iterator[np.ndarray]:
    """Murty's partition: the next best keeps the first few pairs of a known one, and bans one."""
    queue: list[tuple[float, int, list[int], list[int], Ints]] = []
    arrivals = itertools.count()

    def offer(kept: list[int], banned: list[int]) -> None:
        rest = costs.copy()
        rest.flat[kept + banned] = np.inf
        takers, places = np.divmod(np.array(kept, np.int64), len(room))
        left = (
            need - np.bincount(takers, None, len(need)),
            room - np.bincount(places, None, len(room)),
        )
        if (chosen := _solve(rest, *left)) is not None:
            free = np.flatnonzero(chosen)
            total = costs.flat[kept].sum() + costs.flat[free].sum()
            heapq.heappush(queue, (total, next(arrivals), kept, banned, free))

    offer([], [])
    while queue:
        _, _, kept, banned, free = heapq.heappop(queue)
        chosen = np.zeros(costs.shape, bool)
        chosen.flat[[*kept, *free]] = True
        yield chosen
        for place, pair in enumerate(free.tolist()):
            offer(kept + free[:place].tolist(), [*banned, pair])


def _solve(costs: Floats, need: Ints, room: Ints) -> np.ndarray | None:
    """Return a mask of the cheapest pairs that meet the quotas, if any do. `room` is used up.

    Nodes are the places and then the takers. Each place has a row of its holders, then -1.
    """
    chosen, holders = np.zeros(costs.shape, bool), np.full((len(room), room.max()), -1)
    potentials, cheapest = np.zeros(sum(costs.shape)), costs.min(axis=1)
    np.negative(cheapest, out=potentials[len(room) :], where=cheapest < np.inf)
    units, step = np.arange(len(need)).repeat(need), 1 + _STEPS_PER_CALL // costs.size
    for first in range(0, len(units), step):
        if not _assign(costs, units[first : first + step], room, chosen, holders, potentials):
            return None
    return chosen


@compiled
def _assign(
    costs: Floats, units: Ints, room: Ints, chosen: np.ndarray, holders: Ints, potentials: Floats
) -> bool:
    """Give each taker in `units` one more place, moving others along the cheapest chain.

    The chain is found by Dijkstra's method on reduced costs. A taker leads to the places that it
    lacks, and a full place to its holders.
    """
    count, nodes = len(room), len(potentials)
    distance, before, waiting = np.empty(nodes), np.empty(nodes, np.int64), np.empty(count)
    for taker in units:
        for node in range(nodes):
            distance[node] = np.inf
        for place in range(count):
            waiting[place] = np.inf
        distance[count + taker], before[count + taker] = 0.0, -1
        _relax(costs, taker, chosen, potentials, distance, before, waiting)
        place = _nearest(waiting, room)
        while place >= 0 and room[place] == 0:
            for holder in holders[place]:
                if holder < 0:
                    break
                step = potentials[place] - costs[holder, place] - potentials[count + holder]
                if distance[place] + max(step, 0.0) < distance[count + holder]:
                    distance[count + holder] = distance[place] + max(step, 0.0)
                    before[count + holder] = place
                    _relax(costs, holder, chosen, potentials, distance, before, waiting)
            place = _nearest(waiting, room)
        if place < 0:
            return False
        for node in range(nodes):
            potentials[node] += min(distance[node] - distance[place], 0.0)
        room[place] -= 1
        _shift(place, before, chosen, holders)
    return True


@compiled
def _relax(
    costs: Floats,
    taker: int,
    chosen: np.ndarray,
    potentials: Floats,
    distance: Floats,
    before: Ints,
    waiting: Floats,
) -> None:
    """Shorten the ways through a taker. No step is negative, so settled places stay so."""
    row, held, node = costs[taker], chosen[taker], len(waiting) + taker
    start, potential = distance[node], potentials[node]
    for place in range(len(waiting)):
        reach = start + max(row[place] + potential - potentials[place], 0.0)
        shorter = (reach < distance[place]) & ~held[place]
        distance[place] = reach if shorter else distance[place]
        waiting[place] = reach if shorter else waiting[place]
        before[place] = taker if shorter else before[place]


@compiled
def _nearest(waiting: Floats, room: Ints) -> int:
    """Take the nearest waiting place, or -1. In a tie, one with room ends the search sooner.

    Distances are not negative, so their bits sort as they do, and both loops vectorise.
    """
    count, bits = len(waiting), waiting.view(np.int64)
    least, rank = bits[0], 2 * count
    for place in range(count):
        least = min(least, bits[place])
    for place in range(count):
        rank = min(rank, place + count * (room[place] == 0) + 2 * count * (bits[place] != least))
    if waiting[rank % count] == np.inf:
        return -1
    waiting[rank % count] = np.inf
    return rank % count


@compiled
def _shift(place: int, before: Ints, chosen: np.ndarray, holders: Ints) -> None:
    """Walk the chain back from its free place; each taker leaves a seat for the one before."""
    leaver = -1
    while place >= 0:
        taker, seat = before[place], 0
        while holders[place, seat] != leaver:
            seat += 1
        holders[place, seat], chosen[taker, place] = taker, True
        if leaver >= 0:
            chosen[leaver, place] = False
        place, leaver = before[len(holders) + taker], taker
