"""Draw how often each cell or edge is used, over the terrain."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from margem import Floats
from margem_planning.maps.grid import Grid
from margem_planning.maps.network import Network
from margem_planning.pictures.colours import Palette
from margem_planning.pictures.grids import GridPainter
from margem_planning.pictures.networks import NetworkPainter

_USES = colormaps["magma_r"]


def draw_corridor(figure: Figure, area: Grid | Network, uses: Floats) -> None:
    figure.set_size_inches(8, 7)
    axes, norm = figure.subplots(), PowerNorm(0.5, 0, uses.max())
    painter: Any = (
        GridPainter(area, uses) if isinstance(area, Grid) else NetworkPainter(area, uses, [], False)
    )
    painter.paint_terrain(axes, Palette(painter.labels))
    shown = np.where(np.isfinite(painter.costs), painter.costs, 0)
    colours = _USES(norm(shown), alpha=np.minimum(3 * norm(shown), 1))
    if isinstance(area, Grid):
        terrain = axes.images[0]
        terrain.set_alpha(0.45)
        axes.imshow(colours, extent=terrain.get_extent(), aspect=axes.get_aspect())
    else:
        order = np.argsort(uses)
        lines = [painter.lines[edge] for edge in order]
        axes.add_collection(
            LineCollection(lines, colors=colours[order], linewidths=2 * painter.width)
        )
    axes.set(title="Where routes run under the learned noise", xticks=[], yticks=[])
    figure.colorbar(ScalarMappable(norm, _USES), ax=axes, shrink=0.7, label="routes, on average")
