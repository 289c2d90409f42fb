"""The learned cost of every cell or edge of a map."""

from typing import Any

import numpy as np

import margem
from margem import Floats
from margem_planning.costs import grids
from margem_planning.maps.frames import Frame
from margem_planning.maps.grid import Grid
from margem_planning.maps.map import Map
from margem_planning.maps.network import Network
from margem_planning.maps.trip import Trip
from margem_planning.slopes import mean_slope_cost


def cost_surface(model: margem.Model, map: Map) -> Floats:
    """Return H x W costs per unit of length, inf on barriers; or a cost for each edge.

    Slopes count at their mean over all headings; turns are left out.
    """
    of_map: Any = {"grid": _cell_costs, "network": _edge_costs}[map.kind]
    return of_map(model, map)


def place_factors(model: margem.Model, map: Map) -> Floats | None:
    """Return H x W factors: what each place costs over what its layers say.

    It is None where the model has learned nothing of the map's places, and on a network.
    """
    layout: Any = model.composition_.features
    if not getattr(layout, "regions", None):
        return None
    grid: Any = map
    factors = grids.place_factors(layout, grid, model.composition_.learner.weights)
    return factors if abs(np.log(factors)).max() > grids.SLIGHT else None


def _edge_costs(model: margem.Model, network: Network) -> Floats:
    edge = network.ids.item(0)
    return model.part_scores(Trip(network, edge, edge))[: network.n_sites].copy()


def _cell_costs(model: margem.Model, grid: Grid) -> Floats:
    free = divmod(int(grid.blocked.argmin()), grid.shape[1])
    trip = Trip(grid, free, free)
    # The model may plan on blocks, and then each cell takes the cost of its block.
    searched, parts = model.composition_.task.inputs([trip])[0].map, model.part_scores(trip)
    costs = parts[: searched.n_sites].reshape(searched.shape) + mean_slope_cost(searched, parts)
    if searched is grid:
        return np.where(grid.blocked, np.inf, costs)
    return costs[np.ix_(*(np.arange(side) // Frame.of(searched).cell for side in grid.shape))]
