"""The model that users hold: a scikit-learn estimator over a composition."""

import copy
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import attrs
import numpy as np

from margem import archive, component, model_files
from margem.arrays import Floats
from margem.composition import BASES, Composition, assemble, check
from margem.errors import InputError, MargemError
from margem.learner import Report
from margem.problem import Problem
from margem.registry import Registry
from margem.shards import ShardedProblem, Shards
from margem.task import Data
from margem.training import INTERRUPTED, train

_ARGUMENTS = (*BASES, "settings", "registry")


@functools.cache
def _installed() -> Registry:
    return Registry.discover()


def compose(task: Any, *, registry: Registry | None = None, **keywords: Any) -> "Model":
    """Build a model for a task, and check that its components fit together.

    `learner`, `features`, `loss`, `oracle` and `kernel` take a name or an instance. Any other
    keyword goes to the one component with that setting; `kernel__gamma` settles a tie.
    """
    choices = {kind: keywords.pop(kind, None) for kind in BASES if kind != "task"}
    model = Model(task, **choices, settings=keywords, registry=registry)
    model.composition()
    return model


def load(path: str | os.PathLike[str], registry: Registry | None = None) -> "Model":
    """Open a model that `Model.save` wrote."""
    with archive.reading(path, "model") as saved:
        fitted, settings = model_files.rebuild(registry or _installed(), saved["components"])
        model = Model(**fitted.names, settings=settings, registry=registry)
        model._keep(fitted, Report(**saved["report"]), saved["layout"])
    return model


class Model:
    """A task with its components; `margem.compose` builds one.

    Once fitted it has `report_`, `composition_`, and whichever of `coef_`, `intercept_`,
    `classes_` and `support_` mean something for it. Methods take X and y, or the `Data` that
    `read` returns.
    """

    report_: Report
    composition_: Composition
    layout_: dict[str, Any] | None

    def __init__(
        self,
        task: Any = None,
        *,
        features: Any = None,
        loss: Any = None,
        oracle: Any = None,
        learner: Any = None,
        kernel: Any = None,
        settings: Mapping[str, Any] | None = None,
        registry: Registry | None = None,
    ) -> None:
        self.task = task
        self.features = features
        self.loss = loss
        self.oracle = oracle
        self.learner = learner
        self.kernel = kernel
        self.settings = settings
        self.registry = registry

    # Training

    def composition(self) -> Composition:
        """Return fresh, checked, unfitted components."""
        composition = self.unchecked()
        check(self._registry(), composition)
        return composition

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, validation: Any = None
    ) -> Self:
        """Train. With `validation`, a pair (X, y) or Data, stop early and keep the best pass.

        On Ctrl-C the model keeps the best weights so far, and KeyboardInterrupt goes on up.
        """
        composition = self.composition()
        sharded = isinstance(X, Shards)
        if sharded and (y is not None or sample_weight is not None):
            raise InputError("shards hold their own outputs, and take no sample weights")
        data = composition.task.read(X.groups[0], None, True) if sharded else _as_data(X, y)
        warm = composition.run.warm_start and self.__sklearn_is_fitted__()
        if warm:
            for kind in composition.components().keys() & self.composition_.components().keys():
                old, new = getattr(self.composition_, kind), getattr(composition, kind)
                if type(old) is type(new):
                    component.restore(new, copy.deepcopy(component.values(old, "learned")))
        problem = _training_problem(composition, data, sample_weight, fresh=not warm)
        if sharded:
            problem = ShardedProblem(problem, composition, X, data.layout)
        composition.learner.start(problem)
        validate = None
        if validation is not None:
            held_out = validation if isinstance(validation, Data) else Data(*validation)
            validate = _scorer(composition, held_out)
        self._keep(composition, train(composition, problem, validate), data.layout)
        if self.report_.reason == INTERRUPTED:
            raise KeyboardInterrupt
        return self

    @property
    def partial_fit(self) -> Callable[..., Self]:
        """Make one more pass, over new examples: `partial_fit(X, y, classes, sample_weight)`."""
        self._require("online", "partial_fit needs an online learner, such as the perceptron")
        return self._partial_fit

    def _partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        data, fresh = _as_data(X, y), not self.__sklearn_is_fitted__()
        composition = self.composition() if fresh else self.composition_
        problem = _training_problem(composition, data, sample_weight, fresh, classes)
        (composition.learner.start if fresh else composition.learner.proceed)(problem)
        report = train(composition, problem, max_passes=1)
        self._keep(composition, report, data.layout if fresh else self.layout_)
        if report.reason == INTERRUPTED:
            raise KeyboardInterrupt
        return self

    def _keep(self, composition: Composition, report: Report, layout: Any) -> None:
        self.composition_, self.report_, self.layout_ = composition, report, layout

    # Using

    def problem(self, X: Any, y: Any = None) -> Problem:
        """Return the fitted components on new inputs, and on their outputs if `y` is given."""
        composition = self._fitted()
        if y is not None:
            return _training_problem(composition, Data(X, y), None, fresh=False)
        return Problem(composition, composition.task.inputs(_as_data(X).X))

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
        self._require("samples", "decision_function is for labelled rows; see part_scores")
        return self._decision_function

    def _decision_function(self, X: Any) -> Floats:
        problem = self.problem(X)
        return self.composition_.learner.decision_function(problem)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the task's main figure, such as accuracy. Higher is better."""
        return _scorer(self._fitted(), _as_data(X, y), sample_weight)()

    def evaluate(self, X: Any, y: Any = None) -> dict[str, Any]:
        """Return all of the task's figures, as `margem evaluate` does."""
        data = _as_data(X, y)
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

    # The scikit-learn contract. Inheriting it would add that import to every command.

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments and, if `deep`, every component's settings."""
        params = {name: getattr(self, name) for name in _ARGUMENTS}
        if not deep or not (composition := self._sketch()):
            return params
        owners: dict[str, list[Any]] = {}
        for kind, part in composition.components().items():
            for name, value in component.values(part, "setting").items():
                owners.setdefault(name, []).append((f"{kind}__{name}", value))
        for name, found in owners.items():
            params.update(found if len(found) > 1 else [(name, found[0][1])])
        return params

    def set_params(self, **params: Any) -> Self:
        for name in params.keys() & set(_ARGUMENTS):
            setattr(self, name, params.pop(name))
        if params:
            kept = {key: at for key, at in (self.settings or {}).items() if key not in params}
            choices = {kind: getattr(self, kind) for kind in BASES}
            changed = assemble(self._registry(), choices, kept | params)
            self.settings = kept | params
            if self.__sklearn_is_fitted__():
                self.composition_.run = changed.run
        return self

    def __sklearn_clone__(self) -> Self:
        return type(self)(**self.get_params(deep=False))

    def __sklearn_is_fitted__(self) -> bool:
        return "composition_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        tags = Tags(None, TargetTags(required=True), input_tags=InputTags(two_d_array=False))
        if composition := self._sketch():
            composition.task.estimator_tags(tags)
            kernel = composition.kernel
            tags.input_tags.pairwise = kernel is not None and "precomputed" in kernel.given()
        return tags

    def __getattr__(self, name: str) -> Any:
        """Find a fitted attribute, such as `classes_` or `coef_`, on the task or the learner."""
        composition = vars(self).get("composition_")
        if composition and name.endswith("_") and not name.startswith("_"):
            if (value := getattr(composition.task, name, None)) is not None:
                return value
            if name in (attributes := composition.learner.attributes(Problem(composition))):
                return attributes[name]
        if isinstance(getattr(type(self), name, None), property):
            return object.__getattribute__(self, name)  # Raises the property's own reason.
        raise AttributeError(f"this {'' if composition else 'unfitted '}model has no {name!r}")

    def __repr__(self) -> str:
        chosen = {kind: getattr(self, kind) for kind in BASES if kind != "task"}
        keywords = {kind: at for kind, at in chosen.items() if at is not None}
        keywords |= self.settings if isinstance(self.settings, Mapping) else {}
        return f"compose({self.task!r}{''.join(f', {k}={v!r}' for k, v in keywords.items())})"

    def _registry(self) -> Registry:
        return self.registry if isinstance(self.registry, Registry) else _installed()

    def unchecked(self) -> Composition:
        """Return fresh components whose settings and fit have not been checked."""
        choices = {kind: getattr(self, kind) for kind in BASES}
        return assemble(self._registry(), choices, self.settings or {})

    def _sketch(self) -> Composition | None:
        """Return the components, if they can be made. Only `fit` reports that they cannot."""
        try:
            return self.unchecked()
        except (MargemError, ValueError, TypeError, AttributeError):
            return None

    def _require(self, capability: str, message: str) -> None:
        composition = vars(self).get("composition_") or self._sketch()
        parts = composition.components().values() if composition else ()
        if not any(capability in part.given() for part in parts):
            raise AttributeError(message)

    def _fitted(self) -> Composition:
        if not self.__sklearn_is_fitted__():
            from sklearn.exceptions import NotFittedError

            raise NotFittedError("this model is not fitted yet; call fit first")
        return self.composition_


def _as_data(X: Any, y: Any = None) -> Data:
    return X if isinstance(X, Data) else Data(X, y)


def _training_problem(
    composition: Composition, data: Data, sample_weight: Any, fresh: bool, classes: Any = None
) -> Problem:
    """Check the examples; if `fresh`, fit the task and the feature map to them."""
    task, features = composition.task, composition.feature_map
    if data.y is None:
        raise InputError("training requires y to be passed, but the target y is None")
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
    return Problem(composition, inputs, encoded, outputs, weights)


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


def _scorer(composition: Composition, data: Data, sample_weight: Any = None) -> Callable[[], float]:
    """Encode data once, and return a function that scores the learner's current state on it."""
    task = composition.task
    problem = Problem(composition, task.inputs(data.X))
    weights = None if sample_weight is None else _sample_weights(sample_weight, problem.inputs)

    def score() -> float:
        predictions = task.answers(problem.inputs, composition.learner.predict(problem))
        return task.score(problem.inputs, data.y, predictions, weights)

    return score
