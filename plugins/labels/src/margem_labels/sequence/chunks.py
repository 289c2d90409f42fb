"""Chunk tags such as B-NP, I-NP and O: the transitions that they rule out, and their spans.

A tag's role is to begin a chunk (B), go on inside it (I or M), end it (E or L), be a whole chunk
(S or U), or lie outside any (O).
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from margem import Ints

_TAG = re.compile(r"([BIMELSU])(?:[-_](.+))?|O")
_ROLES = {"M": "I", "L": "E", "U": "S", None: "O"}


class Scheme(NamedTuple):
    """The role and the chunk type of each tag, and last of the sentence's edge."""

    roles: np.ndarray
    types: Ints
    type_names: list[str]

    def among(self, roles: str) -> np.ndarray:
        return np.isin(self.roles, list(roles))


def scheme_of(tags: Sequence[Any]) -> Scheme | None:
    """Return what the tags say about chunks, or None if they are not chunk tags."""
    found = [match for tag in tags if isinstance(tag, str) and (match := _TAG.fullmatch(tag))]
    if len(found) < len(tags) or not any(match[2] or match[1] == "B" for match in found):
        return None
    type_names = sorted({match[2] or "" for match in found if match[1]})
    types = [type_names.index(match[2] or "") if match[1] else -1 for match in found]
    roles = [_ROLES.get(match[1], match[1]) for match in found]
    return Scheme(np.array([*roles, "O"]), np.array([*types, -1]), type_names)


def ruled_out(scheme: Scheme, used: np.ndarray) -> np.ndarray:
    """Mark the links that break a rule of chunking, for each rule that the `used` links obey.

    The rest of a chunk must follow its beginning. Where tags mark ends, a chunk must reach one.
    """
    same_type = scheme.types[:, None] == scheme.types
    is_open, goes_on = scheme.among("BI")[:, None], scheme.among("IE")
    joined = is_open & goes_on & same_type
    rules = [goes_on & ~joined, is_open & ~joined & scheme.among("E").any()]
    return np.any([rule & ~(rule & used).any() for rule in rules], axis=0)


def counts(scheme: Scheme, true: Ints, predicted: Ints, firsts: np.ndarray) -> list[Ints]:
    """Count the right, true and predicted chunks of each type, as the conlleval script does.

    The tags of all sentences lie end to end, and `firsts` marks the first token of each.
    """
    wanted, found = _ends(scheme, true, firsts), _ends(scheme, predicted, firsts)
    right = (wanted >= 0) & (wanted == found) & (scheme.types[true] == scheme.types[predicted])
    sides = true[right], true[wanted >= 0], predicted[found >= 0]
    return [np.bincount(scheme.types[tags], minlength=len(scheme.type_names)) for tags in sides]


def _ends(scheme: Scheme, tags: Ints, firsts: np.ndarray) -> Ints:
    """Return the end of the chunk that starts at each token, or -1 where none does."""
    types, before = scheme.types[tags], np.roll(tags, 1)
    joined = scheme.among("BI")[before] & scheme.among("IE")[tags] & (scheme.types[before] == types)
    breaks = np.flatnonzero(firsts | ~joined)
    ends = np.full(len(tags), -1)
    ends[breaks] = np.append(breaks, len(tags))[1:]
    return np.where(types >= 0, ends, -1)
