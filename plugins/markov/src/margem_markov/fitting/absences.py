"""Find when each node was away: before it joined, between its shifts, and after it left.

While it is present, a node comes out of silence at a rate of its own, so a silence in which k
contacts were expected has the chance exp(-k). It counts as an absence if leaving and returning
at just those steps is likelier than that. Chances and rates are refined in turn.
"""

import math
from collections.abc import Iterable

import numpy as np

from margem import Floats, Ints
from margem_markov.graphs.history import History, Spells
from margem_markov.simulation.schedule import Attendance, Period

_ROUNDS = 10


def candidates(history: History, spells: Spells, period: Period) -> list[Attendance]:
    """Return up to two accounts of the nodes' stays, for held-out likelihood to choose between.

    The first has the absences that each node's own contacts show. If there are any, the second
    also takes every node to be away before its first contact, after its last, and in any silence
    of over half a period. A stay begins and ends with a contact, or with the history.
    """
    count, length = len(history.pairs.nodes), len(history)
    nodes, starts, stops = _silences(history, spells)
    clock = _busy_time(history, spells, period)
    durations = clock[stops] - clock[starts]
    changes = (starts > 0).astype(np.int8) + (stops < length)
    # The search starts from the typical silence, since absences would swamp the mean.
    inner = changes == 2
    logs = np.bincount(nodes, np.log(durations) * inner, count)
    typical = np.exp(logs / np.maximum(np.bincount(nodes, inner, count), 1))
    away = ~inner | (durations > typical[nodes] * math.log(length))
    for _ in range(_ROUNDS):
        ended = np.bincount(nodes, inner & ~away, count)
        waited = np.bincount(nodes, durations * ~away, count)
        expected = (ended / np.maximum(waited, 1))[nodes] * durations
        cost = -math.log(_chance(changes[away].sum(), count, length))
        before, away = away, expected > np.maximum(changes, 1) * cost
        if np.array_equal(before, away):
            break
    # A node keeps its absences only if they gain more likelihood, all told, than they cost.
    silent = np.bincount(nodes, durations, count)
    gain = ended * np.log(np.maximum(silent, 1) / np.maximum(waited, 1))
    away &= (gain > np.bincount(nodes, changes * away, count) * cost)[nodes]
    if not away.any():
        return []
    # A node with few contacts proves no absence by itself, but probably keeps the others' habits.
    long = ~inner | (stops - starts > (period.steps / 2 if period.steps > 1 else length))
    choices = [away, away | long] if (long & ~away).any() else [away]
    return [
        Attendance(*_between(nodes[gone], starts[gone], stops[gone], count, length), length)
        for gone in choices
    ]


def log_chance(attendance: Attendance, nodes: int, spans: Iterable[range]) -> float:
    """Return the log-probability of who is present at first, and who comes or goes in some spans.

    Each node is taken to toss a coin at first, and then to come or go with one chance a step.
    """
    chance = _chance(attendance.changes, nodes, attendance.length)
    steps, total = np.append(attendance.arrivals, attendance.departures), nodes * math.log(0.5)
    for span in spans:
        changes = np.count_nonzero((span.start <= steps) & (steps < span.stop))
        total += changes * math.log(chance) + (nodes * len(span) - changes) * math.log1p(-chance)
    return float(total)


def _chance(changes: int, nodes: int, length: int) -> float:
    """Estimate the chance that a node comes or goes in one step."""
    return (changes + 0.5) / (nodes * (length - 1) + 1)


def _silences(history: History, spells: Spells) -> tuple[Ints, Ints, Ints]:
    """Return each span in which a node has no contact, as the node, its start and its stop."""
    nodes = np.concatenate(history.pairs.ends(spells.codes))
    starts, stops = np.tile(spells.starts, 2), np.tile(spells.stops, 2)
    return _between(nodes, starts, stops, len(history.pairs.nodes), len(history))


def _between(
    nodes: Ints, starts: Ints, stops: Ints, count: int, length: int
) -> tuple[Ints, Ints, Ints]:
    """Return the spans that the given ones, which may overlap, leave uncovered for each node."""
    # The nodes' time lines are laid end to end, each followed by one covered step.
    line = length + 1
    fences = np.arange(count + 1) * line
    opens = np.sort(np.append(nodes * line + starts, fences - 1))[1:]
    closes = np.sort(np.append(nodes * line + stops, fences))[:-1]
    uncovered = closes < opens
    owners, starts = np.divmod(closes[uncovered], line)
    return owners, starts, opens[uncovered] - owners * line


def _busy_time(history: History, spells: Spells, period: Period) -> Floats:
    """Return the time before each step, with each slot of the period weighted by its births."""
    slots = period.slot_at(np.arange(len(history)), history.clock_changes)
    births = np.bincount(slots[spells.starts], minlength=period.slots) + 0.5
    weights = (births / np.maximum(np.bincount(slots, minlength=period.slots), 1))[slots]
    return np.append(0, np.cumsum(weights / weights.mean()))
