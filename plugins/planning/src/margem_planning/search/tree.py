"""What every planner returns: the best routes from one source."""

import math
from typing import Any, Self

from margem import Floats, Ints


class Tree:
    """Use it in a `with` block, since it may live in borrowed memory.

    Nodes are numbers; on a grid, those of the cells in row-major order. A link tells one way
    into a node from the others: it is an edge of a graph, or the cell before on a grid.
    """

    bound = math.inf
    """Every route to a target that costs less than this has final labels all along it."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        pass

    def cost(self, node: int) -> float:
        """Return the cost of the best route to a node, or inf if there is none."""
        raise NotImplementedError

    def costs(self) -> Floats:
        """Return a new array of the cost to every node, after a search with no targets."""
        raise NotImplementedError

    def route(self, node: int) -> tuple[Ints, Ints]:
        """Return the nodes and links of the best route to a node that was reached."""
        raise NotImplementedError

    def leaving(self, node: int) -> Ints:
        """Return the nodes that a node has a link to, past no barrier."""
        raise NotImplementedError

    def entering(self, nodes: Ints) -> tuple[Ints, Ints, Ints, Floats]:
        """List the links into some nodes as (place in `nodes`, tail, link, detour).

        The detour is what the link adds to the best route to its node; inf or NaN if it is barred.
        """
        raise NotImplementedError
