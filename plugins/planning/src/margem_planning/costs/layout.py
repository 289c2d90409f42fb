"""What a route model knows of its maps' variables, and where their weights lie.

A site is a cell or an edge. With d the length of a site's row, the weights are laid out as

    w[:d]      the cost of site s is row(s) · w[:d]; on a grid, that is per unit of length
    then       one for each link: the 4 kinds of turn, the 3 slopes, or none
    then       those of the turns' attributes
    then       own weights, each of a single edge or turn of a training network

All but the own weights are *shared*: they apply on any map.
"""

from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

import margem
from margem import Floats, learned, setting
from margem_planning.costs import cells, edges
from margem_planning.costs.variables import Variable, restored


class CostLayout(margem.FeatureMap):
    """The settings and learned fields of `RouteFeatures`, which each kind of map fills in."""

    blur: bool | str = setting(
        "auto",
        "Let a cell's cost depend on the classes around it; 'auto' does with 8 routes per class.",
        choices=("auto",),
        kind=bool,
    )
    edge_weights: bool = setting(
        True, "On a network with enough routes, give each edge and each turn a weight."
    )
    places: bool = setting(
        True, "On a grid with enough routes, give the places that they pass costs of their own."
    )

    kind: str = learned("grid")
    """The kind of the training maps."""
    records: list[dict[str, Any]] = learned()
    """The fields of each of `variables`."""
    turn_records: list[dict[str, Any]] = learned(())
    """The fields of each of `turn_variables`."""
    links: Floats = learned()
    """The feature of each link."""
    survey: dict[str, Any] = learned()
    """What the training routes met, for `describe`."""
    factors: bool = learned(False)
    """Whether a site's own weight is the logarithm of a factor on its cost. If not, it adds to
    the cost, as learners that need linear scores require."""

    radii: list[int] = learned(())
    """The radii of the blurs, in cells of the map."""
    regions: list[dict[str, Any]] = learned(())
    """The fields of each `field.Region`, whose knots have own weights."""
    by_position: bool = learned(False)
    """Whether unnamed layers are matched by position, as in models of format 1."""

    unit: float = learned(1.0)
    """The mean length of an edge on the training routes."""
    route_unit: float = learned(1.0)
    """The task's unit of amounts: the mean training route's length, or its count of edges."""
    lazy: bool = learned(False)
    """Whether the oracle works out costs itself, only on the edges that it reaches."""
    networks: list[dict[str, Any]] = learned(())
    """The `identity.record` of each network that has own weights."""
    kinds: np.ndarray = learned()
    """For each own weight that adds, 0 if it is an edge's, or 1 more than its kind of turn."""

    @cached_property
    def variables(self) -> list[Variable]:
        return [restored(record) for record in self.records]

    @cached_property
    def turn_variables(self) -> list[Variable]:
        return [restored(record) for record in self.turn_records]

    @cached_property
    def width(self) -> int:
        """The length of a site's row."""
        return sum(self._widths())

    @cached_property
    def spans(self) -> list[slice]:
        """The columns of each variable in a site's row."""
        return [slice(*ends) for ends in pairwise(accumulate(self._widths()))]

    @cached_property
    def turn_spans(self) -> list[slice]:
        """The weights of each of the turns' attributes."""
        widths = (variable.width for variable in self.turn_variables)
        ends = accumulate(widths, initial=self.width + len(self.links))
        return [slice(*pair) for pair in pairwise(ends)]

    @cached_property
    def first_own(self) -> int:
        """The number of shared weights."""
        return self.turn_spans[-1].stop if self.turn_spans else self.width + len(self.links)

    def _widths(self) -> list[int]:
        if self.kind == "network":
            return edges.widths(self.variables)
        return cells.widths(self.variables, self.radii)
