"""Lay a history out as the trials of one hazard, in space that follows its spells.

Every pair makes one trial at each step after the first: of birth if it was no edge, of death if
it was. Consecutive trials of a pair in one state are kept as a single run. The trials of pairs yet
to meet are too many for that: they are those of all pairs, less those after each first meeting.
"""

import functools
import itertools
from collections.abc import Iterable
from typing import NamedTuple, Self

import attrs
import numpy as np

from margem import Floats, Ints
from margem_markov.graphs.history import History, Spells
from margem_markov.simulation.hazard import AGES
from margem_markov.simulation.schedule import Attendance, Period

_FOLDS = 5

NO_AGE = len(AGES)
STATES = 2 * (NO_AGE + 1)
"""A trial's state is its class of age, or `NO_AGE`, plus `NO_AGE + 1` if the pair has met."""

TAKEN_BACK = STATES
"""The state of a run that is to be taken from the trials of all pairs."""


class Runs(NamedTuple):
    """Runs of trials of one pair in one state, from a start up to a stop."""

    pairs: np.ndarray
    states: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    def take(self, rows: np.ndarray) -> Runs:
        return Runs(*(column[rows] for column in self))


@attrs.frozen(eq=False)
class Trials:
    """The trials of births or of deaths. Times are counted in segments, not steps.

    Segment k runs from step `knots[k]` to `knots[k + 1]`, and its steps differ in nothing
    that the likelihood looks at: slot, fold, attendance, lull or the state of any pair.
    """

    of_birth: bool
    codes: Ints
    """The pairs that ever meet. `Runs.pairs` are positions in this."""
    runs: Runs
    """All the trials, with or without a change."""
    changes: Runs
    """The trials in which the pair changed."""
    stays: Attendance
    """Who is present in which segments."""
    knots: Ints
    slots: Ints
    lulls: np.ndarray
    """Marks the segments whose steps follow a step with no edge."""
    empty: np.ndarray
    """Marks those whose own steps have no edge."""

    @classmethod
    def of(
        cls,
        history: History,
        spells: Spells,
        period: Period,
        attendance: Attendance | None,
        of_birth: bool,
    ) -> Self:
        length, repeats = len(history), spells.repeats()
        codes = spells.codes[~repeats]
        runs, changes = (_births if of_birth else _deaths)(spells, repeats, length)
        if attendance:
            for nodes in history.pairs.ends(codes):
                runs, changes = (_while_present(r, nodes, attendance) for r in (runs, changes))
        stays = attendance or Attendance.constant(len(history.pairs.nodes), length)
        folds = fold_bounds(length)
        is_knot = np.zeros(length + 1, bool)
        for steps in *runs[2:], stays.arrivals, stays.departures, folds:
            is_knot[steps] = True
        if period.slots > 1:
            is_knot[1:-1] |= np.diff(period.slot_at(np.arange(length), history.clock_changes)) != 0
        empty = np.ones(length, bool)
        empty[history.steps] = False
        turns = np.flatnonzero(empty[1:] != empty[:-1]) + 1
        is_knot[turns] = is_knot[turns + 1] = True
        is_knot[0] = False  # The first step has no trial.
        knots = np.flatnonzero(is_knot)
        segment = np.maximum(np.cumsum(is_knot, dtype=np.int32) - 1, 0)
        return cls(
            of_birth,
            codes,
            runs._replace(starts=segment[runs.starts], stops=segment[runs.stops]),
            changes._replace(starts=segment[changes.starts], stops=segment[changes.starts] + 1),
            Attendance(stays.nodes, segment[stays.arrivals], segment[stays.departures], len(knots)),
            knots,
            period.slot_at(knots[:-1], history.clock_changes),
            empty[knots[:-1] - 1],
            empty[knots[:-1]],
        )

    @property
    def lengths(self) -> Floats:
        """The steps in each segment."""
        return np.diff(self.knots).astype(float)

    @functools.cached_property
    def epochs(self) -> tuple[Ints, Ints, Ints]:
        """The segments at which attendance changes, and each stay's bounds among those."""
        bounds = self.stays.arrivals, self.stays.departures
        epochs, places = np.unique(np.concatenate(bounds), return_inverse=True)
        first, last = places.reshape(2, -1)
        return epochs, first, last


def fold_bounds(length: int) -> Ints:
    """Cut the steps that have trials into consecutive folds, and return their bounds."""
    return np.linspace(1, length, min(_FOLDS, length - 1) + 1).astype(np.int64)


def _births(spells: Spells, repeats: np.ndarray, length: int) -> tuple[Runs, Runs]:
    pairs = np.cumsum(~repeats) - 1
    again = np.append(repeats[1:], False)
    returns = np.where(again, np.roll(spells.starts, -1), length)
    runs, changes = _by_age(pairs, np.ones(len(pairs), bool), spells.stops, returns, length)
    met, first = pairs[~repeats], spells.starts[~repeats]
    runs.append(_runs(met, TAKEN_BACK, first + 1, np.full(len(met), length)))
    changes.append(_runs(met, NO_AGE, np.maximum(first, 1), first + 1))
    return _joined(runs), _joined(changes)


def _deaths(spells: Spells, repeats: np.ndarray, length: int) -> tuple[Runs, Runs]:
    runs, changes = _by_age(np.cumsum(~repeats) - 1, repeats, spells.starts, spells.stops, length)
    return _joined(runs), _joined(changes)


def _by_age(
    pairs: Ints, met: np.ndarray, entered: Ints, left: Ints, length: int
) -> tuple[list[Runs], list[Runs]]:
    """Cut by age the trials of pairs that entered a state at one step and left it at another.

    A pair that was still in the state at the end has `left` equal to `length`.
    """
    runs, changes = [], []
    for age, (youngest, older) in enumerate(itertools.pairwise(AGES)):
        states = age + (NO_AGE + 1) * met
        stops = np.minimum(left + 1, length)
        runs.append(_runs(pairs, states, entered + youngest, np.minimum(entered + older, stops)))
        done = left < entered + older
        changes.append(_runs(pairs[done], states[done], left[done], stops[done]))
        pairs, met, entered, left = (column[~done] for column in (pairs, met, entered, left))
    return runs, changes


def _runs(pairs: Ints, states: Ints | int, starts: Ints, stops: Ints) -> Runs:
    """Return the runs that hold a trial, in compact types."""
    held = starts < stops
    states = np.broadcast_to(states, len(pairs))[held].astype(np.int8)
    return Runs(
        pairs[held].astype(np.int32), states, *(t[held].astype(np.int32) for t in (starts, stops))
    )


def _joined(parts: Iterable[Runs]) -> Runs:
    return Runs(*map(np.concatenate, zip(*parts, strict=True)))


def _while_present(runs: Runs, nodes: Ints, attendance: Attendance) -> Runs:
    """Keep the parts of runs in which one end of the pair, `nodes[pair]`, is present."""
    rows, starts, stops = attendance.overlaps(nodes[runs.pairs], runs.starts, runs.stops)
    return _runs(runs.pairs[rows], runs.states[rows], starts, stops)
