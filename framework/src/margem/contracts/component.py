"""The base of every component."""

from collections.abc import Mapping, Set
from typing import Any, ClassVar, dataclass_transform

import attrs


@attrs.define(eq=False)
class Stored:
    """A component as a model file holds it. `upgrade` edits these dicts in place."""

    revision: int
    settings: dict[str, Any]
    learned: dict[str, Any]
    layout: dict[str, Any] | None
    """How the training files were read."""
    others: Mapping[str, Stored]
    """Every component by kind. The task is upgraded first, then the features, then the rest."""


@dataclass_transform(kw_only_default=True, eq_default=False)
class Component:
    """A part of a model. Every subclass becomes an attrs class, with no decorator.

    The constructor only stores settings. Composition checks them, and each fit works on a
    fresh copy. Attributes that are not fields are scratch space and are never saved.
    """

    structure: ClassVar[str | None] = None
    """The layout of parts that this works on, as its task names it; None for any."""

    needs: ClassVar[Set[str]] = frozenset()
    """Capabilities that another component must give."""

    gives: ClassVar[Set[str]] = frozenset()
    """Facts about this component that none of its methods shows, such as "exact"."""

    refuses: ClassVar[Set[str]] = frozenset()
    """Capabilities that no other component may bring."""

    revision: ClassVar[int] = 1
    """The version of the stored fields. Raise it when they change, and see `Upgrades`."""

    def __init_subclass__(cls) -> None:
        for single in {"parts", "features", "penalties"} & vars(cls).keys():
            if f"{single}_many" not in vars(cls) and hasattr(cls, f"{single}_many"):
                setattr(cls, f"{single}_many", None)  # It would bypass the new method.
        attrs.define(
            cls,
            slots=False,
            eq=False,
            kw_only=True,
            auto_attribs=False,
            on_setattr=attrs.setters.NO_OP,
        )

    def needed(self) -> Set[str]:
        """Return `needs`. Override it where they depend on a setting."""
        return self.needs

    def given(self) -> Set[str]:
        """Return `gives`. Override it where they depend on a setting."""
        return self.gives

    def verify(self) -> None:
        """Raise ValueError if learned fields, just read from a file, are unsafe to use."""
