"""The k shortest loopless routes (Yen's algorithm, with Lawler's partition), from one search.

Every route not yet listed shares an ending with a listed one, and enters that ending by another
link. Each such branch is searched backwards by A*, with the tree's labels as the heuristic, and
is solved once the tree's own route to a node closes no loop. One heap orders all branches, so a
branch is searched only while it could hold the next route. Most are never touched.
"""

import heapq
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from margem import Floats, Ints
from margem_planning.search.frontier import TIE
from margem_planning.search.tree import Tree

_QUICK_STEPS = 8


class Route(NamedTuple):
    nodes: Ints
    links: Ints
    cost: float


NO_ROUTE = Route(np.empty(0, np.int64), np.empty(0, np.int64), np.inf)


class _Branch:
    """The routes that end as `nodes[place:]` does, and enter it by none of the `banned` links."""

    def __init__(self, route: Route, place: int, detour: float, banned: frozenset[int]) -> None:
        self.detour = detour
        self.nodes, self.links = route.nodes[place:], route.links[place:]
        self.banned = banned | {route.links.item(place - 1)}
        self.ending = set(self.nodes.tolist())
        self.seen: set[int] = set()
        self.solved = False
        self.reached, self.edge = {route.nodes.item(0)}, [route.nodes.item(0)]

    def admits(self, node: int) -> bool:
        """Say whether the search has yet to try a node that may lie on a route."""
        if self.solved or node in self.ending or node in self.seen:
            return False
        return bool(self.edge) or node in self.reached

    def visit(self, tree: Tree, node: int) -> None:
        """Also flood a step from the start, in case the ending shuts that into a dead end."""
        self.seen.add(node)
        if self.edge and len(self.seen) > _QUICK_STEPS:
            new = set(tree.leaving(self.edge.pop()).tolist()) - self.reached - self.ending
            self.reached |= new
            self.edge += new


class _Step(NamedTuple):
    """A node in a branch's search. `link` leads on to `after`, or else to the branch's ending."""

    detour: float
    branch: _Branch
    node: int
    link: int
    after: Any


def ranked(tree: Tree, target: int) -> Iterator[Route]:
    """Yield the loopless routes that cost less than the tree's bound, cheapest first."""
    best = tree.cost(target)
    route, room = Route(*tree.route(target), best), tree.bound / (1 + 9 * TIE) - best
    heap: list[tuple[float, int, _Step, Iterator[_Step]]] = []
    counter = itertools.count()

    def offer(steps: Iterator[_Step]) -> None:
        if step := next(steps, None):
            heapq.heappush(heap, (step.detour, next(counter), step, steps))

    yield route
    offer(_departures(tree, route, np.zeros(len(route.links)), frozenset(), room))
    while heap:
        _, _, step, siblings = heapq.heappop(heap)
        branch = step.branch
        if branch.admits(step.node):
            branch.visit(tree, step.node)
            if completed := _completed(tree, step, best):
                branch.solved = True
                yield completed[0]
                offer(_departures(tree, *completed, branch.banned, room))
            else:
                offer(_extensions(tree, step, room))
        offer(siblings)


def _departures(
    tree: Tree, route: Route, detours: Floats, banned: frozenset[int], room: float
) -> Iterator[_Step]:
    """Yield the other ways into a route's first nodes, cheapest first.

    `detours` has the detour that the route has yet to make from each of those nodes on.
    """
    places, tails, links, own = tree.entering(route.nodes[1 : len(detours) + 1])
    totals = np.maximum(own, 0) + detours[places]
    others = ((totals < room) & (links != route.links[places])).nonzero()[0]
    branches: dict[int, _Branch] = {}
    for k in others[totals[others].argsort(kind="stable")].tolist():
        place = places.item(k) + 1
        if place not in branches:
            inherited = banned if place == len(detours) else frozenset()
            branches[place] = _Branch(route, place, detours.item(place - 1), inherited)
        if links.item(k) not in branches[place].banned:
            yield _Step(totals.item(k), branches[place], tails.item(k), links.item(k), None)


def _extensions(tree: Tree, step: _Step, room: float) -> Iterator[_Step]:
    _, tails, links, own = tree.entering(np.array([step.node]))
    totals = np.maximum(own, 0) + step.detour
    for k in totals.argsort(kind="stable").tolist():
        if totals[k] < room:
            yield _Step(totals.item(k), step.branch, tails.item(k), links.item(k), step)


def _completed(tree: Tree, step: _Step, best: float) -> tuple[Route, Floats] | None:
    """Join the tree's route to a step and the branch's ending, unless that makes a loop."""
    nodes, links = tree.route(step.node)
    chain = [step]
    while chain[-1].after:
        chain.append(chain[-1].after)
    middle, branch = [later.node for later in chain[1:]], step.branch
    if not (branch.ending.isdisjoint(start := nodes.tolist()) and set(middle).isdisjoint(start)):
        return None
    detours = [step.detour] * len(links) + [later.detour for later in chain[1:]] + [branch.detour]
    nodes = np.concatenate([nodes, np.array(middle, np.int64), branch.nodes])
    links = np.concatenate([links, [later.link for later in chain], branch.links])
    return Route(nodes, links, best + step.detour), np.array(detours)
