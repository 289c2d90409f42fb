"""Maximum-likelihood p and q, with exact confidence intervals.

Every pair at every step but the last is one trial, so the likelihood is that of two binomials:
p = stays / (stays + deaths), and 1 - q = births / (births + pairs that stayed missing).
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import attrs
import numpy as np

from margem import InputError
from margem_markov.graphs.history import History
from margem_markov.graphs.pairs import Groups
from margem_markov.simulation.chain import stationary_density


@attrs.frozen
class Estimate:
    """The counted transitions, and what follows from them. An undetermined value is NaN."""

    stays: int
    deaths: int
    births: int
    absences: int
    """The trials in which a missing edge stayed missing."""
    confidence: float = 0.95
    groups: dict[tuple[Any, Any], Estimate] = attrs.field(factory=dict, repr=False)
    """An estimate for the pairs between each two groups of nodes."""

    @property
    def p(self) -> float:
        return _share(self.stays, self.deaths)

    @property
    def q(self) -> float:
        return _share(self.absences, self.births)

    @property
    def birth_rate(self) -> float:
        """1 - q, without the rounding that q suffers near 1."""
        return _share(self.births, self.absences)

    @property
    def p_interval(self) -> tuple[float, float]:
        return _interval(self.stays, self.deaths, self.confidence)

    @property
    def birth_interval(self) -> tuple[float, float]:
        return _interval(self.births, self.absences, self.confidence)

    @property
    def q_interval(self) -> tuple[float, float]:
        low, high = self.birth_interval
        return 1 - high, 1 - low

    @property
    def are_instants(self) -> bool:
        """Whether contacts are rare and hardly ever outlast their window."""
        return self.p_interval[1] < 0.01 and self.birth_rate < 1e-4

    @property
    def notes(self) -> list[str]:
        """Say what the data does not determine."""
        if math.isnan(self.p):
            return ["No edge was seen before the last snapshot, so the data says nothing of p."]
        if math.isnan(self.q):
            return ["No pair was missing before the last snapshot, so the data says nothing of q."]
        (p_low, p_high), (birth_low, birth_high) = self.p_interval, self.birth_interval
        if self.are_instants:
            return [
                "Hardly any edge lasts into the next step. If the contacts are instants, such as "
                "messages, use a longer window."
            ]
        if p_low <= birth_high and birth_low <= p_high:
            return [
                "The data cannot tell p from 1 - q: an edge is about as likely whether or not it "
                "was there before. Use a shorter window, or more snapshots."
            ]
        return []

    def summary(self) -> dict[str, Any]:
        """Return plain figures, for printing."""
        return {
            "p": self.p,
            "p_interval": self.p_interval,
            "q": self.q,
            "q_interval": self.q_interval,
            "birth_rate": self.birth_rate,
            "birth_rate_interval": self.birth_interval,
            "confidence": self.confidence,
            "stationary_density": stationary_density(self.p, self.q),
            "transitions": attrs.asdict(self, filter=lambda field, _: field.type is int),
            "groups": [
                {"from": a, "to": b, "p": part.p, "p_interval": part.p_interval}
                | {"birth_rate": part.birth_rate, "birth_rate_interval": part.birth_interval}
                for (a, b), part in self.groups.items()
            ],
            "notes": self.notes,
        }


def estimate(
    snapshots: History | Iterable[Any],
    *,
    groups: Mapping[Any, Any] | None = None,
    confidence: float = 0.95,
    directed: bool | None = None,
    self_loops: bool | None = None,
) -> Estimate:
    """Estimate p and q from a history, or from graphs of the same nodes at equal time steps.

    `groups` maps each node to its group, and adds an estimate for each pair of groups. It
    defaults to the groups that a log gave.
    """
    if not 0 < confidence < 1:
        raise InputError(f"confidence must lie between 0 and 1, such as 0.95, not {confidence}")
    history = snapshots
    if not isinstance(history, History):
        history = History.from_snapshots(history, directed=directed, self_loops=self_loops)
    if len(history) < 2:
        raise InputError(
            "one snapshot cannot tell p from q; give two or more, or use a shorter window"
        )
    marks = history.survivals(), history.steps < len(history) - 1, history.steps > 0
    trials = history.pairs.count() * (len(history) - 1)
    stays, before, after = (int(np.count_nonzero(mark)) for mark in marks)
    overall = counted(stays, before, after, trials, confidence)
    if not (groups := history.groups if groups is None else groups):
        return overall
    by_group = _by_group(history, marks, Groups.of(history.pairs, groups), confidence)
    return attrs.evolve(overall, groups=by_group)


def counted(stays: int, before: int, after: int, trials: int, confidence: float = 0.95) -> Estimate:
    """Build an estimate from the edges before and after the trials, and those in both."""
    stays, before, after = int(stays), int(before), int(after)
    return Estimate(
        stays, before - stays, after - stays, trials - before - after + stays, confidence
    )


def _by_group(
    history: History, marks: Iterable[np.ndarray], groups: Groups, confidence: float
) -> dict[tuple[Any, Any], Estimate]:
    cells, possible = (
        groups.cells(history.pairs, history.codes),
        groups.possible_edges(history.pairs),
    )
    counts = np.array([np.bincount(cells[mark], minlength=possible.size) for mark in marks])
    found = {}
    for a, b in np.argwhere(possible).tolist():
        stays, before, after = counts[:, a * len(groups) + b]
        trials = int(possible[a, b]) * (len(history) - 1)
        found[groups.names[a], groups.names[b]] = counted(stays, before, after, trials, confidence)
    return found


def _share(successes: int, failures: int) -> float:
    return successes / (successes + failures) if successes + failures else math.nan


def _interval(successes: int, failures: int, confidence: float) -> tuple[float, float]:
    """The Clopper-Pearson interval, which never covers less often than it says."""
    from scipy.special import betaincinv

    tail, yes, no = (1 - confidence) / 2, float(successes), float(failures)
    low = betaincinv(yes, no + 1, tail) if successes else 0.0
    high = betaincinv(yes + 1, no, 1 - tail) if failures else 1.0
    return float(low), float(high)
