"""The simulator as an oracle, and the maximum-likelihood estimate as a learner."""

from typing import Any

import numpy as np

import margem
from margem_markov.fitting.estimation import Estimate, counted
from margem_markov.graphs.graph import Graph
from margem_markov.learning.examples import Start


class Simulator(margem.Oracle):
    """Draw the next graph, with the two scores as p and q."""

    structure = "markov"
    gives = {"random"}

    def sample(self, x: Start, scores: margem.Floats, random: np.random.Generator) -> Graph:
        p, q = np.clip(scores, 0, 1).tolist()
        return x.chain.step(x.graph, p, q, random)


class Likelihood(margem.Learner):
    """The maximum-likelihood p and q, from graphs and the graphs that followed them."""

    structure = "markov"
    needs = frozenset()
    refuses = {"constraints"}

    counts: list[int] = margem.learned()

    def start(self, problem: margem.Problem) -> None:
        if (problem.example_weights != 1).any():
            raise margem.InputError("the likelihood counts each transition once; drop the weights")
        totals = np.zeros(4, object)
        for x, following in zip(problem.inputs, problem.outputs, strict=True):
            if not isinstance(following, Graph):
                raise margem.InputError(
                    "the likelihood needs the graph that followed, not a target for it; "
                    'use learner="zero-margin" of the package margem-perceptron'
                )
            before, after = x.chain.movable(x.graph.codes), x.chain.movable(following.codes)
            stays = len(np.intersect1d(before, after, assume_unique=True))
            totals += [stays, len(before), len(after), x.chain.size]
        self.counts = totals.tolist()
        self.weights = np.array([self.estimate.p, self.estimate.q])
        if np.isnan(self.weights).any():
            raise margem.InputError(" ".join(self.estimate.notes))

    def step(self, problem: margem.Problem, report: margem.Report) -> None:
        report.converged, report.reason = True, "the estimate is exact"

    @property
    def estimate(self) -> Estimate:
        return counted(*self.counts)

    def attributes(self, problem: margem.Problem) -> dict[str, Any]:
        return super().attributes(problem) | {"estimate_": self.estimate}
