"""The route feature map: from layers or edge attributes to a positive cost for every part.

`layout` gives the order of the weights, and `grids` and `networks` the costs on each kind of map.

Every feature is ≥ 0 on any map, and column 0 is CONSTANT on a grid and CONSTANT times the relative
length on a network. So the bounds w ≥ 0 and w[0] ≥ FLOOR / CONSTANT keep all costs positive. One
equality pins the scale, which routes cannot tell: the mean cost of a training route is 1, before
any factors. `RouteTask.parts` measures amounts in mean training routes, so a unit of length or an
edge costs about 1 as well, and a whole route's features are about 1 whatever the map's units.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import margem
from margem import Floats, Ints, Matrix, Sparse
from margem_planning.costs import baselines, field, grids, identity, networks
from margem_planning.costs.edges import PER_EDGE
from margem_planning.costs.kernel import KernelCosts
from margem_planning.costs.layout import CostLayout
from margem_planning.costs.sites import CONSTANT, Sites
from margem_planning.costs.survey import Travelled, survey
from margem_planning.costs.variables import Classes
from margem_planning.maps.moves import SLOPES
from margem_planning.maps.trip import Trip
from margem_planning.maps.turns import TURNS
from margem_planning.search.prices import LAZY_COSTS

type Encoded = Sites | networks.Streets

FLOOR = 0.01
"""The least cost of a unit of length, as a share of the mean along the training routes."""

_OWN_STEP = 2**-7
"""Own weights are saved as multiples of this, under 1% of a cost, so that they compress."""

_KINDS: dict[str, Any] = {"grid": grids, "network": networks}


class RouteFeatures(CostLayout):
    """Costs that are linear in a map's layers or a network's attributes, and always positive."""

    structure = "route"
    gives = {"linear", "positive-costs", "constraints"}
    revision = 2

    # Encoding. Trips on one map share one encoded object.

    def fit(self, task: Any, inputs: Sequence[Trip], outputs: Sequence[Ints]) -> Sequence[Encoded]:
        routes: dict[Any, list[Ints]] = defaultdict(list)
        for trip, output in zip(inputs, outputs, strict=True):
            routes[trip.map].append(output)
        self.kind, self.route_unit = inputs[0].map.kind, task.unit
        self.factors, self.kinds = "own weights" in task.composed_with, np.empty(0, np.uint8)
        self.lazy = self.factors and LAZY_COSTS in task.composed_with
        kind = _KINDS[self.kind]
        kind.fit(self, routes)
        encoded = dict(zip(routes, kind.encode(self, list(routes), warns=False), strict=True))
        maps = [Travelled(at, encoded[at], own, kind.near(at, own)) for at, own in routes.items()]
        self.survey = survey(self, maps)
        self._remember(encoded)
        return [encoded[trip.map] for trip in inputs]

    def encode(self, inputs: Sequence[Trip]) -> Sequence[Encoded]:
        maps = list(dict.fromkeys(trip.map for trip in inputs))
        for area in maps:
            if area.kind != self.kind:
                raise margem.InputError(
                    f"a model of {self.kind}s cannot take a trip on a {area.kind}"
                )
        if len(maps) == 1 and (known := self._recall(maps[0])):
            return [known] * len(inputs)
        encoded = dict(zip(maps, _KINDS[self.kind].encode(self, maps, warns=True), strict=True))
        self._remember(encoded)
        return [encoded[trip.map] for trip in inputs]

    def _remember(self, encoded: dict[Any, Encoded]) -> None:
        """Keep a lone network's encoding, so that the next trip on it costs only its search."""
        if self.kind == "network" and len(encoded) == 1:
            ((network, streets),) = encoded.items()
            self._latest = networks.sources(network), streets

    def _recall(self, area: Any) -> Encoded | None:
        if (latest := vars(self).get("_latest")) is None:
            return None
        return (
            latest[1] if list(map(id, latest[0])) == list(map(id, networks.sources(area))) else None
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_latest": None}

    # Costs

    def scores(self, x: Encoded, weights: Floats) -> Floats:
        return x.costs(weights)

    def scores_many(self, encoded: Sequence[Any], chunk: Ints, weights: Floats) -> Iterator[Any]:
        """Give trips that follow one another on a map the same costs."""
        latest = costs = None
        for x in map(encoded.__getitem__, chunk.tolist()):
            if x is not latest:
                latest, costs = x, x.search_costs(weights)
            yield costs

    def features(self, x: Encoded, parts: Sparse) -> Sparse:
        return x.features(parts)

    def sites(self, x: Encoded) -> Matrix:
        return x.rows

    def kernel_form(self) -> margem.KernelForm:
        return KernelCosts()

    # What learners may ask of the weights

    def constraints(self, problem: margem.Problem) -> margem.Constraints:
        lower, mean = np.zeros(self.size), problem.true_features()
        lower[: 2 if self.kind == "network" else 1] = FLOOR / CONSTANT
        if self.factors:
            lower[self.first_own :] = -np.inf
            for known in self.networks:
                lower[known["first"] + len(known["keys"]) : known["last"]] = 0
        # Other routes than those of the first fit, as in partial_fit, keep the cost per step.
        steps = mean[1] / PER_EDGE if self.kind == "network" else mean[0] / CONSTANT
        scale = (mean[None] / steps, np.ones(1)) if steps else None
        return margem.Constraints.of(self.size, lower=lower, exactly=scale)

    def natural_start(self, problem: margem.Problem) -> Floats:
        """Start from the fastest route if times are known, and else from the shortest."""
        plain = baselines.plain(self, problem.size)
        return plain.get(baselines.FASTEST, plain[baselines.SHORTEST])

    def natural_slack_cost(self, problem: margem.Problem) -> float:
        """A weight for each edge needs holding back; a few weights for a whole map do not."""
        return 3.0 if self.networks else 1e3

    def own_weights(self) -> slice:
        return slice(self.first_own, self.size)

    def step_direction(self, x: Encoded, parts: Sparse, weights: Floats) -> tuple[Sparse, float]:
        return x.step_direction(parts, weights)

    def neutral(self, weights: Floats) -> Floats:
        """Give every class the mean weight of its variable's classes along the routes."""
        neutral = weights.copy()
        for variable, span in zip(self.variables, self.spans, strict=True):
            if isinstance(variable, Classes):
                shares = self.survey["mean"][span][: variable.width]
                blocks = neutral[span].reshape(-1, variable.width)
                blocks[:] = (blocks @ shares / (shares.sum() or 1))[:, None]
        return neutral

    def baselines(self, problem: margem.Problem, numbers: Ints) -> dict[str, Floats]:
        """Return the shortest route first, then any other way to plan without learning."""
        found = baselines.plain(self, problem.size)
        if self.networks and self.factors:
            found[baselines.COUNTS] = baselines.turn_counts(self, problem, numbers)
        return found

    def settle(self, weights: Floats) -> None:
        if self.factors:
            own = weights[self.own_weights()]
            used = np.flatnonzero(own)
            own[used] = np.round(own[used] / _OWN_STEP) * _OWN_STEP + 0.0

    # Model files

    @classmethod
    def upgrade(cls, stored: margem.Stored) -> None:
        """Format 1 knew each network by a hash of its rows, and unnamed layers by position."""
        fields = stored.learned
        fields["kind"] = "network" if fields.pop("on_networks") else "grid"
        fields["by_position"] = True
        fields["route_unit"] = stored.others["task"].learned["unit"]
        fields["networks"] = [
            {"fingerprint": fingerprint, "first": first, "last": last}
            for fingerprint, (first, last) in fields["networks"].items()
        ]

    def verify(self) -> None:
        links = {"network": (len(TURNS),), "grid": (0, len(SLOPES))}.get(self.kind, ())
        owners = [*self.networks, *(field.Region(**record).span() for record in self.regions)]
        ends = [self.first_own, *(known["last"] for known in owners)]
        if not (
            self.links.dtype == float
            and self.links.shape in [(length,) for length in links]
            and (self.kind == "network" or not (self.networks or self.turn_records))
            and all(type(radius) is int and 0 < radius < 2**31 for radius in self.radii)
            and all(variable.width for variable in self.variables + self.turn_variables)
            and all(type(end) is int for end in ends)
            and [*(known["first"] for known in owners), self.size] == ends == sorted(ends)
            and all(map(identity.is_sound, self.networks))
            and self.kinds.dtype == np.uint8
            and self.kinds.shape == (0 if self.factors else self.size - self.first_own,)
            and self.kinds.max(initial=0) <= len(TURNS)
        ):
            raise ValueError("the route features do not fit together")
