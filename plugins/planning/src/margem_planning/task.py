"""The route task: trips on a grid or a network, and the routes that someone took."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import margem
from margem import Floats, Ints, Sparse, learned, setting
from margem_planning.maps.grid import Grid
from margem_planning.maps.network import Network
from margem_planning.maps.noise import smooth_noise
from margem_planning.maps.trip import Trip
from margem_planning.tracks import joining as tracks
from margem_planning.tracks import resolution
from margem_planning.tracks.views import Frame, Leg, View

if TYPE_CHECKING:
    from matplotlib.figure import FigureBase


_GRAINS_IN_A_ROUTE = 5


class RouteTask(margem.Task):
    """Learn the costs under which observed routes are the cheapest.

    X holds `Trip`s. y holds (row, column) points on a grid, or edge ids on a network.
    """

    structure = "route"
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
        "How many cells a track may lie from the route taken; 'auto' measures the tracks' jitter.",
        low=0,
        high=2**15,
        choices=("auto",),
        kind=float,
    )
    skip_blocked: bool = setting(
        False, "Leave out track points on barriers or, in files, off the map; else refuse them."
    )
    moves: int = setting(8, "The moves on maps read from files: 4, 8 or 16.", low=4, high=16)
    barriers: Any = setting(None, "The class codes in map files that are impassable.")
    classes: Any = setting(None, "Names for the class codes in map files, as {code: name}.")
    layers: Any = setting(
        None, "How to read layer files, as {name: 'classes', 'numbers', 'elevation' or 'photo'}."
    )
    attributes: Any = setting(
        None, "The columns of an edge table to learn from; by default all but ids and names."
    )

    cell_: int = learned(1)
    """The block size in use."""
    accuracy_: float = learned(0.0)
    """The accuracy in use."""
    unit: float = learned(1.0)
    """The length of a mean training route, or its count of edges. Amounts are in this unit."""
    grain: float = learned(4.0)
    """How far noise is correlated, in cells of the map."""

    @property
    def minimises(self) -> bool:
        return True

    # Examples

    def fit(self, X: Any, y: Any, classes: Any = None) -> tuple[Sequence[Trip], Sequence[Ints]]:
        trips = _trips(X)
        if trips and isinstance(trips[0].map, Grid):
            trips, routes = self._fit_grids(trips, y)
        else:
            routes = self.outputs(trips, y)
        if routes and max(map(len, routes)) == 1:
            raise margem.InputError(
                "every route ends in the cell or edge where it starts, so none shows a choice; "
                "give longer routes, or set a smaller cell"
            )
        steps = [_steps(trip.map, route) for trip, route in zip(trips, routes, strict=True)]
        self.unit = float(np.mean(steps or 1))
        return trips, routes

    def inputs(self, X: Any) -> Sequence[Trip]:
        """Put trips on blocks, unless their map has barriers, which only its cells can show."""
        trips = _trips(X)
        views = {
            area: View(Frame.whole(area, self.cell_))
            for area in {trip.map for trip in trips}
            if self.cell_ > 1 and isinstance(area, Grid) and not area.blocked.any()
        }
        return [
            Leg(views[trip.map], np.array([trip.start, trip.goal]), trip.name)
            if trip.map in views
            else trip
            for trip in trips
        ]

    def outputs(self, inputs: Sequence[Trip], y: Any) -> list[Ints]:
        return _each(self._route, inputs, y)

    def answers(self, inputs: Sequence[Trip], outputs: Sequence[Ints]) -> list[np.ndarray]:
        return [_answer(trip, route) for trip, route in zip(inputs, outputs, strict=True)]

    def _route(self, trip: Trip, track: Any) -> Ints:
        if isinstance(trip.map, Network):
            return tracks.edge_route(trip, trip.map, track)
        grid = Frame.of(trip.map).grid
        whole = Trip(grid, *trip.ends) if isinstance(trip, Leg) else trip
        route = tracks.join(grid, self._waypoints(whole, track))
        return trip.coarsened(route) if isinstance(trip, Leg) else route

    def _waypoints(self, trip: Trip, track: Any) -> Ints:
        assert isinstance(trip.map, Grid)
        return tracks.waypoints(trip, trip.map, track, self.skip_blocked)

    def _fit_grids(self, trips: Sequence[Trip], y: Any) -> tuple[list[Trip], list[Ints]]:
        grids: list[Any] = [trip.map for trip in trips]
        points = _each(self._waypoints, trips, y)
        points = [tracks.one_way(track, back=k % 2 == 1) for k, track in enumerate(points)]
        routes = _each(lambda trip, track: tracks.join(trip.map, track), trips, points)
        chosen = self.cell != "auto"
        self.cell_ = int(self.cell) if chosen else resolution.choose_cell(grids, points, routes)
        measured = self.accuracy == "auto"
        self.accuracy_ = tracks.jitter(points, routes) if measured else float(self.accuracy)
        legs: dict[int, tuple] = {}
        numbers = defaultdict(list)
        for number, grid in enumerate(grids):
            numbers[grid].append(number)
        for grid, own in numbers.items():
            found = resolution.training_legs(grid, self.cell_, [routes[k] for k in own], len(grids))
            legs.update(zip(own, found, strict=True))
        trips, routes = map(list, zip(*(legs[k] for k in range(len(grids))), strict=True))
        extent = np.median([np.hypot(*np.ptp(route, axis=0)) for route in routes])
        self.grain = self.cell_ * max(2.0, float(extent) / _GRAINS_IN_A_ROUTE)
        return trips, routes

    def verify(self) -> None:
        sizes = (self.cell_, self.unit, self.grain, 1 + self.accuracy_)
        if not (type(self.cell_) is int and self.cell_ <= self.grain < 2**31 and min(sizes) > 0):
            raise ValueError("the route task's sizes are out of range")

    # Parts

    def parts(self, x: Trip, output: Ints) -> Sparse:
        index, amount = x.parts(output)
        return index, amount / self.unit

    def counted(self, x: Trip, n_parts: int) -> int:
        return x.map.n_sites

    def admits(self, x: Trip, output: Ints) -> bool:
        return tracks.legal(x.map, output) and x.connects(output)

    def leeway(self, x: Trip, output: Ints) -> Ints | None:
        if not isinstance(x.map, Grid):
            return None
        radius = self.accuracy_ / Frame.of(x.map).cell
        return tracks.band(x.map, output, radius) if radius >= 1 else None

    def noise(self, x: Trip, n_parts: int, random: np.random.Generator) -> Floats:
        """Draw noise that is smooth over a grid, or apart for each edge. Links get none."""
        if isinstance(x.map, Network):
            noise = np.zeros(n_parts)
            random.standard_normal(out=noise[: x.map.n_sites])
            return noise
        noise = smooth_noise(x.map.shape, self.grain / Frame.of(x.map).cell, random).ravel()
        return np.append(noise, np.zeros(n_parts - noise.size)) if n_parts > noise.size else noise

    # Results

    def score(
        self, inputs: Sequence[Trip], y: Any, predictions: Any, weights: Floats | None = None
    ) -> float:
        """Return the mean edge F1 on networks, or minus the mean distance on grids."""
        figures = _each(_closeness, inputs, y, predictions)
        if not figures:
            raise margem.InputError("there are no routes to score")
        return float(np.average(figures, weights=weights))

    def evaluate(self, model: margem.Model, data: margem.Data, predictions: Any) -> dict[str, Any]:
        from margem_planning.explain.evaluation import evaluate

        return evaluate(self, data, predictions)

    def describe(self, model: margem.Model) -> dict[str, Any]:
        from margem_planning.explain.descriptions import describe

        return describe(model)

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


def _each[Result](
    function: Callable[..., Result], trips: Sequence[Any], *routes: Any
) -> list[Result]:
    """Call a function on each trip and its routes, and say which one an error is about."""
    for side in routes:
        if not hasattr(side, "__len__") or len(side) != len(trips):
            count = len(side) if hasattr(side, "__len__") else "no list of"
            raise margem.InputError(f"there are {len(trips)} trips but {count} routes")
    results: list[Result] = []
    try:
        for arguments in zip(trips, *routes, strict=True):
            results.append(function(*arguments))
    except margem.InputError as error:
        name = trips[len(results)].name or f"route {len(results) + 1} of {len(trips)}"
        raise type(error)(f"{name}: {error}") from None
    return results


def _steps(area: Grid | Network, route: Ints) -> float:
    index, amount = area.parts(route)
    return float(amount[index < area.n_sites].sum())


def _answer(trip: Trip, route: Ints) -> np.ndarray:
    return trip.refined(route) if isinstance(trip, Leg) else trip.answer(route)


def _closeness(trip: Trip, track: Any, other: Any) -> float:
    area = trip.map.frame.grid if isinstance(trip, Leg) else trip.map
    return area.similarity(area.numbered(track), area.numbered(other))
