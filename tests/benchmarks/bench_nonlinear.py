"""The expert who prefers mixed terrain: linear costs, kernels and boosting, on new maps."""

import numpy as np

import margem
from margem_planning import route_candidates
from margem_planning.mixtures import mixed_walks, purity
from tests.benchmarks.harness import Row, duration, timed

SEEDS = range(100, 103)


def job_cells():
    test = mixed_walks(10, seed=99)
    for name, keywords in {
        "linear": {},
        "RBF kernel": {"kernel": "rbf"},
        "boosting": {"learner": "boosting"},
    }.items():
        model, runs = margem.compose("route", **keywords), []
        for train in (mixed_walks(seed=seed) for seed in SEEDS):
            seconds, _ = timed(lambda model=model, train=train: model.fit(train), 1)
            runs.append(test.source.excess(test.X, model.predict(test)))
        excess = np.mean(runs)
        measured = f"{excess:.2%} (worst {max(runs):.2%}), in {duration(seconds)}"
        target, met = ("at most 1%", excess <= 0.01) if keywords else ("must fail", excess > 0.1)
        yield Row(
            f"Mixed cells, 24 routes, {name}: excess true cost, mean of 3 sets",
            measured,
            target,
            met,
        )


def job_whole_routes():
    train, test = mixed_walks(40, size=12, seed=100), mixed_walks(20, size=12, seed=99)
    planner = margem.compose("route", learner="cutting-plane").fit(train)
    known, new = (route_candidates(planner, data.X, k=12) for data in (train, test))

    def costs(data, choices):
        pairs = zip(data.X, choices.source, strict=True)
        return [np.array([purity(trip.map, route) for route in routes]) for trip, routes in pairs]

    for name, keywords in {
        "linear": {},
        "quadratic kernel": {"kernel": "polynomial", "degree": 2},
    }.items():
        model = margem.compose("choice", sense="cost", C=100, **keywords)
        chosen = model.fit(known.X, [own.argmin() for own in costs(train, known)]).predict(new)
        excess = np.mean(
            [own[k] / own.min() - 1 for own, k in zip(costs(test, new), chosen, strict=True)]
        )
        yield Row(
            f"Mixed routes, 12 candidates, {name}: excess over the best candidate", f"{excess:.2%}"
        )
