"""The words in a component's `needs`, `gives` and `refuses`, and the check of its abilities."""

import functools
import inspect
from annotationlib import Format
from typing import Any

from margem.contracts import abilities
from margem.contracts.component import Component
from margem.contracts.features import FeatureMap
from margem.contracts.kernel import Kernel
from margem.contracts.loss import Loss
from margem.contracts.oracle import Oracle
from margem.contracts.task import Task
from margem.errors import PluginError, nearest


class Fact(str):
    """A plugin's own capability. Its components share the object, so it cannot be misspelt."""


FACTS = {
    "exact": 'an oracle that declares gives = {"exact"}',
    "random": "an oracle that draws its output at random",
    "linear": "scores that are linear in the weights",
    "positive-costs": "costs that stay positive",
    "discounts": "a loss that can lower a cost below zero",
    "constraints": "constraints on the weights",
    "decisions": "a score for each label of a row",
    "any units": "a kernel that takes its scale from the data",
    "precomputed": "a precomputed kernel matrix",
    "dual": "a learner that applies the kernel to labelled rows itself",
    "online": "a learner with partial_fit",
    "completes": "a learner that completes partly known outputs itself",
    "training rivals": "rivals taken only from the training outputs",
    "warm_start": "a start from the last fit's weights",
    "certified": "a learner that stops on a duality gap",
    "batched": "an oracle whose batch call releases the GIL",
}
"""The capabilities that a component declares."""

SHOWN: dict[str, tuple[type[Component], str, str]] = {
    "k-best": (
        Oracle,
        "k_best",
        "an oracle that can list the k best outputs, and so the runner-up",
    ),
    "marginals": (Oracle, "marginals", "an oracle that sums over all outputs"),
    "sites": (FeatureMap, "sites", "a row of features for each part"),
    "samples": (Task, "rows", "labelled rows"),
    "labels": (Task, "part_labels", "parts that carry labels"),
    "loss": (Loss, "value", "a loss"),
    "additive": (Loss, "penalties", "a loss that adds up over parts"),
    "kernel": (Kernel, "matrix", "a kernel"),
}
"""The capabilities that follow from a method, which a subclass can withdraw by setting it None."""

CAPABILITIES = FACTS | {word: meaning for word, (_, _, meaning) in SHOWN.items()}
_WORDS = frozenset(CAPABILITIES)

_RENAMED = {"leeway": "allowed_parts", "restated": "in_user_units", "noise": "perturb"}


def capabilities(component: Component) -> set[str]:
    """Return what a component gives, refusing a word that is unknown or that no method backs."""
    cls: Any = type(component)
    name, declared, shown = cls.__name__, set(component.given()), _shown(cls)
    for word in {*declared, *component.needed(), *component.refuses} - _WORDS:
        if not isinstance(word, Fact):
            raise PluginError(
                f"{name} names no capability by {word!r}. {nearest(word, CAPABILITIES)}"
            )
    for word in declared - shown:
        if word in SHOWN and isinstance(component, SHOWN[word][0]):
            raise PluginError(f"{name} gives {word!r}, but has no method {SHOWN[word][1]}")
    return declared | shown


@functools.cache
def _shown(cls: Any) -> frozenset[str]:
    """Check the optional methods of a class, and return the capabilities that they show."""
    for base, protocols in abilities.OPTIONAL.items():
        for protocol in protocols if issubclass(cls, base) else ():
            for name, wanted in abilities.methods(protocol).items():
                if inspect.isfunction(method := getattr(cls, name, None)):
                    _check_signature(method, wanted)
    for old, new in _RENAMED.items() if issubclass(cls, Task) else ():
        if inspect.isfunction(getattr(cls, old, None)) and not hasattr(cls, new):
            raise PluginError(f"{cls.__name__}.{old} is no longer called; define {new} instead")
    own = {word: method for word, (base, method, _) in SHOWN.items() if issubclass(cls, base)}
    shown = {word for word, method in own.items() if getattr(cls, method, None)}
    return frozenset(shown - ({"additive"} if getattr(cls, "search", None) else set()))


def _check_signature(method: Any, wanted: Any) -> None:
    arguments = list(inspect.signature(wanted).parameters)
    try:
        inspect.signature(method, annotation_format=Format.FORWARDREF).bind(*arguments)
    except TypeError:
        raise PluginError(f"{method.__qualname__} must take ({', '.join(arguments)})") from None
