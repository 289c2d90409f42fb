"""The contract of a task: what inputs and outputs are, and how users give and get them."""

from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import attrs
import numpy as np

from margem.arrays import Floats, Ints, Matrix, Sparse
from margem.component import Component
from margem.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import FigureBase

    from margem.model import Model


@attrs.define(eq=False)
class Data:
    """What a task read from files. A model's methods take it in place of X and y."""

    X: Any
    y: Any = None
    layout: dict[str, Any] | None = None
    """How the files were read, such as column names. The model stores it for later files."""
    source: Any = None
    """Whatever `Task.write` needs to answer in the format given."""
    notes: dict[str, Any] = attrs.field(factory=dict)
    """How each input was read and what was left out. Commands print it; no model stores it."""
    origins: Ints | None = None
    """Once a task has prepared the data, the number of the example that each one came from."""


@attrs.define(eq=False)
class Demo:
    """Built-in data, and the `compose` keywords of each model to show on it, by caption."""

    title: str
    train: Data
    test: Data
    models: Mapping[str, Mapping[str, Any]] = attrs.field(factory=lambda: {"default": {}})


@attrs.define(eq=False)
class Example:
    """One training example, in each form that the components use."""

    input: Any
    encoded: Any
    """The input as the feature map encoded it."""
    output: Any
    parts: Sparse


class Samples(NamedTuple):
    """Labelled rows, for learners that classify them directly."""

    rows: Matrix
    labels: Ints
    """Class numbers from 0."""
    n_classes: int
    weights: Floats


class Task(Component):
    """A kind of output. Only `parts` is required.

    `X` and `y` are as users give them. `inputs` and `outputs` are their checked forms, which
    feature maps and oracles see; both are sequences with one item per example.
    """

    defaults: ClassVar[Mapping[str, str]] = {}
    """The default name for each of features, loss, oracle and learner."""

    specialists: ClassVar[Sequence[str]] = ()
    """Learners to prefer to the default, wherever one fits the other choices."""

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """Settings that suit this task, by the name of the component that they are for."""

    packages: ClassVar[Mapping[str, str]] = {}
    """The package to install for each default, or advised component, of another plugin."""

    composed_with: Set[str] = frozenset()
    """The capabilities of the whole composition, once it is checked."""

    @property
    def minimises(self) -> bool:
        """Whether scores are costs, so that the best output has the lowest."""
        return False

    # Examples

    def fit(self, X: Any, y: Any, classes: Any = None) -> tuple[Sequence[Any], Sequence[Any]]:
        """Learn what the task must know, such as the labels; return inputs and outputs.

        `classes` lists the labels when `partial_fit` is told them.
        """
        inputs = self.inputs(X)
        return inputs, self.outputs(inputs, y)

    def inputs(self, X: Any) -> Sequence[Any]:
        """Check X. Nothing reaches compiled code but through here and `outputs`."""
        return list(X)

    def outputs(self, inputs: Sequence[Any], y: Any) -> Sequence[Any]:
        """Check y, and put it in the form that oracles return."""
        return list(y)

    def answers(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
        """Turn oracles' outputs into the form of y."""
        return list(outputs)

    def example_weights(self, outputs: Sequence[Any], weights: Floats) -> Floats:
        """Adjust the checked sample weights, as class weights do."""
        return weights

    def rows(self, inputs: Sequence[Any]) -> Matrix:
        """Return the inputs as a matrix. Required of a task that gives "samples"."""
        raise NotImplementedError

    # Parts

    def parts(self, x: Any, output: Any) -> Sparse:
        """Return the parts that an output uses, and how much of each."""
        raise NotImplementedError

    def counted(self, x: Any, n_parts: int) -> int:
        """Return how many leading parts a loss counts. Links between parts come after them."""
        return n_parts

    def part_labels(self) -> list[Any]:
        """List the labels, for a task that gives "labels": part p has label `p % len(labels)`."""
        raise NotImplementedError

    def same(self, output: Any, other: Any) -> bool:
        return bool(np.array_equal(output, other))

    def admits(self, x: Any, output: Any) -> bool:
        """Say whether another example's output is a valid output for this input too."""
        raise InputError("this task cannot lay one example's output on another; use the oracle")

    def leeway(self, x: Any, output: Any) -> Ints | None:
        """List the parts that the real output may have, if `output` is a rough record of it."""
        return None

    def noise(self, x: Any, n_parts: int, random: np.random.Generator) -> Floats:
        """Draw a standard normal value for each part; neighbouring parts may be correlated."""
        return random.standard_normal(n_parts)

    # Results

    def score(
        self, inputs: Sequence[Any], y: Any, predictions: Any, weights: Floats | None = None
    ) -> float:
        """Rate predictions, given in the form of y. Higher is better."""
        hits = [self.same(a, b) for a, b in zip(y, predictions, strict=True)]
        return float(np.average(hits, weights=weights))

    def evaluate(self, model: Model, data: Data, predictions: Any) -> dict[str, Any]:
        """Return the figures of `margem evaluate`: scalars, dicts, and tables as lists of dicts."""
        return {"score": self.score(self.inputs(data.X), data.y, predictions)}

    def restated(self, found: dict[str, Any]) -> dict[str, Any]:
        """Restate the learner's fitted attributes, such as `coef_`, in the user's units."""
        return found

    def describe(self, model: Model) -> dict[str, Any]:
        """Say what was learned in the user's terms, for `margem inspect`."""
        return {}

    def draw(self, figure: FigureBase, model: Model, data: Data, predictions: Any) -> None:
        """Draw predictions on a matplotlib figure. `data.y` may be None."""
        raise InputError("this task has no picture")

    def demo(self) -> Demo:
        """Make the data of `margem demo`."""
        raise InputError("this task has no demo")

    def estimator_tags(self, tags: Any) -> None:
        """Adjust scikit-learn's tags in place. They start as those of a non-tabular estimator."""

    # Files

    def read(self, paths: Sequence[Path], layout: dict[str, Any] | None, answers: bool) -> Data:
        """Read the DATA of a command.

        `layout` is what reading the training files returned, or None. Without `answers`, the
        files may lack y.
        """
        raise InputError("this task reads no files; pass X and y in Python")

    def write(self, path: Path, data: Data, predictions: Any) -> None:
        """Write predictions, through `margem.files.replacing`."""
        raise InputError("this task writes no files")
