"""How far to trust a route model: where routes may run, and how sure its costs are."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import margem
from margem import Floats, Ints
from margem_planning.explain.descriptions import costs as listed_costs
from margem_planning.maps.frames import Frame
from margem_planning.maps.trip import Trip

_FEW_TRACKS = 5
"""With fewer tracks than this, the trips are resampled one by one."""


def corridor(
    model: margem.Model, trips: Trip | Sequence[Trip], draws: int = 200, sigma: float | None = None
) -> Floats:
    """Return how often each cell (H x W) or edge is used, when costs have the learned noise.

    That is a share of the draws for one trip, and the expected number of routes for several.
    """
    trips = [trips] if isinstance(trips, Trip) else list(trips)
    if len({trip.map for trip in trips}) != 1 or draws < 1:
        raise margem.InputError("a corridor needs trips on one map, and at least one draw")
    sigma = model.report_.details.get("sigma") if sigma is None else sigma
    if sigma is None:
        raise margem.InputError("this model's learner estimates no noise; give sigma, such as 0.3")
    problem = model.problem(trips)
    costs, searched = model.composition_.learner.scores(problem, 0), problem.inputs[0].map
    chunks = problem.map(_uses, costs, sigma, numbers=np.arange(draws), size=-(-draws // 16))
    shares = sum(chunks, np.zeros(searched.n_sites)) / draws
    if searched.kind == "network":
        return shares
    grid, cell = Frame.of(searched)[:2]
    return shares.reshape(searched.shape)[np.ix_(*(np.arange(side) // cell for side in grid.shape))]


def _uses(problem: margem.Problem, draws: Ints, costs: Floats, sigma: float) -> Floats:
    """Count the routes through each site. All trips of one draw plan on the same noisy costs."""
    first = problem.inputs[0]
    counts = np.zeros(first.map.n_parts)
    for draw in draws.tolist():
        noisy = problem.decoder.perturb(first, costs, sigma, problem.random(draw))
        for route in problem.decoder.best(problem.inputs, [noisy] * len(problem)):
            if len(route):
                counts[first.map.parts(route)[0]] += 1  # A part listed twice still counts once.
    return counts[: first.map.n_sites]


def cost_intervals(
    model: margem.Model,
    X: Any,
    y: Any = None,
    *,
    resamples: int = 30,
    confidence: float = 0.9,
    progress: Callable[[int], None] = lambda done: None,
) -> list[dict[str, Any]]:
    """Return the rows of `model.describe()["costs"]`, with `low` and `high` by the bootstrap.

    X and y are the training routes. The model is trained again on each resample of them.
    """
    if not (0 < confidence < 1 and resamples >= 5):
        raise margem.InputError("give a confidence between 0 and 1, and at least 5 resamples")
    if not (costs := listed_costs(model)):
        raise margem.InputError("only a linear model has a list of costs to put intervals on")
    ratios = defaultdict(list)
    for done, refit in enumerate(_refits(model, X, y, resamples), 1):
        for cost in listed_costs(refit) or ():
            ratios[cost.of, cost.value].append(cost.ratio)
        progress(done)
    if ratios.keys() != {(cost.of, cost.value) for cost in costs}:
        raise margem.InputError("these are not the routes and maps that the model was trained on")
    rows, tails = [], ((1 - confidence) / 2, (1 + confidence) / 2)
    for cost in costs:
        low, high = np.quantile(ratios[cost.of, cost.value], tails).tolist()
        interval = {"low": low, "high": np.inf if cost.lower_bound else high}
        rows.append({"of": cost.of, "value": cost.value, "ratio": cost.ratio} | interval)
    return rows


def _refits(model: margem.Model, X: Any, y: Any, count: int) -> Iterator[margem.Model]:
    """Resample whole tracks, by weight, so that every fit lists the same costs."""
    data = model.prepare(X, y)
    names = [number if trip.track is None else trip.track for number, trip in enumerate(data.X)]
    numbers: dict[Any, int] = {}
    tracks = np.array([numbers.setdefault(name, len(numbers)) for name in names])
    tracks = tracks if len(numbers) >= _FEW_TRACKS else np.arange(len(tracks))
    size = tracks.max() + 1
    random = np.random.default_rng(model.composition_.run.seed)
    refit = margem.Model(**model.get_params(deep=False))
    refit.set_params(checkpoint=None, warm_start=False, callback=None)
    for seed in range(count):
        weights = random.multinomial(size, np.full(size, 1 / size))[tracks]
        yield refit.set_params(seed=seed).fit(data, sample_weight=weights)
