"""The choices and settings of a model, under scikit-learn's contract for parameters.

Inheriting that contract would add scikit-learn's import to every command.
"""

import functools
from collections.abc import Mapping
from typing import Any, Self

from margem.composition import BASES, Composition, assemble, check
from margem.errors import MargemError
from margem.registry import Registry

_ARGUMENTS = (*BASES, "settings", "registry")


@functools.cache
def installed() -> Registry:
    return Registry.discover()


class Estimator:
    """Names components and their settings. The constructor only stores them."""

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

    def composition(self) -> Composition:
        """Return fresh, checked, unfitted components."""
        composition = self.unchecked()
        check(self._registry(), composition)
        return composition

    def unchecked(self) -> Composition:
        """Return fresh components whose settings and fit have not been checked."""
        return assemble(self._registry(), self._choices(), self.settings or {})

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments and, if `deep`, every component's settings."""
        params = {name: getattr(self, name) for name in _ARGUMENTS}
        composition = self._sketch() if deep else None
        return params | composition.settings() if composition else params

    def set_params(self, **params: Any) -> Self:
        for name in params.keys() & set(_ARGUMENTS):
            setattr(self, name, params.pop(name))
        if params:
            kept = {key: at for key, at in (self.settings or {}).items() if key not in params}
            assemble(self._registry(), self._choices(), kept | params)  # Refuses unknown names.
            self.settings = kept | params
        return self

    def __sklearn_clone__(self) -> Self:
        return type(self)(**self.get_params(deep=False))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        tags = Tags(None, TargetTags(required=True), input_tags=InputTags(two_d_array=False))
        if composition := self._sketch():
            composition.task.estimator_tags(tags)
            kernel = composition.kernel
            tags.input_tags.pairwise = kernel is not None and "precomputed" in kernel.given()
        return tags

    def __repr__(self) -> str:
        keywords = {kind: at for kind, at in self._choices().items() if at is not None}
        keywords.pop("task", None)
        keywords |= self.settings if isinstance(self.settings, Mapping) else {}
        return f"compose({self.task!r}{''.join(f', {k}={v!r}' for k, v in keywords.items())})"

    def _choices(self) -> dict[str, Any]:
        return {kind: getattr(self, kind) for kind in BASES}

    def _registry(self) -> Registry:
        return self.registry if isinstance(self.registry, Registry) else installed()

    def _sketch(self) -> Composition | None:
        """Return the components, if they can be made. Only `fit` reports that they cannot."""
        try:
            return self.unchecked()
        except MargemError, ValueError, TypeError, AttributeError:
            return None
