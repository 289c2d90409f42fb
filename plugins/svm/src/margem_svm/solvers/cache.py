"""A cache of the columns of K that were used last; most rows are optimised several times."""

import numpy as np

from margem import Floats, Ints, compiled
from margem_svm.solvers.gram import Gram, finite

_TILE = 2**17
_BAND = 2**13
_LEAST_BYTES, _MOST_BYTES = 2**25, 2**29


class Cache:
    """Columns of K[rows, rows], each stored as one line of a table.

    Touching fresh memory takes time too, so the table is larger where columns cost more.
    """

    def __init__(self, gram: Gram, single: bool, count: int) -> None:
        self.gram, self.single, dtype = gram, single, np.dtype(np.float32 if single else float)
        sample = gram.rows[:: 1 + gram.rows.shape[0] // 64]
        self._entries = (sample != 0).sum() / sample.shape[0]
        wanted = count * (512 + 12 * self._entries) * dtype.itemsize
        budget = int(min(max(wanted, _LEAST_BYTES), _MOST_BYTES))
        self._memory = np.empty(min(budget // dtype.itemsize, count**2), dtype)
        self.rows = np.empty(0, np.int64)
        self.computed = 0

    def restrict(self, rows: Ints) -> None:
        """Serve these rows from now on, and forget the columns of any others."""
        if rows is not self.rows:
            lines = min(len(self._memory) // len(rows), len(rows))
            self.rows = rows
            self._table = self._memory[: lines * len(rows)].reshape(lines, len(rows))
            self._line_of, self._column_of = np.full(len(rows) + 1, -1), np.full(lines, -1)
            self._last_used, self._filled, self._clock = np.zeros(lines, np.int64), 0, 0

    @property
    def worth_keeping(self) -> bool:
        """Whether it holds every column so far, and they would cost much to compute again."""
        return self._entries > 200 and 4 * self._filled < 3 * len(self._table)

    def times(self, columns: Ints, factors: Floats) -> Floats:
        """Return K[rows, rows[columns]] @ factors."""
        count, total = len(self.rows), np.zeros(len(self.rows))
        if len(columns) > len(self._table):
            self.computed += count * len(columns)
            return self.gram.times(self.rows, self.rows[columns], factors, self.single)
        missing = self._place(columns)
        lines, new_lines = self._line_of[columns], self._line_of[missing]
        left, right = self.gram.sides(self.single)
        new, width = left[self.rows[missing]], min(_TILE // max(len(missing), 1), _BAND)
        bands = 2 * -(-count // (2 * _BAND))

        def fill(band: int) -> None:
            begin, end = count * band // bands, count * (band + 1) // bands
            for start in range(begin, end, width) if len(missing) else ():
                tile = self.gram.kernel.against(right[self.rows[start : min(start + width, end)]])
                _store(np.ascontiguousarray(tile(new)), self._table, new_lines, start)
            _combine(self._table, lines, factors, begin, total[begin:end])

        if count * (len(columns) + 8 * len(missing)) > 2**21:
            self.gram.threads.each(fill, range(bands))
        else:
            for band in range(bands):
                fill(band)
        self.computed += count * len(missing)
        return finite(total)

    def _place(self, columns: Ints) -> Ints:
        """Give each column a line, in place of those unused for longest; return the new ones."""
        self._clock += 1
        lines = self._line_of[columns]
        self._last_used[lines[lines >= 0]] = self._clock
        missing = columns[lines < 0]
        freed = np.arange(self._filled, self._filled + len(missing))
        if self._filled + len(missing) > len(self._table):
            freed = np.argpartition(self._last_used, len(missing) - 1)[: len(missing)]
        self._filled += len(missing)
        self._line_of[self._column_of[freed]] = -1  # An empty line names the spare last entry.
        self._line_of[missing], self._column_of[freed] = freed, missing
        self._last_used[freed] = self._clock
        return missing


@compiled
def _store(tile: np.ndarray, table: np.ndarray, lines: Ints, start: int) -> None:
    for k in range(len(lines)):
        source, line = tile[k], table[lines[k], start:]
        for j in range(len(source)):
            line[j] = source[j]


@compiled(reorder=True)
def _combine(table: np.ndarray, lines: Ints, factors: Floats, start: int, total: Floats) -> None:
    """Add up lines of the table, four at a time, in double precision."""
    last = len(lines) - 1
    for k in range(0, len(lines), 4):
        a, b = table[lines[k], start:], table[lines[min(k + 1, last)], start:]
        c, d = table[lines[min(k + 2, last)], start:], table[lines[min(k + 3, last)], start:]
        p, q = factors[k], factors[min(k + 1, last)] * (k + 1 <= last)
        r, s = (
            factors[min(k + 2, last)] * (k + 2 <= last),
            factors[min(k + 3, last)] * (k + 3 <= last),
        )
        for j in range(len(total)):
            total[j] += p * a[j] + q * b[j] + r * c[j] + s * d[j]
