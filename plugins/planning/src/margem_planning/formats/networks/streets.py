"""The rows of an edge table or layer, on their way to becoming a network's directed edges."""

from typing import Self

import attrs
import numpy as np
import polars as pl

from margem import Floats, Ints
from margem.tables import Table
from margem_planning.maps.polylines import Polylines


@attrs.frozen(eq=False)
class Streets:
    """Row i of `table` runs from the node `tails[i]` to `heads[i]`, along `lines[i]`."""

    table: Table
    tails: pl.Series
    heads: pl.Series
    ids: pl.Series | None
    lines: Polylines | None
    crs: str | None
    lengths: Floats
    bearings: Floats | None
    """The heading at the start and at the end of each row, in degrees from north."""
    used: frozenset[str | None]
    """The columns that have been read into the fields above, and so are not attributes."""

    def take(self, rows: Ints, backwards: np.ndarray) -> Self:
        """Return the given rows, with those marked `backwards` running the other way."""
        tails, heads, flipped = self.tails[rows], self.heads[rows], pl.Series(backwards)
        bearings = None if self.bearings is None else self.bearings[rows]
        if bearings is not None:
            bearings[backwards] = bearings[backwards, ::-1] % 360 - 180
        return attrs.evolve(
            self,
            table=table_rows(self.table, rows),
            tails=heads.zip_with(flipped, tails),
            heads=tails.zip_with(flipped, heads),
            ids=None if self.ids is None else self.ids[rows],
            lines=self.lines and self.lines.take(rows, backwards),
            lengths=self.lengths[rows],
            bearings=bearings,
        )


def table_rows(table: Table, rows: Ints) -> Table:
    """Return some rows of a table, which may be that of a layer with no fields at all."""
    frame = table.frame[rows] if table.names else table.frame
    return attrs.evolve(table, frame=frame, lines=table.lines[rows])
