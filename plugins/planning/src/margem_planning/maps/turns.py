"""The turns of a network: which edge may follow which, and of what kind each turn is."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import margem
from margem import Floats, Ints, limits
from margem_planning.maps.edges import Edges
from margem_planning.maps.links import Links

TURNS = ("straight", "left", "right", "U-turn")
STRAIGHT, LEFT, RIGHT, U_TURN = range(4)

# A change of heading up to the first is straight on, and one past the second is a U-turn.
_AHEAD_DEGREES, _BACK_DEGREES = 30, 150


def possible_turns(tails: Ints, heads: Ints, nodes: int) -> Links:
    """Link each edge to every edge that leaves the node where it ends, in the order of rows."""
    leaving, rows = Links.of_pairs(tails, heads, nodes)
    starts = np.append(0, np.cumsum(np.diff(leaving.starts)[heads], dtype=np.int64))
    limits.check(starts[-1], limits.EDGES, "turns in the network", "Split its busiest nodes.")
    after = np.empty(starts[-1], np.int32)
    _list_turns(leaving.starts[heads], rows, starts, after)
    return Links(starts, after)


def listed_turns(pairs: Any, edges: Edges) -> tuple[Links, Ints]:
    """Return turns given as pairs of rows as links, and the pair that each link came from."""
    pairs, count = np.asarray(pairs if len(pairs) else np.empty((0, 2), int)), len(edges.ids)
    is_rows = pairs.shape[1:] == (2,) and pairs.dtype.kind in "iu"
    if not is_rows or ((pairs < 0) | (pairs >= count)).any():
        raise margem.InputError(f"turns must be pairs of edge row numbers, from 0 to {count - 1}")
    limits.check(len(pairs), limits.EDGES, "turns in the network", "Split its busiest nodes.")
    order = np.argsort(pairs[:, 0].astype(np.int64) * count + pairs[:, 1], kind="stable")
    before, after = pairs[order].T
    faults = {
        "joins edges that do not meet": edges.heads[before] != edges.tails[after],
        "is listed twice": (before[1:] == before[:-1]) & (after[1:] == after[:-1]),
    }
    for fault, found in faults.items():
        for turn in np.flatnonzero(found)[:1]:
            first, second = edges.name(before[turn]), edges.name(after[turn])
            raise margem.InputError(f"the turn from edge {first} to edge {second} {fault}")
    return Links(before.searchsorted(np.arange(count + 1)), after), order


def kinds_of(
    turns: Links, tails: Ints, heads: Ints, bearing: Floats | None, angles: Floats | None
) -> NDArray[np.uint8]:
    """Return each turn's place in `TURNS`, by its given angle or else by its edges' bearings.

    Where neither is known, a turn back to the node before is a U-turn and any other is straight.
    """
    kinds, ends = np.empty(len(turns.heads), np.uint8), np.stack([tails, heads], dtype=np.int64)
    bearing = np.empty((0, 2)) if bearing is None else np.ascontiguousarray(bearing)
    angles = np.empty(0) if angles is None else angles
    _classify(turns.starts, turns.heads, ends, bearing, angles, kinds)
    return kinds


@margem.compiled
def _list_turns(first_exits: Any, exits: Any, starts: Ints, after: Any) -> None:
    for edge in range(len(first_exits)):
        for turn in range(starts[edge], starts[edge + 1]):
            after[turn] = exits[first_exits[edge] + turn - starts[edge]]


@margem.compiled
def _classify(
    starts: Any, after: Any, ends: Ints, bearing: Floats, angles: Floats, kinds: Any
) -> None:
    for edge in range(len(starts) - 1):
        for turn in range(starts[edge], starts[edge + 1]):
            angle = angles[turn] if len(angles) else np.nan
            if np.isnan(angle) and len(bearing):
                angle = bearing[after[turn], 0] - bearing[edge, 1]
            angle = (angle + 180) % 360 - 180
            if np.isnan(angle):
                kinds[turn] = U_TURN if ends[1, after[turn]] == ends[0, edge] else STRAIGHT
            elif abs(angle) > _BACK_DEGREES:
                kinds[turn] = U_TURN
            elif abs(angle) > _AHEAD_DEGREES:
                kinds[turn] = LEFT if angle < 0 else RIGHT
            else:
                kinds[turn] = STRAIGHT
