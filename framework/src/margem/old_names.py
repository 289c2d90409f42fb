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


Problem.draw = _draw
