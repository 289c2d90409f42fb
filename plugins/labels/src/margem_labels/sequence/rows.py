"""The feature rows of a sentence's tokens, and the two products that a chain takes of them."""

from typing import NamedTuple

import numpy as np

from margem import Floats, Ints, Matrix, Sparse, compiled, prefetch

ONES = np.ones(1)
"""Stands for the values where all are 1."""


class Rows(NamedTuple):
    """Token t has the features `starts[t]:starts[t + 1]` of two arrays that sentences share."""

    starts: Ints
    columns: np.ndarray
    values: Floats
    dense: Floats | None = None
    """The same rows, if they came as an array."""

    def entries(self) -> tuple[Floats, np.ndarray]:
        """Return the values and the columns of this sentence alone."""
        span = slice(self.starts[0], self.starts[-1])
        columns, shared = self.columns[span], len(self.values) == 1
        return self.values.repeat(len(columns)) if shared else self.values[span], columns

    def matrix(self, width: int) -> Matrix:
        if self.dense is not None:
            return self.dense
        from scipy.sparse import csr_array

        arrays = *self.entries(), self.starts - self.starts[0]
        matrix = csr_array(arrays, shape=(len(self.starts) - 1, width), copy=True)
        matrix.sum_duplicates()
        return matrix

    def keeping(self, numbers: np.ndarray) -> "Rows":
        """Give the entries these columns instead, and drop those that get -1."""
        places = np.flatnonzero(numbers >= 0)
        values = self.values if self.values is ONES else self.values[places]
        return Rows(_kept_starts(self.starts, numbers), numbers[places], values)

    def split(self, lengths: Ints) -> list["Rows"]:
        """Return the rows of each sentence."""
        starts, columns, values, _ = self
        bounds = zip(lengths.tolist(), lengths.cumsum().tolist(), strict=True)
        return [Rows(starts[end - length : end + 1], columns, values) for length, end in bounds]


def of_matrices(matrices: list[Matrix], width: int) -> list[Rows]:
    """Return the rows of checked matrices. Dense ones are not copied."""
    if all(isinstance(matrix, np.ndarray) for matrix in matrices):
        longest = max(map(len, matrices), default=0)
        starts = np.arange(longest + 1) * width
        columns = np.tile(np.arange(width, dtype=np.int32), longest)
        tables = [matrix if matrix.flags.writeable else matrix.copy() for matrix in matrices]
        return [Rows(starts[: len(table) + 1], columns, table.ravel(), table) for table in tables]
    from scipy.sparse import csr_array, vstack

    whole = vstack([csr_array(matrix) for matrix in matrices], "csr")
    rows = Rows(whole.indptr.astype(np.int64), whole.indices.astype(np.int32), whole.data)
    return rows.split(np.array([matrix.shape[0] for matrix in matrices]))


def mean_squares(sentences: list[Rows]) -> float:
    """Return the mean squared length of a row. Values are cut to 1, as learners rescale them."""
    total = sum(np.minimum(x.entries()[0] ** 2, 1.0).sum() for x in sentences)
    return float(total / max(1, sum(len(x.starts) - 1 for x in sentences)))


@compiled
def _kept_starts(starts: Ints, numbers: np.ndarray) -> Ints:
    kept = np.empty(len(starts), np.int64)
    kept[0] = count = 0
    for t in range(len(starts) - 1):
        for k in range(starts[t], starts[t + 1]):
            count += numbers[k] >= 0
        kept[t + 1] = count
    return kept


@compiled(borrows=True)
def score(
    starts: Ints, columns: np.ndarray, values: Floats, weights: Floats, n_tags: int, scores: Floats
) -> None:
    """Add up the weights of each token's features for each tag; the links' weights follow.

    So that the inner loop is all vector instructions, features go four at a time and the tags
    run on to a multiple of four. What spills into the next token's scores is overwritten.
    """
    length, padded, step = len(starts) - 1, (n_tags + 3) // 4 * 4, int(len(values) > 1)
    for t in range(length):
        for ahead in range(starts[min(t + 2, length) if t else 0], starts[min(t + 3, length)]):
            for tag in (0, min(8, n_tags - 1), min(16, n_tags - 1), n_tags - 1):
                prefetch(weights, columns[ahead] * n_tags + tag)
        total, last = scores[t * n_tags :], starts[t + 1] - 1
        for tag in range(padded):
            total[tag] = 0.0
        for h in range(starts[t], last + 1, 4):
            i, j, k = min(h + 1, last), min(h + 2, last), min(h + 3, last)
            a, b = weights[columns[h] * n_tags :], weights[columns[i] * n_tags :]
            c, d = weights[columns[j] * n_tags :], weights[columns[k] * n_tags :]
            p, q = values[h * step], values[i * step] * (i > h)
            r, s = values[j * step] * (j > i), values[k * step] * (k > j)
            for tag in range(padded):
                total[tag] += (p * a[tag] + q * b[tag]) + (r * c[tag] + s * d[tag])
    total = scores[length * n_tags :]
    links = weights[len(weights) - len(total) :]
    for link in range(len(total)):
        total[link] = links[link]


@compiled
def features(
    starts: Ints,
    columns: np.ndarray,
    values: Floats,
    parts: Ints,
    amounts: Floats,
    n_tags: int,
    width: int,
) -> Sparse:
    """Place each token's row in the weights of its tag, and each link in its own weight."""
    first_link, count, step = (len(starts) - 1) * n_tags, 0, int(len(values) > 1)
    for part in parts:
        if not 0 <= part < first_link + (n_tags + 1) * (n_tags + 1):
            raise ValueError("the parts do not fit the sentence")
        count += starts[part // n_tags + 1] - starts[part // n_tags] if part < first_link else 1
    index, value, end = np.empty(count, np.int64), np.empty(count), 0
    for p in range(len(parts)):
        if parts[p] >= first_link:
            index[end], value[end] = width * n_tags + parts[p] - first_link, amounts[p]
            end += 1
            continue
        t, tag = parts[p] // n_tags, parts[p] % n_tags
        for k in range(starts[t], starts[t + 1]):
            index[end], value[end] = columns[k] * n_tags + tag, amounts[p] * values[k * step]
            end += values[k * step] != 0.0
    return index[:end], value[:end]
