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
    gives = {"exact", "k-best"}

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
    """Return a mask of the cheapest pairs that meet the quotas, if any do. `room` is used up."""
    chosen = np.zeros(costs.shape[::-1], bool)
    potentials = np.concatenate([np.zeros(len(room)), -costs.min(axis=1)])
    units, step = np.arange(len(need)).repeat(need), 1 + _STEPS_PER_CALL // costs.size
    for first in range(0, len(units), step):
        if not _assign(costs, units[first : first + step], room, chosen, potentials):
            return None
    return chosen.T


@compiled
def _assign(costs: Floats, units: Ints, room: Ints, chosen: np.ndarray, potentials: Floats) -> bool:
    """Give each taker in `units` one more place, moving others along the cheapest chain.

    Nodes are the places and then the takers. `chosen` is by place.
    """
    count = len(room)
    distance, before = np.empty(len(potentials)), np.empty(len(potentials), np.int64)
    for taker in units:
        node = _search(costs, count + taker, room, chosen, potentials, distance, before)
        if node < 0:
            return False
        for other in range(len(potentials)):
            potentials[other] += min(distance[other] - distance[node], 0.0)
        room[node] -= 1
        while node >= 0:
            holder = before[node]
            chosen[node, holder - count] = True
            node = before[holder]
            if node >= 0:
                chosen[node, holder - count] = False
    return True


@compiled
def _search(
    costs: Floats,
    node: int,
    room: Ints,
    chosen: np.ndarray,
    potentials: Floats,
    distance: Floats,
    before: Ints,
) -> int:
    """Run Dijkstra on reduced costs from a taker, and return the nearest place with room, or -1.

    A taker leads to the places that it lacks, and a place to the takers that hold it.
    """
    count, done = len(room), np.empty(len(distance), np.bool_)
    for other in range(len(distance)):
        distance[other], done[other] = np.inf, False
    distance[node], before[node] = 0.0, -1
    while node >= count or (node >= 0 and room[node] <= 0):
        done[node], here = True, distance[node] + potentials[node]
        if node >= count:
            row = costs[node - count]
            for place in range(count):
                reach = here + row[place] - potentials[place]
                if reach < distance[place] and not (done[place] or chosen[place, node - count]):
                    distance[place], before[place] = reach, node
        else:
            for taker in range(len(costs)):
                if chosen[node, taker] and not done[count + taker]:
                    reach = here - costs[taker, node] - potentials[count + taker]
                    if reach < distance[count + taker]:
                        distance[count + taker], before[count + taker] = reach, node
        node, nearest = -1, np.inf
        for other in range(len(distance)):
            if distance[other] > nearest or done[other]:
                continue
            if distance[other] < nearest or (node >= 0 and other < count and room[other] > 0):
                # In a tie, a place with room ends the search sooner.
                node, nearest = other, distance[other]
    return node
