"""The methods that a component may add to its contract. It just defines them, and inherits nothing.

Composition checks their signatures. `model`, `problem` and `decoder` are the `margem.Model`,
`margem.Problem` and `margem.Decoder` that the layers above pass down.
"""

import inspect
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol

from numpy.random import Generator

from margem.arrays import Floats, Ints, Matrix, Sparse
from margem.contracts.component import Component, Stored
from margem.contracts.data import Data, Demo, Example
from margem.contracts.features import FeatureMap
from margem.contracts.loss import Loss
from margem.contracts.oracle import Oracle
from margem.contracts.task import Task
from margem.errors import InputError
from margem.numeric.constraints import Constraints
from margem.parallel.threads import Threads
from margem.sparse import Packed, Rows


class Upgrades(Protocol):
    """A component whose `revision` is above 1."""

    @classmethod
    def upgrade(cls, stored: Stored) -> None:
        """Bring the fields of an earlier revision up to date, so that it predicts the same."""


class Files(Protocol):
    """A task that the command line can train and use."""

    def read(self, paths: Sequence[Path], layout: dict[str, Any] | None, answers: bool) -> Data:
        """Read files as `layout` says, if there is one yet. Without `answers` they may lack y."""

    def write(self, path: Path, data: Data, predictions: Any) -> None:
        """Write predictions, through `margem.files.replacing`."""


class Reports(Protocol):
    """A task that explains its results. Figures are scalars, dicts, and lists of dicts."""

    def evaluate(self, model: Any, data: Data, predictions: Any) -> dict[str, Any]:
        """Return the figures of `margem evaluate`, in place of the score alone."""

    def describe(self, model: Any) -> dict[str, Any]:
        """Say what was learned in the user's terms, for `margem inspect`."""

    def verdict(self, model: Any) -> dict[str, Any]:
        """Return a few figures on how well training went, for `margem train` to end with."""

    def in_user_units(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """Convert the learner's fitted attributes, such as `coef_`, to the units of X."""

    def draw(self, figure: Any, model: Any, data: Data, predictions: Any) -> None:
        """Draw predictions on a matplotlib figure. `data.y` may be None."""

    def demo(self) -> Demo:
        """Make the data of `margem demo`."""


class Labels(Protocol):
    """A task whose parts carry labels."""

    def part_labels(self) -> list[Any]:
        """List the labels: part p has label `p % len(labels)`."""

    def rows(self, inputs: Sequence[Any]) -> Matrix:
        """Return the inputs as a matrix, if each is one row with one label."""

    def example_weights(self, outputs: Sequence[Any], weights: Floats) -> Floats:
        """Adjust the checked sample weights, as class weights do."""

    def estimator_tags(self, tags: Any) -> None:
        """Adjust scikit-learn's tags in place. They start as those of a non-tabular estimator."""


class Observations(Protocol):
    """A task whose observed outputs are noisy, partly known or raw."""

    def prepare(self, data: Data) -> tuple[Data, Ints]:
        """Split or drop labelled examples; return the new ones, and the source of each."""

    def allowed_parts(self, x: Any, output: Any) -> Ints | None:
        """List the parts that the real output may use, if `output` is only a rough record of it."""

    def perturb(self, x: Any, scores: Floats, sigma: float, random: Generator) -> Floats:
        """Return noisy scores, where adding independent normal noise would not suit."""

    def admits(self, x: Any, output: Any) -> bool:
        """Say whether another example's output is valid for this input, for `rivals="training"`."""


class TaskBatches(Protocol):
    """A task that works on many examples at once, or on shards one at a time."""

    def parts_many(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> Rows:
        """Do as `parts` for each pair."""

    def plan_layout(self, groups: Sequence[Sequence[Path]]) -> dict[str, Any]:
        """Return the layout for reading all the shards."""

    def fit_batches(self, batches: Iterable[Data]) -> None:
        """Learn as `fit` does, holding one shard at a time."""


class FeatureBatches(Protocol):
    """A feature map that does the same."""

    def features_many(self, encoded: Sequence[Any], parts: Rows) -> Rows:
        """Do as `features` for each input and its row of parts."""

    def fit_batches(self, task: Task, batches: Iterable[tuple[Any, Any]]) -> None:
        """Learn as `fit` does, from each shard's inputs and outputs."""


class Sites(Protocol):
    """A feature map that serves kernels and boosting too; `FeatureMap` gives the layout."""

    def sites(self, x: Any) -> Matrix:
        """Return a row for each site."""

    def kernel_form(self) -> FeatureMap:
        """Return a `margem.KernelForm` to use in place of the usual one."""


class Weights(Protocol):
    """A feature map that knows what its weights should be like."""

    def constraints(self, problem: Any) -> Constraints | None:
        """Return what the weights must satisfy. Learners refuse it if it gives "constraints"."""

    def natural_start(self, problem: Any) -> Floats | None:
        """Return weights to start from where zero would be a poor start."""

    def natural_rate(self, problem: Any) -> float:
        """Return a step size that suits the units of the features."""

    def natural_slack_cost(self, problem: Any) -> float:
        """Return a C that suits the units and the number of the features."""

    def step_scales(self) -> Floats | None:
        """Return a factor for the step of each weight, if they should not all step alike."""

    def settle(self, weights: Floats) -> None:
        """Take note of the final weights, to keep whatever makes them quick to apply."""

    def difference(self, task: Task, example: Example, output: Any, sign: float) -> Sparse:
        """Return `sign` · (true features - output's), if features are not sums over parts."""


class Inference(Protocol):
    """An oracle that finds more than the best output."""

    def k_best(self, x: Any, scores: Floats, k: int) -> Sequence[Any]:
        """Return up to k distinct outputs, best first."""

    def sample(self, x: Any, scores: Floats, random: Generator) -> Any:
        """Draw an output. A simulator gives "random", and needs no `best`."""

    def marginals(self, x: Any, scores: Floats) -> tuple[Sparse, float]:
        """Return each part's expected amount and log Z, where p(y) = exp(score or -cost) / Z."""

    def best_all(self, inputs: Sequence[Any], scores: Iterable[Floats], threads: Threads) -> Any:
        """Predict for all inputs in one call, spread over threads; or return None to decline."""


class Penalties(Protocol):
    """A loss needs `penalties` or `search`."""

    def penalties(self, task: Task, example: Example, count: int) -> Floats:
        """Return the penalty for using each of the first `count` parts."""

    def penalties_many(self, task: Task, examples: Sequence[Example], counts: list[int]) -> Packed:
        """Do as `penalties` for each example."""

    def search(self, decoder: Any, example: Example, scores: Floats) -> tuple[Any, float]:
        """Return the most violating output and its loss, from scores as the oracle takes them."""


OPTIONAL: dict[type[Component], tuple[type, ...]] = {
    Component: (Upgrades,),
    Task: (Files, Reports, Labels, Observations, TaskBatches),
    FeatureMap: (Sites, Weights, FeatureBatches),
    Oracle: (Inference,),
    Loss: (Penalties,),
}


def methods(protocol: type) -> dict[str, Any]:
    """Return the methods of a protocol by name."""
    names = (name for name in vars(protocol) if not name.startswith("_"))
    return {name: inspect.unwrap(getattr(protocol, name)) for name in names}


def optional(component: Any, name: str, default: Any = None) -> Any:
    """Return an optional method, or else a function that returns `default`."""
    return getattr(component, name, None) or (lambda *_: default)


def required(component: Any, name: str, refusal: str) -> Any:
    """Return an optional method, or refuse what the user asked for."""
    if (method := getattr(component, name, None)) is None:
        raise InputError(refusal)
    return method
