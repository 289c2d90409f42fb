"""The route task: trips on a grid or a network, and the routes that someone took."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

import margem
from margem import Floats, Ints, Sparse, learned, setting
from margem_planning.costs import noise
from margem_planning.errors import NoPathError
from margem_planning.maps.trip import Trip
from margem_planning.tracks import examples, joining, resolution, stage
from margem_planning.tracks.examples import each
from margem_planning.tracks.fixes import Account
from margem_planning.tracks.views import Leg

if TYPE_CHECKING:
    from matplotlib.figure import FigureBase

log = logging.getLogger("margem")


class RouteTask(margem.Task):
    """Learn the costs under which observed routes are the cheapest.

    X holds `Trip`s. y holds (row, column) points on a grid, or edge ids on a network.
    """

    structure = "route"
    revision = 2
    defaults = {"features": "route", "loss": "hamming", "oracle": "astar", "learner": "perturbed"}
    presets = {
        "hamming": {"count": "missed", "penalty": 0.1},
        "subgradient": {"max_passes": 20},
    }
    packages = {"perturbed": "margem-perceptron"}

    cell: int | str = setting(
        "auto",
        "Work on blocks of this many cells a side; 'auto' chooses from the maps and tracks.",
        low=1,
        high=2**15,
        choices=("auto",),
        kind=int,
    )
    accuracy: float | str = setting(
        "auto",
        "How far a fix may lie from the route taken, in cells, or in metres on a network; "
        "'auto' measures it.",
        low=0,
        high=2**15,
        choices=("auto",),
        kind=float,
    )
    stop_seconds: float = setting(300.0, "A stop longer than this ends a trip.", low=1)
    skip_blocked: bool = setting(
        True, "Drop and count the fixes that lie on barriers or off the map; else refuse them."
    )
    track_layer: str | None = setting(None, "The layer of tracks, in a file with several.")
    mode: str | None = setting(
        None, "Who travels on an OpenStreetMap file.", choices=("car", "bike", "foot")
    )
    layer: str | None = setting(None, "The layer of streets, in a file with several.")
    crossings: str | None = setting(
        None,
        "What it means where bare lines cross without a shared vertex.",
        choices=("bridges", "junctions"),
    )
    moves: int = setting(8, "The moves on maps read from files: 4, 8 or 16.", low=4, high=16)
    barriers: Any = setting(None, "The class codes in map files that are impassable.")
    classes: Any = setting(None, "Names for the class codes in map files, as {code: name}.")
    layers: Any = setting(
        None,
        "How to read layer files, as {name: 'classes', 'numbers', 'elevation', "
        "'elevation in feet' or 'photo'}.",
    )
    attributes: Any = setting(
        None, "The columns of an edge table to learn from; by default all but ids and names."
    )

    cell_: int = learned(1)
    """The block size in use."""
    planning_cell: int = learned(1)
    """The block size that routes are planned on. Blocks chosen by 'auto' serve training only."""
    accuracy_: float = learned(0.0)
    """The accuracy in use."""
    unit: float = learned(1.0)
    """The length of a mean training route, or its count of edges. Amounts are in this unit."""
    grain: float = learned(4.0)
    """How far noise is correlated, in cells of the map."""

    @property
    def minimises(self) -> bool:
        return True

    @property
    def rules(self) -> stage.Rules:
        accuracy = None if self.accuracy == "auto" else float(self.accuracy)
        return stage.Rules(float(self.stop_seconds), accuracy, self.skip_blocked)

    # Examples

    def prepare(self, data: margem.Data) -> tuple[margem.Data, list[int]]:
        """Clean the tracks and cut them into trips."""
        found, accounts = examples.cut(_trips(data.X), data.y, self.rules)
        if not accounts:
            return data, list(range(len(found)))
        total = Account.summed(accounts)
        if not found:
            raise margem.InputError(f"the tracks hold no usable trip: {total.losses()}")
        if total.mostly_lost:
            log.warning("most of the tracks' points are not used: %s", total.losses())
        origins, trips, routes = map(list, zip(*found, strict=True))
        notes = data.notes | ({"tracks": total.summary()} if total.dropped or +total.cuts else {})
        return attrs.evolve(data, X=trips, y=routes, notes=notes), origins

    def fit(self, X: Any, y: Any, classes: Any = None) -> tuple[Sequence[Trip], Sequence[Ints]]:
        trips = _trips(X)
        if trips and trips[0].map.kind == "grid":
            trips, routes = self._fit_grids(trips, y)
        else:
            routes = self.outputs(trips, y)
        if routes and max(map(len, routes)) == 1:
            raise margem.InputError(
                "every route ends in the cell or edge where it starts, so none shows a choice; "
                "give longer routes, or set a smaller cell"
            )
        self.unit = float(np.mean(list(map(_steps, trips, routes, strict=True)) or 1))
        return trips, routes

    def _fit_grids(self, trips: Sequence[Trip], y: Any) -> tuple[list[Trip], list[Ints]]:
        points = each(examples.waypoints, trips, y)
        routes = each(lambda trip, track: joining.join(trip.map, track), trips, points)
        measured = self.accuracy == "auto"
        self.accuracy_ = joining.jitter(points, routes) if measured else float(self.accuracy)
        found = resolution.for_training([trip.map for trip in trips], points, routes, self.cell)
        for given, trip in zip(trips, found.trips, strict=True):
            trip.name, trip.track = given.name, given.track
        self.cell_, self.grain = found.cell, found.grain
        self.planning_cell = 1 if self.cell == "auto" else self.cell_
        return found.trips, found.routes

    def inputs(self, X: Any) -> Sequence[Trip]:
        return resolution.for_planning(_trips(X), self.planning_cell)

    def outputs(self, inputs: Sequence[Trip], y: Any) -> list[Ints]:
        return each(_route, inputs, y)

    def answers(self, inputs: Sequence[Trip], outputs: Sequence[Ints]) -> list[np.ndarray]:
        """A trip that no route serves gets an empty one."""
        if lost := [k for k, route in enumerate(outputs) if not len(route)]:
            if len(lost) == len(inputs):
                trip = inputs[0]
                raise NoPathError(
                    trip.about(f"there is no path from {trip.start!r} to {trip.goal!r}")
                )
            first = inputs[lost[0]].name or f"trip {lost[0] + 1}"
            log.warning(
                "no path serves %d of %d trips; the first is %s", len(lost), len(inputs), first
            )
        return [trip.answer(route) for trip, route in zip(inputs, outputs, strict=True)]

    @classmethod
    def upgrade(cls, stored: margem.Stored) -> None:
        """Format 1 planned on the blocks that it trained on."""
        stored.learned["planning_cell"] = stored.learned["cell_"]

    def verify(self) -> None:
        sizes = (self.cell_, self.unit, self.grain, 1 + self.accuracy_)
        whole = type(self.cell_) is type(self.planning_cell) is int
        if not (
            whole and 0 < self.planning_cell <= self.cell_ <= self.grain < 2**31 and min(sizes) > 0
        ):
            raise ValueError("the route task's sizes are out of range")

    # Parts

    def parts(self, x: Trip, output: Ints) -> Sparse:
        index, amount = x.parts(output)
        return index, amount / self.unit

    def counted(self, x: Trip, n_parts: int) -> int:
        return x.map.n_sites

    def admits(self, x: Trip, output: Ints) -> bool:
        return joining.legal(x.map, output) and x.connects(output)

    def allowed_parts(self, x: Trip, output: Ints) -> Ints | None:
        if x.map.kind != "grid":
            return None
        return resolution.allowed_parts(x.map, output, self.accuracy_)

    def perturb(self, x: Trip, scores: Floats, sigma: float, random: np.random.Generator) -> Floats:
        return noise.perturb(x, scores, sigma, self.grain, random)

    def group(self, x: Trip) -> str | None:
        """Trips of one track are held out together."""
        return x.track

    # Results

    def score(
        self, inputs: Sequence[Trip], y: Any, predictions: Any, weights: Floats | None = None
    ) -> float:
        """Return the mean edge F1 on networks, or minus the mean distance on grids."""
        figures = each(_similarity, inputs, y, predictions)
        if not figures:
            raise margem.InputError("there are no routes to score")
        return float(np.average(figures, weights=weights))

    def evaluate(self, model: margem.Model, data: margem.Data, predictions: Any) -> dict[str, Any]:
        from margem_planning.explain.evaluation import evaluate

        return evaluate(self, data, predictions)

    def describe(self, model: margem.Model) -> dict[str, Any]:
        from margem_planning.explain.descriptions import describe

        return describe(model)

    def verdict(self, model: margem.Model) -> dict[str, Any]:
        from margem_planning.explain.verdict import verdict

        return verdict(model)

    def demo(self) -> margem.Demo:
        from margem_planning.landscape import demo

        return demo()

    def draw(
        self, figure: FigureBase, model: margem.Model, data: margem.Data, predictions: Any
    ) -> None:
        from margem_planning import pictures

        pictures.draw(figure, model, data, predictions)

    # Files

    def read(
        self, paths: Sequence[Path], layout: dict[str, Any] | None, answers: bool
    ) -> margem.Data:
        from margem_planning import formats

        return formats.read(self, paths, layout, answers)

    def write(self, path: Path, data: margem.Data, predictions: Any) -> None:
        from margem_planning import formats

        formats.write(path, data, predictions)


def _trips(X: Any) -> list[Trip]:
    if isinstance(X, str | Mapping) or not hasattr(X, "__iter__"):
        raise margem.InputError(f"X must be a list of Trips, not {type(X).__name__}")
    trips = list(X)
    for number, trip in enumerate(trips, 1):
        if not isinstance(trip, Trip):
            raise margem.InputError(
                f"item {number} of X is {type(trip).__name__}; make it Trip(map, start, goal)"
            )
    if len({trip.map.kind for trip in trips}) > 1:
        raise margem.InputError("X mixes grids and networks; one model serves one kind of map")
    return trips


def _on_map(trip: Trip) -> Trip:
    """Return a trip that may lie on blocks as one on the map itself."""
    if not isinstance(trip, Leg):
        return trip
    whole = Trip(trip.map.frame.grid, *trip.ends)
    whole.track = trip.track
    return whole


def _route(trip: Trip, track: Any) -> Ints:
    if trip.map.kind == "network":
        return examples.edge_route(trip, track)
    whole = _on_map(trip)
    return resolution.on_view(trip, joining.join(whole.map, examples.waypoints(whole, track)))


def _steps(trip: Trip, route: Ints) -> float:
    index, amount = trip.parts(route)
    return float(amount[index < trip.map.n_sites].sum())


def _similarity(trip: Trip, track: Any, other: Any) -> float:
    """An empty route shares no edge with any other. On a grid it counts as staying at the start."""
    whole = _on_map(trip)
    if not len(other) and trip.map.kind == "network":
        return 0.0
    routes = track, other if len(other) else [whole.start]
    return whole.map.similarity(*map(whole.map.numbered, routes))
