"""A raster map: its layers, its barriers and the geometry of a route across it."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

import margem
from margem import Floats, Ints, Sparse, limits
from margem_planning.limits import GRID_CELLS
from margem_planning.maps import metrics
from margem_planning.maps.map import Ends
from margem_planning.maps.moves import MOVES, SLOPES, check_moves, check_spacing, steps


class Grid:
    """A map of H x W cells, each with d values.

    `layers` is H x W x d, H x W, or a mapping from names to H x W arrays. An array is kept
    without a copy, so do not change it afterwards. A NaN, infinite or masked value in any layer
    makes the cell a barrier.

    `categories` marks the layers that hold class codes, by name or as `{name: {code: label}}`.
    `spacing` is the (height, width) of a cell; each is a number, one for each row, or one for each
    cell. `elevation` is in the units of `spacing`. `geo` says where the map lies, for its files.

    A route is an n x 2 array of (row, column). Its parts are the cells in row-major order, each
    with the length travelled in it, and then, with elevation, the three `SLOPES`.
    """

    kind: ClassVar[str] = "grid"
    SLOPES = SLOPES

    def __init__(
        self,
        layers: Any,
        moves: int = 8,
        *,
        names: Sequence[str] | None = None,
        categories: Mapping[str, Mapping[Any, str]] | Sequence[str] | None = None,
        elevation: Any = None,
        spacing: Any = (1, 1),
        geo: Any = None,
    ) -> None:
        if isinstance(layers, Mapping):
            names, layers = list(layers) if names is None else names, _stacked(layers)
        self.layers = _checked_layers(layers)
        rows, columns, depth = self.layers.shape
        self.shape = (rows, columns)
        self.moves = check_moves(moves)
        self.names = _checked_names(names, depth)
        if not isinstance(categories, Mapping):
            listed = [categories] if isinstance(categories, str) else categories or ()
            categories = {name: {} for name in listed}
        self.categories = {name: dict(labels) for name, labels in categories.items()}
        if unknown := [name for name in self.categories if name not in self.names]:
            raise margem.InputError(
                f"categories names {unknown[0]!r}, but the layers are {', '.join(self.names)}"
            )
        self.metric = check_spacing(spacing, self.shape)
        self.spacing = self.metric[:2]
        self.steps = steps(self.moves, *self.metric)
        self.blocked = _barriers(self.layers)
        self.elevation = None if elevation is None else _checked_heights(elevation, self.shape)
        if self.elevation is not None:
            self.blocked |= ~np.isfinite(self.elevation)
        self.heights = np.empty(0) if self.elevation is None else self.elevation.reshape(-1)
        self.n_sites = rows * columns
        self.n_parts = self.n_sites + len(SLOPES) * (self.elevation is not None)
        self.geo = geo

    def __repr__(self) -> str:
        return f"Grid({' x '.join(map(str, self.layers.shape))}, moves={self.moves})"

    def cell(self, point: Any, role: str = "the point") -> tuple[int, int]:
        """Return a point as (row, column), or refuse it if off the map or on a barrier."""
        cell = check_cell(point, self.shape, role)
        if self.blocked[cell]:
            raise margem.InputError(f"{role} {cell} is impassable: it lies on a barrier")
        return cell

    def parts(self, output: Any) -> Sparse:
        """Return the parts that a route uses and the amount of each. Indices may repeat."""
        route = np.ascontiguousarray(output)
        if route.ndim != 2 or route.shape[1] != 2 or not len(route) or route.dtype.kind not in "iu":
            raise margem.InputError("a route on a grid is an n x 2 array of whole (row, column)")
        size = len(route) * (3 if self.moves == 16 else 1) + len(SLOPES)
        index, amount = np.empty(size, np.int64), np.zeros(size)
        route, (lengths, _, by_cell) = route.astype(np.int64, copy=False), self.steps
        count = _parts(route, self.blocked, lengths, by_cell, self.heights, index, amount)
        if count < 0:
            raise self._broken(route, -count - 1)
        return index[:count], amount[:count]

    def plain_costs(self) -> Floats:
        return np.append(np.ones(self.n_sites), np.zeros(self.n_parts - self.n_sites))

    def ends(self, start: Any, goal: Any, nodes: bool) -> Ends:
        if nodes:
            raise margem.InputError("a grid has cells, not nodes; leave out nodes=True")
        start, goal = self.cell(start, "the start"), self.cell(goal, "the goal")
        if 2 * abs(start[1] - goal[1]) > self.shape[1] and self.geo and self.geo.circles_the_globe:
            raise margem.InputError(
                f"the short way from {start} to {goal} crosses the meridian where this map's two "
                "edges meet (the date line, on most maps), and routes do not wrap round. Crop the "
                "map to the trip's region, such as longitudes 170 to 190"
            )
        return Ends(start, goal, *(row * self.shape[1] + column for row, column in (start, goal)))

    def ends_of(self, route: Ints, nodes: bool) -> tuple[int, int]:
        source, target = (route[[0, -1]] @ (self.shape[1], 1)).tolist()
        return source, target

    def numbered(self, places: Any) -> Ints:
        """Return the cell of each point of a track, checked to be on the map."""
        points = np.floor(check_points(places) + 0.5)
        if (off := np.flatnonzero(~((points >= 0) & (points < self.shape)).all(axis=1))).size:
            check_cell(points[off[0]].tolist(), self.shape, f"point {off[0] + 1}")
        return points.astype(np.int64)

    def named(self, route: Ints) -> Ints:
        return route

    def similarity(self, route: Ints, other: Ints) -> float:
        """Return minus the modified Hausdorff distance, in the units of `spacing`."""
        plane = self.metric.plane(route)
        return -metrics.hausdorff(route @ plane, other @ plane)

    def _broken(self, route: Ints, place: int) -> margem.InputError:
        cell = self.cell(route[place], f"point {place + 1} of the route")
        return margem.InputError(
            f"the route is broken at point {place + 1}: {tuple(route[place - 1].tolist())} to "
            f"{cell} is not one of the {self.moves} moves, or it cuts a barrier"
        )


def check_points(track: Any) -> NDArray[Any]:
    """Return a track as an n x 2 array of (row, column), which need not be whole or on the map."""
    points = numbers(track, "the points")
    if points.ndim != 2 or points.shape[1] != 2 or not len(points):
        raise margem.InputError(
            f"a route on a grid is n x 2 points of (row, column), not of shape {points.shape}"
        )
    return points


def check_cell(point: Any, shape: tuple[int, ...], role: str) -> tuple[int, int]:
    """Return a point as two ints, or refuse it if it is not a cell of a map of this shape."""
    try:
        row, column = point
        cell = (int(row), int(column))
        whole = cell == (row, column)
    except TypeError, ValueError, OverflowError:
        whole = False
    if not whole:
        raise margem.InputError(f"{role} must be a whole (row, column), not {point!r}")
    if not (0 <= cell[0] < shape[0] and 0 <= cell[1] < shape[1]):
        raise margem.InputError(
            f"{role} {cell} is off the map, which has {shape[0]} rows and {shape[1]} columns; "
            "cells are (row, column), counted from 0"
        )
    return cell


def numbers(values: Any, what: str, masked: float = np.nan) -> NDArray[Any]:
    """Return a native array of integers or floats, with no copy if it already is one."""
    if isinstance(values, np.ma.MaskedArray):
        data = numbers(values.data, what)
        return np.where(values.mask, np.float32(masked), data) if values.mask.any() else data
    try:
        array = np.asarray(values)
        if array.dtype.kind == "b":
            return array.view(np.uint8)
        if array.dtype.kind in "iu" or array.dtype.char in "fd":
            return array.astype(array.dtype.newbyteorder("="), copy=False)
        if array.dtype.kind in "fO":
            return array.astype(float)
    except (TypeError, ValueError) as error:
        raise margem.InputError(f"{what} must be numbers, in rows of one length") from error
    raise margem.InputError(f"{what} must be real numbers, not {array.dtype}")


def check_size(rows: int, columns: int) -> None:
    limits.check(rows * columns, GRID_CELLS, "cells in the map", "Crop or coarsen it.")


def _stacked(layers: Mapping[str, Any]) -> NDArray[Any]:
    arrays = {name: numbers(layer, f"layer {name!r}") for name, layer in layers.items()}
    if len({array.shape for array in arrays.values()}) != 1:
        shapes = ", ".join(f"{name} is {array.shape}" for name, array in arrays.items())
        raise margem.InputError(f"the layers must have one shape, but {shapes or 'none is given'}")
    return np.stack(list(arrays.values()), axis=-1)


def _checked_layers(layers: Any) -> NDArray[Any]:
    array = numbers(layers, "the layers")
    if array.ndim not in (2, 3) or not array.size:
        raise margem.InputError(
            f"the layers must be rows x columns, or rows x columns x layers, not {array.shape}"
        )
    check_size(*array.shape[:2])
    limits.check(array.size, limits.ARRAY_VALUES, "values in the map", "Crop or coarsen it.")
    return array if array.ndim == 3 else array[:, :, None]


def _checked_names(names: Sequence[str] | None, depth: int) -> list[str]:
    if names is None:
        return [f"layer {number}" for number in range(depth)]
    listed = [names] if isinstance(names, str) else [str(name) for name in names]
    if len(listed) != depth or len(set(listed)) != depth:
        raise margem.InputError(f"the map has {depth} layers, each needing its own name: {listed}")
    return listed


def _checked_heights(elevation: Any, shape: tuple[int, int]) -> Floats:
    heights = numbers(elevation, "the elevation")
    if heights.shape != shape:
        raise margem.InputError(f"the elevation is {heights.shape}, but the layers are {shape}")
    return np.require(heights, float, ["C", "W"])


def _barriers(layers: NDArray[Any]) -> NDArray[np.bool_]:
    blocked = np.zeros(layers.shape[:2], bool)
    if layers.dtype.kind == "f":
        band = max(1, 2**18 // layers[0].size)
        for top in range(0, len(layers), band):
            if not (finite := np.isfinite(layers[top : top + band])).all():
                blocked[top : top + band] = ~finite.all(axis=2)
    return blocked


@margem.compiled
def _parts(
    route: Ints,
    blocked: Any,
    lengths: Floats,
    by_cell: bool,
    heights: Floats,
    index: Ints,
    amount: Floats,
) -> int:
    """Fill in the parts and return their count, or -1 less the place of the first bad point."""
    rows, columns = blocked.shape
    count, change, uphill, downhill = len(route), 0.0, 0.0, 0.0
    for place in range(len(route)):
        row, column = route[place, 0], route[place, 1]
        if not (0 <= row < rows and 0 <= column < columns) or blocked[row, column]:
            return -1 - place
        index[place] = row * columns + column
        if place == 0:
            continue
        top, left, move = route[place - 1, 0], route[place - 1, 1], 0
        while MOVES[move, 0] != row - top or MOVES[move, 1] != column - left:
            move += 1
            if move == lengths.shape[1]:
                return -1 - place
        length = lengths[index[place - 1] if by_cell else min(top, len(lengths) - 1), move]
        share = length / 4 if move >= 8 else length / 2
        amount[place - 1] += share
        amount[place] += share
        for side in (2, 4):
            side_row, side_column = top + MOVES[move, side], left + MOVES[move, side + 1]
            if blocked[side_row, side_column]:
                return -1 - place
            if move >= 8:
                index[count], amount[count] = side_row * columns + side_column, share
                count += 1
        if len(heights):
            rise = heights[index[place]] - heights[index[place - 1]]
            change += abs(rise)
            uphill += max(rise, 0.0) ** 2 / length
            downhill += min(rise, 0.0) ** 2 / length
    if len(heights):
        for slope, total in enumerate((change, uphill, downhill)):
            index[count], amount[count] = rows * columns + slope, total
            count += 1
    return count
