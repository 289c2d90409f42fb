"""Recognise the edges and turns of a training network in another, whatever their order.

An edge is known by its id, or by its two nodes where the network has no ids. Ids alone do not show
that two networks are the same city, since many tables count from 1. So an edge must also meet
mostly the same edges as it did in training, and so must most of the edges whose ids are known.
"""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

import margem
from margem import Ints
from margem_planning.maps.network import Network

type Record = dict[str, Any]

_FNV_BASIS, _FNV_PRIME = 0xCBF29CE484222325, 0x100000001B3


class Match(NamedTuple):
    """Where the own weights of a network's edges and turns lie."""

    edges: Ints | slice
    """A slice if the network is as it was in training; else a place for each edge, or -1."""
    turns: Ints | slice

    @property
    def new_edges(self) -> int:
        return 0 if isinstance(self.edges, slice) else int((self.edges < 0).sum())


def record(network: Network, first: int) -> Record:
    """Describe a network whose own weights start at `first`, in a form that compresses well."""
    turns = network.turns
    return {
        "first": first,
        "last": first + network.n_sites + len(turns.heads),
        "keys": edge_keys(network),
        "turn_counts": np.diff(turns.starts),
        "turn_steps": turns.heads - turns.tails,
    }


def is_sound(known: Record) -> bool:
    """Say whether a record that was read from a file is safe to use."""
    if "fingerprint" in known:
        return True
    arrays = keys, counts, steps = known["keys"], known["turn_counts"], known["turn_steps"]
    return bool(
        all(array.ndim == 1 and array.dtype.kind == "i" for array in arrays)
        and len(keys) == len(counts) == known["last"] - known["first"] - len(steps) > 0
        and counts.min() >= 0
        and counts.sum() == len(steps)
    )


def find(records: Sequence[Record], network: Network) -> Match | None:
    """Match a network with the training network that it shares the most edges with, if any."""
    if "fingerprint" in records[0]:
        return _find_unchanged(records, network)
    given = record(network, 0)
    for known in records:
        if all(np.array_equal(known[k], given[k]) for k in ("keys", "turn_counts", "turn_steps")):
            return _in_order(known, network)
    matches = filter(None, (_match(known, given) for known in records))
    return min(matches, key=lambda match: match.new_edges, default=None)


def edge_keys(network: Network) -> Ints:
    """Return a number for each edge that does not depend on its row."""
    if network.has_ids:
        return _keys(network.ids)
    nodes = _keys(network.nodes)
    keys = _mixed(nodes[network.tails], nodes[network.heads])
    # Parallel edges are told apart by their order of length.
    order = np.lexsort((network.length, keys))
    keys[order] += np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return keys


def _in_order(known: Record, network: Network) -> Match:
    middle = known["first"] + network.n_sites
    return Match(slice(known["first"], middle), slice(middle, known["last"]))


def _find_unchanged(records: Sequence[Record], network: Network) -> Match:
    """Find a network among those of a format 1 model, which kept only a hash of each."""
    names = repr([values.tolist() for values in (network.ids, network.u, network.v)])
    wanted = hashlib.sha256(names.encode()).hexdigest(), network.n_sites + len(network.turn_kinds)
    for known in records:
        if (known["fingerprint"], known["last"] - known["first"]) == wanted:
            return _in_order(known, network)
    raise margem.InputError(
        "this model was saved by margem 0.1.0, which kept the costs of single edges by their "
        "rows, and this network is not the one that it was trained on, row for row. Give the "
        "network as it was, or train the model again, which keeps those costs by edge id"
    )


def _match(known: Record, given: Record) -> Match | None:
    count, rows = len(known["keys"]), _places(known["keys"], given["keys"])
    if not (listed := rows >= 0).any():
        return None
    known_pairs, given_pairs = _turn_pairs(known), _turn_pairs(given)
    before, after = rows[given_pairs]
    comparable = (before >= 0) & (after >= 0)
    turns = _places(known_pairs[0] * count + known_pairs[1], before * count + after)
    turns[~comparable] = -1
    # Each turn between two listed edges votes for both of them, or against.
    votes = np.where(turns >= 0, 1.0, -1.0) * comparable
    support = sum(np.bincount(side, votes, len(rows)) for side in given_pairs)
    if 2 * np.count_nonzero(support > 0) <= listed.sum():
        return None
    edges = np.where(listed & (support >= 0), known["first"] + rows, -1)
    kept = (turns >= 0) & (edges[given_pairs] >= 0).all(axis=0)
    return Match(edges, np.where(kept, known["first"] + count + turns, -1))


def _turn_pairs(known: Record) -> Ints:
    """Return two rows: the edge that each turn leaves, and the edge that it enters."""
    before = np.repeat(np.arange(len(known["keys"])), known["turn_counts"])
    return np.stack([before, before + known["turn_steps"]])


def _places(known: Ints, wanted: Ints) -> Ints:
    """Return the place of each wanted number among the known ones, or -1."""
    if not len(known):
        return np.full(len(wanted), -1)
    order = np.argsort(known, kind="stable")
    places = order[np.searchsorted(known[order], wanted).clip(max=len(known) - 1)]
    return np.where(known[places] == wanted, places, -1)


def _keys(names: np.ndarray) -> Ints:
    """Number names so that 7 and "7" agree, as a file and a program may give either."""
    if names.dtype.kind in "iu":
        return names.astype(np.int64)
    texts = list(map(str, names.tolist()))
    letters = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.uint32)
    return _text_keys(letters, np.fromiter(map(len, texts), np.int64, len(texts)))


def _mixed(first: Ints, second: Ints) -> Ints:
    mixed = first * 0x2545F4914F6CDD1D
    return ((mixed ^ (mixed >> 29)) + second) * _FNV_PRIME


@margem.compiled
def _text_keys(letters: Any, lengths: Ints) -> Ints:
    """Return the whole number that each text spells in the plain way, or else its FNV-1a hash."""
    keys, start = np.empty(len(lengths), np.uint64), 0
    for k, length in enumerate(lengths):
        negative = length > 1 and letters[start] == ord("-")
        padded = length > 1 and letters[start + negative] == ord("0")
        # Unsigned numbers wrap round, where signed ones that overflow have no defined value.
        whole, number, hashed = 0 < length <= 19 and not padded, uint64(0), uint64(_FNV_BASIS)
        for place in range(length):
            letter = uint64(letters[start + place])
            hashed = (hashed ^ letter) * uint64(_FNV_PRIME)
            if place or not negative:
                whole &= ord("0") <= letter <= ord("9")
                number = uint64(10) * number + letter - uint64(ord("0"))
        keys[k] = (uint64(0) - number if negative else number) if whole else hashed
        start += length
    return keys.view(np.int64)
