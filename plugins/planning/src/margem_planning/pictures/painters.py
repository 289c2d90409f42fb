"""What a picture needs of any kind of map, and the painter for each kind."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from matplotlib.colors import Normalize

from margem import Floats
from margem_planning.maps.map import Map
from margem_planning.pictures.grids import GridPainter
from margem_planning.pictures.networks import NetworkPainter


class Painter(Protocol):
    """Draws one map. Its arrays have an entry for each site that it shows, in one order."""

    subject: str
    """The title of the terrain."""
    aspect: float
    """The height of the map over its width."""
    has_barriers: bool
    costs: np.ndarray
    variable: str
    """The layer or attribute that colours the terrain."""
    labels: list[str]
    """The classes that colour the terrain, named as `describe` names them."""
    classes: np.ndarray
    """Each site's place in `labels`."""

    def line(self, route: Any) -> Floats:
        """Return a route, in the form that users get, as (x, y) on the axes."""

    def paint_terrain(self, axes: Any, palette: Mapping[str, str]) -> None: ...

    def paint_costs(self, axes: Any, costs: Any, norm: Normalize) -> None: ...

    def paint_over(self, axes: Any, colours: Floats) -> None:
        """Lay an RGBA colour for each site over the terrain."""


def painter_for(map: Map, costs: np.ndarray, routes: Sequence[Any], per_length: bool) -> Painter:
    """Return a painter for a map with a cost for each site, and some routes that must show.

    With `per_length`, the cost of a whole edge is divided by its length.
    """
    painter: Any = {"grid": GridPainter, "network": NetworkPainter}[map.kind]
    return painter(map, costs, routes, per_length)
