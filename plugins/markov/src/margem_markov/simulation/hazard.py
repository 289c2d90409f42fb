"""The chance that a pair changes state in one step, as a product of factors.

    chance = 1 - exp(-rate · groups · activity of both nodes · period · memory · age)

This is a discrete-time proportional hazards model, or a binomial regression with the
complementary log-log link. It makes a pair's changes the arrivals of a Poisson process, so that
neither fitting nor simulation has to visit the pairs to which nothing happens.
"""

import math
from typing import Any, Self

import attrs
import numpy as np

from margem import Floats

AGES = 4 ** np.arange(15)
"""The first age of each class: 1 to 3 steps in the present state, 4 to 15, and so on."""

LARGEST_RATE = 40.0
"""At this rate the chance of a change rounds to 1."""


def _factors(values: Any) -> Floats | None:
    return None if values is None else np.ascontiguousarray(values, float)


@attrs.frozen(eq=False)
class Hazard:
    """The rate of births or of deaths, and its factors. None means that there is no such effect."""

    rate: float = attrs.field(converter=float)
    groups: Floats | None = attrs.field(default=None, converter=_factors)
    """A factor from each group to each group; it is symmetric unless the pairs are ordered."""
    activity: Floats | None = attrs.field(default=None, converter=_factors)
    """A factor for each node. In a directed graph there are two rows: as source and as target."""
    period: Floats | None = attrs.field(default=None, converter=_factors)
    """A factor for each slot of the period."""
    memory: float | None = attrs.field(default=None, converter=attrs.converters.optional(float))
    """The factor of a pair that has had an earlier contact."""
    age: Floats | None = attrs.field(default=None, converter=_factors)
    """A factor for each class of `AGES`, the last without end. A pair yet to meet has no age."""
    lull: float | None = attrs.field(default=None, converter=attrs.converters.optional(float))
    """The chance that, after a step with no edge at all, no birth is even tried."""

    @classmethod
    def of_chance(cls, chance: float) -> Self:
        """Return the hazard with no effects that changes a pair with this chance."""
        return cls(-math.log1p(-chance) if chance < 1 else LARGEST_RATE)

    @property
    def effects(self) -> list[str]:
        """The names of the effects that this hazard has."""
        factors = attrs.asdict(self, filter=attrs.filters.exclude("rate"))
        return [name for name, values in factors.items() if values is not None]
