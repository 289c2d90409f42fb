"""Grids, road networks, planners and the route task. Names load on first use."""

from typing import TYPE_CHECKING

import margem

if TYPE_CHECKING:
    from margem_planning.candidates import route_candidates as route_candidates
    from margem_planning.edges import Edges as Edges
    from margem_planning.errors import CycleError as CycleError
    from margem_planning.errors import NegativeCycleError as NegativeCycleError
    from margem_planning.errors import NoPathError as NoPathError
    from margem_planning.grid import Grid as Grid
    from margem_planning.network import Network as Network
    from margem_planning.paths import Path as Path
    from margem_planning.paths import cost_to_go as cost_to_go
    from margem_planning.paths import k_shortest_paths as k_shortest_paths
    from margem_planning.paths import shortest_path as shortest_path
    from margem_planning.surfaces import cost_surface as cost_surface
    from margem_planning.trip import Trip as Trip
    from margem_planning.trust import corridor as corridor
    from margem_planning.trust import cost_intervals as cost_intervals
else:
    __all__, __getattr__, __dir__ = margem.lazy_names(
        __name__,
        {
            "candidates": "route_candidates",
            "edges": "Edges",
            "errors": "CycleError NegativeCycleError NoPathError",
            "grid": "Grid",
            "network": "Network",
            "paths": "Path cost_to_go k_shortest_paths shortest_path",
            "surfaces": "cost_surface",
            "trip": "Trip",
            "trust": "corridor cost_intervals",
        },
    )
