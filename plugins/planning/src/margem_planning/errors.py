"""The errors that planners raise."""

import math
from typing import Any, Self

import margem


class NoPathError(margem.InputError):
    """The goal cannot be reached from the start."""


class CycleError(margem.InputError):
    """A cycle that the planner cannot work with.

    `cycle` lists its nodes in order of travel, the first again at the end. `edges` lists the
    edges between them, where the input has edges, and `cost` is their total.
    """

    cycle: Any = None
    edges: Any = None
    cost: float = math.nan

    _message = "bellman needs a graph without cycles, but there is one: {nodes}. Use bellman-ford"

    @classmethod
    def of(cls, cycle: Any, edges: Any, cost: float) -> Self:
        names = [repr(tuple(node) if isinstance(node, list) else node) for node in cycle.tolist()]
        shown = names if len(names) <= 10 else [*names[:8], "...", names[-1]]
        error = cls(cls._message.format(nodes=" -> ".join(shown), cost=cost))
        error.cycle, error.edges, error.cost = cycle, edges, cost
        return error


class NegativeCycleError(CycleError):
    """A cycle of negative cost, which makes any route through it cheaper without end."""

    _message = "there is a negative cycle, so no route is cheapest: {nodes} costs {cost:g}"
