"""The links of a directed graph, grouped by the node that they leave."""

from functools import cached_property
from typing import Any

import numpy as np

import margem


class Links:
    """Links `starts[n]` up to `starts[n + 1]` leave node n, and `heads` says where each goes."""

    def __init__(self, starts: Any, heads: Any) -> None:
        self.starts = np.ascontiguousarray(starts, np.int32)
        self.heads = np.ascontiguousarray(heads, np.int32)
        self.size = len(starts) - 1

    @staticmethod
    def of_pairs(tails: Any, heads: Any, size: int) -> tuple[Links, Any]:
        """Group pairs by their tails. Return the links, and the pair that each came from."""
        starts, order = np.zeros(size + 2, np.int32), np.empty(len(tails), np.int32)
        _group(np.ascontiguousarray(tails, np.int32), starts, order)
        return Links(starts[:-1], heads.take(order)), order

    @cached_property
    def tails(self) -> Any:
        return np.repeat(np.arange(self.size, dtype=np.int32), np.diff(self.starts))

    @cached_property
    def reverse(self) -> tuple[Links, Any]:
        return Links.of_pairs(self.heads, self.tails, self.size)


@margem.compiled(borrows=True)
def _group(tails: Any, starts: Any, order: Any) -> None:
    """Sort by counting. Afterwards `starts[n]` is where the group of n begins in `order`."""
    for tail in tails:
        starts[tail + 2] += 1
    for node in range(2, len(starts)):
        starts[node] += starts[node - 1]
    for pair in range(len(tails)):
        order[starts[tails[pair] + 1]] = pair
        starts[tails[pair] + 1] += 1
