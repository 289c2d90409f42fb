"""The costs of places on a grid: a smooth field of factors that no layer explains.

The field has a weight w at each knot of a square lattice that the training routes came near. A
cell's cost is multiplied by exp(w), interpolated bilinearly between the four knots around it, and
by 1 anywhere else. The lattice is tied to the ground: through its coordinates on a georeferenced
map, which may then be cropped, resampled or reprojected, and otherwise to the same picture.
"""

from collections.abc import Iterable, Mapping, Sequence

import attrs
import numpy as np

import margem
from margem import Floats, Ints, Sparse
from margem_planning.maps.frames import Frame
from margem_planning.maps.grid import Grid
from margem_planning.maps.places import convert

_KNOTS_IN_A_ROUTE = 32
_REACH, _ROUTES_AT_A_KNOT = 3, 3
"""A knot has a weight if several routes pass within a few knots of it, so a model keeps no
trace of a track that ran alone."""

_ROUTES_IN_A_REGION, _ROUTES_IN_ALL = 8, 20
"""With fewer routes, held-out ones could not show whether the field helps."""

_SAMPLED = 1024
_SAME_PICTURE = 0.8
"""The least agreement, beyond chance, between a sample of two pictures of one place."""


@attrs.frozen(eq=False)
class Region:
    """The knots of one picture, or of all the training maps in one coordinate system."""

    knots: np.ndarray
    """Their (row, column) on the lattice, in the order of their weights."""
    first: int
    """The place of the first knot's weight."""
    spacing: float
    """How far apart knots are, in cells of the first map."""
    crs: str | None
    transform: Sequence[float] | None
    """The first map's, if it was georeferenced."""
    shape: Sequence[int]
    sample: np.ndarray
    """The layers of some cells, by which a picture is recognised."""

    def span(self) -> dict[str, int]:
        """Return where the knots' weights start and end, or refuse a damaged record."""
        if self.knots.dtype != np.int32 or self.knots.shape[1:] != (2,) or not self.spacing >= 1:
            raise ValueError("the knots of a place are damaged")
        return {"first": self.first, "last": self.first + len(self.knots)}

    def placement(self, grid: Grid, layers: Sequence[int]) -> Floats | None:
        """Return the 3 x 2 map from (row, column, 1) to the lattice, or None for another place."""
        if self.transform is None or grid.geo is None:
            same = self.transform is None and _same_picture(self, grid, layers)
            return np.eye(3, 2) / self.spacing if same else None
        if self.crs != grid.geo.crs and not (self.crs and grid.geo.crs):
            return None
        origin = attrs.evolve(grid.geo, transform=tuple(self.transform))
        if self.crs == grid.geo.crs:
            lattice = np.array([(0, 0), (0, 1), (1, 0)]) * _KNOTS_IN_A_ROUTE
        else:
            lattice = self.knots[:: len(self.knots) // _SAMPLED + 1]
        points = convert(origin.coordinates(lattice * self.spacing), self.crs, grid.geo.crs)
        cells = grid.geo.positions(points) - 0.5
        # Over the knots that lie on one map, a change of projection is nearly affine.
        on = (abs(cells / grid.shape - 0.5) < 1).all(axis=1) | (self.crs == grid.geo.crs)
        known = np.column_stack([cells[on], np.ones(on.sum())])
        placement, _, rank, _ = np.linalg.lstsq(known, lattice[on])
        return placement if rank == 3 else None


def fit_regions(
    routes: Mapping[Grid, Sequence[Ints]], layers: Mapping[Grid, Sequence[int]], first: int
) -> list[Region]:
    """Lay knots around the routes on each map or view. Their weights follow on from `first`."""
    extents = [np.hypot(*np.ptp(route, axis=0)) for own in routes.values() for route in own]
    spacing = Frame.of(next(iter(routes))).cell * max(1, np.median(extents) / _KNOTS_IN_A_ROUTE)
    passed: dict[Region, list[Ints]] = {}
    for area, own in routes.items():
        grid = (frame := Frame.of(area)).grid
        alike = (region for region in passed if region.crs == (grid.geo and grid.geo.crs))
        if not (found := _locate(alike, grid, layers[area])):
            crs, transform = (grid.geo.crs, list(grid.geo.transform)) if grid.geo else (None, None)
            place = crs, transform, list(grid.shape), _sample(grid, layers[area])
            region = Region(np.empty((0, 2), np.int32), 0, float(spacing), *place)
            found = region, np.eye(3, 2) / spacing
        placement = _of_blocks(frame, found[1])
        nearest = (np.rint(route @ placement[:2] + placement[2]).astype(np.int32) for route in own)
        passed.setdefault(found[0], []).extend(nearest)
    passed = {region: own for region, own in passed.items() if len(own) >= _ROUTES_IN_A_REGION}
    if sum(map(len, passed.values())) < _ROUTES_IN_ALL:
        return []
    regions = []
    for region, lines in passed.items():
        pairs, counts = np.unique(np.concatenate(list(map(_around, lines))), return_counts=True)
        if not len(knots := pairs[counts >= _ROUTES_AT_A_KNOT].view(np.int32).reshape(-1, 2)):
            continue
        regions.append(attrs.evolve(region, knots=knots, first=first))
        first += len(knots)
    return regions


@attrs.frozen(eq=False)
class Field:
    """The part of a region's field that lies under one frame."""

    placement: Floats
    """The 3 x 2 map from a block's (row, column, 1) to a position in `numbers`."""
    numbers: Ints
    """The place of each knot's weight, or -1."""
    columns: int
    """The width of the frame."""
    spacing: float
    """How far apart knots are, in the unit of a route's amounts."""

    @classmethod
    def under(
        cls, area: Grid, regions: Sequence[Region], layers: Sequence[int], unit: float
    ) -> Field | None:
        """Return the field under a map or view, if the training routes came there."""
        frame = Frame.of(area)
        corners = np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * frame.shape
        for region in regions:
            if (placement := region.placement(frame.grid, layers)) is None:
                continue
            placement = _of_blocks(frame, placement)
            span = corners @ placement[:2] + placement[2]
            inside = (region.knots > span.min(axis=0) - 1) & (region.knots < span.max(axis=0) + 1)
            blocks = abs(np.linalg.det(placement[:2])) ** -0.5
            # Cells that are far larger than the field's detail would only sample it at random.
            if (kept := np.flatnonzero(inside.all(axis=1))).size and blocks > 0.25:
                corner = region.knots[kept].min(axis=0) - 1
                numbers = np.full(region.knots[kept].max(axis=0) - corner + 2, -1)
                numbers[*(region.knots[kept] - corner).T] = region.first + kept
                placement[2] -= corner
                length = blocks * float(area.steps.lengths[:, :2].mean())
                return cls(placement, numbers, frame.shape[1], length / unit)
        return None

    def multiply(self, weights: Floats, costs: Floats) -> None:
        """Multiply the cost of each block by its factor, in place."""
        factors = np.exp(np.where(self.numbers < 0, 0, weights[self.numbers]))
        _multiply(factors, self.placement, costs.reshape(-1, self.columns))

    def along(self, blocks: Ints, amounts: Floats, weights: Floats) -> tuple[Floats, Sparse]:
        """Return the factors of some blocks, and each knot's share of their amounts.

        A route straight over a knot gives it a share of 1.
        """
        factors = np.ones(len(blocks))
        index, shares = np.empty(4 * len(blocks), np.int64), np.empty(4 * len(blocks))
        field = self.numbers, self.placement, self.columns
        count = _along(*field, blocks, amounts / self.spacing, weights, factors, index, shares)
        return factors, margem.sparse.merged(index[:count], shares[:count])


def _locate(
    regions: Iterable[Region], grid: Grid, layers: Sequence[int]
) -> tuple[Region, Floats] | None:
    found = ((region, region.placement(grid, layers)) for region in regions)
    return next(((region, at) for region, at in found if at is not None), None)


def _of_blocks(frame: Frame, placement: Floats) -> Floats:
    """Turn a placement of a map's cells into one of the middles of a frame's blocks."""
    middle = np.multiply((frame.top, frame.left), frame.cell) + (frame.cell - 1) / 2
    return np.vstack([placement[:2] * frame.cell, middle @ placement[:2] + placement[2]])


def _around(knots: Ints) -> Ints:
    """Return the distinct knots within reach of some others, each pair packed as one number."""
    pairs = np.unique(knots.view(np.int64))
    for step in np.eye(2, dtype=np.int32):
        shifts = np.arange(-_REACH, _REACH + 1, dtype=np.int32)[:, None] * step
        pairs = np.unique((pairs.view(np.int32).reshape(-1, 1, 2) + shifts).view(np.int64))
    return pairs


def _sample(grid: Grid, layers: Sequence[int]) -> np.ndarray:
    """Return the layers of cells that are spread evenly over a map, in no regular pattern."""
    steps = np.arange(_SAMPLED)
    shares = np.column_stack([(steps + 0.5) / _SAMPLED, steps * (5**0.5 - 1) / 2 % 1])
    return grid.layers[*(shares * grid.shape).astype(int).T][:, layers].astype(np.float32)


def _same_picture(region: Region, grid: Grid, layers: Sequence[int]) -> bool:
    """Say whether a map is the one of a region, perhaps with some edits, by Cohen's kappa."""
    if tuple(region.shape) != grid.shape:
        return False
    ours, theirs = np.nan_to_num([region.sample, _sample(grid, layers)], nan=np.inf)
    agreement = np.isclose(ours, theirs).mean(axis=0)
    chance = np.isclose(ours, np.roll(theirs, _SAMPLED // 2, axis=0)).mean(axis=0)
    same = agreement - chance >= _SAME_PICTURE * (1 - chance)
    # One layer, such as the heights, is enough. One that hardly varies shows nothing.
    return bool(same.all() or (same & (chance < _SAME_PICTURE)).any())


@margem.compiled
def _multiply(factors: Floats, placement: Floats, costs: Floats) -> None:
    for row in range(costs.shape[0]):
        for column in range(costs.shape[1]):
            top, left, down, right = _between_knots(placement, row, column)
            if 0 <= top < factors.shape[0] - 1 and 0 <= left < factors.shape[1] - 1:
                above = (1 - right) * factors[top, left] + right * factors[top, left + 1]
                below = (1 - right) * factors[top + 1, left] + right * factors[top + 1, left + 1]
                costs[row, column] *= (1 - down) * above + down * below


@margem.compiled
def _along(
    numbers: Ints,
    placement: Floats,
    columns: int,
    blocks: Ints,
    amounts: Floats,
    weights: Floats,
    factors: Floats,
    index: Ints,
    shares: Floats,
) -> int:
    count = 0
    for k in range(len(blocks)):
        top, left, down, right = _between_knots(
            placement, blocks[k] // columns, blocks[k] % columns
        )
        if not (0 <= top < numbers.shape[0] - 1 and 0 <= left < numbers.shape[1] - 1):
            continue
        for below in range(2):
            for beside in range(2):
                number = numbers[top + below, left + beside]
                if number >= 0:
                    share = abs(1 - below - down) * abs(1 - beside - right)
                    factors[k] += share * (np.exp(weights[number]) - 1)
                    index[count], shares[count] = number, share * amounts[k]
                    count += 1
    return count


@margem.compiled(inner=True)
def _between_knots(placement: Floats, row: int, column: int) -> tuple[int, int, float, float]:
    """Return the knot above and left of a block, and how far on towards the next ones it lies."""
    down = row * placement[0, 0] + column * placement[1, 0] + placement[2, 0]
    right = row * placement[0, 1] + column * placement[1, 1] + placement[2, 1]
    top, left = np.floor(down), np.floor(right)
    return int(top), int(left), down - top, right - left
