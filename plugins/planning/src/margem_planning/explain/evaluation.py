"""A model's figures beside those of the plain shortest route."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import margem
from margem_planning.landscape import Walker
from margem_planning.maps.trip import Trip
from margem_planning.oracles import AStar


def shortest_routes(task: margem.Task, inputs: Sequence[Trip]) -> list[Any]:
    """Plan each trip by length alone, with the model's blocks and moves."""
    lengths = {area: area.plain_costs() for area in {trip.map for trip in inputs}}
    costs = (lengths[trip.map] for trip in inputs)
    return task.answers(inputs, AStar().best_many(inputs, np.arange(len(inputs)), costs))


def evaluate(task: margem.Task, data: margem.Data, predictions: Any) -> dict[str, Any]:
    inputs = task.inputs(data.X)
    planned = {"model": predictions, "shortest_route": shortest_routes(task, inputs)}
    scores = {name: task.score(inputs, data.y, routes) for name, routes in planned.items()}
    figures: dict[str, Any] = {"routes": len(inputs)}
    if inputs[0].map.kind == "network":
        return figures | {"edge_f1": scores}
    figures["hausdorff_distance"] = {name: abs(score) for name, score in scores.items()}
    if isinstance(walker := data.source, Walker):
        excess = {name: 100 * walker.excess(data.X, routes) for name, routes in planned.items()}
        figures["excess_true_cost_percent"] = excess
    return figures
