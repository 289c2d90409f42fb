"""Turn fitted parameters into a hazard's factors, with their intervals.

The likelihood fixes only the ratios within an effect. So the pair of groups and the slot with
the most changes, and the youngest age, get the factor 1, and the rate takes up their share.
"""

from typing import Any

import numpy as np
from scipy.special import expit, ndtri

from margem import Floats
from margem_markov.fitting.posterior import Covariance, Posterior
from margem_markov.simulation.hazard import Hazard

_NUDGE = 1e-4


def hazards(posterior: Posterior, confidence: float) -> tuple[Hazard, Hazard, Hazard]:
    """Return the estimate, and the lower and upper ends of each factor's Wald interval."""
    likelihood, covariance = posterior.likelihood, posterior.covariance()
    places, effects = likelihood.places, posterior.variances
    moves = _lull_error(posterior, covariance) if "lull" in effects else np.zeros(likelihood.size)

    def logarithm(added: list[int], taken: int | None = None) -> tuple[float, float]:
        """Return a sum of parameters less one more, and its standard error."""
        weights = np.bincount(added, minlength=likelihood.size).astype(float)
        if taken is not None:
            weights[taken] -= 1
        error = np.hypot(np.linalg.norm(covariance.whiten(weights)), weights @ moves)
        return weights @ posterior.parameters, error

    logs: dict[str, Floats] = {}
    shares = {"rate": [0], "memory": [places["memory"].start]}
    for name in effects.keys() & {"groups", "period", "age"}:
        levels = range(places[name].start, places[name].stop)
        reference = levels[0 if name == "age" else posterior.information.diagonal[levels].argmax()]
        logs[name] = np.array([logarithm([level], reference) for level in levels]).T
        # In births only a pair that has met has an age, so the reference goes with the memory.
        with_memory = name == "age" and likelihood.trials.of_birth
        shares["memory" if with_memory else "rate"].append(reference)
    for name in {"rate"} | (effects.keys() & {"memory"}):
        logs[name] = np.array(logarithm(shares[name]))
    if "groups" in effects:
        logs["groups"] = logs["groups"][:, likelihood.levels]
    if "activity" in effects:
        both = np.array([posterior.parameters, np.sqrt(covariance.variances() + moves**2)])
        shape = (2, 2, -1) if likelihood.roles == 2 else (2, -1)
        logs["activity"] = both[:, places["activity"]].reshape(shape)

    def hazard(errors: float) -> Hazard:
        factors: Any = {name: np.exp(log + errors * error) for name, (log, error) in logs.items()}
        if "lull" in effects:
            factors["lull"] = expit((posterior.parameters + errors * moves)[places["lull"].start])
        return Hazard(**factors)

    width = ndtri((1 + confidence) / 2)
    best, low, high = hazard(0), hazard(-width), hazard(width)

    # A level with no change has no Wald interval. Its end is where so few would be surprising.
    expected = np.maximum(-posterior.value(posterior.parameters)[1], 1e-300)
    unseen = posterior.information.diagonal == 0
    most = np.where(unseen, np.maximum(1, -np.log((1 - confidence) / 2) / expected), np.inf)
    for name in effects.keys() & {"groups", "period", "age"}:
        ratios = most[places[name]][likelihood.levels if name == "groups" else ...]
        np.minimum(getattr(high, name), getattr(best, name) * ratios, out=getattr(high, name))
    return best, low, high


def _lull_error(posterior: Posterior, covariance: Covariance) -> Floats:
    """Return how far each parameter moves when the lull's is off by one standard error.

    The information matrix leaves the lull out. Its true row is a difference of gradients, and
    the inverse of a matrix with one more row is the old one plus the outer square of this.
    """
    at = posterior.likelihood.places["lull"].start
    nudged = posterior.parameters.copy()
    nudged[at] += _NUDGE
    row = (posterior.value(posterior.parameters)[1] - posterior.value(nudged)[1]) / _NUDGE
    own, row[at] = row[at], 0
    moves = -covariance.times(covariance.whiten(row))
    precision = max(own + row @ moves, 0) + 1 / posterior.variances["lull"]
    moves[at] = 1
    return moves / np.sqrt(precision)
