"""Paint a grid: its classes or first layer, shaded by its relief, and its costs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LightSource, LinearSegmentedColormap, Normalize, to_rgb

from margem import Floats
from margem_planning.maps.grid import Grid
from margem_planning.pictures.colours import BARRIER, COSTS

_PIXELS = 1000
_HEIGHTS = LinearSegmentedColormap.from_list("heights", ["#9fc48f", "#e6dcae", "#bfa58c", "white"])


class GridPainter:
    """Shows every `step`th cell, so that a large map is no slower than a screenful."""

    def __init__(
        self, grid: Grid, costs: np.ndarray, routes: Sequence[Any] = (), per_length: bool = True
    ) -> None:
        self.grid, self.step = grid, -(-max(grid.shape) // _PIXELS)
        self.shown = np.s_[:: self.step, :: self.step]
        self.blocked = grid.blocked[self.shown]
        self.costs = np.where(self.blocked, np.inf, costs[self.shown])
        self.has_barriers = not np.isfinite(self.costs).all()
        self.cell_size = [float(np.mean(size)) for size in grid.spacing]
        self.stretch = self.cell_size[0] / self.cell_size[1]
        self.aspect = grid.shape[0] / grid.shape[1] * self.stretch
        self.variable = name = next(iter(grid.categories), grid.names[0])
        self.values = grid.layers[self.shown][..., grid.names.index(name)]
        self.subject = "Terrain" if grid.categories or grid.elevation is not None else name
        self.labels: list[str] = []
        self.classes = np.full(self.blocked.shape, -1)
        if grid.categories:
            codes, legend = np.unique(self.values[~self.blocked]), grid.categories[name]
            names = [str(legend.get(code, f"class {code:.15g}")) for code in codes.tolist()]
            labels, places = np.unique(names, return_inverse=True)
            self.labels, free = labels.tolist(), ~self.blocked
            self.classes[free] = places[np.searchsorted(codes, self.values[free])]

    def line(self, route: Any) -> Floats:
        return np.asarray(route, float)[:, ::-1]

    def paint_terrain(self, axes: Any, palette: Mapping[str, str]) -> None:
        if self.labels:
            image = np.array([to_rgb(palette[label]) for label in self.labels])[self.classes]
        else:
            ramp = colormaps["bone_r"] if self.grid.elevation is None else _HEIGHTS
            shares = Normalize()(np.ma.array(self.values, float, mask=self.blocked))
            image = ramp(shares * (0.7 if self.grid.elevation is None else 1))[..., :3]
        if self.grid.elevation is not None and min(self.blocked.shape) > 1:
            tall, wide = (self.step * size for size in self.cell_size)
            heights = self.grid.elevation[self.shown]
            heights = np.where(self.blocked, np.median(heights[~self.blocked]), heights)
            image *= 0.55 + 0.45 * LightSource().hillshade(heights, dx=wide, dy=tall)[..., None]
        image[self.blocked] = to_rgb(BARRIER)
        self._show(axes, image)

    def paint_costs(self, axes: Any, costs: Any, norm: Normalize, colours: Any = COSTS) -> None:
        self._show(axes, colours(norm(np.ma.masked_invalid(costs))))

    def paint_over(self, axes: Any, colours: Floats) -> None:
        """Fade the terrain, and lay a colour with its opacity over each cell."""
        axes.images[0].set_alpha(0.45)
        self._show(axes, colours)

    def _show(self, axes: Any, image: np.ndarray) -> None:
        bottom, right = np.multiply(image.shape[:2], self.step) - 0.5
        axes.imshow(image, extent=(-0.5, right, bottom, -0.5), aspect=self.stretch)
        if self.grid.geo and self.grid.geo.crs and self.grid.geo.transform[4] > 0:
            axes.set_ylim(-0.5, bottom)  # The first row is the southernmost.
