"""The simulator as an oracle, and the maximum-likelihood estimate as a learner."""

from typing import Any

import numpy as np

import margem
from margem_markov.fitting.estimation import Estimate, counted, estimate
from margem_markov.graphs.graph import Graph
from margem_markov.graphs.history import History
from margem_markov.learning.examples import Start, Target
from margem_markov.simulation.dynamics import Dynamics


class Simulator(margem.Oracle):
    """Sample the next graph, with the two scores as p and q."""

    structure = "markov"
    gives = {"random"}

    def sample(self, x: Start, scores: margem.Floats, random: np.random.Generator) -> Graph:
        p, q = np.clip(scores, 0, 1).tolist()
        return x.chain.step(x.graph, p, q, random)


class Likelihood(margem.Learner):
    """The maximum-likelihood p and q; and from a whole history, the effects on them too."""

    structure = "markov"
    needs = frozenset()
    refuses = {"constraints"}

    period: Any = margem.setting(None, "The cycle that a history's activity follows, such as 1d.")
    effects: Any = margem.setting(
        "auto",
        'The effects to fit to a history: "auto" for those that help on held-out time, "none", or '
        "some of groups, activity, period, memory, age, lull and attendance.",
        kind=object,
    )
    confidence: float = margem.setting(0.95, "The coverage of the intervals.", above=0, high=1)

    counts: list[int] = margem.learned()
    """The edges that stayed, the edges before, the edges after, and the trials."""
    dynamics: dict[str, Any] | None = margem.learned()
    """The stored form of the `Dynamics`, if a history was fitted."""

    def start(self, problem: margem.Problem) -> None:
        if (problem.example_weights != 1).any():
            raise margem.InputError("the likelihood counts each transition once; drop the weights")
        self.dynamics = None
        if any(isinstance(output, History) for output in problem.outputs):
            self._fit_history(problem)
        elif self.period is not None or self.effects not in ("auto", "none"):
            raise margem.InputError(
                "effects are fitted to a whole history; use `margem markov fit`, or fit_history"
            )
        else:
            counts = map(_transitions, problem.inputs, problem.outputs, strict=True)
            self.counts = [sum(column) for column in zip(*counts, strict=True)]
        self.weights = np.array([self.estimate.p, self.estimate.q])
        if np.isnan(self.weights).any():
            raise margem.InputError(" ".join(self.estimate.notes))

    def _fit_history(self, problem: margem.Problem) -> None:
        from margem_markov.fitting.selection import fit_dynamics  # It loads SciPy's optimisers.

        history, chain = problem.outputs[0], problem.inputs[0].chain
        if len(problem.outputs) > 1 or chain.size != history.pairs.count():
            raise margem.InputError("a history is fitted on its own, and with nothing frozen")
        plain = estimate(history, groups={}, confidence=self.confidence)
        trials = history.pairs.count() * (len(history) - 1)
        self.counts = [plain.stays, plain.stays + plain.deaths, plain.stays + plain.births, trials]
        self.dynamics = fit_dynamics(history, plain, self.period, self.effects).stored()

    def step(self, problem: margem.Problem, report: margem.Report) -> None:
        settled = self.dynamics is None or self.dynamics["converged"]
        report.converged = settled
        report.reason = "the likelihood is at its maximum" if settled else "the fit did not settle"

    @property
    def estimate(self) -> Estimate:
        stays, before, after, trials = self.counts
        return counted(stays, before, after, trials, self.confidence)

    def attributes(self, problem: margem.Problem) -> dict[str, Any]:
        found = super().attributes(problem) | {"estimate_": self.estimate}
        if self.dynamics is not None:
            found["dynamics_"] = Dynamics.from_stored(self.dynamics)
        return found

    def verify(self) -> None:
        if self.dynamics is not None:
            Dynamics.from_stored(self.dynamics)


def _transitions(x: Start, following: Target) -> tuple[int, int, int, int]:
    if not isinstance(following, Graph):
        raise margem.InputError(
            "the likelihood needs the graph that followed, not a target for it; "
            'use learner="zero-margin" of the package margem-perceptron'
        )
    before, after = x.chain.movable(x.graph.codes), x.chain.movable(following.codes)
    stays = len(np.intersect1d(before, after, assume_unique=True))
    return stays, len(before), len(after), x.chain.size
