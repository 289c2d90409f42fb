"""Find out whether blocks of some size would hide what the tracks on a map respond to."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from margem import Floats, Ints
from margem_planning.maps.grid import Grid

_ROUTES_SAMPLED, _POINTS_SAMPLED = 32, 16
_PREFERENCE = 0.5
"""Tracks follow a feature if its mean along them differs by this many standard deviations."""
_CONTRAST_KEPT, _SLOPE_KEPT = 0.9, 0.9


def loses_detail(examples: Sequence[tuple[Grid, Ints]], cell: int) -> bool:
    """Say whether blocks of `cell` x `cell` are too coarse for some routes, each on its map."""
    sample = examples[:: math.ceil(len(examples) / _ROUTES_SAMPLED)]
    return _blurs_a_trail(sample, cell) or _flattens_slopes(sample, cell)


def _blurs_a_trail(sample: Sequence[tuple[Grid, Ints]], cell: int) -> bool:
    """Say whether the tracks follow a class or a number that is too thin for blocks to show.

    A feature that tracks prefer stands out from the land around. Beside each track, the best block
    must keep most of the contrast that the best cell has. Fine detail that the tracks ignore, such
    as the speckle of a photo, is no reason for small blocks.
    """
    for on, around, is_class in _features(sample, cell):
        blocks, usual = on.mean(axis=2), around.mean(axis=2)
        preference = blocks[:, 4].mean() - usual.mean()
        spread = math.sqrt((blocks[:, 4].var() + usual.var()) / 2)
        if (preference if is_class else abs(preference)) <= _PREFERENCE * spread:
            continue
        sign = np.sign(preference)
        in_blocks, in_cells = (
            (sign * (values - usual.mean())).reshape(len(on), -1).max(axis=1).mean()
            for values in (blocks, on)
        )
        if in_blocks < _CONTRAST_KEPT * in_cells:
            return True
    return False


def _features(
    sample: Sequence[tuple[Grid, Ints]], cell: int
) -> Iterator[tuple[Floats, Floats, bool]]:
    """Yield each number and each common class in patches on the routes, and some way off them."""
    random, first = np.random.default_rng(0), sample[0][0]
    patches: dict[str, list[Floats]] = defaultdict(list)
    for grid, route in sample:
        on, reach = _spread(route), max(3 * cell, len(route) // 4)
        cells = _patches(grid, np.stack([on, on + random.integers(-reach, reach, on.shape)]), cell)
        for layer, name in enumerate(grid.names):
            patches[name].append(grid.layers[..., layer][cells].astype(np.float32))
    for name, found in patches.items():
        values = np.concatenate(found, axis=1)
        known = np.isfinite(values)
        if name in first.categories:
            codes, counts = np.unique(values[0][known[0]], return_counts=True)
            for code in codes[np.argsort(-counts)[:16]]:
                on, around = values == code
                yield on, around, True
        else:
            on, around = np.where(known, values, values.mean(where=known))
            yield on, around, False


def _flattens_slopes(sample: Sequence[tuple[Grid, Ints]], cell: int) -> bool:
    """Say whether blocks lower the mean squared grade along the routes, which slopes cost by."""
    totals = np.zeros(2)
    for grid, route in sample:
        if grid.elevation is not None:
            heights = grid.elevation[_patches(grid, _spread(route), cell)]
            side = math.isqrt(heights.shape[-1])
            fine, coarse = heights.reshape(-1, side, side), heights.mean(axis=2).reshape(-1, 3, 3)
            for axis in (1, 2):
                rises = np.diff(fine, axis=axis) * side, np.diff(coarse, axis=axis)
                totals += [np.nan_to_num(rise**2).mean() for rise in rises]
    return bool(totals[1] < _SLOPE_KEPT * totals[0])


def _spread(route: Ints) -> Ints:
    return route[np.linspace(0, len(route) - 1, _POINTS_SAMPLED).astype(int)]


def _patches(grid: Grid, points: Ints, cell: int) -> tuple[Ints, Ints]:
    """Index the 3 x 3 blocks around each point, as points x 9 x cells. Large blocks are sampled."""
    side = min(cell, 16)
    blocks, within = (np.indices((count, count)).reshape(2, -1).T for count in (3, side))
    offsets = (blocks[:, None] - 1) * cell + within * cell // side
    cells = (points // cell * cell)[..., None, None, :] + offsets
    cells = cells.clip(0, np.subtract(grid.shape, 1))
    return cells[..., 0], cells[..., 1]
