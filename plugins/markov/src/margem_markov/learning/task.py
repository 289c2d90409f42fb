"""The markov task: X[i] is a graph, and y[i] is the graph that followed or a target for it."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

import margem
from margem import InputError, limits, sparse
from margem_markov.formats.logs import read_edges, read_log
from margem_markov.formats.writing import write_edges, write_log
from margem_markov.graphs.graph import Graph, aligned, as_graph
from margem_markov.graphs.history import History
from margem_markov.learning.examples import Start, Target, edges_wanted
from margem_markov.reports import effects, pictures
from margem_markov.reports.comparison import Comparison, compare
from margem_markov.simulation.chain import Chain, random_graph, simulate, stationary_density
from margem_markov.simulation.dynamics import Dynamics

_NO_GRAPH = Mapping, Real, History
_CHECK_DRAWS = 200
_CHECK_EDGES = 5_000_000
_MOST_SNAPSHOTS = 1_000_000


class Markov(margem.Task):
    """Learn how a network evolves: the chances that an edge stays, and that a missing one does."""

    structure = "markov"
    defaults = {"features": "graph-statistics", "oracle": "simulator", "learner": "likelihood"}
    packages = {"zero-margin": "margem-perceptron"}

    window: Any = margem.setting(
        None, "One step of a contact log, such as 20, 5min or 1d; None is its times' divisor."
    )
    directed: bool | None = margem.setting(
        None, "Whether edges have a direction; None follows the training graphs.", kind=bool
    )
    self_loops: bool | None = margem.setting(
        None, "Whether a node can link to itself; None follows the training graphs.", kind=bool
    )
    frozen_nodes: Any = margem.setting(None, "Nodes whose edges and gaps never change.")
    frozen_pairs: Any = margem.setting(None, "Pairs of nodes that never change.")

    kind: dict[str, Any] = margem.learned()
    """`directed` and `self_loops`, as settled by training."""
    bipartite: bool = margem.learned(False)

    def fit(self, X: Any, y: Any, classes: Any = None) -> tuple[Sequence[Any], Sequence[Any]]:
        X, y = _listed(X), _listed(y)
        seen = [as_graph(item).pairs for item in [*X, *y] if not isinstance(item, _NO_GRAPH)]
        self.bipartite = any(pairs.bipartite for pairs in seen)
        self.kind = {
            name: any(getattr(pairs, name) for pairs in seen) if chosen is None else chosen
            for name, chosen in (("directed", self.directed), ("self_loops", self.self_loops))
        }
        return super().fit(self._widened(X, y), y)

    def _widened(self, X: Any, y: Any) -> list[Any]:
        """Give each start the nodes of the graph that followed: they were there, without edges."""
        X, y = _listed(X), _listed(y)
        if len(X) != len(y):
            raise InputError(f"there are {len(X)} graphs and {len(y)} targets; give one for each")
        return [
            x if isinstance(target, _NO_GRAPH) else aligned([x, target])[0]
            for x, target in zip(X, y, strict=True)
        ]

    def inputs(self, X: Any) -> list[Start]:
        graphs = [(as_graph(given), given) for given in _listed(X)]
        directed = any(graph.pairs.directed for graph, _ in graphs)
        if directed and self.directed is None and not self.kind["directed"]:
            raise InputError(
                "this graph is directed and the model is not; train with directed=True"
            )
        if any(graph.pairs.bipartite != self.bipartite for graph, _ in graphs):
            raise InputError(
                "bipartite and other graphs have different possible pairs, so one model cannot "
                "serve both; read them all with bipartite=True or all with bipartite=False"
            )
        starts: list[Start] = []
        for graph, given in graphs:
            graph = as_graph(graph, **self.kind)
            shared = starts and starts[-1].graph.nodes is graph.nodes
            frozen = self.frozen_nodes, self.frozen_pairs
            chain = starts[-1].chain if shared else Chain.of(graph.pairs, *frozen)
            starts.append(Start(graph, chain, given))
        return starts

    def outputs(self, inputs: Sequence[Start], y: Any) -> list[Target]:
        return [_target(x, target) for x, target in zip(inputs, _listed(y), strict=True)]

    def answers(self, inputs: Sequence[Start], outputs: Sequence[Graph]) -> list[Any]:
        return [graph.like(x.given) for x, graph in zip(inputs, outputs, strict=True)]

    def parts(self, x: Start, output: Target) -> margem.Sparse:
        """The edges before and after, or a target's figures. They only tell examples apart."""
        after = output.values() if isinstance(output, Mapping) else [len(output)]
        return sparse.from_dense(np.array([len(x.graph), *after], float))

    def same(self, output: Any, other: Any) -> bool:
        graphs = isinstance(output, Graph) and isinstance(other, Graph)
        return graphs and np.array_equal(output.codes, other.codes)

    def score(
        self, inputs: Sequence[Start], y: Any, predictions: Any, weights: Any = None
    ) -> float:
        """The mean relative error of the edge count, negated."""
        starts = self.inputs(self._widened([x.graph for x in inputs], y))
        wanted, got = (
            np.array([edges_wanted(x, _target(x, t)) for x, t in zip(starts, side, strict=True)])
            for side in (_listed(y), predictions)
        )
        return -float(np.average(abs(got - wanted) / np.maximum(wanted, 1), weights=weights))

    def evaluate(self, model: margem.Model, data: margem.Data, predictions: Any) -> dict[str, Any]:
        """Draw at the learned p and q, and give the thesis's diagnostics (§6.4.1)."""
        problem = model.problem(self._widened(data.X, data.y), data.y)
        features: Any = problem.features
        count = min(_CHECK_DRAWS, _CHECK_EDGES // (1 + len(problem.inputs[0].graph)))
        examples = [problem.examples[n % len(problem)] for n in range(max(count, len(problem), 3))]
        draws = [
            problem.decoder.sample(example.input, model.coef_, problem.random(number))
            for number, example in enumerate(examples)
        ]
        wanted = np.array([features.wanted(example.input, example.output) for example in examples])
        got = np.array([features.measure(graph) for graph in draws])
        exact = int((got[:, 0] == wanted[:, 0]).sum())
        rows = [
            {"statistic": name, "wanted": wanted[:, k].mean(), "mean": got[:, k].mean()}
            | {
                f"error_{share}%": np.percentile(abs(got - wanted)[:, k], share)
                for share in (50, 80, 95)
            }
            for k, name in enumerate(["edges", features.second][: got.shape[1]])
        ]
        per_hit = len(draws) / exact if exact else math.inf
        return {"draws": len(draws), "draws_per_exact_hit": per_hit, "statistics": rows}

    def describe(self, model: margem.Model) -> dict[str, Any]:
        if hasattr(model, "estimate_"):
            fitted = getattr(model, "dynamics_", None)
            return model.estimate_.summary() | (effects.summary(fitted) if fitted else {})
        one_count = not vars(model.composition_.features)["second"]
        note = (
            "An edge count cannot tell p from q: these are one pair among many that give it. "
            "Match a second statistic, or use the likelihood learner on node-aligned graphs."
        )
        return {
            "p": model.p_,
            "q": model.q_,
            "birth_rate": 1 - model.q_,
            "stationary_density": stationary_density(model.p_, model.q_),
            "notes": [note] * one_count,
        }

    def draw(self, figure: Any, model: margem.Model, data: margem.Data, predictions: Any) -> None:
        """Compare a run of graphs with a simulation; given no run, draw the simulation alone."""
        starts = self.inputs(data.X if data.y is None else self._widened(data.X, data.y))
        first, nothing_frozen = (
            starts[0].graph,
            starts[0].chain.size == starts[0].graph.pairs.count(),
        )
        dynamics = Dynamics.plain(first.pairs, model.p_, model.q_, len(first))
        outputs = self.outputs(starts, data.y) if data.y is not None else []
        chained = all(map(self.same, outputs, (x.graph for x in starts[1:]), strict=False))
        if len(outputs) > 1 and chained and nothing_frozen:
            shown = compare(History.from_snapshots([first, *outputs]), dynamics)
        else:
            frozen = {"frozen_nodes": self.frozen_nodes, "frozen_pairs": self.frozen_pairs}
            run = History.from_snapshots(
                [first, *simulate(first, model.p_, model.q_, 20, **frozen)]
            )
            shown = Comparison.of(dynamics, {"simulated": run}, len(run), None)
        pictures.draw_comparison(figure, shown)

    def demo(self) -> margem.Demo:
        p, q = 0.85, 0.992
        runs = [list(simulate(random_graph(120, 0.2, seed=s), p, q, 81, seed=s)) for s in (0, 1)]
        train, test = (margem.Data(run[:-1], run[1:]) for run in runs)
        return margem.Demo(f"120 nodes that evolve with p = {p} and q = {q}", train, test)

    def read(self, paths: Sequence[Path], layout: Any, answers: bool) -> margem.Data:
        """Read edge lists, as snapshots in order of time; or, with `answers`, one contact log."""
        directed = bool((self.kind or vars(self))["directed"])
        if answers and len(paths) == 1:
            sides = self.bipartite if self.kind else None
            history = read_log(paths[0], self.window, directed=directed, bipartite=sides)
            limits.check(len(history), _MOST_SNAPSHOTS, "snapshots", "Set a longer window.")
            graphs = list(history)
            return margem.Data(graphs[:-1], graphs[1:], notes=dict(history.notes))
        graphs = aligned(
            read_edges(at, directed=directed, bipartite=self.bipartite) for at in paths
        )
        return margem.Data(graphs[:-1], graphs[1:]) if answers else margem.Data(graphs)

    def write(self, path: Path, data: margem.Data, predictions: Any) -> None:
        if len(predictions) == 1:
            write_edges(path, predictions[0])
        else:
            write_log(path, predictions)


def _listed(items: Any) -> list[Any]:
    """Take a list of graphs or targets, or one on its own."""
    alone = isinstance(items, Graph | Mapping | Real) or hasattr(items, "is_directed")
    return [items] if alone or len(getattr(items, "shape", ())) == 2 else list(items)


def _target(x: Start, target: Any) -> Target:
    if isinstance(target, Real):
        target = {"edges": target}
    if isinstance(target, History):
        if len(target) < 2:
            raise InputError("a history needs two or more snapshots; use a shorter window")
        if not np.array_equal(target[0].codes, x.graph.codes):
            raise InputError("a history must begin with the graph that it is given for")
        return target
    if not isinstance(target, Mapping):
        graph = as_graph(target)
        if isinstance(graph.nodes, range) and len(graph.nodes) != len(x.graph.nodes):
            raise InputError(
                f"a graph of {len(x.graph.nodes)} nodes is followed by one of {len(graph.nodes)}"
            )
        return graph.on(x.graph.pairs)
    if not target or not all(isinstance(at, Real) and math.isfinite(at) for at in target.values()):
        raise InputError(f'a target gives numbers, as in {{"degree": 10}}, not {target!r}')
    if {"edges", "degree"} <= target.keys():
        raise InputError("a target gives edges or degree, not both")
    return dict(target)
