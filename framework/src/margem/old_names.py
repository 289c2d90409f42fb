# type: ignore
# ruff: noqa
"""TRANSITIONAL: earlier names, kept only until every plugin has moved."""

import copy

import numpy as np

from margem import sparse
from margem.contracts import capabilities
from margem.contracts.features import FeatureMap
from margem.contracts.task import Task
from margem.plugins.composition import Composition
from margem.training.problem import Problem, Rival


def _difference(features, task, example, output, sign):
    parts = task.parts(example.input, output)
    first, second = (example.parts, parts) if sign > 0 else (parts, example.parts)
    return features.features(example.encoded, sparse.subtract(*first, *second))


def _feature_defaults(self, name):
    if name == "difference":
        return lambda *a: _difference(self, *a)
    if name in ("natural_start", "natural_rate", "natural_slack_cost"):
        return lambda problem: None if name == "natural_start" else 1.0
    raise AttributeError(name)


def _task_defaults(self, name):
    own = type(self)
    if name == "leeway":
        return getattr(self, "allowed_parts", lambda *_: None)
    if name in ("allowed_parts", "in_user_units"):
        old = {"allowed_parts": "leeway", "in_user_units": "restated"}[name]
        if hasattr(own, old):
            return getattr(self, old)
    if name == "perturb" and hasattr(own, "noise"):
        return lambda x, s, sigma, r: np.exp(sigma * self.noise(x, len(s), r)) * s
    raise AttributeError(name)


def _draw(self, number, weights, random):
    self.count_calls(1)
    example = self.examples[number]
    output = self.decoder.sample(
        example.input, self.features.scores(example.encoded, weights), random
    )
    if self.task.same(output, example.output):
        return None
    difference = self.difference(example, output)
    return Rival(output, difference, 0.0) if len(difference[0]) else None


def _subset(self, numbers):
    numbers = list(numbers)
    part = copy.copy(self)
    part.threads, part.executor = self.threads, self.executor
    part.constraints, part.oracle_calls = self.constraints, 0
    for name in ("inputs", "encoded", "outputs", "examples"):
        setattr(part, name, [getattr(self, name)[number] for number in numbers])
    part.sample_weights = self.sample_weights[numbers]
    part.example_weights = self.example_weights[numbers]
    return part


capabilities._RENAMED = {}
FeatureMap.__getattr__ = _feature_defaults
Task.__getattr__ = _task_defaults
Problem.hurried = property(lambda self: self.cut_short)
Problem.joins = property(lambda self: self.batched)
Problem.searcher = property(lambda self: self.decoder.oracle)
Problem.under = Problem.with_features
Problem.perturb = lambda self, *a: self.decoder.perturb(*a)
Problem.best_many = lambda self, chunk, scores: self.predictor.best(self.inputs, scores, chunk)
Problem.draw = _draw
Problem.subset = _subset
Composition.lift = property(lambda self: self.kernel_map)


from margem.contracts.kernel import Kernel
from margem.contracts.rows import RowKernel

for _name in "basis definite expand gaussian prepare rounding against accumulate".split():
    setattr(Kernel, _name, vars(RowKernel)[_name])
