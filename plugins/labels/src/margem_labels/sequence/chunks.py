"""Chunk tags such as B-NP, I-NP and O: the transitions that they rule out, and their spans.

A tag's role is to begin a chunk (B), go on inside it (I or M), end it (E or L), be a whole chunk
(S or U), or lie outside any (O). A tag of another kind among them has no role (?): it is in no
chunk, and no rule applies beside it.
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

    def joined(self) -> np.ndarray:
        """Mark the links that lie inside one chunk."""
        same_type = self.types[:, None] == self.types
        return self.among("BI")[:, None] & self.among("IE") & same_type

    def rules(self) -> dict[str, np.ndarray]:
        """Mark the links that break each rule: a chunk must "begin" with a mark, or "end" so."""
        has_role = ~self.among("?")
        apart = ~self.joined() & has_role[:, None] & has_role
        found = {"begin": apart & self.among("IE")}
        return found | {"end": apart & self.among("BI")[:, None]} if "E" in self.roles else found


def scheme_of(tags: Sequence[Any]) -> Scheme | None:
    """Return what the tags say about chunks, or None if they are not chunk tags."""
    found = [_TAG.fullmatch(tag) if isinstance(tag, str) else None for tag in tags]
    roles = [_ROLES.get(match[1], match[1]) if match else "?" for match in found]
    names = [match[2] or "" if match and match[1] else None for match in found]
    pairs = set(zip(roles, names, strict=True))
    if "?" in roles:
        is_chunked = any(name and {("B", name), ("I", name)} <= pairs for name in names)
    else:
        is_chunked = any(names) or "B" in roles
    if not is_chunked:
        return None
    type_names = sorted({name for name in names if name is not None})
    types = [-1 if name is None else type_names.index(name) for name in names]
    return Scheme(np.array([*roles, "O"]), np.array([*types, -1]), type_names)


def rules_followed(scheme: Scheme, link_counts: Ints) -> list[str]:
    """List the rules that most chunks follow. In IOB1, for one, few chunks begin with B."""
    chunks = link_counts[~scheme.joined() & scheme.among("BIES")].sum()
    broken = {name: link_counts[links].sum() for name, links in scheme.rules().items()}
    return [name for name, count in broken.items() if 2 * count < chunks or not count]


def mended(
    classes: list[Any], rules: Sequence[str], earlier: Ints, tags: Ints, later: Ints
) -> dict[int, str]:
    """Return the right tag at each place where one breaks the rules, given its neighbours.

    The chunks stay as the conlleval script reads them: a stray I-LOC becomes B-LOC.
    """
    scheme = scheme_of(classes)
    assert scheme is not None
    none = np.zeros((len(classes) + 1,) * 2, bool)
    begin, end = (scheme.rules()[name] if name in rules else none for name in ("begin", "end"))
    unbegun, unended = begin[earlier, tags], end[tags, later]
    letters = {role: str(tag)[0] for role, tag in zip(scheme.roles, classes, strict=False)}
    letters.setdefault("S", "U" if letters.get("E") == "L" else "S")
    found = {}
    for place in np.flatnonzero(unbegun | unended).tolist():
        role = scheme.roles[tags[place]]
        begins, ends = unbegun[place] or role == "B", unended[place] or role == "E"
        role = "S" if begins and ends else "B" if begins else "E"
        found[place] = letters.get(role, role) + classes[tags[place]][1:]
    return found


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
