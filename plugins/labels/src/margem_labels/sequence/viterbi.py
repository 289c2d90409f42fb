"""The best taggings of a sentence, by dynamic programming (Viterbi 1967).

    best[t, b] = score[t, b] + max over a of (best[t - 1, a] + link[a, b])

The forward sweep keeps only these maxima, so it vectorises; the way back finds each argument
again. Further taggings come from an A* search backwards over the same table, whose entries are
exact estimates (Soong and Huang 1991).
"""

import heapq
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from margem import Floats, InputError, Ints, Oracle, compiled
from margem_labels.sequence.sentence import Sentence


class Viterbi(Oracle):
    """The best tags for a sentence, exactly, with no forbidden transition."""

    structure = "sequence"
    gives = {"exact", "k-best"}

    def best(self, x: Sentence, scores: Floats) -> Ints:
        tags = np.empty(x.length, np.int64)
        if not _decode(scores, x.barriers, tags):
            raise InputError(
                f"no tagging of {x.length} tokens has a finite score; "
                "allow more transitions, or scale the features down if they are huge"
            )
        return tags

    def k_best(self, x: Sentence, scores: Floats, k: int) -> Sequence[Ints]:
        if not x.length:
            return [self.best(x, scores)][:k]
        best, links = _forward(scores, x.barriers, x.length)
        return list(itertools.islice(_ranked(best, links, scores), k))


def _ranked(best: Floats, links: Floats, scores: Floats) -> Any:
    length, n_tags = best.shape
    order = itertools.count()
    heap = [(0.0, length, 0, 0.0, (n_tags,))]
    while heap:
        _, t, _, after, tail = heapq.heappop(heap)
        if t == 0:
            yield np.array(tail[:-1])
            continue
        for tag in range(n_tags):
            rest = after + links[tag, tail[0]]
            if (total := best[t - 1, tag] + rest) > -np.inf:
                rest += scores[(t - 1) * n_tags + tag]
                heapq.heappush(heap, (-total, t - 1, next(order), rest, (tag, *tail)))


@compiled
def _decode(scores: Floats, barriers: Floats, tags: Ints) -> bool:
    length, n_tags = len(tags), len(barriers) - 1
    best, links = _forward(scores, barriers, length)
    following = n_tags
    for t in range(length - 1, -1, -1):
        top, choice = -np.inf, 0
        for tag in range(n_tags):
            total = best[t, tag] + links[tag, following]
            if total > top:
                top, choice = total, tag
        if not -np.inf < top < np.inf:
            return False
        tags[t] = following = choice
    return True


@compiled
def _forward(scores: Floats, barriers: Floats, length: int) -> tuple[Floats, Floats]:
    side = len(barriers)
    n_tags = side - 1
    if len(scores) != length * n_tags + side * side:
        raise ValueError("the scores do not fit the sentence")
    links, best = np.empty((side, side)), np.empty((length, n_tags))
    for a in range(side):
        for b in range(side):
            links[a, b] = scores[length * n_tags + a * side + b] + barriers[a, b]
    for t in range(length):
        for b in range(n_tags):
            best[t, b] = -np.inf if t else links[n_tags, b]
        for a in range(n_tags if t else 0):
            before = best[t - 1, a]
            for b in range(n_tags):
                best[t, b] = max(best[t, b], before + links[a, b])
        for b in range(n_tags):
            best[t, b] += scores[t * n_tags + b]
    return best, links
