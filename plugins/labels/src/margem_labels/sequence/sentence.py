"""One input of the sequence task, and the numbering of its parts.

With T tokens and K tags, part `t * K + k` gives token t the tag k. The links follow as a square
table of side K + 1, from the earlier tag to the later, where K stands for the sentence's edge:
row K holds the starts and column K the ends.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from margem import Floats, InputError, Ints, compiled
from margem_labels.columns import matrices

FORMS = {
    "numbers": "a matrix with a row of numbers for each token",
    "names": "a list with a dict or a list of feature names for each token",
    "words": "a list of words, or of tuples of strings such as (word, part of speech)",
}
"""The ways to give a sentence."""

_BLOCK_TOKENS = 4096


class Sentence(NamedTuple):
    tokens: Any
    """A checked matrix, or a list in one of the other forms."""
    length: int
    barriers: Floats
    """For each link, 0 if it is allowed and -inf if not."""


class NamedSentences(list[Any]):
    """Sentences from a file whose header names the columns of their tokens."""

    names: list[str]


def listed(sentences: Any, name: str) -> list[Any]:
    """Return the sentences of X or y, refusing a flat list of tokens or tags."""
    if isinstance(sentences, str) or not hasattr(sentences, "__iter__"):
        raise InputError(f"{name} must be a list of sentences, not {sentences!r:.40}")
    found = sentences if isinstance(sentences, list) else list(sentences)
    flat = str | bytes | Mapping | Set
    if wrong := {k for k in set(map(type, found)) if issubclass(k, flat) or not _sized(k)}:
        number = next(n for n, sentence in enumerate(found) if type(sentence) in wrong)
        raise InputError(
            f"sentence {number + 1} of {name} is {found[number]!r:.40}, but should be a list "
            f"with an item for each token; for a single sentence, pass [{name}]"
        )
    return found


def form_of(sentences: Sequence[Any]) -> tuple[str, int]:
    """Return the form that the first tokens are in, and their columns if the form has any."""
    for sentence in filter(length_of, sentences):
        if hasattr(sentence, "tocsr"):
            return "numbers", sentence.shape[-1]
        for token in _tokens(sentence):
            if isinstance(token, str):
                return "words", 1
            if isinstance(token, Mapping | Set):
                return "names", 0
            if not _sized(type(token)):
                return "numbers", 1
            if len(token) and not isinstance(next(iter(token)), str | bytes):
                return "numbers", len(token)
            if len(token):
                return ("words", len(token)) if isinstance(token, tuple) else ("names", 0)
    return "names", 0


def checked(sentence: Any, number: int, form: str, width: int) -> Any:
    """Return a sentence's tokens. The feature map checks names and words as it reads them."""
    if form != "numbers":
        return _tokens(sentence)
    if not length_of(sentence):
        return np.zeros((0, width))
    if not hasattr(sentence, "tocsr"):
        table = matrices.numbers(sentence)
        sentence = matrices.numbers(_tokens(sentence)) if table is None else table
    if sentence is None or sentence.ndim != 2:
        raise InputError(f"sentence {number + 1} must be {FORMS[form]}, all of one length")
    rows = matrices.checked(sentence, f"X[{number}]")
    if rows.shape[1] != width:
        raise InputError(
            f"sentence {number + 1} has {rows.shape[1]} features for each token, "
            f"but the model takes {width}"
        )
    return rows


def length_of(sentence: Any) -> int:
    return int(sentence.shape[0]) if getattr(sentence, "shape", None) else len(sentence)


def lengths_of(sentences: Sequence[Sentence]) -> Ints:
    return np.array([x.length for x in sentences], np.int64)


def blocks(lengths: Ints) -> Iterator[tuple[int, int]]:
    """Cut sentences into runs whose features fit the processor's cache; yield their bounds."""
    cuts = (np.flatnonzero(np.diff(lengths.cumsum() // _BLOCK_TOKENS)) + 1).tolist()
    return zip([0, *cuts], [*cuts, len(lengths)], strict=True)


def _sized(kind: type) -> bool:
    return hasattr(kind, "__len__")


def _tokens(sentence: Any) -> Any:
    """Turn an array or a data frame into a list, with a tuple for each of its rows."""
    if not hasattr(sentence, "__array__"):
        return sentence if type(sentence) is list else list(sentence)
    table = np.asarray(sentence)
    return list(map(tuple, table.tolist())) if table.ndim == 2 else table.tolist()


@compiled(borrows=True)
def list_parts(tags: Ints, n_tags: int, parts: Ints) -> int:
    """List each token with its tag and the link to it, then the link to the end; count them."""
    first_link, previous = len(tags) * n_tags, n_tags
    for t in range(len(tags)):
        parts[2 * t] = t * n_tags + tags[t]
        parts[2 * t + 1] = first_link + previous * (n_tags + 1) + tags[t]
        previous = tags[t]
    parts[2 * len(tags)] = first_link + previous * (n_tags + 1) + n_tags
    return 2 * len(tags) + (len(tags) > 0)


@compiled
def list_all_parts(tags: Ints, bounds: Ints, n_tags: int) -> tuple[Ints, Ints]:
    """Do the same for the sentences between `bounds`; return where each starts, and the parts."""
    starts, parts = np.zeros(len(bounds), np.int64), np.empty(2 * len(tags) + len(bounds), np.int64)
    for n in range(len(bounds) - 1):
        own = tags[bounds[n] : bounds[n + 1]]
        starts[n + 1] = starts[n] + list_parts(own, n_tags, parts[starts[n] :])
    return starts, parts[: starts[-1]]
