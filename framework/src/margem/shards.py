"""Training data that stays in files, and is read where the oracle runs."""

import copy
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from margem import fitting
from margem.arrays import Floats, Ints
from margem.errors import CompositionError, InputError
from margem.files import PathLike
from margem.problem import Problem

if TYPE_CHECKING:
    from margem.composition import Composition

_reading = threading.Lock()


def _paths(groups: Iterable[PathLike | Iterable[PathLike]]) -> list[list[Path]]:
    lists: list[Any] = [[group] if isinstance(group, str | Path) else group for group in groups]
    if not lists:
        raise InputError("there are no shards; give at least one")
    return [[Path(path).absolute() for path in group] for group in lists]


@attrs.frozen
class Shards:
    """Groups of files, each as `margem train` takes them, to pass to `fit` in place of X and y.

    The first settles the labels, features and scaling, and is the only one that a driver with a
    cluster reads. Workers must see the files at the same paths.
    """

    groups: list[list[Path]] = attrs.field(converter=_paths)


@attrs.define(eq=False)
class _Reader:
    """Reads each shard into a problem of its own, once in each process that needs it."""

    composition: Composition
    shards: Shards
    layout: Any
    held: dict[int, Problem] = attrs.field(factory=dict)

    def home(self, chunk: Sequence[int]) -> int:
        return chunk[0]

    def read(self, shard: int) -> Problem:
        task = self.composition.task
        data, _ = fitting.prepared(task, task.read(self.shards.groups[shard], self.layout, True))
        inputs = task.inputs(data.X)
        return Problem(self.composition, inputs, None, task.outputs(inputs, data.y))

    def __getitem__(self, shard: int) -> Problem:
        if shard not in self.held:
            with _reading:
                if shard not in self.held:
                    self.held[shard] = self.read(shard)
        return self.held[shard]


@attrs.frozen(eq=False)
class _Across(Sequence[Any]):
    """One of a problem's sequences, numbered across all shards."""

    reader: _Reader
    starts: Ints
    name: str

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __getitem__(self, number: Any) -> Any:
        if not 0 <= number < len(self):
            raise IndexError(number)
        whole, local = self.locate(np.array([number]))
        return whole[int(local[0])]

    def shard(self, numbers: Ints) -> Ints:
        return np.searchsorted(self.starts, numbers, "right") - 1

    def locate(self, chunk: Ints) -> tuple[Sequence[Any], Ints]:
        """Return the shard's own sequence, and the chunk's numbers in it."""
        shard = int(self.shard(chunk[:1])[0])
        return getattr(self.reader[shard], self.name), chunk - self.starts[shard]


@attrs.frozen
class _Local:
    """Stands in for a component, and hands its batch call one shard's sequence."""

    component: Any

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "component"), name)

    def scores_many(self, encoded: _Across, chunk: Ints, weights: Floats) -> Any:
        return self.component.scores_many(*encoded.locate(chunk), weights)

    def best_many(self, inputs: _Across, chunk: Ints, scores: Any) -> Any:
        return self.component.best_many(*inputs.locate(chunk), scores)


class ShardedProblem(Problem):
    """A problem whose chunks each lie within one shard."""

    inputs: Any

    def __init__(self, first: Problem, composition: Composition, shards: Shards, layout: Any):
        if composition.problem.rivals != "oracle":
            raise CompositionError('rivals="training" needs every output at once, so no shards')
        vars(self).update(vars(first), constraints=first.constraints)
        portable = attrs.evolve(composition, run=type(composition.run)(seed=first.seed, threads=1))
        portable.learner = copy.copy(portable.learner)
        reader = _Reader(portable, shards, layout)
        numbers = [[shard] for shard in range(len(shards.groups))]
        weights = self.executor.map(_weights, reader, numbers)
        self.example_weights = np.concatenate(weights)
        self.sample_weights = np.ones(len(self.example_weights))
        starts = np.cumsum([0, *map(len, weights)])
        for name in ("inputs", "encoded", "outputs", "examples"):
            vars(self)[name] = _Across(reader, starts, name)
        vars(self).update(features=_Local(first.features), oracle=_Local(first.oracle))

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise CompositionError(
            "this learner needs every example on the driver; for shards choose one that works "
            "in batches, such as perturbed, subgradient or cutting-plane"
        )

    rival = draw = _refuse
    rows = property(_refuse)

    def home(self, chunk: Ints) -> int:
        return int(self.inputs.shard(chunk[:1])[0])

    def chunks(self, numbers: Ints, size: int) -> list[Ints]:
        shards = self.inputs.shard(numbers)
        split = super().chunks
        return [chunk for at in np.unique(shards) for chunk in split(numbers[shards == at], size)]


def _weights(reader: _Reader, chunk: Sequence[int]) -> Floats:
    """Check a shard before training starts, and return its examples' weights."""
    return reader.read(chunk[0]).example_weights
