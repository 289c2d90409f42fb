"""The contract of each kind of component."""

from margem.contracts.component import Component
from margem.contracts.features import FeatureMap
from margem.contracts.kernel import Kernel
from margem.contracts.loss import Loss
from margem.contracts.oracle import Oracle
from margem.contracts.task import Task
from margem.training.learner import Learner

BASES: dict[str, type[Component]] = {
    "task": Task,
    "features": FeatureMap,
    "loss": Loss,
    "oracle": Oracle,
    "learner": Learner,
    "kernel": Kernel,
}
