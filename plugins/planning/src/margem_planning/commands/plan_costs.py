"""The two kinds of costs that `margem plan` takes, behind one interface."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import margem
from margem import Floats, InputError, sparse
from margem_planning import paths
from margem_planning.errors import NoPathError
from margem_planning.formats.networks import tables as networks
from margem_planning.formats.rasters import files as rasters
from margem_planning.formats.reading import Source, is_raster
from margem_planning.maps.edges import Edges
from margem_planning.maps.grid import Grid
from margem_planning.maps.network import Network
from margem_planning.maps.trip import Trip
from margem_planning.oracles import Planner
from margem_planning.search.priced_maps import PricedNetwork, priced
from margem_planning.search.spaces import GivenTurns
from margem_planning.surfaces import cost_surface
from margem_planning.tracks.views import Frame


class Plan(NamedTuple):
    route: Any
    """Cells, or edge ids."""
    cost: float
    potentials: Floats | None = None


class GivenCosts:
    """The values of a raster, or a column of an edge table. Turns cost nothing."""

    def __init__(self, sources: Sequence[Source], column: str | None, moves: int) -> None:
        first = sources[0]
        self.map: Grid | Network
        self.options: dict[str, Any] = {}
        if isinstance(first, Path) and is_raster(first):
            self._read_raster(first, moves, alone=len(sources) == 1 and column is None)
            return
        self.map = network = networks.read_network(sources, None, {"attributes": {}}, False)
        table = network.geo.table
        column = table.need(column) if column else table.find("cost", "weight", *networks.LENGTH)
        if column is None and network.geometry is None:
            table.need("cost", "weight", "length")
        self.values = table.numbers(column) if column else network.length
        self.costs: Any = Edges(network.u, network.v, self.values, network.ids)

    def _read_raster(self, path: Path, moves: int, alone: bool) -> None:
        raster = rasters.read_raster(path)
        if not alone or raster.tinted or raster.values.shape[2] > 1:
            raise InputError(
                f"the costs of a grid are one file with one band, not colours, layers or columns; "
                f"to plan on {path} as terrain, add --model or --learn"
            )
        values = raster.values[..., 0] if raster.palette is None else raster.colours() & 255
        values = values.astype(np.result_type(raster.values, np.float32), copy=False)
        values[np.isnan(values) | (False if raster.missing is None else raster.missing)] = np.inf
        spacing = raster.place.spacing(*values.shape) if raster.place else (1.0, 1.0)
        self.map = Grid(values, moves, spacing=spacing, geo=raster.place)
        self.costs = self.values = values
        self.options = {"moves": moves, "spacing": spacing}

    def default_oracle(self) -> str:
        negative = isinstance(self.map, Network) and self.values.min() < 0
        return "bellman-ford" if negative else "astar"

    def surface(self) -> np.ndarray:
        return self.values

    def plans(self, trips: Sequence[Trip], k: int, oracle: Planner) -> list[list[Plan]]:
        return [self._plans(trip, k, oracle) for trip in trips]

    def _plans(self, trip: Trip, k: int, oracle: Planner) -> list[Plan]:
        ends, outer = [trip.start, trip.goal], []
        if isinstance(network := self.map, Network) and not trip.nodes:
            if trip.source == trip.target:
                return [Plan(network.ids[[trip.source]], self.values[trip.source])]
            ends = [network.v.item(trip.source), network.u.item(trip.target)]
            outer = [trip.source, trip.target]
        options: dict[str, Any] = self.options | {"oracle": oracle}
        try:
            if k == 1:
                found = [paths.shortest_path(self.costs, *ends, **options)]
            else:
                found = paths.k_shortest_paths(self.costs, ends[0], ends[1], k, **options)
        except NoPathError as error:
            raise NoPathError(trip.about(str(error))) from None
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


class LearnedCosts:
    """A model's costs on one map, with those of its slopes or turns."""

    def __init__(self, model: margem.Model, map: Grid | Network) -> None:
        self.model, self.map = model, map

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
