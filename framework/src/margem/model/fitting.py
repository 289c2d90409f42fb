"""Turn users' examples into problems, to train on and to score."""

import copy
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from margem.arrays import Floats
from margem.contracts import fields
from margem.contracts.abilities import required
from margem.contracts.data import Data
from margem.errors import CompositionError, InputError
from margem.parallel.threads import default_count
from margem.plugins.composition import Composition
from margem.training.problem import Problem


def as_data(X: Any, y: Any = None) -> Data:
    if not isinstance(X, Data):
        return Data(X, y)
    return X if y is None or y is X.y else attrs.evolve(X, y=y, origins=None)


def labelled(X: Any, y: Any = None) -> Data:
    """Do as `as_data`, but refuse inputs without their outputs."""
    if (data := as_data(X, y)).y is None:
        raise InputError("this requires y to be passed, but the target y is None")
    return data


def read(composition: Composition, paths: Sequence[Any], layout: Any, answers: bool = True) -> Data:
    reader = required(composition.task, "read", "this task reads no files; pass X and y in Python")
    with default_count.set(composition.run.threads):
        return reader([Path(path) for path in paths], layout, answers)


def prepared(composition: Composition, data: Data, sample_weight: Any = None) -> tuple[Data, Any]:
    """Let the task split or drop labelled examples. Each keeps the weight of its source."""
    if not hasattr(task := composition.task, "prepare") or data.origins is not None:
        return data, sample_weight
    with default_count.set(composition.run.threads):
        ready, origins = task.prepare(data)
    ready = attrs.evolve(ready, origins=np.asarray(origins, np.int64))
    if sample_weight is None:
        return ready, None
    return ready, _sample_weights(sample_weight, data.X)[ready.origins]


def training_problem(
    composition: Composition, data: Data, sample_weight: Any, fresh: bool, classes: Any = None
) -> Problem:
    """Check the examples; if `fresh`, fit the task and the feature map to them."""
    task, features = composition.task, composition.feature_map
    if fresh:
        inputs, outputs = task.fit(data.X, data.y, classes)
    else:
        inputs = task.inputs(data.X)
        outputs = task.outputs(inputs, data.y)
    if len(inputs) != len(outputs) or not len(inputs):
        raise InputError(
            f"training needs at least one input and an output for each, "
            f"but got {len(inputs)} inputs and {len(outputs)} outputs"
        )
    weights = _sample_weights(sample_weight, inputs)
    encoded = features.fit(task, inputs, outputs) if fresh else features.encode(inputs)
    problem = composition.problem_on(inputs, outputs, weights)
    problem.encoded = encoded
    return problem


def scorer(composition: Composition, data: Data, sample_weight: Any = None) -> Callable[[], float]:
    """Encode data once, and return a function that scores the learner's current state on it."""
    task = composition.task
    data, sample_weight = prepared(composition, data, sample_weight)
    problem = composition.problem_on(task.inputs(data.X))
    weights = None if sample_weight is None else _sample_weights(sample_weight, problem.inputs)

    def score() -> float:
        predictions = task.answers(problem.inputs, composition.learner.predict(problem))
        return task.score(problem.inputs, data.y, predictions, weights)

    return score


def carry_over(old: Composition, new: Composition) -> None:
    """Copy what was learned into fresh components, unless it would mean something else there."""
    for kind in "task", "features", "kernel", "learner", "kernel_map":
        before, after = getattr(old, kind), getattr(new, kind)
        if type(before) is not type(after) or (kind != "learner" and repr(before) != repr(after)):
            raise CompositionError(
                f"training cannot go on from the last weights after a change of "
                f"{'kernel' if kind == 'kernel_map' else kind}; call fit, without warm_start"
            )
    for kind, part in new.components().items():
        if type(before := getattr(old, kind)) is type(part):
            fields.restore(part, copy.deepcopy(fields.values(before, "learned")), "learned")


def _sample_weights(given: Any, inputs: Sequence[Any]) -> Floats:
    if given is None:
        return np.ones(len(inputs))
    weights = np.array(np.asarray(given), float)
    if weights.ndim == 0:
        weights = np.full(len(inputs), weights)
    if weights.shape != (len(inputs),) or not np.isfinite(weights).all() or (weights < 0).any():
        raise InputError(f"sample_weight must be {len(inputs)} finite numbers, none negative")
    if not weights.any():
        raise InputError("every sample weight is zero; at least one must be non-zero")
    return weights
