"""The three kinds of field that a component may have, and the rules of its settings."""

import ast
import functools
import math
from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any

import attrs
import numpy as np

from margem.errors import CompositionError


@attrs.frozen
class Rule:
    """What a setting means and which values it takes."""

    help: str
    low: float | None
    above: float | None
    high: float | None
    choices: Collection[Any]
    kind: type
    optional: bool

    def allows(self, value: Any) -> bool:
        if value is None:
            return self.optional
        if isinstance(value, str | int | float) and value in self.choices:
            return True
        if self.kind is bool:
            return isinstance(value, bool | np.bool_)
        if self.kind not in (int, float):
            return not self.choices and isinstance(value, self.kind)
        if isinstance(value, bool) or not isinstance(value, Integral if self.kind is int else Real):
            return False
        number = float(value)
        return (
            (math.isfinite(number) or number == self.high)
            and (self.low is None or number >= self.low)
            and (self.above is None or number > self.above)
            and (self.high is None or number <= self.high)
        )

    def __str__(self) -> str:
        bounds = {"at least": self.low, "above": self.above, "at most": self.high}
        limits = " and ".join(
            f"{word} {at:g}" for word, at in bounds.items() if at is not None and at < math.inf
        )
        options = [repr(choice) for choice in self.choices]
        if self.kind in (int, float):
            options.append(f"a {'whole ' * (self.kind is int)}number {limits}".strip())
        elif not options:
            options.append({bool: "True or False", str: "text"}.get(self.kind, "any value"))
        return " or ".join(options + ["inf"] * (self.high == math.inf) + ["None"] * self.optional)

    def parse(self, text: str) -> Any:
        """Read a value as typed on a command line."""
        if self.kind is str and not self.choices:
            return text
        word = text.strip().lower()
        return word if word in self.choices else literal(text)


def literal(text: str) -> Any:
    """Read a Python literal, with true, false, none and inf in any case; or else keep the text."""
    words = {"true": True, "false": False, "none": None, "inf": math.inf}
    word = text.strip().lower()
    try:
        return words[word] if word in words else ast.literal_eval(text.strip())
    except ValueError, SyntaxError, TypeError, RecursionError:
        return text


def setting(
    default: Any,
    help: str,
    *,
    low: float | None = None,
    above: float | None = None,
    high: float | None = None,
    choices: Collection[Any] = (),
    kind: type | None = None,
) -> Any:
    """Declare a parameter. Validation, command-line help and the reference all read this.

    `kind` is bool, int, float, str or object; left out, it follows the default and the bounds.
    A number may also be one of `choices`, and is finite unless `high=math.inf`.
    """
    if kind is None:
        bounded = (low, above, high) != (None, None, None)
        kind = type(default) if type(default) in (bool, int, float, str) else object
        kind = float if bounded and kind is not int else kind
    rule = Rule(help, low, above, high, tuple(choices), kind, default is None)
    return attrs.field(default=default, metadata={"role": "setting", "rule": rule})


def learned(default: Any = None) -> Any:
    """Declare a result of fitting, which a model file stores.

    It holds arrays, SciPy sparse matrices, numbers, text, and lists, tuples and dicts of these.
    """
    return attrs.field(default=default, init=False, repr=False, metadata={"role": "learned"})


def working(default: Any = None) -> Any:
    """Declare a learner's state between passes, which only a checkpoint stores."""
    return attrs.field(default=default, init=False, repr=False, metadata={"role": "working"})


@functools.cache
def _fields(cls: Any, *roles: str) -> dict[str, Any]:
    """Map the name of each field that has one of the roles to its rule, if any."""
    own = (field for field in attrs.fields(cls) if field.metadata.get("role") in roles)
    return {field.name: field.metadata.get("rule") for field in own}


def values(component: Any, *roles: str) -> dict[str, Any]:
    """Return the values of the fields that have one of the roles."""
    cls: Any = type(component)
    return {name: getattr(component, name) for name in _fields(cls, *roles)}


def rules(component: Any) -> Mapping[str, Rule]:
    """Return the rule of each setting of a component or its class."""
    cls: Any = component if isinstance(component, type) else type(component)
    return _fields(cls, "setting")


def restore(component: Any, state: Mapping[str, Any], *roles: str) -> None:
    """Put back the saved values of fields that have one of the roles."""
    if unknown := state.keys() - values(component, *roles).keys():
        raise ValueError(f"{type(component).__name__} has no field {min(unknown)!r}")
    vars(component).update(state)


def check_settings(component: Any, label: str) -> None:
    """Refuse a setting that breaks its rule."""
    for name, rule in rules(component).items():
        if not rule.allows(value := getattr(component, name)):
            raise CompositionError(f"{name} of {label} must be {rule}, not {value!r}")
