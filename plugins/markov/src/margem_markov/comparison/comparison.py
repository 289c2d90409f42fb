"""Set an observed history beside one simulated from its estimate."""

import itertools
import math
from typing import Any

import attrs
import numpy as np

from margem import Floats, InputError
from margem_markov.graphs import measures
from margem_markov.graphs.history import History
from margem_markov.simulation.chain import simulate

_MOST_STEPS = 20_000
_MOST_CONTACTS = 1_000_000
_CLUSTERED_CONTACTS = 100_000
_CLUSTERED_STEPS = 200


@attrs.frozen(eq=False)
class Comparison:
    """Two histories of one length: the start of the observed one, and a simulation of it."""

    observed: History
    simulated: History

    def histories(self) -> dict[str, History]:
        return {"observed": self.observed, "simulated": self.simulated}

    def summary(self) -> list[dict[str, Any]]:
        rows = []
        for name, history in self.histories().items():
            densities, lifetimes = history.densities(), history.lifetimes()
            rows.append(
                {
                    "history": name,
                    "steps": len(history),
                    "density": densities.mean(),
                    "density_deviation": densities.std(),
                    "mean_lifetime": lifetimes.mean() if len(lifetimes) else math.nan,
                    "longest_lifetime": lifetimes.max(initial=0),
                    "clustering": clustering_over_time(history)[1].mean(),
                }
            )
        return rows


def compare(history: History, p: float, q: float, *, seed: Any = 0) -> Comparison:
    """Simulate from the first snapshot, for at most 20,000 steps and about 1,000,000 contacts."""
    if math.isnan(p + q):
        raise InputError("the data does not determine both p and q, so there is no fit to show")
    length = _affordable(history, _MOST_STEPS, _MOST_CONTACTS)
    early = history.steps < length
    observed = History(history.pairs, history.codes[early], history.steps[early], length)
    run = simulate(observed[0], p, q, length - 1, seed=seed)
    return Comparison(observed, History.from_snapshots(itertools.chain([observed[0]], run)))


def clustering_over_time(history: History) -> tuple[np.ndarray, Floats]:
    """Return evenly spaced steps, and the clustering coefficient at each."""
    count = _affordable(history, _CLUSTERED_STEPS, _CLUSTERED_CONTACTS)
    steps = np.linspace(0, len(history) - 1, count).astype(np.int64)
    return steps, np.array([measures.clustering(graph) for graph in history.snapshots(steps)])


def _affordable(history: History, steps: int, contacts: int) -> int:
    within = max(3, contacts * len(history) // max(1, len(history.codes)))
    return min(len(history), steps, within)
