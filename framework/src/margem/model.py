"""The model that users hold: train it, use it, save it."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import attrs

from margem import archive, fitting, model_files
from margem.arrays import Floats
from margem.composition import BASES, Composition
from margem.errors import InputError
from margem.estimator import Estimator, installed
from margem.learner import Report
from margem.problem import Problem
from margem.registry import Registry
from margem.shards import ShardedProblem, Shards
from margem.task import Data
from margem.training import INTERRUPTED, train

_FIRST_BATCH_FOR_A_KERNEL = 20


def compose(task: Any, *, registry: Registry | None = None, **keywords: Any) -> Model:
    """Build a model for a task, and check that its components fit together.

    `learner`, `features`, `loss`, `oracle` and `kernel` take a name or an instance. Any other
    keyword goes to the one component with that setting; `kernel__gamma` settles a tie.
    """
    choices = {kind: keywords.pop(kind, None) for kind in BASES if kind != "task"}
    model = Model(task, **choices, settings=keywords, registry=registry)
    model.composition()
    return model


def load(path: str | os.PathLike[str], registry: Registry | None = None) -> Model:
    """Open a model that `Model.save` wrote."""
    with archive.reading(path, "model") as saved:
        fitted = model_files.rebuild(registry or installed(), saved["components"], saved["layout"])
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
        """Train. With `validation`, a pair (X, y) or Data, stop early and keep the best pass.

        On Ctrl-C the model keeps the best weights so far, and KeyboardInterrupt goes on up.
        """
        composition = self.composition()
        if warm := composition.run.warm_start and self.__sklearn_is_fitted__():
            fitting.carry_over(self.composition_, composition)
        shards, layout = X if isinstance(X, Shards) else None, self.layout_ if warm else None
        if shards and (y is not None or sample_weight is not None):
            raise InputError("shards hold their own outputs, and take no sample weights")
        data = composition.task.read(X.groups[0], layout, True) if shards else X
        data, sample_weight = fitting.prepared(
            composition.task, fitting.labelled(data, y), sample_weight
        )
        self.notes_ = data.notes
        layout = layout if warm else data.layout
        problem = fitting.training_problem(composition, data, sample_weight, fresh=not warm)
        if shards:
            problem = ShardedProblem(problem, composition, shards, layout)
        composition.learner.start(problem)
        if validation is not None:
            held_out = [validation] if isinstance(validation, Data) else validation
            validation = fitting.labelled(*held_out)
        return self._train(composition, problem, layout, validation)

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
        data, sample_weight = fitting.prepared(composition.task, data, sample_weight)
        self.notes_ = data.notes
        problem = fitting.training_problem(composition, data, sample_weight, fresh, classes)
        if fresh and composition.lift and len(problem) < _FIRST_BATCH_FOR_A_KERNEL:
            raise InputError(
                f"the first batch settles the kernel's basis, so it needs at least "
                f"{_FIRST_BATCH_FOR_A_KERNEL} examples, not {len(problem)}; give more, or call fit"
            )
        composition.learner.proceed(problem)
        return self._train(composition, problem, data.layout if fresh else self.layout_, None, True)

    def _train(self, composition: Composition, problem: Problem, layout: Any, *until: Any) -> Self:
        self._keep(composition, train(composition, problem, *until), layout)
        if self.report_.reason == INTERRUPTED:
            raise KeyboardInterrupt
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
        task = (vars(self).get("composition_") or self.composition()).task
        return fitting.prepared(task, fitting.labelled(X, y))[0]

    def problem(self, X: Any, y: Any = None) -> Problem:
        """Return the fitted components on new inputs, and on their outputs if `y` is given."""
        composition, data = self._fitted(), fitting.as_data(X, y)
        if y is not None:
            return fitting.training_problem(composition, self.prepare(data), None, fresh=False)
        return Problem(composition, composition.task.inputs(data.X))

    def predict(self, X: Any) -> Any:
        problem = self.problem(X)
        return problem.task.answers(problem.inputs, self.composition_.learner.predict(problem))

    def part_scores(self, x: Any) -> Floats:
        """Return the learned score (or cost) of each part of one input."""
        problem = self.problem([x])
        return self.composition_.learner.scores(problem, 0)

    def alternatives(self, x: Any, k: int) -> list[Any]:
        """Return up to k outputs for one input, best first."""
        problem = self.problem([x])
        if "k-best" not in problem.oracle.given() or k < 1:
            raise InputError("alternatives needs k >= 1, and an oracle that lists the k best")
        scores = self.composition_.learner.scores(problem, 0)
        oriented = scores if problem.task.minimises == problem.oracle.minimises else -scores
        outputs = problem.oracle.k_best(problem.inputs[0], oriented, k)
        return [problem.task.answers(problem.inputs, [output])[0] for output in outputs]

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
        return self._fitted().task.evaluate(self, data, self.predict(data))

    def describe(self) -> dict[str, Any]:
        """Say what was learned, as `margem inspect` does."""
        return self._fitted().task.describe(self)

    # Files

    def read(self, *paths: str | os.PathLike[str], answers: bool = True) -> Data:
        """Read files as the command line does. Without `answers` they may lack y."""
        fitted = self.__sklearn_is_fitted__()
        task = (self.composition_ if fitted else self.composition()).task
        return task.read([Path(path) for path in paths], self.layout_ if fitted else None, answers)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file. An existing file stays whole if this fails."""
        content = {
            "components": model_files.describe(self._registry(), self._fitted()),
            "report": attrs.asdict(self.report_),
            "layout": self.layout_,
        }
        archive.write(path, "model", content)

    # Fitted attributes

    def __sklearn_is_fitted__(self) -> bool:
        return "composition_" in vars(self)

    def __getattr__(self, name: str) -> Any:
        """Find a fitted attribute, such as `classes_` or `coef_`, on the task or the learner."""
        composition = vars(self).get("composition_")
        if composition and name.endswith("_") and not name.startswith("_"):
            if (value := getattr(composition.task, name, None)) is not None:
                return value
            found = composition.learner.attributes(Problem(composition))
            if name in (attributes := composition.task.restated(found)):
                return attributes[name]
        if isinstance(getattr(type(self), name, None), property):
            return object.__getattribute__(self, name)  # Raises the property's own reason.
        raise AttributeError(f"this {'' if composition else 'unfitted '}model has no {name!r}")

    def _require(self, any_of: set[str], message: str) -> None:
        composition = vars(self).get("composition_") or self._sketch()
        parts = composition.components().values() if composition else ()
        if not any(part.given() & any_of for part in parts):
            raise AttributeError(message)

    def _fitted(self) -> Composition:
        if not self.__sklearn_is_fitted__():
            from sklearn.exceptions import NotFittedError

            raise NotFittedError("this model is not fitted yet; call fit first")
        return self.composition_
