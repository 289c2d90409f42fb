"""Fit a whole history as a model that can be saved."""

from typing import Any

import margem
from margem_markov.graphs.history import History


def fit_history(history: History | Any, **settings: Any) -> margem.Model:
    """Fit a history, or a list of graphs, with the effects that help on held-out time.

    The settings are those of the markov task's likelihood learner: `period`, `effects` and
    `confidence`. The model has `dynamics_`, and the plain estimate as `p_`, `q_` and `estimate_`.
    """
    if not isinstance(history, History):
        history = History.from_snapshots(history)
    return margem.compose("markov", **settings).fit([history[0]], [history])
