"""Costs on a grid: the layers of each cell, the classes around it, and the slopes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

import margem
from margem import Floats, Ints
from margem_planning.costs import cells, field
from margem_planning.costs.layout import CostLayout
from margem_planning.costs.sites import Sites
from margem_planning.costs.variables import Classes
from margem_planning.maps.frames import Frame
from margem_planning.maps.grid import Grid

_RADII, _RADII_IN_A_ROUTE = (1, 2), 64
_ROUTES_PER_BLURRED_CLASS = 8
_LEAST_GRADE = 0.02

SLIGHT = 0.02
"""A factor within this of 1 is not worth showing."""


def fit(layout: CostLayout, routes: Mapping[Grid, Sequence[Ints]]) -> None:
    """Learn the variables of the training grids, the radii of the blurs and the slopes' scales."""
    layout.records = list(map(attrs.asdict, cells.fit_variables(list(routes.items()))))
    first, every = next(iter(routes)), [route for own in routes.values() for route in own]
    classes = sum(found.width for found in layout.variables if isinstance(found, Classes))
    enough = len(every) >= _ROUTES_PER_BLURRED_CLASS * classes
    if enough if layout.blur == "auto" else layout.blur:
        extent = np.median([np.hypot(*np.ptp(route, axis=0)) for route in every])
        blocks = max(1, round(extent / _RADII_IN_A_ROUTE))
        layout.radii = [radius * blocks * Frame.of(first).cell for radius in _RADII]
    totals = np.zeros(1 + len(Grid.SLOPES))
    for grid, own in routes.items():
        for index, amount in map(grid.parts, own):
            totals += np.bincount(np.maximum(index - grid.n_sites + 1, 0), amount, len(totals))
    # Scale each slope so that a weight of 1 costs as much along the routes as their length.
    typical = np.maximum(totals[1:] / totals[0], _LEAST_GRADE ** np.array([1, 2, 2]))
    layout.links = np.empty(0) if first.elevation is None else 1 / typical
    layout.size, layout.regions = layout.first_own, []
    if layout.places and layout.factors:
        names = [variable.name for variable in layout.variables]
        layers = {area: cells.layer_order(Frame.of(area).grid, names) for area in routes}
        regions = field.fit_regions(routes, layers, layout.first_own)
        layout.regions = [attrs.asdict(region) for region in regions]
        layout.size += sum(len(region.knots) for region in regions)


def encode(layout: CostLayout, grids: Sequence[Grid], warns: bool) -> list[Sites]:
    """Encode each grid or window."""
    encoded, regions = [], [field.Region(**record) for record in layout.regions]
    for grid in grids:
        if grid.n_parts - grid.n_sites != len(layout.links):
            raise margem.InputError(
                f"this map has {'no ' * bool(len(layout.links))}elevation, unlike the first "
                "training map; give it to every map or to none"
            )
        options = layout.variables, layout.radii, warns, layout.by_position
        table = cells.CellTable(Frame.of(grid), *options)
        places = field.Field.under(grid, regions, table.layers, layout.route_unit)
        encoded.append(Sites(table, grid.shape, layout.links, field=places))
    _share_tables(grids, encoded)
    return encoded


def place_factors(layout: CostLayout, grid: Grid, weights: Floats) -> Floats:
    """Return the factor by which each cell's place multiplies the cost that its layers give it."""
    factors = np.ones(grid.shape)
    if places := encode(layout, [grid], warns=False)[0].field:
        places.multiply(weights, factors)
    return factors


def describe_places(layout: CostLayout, weights: Floats) -> str:
    """Say how much the places that routes passed cost beyond what their layers explain."""
    own = weights[layout.first_own : layout.size]
    low, high = np.exp([own.min(), own.max()])
    if max(high, 1 / low) < 1 + SLIGHT:
        return "no place costs noticeably more or less than its layers say"
    return (
        f"where the training routes ran, places cost {low:.2f} to {high:.2f} times what their "
        "layers say; --picture shows them"
    )


def near(grid: Grid, routes: Sequence[Ints]) -> np.ndarray:
    """Mark the free cells near routes."""
    return cells.near_mask(grid.shape, routes) & ~grid.blocked


def _share_tables(grids: Sequence[Grid], encoded: Sequence[Sites]) -> None:
    """Let windows that overlap enough read one table of their whole map."""
    windows = defaultdict(list)
    for area, sites in zip(grids, encoded, strict=True):
        windows[Frame.whole(*Frame.of(area)[:2])].append((Frame.of(area), sites))
    for whole, found in windows.items():
        if sum(frame.size for frame, _ in found) > whole.size:
            make = found[0][1].make
            assert isinstance(make, cells.CellTable)
            table = attrs.evolve(make, frame=whole)(0, whole.shape[0])
            for frame, sites in found:
                sites.table, sites.corner = table, (frame.top, frame.left)
