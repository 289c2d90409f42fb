"""The state of a perceptron, and what it needs from a form of the training data."""

from typing import Any, NamedTuple, Protocol

from margem import Floats


class State(NamedTuple):
    """The current weights and the accumulators for averaging."""

    current: Floats
    lag: Floats
    """The sum of all updates, each multiplied by the time at which it was made."""
    clock: Floats
    """The examples seen, and Σ‖d‖² if steps shrink. It is an array, so that loops update it."""

    def mean(self) -> Floats:
        return self.lag * (-1 / max(self.clock[0], 1)) + self.current


class Form(Protocol):
    """The training data, with the loop that suits it."""

    order: Any
    """The examples that a pass visits."""
    rate: float
    """The step size that suits the features."""

    def initial(self, weights: Any) -> Floats:
        """Lay out the first weights: None, a number, or those of the feature map."""

    def sweep(self, state: State, rate: float, average: bool, passes: int = 1) -> list[int]:
        """Make one pass, or up to `passes` if none is clean; return the mistakes of each."""

    def break_ties(self, state: State, rate: float, average: bool) -> int:
        """Correct the examples whose true output only ties with another, and count them."""

    def raw(self, weights: Floats) -> Floats:
        """Undo any scaling of the state's weights. The methods below take the result."""
        return weights

    def measure(self, weights: Floats) -> tuple[bool, float | None]:
        """Say whether the weights separate the data, and give their geometric margin if known."""

    def export(self, weights: Floats) -> dict[str, Any]:
        """Return the learner's learned fields."""
