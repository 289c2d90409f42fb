"""The composed problem: all that a learner sees of a task."""

import contextlib
import math
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import numpy as np

from margem import joining, sparse
from margem.arrays import Floats, Ints, Matrix, Sparse
from margem.constraints import Constraints
from margem.errors import CompositionError, OracleError
from margem.executors import Executor, Threads
from margem.oracle import Oracle
from margem.task import Example, Samples
from margem.training_outputs import TrainingOutputs

if TYPE_CHECKING:
    from margem.composition import Composition
    from margem.features import FeatureMap

Result = TypeVar("Result")


class TimeIsUp(Exception):
    """Raised through a learner's step when the time limit passes."""


class Rival(NamedTuple):
    """A wrong output. The true one beats it by `w · difference`, and should by `loss`."""

    output: Any
    difference: Sparse
    loss: float


class Rivals(NamedTuple):
    """The rivals of a batch, for the examples that have one. No index repeats in a row."""

    examples: Ints
    differences: sparse.Rows
    losses: Floats

    @classmethod
    def of(cls, blocks: Iterable[tuple[Ints, sparse.Rows, Floats]]) -> Self:
        """Put the rivals of several batches one after another."""
        examples, differences, losses = zip(*blocks, strict=True)
        return cls(
            np.concatenate(examples), sparse.concatenate(differences), np.concatenate(losses)
        )


class Problem:
    """A task, feature map, loss and oracle, on a set of examples.

    Learners always maximise: for a cost task, differences come negated, so the weights are
    still costs.
    """

    def __init__(
        self,
        composition: Composition,
        inputs: Sequence[Any] = (),
        encoded: Sequence[Any] | None = None,
        outputs: Sequence[Any] = (),
        sample_weights: Floats | None = None,
    ) -> None:
        self.task = composition.task
        self.features = composition.feature_map
        self.loss = composition.loss
        self.oracle = composition.oracle
        self.kernel = composition.kernel
        self.options = composition.problem
        self.capabilities = composition.capabilities
        self.seed = composition.run.seed
        self.threads = Threads(composition.run.threads)
        self.executor: Executor = composition.executor() or self.threads
        self.inputs = inputs
        self.outputs = outputs
        self.sample_weights = np.ones(len(outputs)) if sample_weights is None else sample_weights
        self.example_weights = self.sample_weights
        """The user's `sample_weights`, times any class weights."""
        if len(outputs):
            self.example_weights = self.task.example_weights(outputs, self.sample_weights)
        self.size = self.features.size
        self.sign = -1.0 if self.task.minimises else 1.0
        self._negated = self.task.minimises != self.oracle.minimises
        self.oracle_calls = 0
        self.workspace: dict[str, Any] = {}
        """A learner's scratch space for this fit. It is never saved, nor sent to workers."""
        self.deadline = math.inf
        self.hurried = False
        self.stride: float = 1
        """The most passes that the next step may make; it adds the extra ones to the report."""
        if encoded is not None:
            self.encoded = encoded

    def __len__(self) -> int:
        return len(self.inputs)

    def __getstate__(self) -> dict[str, Any]:
        """Leave the driver's executor and clock behind when sent to a worker."""
        local = {"executor": Threads(1), "threads": Threads(1), "deadline": math.inf}
        return vars(self) | local | {"workspace": {}}

    # The data

    @cached_property
    def encoded(self) -> Sequence[Any]:
        return self.features.encode(self.inputs)

    @cached_property
    def examples(self) -> list[Example]:
        return [
            Example(x, encoded, output, self.task.parts(x, output))
            for x, encoded, output in zip(self.inputs, self.encoded, self.outputs, strict=True)
        ]

    @property
    def rows(self) -> Matrix:
        """The inputs as a matrix, where the task gives "samples"."""
        return self.task.rows(self.inputs)

    @property
    def samples(self) -> Samples:
        labels = np.asarray(self.outputs, np.int64)
        return Samples(self.rows, labels, self.features.channels, self.example_weights)

    @cached_property
    def constraints(self) -> Constraints | None:
        """What the feature map and the user ask of the weights, if anything."""
        own, users = self.features.constraints(self), self.options.constraints(self.size)
        both = own & users if own and users else own or users
        if both and (clash := np.flatnonzero(both.lower > both.upper)).size:
            raise CompositionError(f"weight {clash[0]} is pinned outside its allowed range")
        return both

    @cached_property
    def searcher(self) -> Oracle:
        """The oracle that finds rivals: the real one, unless `rivals="training"`."""
        return TrainingOutputs.of(self) if self.options.rivals == "training" else self.oracle

    @property
    def joins(self) -> bool:
        """Whether a batch is searched as one input, which is quicker; see `margem.joining`."""
        return joining.possible(self.task, self.features, self.oracle)

    def true_features(self) -> Floats:
        """Return the features of the true outputs, averaged by example weight."""
        mean, shares = np.zeros(self.size), self.example_weights / self.example_weights.sum()
        for example, share in zip(self.examples, shares.tolist(), strict=True):
            sparse.add(mean, *self.features.features(example.encoded, example.parts), share)
        return mean

    def feasible(self, weights: Floats | float | None = None) -> Floats:
        """Return new weights that satisfy the constraints, nearest to those given or to zero."""
        start = np.full(self.size, weights, float) if weights is not None else np.zeros(self.size)
        if self.constraints:
            self.constraints.project(start)
        return start

    def random(self, *key: int) -> np.random.Generator:
        """Return the generator for a key, such as (pass, example); the same on every run."""
        return np.random.default_rng([self.seed, len(key), *key])

    def subset(self, numbers: Iterable[int]) -> Self:
        """Return the same problem, with the same constraints, on some of its examples."""
        numbers = list(numbers)
        part = self._copy()
        part.constraints, part.oracle_calls = self.constraints, 0
        for name in ("inputs", "encoded", "outputs", "examples"):
            whole = getattr(self, name)
            setattr(part, name, [whole[number] for number in numbers])
        part.sample_weights = self.sample_weights[numbers]
        part.example_weights = self.example_weights[numbers]
        return part

    def under(self, features: FeatureMap, encoded: Sequence[Any]) -> Self:
        """Return the same examples under another feature map."""
        other = self._copy()
        for name in ("examples", "constraints"):
            vars(other).pop(name, None)
        other.features, other.encoded, other.size = features, encoded, features.size
        return other

    def _copy(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), workspace={})
        return twin

    # One example, for online learners

    def rival(
        self, number: int, weights: Floats, *, loss: bool = False, runner_up: bool = False
    ) -> Rival | None:
        """Return the oracle's output for an example, or None if that is the true one.

        With `loss`, the search is loss-augmented. With `runner_up`, which needs "k-best", it
        is for the best output with other features, and None means that there is none.
        """
        self.count_calls(1)
        example = self.examples[number]
        return self.rival_of(
            example, self.features.scores(example.encoded, weights), loss, runner_up
        )

    def rival_of(
        self, example: Example, scores: Floats, loss: bool = False, runner_up: bool = False
    ) -> Rival | None:
        """Do the same from scores in the task's sense, which a learner may have altered."""
        task, penalty = self.task, 0.0
        if self._negated:
            scores = -scores
        if runner_up:
            return self._nearest_rival(example, scores)
        if loss and self.loss:
            output, penalty = self.loss.search(self, example, scores)
        else:
            output = self.searcher.best(example.input, scores)
        if task.same(output, example.output):
            return None
        return Rival(output, self.features.difference(task, example, output, self.sign), penalty)

    def draw(self, number: int, weights: Floats, random: np.random.Generator) -> Rival | None:
        """Do as `rival` with an oracle that may be a simulator. None is a hit: equal features."""
        self.count_calls(1)
        example = self.examples[number]
        scores = self.features.scores(example.encoded, weights)
        output = self.searcher.sample(example.input, -scores if self._negated else scores, random)
        if self.task.same(output, example.output):
            return None
        difference = self.features.difference(self.task, example, output, self.sign)
        return Rival(output, difference, 0.0) if len(difference[0]) else None

    def _nearest_rival(self, example: Example, scores: Floats) -> Rival | None:
        """Look past outputs with the true one's features, which no weights could tell from it."""
        seen = 0
        for k in (2, 8, 32):
            outputs = self.searcher.k_best(example.input, scores, k)
            for output in outputs[seen:]:
                if not self.task.same(output, example.output):
                    difference = self.features.difference(self.task, example, output, self.sign)
                    if len(sparse.merged(*difference)[0]):
                        return Rival(output, difference, 0.0)
            if (seen := len(outputs)) < k:
                break
        return None

    def perturb(self, x: Any, scores: Floats, sigma: float, random: np.random.Generator) -> Floats:
        """Return noisy scores: positive costs times exp(sigma·noise), others plus sigma·noise."""
        noise = sigma * self.task.noise(x, len(scores), random)
        if "positive-costs" in self.capabilities:
            return np.multiply(np.exp(noise, out=noise), scores, out=noise)
        return np.add(noise, scores, out=noise)

    def count_calls(self, calls: int) -> None:
        """Record oracle calls, and end the step here if the time limit has passed."""
        self.oracle_calls += calls
        if time.monotonic() > self.deadline:
            raise TimeIsUp

    # Batches, on threads or a cluster

    def map(
        self,
        function: Callable[..., Result],
        *arguments: Any,
        numbers: Ints | None = None,
        size: int | None = None,
    ) -> list[Result]:
        """Call `function(problem, chunk, *arguments)` on chunks of example numbers, in order.

        The chunks do not depend on the thread count, so neither does a sum over the results.
        """
        numbers = np.arange(len(self)) if numbers is None else numbers
        self.count_calls(len(numbers))
        _ = self.examples if len(self.outputs) else self.encoded  # Build before threads share it.
        joins = self.joins
        size = size or min(max(joining.LEAST_CHUNK if joins else 1, -(-len(numbers) // 32)), 4096)
        chunks, eager = self.chunks(numbers, size), joins or "batched" in self.capabilities
        with self.threads if joins else contextlib.nullcontext():
            return self.executor.map(function, self, chunks, *arguments, eager=eager)

    def chunks(self, numbers: Ints, size: int) -> list[Ints]:
        return [numbers[start : start + size] for start in range(0, len(numbers), size)]

    def best_many(self, chunk: Ints, scores: Iterable[Floats]) -> Sequence[Any]:
        """Return the best output of each input in a chunk, from scores in the task's sense."""
        oriented = (-row for row in scores) if self._negated else scores
        if "random" in self.capabilities:
            return [
                self.oracle.sample(self.inputs[number], row, self.random(number, 0, 0))
                for number, row in zip(chunk.tolist(), oriented, strict=True)
            ]
        return self.oracle.best_many(self.inputs, chunk, oriented)

    def predict(self, weights: Floats) -> Sequence[Any]:
        """Return the best output of every input."""
        results = self.map(_predict, weights)
        if results and isinstance(results[0], np.ndarray):
            return np.concatenate(results)
        return [output for result in results for output in result]

    def rivals(
        self,
        weights: Floats,
        *,
        loss: bool = False,
        runner_up: bool = False,
        numbers: Ints | None = None,
    ) -> Rivals:
        """Do as `rival` for every example, or for those in `numbers`."""
        return Rivals.of(self.map(_rivals, weights, loss, runner_up, numbers=numbers))

    def summed_rivals(
        self, weights: Floats, *, loss: bool = False, numbers: Ints | None = None
    ) -> tuple[Floats, float, int]:
        """Return the rivals' differences and losses, summed by example weight, and their count.

        Each chunk is reduced where it runs, so little travels back from a cluster.
        """
        total, total_loss, count = np.zeros(self.size), 0.0, 0
        for vector, chunk_loss, found in self.map(_summed, weights, loss, numbers=numbers):
            sparse.add(total, *vector, 1.0)
            total_loss, count = total_loss + chunk_loss, count + found
        return total, total_loss, count

    def score(self, outputs: Sequence[Any]) -> float:
        """Rate an output for each example by the task's own measure. Higher is better."""
        truth, found = (self.task.answers(self.inputs, side) for side in (self.outputs, outputs))
        return self.task.score(self.inputs, truth, found, self.example_weights)


def _predict(problem: Problem, chunk: Ints, weights: Floats) -> Sequence[Any]:
    if problem.joins:
        return joining.best(problem, chunk, weights)
    return problem.best_many(chunk, problem.features.scores_many(problem.encoded, chunk, weights))


def _rivals(problem: Problem, chunk: Ints, weights: Floats, loss: bool, runner_up: bool) -> Rivals:
    loss = loss and problem.loss is not None
    plain = not runner_up and (not loss or "additive" in problem.capabilities)
    if plain and problem.joins and problem.searcher is problem.oracle:
        rivals = Rivals.of(joining.rivals(problem, chunk, weights, loss))
    else:
        rivals = _one_by_one(problem, chunk, weights, loss, runner_up)
    if not runner_up and {"exact", "linear"} <= problem.capabilities:
        _check_exact(rivals, weights)
    return rivals


def _one_by_one(problem: Problem, chunk: Ints, weights: Floats, *options: bool) -> Rivals:
    scores = problem.features.scores_many(problem.encoded, chunk, weights)
    found = {
        number: rival
        for number, row in zip(chunk.tolist(), scores, strict=True)
        if (rival := problem.rival_of(problem.examples[number], row, *options))
    }
    return Rivals(
        np.array(list(found), np.int64),
        sparse.stack([rival.difference for rival in found.values()]),
        np.array([rival.loss for rival in found.values()], float),
    )


def _check_exact(rivals: Rivals, weights: Floats) -> None:
    totals, sizes = sparse.dots(*rivals.differences, weights)
    lead = totals - rivals.losses
    if (wrong := np.flatnonzero(lead > 1e-4 * (1 + sizes))).size:
        raise OracleError(
            f"on example {rivals.examples[wrong[0]] + 1} the oracle's output is worse than the "
            f"true one, by {lead[wrong[0]]:.3g}. Either the oracle is not exact, or the true "
            "output is one that it cannot return."
        )


def _summed(
    problem: Problem, chunk: Ints, weights: Floats, loss: bool
) -> tuple[Sparse, float, int]:
    examples, (starts, index, value), losses = _rivals(problem, chunk, weights, loss, False)
    shares = problem.example_weights[examples]
    total = sparse.merged(index, value * np.repeat(shares, np.diff(starts)))
    return total, float(shares @ losses), len(examples)
