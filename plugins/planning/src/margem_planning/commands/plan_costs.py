"""The two kinds of costs that `margem plan` takes, behind one interface."""

import contextlib
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import margem
from margem import Floats, InputError, Ints, sparse
from margem_planning import paths
from margem_planning.errors import NoPathError
from margem_planning.formats.networks import reading as networks
from margem_planning.formats.networks.columns import LENGTH
from margem_planning.formats.rasters.costs import read_costs
from margem_planning.formats.reading import Source, path_of
from margem_planning.many_paths import shortest_paths
from margem_planning.maps.frames import Frame
from margem_planning.maps.grid import Grid
from margem_planning.maps.network import Network
from margem_planning.maps.trip import Trip
from margem_planning.oracles import Planner
from margem_planning.search.priced_maps import PricedNetwork, priced
from margem_planning.search.spaces import GivenTurns, of_edges
from margem_planning.surfaces import cost_surface

log = logging.getLogger("margem")


class Plan(NamedTuple):
    route: Any
    """Cells, or edge ids."""
    cost: float
    potentials: Floats | None = None


class GivenCosts:
    """Costs that a file gives. `costs` and `options` are what the functions of `paths` take."""

    by_node, model = True, None
    map: Any
    values: Any
    costs: Any
    notes: list[str]
    options: dict[str, Any]

    def default_oracle(self) -> str:
        return "astar"

    def surface(self) -> np.ndarray:
        return self.values

    def plans(self, trips: Sequence[Trip], k: int, oracle: Planner) -> list[list[Plan]]:
        """Return the routes of each trip. One without any is an error only if all are."""
        if k == 1 and not oracle.potentials:
            planned = self._best(trips, oracle)
        else:
            planned = [[] for _ in trips]
            for trip, plans in zip(trips, planned, strict=True):
                with contextlib.suppress(NoPathError):
                    plans += self._ranked(trip, k, oracle)
        if lost := [trip for trip, plans in zip(trips, planned, strict=True) if not plans]:
            reason = lost[0].about(str(paths.no_path(lost[0].start, lost[0].goal)))
            if len(lost) == len(trips):
                raise NoPathError(reason)
            log.warning("%d of %d trips get no route. %s", len(lost), len(trips), reason)
        return planned

    def cost_to_go(self, goal: Any, oracle: Planner) -> Floats:
        """Return the cost to a cell or node from each cell or node."""
        return paths.cost_to_go(self.costs, goal, oracle=oracle, **self.options)

    def _best(self, trips: Sequence[Trip], oracle: Planner) -> list[list[Plan]]:
        ends = [trip.start for trip in trips], [trip.goal for trip in trips]
        found = shortest_paths(self.costs, *ends, oracle=oracle, **self.options)
        return [[self._plan(path)] * (path.cost < np.inf) for path in found]

    def _ranked(self, trip: Trip, k: int, oracle: Planner) -> list[Plan]:
        return list(map(self._plan, self._paths(trip.start, trip.goal, k, oracle)))

    def _paths(self, start: Any, goal: Any, k: int, oracle: Planner) -> list[paths.Path]:
        if k == 1:
            return [paths.shortest_path(self.costs, start, goal, oracle=oracle, **self.options)]
        return paths.k_shortest_paths(self.costs, start, goal, k, oracle=oracle, **self.options)

    def _plan(self, path: paths.Path) -> Plan:
        return Plan(path.nodes, path.cost, path.potentials)


class GivenCells(GivenCosts):
    """The values of a raster, as costs per unit of length."""

    def __init__(self, task: Any, sources: Sequence[Source], column: str | None) -> None:
        path = path_of(sources[0])
        if len(sources) > 1 or column:
            raise InputError(
                "the costs of a grid are one file with one band, not layers or columns; "
                f"to plan on {path} as terrain, add --model or --learn"
            )
        self.map, self.values, self.notes = read_costs(path, task.moves, task.layers)
        self.costs, self.options = self.values, {"moves": task.moves, "spacing": self.map.metric}


class GivenEdges(GivenCosts):
    """A cost for each edge, and none for turns.

    Nothing says how an edge's cost is spread along it, so trips run from node to node.
    """

    def __init__(self, task: Any, sources: Sequence[Source], column: str | None) -> None:
        settings = {"mode": task.mode, "layer": task.layer, "crossings": task.crossings}
        self.map, notes = networks.read_network(
            sources, {}, attributes=(), measured=False, **settings
        )
        self.values, meaning = _edge_costs(self.map, column)
        self.notes = [*notes, f"an edge costs its {meaning}"]
        self.costs, self.options = of_edges(self.map, self.values), {}

    def default_oracle(self) -> str:
        return "bellman-ford" if self.values.min() < 0 else "astar"

    def _best(self, trips: Sequence[Trip], oracle: Planner) -> list[list[Plan]]:
        if all(trip.nodes for trip in trips):
            return super()._best(trips, oracle)
        routes = oracle.plan(trips, self._part_costs(), margem.Threads())
        return [self._on_edges([route]) for route in routes]

    def _ranked(self, trip: Trip, k: int, oracle: Planner) -> list[Plan]:
        network, outer = self.map, [trip.source, trip.target]
        if trip.nodes:
            return super()._ranked(trip, k, oracle)
        if network.has_forbidden_turns or trip.source == trip.target:
            return self._on_edges(oracle.k_best(trip, self._part_costs(), k))
        return [
            Plan(
                network.ids[[trip.source, *network.rows(path.edges), trip.target]],
                path.cost + float(self.values[outer].sum()),
                path.potentials,
            )
            for path in self._paths(
                network.v.item(trip.source), network.u.item(trip.target), k, oracle
            )
        ]

    def _plan(self, path: paths.Path) -> Plan:
        return Plan(path.edges, path.cost, path.potentials)

    def _part_costs(self) -> Floats:
        return np.append(self.values, np.zeros(len(Network.TURNS)))

    def _on_edges(self, routes: Sequence[Ints]) -> list[Plan]:
        found = filter(len, routes)
        return [Plan(self.map.named(rows), float(self.values[rows].sum())) for rows in found]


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
