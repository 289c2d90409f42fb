"""MMPBoost: regression trees that learn what linear scores miss (Coelho 2015, appendix G).

Each pass refits the linear weights and, after the first quarter, grows trees that tell the sites
of the true outputs from those of the oracle's. Their sum F(site) is added to a site's score or,
where costs must stay positive, multiplies its cost by exp(F). Every part keeps a score, so the
oracle stays exact.
"""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

import margem
from margem import Floats, Ints, Matrix, Problem, Report, Sparse, Wrapped, learned, setting
from margem_perceptron.held_out import own_weights
from margem_perceptron.perturbed import Perturbed, contrasts
from margem_perceptron.trees import Tree

_TREES_IN_A_PASS = 2
_EXAMPLES_IN_A_TREE = 64
_LARGEST_EXPONENT = 10


class Boosting(Perturbed):
    """The perturbed perceptron with boosted trees on top, for scores that are not linear."""

    needs = {"linear", "sites"}
    refuses = {"kernel"}

    max_passes: int = setting(40, "Stop after this many passes of ten steps.", low=1)
    depth: int = setting(4, "The depth of each tree.", low=1, high=20)
    shrinkage: float = setting(0.4, "The size of the first trees' steps.", above=0)

    trees: list[Any] = learned()

    def start(self, problem: Problem) -> None:
        super().start(problem)
        self.trees = list(self.trees or ())

    def step(self, problem: Problem, report: Report) -> None:
        if "boosted" not in problem.workspace:
            problem.workspace["boosted"] = self._over(problem)
        boosted = problem.workspace["boosted"]
        boosted.oracle_calls, boosted.deadline = problem.oracle_calls, problem.deadline
        if (limits := problem.constraints) and limits.equal.any():
            # The equality pins the true outputs' mean cost, which the trees have changed.
            mean, rows = boosted.true_features(), limits.rows.copy()
            rows[limits.equal] = np.outer(limits.floors[limits.equal], mean / (mean @ self.weights))
            boosted.constraints = attrs.evolve(limits, rows=rows)
        self._descend(boosted, report)
        for _ in range(_TREES_IN_A_PASS * (report.passes >= self.max_passes // 4)):
            self._grow(boosted)
        if self._review(boosted, problem, report):
            self.trees.clear()
        problem.oracle_calls, report.details["trees"] = boosted.oracle_calls, len(self.trees)

    def _grow(self, problem: Problem) -> None:
        count, trained = len(self.trees), self._trained(problem)
        chances = problem.example_weights[trained] / problem.example_weights[trained].sum()
        numbers = problem.random(count, 0, 0, 0).choice(trained, _EXAMPLES_IN_A_TREE, p=chances)
        chunks = problem.map(_lessons, self.weights, self._noise, count, numbers=numbers, size=8)
        blocks, targets, weights = zip(
            *(lesson for chunk in chunks for lesson in chunk), strict=True
        )
        if not (amounts := np.concatenate(weights)).any():
            return
        tree = Tree.fit(
            margem.stack_rows(blocks), np.concatenate(targets), amounts, self.depth, count
        )
        step = self.shrinkage / np.sqrt(1 + count / 10)
        self.trees.append(tuple(tree._replace(values=step * tree.values)))

    def predict(self, problem: Problem) -> Sequence[Any]:
        return super().predict(self._over(problem))

    def scores(self, problem: Problem, number: int) -> Floats:
        return super().scores(self._over(problem), number)

    def decision_function(self, problem: Problem) -> Floats:
        return super().decision_function(self._over(problem))

    def attributes(self, problem: Problem) -> dict[str, Any]:
        return {"sigma_": self.sigma_, "held_out_": self.held_out_}

    def verify_against(self, problem: Problem) -> None:
        super().verify_against(problem)
        if not all(Tree(*tree).sound(problem.features.channels) for tree in self.trees):
            raise ValueError("a tree is damaged")

    def _over(self, problem: Problem) -> Problem:
        """Return the problem with the trees on its scores. They grow, so it stays on the driver."""
        features = _Boosted()
        features.base, features.trees = problem.features, self.trees
        features.size, features.channels = problem.size, problem.features.channels
        features.multiplies = "positive-costs" in problem.capabilities
        boosted = problem.with_features(features, features.wrap(problem.encoded))
        boosted.executor = problem.threads
        if len(problem.outputs):
            boosted.constraints = problem.constraints
        return boosted


class _Boosted(margem.FeatureWrapper):
    """A feature map with the trees' effect, which each input caches with its count of trees."""

    trees: Any = None
    multiplies: bool = False

    def scores(self, x: Wrapped, weights: Floats) -> Floats:
        scores, effect = np.array(self.base.scores(x.encoded, weights)), self._effect(x)
        sites = scores[: len(effect)]
        (np.multiply if self.multiplies else np.add)(sites, effect, out=sites)
        return scores

    def features(self, x: Wrapped, parts: Sparse) -> Sparse:
        return self.base.features(x.encoded, self._scaled(x, parts))

    def step_direction(self, x: Wrapped, parts: Sparse, weights: Floats) -> tuple[Sparse, float]:
        if hasattr(self.base, "step_direction"):
            return self.base.step_direction(x.encoded, self._scaled(x, parts), weights)
        return (found := self.features(x, parts)), margem.sparse.dot(weights, *found)

    def own_weights(self) -> slice:
        return own_weights(self.base)

    def _scaled(self, x: Wrapped, parts: Sparse) -> Sparse:
        if not self.multiplies:
            return parts
        (index, amounts), effect = parts, self._effect(x)
        return index, amounts * np.where(index < len(effect), effect.take(index, mode="clip"), 1)

    def _effect(self, x: Wrapped) -> Floats:
        summed, count = x.cached, len(self.trees)
        if summed is None or summed[0] < count:
            rows = self.base.sites(x.encoded)
            totals = summed[1].copy() if summed else np.zeros((rows.shape[0], self.channels))
            for tree in self.trees[summed[0] if summed else 0 : count]:
                Tree(*tree).add_to(totals, rows)
            bounded = np.clip(totals.ravel(), -_LARGEST_EXPONENT, _LARGEST_EXPONENT)
            effect = np.exp(bounded) if self.multiplies else totals.ravel()
            summed = x.cached = count, totals, effect
        return summed[2]


def _lessons(
    problem: Problem, chunk: Ints, weights: Floats, sigma: float, count: int
) -> list[tuple[Matrix, Floats, Floats]]:
    """Return rows, targets and weights: +1 on the true output's parts, -1 on the oracle's."""
    random, channels = problem.random(count, *chunk.tolist()), problem.features.channels
    lessons = []
    for example, output in zip(*contrasts(problem, chunk, weights, sigma, random), strict=True):
        other = problem.task.parts(example.input, output)
        sites = problem.features.base.sites(example.encoded.encoded)
        for sign, (parts, amounts) in (problem.sign, example.parts), (-problem.sign, other):
            inside = parts < sites.shape[0] * channels
            site, channel = np.divmod(parts[inside], channels)
            targets = np.zeros((len(site), channels))
            targets[np.arange(len(site)), channel] = sign
            lessons.append((sites[site], targets, amounts[inside]))
    return lessons
