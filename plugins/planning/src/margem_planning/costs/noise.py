"""Random costs: each site's cost times exp(σ·z), where z is standard normal.

On a network z is drawn apart for each edge, and on a grid it is a smooth field. Turns and slopes
get no noise.
"""

import functools
from statistics import NormalDist
from typing import Any

import numpy as np

from margem import Floats
from margem_planning.maps.frames import Frame
from margem_planning.maps.noise import smooth_noise
from margem_planning.maps.trip import Trip
from margem_planning.search.prices import NOISE_BITS, LazyCosts, read_only


def perturb(trip: Trip, costs: Any, sigma: float, grain: float, random: np.random.Generator) -> Any:
    """Return noisy costs. On a grid the noise is alike within `grain` cells of the map."""
    if isinstance(costs, LazyCosts):
        factors, seed = read_only(np.exp(sigma * _quantiles())), int(random.integers(2**62))
        return LazyCosts(costs.prices._replace(noise=factors, seed=seed))
    area = trip.map
    if area.kind == "grid":
        noise = smooth_noise(area.shape, grain / Frame.of(area).cell, random).ravel()
    else:
        noise = random.standard_normal(area.n_sites)
    noise *= sigma
    np.multiply(np.exp(noise, out=noise), costs[: area.n_sites], out=noise)
    return np.append(noise, costs[area.n_sites :]) if len(costs) > area.n_sites else noise


@functools.cache
def _quantiles() -> Floats:
    count = 2**NOISE_BITS
    return np.array([NormalDist().inv_cdf((k + 0.5) / count) for k in range(count)])
