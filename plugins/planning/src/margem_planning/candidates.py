"""A few routes for each trip as a `choice` problem, for kernels on whole routes.

Such a kernel gives no cell a cost of its own, so no planner can search under it. It can only rank
candidates (Coelho 2015, §5.8).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

import margem
from margem import Floats, Ints, sparse

_DRAWS_FOR_EACH = 4


def route_candidates(
    planner: margem.Model, X: Any, y: Any = None, *, k: int = 30, sigma: float = 0.7
) -> margem.Data:
    """Propose up to k distinct routes for each trip, and describe each by its summed features.

    `planner` is a fitted linear route model. The routes are its cheapest, and those under costs
    with noise up to `sigma`; its runners-up would differ from the cheapest by a cell or two. An
    observed route in `y` joins the candidates. The result's `source[i][j]` is route j of trip i.
    """
    if isinstance(X, margem.Data):
        X, y = X.X, X.y
    problem = planner.problem(X, y)
    choices = margem.Data([], None if y is None else [], source=[])
    for number, trip in enumerate(problem.inputs):
        routes = _proposals(planner, problem, number, k, sigma)
        if y is not None:
            observed = problem.outputs[number]
            routes.setdefault(observed.tobytes(), observed)
            choices.y.append(list(routes).index(observed.tobytes()))
        found = list(routes.values())
        choices.X.append(_features(problem, number, found))
        choices.source.append(problem.task.answers([trip] * len(found), found))
    return choices


def _proposals(
    planner: margem.Model, problem: margem.Problem, number: int, k: int, sigma: float
) -> dict[bytes, Ints]:
    trip, costs = problem.inputs[number], planner.composition_.learner.scores(problem, number)
    random, routes = problem.random(number), dict[bytes, Ints]()
    for draw in range(_DRAWS_FOR_EACH * k):
        noisy = problem.decoder.perturb(trip, costs, sigma * min(1, 2 * draw / k), random)
        route = problem.oracle.best(trip, noisy)
        routes.setdefault(route.tobytes(), route)
        if len(routes) >= k:
            break
    return routes


def _features(problem: margem.Problem, number: int, routes: Sequence[Ints]) -> Floats:
    trip, encoded = problem.inputs[number], problem.encoded[number]
    sums = (problem.features.features(encoded, problem.task.parts(trip, route)) for route in routes)
    table = np.array([sparse.to_dense(vector, problem.size) for vector in sums])
    layout = problem.features
    # Factors on single edges are not sums over a route, so their columns would all be zero.
    return table[:, : layout.first_own] if getattr(layout, "factors", False) else table
