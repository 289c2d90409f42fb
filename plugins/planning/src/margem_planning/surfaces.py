"""The learned cost of every cell or edge of a map."""

import numpy as np

import margem
from margem import Floats
from margem_planning.maps.grid import Grid
from margem_planning.maps.network import Network
from margem_planning.maps.trip import Trip
from margem_planning.slopes import mean_slope_cost
from margem_planning.tracks.views import Frame


def cost_surface(model: margem.Model, map: Grid | Network) -> Floats:
    """Return H x W costs per unit of length, inf on barriers; or a cost for each edge.

    Slopes count at their mean over all headings; turns are left out.
    """
    if isinstance(map, Network):
        edge = map.ids.item(0)
        return model.part_scores(Trip(map, edge, edge))[: map.n_sites].copy()
    free = divmod(int(map.blocked.argmin()), map.shape[1])
    problem = model.problem([Trip(map, free, free)])
    searched = problem.inputs[0].map
    assert isinstance(searched, Grid)
    parts = model.composition_.learner.scores(problem, 0)
    costs = parts[: searched.n_sites].reshape(searched.shape) + mean_slope_cost(searched, parts)
    if searched is map:
        return np.where(map.blocked, np.inf, costs)
    return costs[np.ix_(*(np.arange(side) // Frame.of(searched).cell for side in map.shape))]
