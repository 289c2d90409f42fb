"""Grids, road networks, planners and the route task. Names load on first use."""

from typing import TYPE_CHECKING

import margem

if TYPE_CHECKING:
    from margem_planning.errors import NoPathError as NoPathError
    from margem_planning.grid import Grid as Grid
else:
    __all__, __getattr__, __dir__ = margem.lazy_names(
        __name__,
        {
            "errors": "NoPathError",
            "grid": "Grid",
        },
    )
