"""Trees over labels, and the inputs that carry one to the oracle."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from margem import CompositionError, Fact, Floats, Ints

INDEPENDENT = Fact("independent labels")
"""What the task gives when no labels are linked."""
PER_LABEL = Fact("a weight vector for each label")
"""What a feature map gives if each label scores the same row with weights of its own.

`features` must then list the same values for each label, in the same order and each index once.
"""


class Tree(NamedTuple):
    """A forest. `order` lists parents before their children, and a root's parent is -1."""

    order: Ints
    parents: Ints


class Linked(NamedTuple):
    """The input of one example."""

    row: Any
    tree: Tree


class LinkedRows(Sequence[Any]):
    def __init__(self, rows: Sequence[Any], tree: Tree) -> None:
        self.rows, self.tree = rows, tree

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Linked]:
        return (Linked(row, self.tree) for row in self.rows)

    def __getitem__(self, number: Any) -> Any:
        kind = LinkedRows if isinstance(number, slice) else Linked
        return kind(self.rows[number], self.tree)


def rooted(count: int, links: Iterable[Sequence[int]]) -> Tree:
    """Hang each group of linked labels from its first. Links that close a cycle are refused."""
    pairs = {(min(link), max(link)) for link in links}
    neighbours: list[list[int]] = [[] for _ in range(count)]
    for first, second in sorted(pairs):
        neighbours[first].append(second)
        neighbours[second].append(first)
    parents: dict[int, int] = {}
    for root in range(count):
        stack = [(root, -1)]
        while stack:
            label, parent = stack.pop()
            if label not in parents:
                parents[label] = parent
                stack += [(child, label) for child in neighbours[label]]
    if sum(parent >= 0 for parent in parents.values()) != len(pairs):
        raise CompositionError("links must form a tree, but these have a cycle; remove one")
    return Tree(np.array(list(parents), np.int64), np.array([parents[n] for n in range(count)]))


def chow_liu(batches: Iterable[np.ndarray]) -> list[tuple[int, int]]:
    """Return the tree of most mutual information between labels (Chow and Liu 1968), by Prim."""
    total, both = 0, np.zeros(())
    for marks in batches:
        table = marks.astype(float)
        total, both = total + len(table), both + table.T @ table
    information = _mutual_information(total, both)
    count = len(information)
    outside = np.arange(count) > 0
    best, nearest, links = information[0].copy(), np.zeros(count, int), []
    for _ in range(count - 1):
        label = int(np.where(outside, best, -np.inf).argmax())
        links.append((int(nearest[label]), label))
        outside[label] = False
        closer = information[label] > best
        best[closer], nearest[closer] = information[label, closer], label
    return links


def _mutual_information(total: int, both: Floats) -> Floats:
    """Work from the count of rows, and of those in which each pair of labels is on."""
    on = both.diagonal()
    off, only_first = total - on, on[:, None] - both
    cells = (
        (both, on, on),
        (only_first, on, off),
        (only_first.T, off, on),
        (off - only_first, off, off),
    )
    information = np.zeros_like(both)
    for joint, first, second in cells:
        ratio = np.maximum(joint * total, 1) / np.maximum(np.outer(first, second), 1)
        information += joint / total * np.log(ratio)
    return information
