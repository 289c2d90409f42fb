"""Rivals: the decoder's outputs, as constraints on the weights. `problem` is a `Problem`."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from margem import sparse
from margem.arrays import Floats, Ints, Sparse
from margem.contracts.data import Example
from margem.errors import OracleError
from margem.inference.decoder import Contrasts

_FEW = 16
"""Fewer examples than this do not repay the cost of packing their scores."""
_ROUNDING = 1e-12
_LEAST_LISTED, _EFFORT = 32, 2**17


class Rival(NamedTuple):
    """A wrong output. The margin constraint is w·difference ≥ loss."""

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
        blocks = list(blocks) or [(np.empty(0, np.int64), sparse.stack([]), np.empty(0))]
        examples, differences, losses = zip(*blocks, strict=True)
        return cls(
            np.concatenate(examples), sparse.concatenate(differences), np.concatenate(losses)
        )


def most_violating(problem: Any, chunk: Ints, weights: Floats, loss: bool) -> Rivals:
    """Score a chunk, decode it, and map the differences of parts back to features."""
    examples = list(map(problem.examples.__getitem__, chunk.tolist()))
    scores, decoder = problem._scores(chunk, weights), problem.decoder
    if len(chunk) < (_FEW if loss else 2):
        each = zip(chunk.tolist(), examples, scores, strict=True)
        wrong = [(n, e, *c) for n, e, row in each if (c := decoder.contrast(e, row, loss))]
        rivals = Rivals(
            np.array([number for number, *_ in wrong], np.int64),
            sparse.stack([problem.difference(e, y, parts) for _, e, y, parts, _ in wrong]),
            np.array([value for *_, value in wrong], float),
        )
    else:
        found = decoder.contrasts(examples, scores, loss)
        differences = _features(problem, [examples[k] for k in found.places.tolist()], found)
        rivals = Rivals(chunk[found.places], differences, found.losses)
    if {"exact", "linear"} <= problem.capabilities:
        _check_exact(rivals, weights)
    return rivals


def _features(problem: Any, examples: list[Example], found: Contrasts) -> sparse.Rows:
    if examples and problem.batched:
        rows = problem.features.features_many([e.encoded for e in examples], found.differences)
        return sparse.compacted(*rows)
    parts = map(found.differences.row, range(len(examples)))
    return sparse.stack(list(map(problem.difference, examples, found.outputs, parts, strict=True)))


def runners_up(problem: Any, chunk: Ints, weights: Floats) -> tuple[Rivals, list[int]]:
    found, unresolved = {}, []
    for number, scores in zip(chunk.tolist(), problem._scores(chunk, weights), strict=True):
        best, complete = runner_up(problem, problem.examples[number], scores)
        if best:
            found[number] = best[1]
        elif not complete:
            unresolved.append(number)
    differences = sparse.stack(list(found.values()))
    return Rivals(np.array(list(found), np.int64), differences, np.zeros(len(found))), unresolved


def summed(problem: Any, chunk: Ints, weights: Floats, loss: bool) -> tuple[Sparse, float, int]:
    examples, (starts, index, value), losses = most_violating(problem, chunk, weights, loss)
    shares = problem.example_weights[examples]
    value *= shares.repeat(np.diff(starts))
    if problem.size < len(index):
        total = sparse.from_dense(sparse.to_dense((index, value), problem.size))
    else:
        total = sparse.merged(index, value)
    return total, float(shares @ losses), len(examples)


def _check_exact(rivals: Rivals, weights: Floats) -> None:
    totals, sizes = sparse.dots(*rivals.differences, weights)
    lead = totals - rivals.losses
    if (wrong := np.flatnonzero(lead > 1e-4 * (1 + sizes))).size:
        raise OracleError(
            f"on example {rivals.examples[wrong[0]] + 1} the oracle's output is worse than the "
            f"true one, by {lead[wrong[0]]:.3g}. Either the oracle is not exact, or the true "
            "output is one that it cannot return."
        )


def runner_up(
    problem: Any, example: Example, scores: Floats
) -> tuple[tuple[Any, Sparse] | None, bool]:
    """Return the best output with other features and its difference, and if the search was whole.

    No weights can tell outputs with the true features from the true one, so they are passed over.
    There may be exponentially many, as among routes on even ground, so the search can give up.
    """
    most = max(_LEAST_LISTED, _EFFORT // max(len(example.parts[0]), 1) ** 2)
    seen, k = 0, 2
    while k <= most:
        outputs = problem.decoder.ranked(example.input, scores, k)
        for output in outputs[seen:]:
            if not problem.task.same(output, example.output):
                difference = problem.difference(example, output)
                if _exceeds_rounding(problem, example, sparse.merged(*difference)):
                    return (output, difference), True
        if (seen := len(outputs)) < k:
            return None, True
        k *= 4
    return None, False


def _exceeds_rounding(problem: Any, example: Example, difference: Sparse) -> bool:
    """Compare each entry of a difference with the true feature that it came from."""
    index, value = difference
    if not len(index) or "linear" not in problem.capabilities:
        return len(index) > 0
    if not example.feature_size:
        true_value = problem.features.features(example.encoded, example.parts)[1]
        example.feature_size = float(abs(true_value).sum())
    noise = _ROUNDING * example.feature_size
    if abs(value.item(0)) > noise or abs(value).max() > noise:
        return True
    true_index, true_value = problem.features.features(example.encoded, example.parts)
    bounds = _ROUNDING * abs(true_value)
    kept = np.isin(true_index, index)
    return bool((sparse.subtract(index, abs(value), true_index[kept], bounds[kept])[1] > 0).any())
