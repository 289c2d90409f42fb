"""The decoder: from scores of parts to outputs, and to differences of parts. It knows no weights.

For a true output y and scores s, the most violating output is the argmax over ŷ of
s·μ(ŷ) + loss(y, ŷ), where μ gives the amounts of parts. The hinge loss's gradient in the scores
is then μ(ŷ) - μ(y), and a learner carries it to the weights through the feature map.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from margem import sparse
from margem.arrays import Floats, Ints, Sparse
from margem.contracts.data import Example
from margem.contracts.loss import Loss
from margem.contracts.oracle import Oracle
from margem.contracts.task import Task
from margem.numeric.jit import compiled
from margem.sparse import Packed

_BLOCK_PARTS = 2**17
"""Scores are shifted by the loss this many at a time, which fit the processor's cache."""


class Contrasts(NamedTuple):
    """The outputs of a batch that are not the true ones, and how each differs from it."""

    places: Ints
    """Their examples' places in the batch."""
    outputs: Sequence[Any]
    differences: sparse.Rows
    """The true output's parts less this one's; negated for costs, so that learners maximise."""
    losses: Floats


class Decoder:
    """A task, an oracle and a loss. Scores come as the task means them, as rewards or as costs.

    A batch's scores are any iterable with an array for each input. Unless a loss or a change of
    sign needs their values, they reach the oracle untouched, so inputs may share one array.
    """

    def __init__(self, task: Task, oracle: Oracle, loss: Loss | None = None) -> None:
        self.task: Any = task
        self.oracle: Any = oracle
        self.loss: Any = loss
        self.sign = -1.0 if task.minimises else 1.0
        self.negates = task.minimises != oracle.minimises
        self._search = getattr(loss, "search", None)

    def best(
        self, inputs: Sequence[Any], scores: Iterable[Floats], chunk: Ints | None = None
    ) -> Sequence[Any]:
        """Return the best output of each input, or of those numbered in `chunk`."""
        chunk = np.arange(len(inputs)) if chunk is None else chunk
        return self.oracle.best_many(inputs, chunk, self.oriented(scores))

    def ranked(self, x: Any, scores: Floats, k: int) -> Sequence[Any]:
        """Return up to k outputs, best first."""
        return self.oracle.k_best(x, self._oriented(np.asarray(scores)), k)

    def k_best(self, x: Any, scores: Floats, k: int) -> list[tuple[Any, float]]:
        """Do the same, with each output's total score."""
        outputs = self.ranked(x, scores := np.asarray(scores), k)
        return [(y, sparse.dot(scores, *self.task.parts(x, y))) for y in outputs]

    def sample(self, x: Any, scores: Floats, random: np.random.Generator) -> Any:
        """Draw an output."""
        return self.oracle.sample(x, self._oriented(scores), random)

    def marginals(
        self, inputs: Sequence[Any], scores: Iterable[Floats]
    ) -> tuple[sparse.Rows, Floats]:
        """Return each input's expected amounts of parts, and its log-partition."""
        found = list(map(self.oracle.marginals, inputs, self.oriented(scores), strict=True))
        return sparse.stack([parts for parts, _ in found]), np.array([log for _, log in found])

    def restrict(self, scores: Floats, allowed: Ints) -> Floats:
        """Rule out all but some parts. Under the result, every call answers within those parts."""
        restricted = np.full(len(scores), -self.sign * np.inf)
        restricted[allowed] = np.asarray(scores)[allowed]
        return restricted

    def complete(self, example: Example, scores: Floats) -> Example:
        """Replace a partly known output with the best one among its allowed parts."""
        task, x = self.task, example.input
        allowed = task.allowed_parts(x, example.output) if hasattr(task, "allowed_parts") else None
        if allowed is None:
            return example
        output = self.oracle.best(x, self._oriented(self.restrict(scores, allowed)))
        return Example(x, example.encoded, output, task.parts(x, output))

    def perturb(self, x: Any, scores: Floats, sigma: float, random: np.random.Generator) -> Floats:
        """Return the scores with noise of size sigma: the task's own, or else normal."""
        if hasattr(self.task, "perturb"):
            return self.task.perturb(x, scores, sigma, random)
        return scores + sigma * random.standard_normal(len(scores))

    def contrast(
        self, example: Example, scores: Floats, loss: bool = False
    ) -> tuple[Any, Sparse, float] | None:
        """Do as `contrasts` for one example, without a batch's overhead. None is a hit."""
        penalties, value = None, 0.0
        if not (loss and self.loss):
            output = self.oracle.best(example.input, self._oriented(scores))
        elif self._search:
            output, value = self._search(self, example, self._oriented(np.asarray(scores)))
        else:
            shifted = np.empty(len(scores))
            penalties = self._penalties(example, len(shifted))
            _shift(np.asarray(scores), penalties, self.negates, self.oracle.minimises, shifted)
            output = self.oracle.best(example.input, shifted)
        if self.task.same(output, example.output):
            return None
        difference = self.difference(example, output)
        if penalties is not None:
            value = -self.sign * _penalty(penalties, *difference)
        return output, difference, value

    def contrasts(
        self, examples: Sequence[Example], scores: Iterable[Floats], loss: bool = False
    ) -> Contrasts:
        """Compare each true output with the best one or, with `loss`, the most violating one."""
        if not (loss and self.loss and examples):
            return self.compare(examples, self.best([e.input for e in examples], scores))
        if self._search:
            pairs = zip(examples, self.oriented(scores), strict=True)
            searched = [self._search(self, example, np.asarray(row)) for example, row in pairs]
            found = self.compare(examples, [output for output, _ in searched])
            return found._replace(losses=np.array([v for _, v in searched], float)[found.places])
        blocks, first = [], 0
        for block in Packed.blocks(scores, _BLOCK_PARTS):
            found = self._most_violating(examples[first : first + len(block)], block)
            blocks.append(found._replace(places=first + found.places))
            first += len(block)
        places, outputs, differences, losses = zip(*blocks, strict=True)
        joined = [output for block in outputs for output in block]
        return Contrasts(
            np.concatenate(places), joined, sparse.concatenate(differences), np.concatenate(losses)
        )

    def compare(self, examples: Sequence[Example], outputs: Sequence[Any]) -> Contrasts:
        """Contrast the true outputs with any others. The losses are left at zero."""
        task, truths = self.task, [example.output for example in examples]
        same = np.fromiter(map(task.same, outputs, truths, strict=True), bool)
        places = np.flatnonzero(~same)
        examples, outputs = ([side[k] for k in places.tolist()] for side in (examples, outputs))
        if examples and getattr(task, "parts_many", None):
            inputs = [example.input for example in examples]
            true = task.parts_many(inputs, [example.output for example in examples])
            differences = sparse.subtract_rows(true, task.parts_many(inputs, outputs), self.sign)
        else:
            differences = sparse.stack(list(map(self.difference, examples, outputs, strict=True)))
        return Contrasts(places, outputs, differences, np.zeros(len(places)))

    def difference(self, example: Example, output: Any) -> Sparse:
        """Return the true output's parts less another's; negated for costs."""
        parts: Sparse = self.task.parts(example.input, output)
        if self.sign > 0:
            return sparse.subtract(*example.parts, *parts)
        return sparse.subtract(*parts, *example.parts)

    def _most_violating(self, examples: Sequence[Example], scores: Packed) -> Contrasts:
        inputs, sizes = [example.input for example in examples], np.diff(scores.starts).tolist()
        if len(examples) > 1 and getattr(self.loss, "penalties_many", None):
            counts = list(map(self.task.counted, inputs, sizes, strict=True))
            penalties: Packed = self.loss.penalties_many(self.task, examples, counts)
        else:
            penalties = Packed.of(list(map(self._penalties, examples, sizes, strict=True)))
        shifted = Packed(scores.starts, np.empty(len(scores.values)))
        senses = self.negates, self.oracle.minimises
        _shift_rows(*scores.arrays, *penalties.arrays, *senses, shifted.values)
        found = self.compare(
            examples, self.oracle.best_many(inputs, np.arange(len(inputs)), shifted)
        )
        starts, parts, amounts = found.differences
        totals = _penalty_rows(*penalties.arrays, found.places, starts, parts, amounts)
        return found._replace(losses=-self.sign * totals)

    def _penalties(self, example: Example, n_parts: int) -> Floats:
        return self.loss.penalties(self.task, example, self.task.counted(example.input, n_parts))

    def _oriented(self, scores: Floats) -> Floats:
        return np.negative(scores) if self.negates else scores

    def oriented(self, scores: Iterable[Floats]) -> Iterable[Floats]:
        """Turn a batch's scores into the oracle's sense."""
        return map(np.negative, scores) if self.negates else scores


@compiled(borrows=True)
def _shift(scores: Floats, penalties: Floats, negates: bool, costs: bool, shifted: Floats) -> None:
    """Put the scores in the oracle's sense, and make each part more attractive by its penalty."""
    counted = min(len(penalties), len(scores))
    sense, sign = -1.0 if negates else 1.0, -1.0 if costs else 1.0
    for part in range(counted):
        shifted[part] = sense * scores[part] + sign * penalties[part]
    for rest in range(np.uint64(counted), np.uint64(len(scores))):
        shifted[rest] = sense * scores[rest]


@compiled(borrows=True)
def _shift_rows(
    starts: Ints, scores: Floats, firsts: Ints, penalties: Floats, negates: bool, costs: bool,
    shifted: Floats,
) -> None:  # fmt: skip
    for row in range(len(starts) - 1):
        own, span = penalties[firsts[row] : firsts[row + 1]], slice(starts[row], starts[row + 1])
        _shift(scores[span], own, negates, costs, shifted[span])


@compiled(borrows=True)
def _penalty(penalties: Floats, parts: Ints, amounts: Floats) -> float:
    total = 0.0
    for k in range(len(parts)):
        if parts[k] < len(penalties):
            total += penalties[parts[k]] * amounts[k]
    return total


@compiled
def _penalty_rows(
    firsts: Ints, penalties: Floats, places: Ints, starts: Ints, parts: Ints, amounts: Floats
) -> Floats:
    totals = np.empty(len(places))
    for row, place in enumerate(places):
        own, span = (
            penalties[firsts[place] : firsts[place + 1]],
            slice(starts[row], starts[row + 1]),
        )
        totals[row] = _penalty(own, parts[span], amounts[span])
    return totals
