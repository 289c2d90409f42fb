"""Grids, road networks, planners and the route task. Names load on first use."""

from typing import TYPE_CHECKING

import margem

if TYPE_CHECKING:
    from margem_planning.candidates import route_candidates as route_candidates
    from margem_planning.errors import CycleError as CycleError
    from margem_planning.errors import NegativeCycleError as NegativeCycleError
    from margem_planning.errors import NoPathError as NoPathError
    from margem_planning.explain.uncertainty import corridor as corridor
    from margem_planning.explain.uncertainty import cost_intervals as cost_intervals
    from margem_planning.many_paths import Paths as Paths
    from margem_planning.many_paths import Router as Router
    from margem_planning.many_paths import cost_matrix as cost_matrix
    from margem_planning.many_paths import shortest_paths as shortest_paths
    from margem_planning.maps.edges import Edges as Edges
    from margem_planning.maps.grid import Grid as Grid
    from margem_planning.maps.network import Network as Network
    from margem_planning.maps.trip import Trip as Trip
    from margem_planning.paths import Path as Path
    from margem_planning.paths import cost_to_go as cost_to_go
    from margem_planning.paths import k_shortest_paths as k_shortest_paths
    from margem_planning.paths import shortest_path as shortest_path
    from margem_planning.surfaces import cost_surface as cost_surface
else:
    __all__, __getattr__, __dir__ = margem.lazy_names(
        __name__,
        {
            "candidates": "route_candidates",
            "maps.edges": "Edges",
            "errors": "CycleError NegativeCycleError NoPathError",
            "maps.grid": "Grid",
            "maps.network": "Network",
            "paths": "Path cost_to_go k_shortest_paths shortest_path",
            "many_paths": "Paths Router cost_matrix shortest_paths",
            "surfaces": "cost_surface",
            "maps.trip": "Trip",
            "explain.uncertainty": "corridor cost_intervals",
        },
    )
