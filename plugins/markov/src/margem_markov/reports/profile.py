"""The statistics of one history that a network scientist would check."""

import math
from typing import Any, Self

import attrs
import numpy as np

from margem import Floats, Ints
from margem_markov.graphs import measures
from margem_markov.graphs.history import History
from margem_markov.graphs.pairs import Groups
from margem_markov.reports import contagion
from margem_markov.simulation.schedule import Period


@attrs.frozen(eq=False)
class Profile:
    """A contact is one pair in one step, and a spell is an unbroken run of them."""

    possible: int
    """The number of pairs that could be an edge."""
    contacts: Ints
    """At each step, as are the next two."""
    new_pairs: Ints
    triangles: Floats
    triples: float
    """The connected triples of all steps."""
    by_slot: Floats
    """The mean contacts of a step in each slot of the period."""
    by_node: Ints
    by_pair: Ints
    mixing: Ints
    """The contacts from each group to each; without order, in the upper triangle alone."""
    lengths: Ints
    """Of each spell."""
    gaps: Ints
    """Between each spell and the same pair's next."""
    reach: Floats
    """The share of the nodes that a contagion has reached after each step."""

    @classmethod
    def of(cls, history: History, groups: Groups, period: Period, horizon: int) -> Self:
        pairs, length, spells = history.pairs, len(history), history.spells()
        repeats, lengths = spells.repeats(), spells.stops - spells.starts
        contacts = np.bincount(history.steps, minlength=length)
        slots = period.slot_at(np.arange(length), history.clock_changes)
        visits = np.maximum(np.bincount(slots, minlength=period.slots), 1)
        # Each step gets its own copy of the nodes, so that one count covers all the steps.
        nodes, ends = len(pairs.nodes), pairs.ends(history.codes)
        copies, closed, triples = measures.triples(*(history.steps * nodes + end for end in ends))
        cells = groups.cells(pairs, history.codes)
        return cls(
            possible=pairs.count(),
            contacts=contacts,
            new_pairs=np.bincount(spells.starts[~repeats], minlength=length),
            triangles=np.bincount(copies // nodes, closed, length) / 3,
            triples=float(triples.sum()),
            by_slot=np.bincount(slots, contacts, period.slots) / visits,
            by_node=np.bincount(np.concatenate(ends), minlength=nodes),
            by_pair=np.bincount(np.cumsum(~repeats) - 1, lengths).astype(np.int64),
            mixing=np.bincount(cells, minlength=len(groups) ** 2).reshape(len(groups), -1),
            lengths=lengths,
            gaps=(spells.starts - np.roll(spells.stops, 1))[repeats],
            reach=contagion.reach(history, horizon),
        )

    def figures(self) -> dict[str, Any]:
        """Return the profile as single numbers. Those that do not apply are left out."""
        total, densities = int(self.contacts.sum()), self.contacts / max(1, self.possible)
        figures = {
            "contacts": total,
            "distinct_pairs": len(self.by_pair),
            "share_within_groups": _ratio(self.mixing.trace(), total),
            "empty_windows": np.count_nonzero(self.contacts == 0),
            "share_in_busiest_slot": _ratio(self.by_slot.max(), self.by_slot.sum()),
            "density": densities.mean(),
            "density_deviation": densities.std(),
            "mean_lifetime": _ratio(total, len(self.lengths)),
            "longest_lifetime": self.lengths.max(initial=0),
            "mean_gap": _ratio(self.gaps.sum(), len(self.gaps)),
            "median_gap": np.median(self.gaps) if len(self.gaps) else math.nan,
            "triangles": round(self.triangles.sum()),
            "clustering": 3 * self.triangles.sum() / max(1, self.triples),
            "reach": self.reach[-1],
        }
        if len(self.mixing) == 1:
            del figures["share_within_groups"]
        if len(self.by_slot) == 1:
            del figures["share_in_busiest_slot"]
        return {name: np.asarray(value).item() for name, value in figures.items()}


def _ratio(part: Any, whole: Any) -> float:
    return part / whole if whole else math.nan
