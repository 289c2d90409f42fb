"""The problem that a learner sees: a decoder, a feature map and constraints, on some examples."""

import contextlib
import math
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal

import attrs
import numpy as np

from margem import sparse
from margem.arrays import Floats, Ints, Matrix, Sparse
from margem.contracts.abilities import optional
from margem.contracts.data import Example
from margem.contracts.rows import RowKernel, Samples
from margem.errors import CompositionError, TimeIsUp
from margem.inference.decoder import Decoder
from margem.inference.training_outputs import TrainingOutputs
from margem.numeric.constraints import Constraints
from margem.parallel.threads import Executor, Threads
from margem.training import rivals
from margem.training.options import ProblemOptions
from margem.training.rivals import Rival, Rivals

# A batch call is worth making on this many examples, and their scores should stay in the cache.
_BATCH_SIZES, _CHUNK_SIZES = (192, 512), (1, 4096)


@attrs.define(eq=False, slots=False, kw_only=True, repr=False)
class Problem:
    """The feature map turns weights into scores, and the decoder's differences into features.

    Learners always maximise: for a cost task, differences come negated, so the weights are
    still costs.
    """

    task: Any
    features: Any
    oracle: Any
    loss: Any
    kernel: RowKernel | None
    options: ProblemOptions
    capabilities: frozenset[str]
    seed: int
    threads: Threads
    executor: Executor
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    sample_weights: Floats
    example_weights: Floats
    """The user's `sample_weights`, times any class weights."""

    oracle_calls: int = 0
    deadline: float = math.inf
    cut_short: bool = False
    """Whether Ctrl-C or a time limit ended training, so that `finish` should skip costly checks."""
    stride: float = 1
    """The most passes that the next step may make; it adds the extra ones to the report."""
    workspace: dict[str, Any] = attrs.field(factory=dict)
    """A learner's scratch space for this fit. It is never saved, nor sent to workers."""
    unresolved: set[int] = attrs.field(factory=set)
    """The examples whose latest search for a runner-up gave up, so that no margin is known."""

    sharded: ClassVar[bool] = False

    def __attrs_post_init__(self) -> None:
        self.size: int = self.features.size
        self.predictor = Decoder(self.task, self.oracle, self.loss)
        self.sign = self.predictor.sign
        self.batched = bool(getattr(self.features, "features_many", None))
        """Whether a batch costs far less than its examples would one by one."""
        self._own_difference = getattr(type(self.features), "difference", None)

    def __len__(self) -> int:
        return len(self.inputs)

    def __getstate__(self) -> dict[str, Any]:
        """Leave the driver's executor and clock behind when sent to a worker."""
        local = {"executor": Threads(1), "threads": Threads(1), "deadline": math.inf}
        return vars(self) | local | {"workspace": {}}

    @cached_property
    def decoder(self) -> Decoder:
        """The decoder that finds rivals. It is the `predictor`, unless `rivals="training"`."""
        if self.options.rivals == "oracle" or not len(self.outputs):
            return self.predictor
        known: Any = TrainingOutputs(self.task, self.outputs)
        return Decoder(self.task, known, self.loss)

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
        own = optional(self.features, "constraints")(self)
        users = self.options.constraints(self.size)
        both = own & users if own and users else own or users
        if both and (clash := np.flatnonzero(both.lower > both.upper)).size:
            raise CompositionError(f"weight {clash[0]} is pinned outside its allowed range")
        return both

    def natural(self, what: Literal["start", "rate", "slack_cost"]) -> Any:
        """Return the first weights (or None), the step size or the C that suits the features."""
        return optional(self.features, f"natural_{what}", None if what == "start" else 1.0)(self)

    def true_features(self) -> Floats:
        """Return the features of the true outputs, averaged by example weight."""
        mean, shares = np.zeros(self.size), self.example_weights / self.example_weights.sum()
        for example, share in zip(self.examples, shares.tolist(), strict=True):
            index, value = self.features.features(example.encoded, example.parts)
            sparse.add(mean, index, value, share)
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

    def with_features(self, features: Any, encoded: Sequence[Any]) -> Problem:
        """Return the same examples under another feature map."""
        fields: dict[str, Any] = attrs.asdict(self, recurse=False)
        fields.update(features=features, workspace={})
        other = Problem(**fields)
        other.encoded = encoded
        return other

    def completed(self, weights: Floats) -> Problem:
        """Return the problem with each partly known output completed under the weights."""
        other = self.with_features(self.features, self.encoded)
        other.outputs = [output for chunk in self.map(_complete, weights) for output in chunk]
        return other

    def count_calls(self, calls: int) -> None:
        """Record oracle calls, and end the step here if the time limit has passed."""
        self.oracle_calls += calls
        if time.monotonic() > self.deadline:
            raise TimeIsUp

    def difference(self, example: Example, output: Any, parts: Sparse | None = None) -> Sparse:
        """Return the true output's features less another's, from the decoder's `parts` if given."""
        if self._own_difference:
            return self.features.difference(self.task, example, output, self.sign)
        parts = parts or self.predictor.difference(example, output)
        return self.features.features(example.encoded, parts)

    def rival(
        self, number: int, weights: Floats, *, loss: bool = False, runner_up: bool = False
    ) -> Rival | None:
        """Return the oracle's output for an example, or None if that is the true one.

        With `loss`, the search is loss-augmented. With `runner_up`, which needs "k-best", it
        is for the best output with other features, and None means that none was found.
        """
        self.count_calls(1)
        example = self.examples[number]
        scores = self.features.scores(example.encoded, weights)
        if runner_up:
            best, complete = rivals.runner_up(self, example, scores)
            (self.unresolved.discard if complete else self.unresolved.add)(number)
            return best and Rival(*best, 0.0)
        if (found := self.decoder.contrast(example, scores, loss)) is None:
            return None
        return Rival(found[0], self.difference(example, found[0], found[1]), found[2])

    def rivals(
        self,
        weights: Floats,
        *,
        loss: bool = False,
        runner_up: bool = False,
        numbers: Ints | None = None,
    ) -> Rivals:
        """Do as `rival` for every example, or for those in `numbers`, on threads or a cluster."""
        if not runner_up:
            return Rivals.of(self.map(rivals.most_violating, weights, loss, numbers=numbers))
        found = self.map(rivals.runners_up, weights, numbers=numbers)
        if self.unresolved:
            self.unresolved.difference_update(range(len(self)) if numbers is None else numbers)
        self.unresolved.update(*(unresolved for _, unresolved in found))
        return Rivals.of(block for block, _ in found)

    def summed_rivals(
        self, weights: Floats, *, loss: bool = False, numbers: Ints | None = None
    ) -> tuple[Floats, float, int]:
        """Return the rivals' differences and losses, summed by example weight, and their count.

        Each chunk is reduced where it runs, so little travels back from a cluster.
        """
        total, total_loss, count = np.zeros(self.size), 0.0, 0
        for vector, chunk_loss, found in self.map(rivals.summed, weights, loss, numbers=numbers):
            sparse.add(total, *vector, 1.0)
            total_loss, count = total_loss + chunk_loss, count + found
        return total, total_loss, count

    def predict(self, weights: Floats) -> Sequence[Any]:
        """Return the best output of every input."""
        if hasattr(self.oracle, "best_all") and self.executor is self.threads and not self.sharded:
            scores = self.predictor.oriented(self._scores(np.arange(len(self)), weights))
            if (outputs := self.oracle.best_all(self.inputs, scores, self.threads)) is not None:
                self.count_calls(len(self))
                return outputs
        if len(self) == 1 and self.executor is self.threads:  # There is nothing to share out.
            self.count_calls(1)
            return _predict(self, np.zeros(1, np.int64), weights)
        results = self.map(_predict, weights)
        if results and isinstance(results[0], np.ndarray):
            return np.concatenate(results)
        return [output for result in results for output in result]

    def score(self, outputs: Sequence[Any], numbers: Ints) -> float:
        """Rate outputs for some examples by the task's own measure. Higher is better."""
        inputs, truths = ([side[n] for n in numbers] for side in (self.inputs, self.outputs))
        y, found = (self.task.answers(inputs, side) for side in (truths, outputs))
        return self.task.score(inputs, y, found, self.example_weights[numbers])

    def map[Result](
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
        least, most = _BATCH_SIZES if self.batched else _CHUNK_SIZES
        chunks = self._chunks(numbers, size or min(max(least, -(-len(numbers) // 32)), most))
        eager = self.batched or "batched" in self.capabilities
        with self.threads if self.batched else contextlib.nullcontext():
            return self.executor.map(function, self, chunks, *arguments, eager=eager)

    def _chunks(self, numbers: Ints, size: int) -> list[Ints]:
        return [numbers[start : start + size] for start in range(0, len(numbers), size)]

    def _scores(self, chunk: Ints, weights: Floats) -> Iterable[Floats]:
        return self.features.scores_many(self.encoded, chunk, weights)


def _complete(problem: Problem, chunk: Ints, weights: Floats) -> list[Any]:
    examples = (problem.examples[number] for number in chunk.tolist())
    found = map(problem.predictor.complete, examples, problem._scores(chunk, weights), strict=True)
    return [example.output for example in found]


def _predict(problem: Problem, chunk: Ints, weights: Floats) -> Sequence[Any]:
    scores, decoder = problem._scores(chunk, weights), problem.predictor
    if "random" not in problem.capabilities:
        return decoder.best(problem.inputs, scores, chunk)
    pairs = zip(chunk.tolist(), scores, strict=True)
    return [decoder.sample(problem.inputs[n], row, problem.random(n, 0, 0)) for n, row in pairs]
