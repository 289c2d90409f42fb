"""Examples kept out of training, and a learner that sizes its effort by them."""

from typing import Any, Self

import attrs
import numpy as np

import margem
from margem import Floats, Ints, Problem, Report, learned, working

_MOST, _LEAST_PASSES = 500, 16
LEAST_EVIDENCE = 10
"""A comparison decides nothing unless this many examples tell its two sides apart."""


@attrs.frozen(eq=False)
class HeldOut:
    """A fifth of the examples, up to 500. Those of one `Task.group` go together if they can."""

    everyone: Ints
    rest: Ints
    held: Ints
    groups: Ints
    """The group of each held-out example."""
    shares: Floats
    """Their weights, which add up to 1."""
    mean_weight: float

    @classmethod
    def of(cls, problem: Problem) -> Self:
        weights, numbers = problem.example_weights, dict[Any, int]()
        everyone, random = np.flatnonzero(weights), problem.random()
        names = (name for chunk in problem.map(_groups, numbers=everyone) for name in chunk)
        grouped = np.array([numbers.setdefault(name, len(numbers)) for name in names])
        wanted = min(len(everyone) // 5, _MOST)
        for groups in grouped, np.arange(len(everyone)):
            sizes = np.bincount(groups)
            order = random.permutation(np.flatnonzero(sizes <= wanted))
            held = np.isin(groups, order[sizes[order].cumsum() <= wanted])
            if 2 * held.sum() > wanted and len(set(groups[held])) > 1:
                break
        shares = weights[everyone[held]] / weights[everyone[held]].sum()
        return cls(everyone, everyone[~held], everyone[held], groups[held], shares, weights.mean())

    def scores(self, problem: Problem, weights: Floats) -> Floats:
        """Rate the prediction for each held-out example by the task's own measure."""
        size = -(-len(self.held) // 8)
        return np.concatenate(problem.map(_scores, weights, numbers=self.held, size=size))

    def gain(self, scores: Floats, others: Floats) -> tuple[float, float]:
        """Return the mean lead of some scores over others, and its standard error by groups."""
        gain = float(self.shares @ (scores - others))
        residuals = np.bincount(self.groups, self.shares * (scores - others - gain))
        return gain, float(np.linalg.norm(residuals))

    def leads(self, scores: Floats, others: Floats, errors: float) -> bool:
        """Say whether some scores lead others by more than so many standard errors."""
        gain, error = self.gain(scores, others)
        return bool(gain > errors * error and np.count_nonzero(scores != others) >= LEAST_EVIDENCE)

    def judge(self, problem: Problem, plain: Problem, weights: Floats) -> dict[str, Any]:
        """Compare a model with the baselines of the `plain` problem, and name the one to keep.

        The best baseline is kept if it leads the model by a standard error. The first, which is
        the plainest, is also kept if nothing speaks for the model: neither such a lead here, nor
        half of it for its shared weights, which are too few to overfit much, on any examples.
        That bar is low because a real gain is often within two errors on a hundred examples.
        `gain` and `error` compare what is kept with the plainest.
        """
        baselines: Any = getattr(plain.features, "baselines", lambda *_: {})(plain, self.rest)
        found = {"model": self.scores(problem, weights)}
        found |= {name: self.scores(plain, own) for name, own in baselines.items()}
        means = {name: float(self.shares @ own) for name, own in found.items()}
        result = {"examples": len(self.held), "scores": means, "kept": "model"}
        for plainest in list(baselines)[:1]:
            best = max(baselines, key=means.__getitem__)
            kept = best if self.leads(found[best], found["model"], 1) else "model"
            gain, error = self.gain(found[kept], found[plainest])
            if gain <= error:
                sample = problem.random().permutation(self.everyone)[:_MOST]
                shares = problem.example_weights[sample]
                wide = attrs.evolve(self, held=sample, groups=sample, shares=shares / shares.sum())
                shared = _scaled(weights, own_weights(problem.features), 0)
                pair = wide.scores(problem, shared), wide.scores(plain, baselines[plainest])
                enough = np.count_nonzero(pair[0] != pair[1]) >= LEAST_EVIDENCE
                kept = plainest if enough and not wide.leads(*pair, 0.5) else "model"
            gain, error = self.gain(found[kept], found[plainest])
            result |= {"kept": kept, "gain": gain, "error": error}
            result["clear"] = self.leads(found[kept], found[plainest], 2)
        return result


class Reviewed(margem.Learner):
    """A learner that reviews its weights on held-out examples each time its passes have doubled.

    Own weights are halved, and their penalty quadrupled, if that gains two standard errors. Once
    doubling the passes gains less than that, half as many passes again are made on all examples.
    """

    max_passes: int
    held_out_: dict[str, Any] | None = learned()
    """The result of `HeldOut.judge`, if any examples were held out."""
    current: Floats = working()
    penalty: float = working(1.0)
    """The L2 penalty on own weights, in examples."""
    last_pass: int = working(0)
    """The pass to end on; 0 for as long as examples are held out."""
    earlier: Floats | None = working()
    """The held-out scores at the last review."""

    def start(self, problem: Problem) -> None:
        super().start(problem)
        self.current, self.held_out_ = self.weights.copy(), None
        if not len(self._split(problem).held) or self.max_passes == 1:
            self.last_pass = min(self.max_passes, 2 * _LEAST_PASSES)

    def _split(self, problem: Problem) -> HeldOut:
        if "held out" not in problem.workspace:
            problem.workspace["held out"] = HeldOut.of(problem)
        return problem.workspace["held out"]

    def _trained(self, problem: Problem) -> Ints:
        return self._split(problem).everyone if self.last_pass else self._split(problem).rest

    def _review(self, problem: Problem, plain: Problem, report: Report) -> bool:
        """Review the pass just made, if it is due. Say whether a baseline replaced the weights."""
        passes, horizon, split = report.passes + 1, self.max_passes * 2 // 3, self._split(problem)
        kept, own = "model", own_weights(problem.features)
        if not self.last_pass and passes in (horizon >> k for k in range(5)):
            scores = split.scores(problem, self.weights)
            halved = _scaled(self.weights, own, 0.5)
            if own.stop > own.start and split.leads(
                less := split.scores(problem, halved), scores, 2
            ):
                self.weights, self.penalty, scores = halved, 4 * self.penalty, less
                self.current[own] /= 2
            gaining = self.earlier is None or split.leads(scores, self.earlier, 2)
            self.earlier = scores
            if passes == horizon or (passes >= _LEAST_PASSES and not gaining):
                self.last_pass = self.max_passes if passes == horizon else passes * 3 // 2
                self.held_out_ = split.judge(problem, plain, self.weights)
                kept = self.held_out_["kept"]
        if kept != "model":
            self.weights = plain.features.baselines(plain, split.everyone)[kept]
            report.reason = f"learning did not beat the {kept.replace('_', ' ')}"
        elif passes == self.last_pass < self.max_passes:
            report.reason = "more passes had stopped helping"
        report.completed = bool(report.reason)
        return kept != "model"


def own_weights(features: Any) -> slice:
    return features.own_weights() if hasattr(features, "own_weights") else slice(0, 0)


def _scaled(weights: Floats, own: slice, factor: float) -> Floats:
    scaled = weights.copy()
    scaled[own] *= factor
    return scaled


def _groups(problem: Problem, chunk: Ints) -> list[Any]:
    group = getattr(problem.task, "group", lambda x: None)
    return [group(problem.inputs[number]) or number for number in chunk.tolist()]


def _scores(problem: Problem, chunk: Ints, weights: Floats) -> Floats:
    rows = problem.features.scores_many(problem.encoded, chunk, weights)
    outputs = problem.predictor.best(problem.inputs, rows, chunk)
    return np.array([problem.score([y], chunk[k : k + 1]) for k, y in enumerate(outputs)])
