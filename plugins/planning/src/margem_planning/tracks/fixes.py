"""The fixes of some tracks, and the account of what became of each."""

import enum
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from margem import Floats, Ints


class Fate(enum.IntEnum):
    """Whether a fix is part of a trip, or why not."""

    KEPT = 0
    WITHOUT_COORDINATES = 1
    STRAY = 2
    OFF_THE_MAP = 3
    ON_A_BARRIER = 4
    IN_A_LONG_STOP = 5
    ON_NO_STREET = 6
    IN_TOO_SHORT_A_TRIP = 7
    MARKED_AS_AN_OUTLIER = 8

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


class Cut(enum.IntEnum):
    """Why a track is cut just before a fix."""

    NONE = 0
    LONG_STOPS = 1
    GAPS = 2
    JUMPS = 3
    LEAVING_THE_MAP = 4
    BARRIERS = 5

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


@attrs.define(eq=False)
class Fixes:
    """Tracks end to end: track i is `points[starts[i]:starts[i + 1]]`, in travel order."""

    points: Floats
    """Places in a plane that is true to scale. A fix without a place is NaN."""
    starts: Ints
    seconds: Floats | None = None
    """The time of each fix, NaN where it is unknown."""
    in_metres: bool = False
    """Whether the plane's unit is known to be the metre."""
    fates: NDArray[np.uint8] = attrs.field(init=False)
    cuts: NDArray[np.uint8] = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        placed = np.isfinite(self.points).all(axis=1)
        self.fates = np.where(placed, np.uint8(Fate.KEPT), np.uint8(Fate.WITHOUT_COORDINATES))
        self.cuts = np.zeros(len(placed), np.uint8)

    def drop(self, which: Any, fate: Fate) -> None:
        """Drop those of the chosen fixes that are still kept."""
        fates = self.fates[which]
        self.fates[which] = np.where(fates == Fate.KEPT, np.uint8(fate), fates)

    def stretches(self) -> tuple[Ints, Ints, Ints]:
        """Return the kept fixes, where each uncut stretch starts among them, and its track.

        The fix at a long stop ends one stretch and starts the next, so it is listed twice.
        """
        begins = self.cuts != Cut.NONE
        begins[self.starts[self.starts < len(begins)]] = True
        kept = np.flatnonzero(self.fates == Fate.KEPT)
        numbers = begins.cumsum(dtype=np.int32)[kept]
        firsts = np.flatnonzero(np.diff(numbers, prepend=-1))
        follows = (firsts > 0) & (numbers[firsts] == numbers[firsts - 1] + 1)
        shared = follows & (self.cuts[kept[firsts]] == Cut.LONG_STOPS)
        kept = np.insert(kept, firsts[shared], kept[firsts[shared]])
        firsts += shared.cumsum()
        tracks = np.searchsorted(self.starts, kept[firsts], "right") - 1
        return kept, np.append(firsts, len(kept)), tracks


class Piece(NamedTuple):
    """One trip that was cut from a track."""

    track: int
    start: Any
    goal: Any
    route: Ints
    """The rows of its edges, or the cell of each of its fixes."""
    fixes: int = 0
    offset: float | None = None
    """The mean distance of its fixes from the streets that they were matched to."""
    length: float | None = None
    """On a grid, its length without the jitter."""


@attrs.define(eq=False)
class Account:
    """The trips in some tracks. For routes given as edges there are no fixes to account for."""

    pieces: list[Piece]
    cuts: Counter[str]
    """How often tracks were cut, by cause."""
    fates: NDArray[np.uint8] = attrs.field(factory=lambda: np.empty(0, np.uint8))
    piece_of: NDArray[np.int32] = attrs.field(factory=lambda: np.empty(0, np.int32))
    """The piece that holds each fix, or -1."""

    @classmethod
    def of(
        cls, fixes: Fixes, pieces: list[Piece], piece_of: NDArray[np.int32], cuts: Counter[str]
    ) -> Account:
        """Close the account: a fix that is still kept, but in no trip, was in one too short."""
        fixes.fates[piece_of >= 0] = Fate.KEPT
        fixes.drop(piece_of < 0, Fate.IN_TOO_SHORT_A_TRIP)
        counts = np.bincount(fixes.cuts, minlength=len(Cut)).tolist()
        earlier = Counter({cut.label: counts[cut] for cut in Cut if cut})
        return cls(pieces, earlier + cuts, fixes.fates, piece_of)

    @property
    def dropped(self) -> Counter[str]:
        """How many fixes were dropped, by cause."""
        counts = np.bincount(self.fates, minlength=len(Fate)).tolist()
        return +Counter({fate.label: counts[fate] for fate in Fate if fate})

    @classmethod
    def summed(cls, accounts: Sequence[Account]) -> Account:
        """Add up the counts of several accounts. The result does not link fixes to pieces."""
        pieces = [piece for account in accounts for piece in account.pieces]
        cuts = sum((account.cuts for account in accounts), Counter[str]())
        return cls(pieces, cuts, np.concatenate([account.fates for account in accounts]))

    @property
    def mostly_lost(self) -> bool:
        """Whether most fixes on the move were dropped. A logger may well rest most of the day."""
        moving = self.fates[self.fates != Fate.IN_A_LONG_STOP]
        return not self.pieces or 2 * int(np.count_nonzero(moving)) > len(moving)

    def losses(self) -> str:
        """Say in words how many fixes were dropped, by cause."""
        causes = ", ".join(f"{count:,} {cause}" for cause, count in self.dropped.most_common())
        return f"of {len(self.fates):,} fixes, {causes}" if causes else "there are no fixes"

    def summary(self) -> dict[str, Any]:
        """Return the counts that commands print."""
        kept = len(self.fates) - self.dropped.total()
        counts = {
            "trips": len(self.pieces),
            "fixes": len(self.fates),
            "kept": kept,
            "dropped": dict(self.dropped.most_common()),
            "cut_at": dict((+self.cuts).most_common()),
        }
        return {name: count for name, count in counts.items() if count}
