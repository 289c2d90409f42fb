"""Train pystruct's Frank-Wolfe on the OCR letters: `pystruct_ocr.py FILE FOLD C GAP SECONDS`.

It runs under Python 3.6 (see bench_structured.py) on every fold but FOLD, until the relative
duality gap is under GAP or SECONDS have passed, and prints its figures as JSON. Two more features
mark the first and last letter of a word. They are margem's start and stop weights, so that both
minimise the same objective.
"""

import json
import sys
import time

import numpy as np
from pystruct.learners import FrankWolfeSSVM
from pystruct.models import ChainCRF


def words(path, fold):
    data = np.load(path)
    ends = np.cumsum(data["lengths"])
    marks = np.zeros((ends[-1], 2))
    marks[ends - data["lengths"], 0] = marks[ends - 1, 1] = 1
    X = np.split(np.hstack([data["X"], marks]), ends[:-1])
    y = np.split(data["y"].astype(int), ends[:-1])
    sides = data["folds"] != fold, data["folds"] == fold
    return [[[part[i] for i in np.flatnonzero(side)] for part in (X, y)] for side in sides]


def main(path, fold, C, gap, seconds):
    train, test = words(path, fold)
    curve = []

    def watch(learner, iteration):
        """pystruct's own tolerance is absolute, so stop it from here, as Ctrl-C would."""
        if iteration != "final" and len(learner.objective_curve_) > len(curve):
            primal, dual = learner.primal_objective_curve_[-1], learner.objective_curve_[-1]
            figures = {"passes": iteration + 1, "objective": primal, "gap": 1 - dual / primal}
            curve.append(dict(figures, seconds=time.perf_counter() - start))
            if curve[-1]["gap"] <= gap or curve[-1]["seconds"] >= seconds:
                raise KeyboardInterrupt

    learner = FrankWolfeSSVM(ChainCRF(), C=C, tol=0, max_iter=10**6, logger=watch, random_state=0)
    start = time.perf_counter()
    learner.fit(*train)
    hits = np.concatenate(learner.predict(test[0])) == np.concatenate(test[1])
    print(json.dumps(dict(curve[-1], accuracy=hits.mean(), curve=curve)))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), *map(float, sys.argv[3:]))
