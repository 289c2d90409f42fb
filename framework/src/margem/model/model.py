"""The model that users hold: train it, use it, save it."""

import contextlib
import math
import os
import time
from collections.abc import Callable
from typing import Any, Self

import attrs
import numpy as np

from margem import archive
from margem.arrays import Floats
from margem.contracts.abilities import optional
from margem.contracts.capabilities import capabilities
from margem.contracts.data import Data
from margem.errors import InputError
from margem.inference.decoder import Decoder
from margem.model import fitting, saving
from margem.model.estimator import Estimator, installed
from margem.model.shards import Shards, sharded_problem
from margem.plugins.composition import Composition
from margem.plugins.discovery import PluginSet
from margem.plugins.kinds import BASES
from margem.training import completion
from margem.training.checkpoints import Checkpoint
from margem.training.learner import Report
from margem.training.loop import train
from margem.training.problem import Problem

_FIRST_BATCH_FOR_A_KERNEL = 20


def compose(task: Any, *, registry: PluginSet | None = None, **keywords: Any) -> Model:
    """Build a model for a task, and check that its components fit together.

    `learner`, `features`, `loss`, `oracle` and `kernel` take a name or an instance. Any other
    keyword goes to the one component with that setting; `kernel__gamma` settles a tie.
    """
    choices = {kind: keywords.pop(kind, None) for kind in BASES if kind != "task"}
    model = Model(task, **choices, settings=keywords, registry=registry)
    model.composition()
    return model


def load(path: str | os.PathLike[str], registry: PluginSet | None = None) -> Model:
    """Open a model that `Model.save` wrote."""
    with archive.reading(path, "model") as saved:
        fitted = saving.rebuild(registry or installed(), saved["components"], saved["layout"])
        model = Model(**fitted.names, settings=fitted.settings(changed=True), registry=registry)
        return model._keep(fitted, Report(**saved["report"]), saved["layout"])


class Model(Estimator):
    """A task with its components, as a scikit-learn estimator; `margem.compose` builds one.

    Once fitted it has `report_`, `composition_`, and whichever of `coef_`, `intercept_`,
    `classes_` and `support_` mean something for it. Methods take X and y, or the `Data` that
    `read` returns.
    """

    report_: Report
    composition_: Composition
    layout_: dict[str, Any] | None
    notes_: dict[str, Any]
    """How the latest training data was read and prepared. It is not saved."""

    _altered = False
    """Whether the parameters have changed since the components were fitted."""

    # Training

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, validation: Any = None
    ) -> Self:
        """Train. With `validation`, (X, y), Data or Shards, stop early and keep the best pass.

        On Ctrl-C the model keeps the best weights so far, and KeyboardInterrupt goes on up.
        """
        composition = self.composition()
        if warm := composition.run.warm_start and self.__sklearn_is_fitted__():
            fitting.carry_over(self.composition_, composition)
        layout = self.layout_ if warm else None
        if not isinstance(X, Shards):
            data = fitting.labelled(X, y)
            data, weights = fitting.prepared(composition, data, sample_weight)
            problem = fitting.training_problem(composition, data, weights, fresh=not warm)
        elif y is None and sample_weight is None:
            problem, data = sharded_problem(composition, X, layout, fresh=not warm)
        else:
            raise InputError("shards hold their own outputs, and take no sample weights")
        if isinstance(validation, Shards):  # Only now is it known how to read them.
            paths = [path for group in validation.groups for path in group]
            validation = fitting.read(composition, paths, layout or data.layout)
        elif validation is not None:
            held_out = [validation] if isinstance(validation, Data) else validation
            validation = fitting.labelled(*held_out)
        validate = validation and fitting.scorer(composition, validation)
        checkpoint = None
        if composition.run.checkpoint:
            context = saving.fixed_settings(composition), validation and validation.y
            checkpoint = Checkpoint(composition.run, composition.learner, problem, context)
        return self._train(composition, problem, data, not warm, validate, checkpoint)

    @property
    def partial_fit(self) -> Callable[..., Self]:
        """Make one more pass, over new examples: `partial_fit(X, y, classes, sample_weight)`."""
        self._require({"online"}, "partial_fit needs an online learner, such as the perceptron")
        return self._partial_fit

    def _partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        data, fresh = fitting.labelled(X, y), not self.__sklearn_is_fitted__()
        composition = self.composition() if fresh or self._altered else self.composition_
        if self._altered:
            fitting.carry_over(self.composition_, composition)
        data, sample_weight = fitting.prepared(composition, data, sample_weight)
        problem = fitting.training_problem(composition, data, sample_weight, fresh, classes)
        if fresh and composition.kernel_map and len(problem) < _FIRST_BATCH_FOR_A_KERNEL:
            raise InputError(
                f"the first batch settles the kernel's basis, so it needs at least "
                f"{_FIRST_BATCH_FOR_A_KERNEL} examples, not {len(problem)}; give more, or call fit"
            )
        return self._train(composition, problem, data, fresh, partial=True)

    def _train(
        self,
        composition: Composition,
        problem: Problem,
        data: Data,
        fresh: bool,
        *until: Any,
        partial: bool = False,
    ) -> Self:
        learner, run, began = composition.learner, composition.run, time.monotonic()
        if inferred := completion.partly_known(problem):
            problem = completion.settled(learner, problem, run, 0 if partial else completion.ROUNDS)
        spent = time.monotonic() - began if inferred else 0.0
        getattr(learner, "proceed" if partial else "start", learner.start)(problem)
        most = 1 if partial else learner.max_passes or math.inf
        report, interruption = train(learner, problem, run, most, *until, spent=spent)
        if inferred:
            report.details["outputs"] = "partly known; the figures hold for their last completion"
        self._keep(composition, report, data.layout if fresh else self.layout_)
        self.notes_ = data.notes
        if interruption:
            raise interruption
        return self

    def _keep(self, composition: Composition, report: Report, layout: Any) -> Self:
        self.composition_, self.report_, self.layout_ = composition, report, layout
        vars(self).pop("_altered", None)
        return self

    def set_params(self, **params: Any) -> Self:
        """Change parameters for the next training. Run options, such as `threads`, act at once."""
        super().set_params(**params)
        if params and self.__sklearn_is_fitted__():
            self._altered |= not self.composition_.take_run_options(params)
        return self

    # Using

    def prepare(self, X: Any, y: Any = None) -> Data:
        """Return labelled examples as training and scoring see them, such as tracks as trips."""
        composition = vars(self).get("composition_") or self.composition()
        return fitting.prepared(composition, fitting.labelled(X, y))[0]

    def problem(self, X: Any, y: Any = None) -> Problem:
        """Return the fitted components on new inputs, and on their outputs if `y` is given."""
        composition, data = self._fitted(), fitting.as_data(X, y)
        if y is not None:
            return fitting.training_problem(composition, self.prepare(data), None, fresh=False)
        return composition.problem_on(composition.task.inputs(data.X))

    def predict(self, X: Any) -> Any:
        problem = self.problem(X)
        return problem.task.answers(problem.inputs, self.composition_.learner.predict(problem))

    def decoder(self) -> Decoder:
        """Return the fitted task, oracle and loss, to decode scores from any source."""
        return self._fitted().problem_on().decoder

    def part_scores(self, x: Any) -> Floats:
        """Return the learned score (or cost) of each part of one input."""
        problem = self.problem([x])
        return np.asarray(self.composition_.learner.scores(problem, 0))

    def alternatives(self, x: Any, k: int, *, scores: bool = False) -> list[Any]:
        """Return up to k outputs for one input, best first; with `scores`, each with its own."""
        problem = self.problem([x])
        if "k-best" not in capabilities(problem.oracle) or k < 1:
            raise InputError("alternatives needs k >= 1, and an oracle that lists the k best")
        learned = self.composition_.learner.scores(problem, 0)
        ranked = problem.decoder.k_best(problem.inputs[0], learned, k)
        found = [(problem.task.answers(problem.inputs, [y])[0], score) for y, score in ranked]
        return found if scores else [answer for answer, _ in found]

    @property
    def decision_function(self) -> Callable[[Any], Floats]:
        """Score each row for each class; with two classes, give the second's lead."""
        reason = "decision_function is for labelled rows; see part_scores"
        self._require({"samples", "decisions"}, reason)
        return self._decision_function

    def _decision_function(self, X: Any) -> Floats:
        problem = self.problem(X)
        return self.composition_.learner.decision_function(problem)

    # scikit-learn tells the methods apart by these names.
    _partial_fit.__name__, _decision_function.__name__ = "partial_fit", "decision_function"

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the task's main figure, such as accuracy. Higher is better."""
        return fitting.scorer(self._fitted(), fitting.labelled(X, y), sample_weight)()

    def evaluate(self, X: Any, y: Any = None) -> dict[str, Any]:
        """Return all of the task's figures, as `margem evaluate` does."""
        data = self.prepare(X, y)
        return self._evaluate(data, self.predict(data))

    def _evaluate(self, data: Data, predictions: Any) -> dict[str, Any]:
        task: Any = self._fitted().task
        if hasattr(task, "evaluate"):
            return task.evaluate(self, data, predictions)
        return {"score": task.score(task.inputs(data.X), data.y, predictions)}

    def describe(self) -> dict[str, Any]:
        """Say what was learned, as `margem inspect` does."""
        return optional(self._fitted().task, "describe", {})(self)

    # Files

    def read(self, *paths: str | os.PathLike[str], answers: bool = True) -> Data:
        """Read files as the command line does. Without `answers` they may lack y."""
        fitted = self.__sklearn_is_fitted__()
        composition = self.composition_ if fitted else self.composition()
        return fitting.read(composition, paths, self.layout_ if fitted else None, answers)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file. An existing file stays whole if this fails."""
        content = {
            "components": saving.describe(self._registry(), self._fitted()),
            "report": attrs.asdict(self.report_),
            "layout": self.layout_,
        }
        archive.write(path, "model", content)

    # Fitted attributes

    def __sklearn_is_fitted__(self) -> bool:
        return "composition_" in vars(self)

    def __getattr__(self, name: str) -> Any:
        """Find a setting, or a fitted attribute such as `coef_` on the task or the learner."""
        composition = vars(self).get("composition_")
        if composition and name.endswith("_") and not name.startswith("_"):
            if (value := getattr(composition.task, name, None)) is not None:
                return value
            found = composition.learner.attributes(composition.problem_on())
            if name in (attributes := optional(composition.task, "in_user_units", found)(found)):
                return attributes[name]
        if isinstance(getattr(type(self), name, None), property):
            return object.__getattribute__(self, name)  # Raises the property's own reason.
        if "_" not in (name[0], name[-1]) and "registry" in vars(self):
            with contextlib.suppress(KeyError):
                return self._settings()[name]
        raise AttributeError(f"this {'' if composition else 'unfitted '}model has no {name!r}")

    def _require(self, any_of: set[str], message: str) -> None:
        composition = vars(self).get("composition_") or self._sketch()
        parts = composition.components().values() if composition else ()
        if not any(capabilities(part) & any_of for part in parts):
            raise AttributeError(message)

    def _fitted(self) -> Composition:
        if not self.__sklearn_is_fitted__():
            from sklearn.exceptions import NotFittedError

            raise NotFittedError("this model is not fitted yet; call fit first")
        return self.composition_
