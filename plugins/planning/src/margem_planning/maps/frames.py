"""A window on a grid at a coarser resolution, and the grid that planners search in its place."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from margem import Floats, Ints
from margem_planning.maps.grid import Grid


class Frame(NamedTuple):
    """A rectangle of blocks, each of `cell` x `cell` cells of `grid`, counted from its corner."""

    grid: Grid
    cell: int
    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def whole(cls, grid: Grid, cell: int = 1) -> Frame:
        return cls(grid, cell, 0, 0, -(-grid.shape[0] // cell), -(-grid.shape[1] // cell))

    @classmethod
    def of(cls, grid: Grid) -> Frame:
        """Return what a view shows, or all of any other grid."""
        return grid.frame if isinstance(grid, View) else cls.whole(grid)

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def span(self) -> tuple[slice, slice]:
        """The slices of the grid that lie in the frame."""
        top, left, bottom, right = (edge * self.cell for edge in self[2:])
        return slice(top, bottom), slice(left, right)

    def cropped(self, top: int, left: int, bottom: int, right: int) -> Frame:
        """Return another rectangle of the same blocks, cut off at the map's edge."""
        rows, columns = Frame.whole(self.grid, self.cell).shape
        edges = max(top, 0), max(left, 0), min(bottom, rows), min(right, columns)
        return Frame(self.grid, self.cell, *map(int, edges))

    def blocks(self, cells: Ints) -> Ints:
        """Return the place in the frame of each (row, column) of the grid."""
        return cells // self.cell - (self.top, self.left)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Add up, block by block, an array that covers `span`."""
        if self.cell == 1:
            return values
        rows, columns = (np.arange(0, count, self.cell) for count in values.shape)
        across = np.add.reduceat(values, columns, axis=1, dtype=np.result_type(values, np.int32))
        return np.add.reduceat(across, rows, axis=0)


class View(Grid):
    """The grid that a planner searches in place of a frame. Its features come from the frame.

    A block is a barrier if a wall could run through it, unless one of `routes` does.
    """

    def __init__(self, frame: Frame, routes: Sequence[Ints] = ()) -> None:
        self.frame, grid, cell = frame, frame.grid, frame.cell
        rows, columns = (slice(side.start, side.stop, cell) for side in frame.span)
        layer = np.broadcast_to(np.uint8(0), frame.shape)
        if grid.blocked[frame.span].any():
            layer = np.where(_walls(frame, routes), np.float32("nan"), np.float32(0))
        super().__init__(
            layer,
            16 if cell > 1 and grid.moves == 8 else grid.moves,
            elevation=_heights(frame),
            spacing=grid.metric.sampled(rows, columns, cell),
        )


def _walls(frame: Frame, routes: Sequence[Ints]) -> np.ndarray:
    blocked = frame.grid.blocked[frame.span]
    if frame.cell == 1:
        return blocked
    walls = 2 * frame.sums(blocked) >= frame.cell
    for route in routes:
        index = frame.grid.parts(route)[0]
        crossed = np.column_stack(np.divmod(index[index < frame.grid.n_sites], frame.grid.shape[1]))
        corners = np.column_stack([route[:-1, 0], route[1:, 1]])
        walls[tuple(frame.blocks(np.concatenate([crossed, corners])).T)] = False
    return walls | (frame.sums(~blocked) == 0)


def _heights(frame: Frame) -> Floats | None:
    if frame.grid.elevation is None:
        return None
    heights, free = frame.grid.elevation[frame.span], ~frame.grid.blocked[frame.span]
    return frame.sums(np.where(free, heights, 0)) / np.maximum(frame.sums(free), 1)
