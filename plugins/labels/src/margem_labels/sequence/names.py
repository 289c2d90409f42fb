"""Named features, in the dicts and lists that sklearn-crfsuite takes.

The names of many tokens are joined into one run of bytes, so that compiled code can turn each
into a key. A key is a 64-bit hash; the chance that any two of a million names share one is
3 in 100 million, and they would then only share their weights.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from margem import Floats, InputError, Ints, compiled
from margem_labels.sequence.numbering import Numbering
from margem_labels.sequence.rows import ONES, Rows
from margem_labels.sequence.sentence import FORMS, Sentence, blocks, lengths_of

_FAULTS = (TypeError, ValueError, OverflowError, RecursionError)


class Named(NamedTuple):
    """The features of a run of tokens."""

    counts: Ints
    """How many each token has."""
    keys: Ints
    values: Floats | None
    """None if all are 1."""
    text: np.ndarray
    """The names as UTF-8 bytes, each ended by a zero."""
    ends: Ints


def extract(
    sentences: Sequence[Sentence], numbering: Numbering, grow: bool
) -> tuple[Rows, np.ndarray]:
    """Return the rows of all tokens, and the names that `grow` added; without it they are -1."""
    counts, columns, values, new = [np.zeros(1, np.int64)], [], [], [np.empty(0, np.uint8)]
    for first, last in blocks(lengths_of(sentences)):
        block, known = _read_block(sentences[first:last], first), numbering.count
        numbers = numbering.add(block.keys) if grow else numbering.find(block.keys)
        if numbering.count > known:
            highest = np.maximum.accumulate(numbers)
            firsts = highest.searchsorted(np.arange(known, numbering.count, dtype=np.int32))
            new.append(chosen(block.text, block.ends, firsts))
        counts.append(block.counts)
        columns.append(numbers)
        values.append(block.values)
    rows = Rows(np.concatenate(counts).cumsum(), np.concatenate(columns), ONES)
    if any(part is not None for part in values):
        pairs = zip(columns, values, strict=True)
        filled = [np.ones(len(numbers)) if part is None else part for numbers, part in pairs]
        rows = rows._replace(values=np.concatenate(filled))
    return rows, np.concatenate(new)


def ends_of(text: np.ndarray) -> Ints:
    """Return the place after each name."""
    return np.flatnonzero(text == 0) + 1


def chosen(text: np.ndarray, ends: Ints, numbers: Ints) -> np.ndarray:
    """Return the bytes of some of the names."""
    sizes = ends[numbers] - np.where(numbers > 0, ends[numbers - 1], 0)
    return text[np.repeat(ends[numbers] - sizes.cumsum(), sizes) + np.arange(sizes.sum())]


def _read_block(sentences: Sequence[Sentence], first: int) -> Named:
    """Read the features of sentences, the first of which has the number `first`."""
    try:
        return _read(list(chain.from_iterable(x.tokens for x in sentences)))
    except _FAULTS:
        for number, x in enumerate(sentences, first + 1):
            for place, token in enumerate(x.tokens, 1):
                try:
                    _read([token])
                except _FAULTS as error:
                    raise InputError(f"sentence {number}, token {place}: {error}") from error
        raise


def _read(tokens: list[Any]) -> Named:
    if set(map(type, tokens)) <= {list, tuple}:
        try:
            return _joined(list(map(len, tokens)), map("\0".join, filter(None, tokens)), None)
        except TypeError:  # Some names are bytes, or are not names.
            pass
    names: list[str] = []
    values: list[Any] = []
    ends = [0]
    for token in tokens:
        _flatten("", token, names, values)
        ends.append(len(names))
    numbers = np.array(values, float)
    if not np.isfinite(numbers).all():
        worst = np.isfinite(numbers).argmin()
        raise ValueError(f"{names[worst]!r} is {numbers[worst]}; give a finite number")
    return _joined(np.diff(ends), names, None if (numbers == 1).all() else numbers)


def _flatten(prefix: str, features: Any, names: list[str], values: list[Any]) -> None:
    """Add a dict or a list of features. The key of a nested one goes before its names."""
    if type(features) is dict or isinstance(features, Mapping):
        for key, value in features.items():
            name = prefix + (key if type(key) is str else _text(key))
            kind = type(value)
            if kind is str:
                names.append(f"{name}:{value}")
                values.append(1.0)
            elif kind is bool or kind is float or isinstance(value, Real | np.bool_):
                names.append(name)
                values.append(value)
            else:
                inner = [value] if isinstance(value, str | bytes) else value
                _flatten(f"{name}:", inner, names, values)
    elif isinstance(features, list | tuple | set | frozenset | np.ndarray):
        items = sorted(features, key=_text) if isinstance(features, set | frozenset) else features
        for place, item in enumerate(items):
            vector = prefix and isinstance(item, Real)
            names.append(prefix + (str(place) if vector else _text(item)))
            values.append(item if vector else 1.0)
    elif prefix:
        raise TypeError(f"{prefix[:-1]!r} is {features!r:.40}; give text, a number or a list")
    else:
        raise TypeError(f"found {features!r:.40}, but this model takes {FORMS['names']}")


def _text(name: Any) -> str:
    if not isinstance(name, str | bytes):
        raise TypeError(f"the name of a feature must be text, not {name!r:.40}")
    return name.decode() if isinstance(name, bytes) else name


def _joined(counts: Any, names: Iterable[str], values: Floats | None) -> Named:
    counts = np.array(counts, np.int64)
    text = np.frombuffer("\0".join([*names, ""]).encode(), np.uint8)
    ends = ends_of(text)
    if len(ends) != counts.sum():
        raise ValueError("the name of a feature holds a NUL character; remove it")
    return Named(counts, _hashes(text, ends), values, text, ends)


@compiled
def _hashes(text: np.ndarray, ends: Ints) -> Ints:
    """Hash each name by FNV-1a."""
    keys, begin = np.empty(len(ends), np.int64), 0
    for number in range(len(ends)):
        key, name = -0x340D631B7BDDDCDB, text[begin : ends[number] - 1]
        for place in range(len(name)):
            key = (key ^ np.int64(name[place])) * 0x100000001B3
        keys[number], begin = key, ends[number]
    return keys
