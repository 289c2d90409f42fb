"""Set an observed history beside one simulated from its fit."""

from collections.abc import Mapping
from typing import Any, Self

import attrs
import numpy as np

from margem import InputError
from margem_markov.graphs.history import History
from margem_markov.reports import contagion
from margem_markov.reports.profile import Profile
from margem_markov.simulation.dynamics import Dynamics

_MOST_STEPS = 20_000
_MOST_CONTACTS = 1_000_000


@attrs.frozen(eq=False)
class Comparison:
    """The profiles of histories of one length, by name."""

    dynamics: Dynamics
    profiles: Mapping[str, Profile]
    notes: list[str]
    """What the figures cover, and which come from a sample."""

    @classmethod
    def of(
        cls, dynamics: Dynamics, histories: Mapping[str, History], whole: int, horizon: int | None
    ) -> Self:
        """Profile histories that are the first steps of a log of `whole` steps."""
        length, cycle = min(map(len, histories.values())), dynamics.period.steps
        if horizon is None:
            horizon = min(length, 2 * cycle) if cycle > 1 else max(1, length // 10)
        if not 1 <= horizon <= length:
            raise InputError(f"the horizon must be from 1 to {length:,} steps, not {horizon}")
        sources = "any node"
        if len(dynamics.pairs.nodes) > contagion.MOST_SOURCES:
            sources = f"one of a sample of {contagion.MOST_SOURCES} nodes"
        notes = [f"Reach is the mean share of nodes reached in {horizon:,} steps from {sources}."]
        if length < whole:
            notes.insert(0, f"The comparison covers only the first {length:,} of {whole:,} steps.")
        profiles = {
            name: Profile.of(history, dynamics.groups, dynamics.period, horizon)
            for name, history in histories.items()
        }
        return cls(dynamics, profiles, notes)

    def summary(self) -> list[dict[str, Any]]:
        """Return a row of figures for each history."""
        return [
            {"history": name, "steps": len(profile.contacts)} | profile.figures()
            for name, profile in self.profiles.items()
        ]

    def table(self) -> list[dict[str, Any]]:
        """Return a row for each figure, with the simulated value over the observed one."""
        observed, simulated = (profile.figures() for profile in self.profiles.values())
        return [
            {"figure": name.replace("_", " "), "observed": real, "simulated": simulated[name]}
            | {"ratio": round(simulated[name] / real, 2) if real else None}
            for name, real in observed.items()
        ]


def compare(
    history: History,
    dynamics: Dynamics,
    *,
    steps: int | None = None,
    horizon: int | None = None,
    seed: Any = 0,
) -> Comparison:
    """Compare the first `steps` of a history with a simulation, which sees none of its contacts.

    By default that is up to 20,000 steps and about 1,000,000 contacts. A contagion is followed
    for `horizon` steps: by default two periods, or else a tenth of those compared.
    """
    if list(history.pairs.nodes) != list(dynamics.pairs.nodes):
        raise InputError("the history and the model have different nodes; read the fitted log")
    if steps is None:
        early = np.bincount(history.steps[history.steps < _MOST_STEPS], minlength=_MOST_STEPS)
        steps = max(3, int(np.cumsum(early).searchsorted(_MOST_CONTACTS, "right")))
    observed = history.head(max(1, steps))
    simulated = History.from_snapshots(dynamics.simulate(len(observed) - 1, seed=seed))
    both = {"observed": observed, "simulated": simulated}
    return Comparison.of(dynamics, both, len(history), horizon)
