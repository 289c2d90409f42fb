"""The tags that users give, as numbers, and the transitions between them that are forbidden."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from margem import CompositionError, InputError, Ints
from margem_labels.columns import labelling
from margem_labels.sequence import chunks
from margem_labels.sequence.sentence import listed

log = logging.getLogger("margem")


class Tags(NamedTuple):
    """The tags of many sentences, end to end, as places in `found`."""

    found: list[Any]
    places: Ints
    lengths: Ints

    def numbered(self, classes: np.ndarray) -> Ints:
        """Return each tag's place in `classes`, or -1."""
        return labelling.numbered(np.fromiter(self.found, object), classes)[self.places]

    def link_counts(self) -> Counter[tuple[Any, Any]]:
        """Count each pair of neighbouring tags, with None for a sentence's edge."""
        names = [*self.found, None]
        earlier, later = links(self.places, self.lengths, len(self.found))
        codes, totals = np.unique(earlier * len(names) + later, return_counts=True)
        pairs = ((names[code // len(names)], names[code % len(names)]) for code in codes.tolist())
        return Counter(dict(zip(pairs, totals.tolist(), strict=True)))

    def mended(self, classes: np.ndarray, rules: Sequence[str], quiet: bool = False) -> Tags:
        """Return the tags with each chunk written as the rules ask. All must be in `classes`."""
        flat, edge = self.numbered(classes), len(classes)
        earlier, later = links(flat, self.lengths, edge)
        neighbours = earlier[later != edge], flat, later[earlier != edge]
        if not (changes := chunks.mended(classes.tolist(), rules, *neighbours)):
            return self
        found, places = list(dict.fromkeys([*self.found, *changes.values()])), self.places.copy()
        places[list(changes)] = list(map(found.index, changes.values()))
        if not quiet:
            place, tag = next(iter(changes.items()))
            log.warning(
                "%d ill-formed chunk tags were mended, such as %s to %s in sentence %d",
                *(len(changes), self.found[self.places[place]], tag, self.sentence_of(place)),
            )
        return Tags(found, places, self.lengths)

    def sentence_of(self, place: int) -> int:
        """Return the number, from 1, of the sentence that holds a token."""
        return int(self.lengths.cumsum().searchsorted(place, "right")) + 1


def flattened(y: Any, lengths: Sequence[int]) -> Tags:
    """Check that y has a tag for each token, and lay the tags end to end."""
    sentences = listed(y, "y")
    if len(sentences) != len(lengths):
        raise InputError(f"X has {len(lengths)} sentences, but y has {len(sentences)}")
    for number, (tags, length) in enumerate(zip(sentences, lengths, strict=True), 1):
        if len(tags) != length:
            raise InputError(
                f"sentence {number} has {length} token{'s' * (length != 1)} and {len(tags)} "
                f"tag{'s' * (len(tags) != 1)}; give one tag for each token"
            )
    plain = (tags.tolist() if hasattr(tags, "tolist") else tags for tags in sentences)
    places: dict[Any, int] = defaultdict(count().__next__)
    try:
        flat = np.fromiter(map(places.__getitem__, chain.from_iterable(plain)), np.int64)
    except TypeError as error:
        raise InputError(f"each token needs a single tag, such as a name ({error})") from error
    return Tags(list(places), flat, np.array(lengths, np.int64))


def declared(tags: Any, found: list[Any]) -> Iterable[Any]:
    """Return tags that were listed or typed with commas; as text, if those `found` are text."""
    if isinstance(tags, str):
        return tags.replace(",", " ").split()
    if not isinstance(tags, Iterable | None):
        raise CompositionError(f"tags must list the tags, as in ['N', 'V'], not {tags!r}")
    listed_tags = () if tags is None else tags
    return map(str, listed_tags) if all(isinstance(tag, str) for tag in found) else listed_tags


def classes_of(*groups: Iterable[Any]) -> np.ndarray:
    """Return the distinct tags of all groups, in order."""
    return labelling.distinct(labelling.as_labels(list(chain(*groups))))


def learn(
    batches: Iterable[Tags], extra: Iterable[Any], chunk_rules: bool
) -> tuple[np.ndarray, list[str]]:
    """Return the tags of all batches and of the `extra` lists, and the chunk rules to enforce."""
    found, counts = list[Any](), Counter[tuple[Any, Any]]()
    for batch in batches:
        found = list(dict.fromkeys([*found, *batch.found]))
        counts.update(batch.link_counts() if chunk_rules else {})
    if not found:
        raise InputError("the training data has no tokens; give at least one tagged sentence")
    classes = classes_of(found, *(declared(group, found) for group in extra))
    if not (chunk_rules and (scheme := chunks.scheme_of(classes.tolist()))):
        return classes, []
    places = {tag: place for place, tag in enumerate([*classes.tolist(), None])}
    table = np.zeros((len(places), len(places)), np.int64)
    for (earlier, later), total in counts.items():
        table[places[earlier], places[later]] = total
    rules = chunks.rules_followed(scheme, table)
    if any(table[scheme.rules()[name]].any() for name in rules):
        more = [batch.mended(classes, rules, quiet=True).found for batch in batches]
        classes = classes_of(classes.tolist(), *more)
    return classes, rules


def links(tags: Ints, lengths: Ints, edge: int) -> tuple[Ints, Ints]:
    """Return the earlier and the later tag of every link, with `edge` between sentences."""
    chained = np.insert(tags, np.unique(np.append(0, lengths.cumsum())), edge)
    return chained[:-1], chained[1:]


def marked(pairs: Any, classes: np.ndarray) -> np.ndarray:
    """Return the table of links with the user's forbidden pairs marked."""
    places = {tag: place for place, tag in enumerate([*classes.tolist(), None])}
    table = np.zeros((len(places), len(places)), bool)
    for pair in pairs if isinstance(pairs, Iterable) else [pairs]:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise CompositionError(
                "forbidden must list pairs of tags, with None for a sentence's start or end, "
                f"as in [('O', 'I'), (None, 'I')]; got {pairs!r:.60}"
            )
        if unknown := [tag for tag in pair if tag not in list(places)]:
            raise CompositionError(
                f"forbidden names {unknown[0]!r}, but the tags are {classes.tolist()[:30]}; "
                "declare any that the training data lacks in tags"
            )
        table[places[pair[0]], places[pair[1]]] = True
    return table
