"""The errors that planners raise."""

from typing import Any

import margem


class NoPathError(margem.InputError):
    """The goal cannot be reached from the start."""


class CycleError(margem.InputError):
    """A cycle that the planner cannot work with.

    `cycle` lists its nodes in order of travel, the first again at the end. `edges` lists the
    edges between them, where the input has edges, and `cost` is their total.
    """

    def __init__(self, message: str, cycle: Any = None, edges: Any = None, cost: Any = None):
        super().__init__(message)
        self.cycle, self.edges, self.cost = cycle, edges, cost


class NegativeCycleError(CycleError):
    """A cycle of negative cost, which makes any route through it cheaper without end."""
