"""Search many small examples as one large one, in a few compiled calls for all of them.

It applies where the task, the feature map and the oracle each set `joins = True`. A subclass must
set it again, since its own methods might not take a joined input. They promise the following.

- `task.join(inputs)` and `features.join(encoded)` return one input, which `parts`, `scores` and
  `best` take. Its counted parts are those of its members, end to end, and they share their links.
- Its output is the members' outputs, which are arrays, end to end. `task.split(x, output)` parts
  them again.
- `task.parts` lists as many parts for one output as for another, and `task.members(x)` says
  which member each place in the list belongs to, in rising order.
- `features.each(x, parts)` returns a row of features for each part.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from margem import sparse
from margem.arrays import Floats, Ints

LEAST_CHUNK = 192
"""Fewer examples than this do not repay the calls that a joined search makes."""

_BLOCK_PARTS = 2**17


def possible(*components: Any) -> bool:
    return all(vars(type(component)).get("joins") for component in components)


def best(problem: Any, chunk: Ints, weights: Floats) -> list[Any]:
    """Return the best output of each input in a chunk."""
    outputs = []
    for numbers, _ in _blocks(problem, chunk):
        x, _, scores = _scored(problem, numbers, weights)
        outputs += problem.task.split(x, problem.oracle.best(x, scores))
    return outputs


def rivals(
    problem: Any, chunk: Ints, weights: Floats, loss: bool
) -> Iterator[tuple[Ints, sparse.Rows, Floats]]:
    """Yield the fields of `Rivals` for each block of a chunk. Any loss must add up over parts."""
    task = problem.task
    for numbers, counts in _blocks(problem, chunk):
        x, encoded, scores = _scored(problem, numbers, weights)
        examples, penalties = [problem.examples[n] for n in numbers], np.zeros(len(scores))
        if loss:
            own = list(
                map(problem.loss.penalties, [task] * len(counts), examples, counts, strict=True)
            )
            np.concatenate(own, out=penalties[: sum(counts)])
        output = problem.oracle.best(
            x, scores - penalties if problem.oracle.minimises else scores + penalties
        )
        members, parts, amounts = _changes(task, x, [e.output for e in examples], output)
        starts, index, value = problem.features.each(encoded, (parts, problem.sign * amounts))
        first = np.flatnonzero(np.diff(members, prepend=-1))
        differences = sparse.compacted(starts[np.append(first, len(parts))], index, value)
        losses = np.add.reduceat(-amounts * penalties[parts], first)
        yield np.array(numbers)[members[first]], differences, losses


def _blocks(problem: Any, chunk: Ints) -> Iterator[tuple[list[int], list[int]]]:
    """Cut a chunk into runs whose scores fit the processor's cache, with their counted parts."""
    numbers = chunk.tolist()
    counts = [problem.task.counted(problem.inputs[number], 0) for number in numbers]
    cuts = (np.flatnonzero(np.diff(np.cumsum(counts) // _BLOCK_PARTS)) + 1).tolist()
    for begin, end in zip([0, *cuts], [*cuts, len(numbers)], strict=True):
        yield numbers[begin:end], counts[begin:end]


def _scored(problem: Any, numbers: list[int], weights: Floats) -> tuple[Any, Any, Floats]:
    """Return the joined input, the same encoded, and its scores in the oracle's sense."""
    x = problem.task.join([problem.inputs[number] for number in numbers])
    encoded = problem.features.join([problem.encoded[number] for number in numbers])
    scores = problem.features.scores(encoded, weights)
    return x, encoded, scores if problem.task.minimises == problem.oracle.minimises else -scores


def _changes(task: Any, x: Any, truths: list[Any], output: Any) -> tuple[Ints, Ints, Floats]:
    """Return the true parts less the output's, where they differ, with the member of each."""
    (true, wanted), (found, got) = task.parts(x, np.concatenate(truths)), task.parts(x, output)
    wrong = np.flatnonzero((true != found) | (wanted != got))
    parts = np.column_stack([true[wrong], found[wrong]]).ravel()
    amounts = np.column_stack([wanted[wrong], -got[wrong]]).ravel()
    return task.members(x)[wrong].repeat(2), parts, amounts
