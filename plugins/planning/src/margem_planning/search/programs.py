"""Shortest routes as linear programs, solved by HiGHS (Coelho 2015, eq. 2.1 and B.2.1).

    primal:  min c·x   subject to   inflow(j) - outflow(j) = 1 for j ≠ source,   x ≥ 0
    dual:    max Σ μ(j)   subject to   μ(j) - μ(k) ≤ c(k, j),   μ(source) = 0

Both cover the nodes that the source can reach. The links that carry flow are the tree of best
routes, and the potential μ(j) is the cost of reaching j. Each program's multipliers solve the
other.
"""

import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize, sparse
from scipy.sparse import csgraph

import margem
from margem import Floats, limits
from margem_planning.limits import PROGRAM_EDGES
from margem_planning.search import bellman
from margem_planning.search.frontier import TIE
from margem_planning.search.graph import Graph, GraphTree

_ROUNDS = 8
_WIDEST = 1e9
_QUICK_EDGES = 25_000
_WORKER = (
    "import pickle, sys; from scipy.optimize import linprog;"
    "pickle.dump(linprog(**pickle.load(sys.stdin.buffer)), sys.stdout.buffer)"
)

# HiGHS's own choices take three times as long on these programs.
_SOLVER: dict[str, Any] = {
    "method": "highs-ds",
    "options": {"presolve": False, "simplex_dual_edge_weight_strategy": "devex"},
}


def _linprog(edges: int, **program: Any) -> Any:
    """HiGHS holds the interpreter until it ends, so a long run gets a process that Ctrl-C stops."""
    if edges < _QUICK_EDGES:
        return optimize.linprog(**program, **_SOLVER)
    command, given = [sys.executable, "-Pc", _WORKER], pickle.dumps(program | _SOLVER)
    worker = subprocess.run(command, input=given, capture_output=True, check=False)
    if worker.returncode:
        reason = worker.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise margem.InputError(
            f"HiGHS stopped ({reason or 'killed'}); use a smaller map, or astar"
        )
    return pickle.loads(worker.stdout)


def primal(incidence: Any, costs: Floats) -> Floats | None:
    """Return the flow on each link, or None if the program has no optimum."""
    demand = np.ones(incidence.shape[0])
    result = _linprog(len(costs), c=costs, A_eq=incidence, b_eq=demand)
    return result.x if result.success else None


def dual(incidence: Any, costs: Floats) -> Floats | None:
    """Return the multiplier of each link, or None if the program has no optimum."""
    gain = -np.ones(incidence.shape[0])
    result = _linprog(len(costs), c=gain, A_ub=incidence.T, b_ub=costs, bounds=(None, None))
    return -result.ineqlin.marginals if result.success else None


def solve(graph: Graph, source: int, program: Callable[[Any, Floats], Floats | None]) -> GraphTree:
    """Solve a program, and check that its potentials are feasible and so its routes optimal.

    HiGHS overlooks differences below its tolerance. The costs less the potentials have the same
    best routes, so they are magnified and solved again until only rounding is left.
    """
    links, incidence = _incidence(graph, source)
    tails, heads, costs = graph.links.tails[links], graph.links.heads[links], graph.costs[links]
    reduced, unit = costs, max(graph.step, -costs.min(initial=0))
    for _ in range(_ROUNDS):
        flows = program(incidence, np.minimum(reduced / unit, _WIDEST)) if incidence.nnz else 0
        if flows is None:
            break
        carried = np.full(len(graph.costs), np.inf)
        carried[links] = np.where(flows > 0.5, costs, np.inf)
        tree = bellman.recursion(Graph(graph.links, carried), source)
        before, after = tree.labels[tails], tree.labels[heads]
        reduced = before + costs - after
        reduced[abs(reduced) <= TIE * (abs(before) + abs(after))] = 0
        if not (unit := -reduced.min(initial=0)):
            tree.graph = graph
            return tree
    bellman.bellman_ford(graph, source)  # Raises with the negative cycle that is the usual cause.
    raise margem.InputError("HiGHS cannot solve these costs, whose sizes differ too much")


def _incidence(graph: Graph, source: int) -> tuple[Any, Any]:
    """Return the links within reach, and their matrix with a row for each node but the source."""
    size, tails, heads = graph.links.size, graph.links.tails, graph.links.heads
    usable = graph.costs < np.inf
    pattern = sparse.csr_array((usable[usable], (tails[usable], heads[usable])), (size, size))
    nodes = csgraph.breadth_first_order(pattern, source, return_predecessors=False)
    links = np.flatnonzero(usable & np.isin(tails, nodes))
    remedy = "Use astar, or bellman-ford for negative costs; cost_to_go gives potentials too."
    limits.check(len(links), PROGRAM_EDGES, "edges for a linear program", remedy)
    ends = (np.append(heads[links], tails[links]), np.tile(np.arange(len(links)), 2))
    incidence = sparse.csr_array((np.repeat([1.0, -1.0], len(links)), ends), (size, len(links)))
    return links, incidence[nodes[1:]]
