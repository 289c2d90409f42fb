"""The structured SVM learners, beside pystruct and dlib.

pystruct needs Python 3.6, so it runs in the interpreter that PYSTRUCT_PYTHON names. To make one:

    python3.6 -m venv pystruct-venv
    pystruct-venv/bin/pip install pip==21.3.1
    pystruct-venv/bin/pip install numpy==1.19.5 cython==0.29.36 scipy==1.5.4 joblib==1.1.1 \
        scikit-learn==0.22.2.post1 cvxopt==1.2.7 setuptools==57.5.0 wheel==0.37.1
    pystruct-venv/bin/pip install --no-build-isolation pystruct==0.3.2
    export PYSTRUCT_PYTHON=$PWD/pystruct-venv/bin/python
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import margem
from margem_planning import Trip, shortest_path
from margem_planning.landscape import COSTS, Walker, landscape
from tests.benchmarks.harness import DATA, MARGEM, Row, command, duration, timed, versus

OCR = DATA / "sequences" / "ocr_letters.npz"
TEST_FOLD = 1
BEST_C = 1.0
"""The best of 0.03, 0.1, 0.3 and 1 in three-way cross-validation on the training folds."""
RACE_C = 0.1
"""Both solvers need more passes at a larger C, and pystruct's would take too long."""


def job_ocr():
    train, test = _letters()
    seconds, model = timed(lambda: _fit_letters(train, BEST_C, 0.01), repeats=1)
    accuracy = model.score(*test)
    measured = f"**{accuracy:.2%}** in {duration(seconds)}, gap {model.report_.gap:.2%}"
    yield Row(
        f"OCR by structured-smo, nine folds, C={BEST_C:g}", measured, "86.6%", accuracy >= 0.866
    )
    yield _against_pystruct(0.1)


def slow_ocr_closely():
    yield _against_pystruct(0.01)


def _letters():
    data = np.load(OCR)
    ends = np.cumsum(data["lengths"])[:-1]
    words = np.split(data["X"], ends), np.split(data["y"], ends)
    sides = data["folds"] != TEST_FOLD, data["folds"] == TEST_FOLD
    return [[[part[i] for i in np.flatnonzero(side)] for part in words] for side in sides]


def _fit_letters(train, C, tol):
    model = margem.compose("sequence", learner="structured-smo", C=C)
    model.set_params(tol=0.9).fit(train[0][:20], train[1][:20])  # Loads the compiled code.
    return model.set_params(tol=tol).fit(*train)


def _against_pystruct(gap):
    """pystruct checks its gap every tenth pass, so margem is held to the one that it reached."""
    job = f"OCR, C={RACE_C}, to pystruct's first gap under {gap:.0%}"
    if not (python := os.environ.get("PYSTRUCT_PYTHON")):
        return Row(job, "not run: PYSTRUCT_PYTHON is not set; see bench_structured.py", "20x")
    arguments = Path(__file__).with_name("pystruct_ocr.py"), OCR, TEST_FOLD, RACE_C, gap, 1800
    run = [python, "-W", "ignore", *map(str, arguments)]
    peer = json.loads(subprocess.run(run, stdout=subprocess.PIPE, check=True).stdout)
    train, test = _letters()
    seconds, model = timed(lambda: _fit_letters(train, RACE_C, peer["gap"]))
    ours = {"objective": model.report_.objective, "gap": model.report_.gap}
    ours["accuracy"] = model.score(*test)
    lower = max(side["objective"] * (1 - side["gap"]) for side in (ours, peer))
    assert lower <= min(ours["objective"], peer["objective"]), "the objectives differ"
    forms = {"gap": ".2%", "objective": ".1f", "accuracy": ".2%"}
    note = ", ".join(f"{key} {ours[key]:{f}} ({peer[key]:{f}})" for key, f in forms.items())
    return versus(job, seconds, {"pystruct": peer["seconds"]}, 20, note)


def job_routes():
    """Both learn a cost for each kind of terrain from 24 routes, on each of a few sets of maps."""
    import dlib

    def ours(trips, routes):
        return margem.compose("route", learner="cutting-plane", blur=False).fit(trips, routes)

    def peers(trips, routes):
        problem = DlibRoutes(trips, routes)
        problem.weights = dlib.solve_structural_svm_problem(problem)
        return problem

    ours(*_walks(32, 0))
    for size, sets in ((64, 6), (256, 4), (512, 3)):
        new_trips, figures = _walks(size, 50, maps=8)[0], []
        for seed in range(sets):
            for fit in (ours, peers):
                data = _walks(size, seed)  # Made afresh, so that no fit reuses another's work.
                seconds, model = timed(lambda: fit(*data), repeats=1)  # noqa: B023
                figures.append((seconds, Walker().excess(new_trips, model.predict(new_trips))))
        (seconds, excess), (peer, peer_excess) = np.reshape(figures, (sets, 2, 2)).mean(axis=0)
        note = f"excess cost {excess:.3%} ({peer_excess:.3%})"
        row = versus(f"Routes by cutting-plane, {size}² cells", seconds, {"dlib": peer}, 3, note)
        yield row._replace(target="3x, no more excess", met=row.met and excess <= peer_excess)


def _walks(size, seed, maps=6, each=4):
    """Make clean routes with 4 moves, since dijkstra3d charges a diagonal as a straight step."""
    trips, routes = [], []
    for number in range(maps):
        grid = landscape(size, [seed, number], moves=4)
        costs = Walker().surface(grid).reshape(grid.shape)
        ends = np.random.default_rng([seed, number]).integers(size, size=(200, 2, 2))
        for start, goal in ends[np.hypot(*(ends[:, 0] - ends[:, 1]).T) >= 0.6 * size][:each]:
            trips.append(Trip(grid, start, goal))
            routes.append(shortest_path(costs, start, goal, moves=4).nodes)
    return trips, routes


class DlibRoutes:
    """dlib's problem, with the cells of the true route that are missed as the loss.

    C and epsilon gave the least excess cost of four pairs tried on other maps.
    """

    C, epsilon = 1e5, 0.01
    learns_nonnegative_weights = True
    num_dimensions = len(COSTS)
    floor = 1e-3

    def __init__(self, trips, routes):
        self.trips, self.routes, self.num_samples = trips, routes, len(trips)
        self.unit = np.mean([len(route) for route in routes])
        # dijkstra3d copies a field that is not in Fortran order.
        kinds = {trip.map: np.asfortranarray(trip.map.layers[..., 0]) for trip in trips}
        self.kinds = [kinds[trip.map] for trip in trips]

    def get_truth_joint_feature_vector(self, number):
        return self._features(number, self.routes[number])

    def separation_oracle(self, number, weights):
        true, costs = self.routes[number], self._costs(self.kinds[number], weights)
        costs[tuple(true.T)] += 1
        route = self._plan(self.trips[number], costs)
        costs[tuple(true.T)] = -1
        missed = len(true) - np.count_nonzero(costs[tuple(route.T)] < 0)
        loss = (missed + self.floor * (len(true) - len(route))) / self.unit
        return loss, self._features(number, route)

    def predict(self, trips):
        return [self._plan(t, self._costs(t.map.layers[..., 0], self.weights)) for t in trips]

    def _costs(self, kinds, weights):
        return (np.array(weights, np.float32) + np.float32(self.floor)).take(kinds.T).T

    def _features(self, number, route):
        import dlib

        counts = np.bincount(self.kinds[number][tuple(route.T)], minlength=len(COSTS))
        return dlib.vector(-counts / self.unit)

    def _plan(self, trip, costs):
        import dijkstra3d

        return dijkstra3d.dijkstra(costs, trip.start, trip.goal, connectivity=4).astype(np.int64)


def job_scaling():
    """Five noisy classes of 10 features, as a structured problem."""
    learners = {"cutting-plane": {}, "structured-smo": {}, "subgradient": {"max_passes": 5}}
    for count in (200, 2_000, 20_000):
        random = np.random.default_rng(count)
        X = random.normal(size=(count, 10))
        scores = X @ random.normal(size=(10, 5))
        clean = np.ptp(np.sort(scores)[:, -2:], axis=1) > 0.1
        noisy = (scores + random.normal(size=scores.shape)).argmax(axis=1)
        yield _scaling("max-margin", {}, X[clean], scores[clean].argmax(axis=1))
        for learner, settings in learners.items():
            yield _scaling(learner, settings, X, noisy)


def _scaling(learner, settings, X, y):
    model = margem.compose("classify", learner=learner, **settings)
    seconds, _ = timed(lambda: model.fit(X, y), repeats=2, budget=1.0)
    with tempfile.TemporaryDirectory() as folder:
        table, header = Path(folder, "rows.csv"), ",".join("abcdefghijy")
        np.savetxt(table, np.column_stack([X, y]), "%.9g", ",", header=header, comments="")
        options = [f"--set={name}={value}" for name, value in settings.items()]
        options += ["--learner", learner, "-o", Path(folder, "model"), "--json"]
        run = command(MARGEM, "train", "classify", table, *options)
    measured = (
        f"{duration(seconds)} in {model.report_.passes} passes, accuracy {model.score(X, y):.1%}; "
        f"command line {duration(run.seconds)}, {run.megabytes:.0f} MB"
    )
    return Row(f"{learner}, {len(y):,} rows", measured)
