"""The zero-margin perceptron (Coelho 2015, §4.2 and eq. 6.6): w ← w + η·(wanted - got).

It asks only that the oracle return the true output, so the scores need not be linear and the
oracle may be a simulator. A simulator can hit by luck under poor weights, so correction goes on
past the first hit, and the result is the mean of the weights at the hits (§6.4.1).
"""

from typing import Any

import numpy as np

from margem import CompositionError, Floats, Problem, Report, setting, working
from margem_perceptron.forms.form import State
from margem_perceptron.forms.structured import StructuredForm
from margem_perceptron.online.perceptron import Rosenblatt

_HITS, _MOST_DRAWS_PER_HIT = 50, 1000


class ZeroMargin(Rosenblatt):
    """Correct the weights whenever the oracle misses the true output."""

    needs = set()

    hits: int = setting(_HITS, "With a random oracle, stop after this many hits.", low=1)

    drawn: Any = working()
    """The count, sum, least and greatest of the weights at all draws."""
    hit: Any = working()
    """The same at the hits."""

    def through_oracle(self, problem: Problem) -> StructuredForm:
        return StructuredForm(problem, self.shuffle, strict=False)

    def proceed(self, problem: Problem) -> None:
        if self.hits != _HITS and "random" not in problem.capabilities:
            raise CompositionError("hits is for an oracle that draws at random; leave it out")
        super().proceed(problem)
        if "random" in problem.capabilities and self.drawn is None:
            self.drawn = self.hit = 0, 0.0, np.inf, -np.inf

    def on_rows(self, problem: Problem) -> bool:
        return "random" not in problem.capabilities and super().on_rows(problem)

    def step(self, problem: Problem, report: Report) -> None:
        if "random" not in problem.capabilities:
            return super().step(problem, report)
        form, state = problem.workspace["form"], State(*self.state)
        random, rate = problem.random(self.drawn[0]), self.step_size(problem)
        report.mistakes = 0
        for number in (random.permutation(form.order) if self.shuffle else form.order).tolist():
            problem.count_calls(1)
            example = problem.examples[number]
            scores = problem.features.scores(example.encoded, state.current)
            output = problem.decoder.sample(example.input, scores, random)
            self.drawn = _counted(self.drawn, state.current)
            missed = not problem.task.same(output, example.output)
            if missed and len((difference := problem.difference(example, output))[0]):
                form.correct(state, *difference, rate * problem.example_weights[number], 0.0)
                report.mistakes += 1
            else:
                self.hit = _counted(self.hit, state.current)
                if self.hit[0] == self.hits:
                    break
        report.updates = (report.updates or 0) + report.mistakes
        draws, hits = self.drawn[0], self.hit[0]
        report.converged = hits >= self.hits
        # A target out of reach ends soon, and one that is hit now and then goes on.
        hopeless = draws >= _MOST_DRAWS_PER_HIT * (hits + 5)
        if self.max_passes is None and hopeless and not report.converged:
            report.reason = f"only {hits} of {draws} draws hit the target"

    def finish(self, problem: Problem, report: Report) -> None:
        if "random" not in problem.capabilities:
            return super().finish(problem, report)
        draws, hits = self.drawn[0], self.hit[0]
        count, total = (self.hit if hits else self.drawn)[:2]
        self.store(problem.workspace["form"], total / count if count else self.state[0].copy())
        report.details |= {
            "draws": draws,
            "hits": hits,
            "draws_per_hit": draws / hits if hits else None,
            "all_draws": _summary(self.drawn),
            "at_hits": _summary(self.hit),
        }


def _counted(tally: Any, weights: Floats) -> tuple[int, Floats, Floats, Floats]:
    count, total, low, high = tally
    return count + 1, total + weights, np.minimum(low, weights), np.maximum(high, weights)


def _summary(tally: Any) -> dict[str, list[float]] | None:
    count, total, low, high = tally
    if not count:
        return None
    return {"mean": (total / count).tolist(), "low": low.tolist(), "high": high.tolist()}
