"""Training data that stays in files, and is read where the oracle runs."""

import copy
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from margem.arrays import Floats, Ints
from margem.contracts.data import Data
from margem.errors import CompositionError, InputError
from margem.files import PathLike
from margem.model import fitting
from margem.plugins.composition import Composition
from margem.training.problem import Problem

_SURVEY_BYTES = 2**30
_reading = threading.Lock()


def _paths(groups: Iterable[PathLike | Iterable[PathLike]]) -> list[list[Path]]:
    lists = [[group] if isinstance(group, str | os.PathLike) else group for group in groups]
    if not lists:
        raise InputError("there are no shards; give at least one")
    return [[Path(path).absolute() for path in group] for group in lists]


@attrs.frozen
class Shards:
    """Groups of files, each as `margem train` takes them, to pass to `fit` in place of X and y.

    The driver first reads all of them, or `survey` evenly spread ones, to settle the labels,
    features and scaling. Workers must see the files at the same paths.
    """

    groups: list[list[Path]] = attrs.field(converter=_paths)
    survey: int | None = attrs.field(
        default=None, validator=attrs.validators.optional(attrs.validators.ge(1))
    )


def sharded_problem(
    composition: Composition, shards: Shards, layout: Any, fresh: bool
) -> tuple[Problem, Data]:
    """Return the problem on all shards, and the data that settled its features if `fresh`."""
    if composition.problem.rivals != "oracle":
        raise CompositionError('rivals="training" needs every output at once, so no shards')
    task: Any = composition.task
    features: Any = composition.feature_map
    count = min(shards.survey or len(shards.groups), len(shards.groups))
    groups = [shards.groups[k * len(shards.groups) // count] for k in range(count)]
    streams = hasattr(task, "fit_batches") and hasattr(features, "fit_batches")
    if fresh and streams:
        layout = task.plan_layout(groups)
        task.fit_batches(_Batches(lambda group: _read(composition, group, layout), groups))
        features.fit_batches(
            task, _Batches(lambda group: _pair(composition, group, layout), groups)
        )
    paths = groups[0] if streams else [path for group in groups for path in group]
    if not (streams or shards.survey) and sum(p.stat().st_size for p in paths) > _SURVEY_BYTES:
        raise InputError(
            "this task settles its features from shards held together, and these are over 1 GB. "
            "Say how many the driver should hold, with Shards(groups, survey=N) or --survey N."
        )
    data = _read(composition, paths, layout)
    data.layout = layout or data.layout
    sample = fitting.training_problem(composition, data, None, fresh and not streams)
    return ShardedProblem(sample, composition, shards, data.layout), data


def _read(composition: Composition, paths: Sequence[Path], layout: Any) -> Data:
    return fitting.prepared(composition, fitting.read(composition, paths, layout))[0]


def _pair(composition: Composition, paths: Sequence[Path], layout: Any) -> tuple[Any, Any]:
    task, data = composition.task, _read(composition, paths, layout)
    return (inputs := task.inputs(data.X)), task.outputs(inputs, data.y)


@attrs.frozen
class _Batches:
    """Reads the shards anew each time that it is iterated."""

    read: Callable[[list[Path]], Any]
    groups: list[list[Path]]

    def __iter__(self) -> Iterator[Any]:
        return map(self.read, self.groups)


@attrs.define(eq=False)
class _Reader:
    """Reads each shard into a problem of its own, once in each process that needs it."""

    composition: Composition
    shards: Shards
    layout: Any
    weights: Floats | None = None
    """Those under which partly known outputs are completed, if any are."""
    held: dict[int, Problem] = attrs.field(factory=dict)

    def home(self, chunk: Sequence[int]) -> int:
        return chunk[0]

    def __getitem__(self, shard: int) -> Problem:
        if shard not in self.held:
            with _reading:
                if shard not in self.held:
                    pair = _pair(self.composition, self.shards.groups[shard], self.layout)
                    problem = self.composition.problem_on(*pair)
                    if self.weights is not None:
                        problem = problem.completed(self.weights)
                    self.held[shard] = problem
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
        shard = int(self.shard(number))
        return getattr(self.reader[shard], self.name)[int(number - self.starts[shard])]

    def shard(self, numbers: Ints) -> Ints:
        return self.starts.searchsorted(numbers, "right") - 1


class ShardedProblem(Problem):
    """A problem whose chunks each lie within one shard."""

    inputs: Any
    sharded = True

    def __init__(self, sample: Problem, composition: Composition, shards: Shards, layout: Any):
        vars(self).update(vars(sample), constraints=sample.constraints)
        portable = attrs.evolve(composition, run=type(composition.run)(seed=sample.seed, threads=1))
        portable.learner = copy.copy(portable.learner)
        reader = _Reader(portable, shards, layout)
        found = self.executor.map(_outputs, reader, [[n] for n in range(len(shards.groups))])
        starts = np.cumsum([0, *map(len, found)])
        self.example_weights = self.sample_weights = np.ones(starts[-1])
        if hasattr(self.task, "example_weights"):
            outputs = [output for shard in found for output in shard]
            self.example_weights = self.task.example_weights(outputs, self.sample_weights)
        self._read_from(reader, starts)

    def completed(self, weights: Floats) -> Problem:
        other = object.__new__(type(self))
        vars(other).update(vars(self), workspace={})
        reader = attrs.evolve(self.inputs.reader, weights=weights, held={})
        other._read_from(reader, self.inputs.starts)
        return other

    def _read_from(self, reader: _Reader, starts: Ints) -> None:
        for name in ("inputs", "encoded", "outputs", "examples"):
            vars(self)[name] = _Across(reader, starts, name)

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise CompositionError(
            "this learner needs every example on the driver; for shards choose one that works "
            "in batches, such as perturbed, subgradient or cutting-plane"
        )

    rival = _refuse
    rows = property(_refuse)

    def home(self, chunk: Ints) -> int:
        return int(self.inputs.shard(chunk[0]))

    def _chunks(self, numbers: Ints, size: int) -> list[Ints]:
        shards, split = self.inputs.shard(numbers), super()._chunks
        return [chunk for at in np.unique(shards) for chunk in split(numbers[shards == at], size)]

    def _scores(self, chunk: Ints, weights: Floats) -> Iterable[Floats]:
        shard = self.home(chunk)
        return self.inputs.reader[shard]._scores(chunk - self.inputs.starts[shard], weights)


def _outputs(reader: _Reader, chunk: Sequence[int]) -> Sequence[Any]:
    """Check a shard before training starts. Its outputs travel only if they set class weights."""
    task = reader.composition.task
    _, outputs = _pair(reader.composition, reader.shards.groups[chunk[0]], reader.layout)
    return outputs if hasattr(task, "example_weights") else range(len(outputs))
