"""A tiny plugin, so that the core is tested with no other installed."""

from pathlib import Path

import numpy as np

import margem
from margem import sparse, tables


class Pick(margem.Task):
    """Pick one row of a table."""

    structure = "toy"
    defaults = {"features": "toy", "oracle": "toy", "loss": "hamming", "learner": "toy"}
    sense: str = margem.setting("reward", "What scores mean.", choices=("reward", "cost"))

    @property
    def minimises(self):
        return self.sense == "cost"

    def parts(self, x, output):
        return sparse.indicator([output])

    def admits(self, x, output):
        return output < len(x)

    def read(self, paths, layout, answers):
        X, y = [], []
        for table in map(tables.read_table, paths):
            rows = np.column_stack([table.numbers(table.need(name)) for name in "ab"])
            X += list(rows.reshape(-1, 4, 2))
            y += table.numbers("chosen").reshape(-1, 4).argmax(axis=1).tolist()
        return margem.Data(X, y)

    def write(self, path: Path, data, predictions):
        tables.write_table(path, {"chosen": predictions})

    def demo(self):
        return margem.Demo("Picks", margem.Data(*examples()), margem.Data(*examples(seed=1)))

    def draw(self, figure, model, data, predictions):
        figure.subplots().plot(predictions)


class Columns(margem.LinearFeatures):
    structure = "toy"


class Largest(margem.Oracle):
    structure = "toy"
    gives = {"exact"}

    def best(self, x, scores):
        return int(scores.argmax())

    def k_best(self, x, scores, k):
        return np.argsort(-scores, kind="stable")[:k].tolist()

    def marginals(self, x, scores):
        total = np.logaddexp.reduce(scores)
        return (np.arange(len(scores)), np.exp(scores - total)), total


class Steps(margem.Learner):
    """A perceptron that takes random mini-batches."""

    gives = {"online"}
    rate: float = margem.setting(1.0, "The step size.", above=0)

    def step(self, problem, report):
        report.mistakes = 0
        for batch in np.array_split(problem.random(report.passes).permutation(len(problem)), 2):
            total, _, count = problem.summed_rivals(self.weights, numbers=batch)
            self.weights = problem.feasible(self.weights + self.rate * total)
            report.mistakes += count
        report.converged = report.mistakes == 0


class Toy:
    @margem.hookimpl
    def margem_tasks(self):
        return {"toy": Pick}

    @margem.hookimpl
    def margem_feature_maps(self):
        return {"toy": Columns}

    @margem.hookimpl
    def margem_oracles(self):
        return {"toy": Largest}

    @margem.hookimpl
    def margem_learners(self):
        return {"toy": Steps}


def registry():
    found = margem.Registry.discover()
    found.register(Toy(), "toy")
    return found


def examples(count=40, seed=0, noise=0.0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, 4, 2))
    return list(X), (X @ [2.0, -1.0] + noise * random.normal(size=(count, 4))).argmax(1).tolist()
