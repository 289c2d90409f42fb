"""The settings that belong to no plugin: those of the problem and those of the run."""

from collections.abc import Mapping, Set
from numbers import Integral, Real
from typing import Any

import numpy as np

from margem.contracts.component import Component
from margem.contracts.fields import setting
from margem.errors import CompositionError
from margem.numeric.constraints import Constraints


class ProblemOptions(Component):
    """What the weights must satisfy, and which outputs the true one must beat."""

    pinned: Mapping[int, float] | None = setting(
        None, "Weights to fix and leave out of the norm, as {index: value}."
    )
    nonnegative: bool = setting(False, "Keep every weight at or above zero.")
    inequalities: Any = setting(None, "A pair (A, b): the weights must satisfy A @ w >= b.")
    rivals: str = setting(
        "oracle",
        "Train against every output, or only against the other training outputs.",
        choices=("oracle", "training"),
    )

    def given(self) -> Set[str]:
        constrained = self.pinned or self.nonnegative or self.inequalities is not None
        return ({"constraints"} if constrained else set()) | (
            {"k-best", "exact", "training rivals"} if self.rivals == "training" else set()
        )

    def constraints(self, size: int) -> Constraints | None:
        if "constraints" not in self.given():
            return None
        lower = np.full(size, 0.0 if self.nonnegative else -np.inf)
        upper = np.full(size, np.inf)
        if not isinstance(self.pinned or {}, Mapping):
            raise CompositionError("pinned must map weight indices to values, as in {3: 6.0}")
        for index, value in (self.pinned or {}).items():
            known = isinstance(index, Integral) and 0 <= index < size
            if not (known and isinstance(value, Real) and np.isfinite(value)):
                raise CompositionError(
                    f"cannot pin weight {index!r} at {value!r}: "
                    f"give an index from 0 to {size - 1} and a finite number"
                )
            lower[index] = upper[index] = value
        return Constraints.of(size, lower=lower, upper=upper, at_least=self._rows(size))

    def _rows(self, size: int) -> Any:
        if self.inequalities is None:
            return None
        try:
            rows, floors = (np.asarray_chkfinite(part, float) for part in self.inequalities)
            return rows.reshape(floors.size, size), floors
        except (TypeError, ValueError) as error:
            raise CompositionError(
                f"inequalities must be finite (A, b), with {size} columns in A and a b for each row"
            ) from error


class RunOptions(Component):
    """How training runs. A model file keeps only the seed."""

    seed: int = setting(0, "The seed of every random choice.", low=0)
    threads: int | None = setting(None, "Threads to use; all processors if None.", low=1, kind=int)
    cluster: Any = setting(None, "A Dask client, a scheduler's address, or an executor.")
    warm_start: bool = setting(False, "Start each fit from the weights of the last.")
    time_limit: float | None = setting(None, "Stop after this many seconds.", above=0)
    patience: int = setting(
        5, "With validation data, stop after this many passes without a better score.", low=1
    )
    checkpoint: Any = setting(None, "A file to save progress to, and to resume from if it exists.")
    checkpoint_seconds: float = setting(30.0, "The least time between checkpoints.", low=0)
    callback: Any = setting(
        None, "A function of the report, called after each pass. Returning True stops training."
    )

    def given(self) -> Set[str]:
        return {"warm_start"} if self.warm_start else set()

    def __getstate__(self) -> dict[str, Any]:
        return without_client(vars(self))


def without_client(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Replace a Dask client, which cannot be pickled, with None."""
    return {name: None if hasattr(at, "scatter") else at for name, at in settings.items()}
