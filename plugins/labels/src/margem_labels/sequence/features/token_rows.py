"""The feature rows of a sentence's tokens, and the two products that a chain takes of them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from margem import Floats, Ints, Matrix, Sparse, compiled, prefetch
from margem_labels.sequence.lanes import WIDTH, add, load, spread, store, times

_BINS = 2**15

ONES = np.ones(1)
"""Stands for the values where all are 1."""


class TokenRows(NamedTuple):
    """Token t has the features `starts[t]:starts[t + 1]` of two arrays that sentences share."""

    starts: Ints
    columns: np.ndarray
    values: Floats
    dense: Floats | None = None
    """The same rows, if they came as an array."""
    full: bool = False
    """Whether the entries are the whole of that array, zeros and all."""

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

    def keeping(self, numbers: np.ndarray) -> TokenRows:
        """Give the entries these columns instead, and drop those that get -1, in place."""
        _keep(self.starts, numbers, self.values, self.columns)
        return self

    def split(self, lengths: Ints) -> list[TokenRows]:
        """Return the rows of each sentence."""
        starts, columns, values = self[:3]
        bounds = zip(lengths.tolist(), lengths.cumsum().tolist(), strict=True)
        return [
            TokenRows(starts[end - length : end + 1], columns, values) for length, end in bounds
        ]


def of_matrices(matrices: list[Matrix], width: int) -> list[TokenRows]:
    """Return the rows of checked matrices. Dense ones are not copied."""
    if all(isinstance(matrix, np.ndarray) for matrix in matrices):
        longest = max(map(len, matrices), default=0)
        starts = np.arange(longest + 1) * width
        columns = np.tile(np.arange(width, dtype=np.int32), longest)
        tables = [matrix if matrix.flags.writeable else matrix.copy() for matrix in matrices]
        return [
            TokenRows(starts[: len(table) + 1], columns, table.ravel(), table, True)
            for table in tables
        ]
    from scipy.sparse import csr_array, vstack

    whole = vstack([csr_array(matrix) for matrix in matrices], "csr")
    rows = TokenRows(whole.indptr.astype(np.int64), whole.indices.astype(np.int32), whole.data)
    return rows.split(np.array([matrix.shape[0] for matrix in matrices]))


def without_zeros(sentences: list[TokenRows]) -> list[TokenRows]:
    """Drop the zeros from the entries of arrays that are mostly zero, which saves on each pass."""
    sample = [x.values for x in sentences[:: len(sentences) // 64 + 1]]
    if not sentences[0].full or 3 * sum(map(np.count_nonzero, sample)) >= sum(map(len, sample)):
        return sentences
    lengths = np.array([len(x.starts) - 1 for x in sentences])
    starts, tokens = np.zeros(lengths.sum() + 1, np.int64), 0
    room = sum(len(x.values) for x in sentences) + 2  # Pages that are not written cost nothing.
    columns, values = np.empty(room, np.int32), np.empty(room)
    for x in sentences:
        tokens += _append_nonzeros(x.dense, starts[tokens:], columns, values)
    lean = TokenRows(starts, columns, values).split(lengths)
    return [TokenRows(*own[:3], x.dense) for own, x in zip(lean, sentences, strict=True)]


def batch(sentences: Sequence[TokenRows]) -> tuple[TokenRows, Ints]:
    """Return the rows of several sentences. Number n has `starts[bounds[n]:bounds[n + 1]]`."""
    first, starts = sentences[0], [x[0] for x in sentences]
    bounds, joined = np.cumsum([0, *map(len, starts)]), np.concatenate(starts)
    if not first.full:
        return TokenRows(joined, first.columns, first.values), bounds
    table = np.concatenate([x[3] for x in sentences])
    tokens_before = bounds[:-1] - np.arange(len(sentences))
    joined += (tokens_before * table.shape[1]).repeat(np.diff(bounds))
    return of_matrices([table], table.shape[1])[0]._replace(starts=joined), bounds


def mean_squares(batches: Iterable[list[TokenRows]]) -> tuple[float, float]:
    """Return the mean squared length of a row, with values cut to the median size, and to 1.

    The median is taken as at least 1. Without a cut, one large column would hide all the others.
    Squares are counted in bins by their leading bits, so that no order of the sentences matters.
    """
    tokens, (counts, sums) = 0, np.zeros((2, _BINS))
    for sentences in batches:
        tokens += sum(len(x.starts) - 1 for x in sentences)
        for values, repeats in _runs_of_values(sentences):
            squares = np.square(values[values != 0])
            bins = squares.view(np.int64) >> 48
            counts += repeats * np.bincount(bins, None, _BINS)
            sums += repeats * np.bincount(bins, squares, _BINS)
    middle = counts.cumsum().searchsorted(counts.sum() / 2)
    caps = max(sums[middle] / max(counts[middle], 1), 1.0), 1.0
    usual, capped = (np.minimum(sums, cap * counts).sum() / max(tokens, 1) for cap in caps)
    return float(usual), float(capped)


def _runs_of_values(sentences: list[TokenRows]) -> Iterator[tuple[Floats, int]]:
    """Yield the values of a batch in runs, with the number of times that each run occurs."""
    if sentences[0].full:
        for at in range(0, len(sentences), 256):
            yield np.concatenate([x.values for x in sentences[at : at + 256]]), 1
    elif len(values := sentences[0].values) == 1:
        yield values, int(sentences[-1].starts[-1])
    else:
        yield values[: sentences[-1].starts[-1]], 1


@compiled(borrows=True)
def _append_nonzeros(table: Any, starts: Ints, columns: np.ndarray, values: Floats) -> int:
    end = starts[0]
    for t in range(len(table)):
        for column in range(table.shape[1]):
            columns[end], values[end] = column, table[t, column]
            end += table[t, column] != 0.0
        starts[t + 1] = end
    return len(table)


@compiled(borrows=True)
def _keep(starts: Ints, numbers: np.ndarray, values: Floats, columns: np.ndarray) -> None:
    count = begin = 0
    for t in range(len(starts) - 1):
        for k in range(begin, starts[t + 1]):
            columns[count] = number = numbers[k]
            if len(values) > 1:
                values[count] = values[k]
            count += number >= 0
        begin, starts[t + 1] = starts[t + 1], count


@compiled(borrows=True)
def score(
    starts: Ints, columns: np.ndarray, values: Floats, weights: Floats, n_tags: int, scores: Floats
) -> None:
    """Add up the weights of each token's features for each tag; the links' weights follow.

    The last lanes run past the tags. With two tags or more, the links give them room in both
    arrays, and what spills into later scores is overwritten.
    """
    length, step = len(starts) - 1, int(len(values) > 1)
    for t in range(length):
        for ahead in range(starts[min(t + 2, length) if t else 0], starts[min(t + 3, length)]):
            row = columns[np.uint64(ahead)] * n_tags
            for tag in (0, min(8, n_tags - 1), min(16, n_tags - 1), n_tags - 1):
                prefetch(weights, row + tag)
        for tag in range(0, n_tags, WIDTH):
            sums = spread(0.0)
            for k in range(np.uint64(starts[t]), np.uint64(starts[t + 1])):
                own = load(weights, columns[k] * n_tags + tag)
                sums = add(sums, times(own, spread(values[k if step else np.uint64(0)])))
            store(scores, t * n_tags + tag, sums)
    total = scores[length * n_tags :]
    links = weights[len(weights) - len(total) :]
    for link in range(len(total)):
        total[link] = links[link]


@compiled(borrows=True)
def score_all(
    starts: Ints, columns: np.ndarray, values: Floats, bounds: Ints, weights: Floats, n_tags: int,
    firsts: Ints, scores: Floats,
) -> None:  # fmt: skip
    """Score each sentence of a batch."""
    for n in range(len(bounds) - 1):
        own = scores[firsts[n] : firsts[n + 1]]
        score(starts[bounds[n] : bounds[n + 1]], columns, values, weights, n_tags, own)


@compiled(borrows=True)
def follow_with_links(tokens: Floats, links: Floats, firsts: Ints, scores: Floats) -> None:
    """Lay out each sentence's run of the tokens' scores, and the links' after it."""
    for n in range(len(firsts) - 1):
        own, source = scores[firsts[n] : firsts[n + 1]], tokens[firsts[n] - n * len(links) :]
        for k in range(len(own) - len(links)):
            own[k] = source[k]
        tail = own[len(own) - len(links) :]
        for k in range(len(links)):
            tail[k] = links[k]


@compiled
def features(
    starts: Ints, columns: np.ndarray, values: Floats, parts: Ints, amounts: Floats, n_tags: int,
    width: int,
) -> Sparse:  # fmt: skip
    """Place each token's row in the weights of its tag, and each link in its own weight."""
    count = _entries(starts, parts, n_tags)
    index, value = np.empty(count, np.int64), np.empty(count)
    end = _place(starts, columns, values, parts, amounts, n_tags, width, index, value)
    return index[:end], value[:end]


@compiled
def features_all(
    starts: Ints, columns: np.ndarray, values: Floats, bounds: Ints, firsts: Ints, parts: Ints,
    amounts: Floats, n_tags: int, width: int,
) -> tuple[Ints, Ints, Floats]:  # fmt: skip
    """Do the same for each sentence of a batch and its row of parts."""
    count, ends = 0, np.zeros(len(bounds), np.int64)
    for n in range(len(bounds) - 1):
        count += _entries(
            starts[bounds[n] : bounds[n + 1]], parts[firsts[n] : firsts[n + 1]], n_tags
        )
    index, value = np.empty(count, np.int64), np.empty(count)
    for n in range(len(bounds) - 1):
        own, row, end = starts[bounds[n] : bounds[n + 1]], slice(firsts[n], firsts[n + 1]), ends[n]
        ends[n + 1] = end + _place(
            own, columns, values, parts[row], amounts[row], n_tags, width, index[end:], value[end:]
        )
    return ends, index[: ends[-1]], value[: ends[-1]]


@compiled(inner=True)
def _entries(starts: Ints, parts: Ints, n_tags: int) -> int:
    first_link, count = (len(starts) - 1) * n_tags, 0
    for part in parts:
        if not 0 <= part < first_link + (n_tags + 1) * (n_tags + 1):
            raise ValueError("the parts do not fit the sentence")
        count += starts[part // n_tags + 1] - starts[part // n_tags] if part < first_link else 1
    return count


@compiled(inner=True)
def _place(
    starts: Ints, columns: np.ndarray, values: Floats, parts: Ints, amounts: Floats, n_tags: int,
    width: int, index: Ints, value: Floats,
) -> int:  # fmt: skip
    first_link, end, step = (len(starts) - 1) * n_tags, 0, int(len(values) > 1)
    for p in range(len(parts)):
        if parts[p] >= first_link:
            index[end], value[end] = width * n_tags + parts[p] - first_link, amounts[p]
            end += 1
            continue
        t, tag = parts[p] // n_tags, parts[p] % n_tags
        amount = amounts[p]
        for k in range(np.uint64(starts[t]), np.uint64(starts[t + 1])):
            at, entry = np.uint64(end), values[k * np.uint64(step)]
            index[at], value[at] = columns[k] * n_tags + tag, amount * entry
            end += entry != 0.0
    return end
