"""What the route task needs of any map. `Grid` and `Network` are the two kinds."""

from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np

from margem import Floats, Ints, Sparse


class Ends(NamedTuple):
    """A trip's checked ends: in the user's terms, and as the planners number them."""

    start: Any
    goal: Any
    source: int
    target: int


@runtime_checkable
class Map(Protocol):
    """A set of sites (cells or edges) that routes pass through.

    A *route* is an array in the map's own numbering: (row, column) pairs, or edge rows. Users give
    and get the same cells, but edge ids. The first `n_sites` parts are the sites, and the rest
    are slopes or turns.
    """

    kind: ClassVar[str]
    """"grid" or "network". Layers above choose a reader, feature map or painter by it."""

    n_sites: int
    geo: Any

    @property
    def n_parts(self) -> int: ...

    def parts(self, output: Any) -> Sparse:
        """Return the parts that a route uses and the amount of each, or refuse a broken route."""

    def plain_costs(self) -> Floats:
        """Return the cost of each part under which the cheapest route is the shortest."""

    def ends(self, start: Any, goal: Any, nodes: bool) -> Ends:
        """Check the ends of a trip."""

    def ends_of(self, route: Ints, nodes: bool) -> tuple[int, int]:
        """Return the `source` and `target` of the trip that a route makes."""

    def numbered(self, places: Any) -> Ints:
        """Turn a route or track as users give it into the map's own numbering."""

    def named(self, route: Ints) -> np.ndarray:
        """Turn a route into the form that users get."""

    def similarity(self, route: Ints, other: Ints) -> float:
        """Rate how alike two routes are. Higher is more alike."""
