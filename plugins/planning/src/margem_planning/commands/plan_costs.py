"""The two kinds of costs that `margem plan` takes, behind one interface."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import margem
from margem import Floats, InputError, Ints, sparse
from margem_planning import paths
from margem_planning.errors import NoPathError
from margem_planning.formats.networks import reading as networks
from margem_planning.formats.networks.columns import LENGTH
from margem_planning.formats.rasters.costs import read_costs
from margem_planning.formats.reading import Source, is_raster
from margem_planning.many_paths import shortest_paths
from margem_planning.maps.grid import Grid
from margem_planning.maps.network import Network
from margem_planning.maps.trip import Trip
from margem_planning.oracles import Planner
from margem_planning.search.priced_maps import PricedNetwork, priced
from margem_planning.search.spaces import GivenTurns, of_edges
from margem_planning.surfaces import cost_surface
from margem_planning.tracks.views import Frame

log = logging.getLogger("margem")


class Plan(NamedTuple):
    route: Any
    """Cells, or edge ids."""
    cost: float
    potentials: Floats | None = None


class GivenCosts:
    """The values of a raster, or a column of an edge table. Turns cost nothing.

    Nothing says how an edge's cost is spread along it, so trips run from node to node.
    """

    by_node = True

    def __init__(self, task: Any, sources: Sequence[Source], column: str | None) -> None:
        first = sources[0]
        self.map: Grid | Network
        self.costs: Any
        self.options: dict[str, Any] = {}
        if isinstance(first, Path) and is_raster(first):
            if len(sources) > 1 or column:
                raise InputError(
                    "the costs of a grid are one file with one band, not layers or columns; "
                    f"to plan on {first} as terrain, add --model or --learn"
                )
            self.map, self.values, self.notes = read_costs(first, task.moves, task.layers)
            self.costs, self.options = (
                self.values,
                {"moves": task.moves, "spacing": self.map.metric},
            )
            return
        self.map, self.notes = networks.read_network(
            sources,
            {"attributes": {}},
            mode=task.mode,
            layer=task.layer,
            crossings=task.crossings,
            measured=False,
        )
        self.values, meaning = _edge_costs(self.map, column)
        self.notes.append(f"an edge costs its {meaning}")
        self.costs = of_edges(self.map, self.values)

    def default_oracle(self) -> str:
        negative = isinstance(self.map, Network) and self.values.min() < 0
        return "bellman-ford" if negative else "astar"

    def surface(self) -> np.ndarray:
        return self.values

    def plans(self, trips: Sequence[Trip], k: int, oracle: Planner) -> list[list[Plan]]:
        """Return the routes of each trip. One without any is an error only if all are."""
        on_grid = isinstance(self.map, Grid)
        if k > 1 or oracle.potentials:
            planned = [self._plans(trip, k, oracle) for trip in trips]
        elif on_grid or all(trip.nodes for trip in trips):
            ends = [trip.start for trip in trips], [trip.goal for trip in trips]
            planned = [
                [Plan(path.nodes if on_grid else path.edges, path.cost)] * (path.cost < np.inf)
                for path in shortest_paths(self.costs, *ends, oracle=oracle, **self.options)
            ]
        else:
            routes = oracle.plan(trips, self._part_costs(), margem.Threads())
            planned = [self._on_edges([route]) for route in routes]
        if lost := [trip for trip, plans in zip(trips, planned, strict=True) if not plans]:
            reason = lost[0].about(str(paths.no_path(lost[0].start, lost[0].goal)))
            if len(lost) == len(trips):
                raise NoPathError(reason)
            log.warning("%d of %d trips get no route. %s", len(lost), len(trips), reason)
        return planned

    def _part_costs(self) -> Floats:
        return np.append(self.values, np.zeros(len(Network.TURNS)))

    def _on_edges(self, routes: Sequence[Ints]) -> list[Plan]:
        found = filter(len, routes)
        return [Plan(self.map.named(rows), float(self.values[rows].sum())) for rows in found]

    def _plans(self, trip: Trip, k: int, oracle: Planner) -> list[Plan]:
        try:
            return self._ranked(trip, k, oracle)
        except NoPathError:
            return []

    def _ranked(self, trip: Trip, k: int, oracle: Planner) -> list[Plan]:
        ends, outer = [trip.start, trip.goal], []
        if isinstance(network := self.map, Network) and not trip.nodes:
            if network.has_forbidden_turns:  # Those at the first and last edge count too.
                return self._on_edges(oracle.k_best(trip, self._part_costs(), k))
            if trip.source == trip.target:
                return [Plan(network.ids[[trip.source]], self.values[trip.source])]
            ends = [network.v.item(trip.source), network.u.item(trip.target)]
            outer = [trip.source, trip.target]
        options: dict[str, Any] = self.options | {"oracle": oracle}
        if k == 1:
            found = [paths.shortest_path(self.costs, *ends, **options)]
        else:
            found = paths.k_shortest_paths(self.costs, ends[0], ends[1], k, **options)
        if isinstance(network, Grid):
            return [Plan(path.nodes, path.cost, path.potentials) for path in found]
        return [
            Plan(
                network.ids[[*outer[:1], *network.rows(path.edges), *outer[1:]]],
                path.cost + float(self.values[outer].sum()),
                path.potentials,
            )
            for path in found
        ]

    def cost_to_go(self, goal: Any, oracle: Planner) -> Floats:
        """Return the cost to a cell or node from each cell or node."""
        return paths.cost_to_go(self.costs, goal, oracle=oracle, **self.options)


def _edge_costs(network: Network, column: str | None) -> tuple[Floats, str]:
    """Return the cost of each edge, and what it is."""
    if table := getattr(network.geo, "table", None):
        column = table.need(column) if column else table.find("cost", "weight", *LENGTH)
        if column is None and network.geometry is None:
            table.need("cost", "weight", "length")
        return (table.numbers(column), column) if column else (network.length, "length")
    if column not in (None, "time", "length"):
        raise InputError(f"this map has no column {column}; give --cost time or --cost length")
    if column == "length" or network.travel_time is None:
        return network.length, "length in metres"
    return network.travel_time, "travel time in seconds"


class LearnedCosts:
    """A model's costs on one map, with those of its slopes or turns."""

    by_node = False

    def __init__(self, model: margem.Model, map: Grid | Network, notes: Any) -> None:
        self.model, self.map, self.notes = model, map, notes

    def default_oracle(self) -> str:
        return self.model.composition_.names["oracle"]

    def surface(self) -> np.ndarray:
        return cost_surface(self.model, self.map)

    def plans(self, trips: Sequence[Trip], k: int, oracle: Planner) -> list[list[Plan]]:
        self.model.composition_.oracle = oracle
        problem, learner = self.model.problem(trips), self.model.composition_.learner
        best = learner.predict(problem) if k == 1 else []
        planned, searched = [], None
        for number, trip in enumerate(problem.inputs):
            if trip.map is not searched:
                searched, costs = trip.map, learner.scores(problem, number)
            outputs = [best[number]] if k == 1 else oracle.k_best(trip, costs, k)
            outputs = list(filter(len, outputs))
            routes = problem.task.answers([trip] * len(outputs), outputs)
            totals = [sparse.dot(costs, *trip.parts(output)) for output in outputs]
            planned.append(list(map(Plan, routes, totals, strict=True)))
        return planned

    def cost_to_go(self, goal: Any, oracle: Planner) -> Floats:
        """Return the cost to a cell or node from each cell or node."""
        network = self.map if isinstance(self.map, Network) else None
        end = network.ids.item(0) if network else goal
        problem = self.model.problem([Trip(self.map, end, end)])
        trip, costs = problem.inputs[0], self.model.composition_.learner.scores(problem, 0)
        if network:
            turns = PricedNetwork(network, costs, oracle.signed).turns
            given = GivenTurns(network, turns.prices.edges, turns.steps)
            return paths.cost_to_go(given, goal, oracle=oracle)
        space, _, target = priced(trip.map, costs, oracle.signed).space(trip)
        with oracle.tree(space.reversed(), target, []) as tree:
            values = tree.costs()
        assert isinstance(self.map, Grid)
        blocks = (np.arange(side) // Frame.of(trip.map).cell for side in self.map.shape)
        return values.reshape(trip.map.shape)[np.ix_(*blocks)]
