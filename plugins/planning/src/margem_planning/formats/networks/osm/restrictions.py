"""Turn OpenStreetMap's turn restrictions into forbidden turns between edges.

A restriction via a node forbids pairs of edges. One via a way forbids a longer sequence, which a
search over edges cannot see. So each beginning of such a sequence gets its own copy of its last
edge: being on that copy means having come that way. This is the automaton of Aho and Corasick
(1975), with the sequences as its words.
"""

from collections.abc import Collection, Iterator, Sequence

import attrs
import numpy as np

from margem import Ints
from margem_planning.formats.networks.osm.extract import Restriction

type Walk = tuple[int, ...]
"""Edges in the order of travel, by row."""

_LONGEST_VIA = 50
"""The most edges that the via ways of one restriction may have."""


class Streets:
    """The edges of a network by way and by node, all as OSM ids."""

    def __init__(self, ways: Ints, tails: Ints, heads: Ints, reverse: Ints) -> None:
        self.ways, self.tails, self.heads, self.reverse = ways, tails, heads, reverse
        self._by_way, self._by_tail = _Groups(ways), _Groups(tails)

    def along(self, ways: Collection[int]) -> list[int]:
        return [edge for way in ways for edge in self._by_way[way]]

    def after(self, edge: int) -> list[int]:
        return self._by_tail[self.heads[edge]]


class _Groups:
    """The rows at which an array holds each value."""

    def __init__(self, values: Ints) -> None:
        self.order = np.argsort(values, kind="stable")
        self.values = values[self.order]

    def __getitem__(self, value: int) -> list[int]:
        first, last = self.values.searchsorted([value, value + 1])
        return self.order[first:last].tolist()


def forbidden_walks(rule: Restriction, streets: Streets) -> set[Walk]:
    """Return the sequences of edges that a restriction forbids; none if it does not fit the map."""
    allowed, forbidden = set[Walk](), set[Walk]()
    for approach in _approaches(rule, streets):
        exits = [edge for edge in streets.after(approach[-1]) if streets.ways[edge] in rule.to_ways]
        if len(exits) > 1 and streets.ways[approach[-1]] in rule.to_ways:
            back = streets.reverse[approach[-1]]
            exits = [edge for edge in exits if (edge == back) == rule.turns_back]
        (allowed if rule.only else forbidden).update((*approach, edge) for edge in exits)
    beginnings = {walk[:end] for walk in allowed for end in range(1, len(walk))}
    onward = {(*walk, edge) for walk in beginnings for edge in streets.after(walk[-1])}
    return forbidden | (onward - beginnings - allowed)


def _approaches(rule: Restriction, streets: Streets) -> Iterator[Walk]:
    """Yield each way of arriving by a `from` way and passing all that the restriction is via."""
    arrivals = streets.along(rule.from_ways)
    if not rule.via_ways:
        yield from ((edge,) for edge in arrivals if streets.heads[edge] in rule.via_nodes)
        return
    via = set(rule.via_ways)
    for first in arrivals:
        # The via ways form a chain, so each of its edges is reached in only one way.
        walks, seen = [(first,)], {first, streets.reverse[first]}
        while walks and len(seen) < 2 * _LONGEST_VIA:
            walk: Walk = walks.pop()
            if via <= {streets.ways[edge] for edge in walk[1:]}:
                yield walk
            for edge in streets.after(walk[-1]):
                if streets.ways[edge] in via and edge not in seen:
                    seen |= {edge, streets.reverse[edge]}
                    walks.append((*walk, edge))  # type: ignore[arg-type]


@attrs.frozen(eq=False)
class Copies:
    """The edges added for long restrictions. They follow the network's own, in this order."""

    walks: Sequence[Walk]
    """For each copy, the edges by which it is reached. It is a copy of the last of them."""
    turns: Ints
    """All turns that are allowed, among edges and copies, as pairs of rows."""


def apply(forbidden: Collection[Walk], turns: Ints, count: int) -> Copies:
    """Remove from the `turns` among `count` edges just what completes a forbidden sequence."""
    walks = sorted({walk[:end] for walk in forbidden for end in range(2, len(walk))})
    rows = {walk: count + number for number, walk in enumerate(walks)}
    states: dict[Walk, int] = {(edge,): edge for walk in forbidden for edge in walk[:-1]} | rows
    touched = np.isin(turns[:, 0], [walk[-1] for walk in states])
    exits: dict[int, list[int]] = {}
    for before, after in turns[touched].tolist():
        exits.setdefault(before, []).append(after)
    rewired = []
    for walk, row in states.items():
        for edge in exits.get(walk[-1], ()):
            endings = [(*walk[start:], edge) for start in range(len(walk))]
            if not any(ending in forbidden for ending in endings):
                rewired.append((row, next((rows[e] for e in endings if e in rows), edge)))
    return Copies(walks, np.vstack([turns[~touched], np.array(rewired, int).reshape(-1, 2)]))
