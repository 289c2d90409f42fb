"""A model of named nodes whose chances of birth and death vary, as fitted, stored and run."""

import datetime
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from margem import InputError
from margem_markov.graphs.graph import Graph, as_graph
from margem_markov.graphs.history import History
from margem_markov.graphs.pairs import Groups, Pairs
from margem_markov.limits import STEPS
from margem_markov.simulation.hazard import AGES, Hazard
from margem_markov.simulation.run import Run
from margem_markov.simulation.schedule import Attendance, Period


class Timing(NamedTuple):
    """What a step was in the log that was fitted."""

    window: float | None = None
    unit: str = ""
    start: str | float | None = None
    """When step 0 began: a number, or a local date and time in ISO form."""

    @classmethod
    def of(cls, history: History) -> Self:
        start = history.start
        text = start.isoformat(" ") if isinstance(start, datetime.datetime) else start
        return cls(history.window, history.unit, text)


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Dynamics:
    """The hazards of birth and of death, and the nodes, groups and period that they refer to."""

    pairs: Pairs
    birth: Hazard
    death: Hazard
    groups: Groups = attrs.Factory(lambda self: Groups.of(self.pairs, None), takes_self=True)
    period: Period = attrs.Factory(Period)
    attendance: Attendance | None = None
    """When each node is present, or None if all always are."""
    first_edges: int = attrs.field(default=0, converter=int)
    """The number of edges that a simulation starts with."""

    birth_interval: tuple[Hazard, Hazard] | None = None
    """The lower and upper ends of the interval of the rate and of each factor."""
    death_interval: tuple[Hazard, Hazard] | None = None
    held_out: dict[str, Any] | None = None
    """The log-likelihood on held-out steps, that of plain p and q, and each effect's gain."""
    converged: bool = True
    """False if the fit stopped short of the maximum."""
    timing: Timing = attrs.Factory(Timing)

    def __attrs_post_init__(self) -> None:
        """Refuse arrays that do not fit together, since compiled loops will index them."""
        nodes, of_node = len(self.pairs.nodes), self.groups.of_node
        _require(0 <= self.pairs.first_side <= nodes, "the first side")
        _require(of_node.shape == (nodes,) and _within(of_node, len(self.groups)), "the groups")
        _require(1 <= self.period.steps <= STEPS, "the period")
        _require(0 <= self.first_edges <= self.pairs.count(), "the number of first edges")
        shapes: dict[str, list[tuple[int, ...]]] = {
            "memory": [()],
            "lull": [()],
            "groups": [(len(self.groups),) * 2],
            "activity": [(nodes,), *[(2, nodes)] * self.pairs.directed],
            "period": [(self.period.slots,)],
            "age": [(count + 1,) for count in range(len(AGES))],
        }
        for hazard in self.birth, self.death:
            _require(0 <= hazard.rate < np.inf and (hazard.lull or 0) <= 1, "the rate or lull")
            for name in hazard.effects:
                values = np.asarray(getattr(hazard, name))
                usable = np.isfinite(values).all() and (values >= 0).all()
                _require(values.shape in shapes[name] and usable, f"the factors of {name}")
            if hazard.groups is not None and not self.pairs.ordered:
                _require(
                    np.allclose(hazard.groups, hazard.groups.T), "asymmetric factors of groups"
                )
        if self.attendance:
            _require(_within(self.attendance.nodes, nodes), "the attendance")

    @classmethod
    def plain(cls, pairs: Pairs, p: float, q: float, first_edges: int = 0) -> Self:
        """Return the model in which every pair has the same p and q."""
        birth, death = Hazard.of_chance(1 - q), Hazard.of_chance(1 - p)
        return cls(pairs=pairs, birth=birth, death=death, first_edges=first_edges)

    def __repr__(self) -> str:
        effects = ", ".join(self.effects) or "no effects"
        return f"<Dynamics of {len(self.pairs.nodes)} nodes, with {effects}>"

    @property
    def effects(self) -> list[str]:
        """The names of the effects in either hazard."""
        names = self.birth.effects + self.death.effects + ["attendance"] * bool(self.attendance)
        return list(dict.fromkeys(names))

    def simulate(
        self, steps: int | None = None, *, start: Any = None, seed: Any = 0
    ) -> Iterator[Graph]:
        """Yield a first graph and the graph after each step; without end if there are no `steps`.

        The first graph is `start`, whose nodes are matched by name, or else a random one. It
        stands at the time of the fitted log's first window, and no pair has met before it.
        """
        if steps is not None and steps < 0:
            raise InputError(f"steps must not be negative, and is {steps}")
        random = np.random.default_rng(seed)
        run = Run(
            self.pairs, self.groups, self.period, self.attendance, self.birth, self.death, random
        )
        if start is None:
            return run.graphs(run.first_edges(self.first_edges), steps)
        return run.graphs(as_graph(start).on(self.pairs).codes, steps)

    def stored(self) -> dict[str, Any]:
        """Return the model as the dicts, lists and arrays that a model file can hold."""
        fields = attrs.asdict(self, filter=attrs.filters.exclude("timing"))
        return fields | {"timing": list(self.timing)}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        fields = dict(stored)
        for name, kind in ("pairs", Pairs), ("groups", Groups), ("period", Period):
            fields[name] = kind(**stored[name])
        for name in "birth", "death":
            fields[name] = Hazard(**stored[name])
            if ends := stored[f"{name}_interval"]:
                fields[f"{name}_interval"] = tuple(Hazard(**end) for end in ends)
        fields["attendance"] = stored["attendance"] and Attendance(**stored["attendance"])
        fields["timing"] = Timing(*stored["timing"])
        return cls(**fields)


def _require(condition: Any, what: str) -> None:
    if not condition:
        raise InputError(f"{what} cannot be used with the rest of the model")


def _within(positions: np.ndarray, count: int) -> bool:
    return positions.dtype.kind == "i" and bool(((positions >= 0) & (positions < count)).all())
