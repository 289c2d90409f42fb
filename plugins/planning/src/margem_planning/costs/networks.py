"""Costs on a network: the shared weights of attributes and turns, and each place's own weight.

With c(e) = row(e) · w, an edge with the own weight θ costs

    c(e) · exp(θ)               where the layout has `factors`, so that θ = 0 is neutral
    c(e) + θ · length / unit    otherwise, with θ ≥ 0, which is linear in all the weights

A turn costs the weight of its kind, plus row(t) · w, plus its own weight, which is 0 or more.
An edge or turn that training did not know takes the neutral weight or, in the linear form, the
mean weight of its kind.
"""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

import margem
from margem import Floats, Ints, Sparse
from margem_planning.costs import edges, identity
from margem_planning.costs.layout import CostLayout
from margem_planning.costs.sites import CONSTANT, Table
from margem_planning.costs.variables import Numbers
from margem_planning.maps.network import Network
from margem_planning.maps.turns import LEFT, RIGHT, TURNS
from margem_planning.search.prices import LazyCosts, Prices, read_only

_ROUTES_FOR_OWN_WEIGHTS = 20

_NO_PLACES = np.empty(0, np.int64)


def fit(layout: CostLayout, routes: Mapping[Network, Sequence[Ints]]) -> None:
    """Learn the variables of the training networks, and make room for their own weights."""
    near = [edges.near_mask(network, own) for network, own in routes.items()]
    variables = edges.fit_variables(list(map(edges.attributes, routes)), near)
    tables = [network.turn_attributes for network in routes]
    if tables[0]:
        near = [mask[network.turns.heads] for network, mask in zip(routes, near, strict=True)]
    layout.records = list(map(attrs.asdict, variables))
    layout.turn_records = list(map(attrs.asdict, edges.fit_variables(tables, near)))
    lengths = [network.length[np.concatenate(own)] for network, own in routes.items()]
    layout.unit = float(np.concatenate(lengths).mean()) or 1.0
    layout.links, layout.networks = np.ones(len(TURNS)), []
    layout.size = layout.first_own
    for network, own in routes.items():
        enough = layout.edge_weights and len(own) >= _ROUTES_FOR_OWN_WEIGHTS
        if enough and not (layout.networks and identity.find(layout.networks, network)):
            layout.networks.append(identity.record(network, layout.size))
            layout.size = layout.networks[-1]["last"]
            if not layout.factors:
                kinds = np.zeros(network.n_sites, np.uint8), network.turn_kinds + 1
                layout.kinds = np.concatenate([layout.kinds, *kinds])


def encode(layout: CostLayout, networks: Sequence[Network], warns: bool) -> list[Streets]:
    """Encode each network, and say where the model's own weights do not cover one."""
    encoded = []
    for network in networks:
        if warns:
            _check_headings(layout, network)
        own = identity.find(layout.networks, network) if layout.networks else None
        if warns and layout.networks and (new := own.new_edges if own else network.n_sites):
            warnings.warn(
                f"{new:,} of this network's {network.n_sites:,} edges are new to the model, so "
                "their costs come from their attributes alone",
                stacklevel=2,
            )
        rows = read_only(edges.edge_rows(network, layout.variables, layout.unit))
        turn_rows = read_only(edges.turn_rows(network, layout.turn_variables))
        encoded.append(Streets(layout, rows, turn_rows, read_only(network.turn_kinds), own))
    return encoded


def sources(network: Network) -> list[Any]:
    """List the objects that an encoding is made from. Replacing one of them outdates it."""
    tables = network.attributes, network.turn_attributes
    return [network, network.length, *(column for table in tables for column in table.values())]


def near(network: Network, routes: Sequence[Ints]) -> np.ndarray:
    """Mark the edges near routes that have a cost per unit of length."""
    return edges.near_mask(network, routes) & (network.length > 0)


def fastest(layout: CostLayout) -> Floats | None:
    """Return the shared weights under which an edge costs its travel time, if there are any."""
    for pace, span in zip(layout.variables, layout.spans, strict=True):
        if pace.name == edges.PACE and isinstance(pace, Numbers) and pace.low > 0:
            weights = np.zeros(layout.first_own)
            weights[0], weights[span.start] = pace.low / CONSTANT, 1 / pace.scale
            return weights / (layout.survey["mean"] @ weights[: layout.width])
    return None


def own_means(layout: CostLayout, weights: Floats) -> Floats:
    """Return what stands in for the own weight of an unknown edge, then of each kind of turn."""
    own = weights[layout.first_own :][: len(layout.kinds)]
    return np.bincount(layout.kinds, own, 1 + len(TURNS)) / _kind_counts(layout)


def _kind_counts(layout: CostLayout) -> Ints:
    return np.maximum(np.bincount(layout.kinds, minlength=1 + len(TURNS)), 1)


def _check_headings(layout: CostLayout, network: Network) -> None:
    used = {TURNS[LEFT], TURNS[RIGHT]} & layout.survey["turns"].keys()
    if used and network.bearing is None and not np.isin(network.turn_kinds, (LEFT, RIGHT)).any():
        raise margem.InputError(
            "the model has costs for left and right turns, which this network cannot tell apart. "
            "Give it what the training network had: a column bearing, the edges' lines, or a "
            "table of turns with their angles"
        )


@attrs.define(eq=False)
class Streets:
    """A network as the feature map sees it."""

    layout: CostLayout
    rows: Table
    turn_rows: Table
    turn_kinds: Any
    own: identity.Match | None

    def rows_at(self, sites: Ints) -> Table:
        return self.rows[sites]

    def costs(self, weights: Floats) -> Floats:
        """Return the cost of every part."""
        costs = np.asarray(LazyCosts(self._prices(weights)))
        if self.layout.networks and not self.layout.factors:
            count, unchanged = len(self.rows), self.own and isinstance(self.own.edges, slice)
            means = np.zeros(1) if unchanged else own_means(self.layout, weights)
            if self.own is None:
                costs[count : count + len(TURNS)] += means[1:]
            own = _gathered(weights, self.own.edges, means[0]) if self.own else means[0]
            costs[:count] += self.rows[:, 0] / CONSTANT * own
        return costs

    def search_costs(self, weights: Floats) -> Any:
        """Return the costs in the form that is quickest to search."""
        if self.layout.lazy:
            return LazyCosts(self._prices(weights))
        return self.costs(weights)

    def features(self, parts: Sparse) -> Sparse:
        """Add up the features of parts. Factors are not linear, so they have none."""
        layout = self.layout
        if layout.factors or not layout.networks:
            return self._sum(parts, None, False)[0]
        index, value = self._sum(parts, None, True)[0]
        if self.own is not None and isinstance(self.own.edges, slice):
            return index, value
        # What is not on a known edge or turn spreads evenly over the own weights of its kind.
        own = slice(layout.first_own, None)
        totals = np.append(value[0] / CONSTANT, value[layout.width :][: len(TURNS)])
        rest = totals - np.bincount(layout.kinds[index[own] - own.start], value[own], len(totals))
        shares = (rest / _kind_counts(layout))[layout.kinds]
        return np.append(index, own.start + np.arange(len(shares))), np.append(value, shares)

    def step_direction(self, parts: Sparse, weights: Floats) -> tuple[Sparse, float]:
        """Return the gradient in the shared weights, each own weight's count, and the cost."""
        if self.layout.factors:
            return self._sum(parts, weights, True)
        index, value = self.features(parts)
        total = margem.sparse.dot(weights, index, value)
        value[self.layout.first_own :] *= self.layout.route_unit
        return (index, value), total

    def _prices(self, weights: Floats) -> Prices:
        layout, weights, none = self.layout, read_only(weights), read_only(np.empty(0))
        factors = turns = none
        if self.own is not None:
            neutral: Any = 0.0
            if not (layout.factors or isinstance(self.own.turns, slice)):
                neutral = own_means(layout, weights)[1:][self.turn_kinds]
            turns = _gathered(weights, self.own.turns, neutral)
            factors = _gathered(weights, self.own.edges, 0.0) if layout.factors else none
        kind_costs, shared = weights[layout.width :][: len(TURNS)], weights[: layout.first_own]
        return Prices(
            none, self.turn_kinds, kind_costs, turns, self.rows, self.turn_rows, shared, factors
        )

    def _sum(self, parts: Sparse, weights: Floats | None, own: bool) -> tuple[Sparse, float]:
        first, edge_places, turn_places = -1, _NO_PLACES, _NO_PLACES
        if own and self.own is not None:
            if isinstance(self.own.edges, slice):
                first = self.own.edges.start
            else:
                first, (edge_places, turn_places) = 0, self.own  # type: ignore[assignment]
        weights, unit = (np.empty(0), 0.0) if weights is None else (weights, self.layout.route_unit)
        places = first, edge_places, turn_places
        index, value, total = _sum(self.rows, self.turn_rows, *places, weights, unit, *parts)
        return (index, value), total


def _gathered(weights: Floats, places: Ints | slice, neutral: Any) -> Floats:
    if isinstance(places, slice):
        return weights[places]
    return read_only(np.where(places >= 0, weights[places], neutral))


@margem.compiled(reorder=True)
def _sum(
    rows: Any,
    turn_rows: Any,
    first: int,
    edge_places: Ints,
    turn_places: Ints,
    weights: Floats,
    unit: float,
    parts: Ints,
    amounts: Floats,
) -> tuple[Ints, Floats, float]:
    """Add up the shared features of parts, and list their own weights after them.

    Own weights lie in order from `first`, or at the places given; with `first` at -1 there are
    none. Without `weights` the result is the linear features. With them it is the gradient under
    factors, then the counts of own weights (amounts times `unit`), and the total cost.
    """
    (count, width), kinds = rows.shape, len(TURNS)
    end = shared = width + kinds + turn_rows.shape[1]
    index, value, total = np.arange(shared + len(parts)), np.zeros(shared + len(parts)), 0.0
    for k in range(len(parts)):
        part, amount, own = parts[k], amounts[k], -1
        if part < count:
            if first >= 0:
                own = edge_places[part] if len(edge_places) else first + part
            scaled = amount * np.exp(weights[own]) if len(weights) and own >= 0 else amount
            for column in range(width):
                value[column] += scaled * rows[part, column]
            amount *= unit if len(weights) else rows[part, 0] / CONSTANT
        elif part < count + kinds:
            value[width + part - count] += amount
        else:
            turn = part - count - kinds
            if first >= 0:
                own = turn_places[turn] if len(turn_places) else first + count + turn
            for column in range(turn_rows.shape[1]):
                value[width + kinds + column] += amount * turn_rows[turn, column]
            if len(weights) and own >= 0:
                total, amount = total + amount * weights[own], amount * unit
        if own >= 0:
            index[end], value[end] = own, amount
            end += 1
    for column in range(shared if len(weights) else 0):
        total += value[column] * weights[column]
    return index[:end], value[:end], total
