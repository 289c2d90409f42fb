"""A learner and a kernel. They name no structure, so they serve every task."""

import numpy as np
from sklearn.metrics.pairwise import laplacian_kernel

import margem
from margem import sparse


class PassiveAggressive(margem.Learner):
    """Take the smallest step that beats the worst rival by its loss, and average the passes."""

    needs = {"linear", "loss"}
    max_passes: int = margem.setting(5, "Stop after this many passes.", low=1)
    C: float = margem.setting(1.0, "The longest step.", above=0)
    latest: margem.Floats = margem.working()

    def start(self, problem):
        super().start(problem)
        self.latest = self.weights.copy()

    def step(self, problem, report):
        report.mistakes = 0
        for number in problem.random(report.passes).permutation(len(problem)):
            if rival := problem.rival(number, self.latest, loss=True):
                index, value = sparse.merged(*rival.difference)
                shortfall = rival.loss - sparse.dot(self.latest, index, value)
                if shortfall > 1e-9 and len(index):
                    longest = self.C * problem.example_weights[number]
                    sparse.add(self.latest, index, value, min(longest, shortfall / (value @ value)))
                    report.mistakes += 1
                    if problem.constraints:
                        problem.constraints.project(self.latest)
        self.weights = np.average([self.weights, self.latest], 0, [report.passes, 1])


class Laplacian(margem.Kernel):
    """exp(-gamma · |a - b|₁)."""

    gamma: float = margem.setting(1.0, "How fast similarity falls with distance.", above=0)

    def matrix(self, left, right):
        return laplacian_kernel(left, right, self.gamma)
