"""The perturbed perceptron: a learner for outputs that are only roughly the best ones.

It takes each true output yᵢ to be the best under randomly perturbed scores, and steps along

    g = mean over a batch of  f(yᵢ) - f(ŷᵢ),     ŷᵢ = the best output under w and σ·noise,

so it settles where perturbed outputs have, on average, the features of the true ones. Steps are
AdaGrad's, projected onto the constraints in the same metric, and the iterates are averaged. σ moves
until the leads w·(f(yᵢ) - f(ŷᵢ)) cancel, squared with their signs. Under costs, each difference is
divided by 1 + |lead| / 0.1, so that a long detour pulls no harder than a small one. Swapping yᵢ
and ŷᵢ leaves that factor as it is, so g still averages zero at the true weights.

A feature map may add these methods:

- `own_weights()`: the slice of weights that each belong to one place, such as a street. They have
  an L2 penalty, and a step touches only those that some difference has reached.
- `step_direction(x, parts, weights)`: the gradient of the parts' score, with a count in place of
  the derivative for each own weight; and that score. Scores then need not be linear.
- `neutral(weights)`: what the other weights are weakly drawn towards.
- `baselines(problem, numbers)`: weights by name, which a model must beat on held-out examples.
"""

import math
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

import margem
from margem import Example, Floats, Ints, Problem, Report, learned, setting, sparse, working
from margem_perceptron.held_out import LEAST_EVIDENCE, Reviewed, own_weights

_STEPS_IN_A_PASS, _CHUNKS_IN_A_STEP = 10, 8

# A little noise is a margin round exact examples. With much, outputs only chase the noise.
_LEAST_NOISE, _MOST_NOISE = 0.06, 0.4
# In mean costs: the lead at which a difference counts half, and the size above which a weight
# moves in proportion to itself, since costs act by their ratios.
_DETOUR, _SMALL_COST = 0.1, 0.2
# The strength of a Cauchy prior around the neutral weights, in examples for each unit of σ.
_PRIOR = 0.01

# Own weights step this many times as boldly, and decay so that much-used ones do not drift off.
_OWN_RATE, _OWN_DECAY = 3.0, 0.2
# Few noisy examples overfit own weights, so their penalty is at least this times σ² / examples.
_OWN_CAUTION = 500.0


class Perturbed(Reviewed):
    """Perceptron steps against the best output under noisy scores; it suits noisy examples."""

    gives = {"completes", margem.Fact("own weights")}

    max_passes: int = setting(96, "Stop after this many passes of ten steps, or sooner.", low=1)
    sigma: float | str = setting(
        "auto", "The size of the noise; 'auto' fits it.", low=0, high=10, choices=("auto",)
    )
    rate: float = setting(0.1, "The size of the first steps in each weight.", above=0)
    batch: int | None = setting(
        None, "The examples in a step; None takes twice the root of their number.", low=1, kind=int
    )

    sigma_: float = learned(0.0)
    """The size of the noise that explains the examples."""
    squares: Floats = working()
    reached: np.ndarray = working()
    """A mask of the own weights that may not be zero."""

    def start(self, problem: Problem) -> None:
        if self.weights is None:
            self.weights, self.sigma_ = problem.natural("start"), _MOST_NOISE / 2
        super().start(problem)
        self.squares = np.zeros(problem.size)
        self.reached = self.weights[own_weights(problem.features)] != 0
        self.sigma_ = self.sigma_ if self.sigma == "auto" else float(self.sigma)

    def step(self, problem: Problem, report: Report) -> None:
        self._descend(problem, report)
        self._review(problem, problem, report)

    def finish(self, problem: Problem, report: Report) -> None:
        report.details["sigma"] = self.sigma_

    def attributes(self, problem: Problem) -> dict[str, object]:
        return super().attributes(problem) | {"sigma_": self.sigma_, "held_out_": self.held_out_}

    @property
    def _noise(self) -> float:
        """The noise in a step. A fitted σ is used only up to a limit."""
        return min(self.sigma_, _MOST_NOISE) if self.sigma == "auto" else self.sigma_

    def _descend(self, problem: Problem, report: Report) -> None:
        """Make a pass of steps, and then fit σ: on the held-out examples, unless they are few."""
        random, trained = problem.random(report.passes), self._trained(problem)
        batch = self.batch or max(8, round(2 * math.sqrt(len(trained))))
        count, report.mistakes = _STEPS_IN_A_PASS * batch, 0
        order = np.concatenate([random.permutation(trained) for _ in range(0, count, len(trained))])
        for step, numbers in enumerate(order[:count].reshape(-1, batch), 1):
            report.updates = step = step + report.passes * _STEPS_IN_A_PASS
            index, value, leads = _gather(problem, numbers, self.current, self._noise, step)
            self._advance(problem, *sparse.merged(index, value), batch, step)
            report.mistakes += len(leads)
        unseen = len(held := self._split(problem).held) >= LEAST_EVIDENCE
        if self.sigma == "auto" and not (unseen and self.last_pass):
            numbers = random.choice(held if unseen else trained, max(batch, 32))
            leads = _gather(problem, numbers, self.weights, self.sigma_, report.passes, 0)[2]
            excess = leads @ abs(leads) / (leads @ leads or 1) / math.sqrt(1 + report.passes)
            self.sigma_ = max(self.sigma_ * math.exp(-excess), _LEAST_NOISE)

    def _advance(self, problem: Problem, index: Ints, value: Floats, batch: int, step: int) -> None:
        """Take a step along the sum of a batch's differences."""
        own, limits = own_weights(problem.features), problem.constraints
        inside, trained = (index >= own.start) & (index < own.stop), len(self._trained(problem))
        value = value / self._split(problem).mean_weight
        # Step t counts as t³ in the average and t² in the squares, so early steps are forgotten.
        newest = 4 / (step + 3)
        if limits and own.stop > own.start:
            self.reached[index[inside] - own.start] = True
            state = self.current, self.squares, self.weights, limits.lower, limits.upper
            moved = index[inside], value[inside], own.start + np.flatnonzero(self.reached)
            penalty = self.penalty * max(1, _OWN_CAUTION * self.sigma_**2 / trained)
            _step_own(*state, *moved, _OWN_RATE * self.rate, penalty * batch / trained, newest)
        shared = np.r_[: own.start, own.stop : problem.size]
        gradient = np.bincount(shared.searchsorted(index[~inside]), value[~inside], len(shared))
        squares = self.squares[shared] * step / (step + 2) + 3 * (gradient / batch) ** 2
        current, sizes = self.current[shared], self.rate / (np.sqrt(squares) + 1e-3)
        if "positive-costs" in problem.capabilities:
            sizes *= 1 + np.minimum(abs(current), 100) / _SMALL_COST
        current += sizes * gradient / batch
        if hasattr(problem.features, "neutral"):
            away = current - problem.features.neutral(current)
            pull = sizes * _PRIOR * self._noise / trained / (1 + away**2)
            current -= away * pull / (1 + pull)
        if limits:
            bounds = {"lower": limits.lower[shared], "upper": limits.upper[shared]}
            attrs.evolve(limits, rows=limits.rows[:, shared], **bounds).project(current, sizes)
        self.current[shared], self.squares[shared] = current, squares
        self.weights[shared] += newest * (current - self.weights[shared])


@margem.compiled
def _step_own(
    current: Floats, squares: Floats, average: Floats, lower: Floats, upper: Floats,
    index: Ints, value: Floats, reached: Ints, rate: float, penalty: float, newest: float,
) -> None:  # fmt: skip
    """Take a proximal AdaGrad step. `value` counts examples, and so does the 1 under the root."""
    for k, j in enumerate(index):
        squares[j] += value[k] ** 2
        current[j] += rate / np.sqrt(1 + squares[j]) * value[k]
    for j in reached:
        shrunk = current[j] / (1 + penalty * rate * (_OWN_DECAY + 1 / np.sqrt(1 + squares[j])))
        current[j] = min(max(shrunk, lower[j]), upper[j])
        average[j] += newest * (current[j] - average[j])


def contrasts(
    problem: Problem, chunk: Ints, weights: Floats, sigma: float, random: np.random.Generator
) -> tuple[list[Example], Any]:
    """Return the examples, completed where they are rough, and the best outputs under noise."""
    examples, decoder = [problem.examples[number] for number in chunk.tolist()], problem.predictor

    def perturbed(rows: Any) -> Iterator[Any]:
        latest, noisy = None, weights
        for place, (example, scores) in enumerate(zip(examples, rows, strict=True)):
            if example.encoded is not latest:  # Examples on one input share the oracle's set-up.
                latest = example.encoded
                noisy = decoder.perturb(example.input, scores, sigma, random) if sigma else scores
            examples[place] = decoder.complete(example, noisy)
            yield noisy

    scores = perturbed(problem.features.scores_many(problem.encoded, chunk, weights))
    return examples, problem.decoder.best(problem.inputs, scores, chunk)


def _gather(problem: Problem, numbers: Ints, *arguments: Any) -> list[Any]:
    size = math.ceil(len(numbers) / _CHUNKS_IN_A_STEP)
    found = problem.map(_differences, *arguments, numbers=numbers, size=size)
    return [np.concatenate(column) for column in zip(*found, strict=True)]


def _differences(
    problem: Problem, chunk: Ints, weights: Floats, sigma: float, *key: int
) -> tuple[Ints, Floats, Floats]:
    """Return the weighted sum of f(yᵢ) - f(ŷᵢ) over a chunk, and each weighted lead."""
    examples, outputs = contrasts(problem, chunk, weights, sigma, problem.random(*key, chunk[0]))
    found, terms, leads = problem.decoder.compare(examples, outputs), [sparse.indicator([])], []
    direction = getattr(problem.features, "step_direction", None)
    for row, place in enumerate(found.places.tolist()):
        example, parts = examples[place], found.differences.row(row)
        if direction:
            (index, value), lead = direction(example.encoded, parts, weights)
        else:
            index, value = problem.difference(example, outputs[place], parts)
            lead = sparse.dot(weights, index, value)
        share = problem.example_weights[chunk[place]]
        detour = abs(lead) / _DETOUR if "positive-costs" in problem.capabilities else 0
        terms.append((index, value * (share / (1 + detour))))
        leads.append(lead * math.sqrt(share))
    index, value = map(np.concatenate, zip(*terms, strict=True))
    return *sparse.merged(index, value), np.array(leads)
