"""The choices and settings of a model, under scikit-learn's contract for parameters.

Inheriting that contract would add scikit-learn's import to every command.
"""

import functools
from collections.abc import Mapping
from typing import Any, Self

from margem.contracts.abilities import optional
from margem.errors import MargemError
from margem.plugins.composition import SCIKIT_LEARN_NAMES, Composition, assemble, check
from margem.plugins.discovery import PluginSet
from margem.plugins.kinds import BASES
from margem.training.options import without_client

_ARGUMENTS = (*BASES, "settings", "registry")


@functools.cache
def installed() -> PluginSet:
    return PluginSet.discover()


class Estimator:
    """Names components and their settings. The constructor only stores them."""

    _weight_requests: Mapping[str, Any] = {}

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
        registry: PluginSet | None = None,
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
        return params | self._settings() if deep else params

    def set_params(self, **params: Any) -> Self:
        for name in params.keys() & set(_ARGUMENTS):
            setattr(self, name, params.pop(name))
        if params:
            kept = {key: at for key, at in (self.settings or {}).items() if key not in params}
            assemble(self._registry(), self._choices(), kept | params)  # Refuses unknown names.
            self.settings = kept | params
        return self

    def __sklearn_clone__(self) -> Self:
        twin = type(self)(**self.get_params(deep=False))
        return twin._request(self._weight_requests) if self._weight_requests else twin

    def __setattr__(self, name: str, value: Any) -> None:
        """Treat `model.C = 1` as `set_params(C=1)`."""
        own = name in vars(self) or "_" in (name[0], name[-1]) or hasattr(type(self), name)
        ready = not own and "registry" in vars(self)
        if ready and (name in SCIKIT_LEARN_NAMES or name in self._settings()):
            self.set_params(**{name: value})
        else:
            super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        if not isinstance(self.settings, Mapping):
            return vars(self)
        return vars(self) | {"settings": without_client(self.settings)}

    def get_metadata_routing(self) -> Any:
        """Ask scikit-learn's router for sample weights, unless `set_fit_request` declined them."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=self)
        for method in "fit", "partial_fit", "score":
            alias = self._weight_requests.get(method, True)
            getattr(request, method).add_request(param="sample_weight", alias=alias)
        return request

    def set_fit_request(self, *, sample_weight: bool | str | None) -> Self:
        return self._request({"fit": sample_weight})

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        return self._request({"score": sample_weight})

    def _request(self, requests: Mapping[str, Any]) -> Self:
        self._weight_requests = {**self._weight_requests, **requests}
        return self

    def _settings(self) -> dict[str, Any]:
        return composition.settings() if (composition := self._sketch()) else {}

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        tags = Tags(None, TargetTags(required=True), input_tags=InputTags(two_d_array=False))
        if composition := self._sketch():
            optional(composition.task, "estimator_tags")(tags)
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

    def _registry(self) -> PluginSet:
        return self.registry if isinstance(self.registry, PluginSet) else installed()

    def _sketch(self) -> Composition | None:
        """Return the components, if they can be made. Only `fit` reports that they cannot."""
        try:
            return self.unchecked()
        except MargemError, ValueError, TypeError, AttributeError:
            return None
