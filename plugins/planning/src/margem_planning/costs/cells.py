"""The features of a grid's cells: the constant, each layer's columns, then blurred class shares."""

import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

import margem
from margem import Floats, Ints, limits
from margem_planning.costs.sites import CONSTANT, Table
from margem_planning.costs.variables import Classes, Numbers, Variable, check_kind
from margem_planning.maps.frames import Frame
from margem_planning.maps.grid import Grid
from margem_planning.maps.nodata import fill_values

NEAR = 0.15
"""How far from a route, as a share of its extent, a cell is near it."""

BLURRED = 0.25
"""The scale of blurred shares. Under 1, it makes learners explain what they can without them."""

_SAMPLED, _SAMPLED_FOR_CLASSES = 2**16, 2**21

_NO_NAMES = {"layer 0", "class", "value"}
"""What a lone layer is called when neither the user nor its file has named it."""


def fit_variables(examples: Sequence[tuple[Grid, Sequence[Ints]]]) -> list[Variable]:
    """Learn the scaling and classes of each layer, from maps or views with the routes on each."""
    first = Frame.of(examples[0][0]).grid
    most = _SAMPLED_FOR_CLASSES if first.categories else _SAMPLED
    stride = math.ceil(math.sqrt(sum(area.n_sites for area, _ in examples) / most))
    for grid in {Frame.of(area).grid for area, _ in examples}:
        _check_fills(grid, layer_order(grid, first.names))
    samples = [_sample(area, routes, stride) for area, routes in examples]
    variables: list[Variable] = []
    for name in first.names:
        maps = []
        for grid, values, near in samples:
            layer = layer_order(grid, first.names)[len(variables)]
            maps.append((values[:, layer], near, grid.categories.get(grid.names[layer], {})))
        if name in first.categories:
            variables.append(Classes.fit(name, [(at, at[near], own) for at, near, own in maps]))
        else:
            variables.append(Numbers.fit(name, [values for values, _, _ in maps]))
    return variables


def near_mask(shape: tuple[int, int], routes: Sequence[Ints]) -> np.ndarray:
    """Mark the cells that routes came near."""
    near = np.zeros(shape, bool)
    for route in routes:
        reach = max(2, round(NEAR * np.ptp(route, axis=0).max()))
        for row, column in [*route[:: max(1, reach // 2)].tolist(), route[-1].tolist()]:
            top, left = max(row - reach, 0), max(column - reach, 0)
            near[top : row + reach + 1, left : column + reach + 1] = True
    return near


def widths(variables: Sequence[Variable], radii: Sequence[int]) -> list[int]:
    """Count the leading columns, then those of each variable."""
    return [1, *(v.width * (1 + len(radii) * isinstance(v, Classes)) for v in variables)]


@attrs.define(eq=False)
class CellTable:
    """Computes the rows of a frame. `radii` are those of the blurs, in cells of the map."""

    frame: Frame
    variables: Sequence[Variable]
    radii: Sequence[int]
    warns: bool = True
    by_position: bool = False

    def __attrs_post_init__(self) -> None:
        grid = self.frame.grid
        names = [variable.name for variable in self.variables]
        self.layers = layer_order(grid, names, self.by_position)
        for variable, layer in zip(self.variables, self.layers, strict=True):
            # Plain numbers may be the codes of known classes, but never the other way round.
            if grid.names[layer] in grid.categories:
                check_kind(variable, True, "layer")

    layers: list[int] = attrs.field(init=False)

    def __call__(self, first: int, last: int) -> Table:
        """Return rows `first` to `last` of the frame, as rows x columns x features."""
        _, cell, top, left, _, right = self.frame
        radii = [max(1, round(radius / cell)) for radius in self.radii]
        band = self.frame.cropped(top + first, left, top + last, right)
        count = sum(widths(self.variables, radii))
        limits.check(band.size * count, limits.ARRAY_VALUES, "cell features", "Set a larger cell.")
        table = np.empty((*band.shape, count), np.float32)
        table[:, :, 0], column = CONSTANT, 1
        for variable, layer in zip(self.variables, self.layers, strict=True):
            if isinstance(variable, Numbers):
                blocks = [variable.columns(_means(band, layer))]
            else:
                blocks = self._class_columns(band, variable, layer, radii)
            for block in blocks:
                table[:, :, column : column + variable.width] = block
                column += variable.width
        return table

    def _class_columns(
        self, band: Frame, classes: Classes, layer: int, radii: Sequence[int]
    ) -> list[np.ndarray]:
        grid, cell, top, left, bottom, right = band
        pad = 2 * max(radii, default=0)
        around = band.cropped(top - pad, left - pad, bottom + pad, right + pad)
        legend = grid.categories.get(grid.names[layer], {})
        lookup = sorted(classes.lookup(legend).items())
        codes, columns = np.array(lookup, float).reshape(-1, 2).T.copy()
        shares = np.zeros((*around.shape, classes.width), np.float32)
        place = cell, around.top, around.left
        unseen = _shares(grid.layers, layer, grid.blocked, *place, codes, columns, shares)
        if self.warns and not np.isnan(unseen):
            classes.warn(unseen, legend)
        inside = np.s_[top - around.top :, left - around.left :]
        blocks = [shares, *(BLURRED * _blurred(shares, radius) for radius in radii)]
        return [block[inside][: bottom - top, : right - left] for block in blocks]


def layer_order(grid: Grid, names: Sequence[str], by_position: bool = False) -> list[int]:
    """Find the model's layers on a map by name. The map may have others too.

    Position counts only where there are no names to go by: the training map had none, or there is
    a single layer and one side left it unnamed. Models of format 1 went `by_position` more freely.
    """
    if set(names) <= set(grid.names):
        return [grid.names.index(name) for name in names]
    if len(names) == len(grid.names):
        lone = len(names) == 1 and (by_position or _NO_NAMES & {names[0], grid.names[0]})
        if lone or names[0] == "layer 0" or (by_position and grid.names[0] == "layer 0"):
            return list(range(len(names)))
    lacking = ", ".join(name for name in names if name not in grid.names)
    raise margem.InputError(
        f"the layers do not match: this map has {', '.join(grid.names)}, but not {lacking}, which "
        "the model's first training map had. Give it those layers, as Grid({NAME: values})"
    )


def _check_fills(grid: Grid, layers: Sequence[int]) -> None:
    """Refuse a value that stands for no data. Beside it, a layer's real values would all be one."""
    numeric = {grid.names[k]: grid.layers[..., k] for k in layers}
    numeric = {name: values for name, values in numeric.items() if name not in grid.categories}
    if grid.elevation is not None:
        numeric["elevation"] = grid.elevation
    for name, values in numeric.items():
        for fill in fill_values(values):
            raise margem.InputError(
                f"the layer {name!r} holds {fill:g}, far from all its other values. If that means "
                "no data, make it NaN or flag it as the file's nodata; if not, clip the layer"
            )


def _sample(area: Grid, routes: Sequence[Ints], stride: int) -> tuple[Grid, np.ndarray, np.ndarray]:
    """Return the map, the values of some free cells, and a mask of those that are near routes."""
    grid, cell, top, left, _, _ = Frame.of(area)
    lattice = np.indices([-(-side // stride) for side in area.shape]).reshape(2, -1).T * stride
    blocks = np.concatenate([lattice, *routes])
    near = near_mask(area.shape, routes)[tuple(blocks.T)]
    within = np.random.default_rng(0).integers(cell, size=blocks.shape)
    cells = np.minimum((blocks + np.array([top, left])) * cell + within, np.subtract(grid.shape, 1))
    free = ~grid.blocked[tuple(cells.T)]
    return grid, grid.layers[tuple(cells[free].T)], near[free]


def _means(frame: Frame, layer: int) -> Floats:
    """Average a layer over the free cells of each block. A block with none gets NaN."""
    means = np.empty(frame.shape)
    grid, cell, top, left, _, _ = frame
    _average(grid.layers, layer, grid.blocked, cell, top, left, means)
    return means


def _blurred(shares: Table, radius: int) -> Table:
    """Average twice over a square, which nearly makes a bell. The shares still add up to one."""
    rows, columns, classes = shares.shape
    for shape in [(1, rows, columns * classes), (rows, columns, classes)] * 2:
        shares, before = np.empty(shape, np.float32), shares.reshape(shape)
        _slide(before, radius, shares)
    return shares


@margem.compiled
def _average(
    layers: Any, layer: int, blocked: Any, cell: int, top: int, left: int, means: Floats
) -> None:
    for down in range(means.shape[0]):
        for across in range(means.shape[1]):
            first_row, first_column = (top + down) * cell, (left + across) * cell
            total = free = 0.0
            for row in range(first_row, min(first_row + cell, blocked.shape[0])):
                for column in range(first_column, min(first_column + cell, blocked.shape[1])):
                    if not blocked[row, column]:
                        total += layers[row, column, layer]
                        free += 1
            means[down, across] = total / free


@margem.compiled
def _shares(
    layers: Any,
    layer: int,
    blocked: Any,
    cell: int,
    top: int,
    left: int,
    codes: Floats,
    columns: Floats,
    shares: Any,
) -> float:
    """Fill in each block's share of each class. Return a code that is not known, or NaN."""
    classes, unseen, latest, found = shares.shape[2], np.nan, np.nan, -1
    for down in range(shares.shape[0]):
        for across in range(shares.shape[1]):
            first_row, first_column = (top + down) * cell, (left + across) * cell
            free = others = 0.0
            for row in range(first_row, min(first_row + cell, blocked.shape[0])):
                for column in range(first_column, min(first_column + cell, blocked.shape[1])):
                    if blocked[row, column]:
                        continue
                    if layers[row, column, layer] != latest:
                        latest, place, end = float(layers[row, column, layer]), 0, len(codes)
                        while place < end:
                            middle = (place + end) // 2
                            place, end = (
                                (middle + 1, end) if codes[middle] < latest else (place, middle)
                            )
                        if place < len(codes) and codes[place] == latest:
                            found = int(columns[place])
                        else:
                            found, unseen = -1, latest
                    free += 1
                    if found < 0:
                        others += 1
                    else:
                        shares[down, across, found] += 1
            if free == 0:
                free = others = 1.0
            for k in range(classes):
                shares[down, across, k] = (shares[down, across, k] + others / classes) / free
    return unseen


@margem.compiled
def _slide(values: Any, radius: int, means: Any) -> None:
    """Take a moving mean along the middle axis, over the part of the window that is on the map."""
    outer, length, inner = values.shape
    totals = np.empty(inner)
    for line in range(outer):
        for k in range(inner):
            totals[k] = 0.0
        for place in range(-min(radius, length), length):
            entering, leaving = place + min(radius, length), place - radius - 1
            if entering < length:
                for k in range(inner):
                    totals[k] += values[line, entering, k]
            if leaving >= 0:
                for k in range(inner):
                    totals[k] -= values[line, leaving, k]
            if place >= 0:
                share = 1 / (min(entering, length - 1) - max(leaving, -1))
                for k in range(inner):
                    means[line, place, k] = max(totals[k] * share, 0.0)
