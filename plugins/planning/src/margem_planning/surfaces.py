"""The learned cost of every cell or edge of a map."""

import numpy as np

import margem
from margem import Floats
from margem_planning.grid import Grid
from margem_planning.network import Network
from margem_planning.trip import Trip


def cost_surface(model: margem.Model, map: Grid | Network) -> Floats:
    """Return H x W costs per unit of length, inf on barriers; or a cost for each edge.

    The costs of slopes and turns belong to steps, not places, and are left out.
    """
    if isinstance(map, Network):
        edge = map.ids.item(0)
        return model.part_scores(Trip(map, edge, edge))[: map.n_sites].copy()
    free = divmod(int(map.blocked.argmin()), map.shape[1])
    problem = model.problem([Trip(map, free, free)])
    searched = problem.inputs[0].map
    costs = model.composition_.learner.scores(problem, 0)[: searched.n_sites]
    costs = costs.reshape(searched.shape)
    if searched is map:
        return np.where(map.blocked, np.inf, costs)
    return costs[np.ix_(*(np.arange(side) // searched.frame.cell for side in map.shape))]
