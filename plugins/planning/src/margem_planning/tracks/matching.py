"""Match fixes to a network's edges: the likeliest walk in a hidden Markov model.

A state is a place on an edge near a fix, as in Newson and Krumm (2009). The walk minimises

    sum over matched fixes of  a·t(offset / σ) + (1 - a)·t(change in offset / σ)
    + length of the walk / β  +  its turns
    + `_SKIP` for each fix that it leaves out  +  `_BREAK` for each piece that it is broken into.

t is the surprise under Student's distribution, whose tails are heavy. The errors of receivers and
maps drift slowly, so the closer the fixes, the smaller is a, and the more a street's shape counts
against its nearness. The change is taken from the state that the best move comes from.

σ is the track's noise, and β is 2σ plus a fifth of the distance between its fixes. Since length is
paid for, a stray fix is cheaper to leave out than to visit, and no spur is invented. No move may be
much over twice the straight line, which is what the way between two pieces is paid as. So a missing
or reversed street breaks the walk. The cost of a move is linear in its length, and one search from
all the states of a fix reaches all those of the next.
"""

import heapq
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import margem
from margem import Floats, Ints
from margem_planning.tracks.cleaning import quantile, thinned
from margem_planning.tracks.streets import CANDIDATES, Streets, near, nearest, project

RADIUS = 10.0
"""How many σ a fix may lie from its edge. At that distance it costs as much as leaving it out."""
_SKIP = 2.5 * float(np.log1p((RADIUS / 2) ** 2))
_BREAK = 4 * _SKIP
_DETOUR = 2 * _SKIP
"""A move may cost at most this much more than twice the straight line. Else it is invented."""
_MOST_SKIPPED = 2
"""More fixes than this in a row are not strays: the track has left the network."""
_TURNS = np.array([0.0, 0.5, 0.5, _SKIP])
"""The cost of going straight on, left, right and back."""
_SPACING = 3.0
"""A fix within this many σ of the last one used shares its error, and adds nothing."""
_INDEPENDENT = 35.0
"""The errors of fixes this many σ apart are unrelated."""
_BEAM = 10.0
"""The search for the moves to a fix ends this far above the best, or farther if moves are short."""
_SAMPLED = 32

# A record of the trail is (edge, earlier record, fix or one of these marks).
_ENTERS, _BEGINS = -1, -2
# A state is a row of these.
_COST, _ALONG, _OFFSET, _RECORD, _SKIPPED, _CEILING = range(6)


class Turns(NamedTuple):
    """The edges that may follow edge e are `heads[starts[e]:starts[e + 1]]`."""

    starts: Any
    heads: Any
    kinds: Any


class Matches(NamedTuple):
    """The walks of some tracks, end to end, and where each fix lies on them."""

    edges: Any
    starts: Ints
    """Where each unbroken piece starts in `edges`, and where the last one ends."""
    slots: NDArray[np.int32]
    """The place in `edges` of each fix's edge, or -1 for a fix that was left out."""
    along: NDArray[np.float32]
    distances: NDArray[np.float32]

    @classmethod
    def joined(cls, parts: Sequence[Matches]) -> Matches:
        """Put the matches of several sets of tracks one after another."""
        none, zero = np.empty(0, np.int32), np.zeros(1, np.int64)
        empty = cls(none, zero, none, none.astype(np.float32), none.astype(np.float32))
        parts, used = [empty, *parts], 0
        for part in parts:
            part.starts[:] += used
            part.slots[part.slots >= 0] += used
            used += len(part.edges)
        starts = np.concatenate([[0], *(part.starts[1:] for part in parts)])
        return cls(*map(np.concatenate, zip(*parts, strict=True)))._replace(starts=starts)


class _Search(NamedTuple):
    """The labels of the search between two fixes. They count only where `stamps` is current."""

    stamps: Ints
    costs: Floats
    """The cost up to the start of each edge."""
    ceilings: Floats
    """The most that a move may cost up to its fix, given the state that it comes from."""
    parents: Ints
    """The edge before each edge, or -1 less the number of the state that it follows."""


@margem.compiled
def typical_distance(streets: Streets, points: Floats, starts: Ints, reach: float) -> Floats:
    """Return each track's median distance from the nearest edge, or NaN if none is in reach."""
    edges, found = np.empty(1, np.int64), np.empty((1, 2))
    medians, sample = np.empty(len(starts) - 1), np.empty(_SAMPLED)
    for track in range(len(medians)):
        size = starts[track + 1] - starts[track]
        for k in range(min(size, _SAMPLED)):
            fix = starts[track] + k * size // min(size, _SAMPLED)
            reached = nearest(streets, points[fix, 0], points[fix, 1], reach, edges, found)
            sample[k] = abs(found[0, 0]) + 1e-300 if reached else np.nan
        medians[track] = quantile(sample[: min(size, _SAMPLED)], 0.5)
    return medians


def match(streets: Streets, turns: Turns, points: Floats, starts: Ints, sigmas: Floats) -> Matches:
    """Match tracks, of which number i is `points[starts[i]:starts[i + 1]]`."""
    count, size = len(points), len(streets.lengths)
    search = _Search(
        np.zeros(size, np.int64), np.empty(size), np.empty(size), np.empty(size, np.int64)
    )
    slots, along, distances = np.full(count, -1, np.int32), *np.zeros((2, count), np.float32)
    edges, pieces, used = [], [], 0
    for first, end, sigma in zip(starts[:-1].tolist(), starts[1:].tolist(), sigmas, strict=True):
        own = slice(first, end)
        trail, last, fixes = _viterbi(streets, turns, search, first, points[own], sigma)
        walk, begins = _follow(
            streets, trail, last, fixes, points[own], used, slots[own], along[own], distances[own]
        )
        edges.append(walk)
        pieces.append(begins)
        used += len(walk)
    return Matches(
        np.concatenate(edges), np.concatenate([*pieces, [used]]), slots, along, distances
    )


@margem.compiled
def _viterbi(
    streets: Streets, turns: Turns, search: _Search, stamp: int, points: Floats, sigma: float
) -> tuple[NDArray[np.int32], int, Ints]:
    """Return the trail of records, the last record of the best walk, and the fixes used."""
    fixes, step = thinned(points, _SPACING * sigma)
    beta = 2 * sigma + step / 5
    weight = min(step / (_INDEPENDENT * sigma), 1.0)
    skip = (1 + weight**2) * _SKIP  # Among sparse fixes, each is the only witness of its way.
    beam, offsets = max(_BEAM, (1 - weight) * _BREAK), np.empty(CANDIDATES)
    edges, found = np.empty(CANDIDATES, np.int64), np.empty((CANDIDATES, 2))
    most = CANDIDATES * (_MOST_SKIPPED + 1)
    states, following = np.empty((most, 6)), np.empty((most, 6))
    arrivals, origins = np.empty(CANDIDATES), np.empty(CANDIDATES, np.int64)
    # Plain 0 and -1 would be typed as constants, and the callees compiled twice.
    records: Any
    best_record: Any
    trail, records, alive = np.empty((8 * len(fixes) + 64, 3), np.int32), np.int64(0), 0
    # The best walk so far, whether it reaches the latest fix or has ended before it.
    best, best_record = 0.0, np.int64(-1)

    for k, fix in enumerate(fixes):
        x, y = points[fix, 0], points[fix, 1]
        if k:
            best += 2 * np.hypot(x - points[fixes[k - 1], 0], y - points[fixes[k - 1], 1]) / beta
        for state in range(alive):
            last = trail[int(states[state, _RECORD]), 2]
            straight = np.hypot(x - points[last, 0], y - points[last, 1])
            states[state, _CEILING] = states[state, _COST] + 2 * straight / beta + _DETOUR
        count = near(streets, x, y, RADIUS * sigma, edges, found)
        for c in range(count):
            offsets[c], found[c, 0] = found[c, 0], weight * _surprise(found[c, 0] / sigma)
            arrivals[c] = best + (_BREAK if best_record >= 0 else _DETOUR)
            origins[c] = len(streets.lengths)
        _arrive(
            streets, turns, search, stamp + k + 1, states[:alive], trail, x, y, sigma, beta, beam,
            edges[:count], found, arrivals, origins,
        )  # fmt: skip

        previous, kept, best = best_record, 0, best + skip
        for c in range(count):
            cost, origin = arrivals[c] + found[c, 0], origins[c]
            while 0 <= origin < len(streets.lengths):
                origin = search.parents[origin]
            drift = offsets[c] - (states[-1 - origin, _OFFSET] if origin < 0 else 0.0)
            cost += (1 - weight) * _surprise(drift / sigma)
            if cost > best + _BREAK:
                continue
            trail, records = _record(
                search, states, trail, records, edges[c], origins[c], previous, fix
            )
            following[kept, _COST], following[kept, _ALONG] = cost, found[c, 1]
            following[kept, _RECORD], following[kept, _SKIPPED] = records - 1, 0
            following[kept, _OFFSET] = offsets[c]
            kept += 1
            if cost < best:
                best, best_record = cost, records - 1
        for state in range(alive):
            cost = states[state, _COST] + skip
            if states[state, _SKIPPED] < _MOST_SKIPPED and cost <= best + _BREAK:
                for field in range(5):
                    following[kept, field] = states[state, field]
                following[kept, _COST] = cost
                following[kept, _SKIPPED] += 1
                kept += 1
        states, following, alive = following, states, kept
    return trail, best_record, fixes


@margem.compiled(inner=True)
def _surprise(deviations: float) -> float:
    """Return minus the log density of Student's t with 4 degrees of freedom, less its least."""
    return 2.5 * np.log1p(deviations * deviations / 4)


@margem.compiled
def _arrive(
    streets: Streets, turns: Turns, search: _Search, stamp: int, states: Floats, trail: Any,
    x: float, y: float, sigma: float, beta: float, beam: float,
    edges: Ints, found: Floats, arrivals: Floats, origins: Ints,
) -> None:  # fmt: skip
    """Lower the cost of arriving at each candidate to that of the best move from a state, by A*.

    The origin of a move is its own edge if it enters that edge, or -1 less the number of the
    state if it stays on it. Moving backwards along an edge is noise, and is paid for as such.
    """
    if not len(edges):
        return
    bound = arrivals[0]
    edge: Any
    queue: Any = [(0.0, -1 - state) for state in range(len(states))]
    for state in range(len(states)):
        for c in range(len(edges)):
            if edges[c] == trail[int(states[state, _RECORD]), 0]:
                ahead = found[c, 1] - states[state, _ALONG]
                cost = states[state, _COST] + abs(ahead) / beta + (min(ahead, 0) / sigma) ** 2 / 4
                if cost < arrivals[c]:
                    arrivals[c], origins[c] = cost, -1 - state
                    bound = min(bound, cost + found[c, 0] + beam)
    heapq.heapify(queue)
    while queue:
        key, label = heapq.heappop(queue)
        if key > bound:
            break
        if label < 0:
            edge = np.int64(trail[int(states[-1 - label, _RECORD]), 0])
            cost = states[-1 - label, _COST] - states[-1 - label, _ALONG] / beta
            ceiling = states[-1 - label, _CEILING]
        else:
            edge, cost, ceiling = label, search.costs[label], search.ceilings[label]
            for c in range(len(edges)):
                if edges[c] == edge and cost + found[c, 1] / beta < min(arrivals[c], ceiling):
                    arrivals[c], origins[c] = cost + found[c, 1] / beta, edge
                    bound = min(bound, arrivals[c] + found[c, 0] + beam)
        cost += streets.lengths[edge] / beta
        end = streets.starts[edge + 1] - 1
        left = np.hypot(streets.points[end, 0] - x, streets.points[end, 1] - y) - RADIUS * sigma
        for turn in range(turns.starts[edge], turns.starts[edge + 1]):
            after, total = np.int64(turns.heads[turn]), cost + _TURNS[turns.kinds[turn]]
            key = total + max(left, 0.0) / beta
            known = search.stamps[after] == stamp and search.costs[after] <= total
            if key <= min(bound, ceiling) and not known:
                search.stamps[after], search.costs[after] = stamp, total
                search.parents[after], search.ceilings[after] = label, ceiling
                heapq.heappush(queue, (key, after))


@margem.compiled
def _record(
    search: _Search, states: Floats, trail: Any, records: int,
    edge: int, origin: int, previous: int, fix: int,
) -> tuple[Any, int]:  # fmt: skip
    """Add the edges of a move and then its fix to the trail. Return the trail and its length."""
    begins, entered, label = origin == len(search.parents), 0, origin
    if begins:
        entered = 1
    else:
        while label >= 0:
            entered, label = entered + 1, search.parents[label]
        previous = int(states[-1 - label, _RECORD])
    if records + entered >= len(trail):
        longer = np.empty((2 * (records + entered) + 1, 3), np.int32)
        for record in range(records):
            for field in range(3):
                longer[record, field] = trail[record, field]
        trail = longer
    label = edge
    for record in range(records + entered, records - 1, -1):
        trail[record, 0], trail[record, 1] = label, record - 1 if record > records else previous
        if record == records + entered:
            trail[record, 2] = fix
        else:
            trail[record, 2] = _BEGINS if begins else _ENTERS
            label = search.parents[label]
    return trail, records + entered + 1


@margem.compiled
def _follow(
    streets: Streets, trail: Any, last: int, fixes: Ints, points: Floats, offset: int,
    slots: Any, along: Any, distances: Any,
) -> tuple[Any, Ints]:  # fmt: skip
    """Return a walk's edges and where its pieces start, and fill in each fix's place on it."""
    size, pieces, record = 0, 0, last
    while record >= 0:
        size, pieces = size + (trail[record, 2] < 0), pieces + (trail[record, 2] == _BEGINS)
        record = trail[record, 1]
    walk, begins, record = np.empty(size, np.int32), np.empty(pieces, np.int64), last
    while record >= 0:
        edge, record, fix = trail[record, 0], trail[record, 1], trail[record, 2]
        if fix >= 0:
            slots[fix], distances[fix] = offset + size - 1, np.inf
            for segment in range(streets.starts[edge], streets.starts[edge + 1] - 1):
                aside, place = project(streets, segment, points[fix, 0], points[fix, 1])
                if abs(aside) < distances[fix]:
                    distances[fix], along[fix] = abs(aside), place
            continue
        size -= 1
        walk[size] = edge
        if fix == _BEGINS:
            pieces -= 1
            begins[pieces] = offset + size
    for k in range(len(fixes) - 1):  # A fix that was too near to count goes with the one before.
        for fix in range(fixes[k] + 1, fixes[k + 1]):
            slots[fix], along[fix] = slots[fixes[k]], along[fixes[k]]
            distances[fix] = distances[fixes[k]]
    return walk, begins
