"""The best taggings of a sentence, by dynamic programming (Viterbi 1967).

    best[t, b] = score[t, b] + max over a of (best[t - 1, a] + link[a, b])

The forward sweep keeps only these maxima, so it vectorises; the way back finds each argument
again. Further taggings come from a best-first search backwards, for which the same table is an
exact estimate of the rest (Soong and Huang 1991).
"""

import heapq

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
            raise _impossible(x)
        return tags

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
                raise _impossible(x)
            found.append(tags[:-1])
            if wanted := k - len(found):
                costs = _detours(best, links, tags, place)
                for number in _smallest(costs, wanted):
                    branch = divmod(number, len(links) - 1)
                    order = len(found) * best.size + number
                    heapq.heappush(heap, (behind + costs[number], order, *branch, tags))
        return found


def _impossible(x: Sentence) -> InputError:
    return InputError(
        f"no tagging of {x.length} token{'s' * (x.length != 1)} has a finite score; "
        "forbid fewer transitions, or scale the features down if they are huge"
    )


def _smallest(costs: Floats, count: int) -> list[int]:
    if not len(costs):
        return []
    order = [int(costs.argmin())] if count == 1 else costs.argsort(kind="stable")[:count].tolist()
    return [number for number in order if costs[number] < np.inf]


@compiled
def _decode(scores: Floats, barriers: Floats, tags: Ints) -> bool:
    best, links = _forward(scores, barriers, len(tags))
    return _trace(best, links, tags, len(tags), len(links) - 1)


@compiled
def _forward(scores: Floats, barriers: Floats, length: int) -> tuple[Floats, Floats]:
    """Return the table `best`, and the links' scores with -inf for those forbidden."""
    side = len(barriers)
    edge, padded = side - 1, (side + 2) // 4 * 4
    if len(scores) != length * edge + side * side:
        raise ValueError("the scores do not fit the sentence")
    links, steps = np.empty((side, side)), np.empty((padded, padded))
    for a in range(side):
        row = scores[length * edge + a * side :]
        for b in range(side):
            links[a, b] = row[b] + barriers[a, b]
    for a in range(padded):
        for b in range(padded):
            steps[a, b] = links[a, b] if a < edge and b < edge else -np.inf
    best = np.empty((length, padded))
    _sweep(scores, links, steps, best)
    return best, links


@compiled(inner=True)
def _sweep(scores: Floats, links: Floats, steps: Floats, best: Floats) -> None:
    """Fill `best`, four earlier tags at a time. `steps` is `links` padded to fours with -inf."""
    edge, padded = len(links) - 1, len(steps)
    for t in range(len(best)):
        now, own = best[t], scores[t * edge :]
        for b in range(padded):
            now[b] = links[edge, b] if t == 0 and b < edge else -np.inf
        for a in range(0, padded if t else 0, 4):
            p, q, r, s = best[t - 1, a], best[t - 1, a + 1], best[t - 1, a + 2], best[t - 1, a + 3]
            from_p, from_q, from_r, from_s = steps[a], steps[a + 1], steps[a + 2], steps[a + 3]
            for b in range(padded):
                first = _larger(p + from_p[b], q + from_q[b])
                second = _larger(r + from_r[b], s + from_s[b])
                now[b] = _larger(_larger(first, second), now[b])
        for b in range(edge):
            now[b] += own[b]


@compiled(inner=True)
def _larger(first: float, second: float) -> float:
    """One instruction, which `max` with its care for NaN is not."""
    return first if first > second else second


@compiled(borrows=True)
def _trace(best: Floats, links: Floats, tags: Ints, place: int, following: int) -> bool:
    """Fill in the best tags before `place`, which has the tag `following`, if there are any."""
    for t in range(place - 1, -1, -1):
        top, choice = -np.inf, 0
        for tag in range(len(links) - 1):
            total = best[t, tag] + links[tag, following]
            if total > top:
                top, choice = total, tag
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
