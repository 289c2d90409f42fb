"""What a perceptron needs from the data, whether that is structured outputs or labelled rows."""

import math
from typing import Any, NamedTuple, Protocol

from margem import Floats


class State(NamedTuple):
    """The weights, with what their mean over time takes."""

    current: Floats
    lag: Floats
    """The sum of all updates, each times the clock at which it came."""
    clock: Floats
    """The examples seen, and Σ‖d‖² if steps shrink. An array stays right if a pass is broken."""

    def mean(self) -> Floats:
        mean = self.lag * (-1 / max(self.clock[0], 1))
        mean += self.current
        return mean


class Measure(NamedTuple):
    separated: bool
    margin: float | None = None

    @classmethod
    def of(cls, lead: float, length: float) -> Measure:
        """Turn the true outputs' least lead into a distance, given the weights' length."""
        known = length > 0 and math.isfinite(lead)
        return cls(bool(lead > 0), float(lead / length) if known else None)


class Form(Protocol):
    """The training data, with the loop that suits it."""

    order: Any
    """The examples that a pass visits."""
    rate: float
    """The step size that suits the features."""
    progress: float
    """A pass makes progress if its mistakes are under this share of the fewest so far."""
    spare: int
    """The most examples to visit without progress where the data is nearly separated."""
    persistence: int
    """The least number of mistakes to sit through without progress, before giving up."""

    def first(self, weights: Any) -> Floats:
        """Lay out the first weights: None, a number, or those of the feature map."""

    def sweep(self, state: State, rate: float, average: bool, passes: int = 1) -> list[int]:
        """Make one pass, or up to `passes` if none is clean; return the mistakes of each."""

    def break_ties(self, state: State, rate: float, average: bool) -> int:
        """Correct the examples whose true output only ties with another, and count them."""

    def raw(self, weights: Floats) -> Floats:
        """Turn the state's weights into the user's units, which the methods below take."""

    def measure(self, weights: Floats) -> Measure:
        """Say whether the weights separate the data, and by how much."""

    def export(self, weights: Floats) -> dict[str, Any]:
        """Return the learner's learned fields."""
