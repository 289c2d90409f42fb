"""Route features: from layers or edge attributes to a positive cost for every part.

A site is a cell or an edge, and has one part. With d the length of a site's row and L the number
of links (4 kinds of turn, 3 slopes, or none), the weights are laid out as

    w[:d]        cost of site s = sites(x)[s] @ w[:d]      (on a grid, per unit of length)
    w[d:d + L]   cost of link k = links[k] * w[d + k]      (part `n_sites + k`)
    w[d + L:]    on networks only: edge e adds OWN * sites(x)[e, 0] * w[x.own + e],
                 and single turn t costs w[x.own + n_sites + t]

These own weights apply only on the network that they were learned on. On any other, each edge
takes the mean of the edges' weights instead, and each turn the mean of its kind.

Every feature is >= 0 on any map, and column 0 is CONSTANT on a grid and CONSTANT times the
relative length on a network. So the bounds w >= 0 and w[0] >= FLOOR / CONSTANT keep all costs
positive. One equality pins the scale, which routes cannot tell: the mean cost of a training route
is 1. `RouteTask.parts` measures amounts in mean training routes, so a unit of length or an edge
costs about 1 as well, and the features of a whole route are about 1 whatever the map's units.

Trips on one map share one encoded object, and `sites` gives float32 rows.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import attrs
import numpy as np

import margem
from margem import Floats, Ints, Matrix, Sparse, learned, setting
from margem_planning.costs import cells as cell_features
from margem_planning.costs import edges as edge_features
from margem_planning.costs.kernel import KernelCosts
from margem_planning.costs.sites import CONSTANT, OWN, Sites
from margem_planning.costs.survey import survey
from margem_planning.costs.variables import Classes, Variable, restored
from margem_planning.maps.grid import Grid
from margem_planning.maps.network import Network
from margem_planning.maps.trip import Trip
from margem_planning.tracks.views import Frame

FLOOR = 0.01
"""The least cost of a unit of length, as a share of the mean along the training routes."""

_RADII, _RADII_IN_A_ROUTE = (1, 2), 64
_ROUTES_PER_BLURRED_CLASS = 8
_ROUTES_FOR_OWN_WEIGHTS = 20
_LEAST_GRADE = 0.02


class RouteFeatures(margem.FeatureMap):
    """Costs that are linear in a map's layers or a network's attributes, and always positive."""

    structure = "route"
    gives = {"linear", "positive-costs", "constraints", "sites"}

    blur: bool | str = setting(
        "auto",
        "Let a cell's cost depend on the classes around it; 'auto' does with 8 routes per class.",
        choices=("auto",),
        kind=bool,
    )
    edge_weights: bool = setting(
        True, "On a network with enough routes, give each edge and each turn a weight."
    )

    on_networks: bool = learned(False)
    records: list[dict[str, Any]] = learned()
    """The fields of each of `variables`."""
    radii: list[int] = learned()
    """Of the blurs, in cells of the map."""
    unit: float = learned(1.0)
    """The mean length of an edge on the training routes."""
    links: Floats = learned()
    networks: dict[str, list[int]] = learned()
    """The first and last own weight of each network that has them, by its fingerprint."""
    kinds: np.ndarray = learned()
    """For each own weight, 0 if it is an edge's, or 1 more than its kind of turn."""
    survey: dict[str, Any] = learned()
    """What the training routes met, for `describe`."""

    @cached_property
    def variables(self) -> list[Variable]:
        return [restored(record) for record in self.records]

    @property
    def width(self) -> int:
        """The length of a site's row."""
        return self._ends()[-1]

    @property
    def spans(self) -> list[slice]:
        """The columns of each variable in a site's row."""
        return [slice(*ends) for ends in pairwise(self._ends())]

    def fit(self, task: Any, inputs: Sequence[Trip], outputs: Sequence[Ints]) -> Sequence[Sites]:
        routes: dict[Any, list[Ints]] = defaultdict(list)
        for trip, output in zip(inputs, outputs, strict=True):
            routes[trip.map].append(output)
        self.on_networks, self.radii, self.networks = isinstance(inputs[0].map, Network), [], {}
        self.kinds = np.empty(0, np.uint8)
        source: Any = edge_features if self.on_networks else cell_features
        self.records = [attrs.asdict(found) for found in source.fit_variables(list(routes.items()))]
        (self._fit_networks if self.on_networks else self._fit_grids)(routes)
        encoded = self.encode(inputs, warns=False)
        sites = {trip.map: x for trip, x in zip(inputs, encoded, strict=True)}
        seen = [(area, sites[area], own) for area, own in routes.items()]
        self.survey = survey(seen, self.variables, self.spans)
        return encoded

    def encode(self, inputs: Sequence[Trip], warns: bool = True) -> Sequence[Sites]:
        encoded: dict[Any, Sites] = {}
        for trip in inputs:
            if trip.map in encoded:
                encoded[trip.map].shared = True
            else:
                encoded[trip.map] = self._sites(trip.map, warns)
        if not self.on_networks:
            _share_tables(encoded)
        return [encoded[trip.map] for trip in inputs]

    def scores(self, x: Sites, weights: Floats) -> Floats:
        if (latest := x.latest) and np.array_equal(latest[0], weights):
            return latest[1]
        count, first, end = x.count, self._first_own, x.count + len(self.links)
        costs = np.empty(end + x.turns)
        costs[count:end], costs[end:] = self.links * weights[first - len(self.links) : first], 0
        x.costs(weights, costs)
        if x.own is not None:
            costs[:count] += OWN * x.table[:, 0, 0] * weights[x.own :][:count]
            costs[end:] = weights[x.own + count :][: x.turns]
        elif self.networks:
            means = self.own_means(weights)
            costs[:count] += OWN * x.table[:, 0, 0] * means[0]
            costs[count:end] += means[1:]
        if x.shared:
            x.latest = weights.copy(), costs
        return costs

    def features(self, x: Sites, parts: Sparse) -> Sparse:
        index, value = x.sum(parts)
        if self.networks and x.own is None:
            shares = np.append(OWN * value[0], value[-len(self.links) :]) / self._kind_counts
            return np.arange(self.size), np.append(value, shares[self.kinds])
        return index, value

    def own_means(self, weights: Floats) -> Floats:
        """Return the mean own weight of an edge, and then of each kind of turn."""
        own = weights[self._first_own : self.size]
        return np.bincount(self.kinds, own, len(self._kind_counts)) / self._kind_counts

    def sites(self, x: Sites) -> Matrix:
        return x.rows()

    def kernel_form(self) -> margem.KernelForm:
        return KernelCosts()

    def constraints(self, problem: margem.Problem) -> margem.Constraints:
        lower, mean = np.zeros(self.size), problem.true_features()
        lower[: 1 + self.on_networks] = FLOOR / CONSTANT
        # Other routes than those of the first fit, as in partial_fit, keep the cost per step.
        steps = mean[1] / edge_features.PER_EDGE if self.on_networks else mean[0] / CONSTANT
        scale = (mean[None] / steps, np.ones(1)) if steps else None
        return margem.Constraints.of(self.size, lower=lower, exactly=scale)

    def natural_start(self, problem: margem.Problem) -> Floats:
        """Start from the plain shortest route."""
        return np.append(1 / CONSTANT, np.zeros(self.size - 1))

    def natural_slack_cost(self, problem: margem.Problem) -> float:
        """A weight for each edge needs holding back; a few weights for a whole map do not."""
        return 3.0 if self.networks else 1e3

    def verify(self) -> None:
        first, spans = self._first_own, list(self.networks.values())
        lengths = (len(Network.TURNS),) if self.on_networks else (0, len(Grid.SLOPES))
        if not (
            self.links.dtype == float
            and self.links.shape in [(length,) for length in lengths]
            and (self.on_networks or not spans)
            and all(type(radius) is int and 0 < radius < 2**31 for radius in self.radii)
            and all(variable.width for variable in self.variables)
            and all(first <= start < end for start, end in spans)
            and self.size == max([first, *(end for _, end in spans)])
            and (self.kinds.shape, self.kinds.dtype) == ((self.size - first,), np.uint8)
            and self.kinds.max(initial=0) <= len(Network.TURNS)
        ):
            raise ValueError("the route features do not fit together")

    def _ends(self) -> list[int]:
        if self.on_networks:
            return list(accumulate(edge_features.widths(self.variables)))
        return list(accumulate(cell_features.widths(self.variables, self.radii)))

    @cached_property
    def _first_own(self) -> int:
        return self.width + len(self.links)

    @cached_property
    def _kind_counts(self) -> Ints:
        return np.maximum(np.bincount(self.kinds, minlength=1 + len(Network.TURNS)), 1)

    def _fit_networks(self, routes: Mapping[Network, list[Ints]]) -> None:
        lengths = [network.length[np.concatenate(rows)] for network, rows in routes.items()]
        self.unit = float(np.concatenate(lengths).mean()) or 1.0
        self.links = np.ones(len(Network.TURNS))
        self.size = self._first_own
        for network, rows in routes.items():
            if self.edge_weights and len(rows) >= _ROUTES_FOR_OWN_WEIGHTS:
                kinds = np.append(np.zeros(network.n_sites, np.uint8), network.turn_kinds + 1)
                span = [self.size, self.size + len(kinds)]
                if self.networks.setdefault(edge_features.fingerprint(network), span) is span:
                    self.size, self.kinds = span[1], np.append(self.kinds, kinds)

    def _fit_grids(self, routes: Mapping[Grid, list[Ints]]) -> None:
        first = next(iter(routes))
        every = [route for cells in routes.values() for route in cells]
        classes = sum(found.width for found in self.variables if isinstance(found, Classes))
        enough = len(every) >= _ROUTES_PER_BLURRED_CLASS * classes
        if enough if self.blur == "auto" else self.blur:
            extent = np.median([np.hypot(*np.ptp(route, axis=0)) for route in every])
            blocks = max(1, round(extent / _RADII_IN_A_ROUTE))
            self.radii = [radius * blocks * Frame.of(first).cell for radius in _RADII]
        totals = np.zeros(1 + len(Grid.SLOPES))
        for grid, cells in routes.items():
            for index, amount in map(grid.parts, cells):
                totals += np.bincount(np.maximum(index - grid.n_sites + 1, 0), amount, len(totals))
        # Scale each slope so that a weight of 1 costs as much along the routes as their length.
        typical = np.maximum(totals[1:] / totals[0], _LEAST_GRADE ** np.array([1, 2, 2]))
        self.links = np.empty(0) if first.elevation is None else 1 / typical
        self.size = self._first_own

    def _sites(self, area: Grid | Network, warns: bool) -> Sites:
        if isinstance(area, Network) != self.on_networks:
            kinds = ("networks", "grid") if self.on_networks else ("grids", "network")
            raise margem.InputError(f"a model of {kinds[0]} cannot take a trip on a {kinds[1]}")
        if isinstance(area, Grid) and area.n_parts - area.n_sites != len(self.links):
            raise margem.InputError(
                f"this map has {'no ' * bool(len(self.links))}elevation, unlike the first training "
                "map; give it to every map or to none"
            )
        if isinstance(area, Grid):
            cells = cell_features.CellTable(Frame.of(area), self.variables, self.radii, warns)
            return Sites(cells, area.shape, self.links)
        span = self.networks and self.networks.get(edge_features.fingerprint(area))
        turns = len(area.turn_kinds)
        own = span[0] if span and span[1] - span[0] == area.n_sites + turns else None
        edges = edge_features.EdgeTable(area, self.variables, self.unit)
        return Sites(edges, (area.n_sites, 1), self.links, turns, own=own)


def _share_tables(encoded: Mapping[Grid, Sites]) -> None:
    """Let windows that overlap enough read one table of their whole map."""
    windows = defaultdict(list)
    for area, sites in encoded.items():
        windows[Frame.whole(*Frame.of(area)[:2])].append((Frame.of(area), sites))
    for whole, found in windows.items():
        if sum(frame.size for frame, _ in found) > whole.size:
            cells = found[0][1].make
            assert isinstance(cells, cell_features.CellTable)
            table = attrs.evolve(cells, frame=whole)(0, whole.shape[0])
            for frame, sites in found:
                sites.table, sites.corner = table, (frame.top, frame.left)
