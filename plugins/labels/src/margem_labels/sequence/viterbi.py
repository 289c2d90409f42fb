"""The best taggings of a sentence, by dynamic programming (Viterbi 1967).

    best[t, b] = score[t, b] + max over a of (best[t - 1, a] + link[a, b])

The forward sweep keeps only these maxima, so it vectorises; the way back finds each argument
again. Further taggings come from a best-first search backwards, for which the same table is an
exact estimate of the rest (Soong and Huang 1991).
"""

import heapq
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from margem import Floats, InputError, Ints, Oracle, compiled, sparse
from margem_labels.sequence.lanes import WIDTH, add, larger, load, spread, store
from margem_labels.sequence.sentence import Sentence


class Viterbi(Oracle):
    """The best tags for a sentence, exactly, with no forbidden transition."""

    structure = "sequence"
    gives = {"exact"}

    def best(self, x: Sentence, scores: Floats) -> Ints:
        tags = np.empty(x.length, np.int64)
        if not _decode(scores, x.barriers, tags):
            raise _impossible(x.length)
        return tags

    def best_many(
        self, inputs: Sequence[Sentence], chunk: Ints, scores: Iterable[Floats]
    ) -> Sequence[Ints]:
        """Decode packed scores in one compiled call, unless a subclass decodes in its own way."""
        if not isinstance(scores, sparse.Packed) or type(self).best is not Viterbi.best:
            return super().best_many(inputs, chunk, scores)
        bounds = np.cumsum([0, *(inputs[number].length for number in chunk.tolist())])
        tags = np.empty(bounds[-1], np.int64)
        if stuck := _decode_all(*scores.arrays, inputs[int(chunk[0])].barriers, bounds, tags):
            raise _impossible(stuck)
        return [tags[begin:end] for begin, end in pairwise(bounds.tolist())]

    def k_best(self, x: Sentence, scores: Floats, k: int) -> list[Ints]:
        """Split the taggings by the last token at which they leave one already found."""
        if not x.length:
            return [self.best(x, scores)][:k]
        best, links = _forward(scores, x.barriers, x.length)
        found: list[Ints] = []
        edge = np.full(x.length + 1, len(links) - 1)
        heap = [(0.0, 0, x.length, edge[-1], edge)]
        while heap and len(found) < k:
            behind, _, place, tag, parent = heapq.heappop(heap)
            tags = parent.copy()
            tags[place] = tag
            if not _trace(best, links, tags, place, tag):
                raise _impossible(x.length)
            found.append(tags[:-1])
            if wanted := k - len(found):
                costs = _detours(best, links, tags, place)
                for number in _smallest(costs, wanted):
                    branch = divmod(number, len(links) - 1)
                    order = len(found) * best.size + number
                    heapq.heappush(heap, (behind + costs[number], order, *branch, tags))
        return found


def _impossible(length: int) -> InputError:
    return InputError(
        f"no tagging of {length} token{'s' * (length != 1)} has a finite score; "
        "forbid fewer transitions, or scale the features down if they are huge"
    )


def _smallest(costs: Floats, count: int) -> list[int]:
    if not len(costs):
        return []
    order = [int(costs.argmin())] if count == 1 else costs.argsort(kind="stable")[:count].tolist()
    return [number for number in order if costs[number] < np.inf]


@compiled
def _decode(scores: Floats, barriers: Floats, tags: Ints) -> bool:
    """Fill in the tags, and say whether the sentence has a tagging."""
    best, links = _forward(scores, barriers, len(tags))
    return _trace(best, links, tags, len(tags), len(links) - 1)


@compiled
def _decode_all(starts: Ints, scores: Floats, barriers: Floats, bounds: Ints, tags: Ints) -> int:
    """Decode each sentence. Return 0, or the length of one that has no tagging."""
    for n in range(len(bounds) - 1):
        own = tags[bounds[n] : bounds[n + 1]]
        if not _decode(scores[starts[n] : starts[n + 1]], barriers, own):
            return len(own)
    return 0


@compiled
def _forward(scores: Floats, barriers: Floats, length: int) -> tuple[Floats, Floats]:
    """Return the table `best`, and the links' scores with -inf for those forbidden."""
    side = len(barriers)
    edge, padded = side - 1, (side + WIDTH - 1) // WIDTH * WIDTH
    if len(scores) != length * edge + side * side:
        raise ValueError("the scores do not fit the sentence")
    links = np.empty((side, padded))
    _lay_links(scores[length * edge :], barriers, links)
    best = np.empty((length, padded))
    _sweep(scores, links, best)
    return best, links


@compiled(inner=True)
def _lay_links(scores: Floats, barriers: Floats, links: Floats) -> None:
    side = np.uint64(len(barriers))
    for a in range(side):
        store(links, (np.int64(a) + 1) * links.shape[1] - WIDTH, spread(0.0))
        for b in range(side):
            links[a, b] = scores[a * side + b] + barriers[a, b]


@compiled(inner=True)
def _sweep(scores: Floats, links: Floats, best: Floats) -> None:
    """Fill `best` for one sentence. Its columns past the tags mean nothing."""
    edge, padded = len(links) - 1, links.shape[1]
    for t in range(len(best)):
        before = best[max(t - 1, 0)]
        for b in range(0, edge, WIDTH):
            top = spread(-np.inf) if t else load(links, edge * padded + b)
            for a in range(edge if t else 0):
                top = larger(add(spread(before[a]), load(links, a * padded + b)), top)
            if edge > 1:  # Then the links' scores leave room to read past the last token.
                store(best, t * padded + b, add(top, load(scores, t * edge + b)))
            else:
                store(best, t * padded, add(top, spread(scores[t])))


@compiled(borrows=True)
def _trace(best: Floats, links: Floats, tags: Ints, place: int, following: int) -> bool:
    """Fill in the best tags before `place`, which has the tag `following`, if there are any."""
    for t in range(place - 1, -1, -1):
        top, choice, own, later = -np.inf, 0, best[t], np.uint64(following)
        for tag in range(len(links) - 1):
            total = own[tag] + links[tag, later]
            choice = tag if total > top else choice
            top = total if total > top else top
        if not -np.inf < top < np.inf:
            return False
        tags[t] = following = choice
    return True


@compiled
def _detours(best: Floats, links: Floats, tags: Ints, place: int) -> Floats:
    """Return the score lost by each other tag of each token before `place`, keeping later tags."""
    n_tags = len(links) - 1
    costs = np.empty(place * n_tags)
    for t in range(place):
        top = best[t, tags[t]] + links[tags[t], tags[t + 1]]
        for tag in range(n_tags):
            total = best[t, tag] + links[tag, tags[t + 1]]
            costs[t * n_tags + tag] = top - total if tag != tags[t] and total <= top else np.inf
    return costs
