"""Named features, in the dicts and lists that sklearn-crfsuite takes.

The names of many tokens are joined into one run of bytes, so that compiled code can turn each
into a key. A key is a 64-bit hash; the chance that any two of a million names share one is
3 in 100 million, and they would then only share their weights.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, compress, repeat
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from margem import Floats, InputError, Ints, compiled
from margem_labels.sequence.features.numbering import Numbering
from margem_labels.sequence.features.token_rows import ONES, TokenRows
from margem_labels.sequence.sentence import FORMS, Sentence, blocks, lengths_of

_FAULTS = (TypeError, ValueError, OverflowError, RecursionError)
_PADDING = "\0" * 8
_LOW_BITS = 0x0101010101010101


class Block(NamedTuple):
    """The features of a run of tokens."""

    tokens: list[Any]
    """For each token, its names."""
    settings: list[Any] | None
    """What a dict gave for each name, end to end: a number, or text that goes on the name."""
    keys: Ints
    values: Floats | None
    """None if all are 1."""

    def names(self, places: list[int]) -> list[str]:
        names, settings = list(chain.from_iterable(self.tokens)), self.settings
        return [
            f"{names[k]}:{settings[k]}" if settings and isinstance(settings[k], str) else names[k]
            for k in places
        ]


def extract(
    sentences: Sequence[Sentence], numbering: Numbering, grow: bool
) -> tuple[TokenRows, list[str]]:
    """Return the rows of all tokens, and the names that `grow` added; without it they are -1."""
    counts, columns, values, new = [0], [], [], []
    for first, last in blocks(lengths_of(sentences)):
        block, known = _read_sentences(sentences[first:last], first), numbering.count
        numbers = numbering.add(block.keys) if grow else numbering.find(block.keys)
        if numbering.count > known:
            added = np.arange(known, numbering.count, dtype=np.int32)
            new += block.names(np.maximum.accumulate(numbers).searchsorted(added).tolist())
        counts += map(len, block.tokens)
        columns.append(numbers)
        values.append(block.values)
    rows = TokenRows(np.cumsum(counts), np.concatenate(columns), ONES)
    if any(part is not None for part in values):
        pairs = zip(columns, values, strict=True)
        filled = [np.ones(len(numbers)) if part is None else part for numbers, part in pairs]
        rows = rows._replace(values=np.concatenate(filled))
    return rows, new


def _read_sentences(sentences: Sequence[Sentence], first: int) -> Block:
    """Read sentences, and on a fault go through them again to find the token."""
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


def _read(tokens: list[Any]) -> Block:
    """Take lists of text and flat dicts as they are, and flatten anything else first."""
    kinds = set(map(type, tokens))
    try:
        if kinds <= {list, tuple}:
            return _block(tokens, None)
        if kinds == {dict}:
            return _block(tokens, list(chain.from_iterable(map(dict.values, tokens))))
    except TypeError:
        pass
    names: list[list[str]] = [[] for _ in tokens]
    settings: list[Any] = []
    for token, own in zip(tokens, names, strict=True):
        _flatten("", token, own, settings)
    return _block(names, settings)


def _flatten(prefix: str, features: Any, names: list[str], settings: list[Any]) -> None:
    """Add a dict or a list of features. The key of a nested one goes before its names."""
    if isinstance(features, Mapping):
        for key, setting in features.items():
            if isinstance(setting, str | bytes | Real | np.bool_):
                names.append(prefix + _text(key))
                settings.append(_text(setting) if isinstance(setting, str | bytes) else setting)
            else:
                _flatten(f"{prefix}{_text(key)}:", setting, names, settings)
    elif isinstance(features, list | tuple | set | frozenset | np.ndarray):
        items = sorted(features, key=_text) if isinstance(features, set | frozenset) else features
        for place, item in enumerate(items):
            in_vector = prefix and isinstance(item, Real)
            names.append(prefix + (str(place) if in_vector else _text(item)))
            settings.append(float(item) if in_vector else 1.0)
    elif prefix:
        raise TypeError(f"{prefix[:-1]!r} is {features!r:.40}; give text, a number or a list")
    else:
        raise TypeError(f"found {features!r:.40}, but this model takes {FORMS['names']}")


def _text(name: Any) -> str:
    if not isinstance(name, str | bytes):
        raise TypeError(f"the name of a feature must be text, not {name!r:.40}")
    return name.decode() if isinstance(name, bytes) else name


def _block(tokens: list[Any], settings: list[Any] | None) -> Block:
    if settings is None:
        return Block(tokens, None, _keys(tokens), None)
    keys = _repeated_keys(tokens)
    try:
        return Block(tokens, settings, _extend(keys, settings), None)
    except TypeError:  # Some are numbers.
        pass
    is_text = np.frombuffer(bytes(map(isinstance, settings, repeat(str))), bool)
    numbers = list(compress(settings, (~is_text).tobytes()))
    if not all(issubclass(kind, Real | np.bool_) for kind in set(map(type, numbers))):
        raise TypeError("the dicts are not flat")
    keys[is_text] = _extend(keys[is_text], compress(settings, is_text.tobytes()))
    values = np.ones(len(keys))
    values[~is_text] = np.fromiter(numbers, float, len(numbers))
    block = Block(tokens, settings, keys, values)
    if not (ordinary := np.abs(values) < 1e150).all():
        worst = int(ordinary.argmin())
        name = block.names([worst])[0]
        raise ValueError(f"{name!r} is {values[worst]}; give a finite number of ordinary size")
    return block


def _keys(tokens: Collection[Any]) -> Ints:
    return _extend(np.zeros(sum(map(len, tokens)), np.int64), map("\0".join, filter(None, tokens)))


def _repeated_keys(tokens: list[Any]) -> Ints:
    """Do as `_keys` for dicts. Most have the same names, which are then hashed once."""
    forms: dict[tuple[str, ...], int] = {}
    which = np.array([forms.setdefault(form, len(forms)) for form in map(tuple, tokens)], int)
    sizes = np.fromiter(map(len, forms), int, len(forms))
    shifts = sizes.cumsum()[which] - sizes[which].cumsum()
    places = shifts.repeat(sizes[which])
    return _keys(forms).take(places + np.arange(len(places)))


def _extend(keys: Ints, names: Iterable[str]) -> Ints:
    """Hash a name into each key, in place. Hashing "a" and then "b" gives the key of "a:b"."""
    text = np.frombuffer(("\0".join(names) + "\0" + _PADDING).encode(), np.uint8)
    if len(keys) and _hash(text, keys) != len(text) - len(_PADDING):
        raise ValueError("a feature holds a NUL character; remove it")
    return keys


@compiled(borrows=True)
def _hash(text: np.ndarray, keys: Ints) -> int:
    """Mix in eight bytes at a time, or those before a colon or a zero; return the place reached."""
    at = 0
    for number in range(len(keys)):
        key, ended = keys[number], False
        while not ended:
            word: Any = 0
            eight = text[at:]
            for byte in range(8):
                word |= np.int64(eight[byte]) << (8 * byte)
            colons = word ^ (0x3A * _LOW_BITS)
            stops = (((word - _LOW_BITS) & ~word) | ((colons - _LOW_BITS) & ~colons)) >> 7
            inside = (stops & _LOW_BITS & -(stops & _LOW_BITS)) - 1  # The bits before the first.
            key = ((key ^ (word & inside)) + 1) * 0x5851F42D4C957F2D
            key = (key ^ ((key >> 32) & 0xFFFFFFFF)) * 0x2545F4914F6CDD1D
            key ^= (key >> 32) & 0xFFFFFFFF
            size = ((inside & _LOW_BITS) * _LOW_BITS) >> 56
            at += size + (size < 8)
            ended = size < 8 and eight[size] == 0
        keys[number] = key
    return at
