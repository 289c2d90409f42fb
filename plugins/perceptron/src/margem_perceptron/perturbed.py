"""The perturbed perceptron: a learner for outputs that are only roughly the best ones.

It takes each true output yᵢ to be the best under randomly perturbed scores, and steps along

    g = mean over a batch of  f(yᵢ) - f(ŷᵢ),     ŷᵢ = the best output under w and σ·noise,

so it settles where perturbed outputs have, on average, the features of the true ones. Steps are
AdaGrad's, projected onto the constraints in the same metric, and the iterates are averaged. With
σ = 0 it is an averaged perceptron, which noisy examples drive towards scores that are all alike.

Under costs, each difference is divided by 1 + |lead| / 0.1, so that a long detour, which no costs
explain, pulls no harder than a small one. Swapping yᵢ and ŷᵢ leaves that factor as it is, so g
still averages zero at the true weights.

Where yᵢ is only a rough record, as a GPS track is of a route, the best output within the task's
leeway of it stands in for it. The errors of the record then do not count as choices.

The right σ makes perturbed outputs score as badly as true ones do, so that the leads
w·(f(yᵢ) - f(ŷᵢ)) cancel. They are squared, keeping their signs, so that the noise covers the worse
examples too. Weights fit the examples that they were trained on too well to show it alone, and a
handful of held-out examples is too few; σ is fitted on a mix of both.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

import margem
from margem import Example, Floats, Ints, Problem, Report, Sparse, learned, setting, sparse, working

_STEPS_IN_A_PASS = 10
_CHUNKS_IN_A_STEP = 8
_FIRST_SIGMA, _SIGMA_RATE = 0.3, 0.7
_FEW_WEIGHTS, _LITTLE_NOISE = 100, 0.2

# Examples on one input with this many parts share a draw of noise, and the oracle's preparation.
_MANY_PARTS = 2**14

# Past this, perturbed outputs chase the noise and say little about the output without it.
_LARGEST_SIGMA = 0.6

# With no noise, weights stop at the edge of those that explain exact examples. This is a margin.
_LEAST_SIGMA = 0.06

# Step t counts as t² in the sum of squared gradients, and as t³ in the average.
_SQUARES_POWER, _AVERAGE_POWER = 2, 3

# A difference counts half when its two outputs' costs are this far apart. A mean true cost is 1.
_DETOUR = 0.1

# Costs act by their ratios, so a weight above this size moves in proportion to itself.
_SMALL_COST = 0.2


class Perturbed(margem.Learner):
    """Perceptron steps against the best output under noisy scores; it suits noisy examples."""

    max_passes: int = setting(40, "Stop after this many passes, each of ten steps.", low=1)
    sigma: float | str = setting(
        "auto",
        "The size of the noise; 'auto' fits it while a fifth of the examples is held out.",
        low=0,
        high=10,
        choices=("auto",),
    )
    rate: float = setting(0.1, "The size of the first steps in each weight.", above=0)
    batch: int | None = setting(
        None, "The examples in a step; None takes a sixteenth, from 8 to 128.", low=1, kind=int
    )

    sigma_: float = learned(0.0)
    """The size of the noise in use."""
    current: Floats = working()
    squares: Floats = working()
    steps: int = working(0)
    lengths: Ints = working()
    """The parts of each true output. Long ones go first, so that threads end a step together."""

    def start(self, problem: Problem) -> None:
        if self.weights is None:
            self.weights = problem.features.natural_start(problem)
            self.sigma_ = _FIRST_SIGMA
        super().start(problem)
        self.current, self.squares, self.steps = self.weights.copy(), np.zeros(problem.size), 0
        self.sigma_ = self.sigma_ if self.sigma == "auto" else float(self.sigma)
        self.lengths = np.concatenate(problem.map(_lengths))

    def step(self, problem: Problem, report: Report) -> None:
        random, trained = problem.random(report.passes), np.flatnonzero(problem.example_weights)
        batch = self.batch or min(max(8, len(trained) // 16), 128)
        if self.sigma == "auto" and report.passes < self.max_passes // 2:
            held_out, trained = np.split(problem.random().permutation(trained), [len(trained) // 5])
            if report.passes:
                total = max(2 * batch, 64)
                count = round(total / 2 * len(held_out) / (len(held_out) + 5))
                mix = _draws(held_out, count, random), _draws(trained, total - count, random)
                self._fit_sigma(problem, np.concatenate(mix))
        batches = _draws(trained, _STEPS_IN_A_PASS * batch, random).reshape(-1, batch)
        report.mistakes = sum(self._advance(problem, numbers) for numbers in batches)
        report.updates = self.steps

    def finish(self, problem: Problem, report: Report) -> None:
        report.details["sigma"] = self.sigma_

    def attributes(self, problem: Problem) -> dict[str, object]:
        return super().attributes(problem) | {"sigma_": self.sigma_}

    def _advance(self, problem: Problem, numbers: Ints) -> int:
        """Take one step, and return the number of outputs that were not the true ones."""
        gradient, mistakes = np.zeros(problem.size), 0
        share = 1 / (len(numbers) * problem.example_weights.mean())
        for (index, value), count in self._map(problem, _summed, self.current, numbers):
            sparse.add(gradient, index, value, share)
            mistakes += count
        self.steps += 1
        self.squares *= 1 - _SQUARES_POWER / (self.steps + _SQUARES_POWER)
        self.squares += (1 + _SQUARES_POWER) * gradient**2
        sizes = self._rates(problem) / (np.sqrt(self.squares) + 1e-3)
        self.current += sizes * gradient
        if problem.constraints:
            problem.constraints.project(self.current, sizes)
        newest = (_AVERAGE_POWER + 1) / (self.steps + _AVERAGE_POWER)
        self.weights = self.weights + newest * (self.current - self.weights)
        return mistakes

    def _rates(self, problem: Problem) -> Floats | float:
        """Step boldly, but where many weights could overfit noise, go by the examples for each."""
        if problem.size > _FEW_WEIGHTS and self.sigma_ > _LITTLE_NOISE:
            return self.rate * min(2.0, (len(problem) / (0.9 * problem.size)) ** 0.4)
        if "positive-costs" in problem.capabilities:
            return self.rate * (1 + np.minimum(abs(self.current), 100) / _SMALL_COST)
        return self.rate

    def _fit_sigma(self, problem: Problem, numbers: Ints) -> None:
        """Lower σ if true outputs lead the perturbed ones, and raise it if they trail."""
        lead, spread = np.sum(self._map(problem, _leads, self.weights, numbers), axis=0)
        if spread > 1e-18:
            sigma = self.sigma_ * math.exp(-_SIGMA_RATE * lead / spread)
            self.sigma_ = min(max(sigma, _LEAST_SIGMA), _LARGEST_SIGMA)

    def _map(self, problem: Problem, function: Any, weights: Floats, numbers: Ints) -> list[Any]:
        numbers = numbers[np.argsort(-self.lengths[numbers], kind="stable")]
        size = math.ceil(len(numbers) / _CHUNKS_IN_A_STEP)
        return problem.map(function, weights, self.sigma_, self.steps, numbers=numbers, size=size)


def _draws(numbers: Ints, count: int, random: np.random.Generator) -> Ints:
    """Draw examples in random order, repeating none before all have been drawn."""
    rounds = [random.permutation(numbers) for _ in range(0, count, len(numbers) or 1)]
    return np.concatenate([numbers[:0], *rounds])[:count]


def _lengths(problem: Problem, chunk: Ints) -> Ints:
    return np.array([len(problem.examples[number].parts[0]) for number in chunk.tolist()])


def _perturbed(
    problem: Problem, chunk: Ints, weights: Floats, sigma: float, random: np.random.Generator
) -> Iterator[Floats]:
    """Yield the noisy scores of each example, in the oracle's sense."""
    rows, latest = problem.features.scores_many(problem.encoded, chunk, weights), None
    for number, scores in zip(chunk.tolist(), rows, strict=True):
        if (encoded := problem.examples[number].encoded) is not latest or len(scores) < _MANY_PARTS:
            x, latest = problem.inputs[number], encoded
            noisy = problem.perturb(x, scores, sigma, random) if sigma else scores
            noisy = noisy if problem.task.minimises == problem.oracle.minimises else -noisy
        yield noisy


def contrasts(
    problem: Problem, chunk: Ints, weights: Floats, sigma: float, random: np.random.Generator
) -> Iterator[tuple[int, Example, Any]]:
    """Yield each example's number, what stands for it, and the best output under noisy scores."""
    task, examples = problem.task, [problem.examples[number] for number in chunk.tolist()]

    def settling(rows: Iterator[Floats]) -> Iterator[Floats]:
        for place, scores in enumerate(rows):
            x, encoded = examples[place].input, examples[place].encoded
            if (parts := task.leeway(x, examples[place].output)) is not None:
                allowed = np.full(len(scores), np.inf if problem.oracle.minimises else -np.inf)
                allowed[parts] = scores[parts]
                output = problem.oracle.best(x, allowed)
                examples[place] = Example(x, encoded, output, task.parts(x, output))
            yield scores

    scores = settling(_perturbed(problem, chunk, weights, sigma, random))
    outputs = problem.searcher.best_many(problem.inputs, chunk, scores)
    return zip(chunk.tolist(), examples, outputs, strict=True)


def _differences(
    problem: Problem, chunk: Ints, weights: Floats, sigma: float, *key: int
) -> Iterator[tuple[Sparse, float, float]]:
    """Yield f(yᵢ) - f(ŷᵢ), its lead and the example's weight, wherever the two outputs differ."""
    task, random = problem.task, problem.random(*key, int(chunk[0]))
    for number, example, output in contrasts(problem, chunk, weights, sigma, random):
        if not task.same(output, example.output):
            difference = problem.features.difference(task, example, output, problem.sign)
            yield difference, sparse.dot(weights, *difference), problem.example_weights[number]


def _summed(
    problem: Problem, chunk: Ints, weights: Floats, sigma: float, step: int
) -> tuple[Sparse, int]:
    found, robust = [], "positive-costs" in problem.capabilities
    for (index, value), lead, share in _differences(problem, chunk, weights, sigma, step):
        found.append((index, value * (share / (1 + robust * abs(lead) / _DETOUR))))
    indices, values = zip(sparse.indicator([]), *found, strict=True)
    return sparse.merged(np.concatenate(indices), np.concatenate(values)), len(found)


def _leads(
    problem: Problem, chunk: Ints, weights: Floats, sigma: float, step: int
) -> tuple[float, float]:
    """Return the sum of the true outputs' squared leads, with their signs and without."""
    found = _differences(problem, chunk, weights, sigma, step, 0)
    leads = [share * lead * abs(lead) for _, lead, share in found]
    return sum(leads), sum(map(abs, leads))
