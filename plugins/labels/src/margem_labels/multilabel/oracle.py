"""Max-product on a forest of on/off labels.

With L labels, part l is label l on, and part L + l is label l off. If there are links, part
2L + 4l + 2a + b is label l in state b under a parent in state a.
"""

import functools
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
        states = np.empty(len(x.tree.order), np.uint8)
        best_states(scores, *x.tree, np.empty((len(states), 2)), states)
        return states

    def best_many(self, inputs: Sequence[Any], chunk: Ints, scores: Iterable[Floats]) -> Any:
        table = scores if isinstance(scores, np.ndarray) else np.array(list(scores))
        return _best_many(table, *inputs[int(chunk[0])].tree)

    def k_best(self, x: Linked, scores: Floats, k: int) -> Sequence[np.ndarray]:
        """Rank outputs by the places where they go against the best choice on the way down.

        Each such turn loses a known amount. An output's successors add one later turn.
        """
        leads = np.empty((len(x.tree.order), 2))
        _pass_up(scores, *x.tree, leads)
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


@functools.cache
def _ones(count: int) -> Floats:
    return np.ones(count)


def parts_of(states: np.ndarray, parents: Ints) -> Sparse:
    parts = np.empty(2 * len(states), np.int64)
    count = list_parts(states, parents, parts)
    return parts[:count], _ones(count)


@compiled(borrows=True)
def list_parts(states: np.ndarray, parents: Ints, parts: Ints) -> int:
    """List the part of each label, and then of each link; count them."""
    count = end = len(states)
    for label in range(count):
        state, parent = np.int64(states[label]), parents[label]
        parts[label] = label if state else count + label
        if parent >= 0:
            parts[end] = 2 * count + 4 * label + 2 * states[parent] + state
            end += 1
    return end


@compiled(borrows=True)
def best_states(
    scores: Floats, order: Ints, parents: Ints, leads: Floats, states: np.ndarray
) -> None:
    """Fill in the best state of each label. `leads` is room for the messages."""
    _pass_up(scores, order, parents, leads)
    _descend(leads, order, parents, order[:0], states, scores[:0])


@compiled(borrows=True)
def _pass_up(scores: Floats, order: Ints, parents: Ints, leads: Floats) -> None:
    """Fill in what each label's subtree gains if the label is on, for each state of its parent."""
    count = len(order)
    if len(scores) != 2 * count and len(scores) != 6 * count:
        raise ValueError("the scores do not fit the labels")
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


@compiled(borrows=True)
def _descend(
    leads: Floats, order: Ints, parents: Ints, turns: Ints, states: np.ndarray, losses: Floats
) -> None:
    """Set each label as its lead says, but the other way at the places in `turns`.

    Unless `losses` is empty, it gets what a turn at each place would lose.
    """
    taken = 0
    for place in range(len(order)):
        label = order[place]
        lead = leads[label, 1 if parents[label] >= 0 and states[parents[label]] else 0]
        turn = taken < len(turns) and turns[taken] == place
        states[label] = (lead > 0) != turn
        if len(losses):
            losses[place] = abs(lead)
        taken += turn


@compiled
def _best_many(table: Floats, order: Ints, parents: Ints) -> np.ndarray:
    count = len(order)
    states, leads = np.empty((len(table), count), np.uint8), np.empty((count, 2))
    for row in range(len(table)):
        best_states(table[row], order, parents, leads, states[row])
    return states
