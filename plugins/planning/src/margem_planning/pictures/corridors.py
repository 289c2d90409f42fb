"""Draw how often each cell or edge is used, over the terrain."""

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import PowerNorm, to_rgb
from matplotlib.figure import Figure

from margem import Floats
from margem_planning.maps.map import Map
from margem_planning.pictures.colours import Palette
from margem_planning.pictures.legends import commonest_labels
from margem_planning.pictures.painters import painter_for

_USES = colormaps["magma_r"]


def draw_corridor(figure: Figure, area: Map, uses: Floats) -> None:
    figure.set_size_inches(8, 7)
    axes, norm = figure.subplots(), PowerNorm(0.5, 0, uses.max())
    painter = painter_for(area, uses, [], per_length=False)
    # Colour shows use alone, so the classes are in pale greys.
    palette = Palette(commonest_labels([painter]))
    palette.update({label: str(0.5 + 0.45 * np.mean(to_rgb(palette[label]))) for label in palette})
    painter.paint_terrain(axes, palette)
    shades = norm(np.where(np.isfinite(painter.costs), painter.costs, 0))
    painter.paint_over(axes, _USES(shades, alpha=np.minimum(3 * shades, 1)))
    axes.set(title="Where routes run under the learned noise", xticks=[], yticks=[])
    figure.colorbar(ScalarMappable(norm, _USES), ax=axes, shrink=0.7, label="routes, on average")
