"""Max-product on a forest of on/off labels.

With L labels, part l is label l on, and part L + l is label l off. If there are links, part
2L + 4l + 2a + b is label l in state b under a parent in state a.
"""

import heapq
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from margem import Floats, Ints, Oracle, Sparse, compiled
from margem_labels.multilabel.tree import Linked


class LabelTree(Oracle):
    """Find the best set of labels exactly, in time linear in their number."""

    structure = "label-tree"
    gives = {"exact"}

    def best(self, x: Linked, scores: Floats) -> np.ndarray:
        return _best(scores, *x.tree)

    def best_many(self, inputs: Sequence[Any], chunk: Ints, scores: Iterable[Floats]) -> Any:
        table = scores if isinstance(scores, np.ndarray) else np.array(list(scores))
        return _best_many(table, *inputs[int(chunk[0])].tree)

    def k_best(self, x: Linked, scores: Floats, k: int) -> Sequence[np.ndarray]:
        """Rank outputs by the places where they go against the best choice on the way down.

        Each such turn loses a known amount. An output's successors add one later turn.
        """
        leads = _leads(scores, *x.tree)
        found: list[np.ndarray] = []
        queue: list[tuple[float, tuple[int, ...]]] = [(0.0, ())]
        while queue and len(found) < k:
            lost, turns = heapq.heappop(queue)
            states, losses = np.empty(len(leads), np.uint8), np.empty(len(leads))
            _descend(leads, *x.tree, np.array(turns, np.int64), states, losses)
            found.append(states)
            first = turns[-1] + 1 if turns else 0
            for place in (first + losses[first:].argsort(kind="stable")[: k - len(found)]).tolist():
                heapq.heappush(queue, (lost + losses[place], (*turns, place)))
        return found


@compiled
def parts_of(states: np.ndarray, parents: Ints) -> Sparse:
    count = end = len(states)
    parts, amounts = np.empty(2 * count, np.int64), np.empty(2 * count)
    for label in range(count):
        state, parent = np.int64(states[label]), parents[label]
        parts[label], amounts[label] = label if state else count + label, 1.0
        if parent >= 0:
            parts[end], amounts[end] = 2 * count + 4 * label + 2 * states[parent] + state, 1.0
            end += 1
    return parts[:end], amounts[:end]


@compiled
def _leads(scores: Floats, order: Ints, parents: Ints) -> Floats:
    """Return what each label's subtree gains if the label is on, for each state of its parent."""
    count = len(order)
    if len(scores) != 2 * count and len(scores) != 6 * count:
        raise ValueError("the scores do not fit the labels")
    leads = np.empty((count, 2))
    for label in range(count):
        leads[label, 0] = leads[label, 1] = scores[label] - scores[count + label]
    for place in range(count - 1, -1, -1):
        label, parent = order[place], parents[order[place]]
        if parent >= 0 and len(scores) > 2 * count:
            link, own = scores[2 * count + 4 * label :], leads[label, 0]
            leads[label, 0], leads[label, 1] = own + link[1] - link[0], own + link[3] - link[2]
            message = max(link[2], own + link[3]) - max(link[0], own + link[1])
            leads[parent, 0] += message
            leads[parent, 1] += message
    return leads


@compiled
def _descend(
    leads: Floats, order: Ints, parents: Ints, turns: Ints, states: np.ndarray, losses: Floats
) -> None:
    """Set each label as its lead says, but the other way at the places in `turns`."""
    taken = 0
    for place in range(len(order)):
        label = order[place]
        lead = leads[label, 1 if parents[label] >= 0 and states[parents[label]] else 0]
        turn = taken < len(turns) and turns[taken] == place
        states[label], losses[place] = (lead > 0) != turn, abs(lead)
        taken += turn


@compiled
def _best(scores: Floats, order: Ints, parents: Ints) -> np.ndarray:
    states = np.empty(len(order), np.uint8)
    leads = _leads(scores, order, parents)
    _descend(leads, order, parents, order[:0], states, np.empty(len(order)))
    return states


@compiled
def _best_many(table: Floats, order: Ints, parents: Ints) -> np.ndarray:
    states = np.empty((len(table), len(order)), np.uint8)
    for row in range(len(table)):
        best = _best(table[row], order, parents)
        for label in range(len(order)):
            states[row, label] = best[label]
    return states
