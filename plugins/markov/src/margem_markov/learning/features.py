"""Graph statistics as a feature map, whose weights are (p, q).

The learner's update is w += rate·(wanted - got) (Coelho 2015, eq. 6.6). With the edge count
alone, the features are (edges, missing edges), which keeps p + q as it started.

One count leaves a line of (p, q), and a second statistic picks a point on it. Along that line
the statistic is simulated once, which gives its reachable range and its slope. The two errors
are then mapped to the change of (p, q) that would remove both: a Robbins-Monro step.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import attrs
import numpy as np

import margem
from margem import Floats, InputError, Sparse, sparse
from margem_markov.graphs import measures
from margem_markov.graphs.graph import Graph
from margem_markov.learning.examples import Start, Target, edges_wanted, following

_RATE = 0.2
_LINE_POINTS = 9
_DRAWS = 6
_LARGEST_EXACT = 1000


@attrs.frozen(eq=False)
class Aim:
    """What one example asks for, and how to steer towards it."""

    wanted: Floats
    """The edge count, then any second statistic."""
    slack: Floats
    """How far from each a draw may be and still hit."""
    start: Floats
    slope: float = 0.0
    """The second statistic's change with p, along the line of the wanted edge count."""
    ends: tuple[float, float] = (0.0, 1.0)
    """The least and greatest p on that line."""


@attrs.define(eq=False)
class Aimed:
    x: Start
    aim: Aim | None = None


class GraphStatistics(margem.FeatureMap):
    """The edge count of a graph, and optionally one more statistic."""

    structure = "markov"
    gives = frozenset()

    statistics: ClassVar[Mapping[str, Callable[[Graph], float]]] = {
        "clustering": measures.clustering,
        "local_clustering": measures.local_clustering,
    }
    """The statistics known by name. A plugin's subclass may add its own."""

    match: Any = margem.setting(
        None,
        "A second statistic to match: clustering, local_clustering or a function of a Graph. "
        "A target that names one needs no setting.",
    )
    tolerance: float | None = margem.setting(
        None,
        "The relative error that still counts as a hit. None asks for the exact edge count up "
        "to 1,000 edges, and otherwise for about one standard deviation.",
        low=0,
    )

    second: str | None = margem.learned()
    """The name of the second statistic, if there is one."""

    def fit(self, task: margem.Task, inputs: Sequence[Start], outputs: Sequence[Target]) -> Any:
        self.size = 2
        named = {key for target in outputs if isinstance(target, Mapping) for key in target}
        if self.match is not None:
            named.add(getattr(self.match, "__name__", self.match))
        seconds = sorted(named - {"edges", "degree"})
        if len(seconds) > 1:
            raise InputError(f"p and q can match the degree and one more statistic, not {seconds}")
        self.second = seconds[0] if seconds else None
        if self.second and not callable(self.match) and self.second not in self.statistics:
            known = ", ".join(["edges", "degree", *self.statistics])
            raise InputError(f"unknown statistic {self.second!r}; choose from {known}")
        return self.encode(inputs)

    def encode(self, inputs: Sequence[Start]) -> Sequence[Aimed]:
        return [Aimed(x) for x in inputs]

    def scores(self, x: Aimed, weights: Floats) -> Floats:
        return weights

    def difference(self, task: margem.Task, example: Any, output: Graph, sign: float) -> Sparse:
        aim = self._aim(example)
        errors = aim.wanted - self.measure(output)
        if (abs(errors) <= aim.slack).all():
            return sparse.indicator([])
        if not self.second:
            return sparse.from_dense(errors[0] * np.array([1.0, -1.0]))
        chain = example.input.chain
        before = chain.movable(example.input.graph.codes)
        # Stop at the line's ends: q must not follow a change that p's bounds would undo.
        kept = len(np.intersect1d(before, output.codes, assume_unique=True)) / len(before)
        more_p = np.clip(kept + errors[1] / aim.slope, *aim.ends) - kept
        more_q = (more_p * len(before) - errors[0]) / (chain.size - len(before))
        return sparse.from_dense(chain.size * np.array([more_p, more_q]))

    def measure(self, graph: Graph) -> Floats:
        """Return a graph's edge count, and its second statistic if there is one."""
        return np.array([len(graph), *([self._second(graph)] if self.second else [])], float)

    def wanted(self, x: Start, target: Target) -> Floats:
        """Return what a target asks for, as `measure` would give it."""
        if not isinstance(target, Mapping):
            return self.measure(following(target))
        if self.second and self.second not in target:
            raise InputError(f"every target must give {self.second}, since one does")
        second = [target[self.second]] if self.second else []
        return np.array([edges_wanted(x, target), *second], float)

    def constraints(self, problem: margem.Problem) -> margem.Constraints:
        return margem.Constraints.of(2, lower=0, upper=1)

    def natural_start(self, problem: margem.Problem) -> Floats:
        """Start near the answer: at the thesis's (0.5, 0.5) a draw would hold half of all pairs."""
        return np.mean([self._aim(example).start for example in problem.examples], axis=0)

    def natural_rate(self, problem: margem.Problem) -> float:
        return _RATE / max(x.chain.size for x in problem.inputs)

    def attributes(self, weights: Floats) -> dict[str, Any]:
        return {"coef_": weights, "p_": float(weights[0]), "q_": float(weights[1])}

    @property
    def _second(self) -> Callable[[Graph], float]:
        return self.match if callable(self.match) else self.statistics[str(self.second)]

    def _aim(self, example: margem.Example) -> Aim:
        if example.encoded.aim is None:
            example.encoded.aim = self._plan(
                example.input, self.wanted(example.input, example.output)
            )
        return example.encoded.aim

    def _plan(self, x: Start, wanted: Floats) -> Aim:
        present, size = len(x.chain.movable(x.graph.codes)), x.chain.size
        fixed = len(x.graph) - present
        edges, missing = wanted[0] - fixed, size - present
        if not 0 <= edges <= size or not size:
            per_edge = measures.degree_per_edge(x.graph.pairs)
            raise InputError(
                f"{wanted[0]:.0f} edges are out of reach: the reachable range is {fixed} to "
                f"{fixed + size} edges, a mean degree of {fixed * per_edge:.4g} to "
                f"{(fixed + size) * per_edge:.4g}"
            )
        exact = edges <= _LARGEST_EXACT and not self.second
        slack = [0.0 if exact else np.sqrt(edges * (1 - edges / size))]
        start, slope, ends = np.array([edges / size, 1 - edges / size]), 0.0, (0.0, 1.0)
        if self.second:
            if not (present and missing):
                raise InputError(
                    f"to match {self.second}, start from a graph neither empty nor full"
                )
            ends = max(0, (edges - missing) / present), min(1, edges / present)
            p, slope, deviation = self._along_line(x, present, edges, ends, wanted[1])
            slack.append(deviation)
            start = np.array([p, 1 - (edges - p * present) / missing])
        allowed = np.array(slack) if self.tolerance is None else self.tolerance * abs(wanted)
        return Aim(wanted, allowed + 1e-12, start, slope, ends)

    def _along_line(
        self, x: Start, present: int, edges: float, ends: tuple[float, float], wanted: float
    ) -> tuple[float, float, float]:
        """Return the p that gives the second statistic, with its slope and deviation there."""
        missing, random = x.chain.size - present, np.random.default_rng(0)
        line = np.linspace(*ends, _LINE_POINTS)
        draws = np.array(
            [
                self._second(x.chain.step(x.graph, p, 1 - (edges - p * present) / missing, random))
                for p in np.repeat(line, _DRAWS)
            ]
        ).reshape(_LINE_POINTS, _DRAWS)
        means = draws.mean(axis=1)
        crossed = np.flatnonzero((means[:-1] - wanted) * (means[1:] - wanted) <= 0)
        if not len(crossed) or means.min() == means.max():
            raise InputError(
                f"{self.second} {wanted:.4g} is out of reach: at this degree the reachable range "
                f"is {means.min():.4g} to {means.max():.4g}. New edges fall at random, so what "
                "goes beyond a random graph must be in the starting graph already."
            )
        at = crossed[np.argmax(abs(np.diff(means))[crossed])]
        slope = (means[at + 1] - means[at]) / (line[1] - line[0])
        deviation = np.sqrt(draws[at : at + 2].var(axis=1, ddof=1).mean())
        # Where the statistic is nearly flat, its noise alone must not throw p across the line.
        steep = np.copysign(max(abs(slope), deviation / (line[2] - line[0]), 1e-12), slope)
        return line[at] + (wanted - means[at]) / steep, steep, deviation
